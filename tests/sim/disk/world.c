#include "sim/disk/world.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "store/store_internal.h"

enum { ACTIONS = 22, ACTIONS_AFTER_A_CRASH = 5, DEPTH_MAX = 3 };

bool world_fail(const struct world *world, const char *format, ...)
{
    struct simulation *simulation = world->simulation;
    if (world_has_failed(world))
        return false;
    const int used = snprintf(simulation->failure, sizeof simulation->failure,
                              "seed %" PRIu64 ", crash %" PRId64 ", depth %d: ", simulation->seed,
                              simulation->crashes, world->depth);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(simulation->failure + used, sizeof simulation->failure - used, format, arguments);
    va_end(arguments);
    return false;
}

struct test_stream world_stream(const struct modelled *recording, int64_t position)
{
    struct test_stream stream = {
        .max_payload = 1500, .entry = test_stream_entry(0), .is_sparse = true};
    for (int i = 0; i < recording->piece_count; i++)
        if (position >= recording->pieces[i].from && position < recording->pieces[i].to)
            stream.seed = recording->pieces[i].seed;
    return stream;
}

void world_note_progress(struct world *world)
{
    for (int id = 0; id < WORLD_RECORDINGS; id++) {
        struct modelled *recording = &world->recordings[id];
        if (!recording->writer)
            continue;
        const struct lgn_writer_progress *progress = lgn_writer_progress(recording->writer);
        recording->durable = progress->durable;
        recording->accepted = progress->accepted;
        recording->recorded = progress->recorded;
    }
}

static void live(struct world *world, int actions);

static void crash(struct world *world)
{
    const bool is_power_cut = world_can_lose_power(world) && world_below(world, 3) > 0;
    world_note_progress(world);
    struct world *next = malloc(sizeof *next);
    *next = *world;
    next->depth++;
    next->copying.count = 0;
    next->random.state = lgn_random_next(&world->random);
    next->fake = (is_power_cut ? fake_disk_after_power_cut
                               : fake_disk_after_kill)(world->fake, next->random.state + 1);
    next->now.epoch_ns += LGN_SECOND;
    for (int id = 0; id < WORLD_RECORDINGS; id++) {
        struct modelled *recording = &next->recordings[id];
        recording->writer = NULL;
        if (is_power_cut)
            recording->recorded = recording->durable;
        /* Only the archive's own history of the clock, which is not here, places an untimed frame
         * across a step. The journal keeps no times. */
        if (recording->extent.is_loose && (recording->stamp.position > recording->recorded ||
                                           (is_power_cut && world->config.sync == LGN_SYNC_ALWAYS)))
            recording->stamp = (struct stamp){0};
    }
    world->simulation->crashes++;
    live(next, world_below(world, 8) == 0 ? ACTIONS_AFTER_A_CRASH : 0);
    free(next);
}

static void at_io_point(void *context)
{
    struct world *world = context;
    const int one_in = world->depth == 0 ? world->simulation->crash_one_in : 60;
    if (world->depth == DEPTH_MAX || world_has_failed(world) || world_below(world, one_in) != 0)
        return;
    if (world->simulation->has_mishaps && world_below(world, 4) > 0)
        world_try_mishap(world);
    else
        crash(world);
}

static bool start_server(struct world *world)
{
    world->config.disk = &world->fake->disk;
    world->io = NULL;
    int rc = lgn_store_open(&world->store, &world->config);
    if (rc >= 0)
        rc = lgn_store_load(world->store, world->now);
    if (rc >= 0)
        rc = lgn_store_io_open(&world->io, lgn_store_disk(world->store),
                               world_below(world, 2) ? LGN_IO_SHARED : LGN_IO_DEDICATED);
    return rc >= 0 || world_fail(world, "the server does not start: %s", lgn_errmsg());
}

/* Now and then the disk fails while the repairs are being written. */
static void settle(struct world *world)
{
    world->fake->fail_one_in = world_below(world, 16) == 0 ? 10 : 0;
    const int64_t failures = world->fake->failures;
    lgn_store_drain(world->store);
    world->fake->fail_one_in = 0;
    for (int id = 0; id < WORLD_RECORDINGS && failures == world->fake->failures; id++)
        world->recordings[id].extent.is_loose = false;
}

static void live(struct world *world, int actions)
{
    world->fake->at_io_point = at_io_point;
    world->fake->context = world;
    bool has_lost_a_file = false;
    if (start_server(world) && world_check_catalog(world)) {
        settle(world);
        for (int i = 0; i < actions && !world_has_failed(world); i++) {
            world_act(world);
            world->fake->at_io_point(world);
        }
        world->fake->fail_one_in = 0;
        world->fake->is_full = false;
        has_lost_a_file = world->simulation->has_mishaps && world_below(world, 2);
        if (has_lost_a_file)
            world_lose_a_file(world);
        else
            world_stop_all(world);
    }
    lgn_store_io_close(world->io);
    lgn_store_close(world->store);
    world->fake->at_io_point = NULL;
    world_abandon_copy(world);
    if (!world_has_failed(world) && !has_lost_a_file)
        world_check_directory(world);
    fake_disk_free(world->fake);
}

bool simulate(struct simulation *simulation)
{
    struct world *world = calloc(1, sizeof *world);
    *world = (struct world){.simulation = simulation,
                            .random = {simulation->seed},
                            .fake = fake_disk_new(~simulation->seed),
                            .now = {LGN_SECOND, 1700000000 * LGN_SECOND}};
    world->fake->omitted_sync = simulation->omitted_sync;
    const int64_t roll = world_below(world, 20);
    world->config.sync = roll == 0  ? LGN_SYNC_NEVER
                         : roll % 2 ? LGN_SYNC_INTERVAL
                                    : LGN_SYNC_ALWAYS;
    world->config.journal_length = 32 * LGN_KIB << world_below(world, 3);
    world->config.write_alignment = world->config.journal_length / 8;
    world->config.checksum =
        world_below(world, 10) > 1 ? LGN_CHECKSUM_CRC32C : 1 + world_below(world, 2);
    live(world, ACTIONS);
    free(world);
    return simulation->failure[0] == '\0';
}
