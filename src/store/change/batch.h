/* Carries out changes, many to a commit: plans each into steps, writes the intent, applies it.
 *
 * Invariant: planning changes nothing that a crash or a refusal would have to undo.
 * Thread: a disk thread, during which the conductor only reads the catalog.
 */
#pragma once

#include "base/map.h"
#include "store/change/guard.h"
#include "store/change/intent.h"
#include "store/disk/sync_set.h"
#include "store/read/journal.h"
#include "store/segments/list.h"
#include "store/segments/segment.h"
#include "store/store.h"

/* A change, from submission to `done`. */
struct lgn_change_request {
    struct lgn_change change;
    struct lgn_change_request *next;
    struct lgn_catalog_slot *strings; /* Owns those of `change.entry`. */
    int64_t id;                       /* As submitted: the batch gives a new recording its own. */
    struct lgn_unsettled unsettled;   /* For a STOP. */

    /* Planned: at most two steps, and what the catalog then holds. A NULL slot drops the entry. */
    struct lgn_step *steps[2];
    struct lgn_catalog_slot *slots[2];
    int step_count;
    int64_t result;

    bool is_decided; /* The steps are in the intent, so they happen even if this attempt fails. */
    struct lgn_outcome outcome;
    struct lgn_outcome partial; /* A failure that does not stop the steps. */
};

/* upkeep.c's, on the store's thread. */
struct lgn_upkeep {
    struct lgn_outcome found;
    struct lgn_outcome access; /* The look's own, while it runs. */
    bool has_free_space;
    int64_t free_space;
    int looks_left, looks_between; /* Until, and after, the next try. */
};

/* What outlives a batch. */
struct lgn_changer {
    struct lgn_store_config config;
    const struct lgn_catalog *catalog;
    int64_t next_id, catalog_end;
    uint64_t next_run_id;
    struct lgn_journal *journal; /* NULL unless every write is to be synced. */
    struct lgn_intent intent;
    struct lgn_list unfinished;            /* Steps that were decided, but failed. */
    bool has_new_names, has_new_own_names; /* Not yet synced, in each of the two directories. */
    int64_t settle_from_id;                /* Where unsettled recordings may remain, or -1. */
    bool has_failed_stops;                 /* Some remain below that too. */
    bool has_met_full_disk;                /* In this batch. */
    struct lgn_map kept_from;              /* For each writer, by id, as in write/segments.h. */
    struct lgn_guard guard;
    struct lgn_upkeep upkeep;
};

/* What the planners of one commit share. */
struct lgn_planning {
    struct lgn_changer *changer;
    const struct lgn_change_request *requests;
    struct lgn_disk *disk;
    struct lgn_segment_list segments;
    struct lgn_journal_contents journaled;
    struct lgn_sync_set syncs; /* Flushed before the intent is written. */
    int64_t next_id, catalog_end;
};

enum { LGN_BATCH_MAX = 128 };

/* Runs `requests`, no two of which concern one recording, and settles some of what is unsettled. */
void lgn_batch_run(struct lgn_changer *changer, struct lgn_change_request *requests);

/* Tries the unfinished steps again, and clears the intent if none is left. */
int lgn_batch_retry(struct lgn_changer *changer);

void lgn_change_request_free(struct lgn_change_request *request);

/* Call before a valid change takes effect, so that a writer does not miss the segments it detaches.
 */
void lgn_changer_warn_writer(const struct lgn_changer *changer, const struct lgn_change *change);

/* Frees what batches have gathered. No writer may be left. */
void lgn_changer_close(struct lgn_changer *changer);

/* ---- For planners ---- */

/* Adds a step that gives the recording in `slot` this entry. With no slot, the entry is new. */
int lgn_plan_step(struct lgn_planning *planning, struct lgn_change_request *request,
                  const struct lgn_catalog_slot *slot, const struct lgn_catalog_entry *entry,
                  struct lgn_step **step);

/* Has the step bring the index's copy of the entry up to date, if there is a usable index. */
void lgn_plan_keep_index(struct lgn_step *step, const struct lgn_index *index);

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

/* Makes room in the catalog file for the slot's entry to be `size` long. */
int lgn_plan_widen(struct lgn_planning *planning, struct lgn_catalog_slot *slot, int32_t size);

int lgn_fail_active(int64_t id);

/* Each is given the slot of `change.id`, if its kind has one. */
typedef int lgn_planner(struct lgn_planning *planning, struct lgn_change_request *request,
                        struct lgn_catalog_slot *slot);
lgn_planner lgn_plan_begin, lgn_plan_extend, lgn_plan_stop, lgn_plan_create, lgn_plan_replace,
    lgn_plan_update_channel, lgn_plan_truncate, lgn_plan_purge, lgn_plan_detach,
    lgn_plan_delete_detached, lgn_plan_attach, lgn_plan_migrate;
