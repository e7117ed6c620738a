/* What the planners have in common.
 *
 * Invariant: planning changes nothing that a crash or a refusal would have to undo.
 */
#pragma once

#include "store/change/changer.h"
#include "store/read/journal.h"
#include "store/segments/removal.h"
#include "store/segments/segment.h"

/* What the planners of one commit share. */
struct lgn_planning {
    struct lgn_changer *changer;
    struct lgn_disk *disk;
    struct lgn_segment_list segments;
    struct lgn_journal_contents journaled;
    struct lgn_sync_set syncs; /* Flushed before the intent is written. */
    int64_t next_id, catalog_end;
};

/* Adds a step that gives the recording in `slot` this entry. With no slot, the entry is new. */
int lgn_plan_step(struct lgn_planning *planning, struct lgn_change_request *request,
                  const struct lgn_catalog_slot *slot, const struct lgn_catalog_entry *entry,
                  struct lgn_step **step);

/* Takes the index's space now, while a full disk can still refuse the change cleanly. */
int lgn_plan_reserve_index(struct lgn_planning *planning, struct lgn_step *step);

/* Has the step bring the index's copy of the entry up to date, if there is a usable index. */
void lgn_plan_keep_index(struct lgn_step *step, const struct lgn_index *index);

/* As that, but it opens the index. The blocks before `forget_before` are given up. */
int lgn_plan_index(struct lgn_planning *planning, struct lgn_step *step,
                   const struct lgn_catalog_slot *slot, int64_t forget_before);

/* Has the step end the index at its position: drops later blocks, and seals the frames from
 * `seal_from` on that no block covers. Closes the index. */
int lgn_plan_end_index(struct lgn_planning *planning, struct lgn_change_request *request,
                       struct lgn_step *step, struct lgn_index *index, int64_t seal_from);

/* Syncs an index that planning has written to, before the intent. Closes it. */
void lgn_plan_sync_index(struct lgn_planning *planning, struct lgn_change_request *request,
                         struct lgn_index *index);

/* Saves whatever lies beyond `position` under longeron/set-aside/. Returns how many bytes. */
int64_t lgn_plan_set_aside(struct lgn_planning *planning, const struct lgn_catalog_entry *entry,
                           int64_t position, bool needs_listing);

/* With either of the next two the request may fail with -EINPROGRESS. The store then has the work
 * done on another thread, and plans the request again. Its recording does not change meanwhile. */

/* Runs a check that reads segments, and of which a request has at most one. */
int lgn_plan_check(struct lgn_planning *planning, struct lgn_change_request *request,
                   const struct lgn_catalog_entry *entry, lgn_slow_work *check);

/* Thaws the segment that the change will cut, and any after it that it will set aside. */
int lgn_plan_thaw(struct lgn_planning *planning, struct lgn_change_request *request,
                  const struct lgn_catalog_entry *entry, int64_t position);

/* On that other thread. A failure goes to the request's outcome. */
void lgn_plan_run_slow(struct lgn_disk *disk, bool syncs, struct lgn_change_request *request);

int lgn_fail_active(int64_t id);
