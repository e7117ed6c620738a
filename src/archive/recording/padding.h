/* Finds where an unreliable image has padding in place of lost data, for the record of gaps.
 *
 * Invariant: each such frame lies in one range that the conductor takes. While the queue is full,
 * ranges are joined, so a lossy stream adds a bounded number each second.
 * Thread: the recorder scans, and the conductor takes.
 */
#pragma once

#include "base/queue.h"
#include "client/internal.h"

struct lgn_padded_range {
    int64_t from, to;
};

struct lgn_padding {
    struct lgn_queue ranges;
    struct lgn_padded_range unsent; /* The recorder's. It is empty if `to` is 0. */
    int32_t term_length;
    bool is_marked; /* A stock driver's padding shows only by being inside a term. */
};

/* Leaves `*padding` NULL if the image is reliable. */
int lgn_padding_open(struct lgn_padding **padding, const struct lgn_image *image);
void lgn_padding_close(struct lgn_padding *padding);

/* For the recorder, on frames that it has taken. Returns whether it has queued a range. */
bool lgn_padding_scan(struct lgn_padding *padding, const struct lgn_frame *frames, int64_t position,
                      int32_t length);

/* For the conductor. Once the recorder `has_finished`, this gives what was never queued too. */
bool lgn_padding_take(struct lgn_padding *padding, bool has_finished,
                      struct lgn_padded_range *range);
