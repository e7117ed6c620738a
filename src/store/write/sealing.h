/* A writer's blocks, on their way to the index. */
#pragma once

#include "store/index/index.h"
#include "store/write/slot.h"

enum { LGN_WRITER_BLOCKS = 32 };

struct lgn_writer_sealing {
    struct lgn_file file;
    uint64_t run_id;
    struct lgn_block_time time;
    struct lgn_block_sums open_block;           /* It ends at the accepted position. */
    struct lgn_block blocks[LGN_WRITER_BLOCKS]; /* Ended ones, which the index has yet to get. */
    int count;

    /* As of the written position: how many of those there were, and the open block, if any. */
    int written_count;
    struct lgn_block written_open;

    int64_t covered; /* The index has every frame below this position. */
    int64_t slot;    /* Of the open block at that position. Those below it never change. */
    struct lgn_block writing[LGN_WRITER_BLOCKS + 1];
    int writing_count; /* Not counting an open one. */
    struct lgn_writer_op write;
    bool is_ending; /* No more frames are taken until the open block has been ended. */
    bool has_failed;
};

/* Whether another chunk's blocks are sure to fit. */
bool lgn_writer_can_seal(const struct lgn_writer *writer);

/* Ends the open block, at `position`, if it has any frames. */
void lgn_writer_seal(struct lgn_writer *writer, int64_t position);

/* Brings the index up to the written position, which must be the accepted one. */
void lgn_writer_cover(struct lgn_writer *writer);

/* Starts a write of the index that had to wait for another. */
void lgn_writer_step_sealing(struct lgn_writer *writer);

/* Ends the open block before a sync, so that no slot is written again once it is durable. Returns
 * false if that has to wait for a write, whose completion wakes the writer. */
bool lgn_writer_end_block(struct lgn_writer *writer);
