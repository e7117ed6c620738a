#include "driver/core/station.h"

#include "shm/sleeper.h"

/* An agent with a peer to time out passes far more often than this. */
#define PAUSE_NS (500 * LGN_MS)

void lgn_station_post(struct lgn_station *station, struct lgn_errand *errand,
                      void (*run)(struct lgn_errand *errand))
{
    errand->run = run;
    lgn_mailbox_post(&station->mailbox, &errand->node);
    lgn_station_ring(station);
}

/* An agent that found work goes straight round again, so the time since then is one cycle's. */
static void measure_cycle(const struct lgn_cycle_meter *meter, int64_t cycle_ns)
{
    if (cycle_ns > lgn_acquire(meter->longest_ns))
        lgn_release(meter->longest_ns, cycle_ns);
    if (cycle_ns > meter->threshold_ns)
        lgn_increase(meter->slow_count, 1);
}

int lgn_station_begin(struct lgn_station *station, struct lgn_time now)
{
    const int64_t elapsed_ns = now.ns - station->now.ns;
    station->now = now;
    if (station->was_working)
        measure_cycle(&station->meter, elapsed_ns);
    if (elapsed_ns > PAUSE_NS)
        station->grace_until_ns = now.ns + PAUSE_NS;
    if (lgn_mailbox_is_empty(&station->mailbox))
        return 0;

    int count = 0;
    for (struct lgn_mailbox_node *node = lgn_mailbox_take(&station->mailbox); node; count++) {
        struct lgn_errand *errand = LGN_CONTAINER_OF(node, struct lgn_errand, node);
        node = node->next;
        errand->run(errand);
    }
    return count;
}

int lgn_station_end(struct lgn_station *station, int work)
{
    lgn_postbag_flush(&station->postbag);
    station->was_working = work > 0;
    if (work > 0)
        station->scheduler.is_before_sleep = false;
    return work;
}

void lgn_station_watch(struct lgn_station *station, struct lgn_sleeper *sleeper)
{
    lgn_sleeper_watch(sleeper, station->topic);
    if (station->socket_count > 0) {
        const int descriptor = station->poller->ops->descriptor(station->poller);
        if (descriptor >= 0)
            lgn_sleeper_watch_descriptor(sleeper, descriptor);
    }
    lgn_scheduler_watch(&station->scheduler, sleeper);
}

int lgn_station_add_socket(struct lgn_station *station, struct lgn_socket *socket)
{
    const int rc = station->poller->ops->add(station->poller, socket);
    if (rc == 0)
        station->socket_count++;
    return rc;
}

void lgn_station_remove_socket(struct lgn_station *station, struct lgn_socket *socket)
{
    station->poller->ops->remove(station->poller, socket);
    station->socket_count--;
}
