/* Pulls what a resuming image lacks between its highest position and its sender's, by NAKs.
 *
 * One range is asked for at a time, since only its arrival shows where the next frame starts. What
 * comes is stored as live data is, and holes in it are ordinary gaps.
 *
 * Invariant: a range starts on a frame, lies within one term, and holds at least one whole frame.
 * Thread: the receiver's.
 */
#pragma once

#include "driver/flow/gaps.h"

struct lgn_catch_up {
    /* The owner reads these two. */
    int64_t sender_position; /* The furthest that was heard of, and dropped. */
    int64_t due_ns;          /* When to ask again. INT64_MAX unless an answer is awaited. */

    int32_t term_length, mtu, longest;
    int64_t answered_at; /* The position that shows that all of the range has come. */
    int64_t highest;     /* As last seen. */
    int64_t asked_ns, round_trip_ns;
    int32_t times_asked;
};

void lgn_catch_up_init(struct lgn_catch_up *catch_up, int32_t term_length, int32_t mtu, bool group,
                       int64_t sender_position);

/* The sender has sent everything below `position`, which is out of the image's reach. */
void lgn_catch_up_on_over_run(struct lgn_catch_up *catch_up, int64_t highest, int64_t position);

/* Gives the range to ask for now, if there is one. The window ends at `edge`. */
bool lgn_catch_up_take_due(struct lgn_catch_up *catch_up, int64_t highest, int64_t edge,
                           int64_t now_ns, struct lgn_missing *range);
