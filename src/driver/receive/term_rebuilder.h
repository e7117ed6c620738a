/* Puts received frames into an image's log.
 *
 * Invariant: only slots that `gaps` says are missing are written, so never one that a subscriber
 * has read or the conductor is cleaning.
 * Thread: the receiver's.
 */
#pragma once

#include "driver/flow/gaps.h"
#include "shm/log_buffer.h"

/* Stores those of the valid `frames` that are missing. They cover `span` bytes of the stream. */
void lgn_rebuild_store(struct lgn_gaps *gaps, const struct lgn_log_buffer *log, int64_t position,
                       const uint8_t *frames, int32_t length, int32_t span, int64_t now_ns);

/* Gives up on a range that is missing. */
void lgn_rebuild_pad(struct lgn_gaps *gaps, const struct lgn_log_buffer *log, int64_t position,
                     int32_t length, int64_t now_ns);
