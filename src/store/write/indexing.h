/* A writer's blocks, on their way to the index. */
#pragma once

#include "store/write/state.h"

/* Whether another chunk's blocks are sure to fit. */
bool lgn_writer_can_seal(const struct lgn_writer *writer);

/* Ends the open block, at `position`, if it has any frames. */
void lgn_writer_seal(struct lgn_writer *writer, int64_t position);

/* Brings the index up to the written position, which must be the accepted one. */
void lgn_writer_cover(struct lgn_writer *writer);

/* Starts a write of the index that had to wait for another. */
void lgn_writer_step_indexing(struct lgn_writer *writer);

/* Ends the open block before a sync, so that no slot is written again once it is durable. Returns
 * false if that has to wait for a write, whose completion wakes the writer. */
bool lgn_writer_end_block(struct lgn_writer *writer);
