/* What an image lacks, and when to ask for it. Gaps are learnt from arrivals, so the log is never
 * scanned, and all of them are pursued at once, so that one round trip repairs many.
 *
 * Invariant: below `highest`, the bytes outside every gap are exactly those that were admitted.
 * Thread: the receiver's.
 */
#pragma once

#include "base/bits.h"
#include "base/random.h"

enum { LGN_GAPS_MAX = 256 };

struct lgn_nak_config {
    bool group;                 /* Back off at random, so that one receiver's NAK serves all. */
    int64_t delay_ns, retry_ns; /* Unicast. Repeats slow down to suit the path's round trip. */
    int64_t max_backoff_ns;     /* Group. */
    int32_t group_size;
    uint64_t seed;
};

struct lgn_gap {
    int64_t start, end;
    int64_t due_ns;
    int64_t first_asked_ns;
    int32_t times_asked;
    bool answered; /* Part of it has come since it was first asked for. */
};

struct lgn_gaps {
    /* The owner reads these two. */
    int64_t highest;     /* rcv-hwm. */
    int64_t next_due_ns; /* No NAK is due before this; INT64_MAX without gaps. */

    struct lgn_nak_config config;
    struct lgn_random random;
    int32_t term_length;
    int64_t repair_ns; /* How long a NAK usually takes to be answered. */
    int count;
    struct lgn_gap open[LGN_GAPS_MAX]; /* In order of position. */
};

/* A range to ask for. It lies within one term. */
struct lgn_missing {
    int64_t position;
    int32_t length;
    bool is_new; /* Not asked for before: the time to report loss and cut the window. */
};

void lgn_gaps_init(struct lgn_gaps *gaps, const struct lgn_nak_config *config, int32_t term_length,
                   int64_t join_position);

enum lgn_arrival {
    LGN_ARRIVAL_FRESH,     /* All of it was missing: store it whole. */
    LGN_ARRIVAL_PARTIAL,   /* Some of it was: store each frame whose slot is still empty. */
    LGN_ARRIVAL_DUPLICATE, /* None of it was. */
    LGN_ARRIVAL_REFUSED,   /* There are too many gaps to note another: drop it, as if lost. */
};

enum lgn_arrival lgn_gaps_admit_out_of_order(struct lgn_gaps *gaps, int64_t start, int64_t end,
                                             int64_t now_ns);

/* Notes that [start, end) has come, and says what to do with it. `end` includes the whole span of a
 * final padding frame. An unreliable image admits the padding that it writes over a gap. */
static inline enum lgn_arrival lgn_gaps_admit(struct lgn_gaps *gaps, int64_t start, int64_t end,
                                              int64_t now_ns)
{
    if (LGN_UNLIKELY(start != gaps->highest))
        return lgn_gaps_admit_out_of_order(gaps, start, end, now_ns);
    gaps->highest = end;
    return LGN_ARRIVAL_FRESH;
}

/* The sender has sent everything below `position`. */
void lgn_gaps_on_heartbeat(struct lgn_gaps *gaps, int64_t position, int64_t now_ns);

/* The end of the gap-free prefix: rcv-pos. */
static inline int64_t lgn_gaps_contiguous(const struct lgn_gaps *gaps)
{
    return gaps->count > 0 ? gaps->open[0].start : gaps->highest;
}

/* Fills in up to `capacity` ranges whose NAK is due, lowest first, restarts their timers and
 * returns how many there are. It costs one comparison before `next_due_ns`. */
int lgn_gaps_take_due(struct lgn_gaps *gaps, int64_t now_ns, struct lgn_missing *missing,
                      int capacity);
