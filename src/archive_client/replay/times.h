/* Gives a replay's frames their times, one pass of the recorder's after another, and can let them
 * through at the pace at which they arrived, or a multiple of it.
 *
 * Invariant: the order never falls. Every due time counts from the first message's, so lateness
 * never adds up.
 * Thread: the replay's.
 */
#pragma once

#include "archive_client/replay/source.h"

/* Which moment of the replay stands for which time of arrival. Zero has let nothing through. */
struct lgn_replay_clock {
    bool has_origin;
    int64_t origin_ns;
    int64_t order_ns;  /* Of the last arrival that was due. */
    double elapsed_ns; /* From the first to that. */
};

struct lgn_replay_times {
    int64_t limit; /* Frames that begin below it are due, and have these two. */
    int64_t time_ns, order_ns;

    struct lgn_arrival_page *page; /* NULL if no times are wanted. */
    int next;                      /* Of its arrivals. */
    int64_t due_ns;                /* When `limit` may next rise, or -1 while the source works. */

    double speed;
    struct lgn_replay_clock clock;
    int64_t now_ns; /* As last read. */
};

int lgn_replay_times_init(struct lgn_replay_times *times, const struct lgn_replay_options *options);
void lgn_replay_times_free(struct lgn_replay_times *times);

/* Call it while a frame waits at `position`, which is at or past `limit`. It raises `limit`, or
 * sets `due_ns`, or fails. */
int lgn_replay_times_step(struct lgn_replay_times *times, struct lgn_replay_source *source,
                          int64_t position);

static inline void lgn_replay_times_enter_next(struct lgn_replay_times *times)
{
    const struct lgn_arrival_page *page = times->page;
    const struct lgn_arrival *arrival = &page->arrivals[times->next++];
    times->time_ns = arrival->is_untimed ? LGN_NO_TIME : arrival->time_ns;
    times->order_ns = lgn_max(times->order_ns, lgn_order_of(arrival->time_ns, arrival->shift_ns));
    times->limit = times->next < page->count ? arrival[1].position : page->next_position;
}

/* The usual step, for a recording in which each message may have its own time. Returns false if it
 * takes lgn_replay_times_step(). */
static inline bool lgn_replay_times_step_quickly(struct lgn_replay_times *times, int64_t position)
{
    const struct lgn_arrival_page *page = times->page;
    if (times->speed > 0 || times->next == page->count ||
        page->arrivals[times->next].position != position)
        return false;
    lgn_replay_times_enter_next(times);
    return true;
}
