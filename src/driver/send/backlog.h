/* Finds frames in what a publication's log holds behind its sender.
 *
 * Thread: the sender's.
 */
#pragma once

#include "shm/log_buffer.h"

/* A NAK may point into the middle of a frame, where a payload would pass for a header. */
bool lgn_backlog_has_frame_at(const struct lgn_log_buffer *log, int64_t position);

/* The first frame from `from` on, or else `end`, the sender's position. */
int64_t lgn_backlog_first_frame(const struct lgn_log_buffer *log, int64_t from, int64_t end);
