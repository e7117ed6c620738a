/* What the conductor, the sender and the receiver have in common: a mailbox through which the
 * others hand it errands, the streams that it serves, and the time.
 *
 * Invariant: errands from one station to another run in the order posted. Every object's lifetime
 * rests on that: it is freed only by the last errand that names it.
 * Thread: anyone posts; the rest is the agent's own.
 */
#pragma once

#include "base/list.h"
#include "base/mailbox.h"
#include "base/scheduler.h"
#include "driver/core/postbag.h"
#include "driver/driver.h"

/* Embed it in the object that it is about. It may be posted again once it has begun to run. */
struct lgn_errand {
    struct lgn_mailbox_node node;
    void (*run)(struct lgn_errand *errand);
};

struct lgn_cycle_meter {
    _Atomic int64_t *longest_ns, *slow_count;
    int64_t threshold_ns;
};

struct lgn_station {
    struct lgn_agent agent;
    struct lgn_doorbell *doorbell;
    struct lgn_topic *topic;
    char before_mailbox[LGN_CACHE_LINE];
    struct lgn_mailbox mailbox;
    char after_mailbox[LGN_CACHE_LINE];

    struct lgn_time now;
    struct lgn_scheduler scheduler;
    struct lgn_poller *poller; /* The conductor has none. */
    int socket_count;
    int64_t polled_ns;
    bool expects_packets;
    bool was_working;
    int64_t grace_until_ns;
    struct lgn_cycle_meter meter;
    struct lgn_postbag postbag;
    char after_own[LGN_CACHE_LINE];
};

void lgn_station_post(struct lgn_station *station, struct lgn_errand *errand,
                      void (*run)(struct lgn_errand *errand));

/* Wakes the agent, for news that needs no errand. */
static inline void lgn_station_ring(struct lgn_station *station)
{
    lgn_doorbell_ring(station->doorbell, station->topic);
}

/* These two enclose a pass. The first runs the errands and returns how many there were; the second
 * returns `work`. */
int lgn_station_begin(struct lgn_station *station, struct lgn_time now);
int lgn_station_end(struct lgn_station *station, int work);

void lgn_station_watch(struct lgn_station *station, struct lgn_sleeper *sleeper);

/* False just after this process was paused: its peers must get a chance to be heard first. */
static inline bool lgn_station_may_time_out(const struct lgn_station *station)
{
    return station->now.ns >= station->grace_until_ns;
}

/* The next multiple of `period_ns`. Timers that share these instants share wake-ups. */
static inline int64_t lgn_station_next_beat(const struct lgn_station *station, int64_t period_ns)
{
    return (station->now.ns / period_ns + 1) * period_ns;
}

int lgn_station_add_socket(struct lgn_station *station, struct lgn_socket *socket);
void lgn_station_remove_socket(struct lgn_station *station, struct lgn_socket *socket);
