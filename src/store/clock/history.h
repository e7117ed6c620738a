/* What the wall clock has read while an archive was kept, against a steady clock that never steps.
 * It tells how old a stamp really is, and which stamps a range of time may bear. Pure: no I/O.
 *
 * Invariant: steady time advances only on evidence that time has passed, so no age is overstated.
 */
#pragma once

#include <assert.h>

#include "base/bits.h"

enum {
    LGN_CLOCK_SPANS_MAX = 256, /* Then the oldest is forgotten. */
    LGN_CLOCK_STEP_MS = 10,    /* A smaller move of the wall clock is no step. */
};

/* How long a synchronised clock must hold after a reboot, to be believed about the downtime. */
#define LGN_CLOCK_PROBATION_MS INT64_C(600000)

/* The steady time of a stamp that cannot be right. */
#define LGN_CLOCK_UNKNOWN INT64_MIN

struct lgn_clock_reading {
    uint64_t boot_id; /* 0 if it is unknown. */
    int64_t boot_ms, epoch_ms;
    bool is_synchronised;
};

enum lgn_clock_span_flags {
    LGN_SPAN_AFTER_BOOT = 1,   /* Nothing measured the time between the last span and this. */
    LGN_SPAN_UNCOUNTED = 2,    /* And so far it counts as none. */
    LGN_SPAN_SYNCHRONISED = 4, /* At its last reading. */
    LGN_SPAN_WRONG = 8,        /* Another history shows that it was. This one is never stored. */
};

/* A stretch of steady time in which the wall clock read `offset_ms` more. Neighbours overlap, since
 * a step is known only to lie between two readings. */
struct lgn_clock_span {
    int64_t from_ms, to_ms, offset_ms;
    uint32_t flags, unused;
};
static_assert(sizeof(struct lgn_clock_span) == 32, "clock history layout");

/* Zero is an empty history. Steady time is 0 at its first reading. */
struct lgn_clock_history {
    uint64_t boot_id;
    int64_t boot_ms;  /* At the end of the last span. */
    int64_t shift_ms; /* The sum of all its steps. A host's downtime is none. */
    int64_t count;
    struct lgn_clock_span spans[LGN_CLOCK_SPANS_MAX];
};

/* What a reading has shown. Each is 0 if there was no such thing. */
struct lgn_clock_news {
    int64_t step_ms;
    int64_t uncounted_ms; /* The wall clock's claim of how long the host was down. */
    int64_t counted_ms;   /* Such a claim, now believed. */
};

/* Each adds a reading: a process's first, and its later ones. */
struct lgn_clock_news lgn_clock_history_resume(struct lgn_clock_history *history,
                                               struct lgn_clock_reading reading);
struct lgn_clock_news lgn_clock_history_advance(struct lgn_clock_history *history,
                                                struct lgn_clock_reading reading);

/* Whether one from outside has only numbers that sums cannot overflow, and at least one span. */
bool lgn_clock_history_is_sound(const struct lgn_clock_history *history);

void lgn_clock_history_append(struct lgn_clock_history *history, struct lgn_clock_span span);

/* The steady time of the last reading, of which there must be one. */
static inline int64_t lgn_clock_history_now(const struct lgn_clock_history *history)
{
    return history->spans[history->count - 1].to_ms;
}

/* The latest steady time at which a stamp can have been made, or LGN_CLOCK_UNKNOWN. */
int64_t lgn_clock_history_date(const struct lgn_clock_history *history, int64_t epoch_ms);

/* Likewise, but the earliest. They differ where a step has made the clock read it twice. */
int64_t lgn_clock_history_date_earliest(const struct lgn_clock_history *history, int64_t epoch_ms);

/* Both ends are included. */
struct lgn_time_range {
    int64_t since_ms, until_ms;
};

/* Gives each range of stamps, other than `range` itself, that was made within `range` if the clock
 * was right on the other side of a step. A failure of `visit` ends that, and is returned. */
int lgn_clock_history_translate(const struct lgn_clock_history *history,
                                struct lgn_time_range range,
                                int (*visit)(void *context, struct lgn_time_range stamps),
                                void *context);

/* Finds the lowest stamps after `after_ms` that still lie in the future, and that only a step which
 * was later undone has made. */
bool lgn_clock_history_next_wrong(const struct lgn_clock_history *history, int64_t after_ms,
                                  struct lgn_time_range *wrong);
