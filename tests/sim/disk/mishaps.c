/* What can befall a directory besides a crash. The check is the promise itself: each confirmed
 * frame is delivered or its loss is reported, and nothing is delivered that was not published. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "sim/disk/world.h"
#include "store/format/catalog.h"
#include "store/store_internal.h"
#include "store/verify.h"

struct trial {
    const char *mishap;
    struct debt debts[WORLD_RECORDINGS];
    bool is_unknown[WORLD_RECORDINGS]; /* The model cannot say which frames it should have. */
    bool must_start;
    bool must_deliver[WORLD_RECORDINGS]; /* All that it offers, and that was confirmed. */
    bool is_reported[WORLD_RECORDINGS], is_catalog_reported;
};

static struct trial trial_of(struct world *world, const char *mishap, bool owes_only_durable)
{
    struct trial trial = {.mishap = mishap};
    world_note_progress(world);
    for (int id = 0; id < WORLD_RECORDINGS; id++) {
        const struct modelled *recording = &world->recordings[id];
        const struct extent extent = recording->extent;
        const int64_t promised = owes_only_durable ? recording->durable : recording->recorded;
        trial.is_unknown[id] = recording->is_harmed;
        if (extent.exists)
            trial.debts[id] = (struct debt){extent.start, extent.is_loose ? promised : extent.stop};
    }
    for (const struct doubt *doubt = world->doubts; doubt < world->doubts + world->doubt_count;
         doubt++)
        for (int i = 0; i < doubt->count; i++)
            trial.is_unknown[doubt->ids[i]] = true;
    return trial;
}

static void note_finding(void *context, const struct lgn_finding *finding)
{
    struct trial *trial = context;
    if (finding->id < 0)
        trial->is_catalog_reported = true;
    else if (finding->id < WORLD_RECORDINGS)
        trial->is_reported[finding->id] = true;
}

static bool verify(struct world *world, struct trial *trial, bool repairs)
{
    struct lgn_verify_totals totals;
    const struct lgn_verify_options options = {.disk = &world->fake->disk,
                                               .id = -1,
                                               .repair = repairs,
                                               .found = note_finding,
                                               .context = trial};
    return lgn_store_verify(&options, &totals) >= 0 ||
           world_fail(world, "%s: verify fails: %s", trial->mishap, lgn_errmsg());
}

static int open_store(struct world *world)
{
    int rc = lgn_store_open(&world->store, &world->config);
    if (rc >= 0 && (rc = lgn_store_load(world->store, world->now)) < 0)
        lgn_store_close(world->store);
    return rc;
}

/* A server may refuse a directory that has lost something, if a repair then lets it in. */
static bool start_server(struct world *world, struct trial *trial)
{
    int rc = open_store(world);
    if ((rc == -EBADMSG || rc == -ENOENT) && !trial->must_start && verify(world, trial, true))
        rc = open_store(world);
    if (rc < 0)
        return world_fail(world, "%s: the server does not start: %s", trial->mishap, lgn_errmsg());
    lgn_store_io_open(&world->io, lgn_store_disk(world->store), LGN_IO_DEDICATED);
    lgn_store_drain(world->store);
    return true;
}

/* Returns whether all that is owed was delivered. A read that fails counts as a report. */
static bool deliver(struct world *world, const struct trial *trial, int64_t id, bool *read_fails)
{
    const struct debt debt = trial->debts[id];
    const struct lgn_catalog_entry *entry = lgn_store_find(world->store, id);
    if (!entry)
        return debt.end <= debt.start;
    const int64_t reached =
        world_read_frames(world, id, entry->start_position, entry->stop_position);
    if (reached < debt.end)
        lgn_log(LGN_LOG_INFO,
                "the simulation reads %" PRId64 " of recording %" PRId64 ", %" PRId64 "..%" PRId64
                ": %s",
                reached, id, entry->start_position, entry->stop_position, lgn_errmsg());
    *read_fails = reached < entry->stop_position;
    return debt.end <= debt.start || (entry->start_position <= debt.start && reached >= debt.end);
}

static void hold_trial(const struct world *before, struct fake_disk *fake, struct trial trial)
{
    struct world *world = malloc(sizeof *world);
    *world = *before;
    world->fake = fake;
    world->config.disk = &fake->disk;
    world->simulation->mishaps++;
    if (!world_has_failed(world))
        lgn_log(LGN_LOG_INFO, "the simulation tries %s", trial.mishap);
    bool is_delivered[WORLD_RECORDINGS] = {0}, read_fails[WORLD_RECORDINGS] = {0};
    if (!world_has_failed(world) && start_server(world, &trial)) {
        for (int64_t id = 0; id < WORLD_RECORDINGS; id++)
            is_delivered[id] = trial.is_unknown[id] || deliver(world, &trial, id, &read_fails[id]);
        lgn_store_io_close(world->io);
        lgn_store_close(world->store);
        verify(world, &trial, false);
    }
    for (int64_t id = 0; id < WORLD_RECORDINGS && !world_has_failed(world); id++) {
        const bool is_reported = trial.is_reported[id] || trial.is_catalog_reported;
        world->simulation->reported_losses += !is_delivered[id];
        if (!is_delivered[id] && (trial.must_deliver[id] || !is_reported))
            world_fail(world, "%s: recording %" PRId64 " lacks some of %" PRId64 "..%" PRId64 "%s",
                       trial.mishap, id, trial.debts[id].start, trial.debts[id].end,
                       is_reported ? "" : ", in silence");
        if (read_fails[id] && (trial.must_deliver[id] || !is_reported))
            world_fail(world, "%s: recording %" PRId64 " cannot be read%s", trial.mishap, id,
                       is_reported ? "" : ", and verify passes it");
    }
    fake_disk_free(fake);
    free(world);
}

/* ---- The mishaps ---- */

void world_abandon_copy(struct world *world)
{
    while (world->copying.count > 0)
        fake_disk_free(world->copying.moments[--world->copying.count]);
}

/* Each call is one more moment at which some of the files are read. */
static void go_on_copying(struct world *world)
{
    struct copying *copying = &world->copying;
    struct trial trial = trial_of(world, "a copy", false);
    if (copying->count == 0) {
        memcpy(copying->debts, trial.debts, sizeof trial.debts);
        /* A change that failed half way is finished during some later one. */
        for (int id = 0; id < WORLD_RECORDINGS; id++)
            copying->is_rewritten[id] = trial.is_unknown[id] || world->is_unfinished[id];
    }
    for (int id = 0; id < WORLD_RECORDINGS; id++) {
        const struct modelled *recording = &world->recordings[id];
        const bool is_settled = recording->writer || !recording->extent.is_loose;
        copying->is_steady[id] = (copying->count == 0 || copying->is_steady[id]) && is_settled &&
                                 !(world->stray.is_in_place && world->stray.id == id);
    }
    copying->moments[copying->count++] = fake_disk_after_kill(world->fake, 0);
    if (copying->count < WORLD_MOMENTS)
        return;
    memcpy(trial.debts, copying->debts, sizeof trial.debts);
    /* A stop that was copied after the segments is beyond what they hold, which is damage. */
    for (int id = 0; id < WORLD_RECORDINGS; id++) {
        trial.is_unknown[id] |= copying->is_rewritten[id];
        trial.must_deliver[id] = copying->is_steady[id];
    }
    trial.must_start = true;
    hold_trial(world,
               fake_disk_copied(copying->moments, WORLD_MOMENTS, lgn_random_next(&world->random)),
               trial);
    world_abandon_copy(world);
}

/* If the index loses its pages too, nothing is left to show that more than the durable was there.
 */
static void lose_pages(struct world *world)
{
    const bool loses_any = world_below(world, 2);
    struct trial trial = trial_of(world, "lost pages", loses_any);
    trial.must_start = true;
    memset(trial.must_deliver, loses_any, sizeof trial.must_deliver);
    hold_trial(world,
               fake_disk_after_losing_pages(world->fake, lgn_random_next(&world->random),
                                            loses_any ? "" : ".rec"),
               trial);
}

static void remove_any_file(struct world *world, struct fake_disk *fake)
{
    const struct fake_name name = fake->names.names[world_below(world, fake->names.count)];
    lgn_log(LGN_LOG_INFO, "the simulation removes %s", name.text);
    if (name.inode >= 0)
        lgn_disk_remove(&fake->disk, name.text);
}

/* Until a recording has been recovered, a missing file may look like the work of a power cut. */
static struct trial trial_of_removal(struct world *world, const char *mishap)
{
    struct trial trial = trial_of(world, mishap, false);
    for (int id = 0; id < WORLD_RECORDINGS; id++)
        trial.is_unknown[id] |= world->recordings[id].extent.is_loose &&
                                world->recordings[id].boot_id != world->fake->disk.boot_id;
    return trial;
}

void world_try_mishap(struct world *world)
{
    const int64_t roll = world_below(world, 5);
    if (roll == 0 && world_can_lose_power(world)) {
        lose_pages(world);
    } else if (roll == 1 && world->fake->names.count > 0) {
        struct fake_disk *fake = fake_disk_after_kill(world->fake, lgn_random_next(&world->random));
        remove_any_file(world, fake);
        hold_trial(world, fake, trial_of_removal(world, "a file removed after a kill"));
    } else {
        go_on_copying(world);
    }
}

void world_lose_a_file(struct world *world)
{
    world->fake->at_io_point = NULL;
    world->is_losing_files = true;
    remove_any_file(world, world->fake);
    world_write_to_all(world);
    world_stop_all(world);
    hold_trial(world, fake_disk_after_kill(world->fake, lgn_random_next(&world->random)),
               trial_of_removal(world, "a file removed under the server"));
}
