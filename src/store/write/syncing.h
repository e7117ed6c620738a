/* A writer's rounds of syncs, and the checkpoints that tell recovery of them. */
#pragma once

#include "store/format/index.h"
#include "store/write/slot.h"

struct lgn_writer_syncing {
    int64_t synced, target; /* Positions, in the segments themselves. */
    int64_t from_base, to_base;
    bool has_new_name, is_syncing, has_failed;
    int64_t due_ns;
    struct lgn_writer_op current, earlier;
    struct lgn_outcome earlier_outcome;

    struct lgn_index_checkpoint checkpoint;
    struct lgn_writer_op checkpointing;
    bool is_index_synced;
    int64_t checkpoint_due_ns;
};
