/* A writer's rounds of syncs, and the checkpoints that tell recovery of them. */
#pragma once

#include "store/index/index.h"
#include "store/segments/segment.h"
#include "store/write/slot.h"

struct lgn_writer_syncing {
    int64_t synced, target; /* Positions, in the segments themselves. */
    int64_t checked;        /* How far the writer was when it last looked for its segment. */
    bool has_new_name, is_syncing, has_failed, has_checked_last;
    int64_t due_ns;

    /* What the round under way syncs. The writer may go on to other segments meanwhile. */
    struct lgn_segment segment;
    int full_count;
    struct lgn_writer_op current, earlier, checkpointing;
    struct lgn_outcome earlier_outcome;
    struct lgn_index_checkpoint checkpoint;

    int short_rounds; /* In a row: those in which a sync lacked memory. */
    bool is_short;
    int64_t synced_slot;
};
