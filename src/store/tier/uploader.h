/* Keeps the bucket in step with the directory. A primary uploads, writes snapshots and deletes. A
 * standby only reads, and takes the primary's objects for its own segments. Both evict local
 * copies.
 *
 * Thread: its own. It blocks.
 */
#pragma once

#include "store/tier/offload.h"
#include "store/tier/sweeper.h"

struct lgn_uploader {
    struct lgn_tier_state *state;
    struct lgn_bucket bucket;
    struct lgn_offload offload;
    struct lgn_sweeper sweeper;
    int64_t due_ns, look_ns, publish_ns, sweep_ns;
    int failures;
    bool is_ready; /* The last look found the bucket to be one that it can work with. */
};

void lgn_uploader_init(struct lgn_uploader *uploader, struct lgn_tier_state *state,
                       struct lgn_objects *objects);
void lgn_uploader_free(struct lgn_uploader *uploader);

/* Does rounds, while they are due. */
void lgn_uploader_run(struct lgn_uploader *uploader);
