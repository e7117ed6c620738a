/* Deletes the objects that nothing needs: those that have left the table, and those that a crash or
 * a lost answer has left behind, which a sweep of the bucket finds.
 *
 * Invariant: an object goes only after a delay, for the sake of its readers, and only if neither
 * the table nor the newest snapshot has it. A key counts only if the bucket was still ours after it
 * was listed. Thread: the uploader's. It blocks.
 */
#pragma once

#include "base/list.h"
#include "store/tier/bucket.h"

/* Set the first two, and zero the rest. */
struct lgn_sweeper {
    struct lgn_bucket *bucket;
    int64_t delay_ns;

    struct lgn_list batches; /* Oldest first. */
    bool is_postponed;
    int64_t not_before_ns;
    int64_t sweep_ns;            /* When the next page is to be listed. */
    struct lgn_object_key after; /* Empty between sweeps. */
};

/* Forgets all, so that the next sweep is due. */
void lgn_sweeper_clear(struct lgn_sweeper *sweeper);

/* Every delay begins anew at the next collection. */
void lgn_sweeper_postpone(struct lgn_sweeper *sweeper);

/* Takes the registry's garbage, whose delay then begins. The newest snapshot is to be without it.
 */
int lgn_sweeper_collect(struct lgn_sweeper *sweeper);

bool lgn_sweeper_is_due(const struct lgn_sweeper *sweeper);

/* For the bucket's owner. It works for a second or so, and adds the objects that went to `deleted`.
 */
int lgn_sweeper_run(struct lgn_sweeper *sweeper, const struct lgn_membership *own,
                    int64_t *deleted);
