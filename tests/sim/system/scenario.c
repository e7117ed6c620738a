#include "sim/system/scenario.h"

#include <stdlib.h>

#include "sim/system/audit.h"
#include "sim/system/clients/clients.h"
#include "sim/system/clients/feed.h"
#include "sim/system/faults.h"
#include "sim/system/servers.h"
#include "sim/system/tier.h"

/* Starts one client's process again and again. */
struct launcher {
    struct sim_site *site;
    char name[32];
    void (*run)(void *);
    void *argument;
    int64_t runs;
};

static struct lgn_list writers, readers; /* Their launchers' processes. */

static bool is_writer(void (*run)(void *))
{
    return run == sim_write || run == sim_publish_feed;
}

static void launch(void *argument)
{
    struct launcher *launcher = argument;
    const struct sim_follower *follower = launcher->run == sim_follow ? launcher->argument : NULL;
    while (follower ? !follower->has_finished : launcher->runs-- > 0) {
        /* A reader begins while something is going on. */
        for (int64_t steps = is_writer(launcher->run) ? 0 : sim_between(1, 24); steps > 0; steps--)
            if (!sim_wait(&sim_world.activity, sim.now_ns + 200 * LGN_MS))
                break;
        const int64_t began_ns = sim.now_ns;
        sim_run_on(launcher->site, launcher->name, launcher->run, launcher->argument);
        sim_sleep(sim_is_calm_since(began_ns) ? sim_between(10 * LGN_US, 100 * LGN_MS)
                                              : sim_between(20 * LGN_MS, 2 * LGN_SECOND));
    }
}

static void add_client(struct sim_site *site, const char *name, void (*run)(void *), void *argument)
{
    struct launcher *launcher = malloc(sizeof *launcher);
    *launcher = (struct launcher){site, "", run, argument, sim_between(2, 3)};
    lgn_format(launcher->name, sizeof launcher->name, "%s-%zu", name,
               writers.count + readers.count + 1);
    lgn_list_push(is_writer(run) ? &writers : &readers,
                  sim_spawn(NULL, "launcher", launch, launcher));
}

/* Several writers then publish at once, each with recordings of its own. */
static void share_stream(struct sim_stream *stream)
{
    stream->is_shared = stream->is_read = true;
    for (int64_t count = SIM_ONE_OF(int, 1, 1, 2, 3); count > 0; count--) {
        struct sim_stream *other = malloc(sizeof *other);
        *other = *stream;
        add_client(other->publisher, "writer", sim_write, other);
    }
}

static void add_stream(void)
{
    struct sim_stream *stream = calloc(1, sizeof *stream);
    lgn_list_push(&sim_world.streams, stream);
    stream->id = sim_world.streams.count;
    stream->publisher = sim_any_site();
    stream->archive = sim_one_in(2) ? stream->publisher : sim_any_site();
    stream->mtu = SIM_ONE_OF(int, 1408, 1408, 256, 4096);
    stream->path =
        stream->archive != stream->publisher ? SIM_REMOTE : SIM_ONE_OF(int, SIM_IPC, SIM_SPY);
    if (stream->path == SIM_IPC)
        lgn_format(stream->channel, sizeof stream->channel, "aeron:ipc");
    else
        lgn_format(stream->channel, sizeof stream->channel, "aeron:udp?%s=%s:%d",
                   stream->path == SIM_SPY ? "control-mode=dynamic|control" : "endpoint",
                   stream->archive->host->address, 9000 + stream->id);
    stream->is_by_channel = stream->path != SIM_REMOTE && sim_one_in(3);
    stream->is_migrated = !stream->is_by_channel && sim_one_in(10);
    sim_trace("stream %d goes from host %d to %d on %s%s", stream->id,
              stream->publisher->host->number, stream->archive->host->number, stream->channel,
              stream->is_by_channel ? ", recorded by channel" : "");
    add_client(stream->publisher, "writer", sim_write, stream);

    if (stream->is_migrated || !sim_one_in(3))
        return;
    if (!stream->is_by_channel && sim_one_in(2))
        share_stream(stream);
    struct sim_follower *follower = calloc(1, sizeof *follower);
    follower->stream = stream;
    follower->keeps_cursor_alone = sim_one_in(4);
    follower->flags = (sim_one_in(4) ? LGN_CATCH_UP_REPLAY_ONLY : 0) |
                      (sim_one_in(6) ? LGN_CATCH_UP_TIMES : 0) |
                      (sim_one_in(3) ? 0 : LGN_CATCH_UP_SKIP_PURGED) |
                      (sim_one_in(3) ? 0 : LGN_CATCH_UP_SKIP_GAPS);
    add_client(sim_one_in(2) ? stream->archive : sim_any_site(), "follower", sim_follow, follower);
}

static void await_all(const struct lgn_list *processes)
{
    struct sim_process *process = NULL;
    LGN_LIST_EACH (process, processes)
        sim_await_end(process);
}

static void start_again(void)
{
    for (int i = 0; i < sim_world.site_count; i++) {
        if (sim_one_in(2))
            sim_cut_power(&sim_world.sites[i]);
        sim_site_switch_on(&sim_world.sites[i]);
    }
    for (int i = 0; i < sim_world.site_count; i++)
        sim_site_await_ready(&sim_world.sites[i]);
}

void sim_lone_scenario(const char *directory)
{
    sim_world.site_count = SIM_ONE_OF(int, 1, 2, 2, 2, 2, 3);
    for (int i = 0; i < sim_world.site_count; i++)
        sim_site_start(&sim_world.sites[i], directory, i + 1);
    struct sim_feed *feed = sim_one_in(2) ? sim_feed_new() : NULL;
    for (int i = 0; i < sim_world.site_count; i++)
        sim_site_await_ready(&sim_world.sites[i]);

    for (int64_t count = SIM_ONE_OF(int, 1, 1, 2, 2, 3); count > 0; count--)
        add_stream();
    if (feed)
        add_client(feed->stream.publisher, "feeder", sim_publish_feed, feed);
    for (int64_t count = sim_below(3); count > 0; count--)
        add_client(sim_any_site(), "replayer", sim_replay_some, NULL);
    if (sim_one_in(3))
        add_client(((struct sim_stream *)sim_world.streams.items[0])->archive, "files",
                   sim_replay_files, NULL);
    struct sim_site *copier_site = sim_any_site();
    struct lgn_list copies = {0};
    if (sim_world.site_count > 1 && !sim_one_in(3))
        add_client(copier_site, "copier", sim_copy, &copies);
    sim_faults_start(sim_lone_faults);

    await_all(&writers);
    sim_faults_stop();
    sim_trace("the writers have finished, and the faults have passed");
    sim_world.is_winding_down = true;
    await_all(&readers);
    for (int i = 0; i < sim_world.site_count; i++)
        sim_site_await_ready(&sim_world.sites[i]);
    if (copies.count > 0)
        sim_run_on(copier_site, "copier", sim_update_copies, &copies);
    sim_audit_archives();
    if (feed)
        sim_run_on(feed->stream.archive, "audit", sim_audit_feed, feed);
    for (int i = 0; i < sim_world.site_count; i++)
        sim_tier_audit(&sim_world.sites[i]);
    sim_audit_files();
    if (sim_one_in(8)) {
        start_again();
        sim_audit_archives();
    }
}
