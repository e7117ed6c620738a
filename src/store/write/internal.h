/* A writer's state. Each part below has one file, and at most one operation of each kind in
 * flight. A completion only records its result and wakes the writer; lgn_writer_step() acts on it.
 */
#pragma once

#include "store/config.h"
#include "store/index/index.h"
#include "store/io_internal.h"
#include "store/write/journal.h"
#include "store/write/sealing.h"
#include "store/write/segments.h"
#include "store/write/syncing.h"
#include "store/writer.h"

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
    struct lgn_writer_sealing sealing;
    struct lgn_writer_syncing syncing;
    struct lgn_journal_share share;

    void *stop_request; /* Memory for the store, so that stopping cannot fail for want of it. */
};

/* For the store. `last` is the index's last block, or zero. */
struct lgn_writer *lgn_writer_new(const struct lgn_store_config *config,
                                  const struct lgn_catalog_entry *entry,
                                  const struct lgn_index_state *run, const struct lgn_block *last);
void lgn_writer_free(struct lgn_writer *writer);

/* Starts `op`, and calls `done` when it has finished. A write may finish at once. */
void lgn_writer_submit(struct lgn_writer *writer, struct lgn_writer_op *slot,
                       const struct lgn_disk_op *op,
                       void (*done)(struct lgn_writer *writer, const struct lgn_disk_op *op));

/* Fails the writer, with lgn_errmsg(), unless it has already failed. */
void lgn_writer_fail(struct lgn_writer *writer, int code);

/* Moves the recorded and durable positions as far as the mode allows. */
void lgn_writer_publish(struct lgn_writer *writer, int64_t durable);

/* Each step starts what is due, and returns when it next has something to start. */
void lgn_writer_step_segments(struct lgn_writer *writer);
int64_t lgn_writer_step_syncing(struct lgn_writer *writer, int64_t now_ns);

/* Whether there is a file for the accepted position. */
static inline bool lgn_writer_has_segment(const struct lgn_writer *writer)
{
    return lgn_segment_is_open(&writer->segments.current) &&
           writer->progress.accepted < writer->segments.current.base + writer->entry.segment_length;
}

/* Closes a former segment's handle, unless an operation still has it. */
void lgn_writer_release_handle(struct lgn_writer *writer, int handle);
