/* Marks the logs that an archive records, and keeps what its recorder leaves unread.
 *
 * Invariant: until a recorder leaves on request, what it has not read is in a marked log. A log is
 * not cleaned while that is being copied from it.
 * Thread: the conductor's. A worker makes the copies.
 */
#pragma once

#include "driver/stream/subscription_link.h"
#include "shm/log_mark.h"

/* A reader's. Zero is that of one that is no recorder. */
struct lgn_reader_mark {
    struct lgn_log_mark *mark;
    int slot;
    int64_t sampled_position, sampled_ns; /* How far the stream was written, and when. */
};

/* Where a new reader joins. A recorder skips what its archive rescues, or would record it twice. */
int64_t lgn_mark_join_position(struct lgn_stream *stream, const struct lgn_sub *sub);

/* Does nothing unless the subscription is a recorder's. */
void lgn_mark_set(struct lgn_reader_mark *own, struct lgn_stream *stream, const struct lgn_sub *sub,
                  const struct lgn_driver_counter *position);

/* For each tick, so that the arrival times of rescued frames are close. */
void lgn_mark_note_progress(struct lgn_reader_mark *own, const struct lgn_stream *stream,
                            int64_t position, int64_t written);

/* For a reader that has left at `position`, in place of the stream's on_readers_changed. */
void lgn_mark_leave(struct lgn_reader_mark *own, struct lgn_stream *stream,
                    const struct lgn_sub *sub, int64_t position);
