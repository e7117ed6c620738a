/* A reader is one subscription's place in one stream. An untethered reader that lags is told to go,
 * lingers while its client may still be reading, rests, and then joins again.
 *
 * Invariant: every reader holds its stream back, unless it is resting.
 * Thread: the conductor's. Only the client writes a reader's position, so it is never trusted.
 */
#pragma once

#include "driver/stream/stream.h"
#include "driver/stream/subscription_link.h"

/* Of the readers that hold the stream back. Without any, both positions are the furthest ever. */
struct lgn_subscriber_span {
    int count;
    int64_t slowest, fastest;
};

struct lgn_subscriber_span lgn_subscribers_span(struct lgn_stream *stream);

/* The position of the slowest reader in good standing, or `otherwise`. */
int64_t lgn_subscribers_slowest_active(const struct lgn_stream *stream, int64_t otherwise);

bool lgn_subscribers_include_stock(const struct lgn_stream *stream);

/* Lends the counters of the first readers that hold the stream back, and NULL after them. */
void lgn_subscribers_lend_positions(const struct lgn_stream *stream,
                                    const _Atomic int64_t *_Atomic *positions, size_t capacity);

/* Zeroes some of the log below `position`, which no reader needs. Returns the work done. */
int lgn_stream_clean(struct lgn_stream *stream, int64_t position);

/* Each announces an image to the subscriptions that the stream admits and that do not have it. */
void lgn_subscribers_link(struct lgn_stream *stream, struct lgn_sub *sub);
void lgn_subscribers_link_all(struct lgn_stream *stream);

/* Tells the readers that the image has gone, and frees them. */
void lgn_subscribers_withdraw_all(struct lgn_stream *stream);

/* Frees a subscription's readers. */
void lgn_subscribers_unlink(struct lgn_sub *sub, enum lgn_unlink_reason reason);

/* For a recorder whose archive is stopping: its streams' publishers get no more room. */
void lgn_subscribers_hold_publishers(struct lgn_sub *sub);

/* Other readers' positions may be anywhere. Gives `position` if a frame starts there, and otherwise
 * `written`, the end of what the stream holds. */
int64_t lgn_subscribers_settle_join(const struct lgn_stream *stream, int64_t position,
                                    int64_t written);

/* Takes the image from each reader that can never get from its position to `written`, whether the
 * frame there or the position is wrong, and offers it again from `written` on. Unless `is_whole`, a
 * slot that is still empty may yet be filled. */
void lgn_subscribers_drop_stuck(struct lgn_stream *stream, int64_t written, bool is_whole,
                                int64_t elapsed_ns);

/* A reader lags when it is three quarters of `window` behind `leader`. */
void lgn_subscribers_check_tethers(struct lgn_stream *stream, int64_t leader, int64_t window);

/* Wakes the conductor when a reader that is now below `position` moves. */
void lgn_subscribers_watch(const struct lgn_stream *stream, struct lgn_sleeper *sleeper,
                           int64_t position);
