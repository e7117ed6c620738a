/* Finds which frames of a kept log can be added to a recording, and gives them out.
 *
 * Invariant: what it gives is a run of sound frames that ends between two messages. Padding stands
 * for each message that its publisher never finished, and for nothing else.
 */
#pragma once

#include "shm/kept_log.h"

/* An unfinished message, or else the driver's padding for data lost under reliable=false. */
struct lgn_rescue_scan_padding {
    int64_t from, to;
    bool is_loss;
};

struct lgn_rescue_scan {
    int64_t from, end;
    struct lgn_list paddings; /* In order. */
    int64_t lost_to;          /* How far the stream is known to go on, unreadably, or `end`. */
    int64_t resume_position;  /* Where a publication is sound again after damage, or -1. */
    bool is_whole;            /* Nothing can follow `end`. */

    const struct lgn_kept_log *log;
    size_t next_padding;
    struct lgn_frame pad;
    uint8_t *window; /* The part of the log that was read last. */
    int64_t window_from, window_to;
};

/* Reads a checked log from the frame at `from`, which it has not cleaned. With `is_closed`, no
 * publisher can add to it. Close the scan even after a failure. */
int lgn_rescue_scan_make(struct lgn_rescue_scan *scan, const struct lgn_kept_log *log, int64_t from,
                         bool is_closed);

/* Gives frames from `position`, which is below `end` and never goes back, as lgn_writer_append()
 * takes them: returns the limit, or a failure. They last until the next call. */
int32_t lgn_rescue_scan_frames(struct lgn_rescue_scan *scan, int64_t position,
                               const struct lgn_frame **frames);

/* A zeroed one is fine. */
void lgn_rescue_scan_close(struct lgn_rescue_scan *scan);
