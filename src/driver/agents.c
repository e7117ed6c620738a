#include "driver/agents.h"

#include "driver/channel/names.h"
#include "driver/control/clients.h"
#include "driver/control/tasks.h"
#include "driver/core/lookups.h"
#include "driver/core/space.h"
#include "driver/gossip/gossip.h"
#include "driver/stream/pub.h"
#include "driver/stream/remote_image.h"
#include "driver/stream/sub.h"
#include "shm/sleeper.h"

#define LONGEST_TICK_NS (100 * LGN_MS)

/* A stock client that the driver has not met yet rings no bell for its first command. */
#define STRANGER_POLL_NS (LONGEST_TICK_NS / 8)
#define STAND_IN_INTERVAL_NS (100 * LGN_US)

/* While no publication is waiting for a status message, looking this often is soon enough. */
#define FEEDBACK_POLL_NS (20 * LGN_US)

/* A visit to a quiet stream misses the cache, and takes about 100 ns. Only the sender has to find
 * new traffic that way, so the others can afford to look less often. */
#define SENDER_QUIET_TURN_NS (5 * LGN_US)
#define QUIET_TURN_NS (20 * LGN_US)
#define QUIET_AFTER_NS (50 * LGN_MS)

/* ---- The conductor ---- */

static void tick(struct lgn_driver *driver)
{
    const struct lgn_time now = driver->conductor.now;
    /* A tick that is very late means that the driver was paused, and its clients perhaps with it.
     */
    const int64_t elapsed_ns = lgn_min(now.ns - driver->ticked_ns, 2 * driver->tick_ns);
    driver->ticked_ns = now.ns;
    driver->next_tick_ns = lgn_station_next_beat(&driver->conductor, driver->tick_ns);
    lgn_release(&driver->cnc.commands.trailer->heartbeat_ms, lgn_epoch_ms(now));

    lgn_cnc_faults_tick(driver);
    lgn_clients_tick(driver, elapsed_ns);
    lgn_pubs_tick(driver, elapsed_ns);
    lgn_remote_images_tick(driver, elapsed_ns);
    lgn_subs_tick(driver);
    lgn_tasks_tick(driver, elapsed_ns);
    lgn_names_tick(driver);
    lgn_space_tick(driver);
}

static int collect_chores(struct lgn_driver *driver)
{
    return lgn_lookups_collect(driver->lookups) +
           (driver->open_chores > 0 ? lgn_worker_collect(driver->worker) : 0);
}

static int conduct(void *state, struct lgn_time now)
{
    struct lgn_driver *driver = state;
    int work = lgn_station_begin(&driver->conductor, now) + collect_chores(driver);
    if (work > 0)
        work += lgn_tasks_resume(driver);
    if (driver->gossip && !driver->closing)
        lgn_gossip_run(driver->gossip);
    if (!driver->closing)
        work += lgn_tasks_read(driver);
    if (now.ns >= driver->next_tick_ns || driver->closing)
        tick(driver);
    work += lgn_scheduler_run(&driver->conductor.scheduler, now);
    if (driver->stock_clients > 0 && now.ns >= driver->next_stand_in_ns) {
        driver->next_stand_in_ns = now.ns + STAND_IN_INTERVAL_NS;
        lgn_clients_ring_for_stock(driver);
    }
    return lgn_station_end(&driver->conductor, work);
}

static void watch_conductor(void *state, struct lgn_sleeper *sleeper, struct lgn_time now)
{
    struct lgn_driver *driver = state;
    lgn_station_watch(&driver->conductor, sleeper);
    lgn_sleeper_wake_by(sleeper, driver->next_tick_ns);
    lgn_sleeper_wake_by(sleeper, lgn_station_next_beat(&driver->conductor, STRANGER_POLL_NS));
    if (driver->stock_clients > 0)
        lgn_sleeper_keep_polling(sleeper);
    if (driver->open_chores > 0 && driver->config.worker_threads == 0)
        lgn_sleeper_wake_by(sleeper, now.ns);
}

/* ---- The sender and the receiver ---- */

static int poll_sockets(struct lgn_station *station)
{
    station->polled_ns = station->now.ns;
    station->expects_packets = false;
    return station->socket_count > 0 ? station->poller->ops->poll(station->poller) : 0;
}

static int transmit(void *state, struct lgn_time now)
{
    struct lgn_station *sender = state;
    int work = lgn_station_begin(sender, now);
    if (sender->expects_packets)
        work += poll_sockets(sender);
    const int sent = lgn_scheduler_run(&sender->scheduler, now);
    const bool is_due =
        sender->scheduler.is_before_sleep || now.ns - sender->polled_ns >= FEEDBACK_POLL_NS;
    /* The first message after a lull goes on its way without waiting for this system call. */
    if (is_due && (sent == 0 || sender->was_working))
        work += poll_sockets(sender);
    work += sent;
    return lgn_station_end(sender, work);
}

static int receive(void *state, struct lgn_time now)
{
    struct lgn_station *receiver = state;
    int work = lgn_station_begin(receiver, now);
    work += poll_sockets(receiver);
    work += lgn_scheduler_run(&receiver->scheduler, now);
    return lgn_station_end(receiver, work);
}

static void watch_sockets(void *state, struct lgn_sleeper *sleeper, struct lgn_time now)
{
    (void)now;
    lgn_station_watch(state, sleeper);
}

/* ---- Opening and closing ---- */

static void init_station(struct lgn_driver *driver, struct lgn_station *station,
                         enum lgn_named_topic topic, struct lgn_agent agent, struct lgn_time now)
{
    station->agent = agent;
    station->doorbell = &driver->doorbell;
    station->topic = lgn_named_topic(&driver->doorbell, topic);
    station->now = now;
    lgn_scheduler_init(&station->scheduler,
                       (struct lgn_scheduler_policy){.quiet_after_ns = QUIET_AFTER_NS,
                                                     .quiet_turn_ns = topic == LGN_TOPIC_SENDER
                                                                          ? SENDER_QUIET_TURN_NS
                                                                          : QUIET_TURN_NS,
                                                     .quiet_turns_min = 4});
}

static void wake_conductor(void *context)
{
    struct lgn_driver *driver = context;
    lgn_station_ring(&driver->conductor);
}

int lgn_agents_open(struct lgn_driver *driver, struct lgn_time now)
{
    init_station(driver, &driver->conductor, LGN_TOPIC_CONDUCTOR,
                 (struct lgn_agent){"conductor", driver, conduct, watch_conductor}, now);
    init_station(driver, &driver->sender, LGN_TOPIC_SENDER,
                 (struct lgn_agent){"sender", &driver->sender, transmit, watch_sockets}, now);
    init_station(driver, &driver->receiver, LGN_TOPIC_RECEIVER,
                 (struct lgn_agent){"receiver", &driver->receiver, receive, watch_sockets}, now);
    driver->tick_ns = lgn_min(driver->config.timer_interval_ns, LONGEST_TICK_NS);
    driver->ticked_ns = driver->next_tick_ns = now.ns;

    struct lgn_network *network = driver->config.network;
    int rc = network->ops->open_poller(network, &driver->sender.poller);
    if (rc == 0)
        rc = network->ops->open_poller(network, &driver->receiver.poller);
    if (rc == 0)
        rc = lgn_lookups_open(&driver->lookups, driver->config.worker_threads > 0, wake_conductor,
                              driver);
    return rc < 0 ? rc
                  : lgn_worker_start(&driver->worker, "lgn-files",
                                     (int)lgn_min(driver->config.worker_threads, 1), wake_conductor,
                                     driver);
}

static bool holds_anything(const struct lgn_driver *driver)
{
    return driver->clients.count + driver->lanes.count + driver->pubs.count + driver->images.count +
                   driver->send_endpoints.count + driver->receive_endpoints.count >
               0 ||
           driver->open_chores + driver->closing_sockets > 0;
}

static void close_station(struct lgn_station *station)
{
    if (station->poller)
        station->poller->ops->close(station->poller);
}

void lgn_agents_close(struct lgn_driver *driver)
{
    driver->closing = true;
    while (holds_anything(driver)) {
        /* Errands only: nothing more is sent or received. */
        int work = lgn_station_begin(&driver->sender, driver->sender.now);
        work += lgn_station_begin(&driver->receiver, driver->receiver.now);
        work += conduct(driver, driver->conductor.now);
        if (work == 0 && driver->open_chores > 0)
            lgn_sleep_ns(100 * LGN_US);
    }
    lgn_gossip_close(driver->gossip);
    lgn_lookups_close(driver->lookups);
    lgn_worker_stop(driver->worker);
    close_station(&driver->conductor);
    close_station(&driver->sender);
    close_station(&driver->receiver);
}
