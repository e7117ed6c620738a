/* A writer's state. Each part is changed by the file of its name, and has at most one operation
 * of each kind in flight. A completion only records its result and wakes the writer to act on it.
 */
#pragma once

#include "store/config.h"
#include "store/index/index.h"
#include "store/io/io.h"
#include "store/segments/segment.h"
#include "store/writer.h"

struct lgn_writer;

/* An operation of a writer's, and whether the disk has it. */
struct lgn_writer_op {
    struct lgn_disk_op op;
    void (*done)(struct lgn_writer *writer, const struct lgn_disk_op *op);
    bool is_busy;
};

/* With this many full segments unsynced, the writer waits. */
enum { LGN_FULL_SEGMENTS_MAX = 32 };

struct lgn_writer_segments {
    int64_t end; /* Unless 0, the segments from here on exist already, and are not its own. */
    struct lgn_segment current, next;
    int64_t next_base;
    int64_t allocated; /* A position: where the last allocation ends. */
    struct lgn_writer_op open, allocate;
    struct lgn_outcome opened;
    int short_opens; /* In a row. */

    struct lgn_sealed_segment full[LGN_FULL_SEGMENTS_MAX]; /* Oldest first. */
    int full_count;
    /* The changer's, or NULL. Segments below it have been detached, and may rightly be gone. */
    const _Atomic int64_t *kept_from;
};

enum { LGN_WRITER_BLOCKS = 32 };

struct lgn_writer_indexing {
    struct lgn_file file;
    bool is_apart; /* It has the index's new name, and the blocks are moved later. */
    uint64_t run_id;
    struct lgn_block_time
        time; /* This and the next two are the open block's, or else the last's. */
    struct lgn_earlier_passes earlier;
    uint8_t flags;
    struct lgn_block_sums open_block; /* It ends at the accepted position. */
    /* First those that are being written, and then ended ones that the index has yet to get. */
    struct lgn_block blocks[LGN_WRITER_BLOCKS];
    int writing_count, count;

    /* As of the written position: how many of those there were, and the open block, if any. */
    int written_count;
    struct lgn_block written_open;

    int64_t covered;      /* The index has every frame below this position. */
    int64_t slot;         /* Of the open block at that position. Those below it never change. */
    bool is_writing_open; /* The last that is being written is the open block. */
    struct lgn_writer_op write;
    bool is_ending; /* No more frames are taken until the open block has been ended. */
    bool has_failed;
};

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

/* A writer's part in it. */
struct lgn_journal_share {
    struct lgn_journal *journal; /* NULL if the writer has none. */
    int64_t added;               /* A position. All below it is in the journal, or synced. */
    int64_t held[2];             /* For each half, the end of what it holds unsynced; or 0. */
};

struct lgn_writer {
    struct lgn_writer_progress progress;
    struct lgn_timestamper timestamper;
    int64_t written;                /* In the page cache. */
    int64_t safe;                   /* On disk. A journal commit can overtake the index. */
    struct lgn_catalog_entry entry; /* Without strings. */
    struct lgn_store_config config;
    uint64_t run_id;
    const _Atomic int64_t *cleaning_position; /* Of the live log. May be NULL. */
    struct lgn_store_io *io;
    struct lgn_store_task task;
    int in_flight;
    bool is_finishing;
    struct lgn_outcome outcome;

    struct lgn_writer_op write;
    uint8_t *buffer;
    int32_t buffer_length;
    int32_t held_length; /* A first length word that is yet to be written. */
    int64_t buffer_round;

    struct lgn_writer_segments segments;
    struct lgn_writer_indexing indexing;
    struct lgn_writer_syncing syncing;
    struct lgn_journal_share share;

    void *stop_request; /* Memory for the store, so that stopping cannot fail for want of it. */
};

/* Starts `op`, and calls any `done` when it has finished. A write may finish at once. */
void lgn_writer_submit(struct lgn_writer *writer, struct lgn_writer_op *slot,
                       const struct lgn_disk_op *op,
                       void (*done)(struct lgn_writer *writer, const struct lgn_disk_op *op));

/* Fails the writer, with lgn_errmsg(), unless it has already failed. */
void lgn_writer_fail(struct lgn_writer *writer, int code);

/* Moves the recorded and durable positions as far as the mode allows. */
void lgn_writer_publish(struct lgn_writer *writer, int64_t durable);
