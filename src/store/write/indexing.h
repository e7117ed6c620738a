/* A writer's blocks, on their way to the index. */
#pragma once

#include "store/write/state.h"

/* Whether another chunk's blocks are sure to fit. */
bool lgn_writer_can_seal(const struct lgn_writer *writer);

/* The frames that one pass has taken, summed in parts. Each part but the last ends a block. */
struct lgn_taken {
    int32_t length;
    int last;
    struct lgn_block_sums parts[LGN_WRITE_CHUNK / LGN_BLOCK_TARGET + 3];
};

/* Gives a pass that began at `now` and at `position` its time, and adds it to the blocks. */
void lgn_writer_add_pass(struct lgn_writer *writer, const struct lgn_taken *taken, int64_t position,
                         struct lgn_time now);

/* Brings the index up to the written position, which must be the accepted one. */
void lgn_writer_cover(struct lgn_writer *writer);

/* Starts a write of the index that had to wait for another. */
void lgn_writer_step_indexing(struct lgn_writer *writer);

/* Ends the open block before a sync, so that no slot is written again once it is durable. Returns
 * false if that has to wait for a write, whose completion wakes the writer. */
bool lgn_writer_end_block(struct lgn_writer *writer);
