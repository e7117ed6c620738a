/* Takes one compressed segment into the bucket, and later its local copy away.
 *
 * Invariant: a local copy goes only if the newest snapshot has its object, and the store shows that
 * object, with the same digest, just before.
 * Thread: the uploader's. It blocks.
 */
#pragma once

#include "store/clock/hold.h"
#include "store/tier/bucket.h"
#include "store/tier/state.h"

struct lgn_offload {
    struct lgn_tier_state *state;
    struct lgn_bucket *bucket;
    uint64_t run;                  /* Random. Its high half begins each series of this process. */
    struct lgn_extents mismatched; /* Objects on offer that differ from the local segments. */
};

/* Each returns 1 if it has been done, and 0 if there is nothing to do, or not yet. */

/* Takes an object that another server has uploaded, if it has the same bytes. */
int lgn_offload_adopt(struct lgn_offload *offload, const struct lgn_extents *offered, int64_t id,
                      int64_t base);

int lgn_offload_upload(struct lgn_offload *offload, const struct lgn_hold *hold, int64_t id,
                       int64_t base);

int lgn_offload_evict(struct lgn_offload *offload, int64_t id, int64_t base);

/* Gives up the object, which the bucket's owner is going to delete, for a local copy. */
int lgn_offload_recall(struct lgn_offload *offload, int64_t id, int64_t base);
