#include "sim/system/scenario.h"

#include <stdlib.h>

#include "sim/system/pair/pair.h"
#include "sim/system/servers.h"

/* More would not fit on a fake disk. */
enum { RECORDINGS_MAX = 24 };

struct sim_pair sim_pair;

static void pause_between_runs(void)
{
    sim_sleep(sim_between(20 * LGN_MS, 2 * LGN_SECOND));
}

/* Now and then a client goes to the standby, or has yet to hear of a failover. */
static void keep_writing(void *stream)
{
    for (int runs = 0; runs < 2 || !sim_pair.is_operator_done; runs++, pause_between_runs()) {
        struct sim_site *server = sim_one_in(4) ? sim_other(sim_pair.primary) : sim_pair.primary;
        if (!server->is_off && sim_pair.recordings.count < RECORDINGS_MAX)
            sim_pair_write(stream, server);
    }
}

static void keep_replaying(void *unused)
{
    do {
        struct sim_site *here = sim_any_site(), *server = &sim_world.sites[sim_below(2)];
        pause_between_runs();
        if (!here->is_off && !server->is_off)
            sim_run_on(here, "replayer", sim_pair_replay, server);
    } while (!sim_pair.is_operator_done);
}

static void keep_backing_up(void *unused)
{
    for (int64_t runs = sim_between(1, 6); runs > 0 && !sim_pair.is_operator_done; runs--) {
        pause_between_runs();
        struct sim_site *server = sim_one_in(3) ? sim_other(sim_pair.primary) : sim_pair.primary;
        sim_run_on(sim_third_site(), "backup", sim_pair_back_up, server);
    }
}

static struct sim_pair_stream *add_stream(int32_t id)
{
    struct sim_pair_stream *stream = calloc(1, sizeof *stream);
    lgn_list_push(&sim_world.streams, stream);
    stream->stream.id = id;
    stream->stream.mtu = SIM_ONE_OF(int, 1408, 1408, 256, 4096);
    stream->patience = SIM_ONE_OF(int, SIM_NEVER_WAITS, SIM_SOMETIMES_WAITS, SIM_ALWAYS_WAITS);
    stream->is_standing = id == SIM_FEED_STREAM;
    stream->stream.is_migrated = !stream->is_standing && sim_one_in(8);
    stream->stream.path = sim_third_site() && sim_one_in(2) ? SIM_REMOTE : SIM_IPC;
    return stream;
}

static struct lgn_list start_clients(void)
{
    struct lgn_list processes = {0};
    lgn_list_push(&processes, sim_spawn(NULL, "operator", sim_pair_operate, NULL));
    for (int32_t id = SIM_ONE_OF(int, 1, 1, 2); id > 0; id--)
        lgn_list_push(&processes, sim_spawn(NULL, "launcher", keep_writing, add_stream(id)));
    if (sim_one_in(3))
        lgn_list_push(&processes,
                      sim_spawn(NULL, "launcher", keep_writing, add_stream(SIM_FEED_STREAM)));
    if (sim_one_in(2))
        lgn_list_push(&processes, sim_spawn(NULL, "launcher", keep_replaying, NULL));
    if (sim_third_site())
        lgn_list_push(&processes, sim_spawn(NULL, "launcher", keep_backing_up, NULL));
    return processes;
}

void sim_pair_scenario(const char *directory)
{
    sim_world.is_pair = true;
    sim_world.site_count = SIM_ONE_OF(int, 2, 2, 3);
    for (int i = 0; i < sim_world.site_count; i++)
        sim_site_start(&sim_world.sites[i], directory, i + 1);
    sim_world.sites[1].is_off = true;
    sim_pair = (struct sim_pair){
        .primary = &sim_world.sites[0], .epoch = 1, .backup_prunes = sim_one_in(2)};
    sim_site_await_ready(sim_pair.primary);

    /* Until the operator has started the standby. */
    sim_world.troubled_until_ns = sim.now_ns + SIM_RECOVERY_NS;
    const struct lgn_list processes = start_clients();
    sim_pair_faults_start();
    struct sim_process *process = NULL;
    LGN_LIST_EACH (process, &processes)
        sim_await_end(process);
    sim_pair_faults_stop();
    sim_trace("the writers have finished, and the faults have passed");

    sim_pair_await_whole();
    struct sim_pair_stream *last = add_stream(3);
    last->patience = SIM_ALWAYS_WAITS;
    sim_pair_write(last, sim_pair.primary);
    sim_pair_audit();
}
