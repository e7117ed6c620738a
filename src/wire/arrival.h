/* Arrival times, as they are listed for pacing and for replication. */
#pragma once

#include "base/bits.h"

/* What lies from `position` on arrived at `epoch_ms`, or up to `wait_ms` before. This is also its
 * layout on the wire, where it is unaligned. A peer that does not ask for all of it by its length
 * gets the first two fields, and one that does not state the length has sent only those. */
struct lgn_arrival {
    int64_t position, epoch_ms;
    int64_t shift_ms;   /* The sum of the clock's steps so far. */
    int32_t wait_ms;    /* It saturates. */
    int32_t is_untimed; /* Or at any later time, as with LGN_BLOCK_UNTIMED. */
};

static inline size_t lgn_arrival_size(int64_t stated_length)
{
    return stated_length == sizeof(struct lgn_arrival) ? sizeof(struct lgn_arrival)
                                                       : offsetof(struct lgn_arrival, shift_ms);
}

/* As many as fit the smallest control channel. */
enum { LGN_ARRIVALS_MAX = 128 };

/* The time that passed between a series of arrivals, without the clock's steps. Zero is a new one.
 */
struct lgn_arrival_clock {
    struct lgn_arrival last;
    double elapsed_ms;
};

/* Returns how long after the first this one came. Doubles, since a peer may send any number. */
static inline double lgn_arrival_clock_move(struct lgn_arrival_clock *clock,
                                            const struct lgn_arrival *next)
{
    const double read_ms = (double)next->epoch_ms - (double)clock->last.epoch_ms;
    const double steady_ms = read_ms - ((double)next->shift_ms - (double)clock->last.shift_ms);
    /* Where a migration joined two recordings, their shifts have nothing to do with each other. */
    const double gap_ms = read_ms >= 0 && read_ms < steady_ms ? read_ms : steady_ms;
    if (clock->last.epoch_ms > 0 && gap_ms > 0)
        clock->elapsed_ms += gap_ms;
    clock->last = *next;
    return clock->elapsed_ms;
}
