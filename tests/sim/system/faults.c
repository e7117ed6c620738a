#include "sim/system/faults.h"

#include "base/file.h"
#include "sim/system/model.h"
#include "sim/system/servers.h"
#include "sim/system/tier.h"
#include "wire/frame.h"

#define LONGEST_FAULT_NS (4 * LGN_SECOND)

static struct lgn_list kinds; /* This run's. */
static bool is_stopped;

/* ---- Processes and hosts ---- */

static struct sim_process *any_server(const struct sim_site *site)
{
    return sim_one_in(2) ? site->driver : site->archive;
}

static struct sim_process *any_process(const struct sim_site *site)
{
    struct sim_process *picked = site->archive, *process = NULL;
    int candidates = 0;
    LGN_LIST_EACH (process, &sim.processes)
        if (process->host == site->host && sim_one_in(++candidates))
            picked = process;
    return picked;
}

static void kill_process(struct sim_process *process)
{
    if (process->has_ended)
        return;
    sim_trace("kills %s", process->name);
    sim_kill(process);
}

static void kill_server(struct sim_site *site, int64_t duration_ns)
{
    kill_process(any_server(site));
}

static void kill_any(struct sim_site *site, int64_t duration_ns)
{
    kill_process(any_process(site));
}

static void pause_any(struct sim_site *site, int64_t duration_ns)
{
    struct sim_process *process = sim_one_in(2) ? any_server(site) : any_process(site);
    sim_trace("pauses %s", process->name);
    process->paused_until_ns = sim.now_ns + duration_ns;
    sim_sleep(duration_ns);
}

static void restart(struct sim_site *site, int64_t duration_ns)
{
    if (!site->is_asked_to_stop)
        sim_site_stop(site);
}

void sim_cut_power(struct sim_site *site)
{
    struct sim_host *host = site->host;
    struct sim_process *process = NULL;
    LGN_LIST_EACH_REVERSE (process, &sim.processes)
        if (process->host == host)
            sim_kill(process);
    site->is_off = true;
    site->memory_losses++;
    sim_require(lgn_remove_tree(host->dir) == 0, "%s", lgn_errmsg());
    /* With no syncs nothing is promised, not even a catalog. With no checksums a torn frame may
     * pass for whole. Such a host loses only its memory. */
    if (strcmp(site->sync, "never") == 0 || !site->has_checksums)
        return;
    struct fake_disk *before = host->disk;
    host->disk = fake_disk_after_power_cut(before, lgn_random_next(&sim.random));
    host->booted_ns = sim.now_ns - 10 * LGN_SECOND;
    fake_disk_free(before);
    sim_note_power_cut(site);
}

static void cut_power(struct sim_site *site, int64_t duration_ns)
{
    if (site->is_off)
        return;
    sim_cut_power(site);
    sim_sleep(duration_ns);
    sim_site_switch_on(site);
}

/* A second crash, while the server mends what the first one left. */
static void crash_twice(struct sim_site *site, int64_t duration_ns)
{
    (sim_one_in(2) ? kill_server : cut_power)(site, LGN_MS);
    const struct sim_process *first = site->archive;
    for (int64_t waited_ns = 0; site->archive == first && waited_ns < LGN_SECOND;
         waited_ns += LGN_MS)
        sim_sleep(LGN_MS);
    sim_sleep(sim_between(100 * LGN_US, 20 * LGN_MS));
    sim_trace("crashes again");
    (sim_one_in(2) ? kill_server : cut_power)(site, LGN_MS);
}

static void start_second_server(struct sim_site *site, int64_t duration_ns)
{
    sim_site_start_second(site);
}

static void step_clock(struct sim_site *site, int64_t duration_ns)
{
    const int64_t step_ns =
        sim_between(10 * LGN_MS, 400 * 86400 * LGN_SECOND) * (sim_one_in(2) ? 1 : -1);
    sim_trace("by %" PRId64 " ms", step_ns / LGN_MS);
    sim_world.has_clock_steps = true;
    site->host->epoch_offset_ns += step_ns;
    if (sim_one_in(2))
        return;
    sim_sleep(duration_ns);
    sim_trace("and back");
    site->host->epoch_offset_ns -= step_ns;
}

/* ---- The network ---- */

static void hold_true(bool *flag, int64_t duration_ns)
{
    *flag = true;
    sim_sleep(duration_ns);
    *flag = false;
}

static void partition(struct sim_site *site, int64_t duration_ns)
{
    struct fabric_host *host = &sim.fabric.hosts[site->host->number];
    hold_true(sim_one_in(3) ? &host->is_mute : &host->isolated, duration_ns);
}

static void lose_packets(struct sim_site *site, int64_t duration_ns)
{
    sim.fabric.faults.loss = SIM_ONE_OF(double, 0.1, 0.3, 0.7);
    sim_sleep(duration_ns);
    sim.fabric.faults.loss = 0;
}

/* ---- The disk ---- */

static void fill_disk(struct sim_site *site, int64_t duration_ns)
{
    site->was_full = site->host->disk->is_full = true;
    sim_sleep(duration_ns);
    site->host->disk->is_full = false;
}

static void slow_disk(struct sim_site *site, int64_t duration_ns)
{
    if (sim_one_in(2))
        site->host->stalled_until_ns = sim.now_ns + duration_ns;
    else
        site->host->disk_slowness = sim_between(8, 256);
    sim_sleep(duration_ns);
    site->host->disk_slowness = 1;
}

static void fail_disk(struct sim_site *site, int64_t duration_ns)
{
    site->is_harmed = true;
    site->host->disk->fail_one_in = sim_between(1, 64);
    sim_sleep(duration_ns);
    site->host->disk->fail_one_in = 0;
}

static void use_up_descriptors(struct sim_site *site, int64_t duration_ns)
{
    site->host->disk->shortage_ns = duration_ns;
    sim_sleep(duration_ns);
    site->host->disk->shortage_ns = 0;
}

/* ---- Files ---- */

static bool can_be_damaged(const struct sim_recording *recording, const void *site)
{
    return recording->site == site && recording->site->has_checksums && !recording->damaged &&
           sim_end_of(recording->kept) > recording->begin && !recording->stream->is_migrated;
}

static bool can_be_damaged_while_active(const struct sim_recording *recording, const void *site)
{
    return recording->active_since_ns && can_be_damaged(recording, site);
}

/* It may be about to go, for a form that is sound. */
static void damage_any_form(struct sim_recording *recording, const char *plain)
{
    struct fake_disk *disk = recording->site->host->disk;
    const struct lgn_disk_name name =
        lgn_disk_name("%s%s", plain, fake_disk_inode(disk, plain) ? "" : "z");
    const struct fake_inode *inode = fake_disk_inode(disk, name.text);
    const bool is_plain = strcmp(name.text, plain) == 0;
    const int64_t at = inode && !is_plain && sim_one_in(2) ? sim_between(1, inode->length) - 1 : -1;
    sim_trace("changes byte %" PRId64 " of %s, or removes it at -1", at, name.text);
    if (at < 0)
        fake_disk_remove(disk, name.text);
    else
        fake_disk_flip(disk, name.text, at);
    recording->is_damage_wide = recording->site->has_lost_segment = true;
}

/* A bit of a message that was confirmed changes, or its whole segment goes. */
static void damage(struct sim_recording *recording)
{
    struct sim_site *site = recording->site;
    struct sim_message *message = sim_message_up_to(
        recording->kept, recording->kept->end - sim_below(recording->kept->end - recording->begin));
    if (sim_end_of(message) <= recording->begin)
        message = recording->kept;
    const int64_t base = (message->end - 1) / SIM_TERM_LENGTH * SIM_TERM_LENGTH;
    char name[64];
    lgn_format(name, sizeof name, "%" PRId64 "-%" PRId64 ".rec", recording->id, base);
    if (site->compresses && (sim_one_in(2) || !fake_disk_inode(site->host->disk, name) ||
                             message->length + LGN_FRAME_HEADER > recording->stream->mtu)) {
        damage_any_form(recording, name);
    } else if (message->length + LGN_FRAME_HEADER > recording->stream->mtu || sim_one_in(4)) {
        sim_trace("removes %s", name);
        fake_disk_remove(site->host->disk, name);
        recording->is_damage_wide = site->has_lost_segment = true;
    } else {
        const int64_t at = message->end - lgn_align_up(message->length, 32) - base;
        sim_trace("changes byte %" PRId64 " of %s", at, name);
        fake_disk_flip(site->host->disk, name, at);
    }
    recording->damaged = message;
}

static void damage_recording(struct sim_site *site, int64_t duration_ns)
{
    struct sim_recording *recording = sim_recording_pick(can_be_damaged, site);
    if (recording)
        damage(recording);
}

/* Recovery must not take the damage for the recording's end. */
static void damage_and_kill(struct sim_site *site, int64_t duration_ns)
{
    struct sim_recording *recording = sim_recording_pick(can_be_damaged_while_active, site);
    if (recording)
        damage(recording);
    kill_process(site->archive);
}

/* The files beside the segments are hints, or have copies. */
static void damage_other_file(struct sim_site *site, int64_t duration_ns)
{
    struct fake_disk *disk = site->host->disk;
    /* The journal knows a recording only by its index, so there that is more than a hint. */
    const char *suffix = strcmp(site->sync, "always") == 0 || sim_one_in(3) ? "catalog" : ".index";
    char name[sizeof disk->names.names->text] = "";
    for (int i = 0, candidates = 0; i < disk->names.count; i++)
        if (strstr(disk->names.names[i].text, suffix) && sim_one_in(++candidates))
            lgn_format(name, sizeof name, "%s", disk->names.names[i].text);
    site->is_harmed = true;
    const int64_t at = sim_one_in(3) ? -1 : sim_below(suffix[0] == '.' ? 5 * LGN_KIB : LGN_KIB);
    sim_trace("changes byte %" PRId64 " of %s, or removes it at -1", at, name);
    if (at < 0)
        fake_disk_remove(disk, name);
    else
        fake_disk_flip(disk, name, at);
    /* A server whose catalog has changed asks to be stopped, and its directory repaired. */
    site->needs_repair |= suffix[0] != '.';
    if (site->needs_repair)
        restart(site, 0);
}

static void verify_beside_server(struct sim_site *site, int64_t duration_ns)
{
    if (!site->is_off)
        sim_site_verify(site, false);
}

/* ---- Striking ---- */

static const struct sim_fault faults[] = {
    {"kill of a server", kill_server, 3, false},
    {"kill", kill_any, 2, false},
    {"pause", pause_any, 3, false},
    {"restart", restart, 3, false},
    {"power cut", cut_power, 4, false},
    {"two crashes", crash_twice, 2, false},
    {"clock step", step_clock, 3, true},
    {"partition", partition, 2, false},
    {"loss", lose_packets, 2, false},
    {"full disk", fill_disk, 3, false},
    {"slow disk", slow_disk, 2, false},
    {"failing disk", fail_disk, 3, false},
    {"no descriptors", use_up_descriptors, 1, false},
    {0},
};

static const struct sim_fault store_faults[] = {
    {"trouble in the object store", sim_tier_strike, 4, true},
    {0},
};

const struct sim_fault sim_lone_faults[] = {
    {"second server", start_second_server, 1, true},
    {"damage", damage_recording, 3, true},
    {"damage and kill", damage_and_kill, 2, false},
    {"damage beside the data", damage_other_file, 2, false},
    {"verify", verify_beside_server, 1, true},
    {0},
};

void sim_trouble_begin(void)
{
    sim_world.faults_begun++;
    sim_world.faults_under_way++;
}

void sim_trouble_end(void)
{
    sim_world.faults_under_way--;
    sim_world.troubled_until_ns = sim.now_ns + SIM_RECOVERY_NS;
}

static void strike(void *argument)
{
    const struct sim_fault *fault = argument;
    /* Most go where the recordings are. */
    const struct sim_stream *stream = sim_world.streams.items[sim_below(sim_world.streams.count)];
    struct sim_site *site = sim_world.is_pair || sim_one_in(3) ? sim_any_site() : stream->archive;
    const int64_t duration_ns = sim_between(LGN_MS, LONGEST_FAULT_NS);
    if (is_stopped)
        return;
    sim_trace("%s on host %d, for %" PRId64 " ms", fault->name, site->host->number,
              duration_ns / LGN_MS);
    if (fault->is_no_excuse) {
        sim_world.other_faults_under_way++;
        fault->strike(site, duration_ns);
        sim_world.other_faults_under_way--;
        return;
    }
    if (fault->strike == restart && sim_is_calm_since(sim.now_ns)) {
        site->calm_since_ns = sim_world.troubled_until_ns;
        site->faults_at_stop = sim_world.faults_begun + 1;
    }
    sim_trouble_begin();
    fault->strike(site, duration_ns);
    sim_trouble_end();
    sim_trace("%s on host %d is over", fault->name, site->host->number);
}

static void inject(void *unused)
{
    for (int64_t left = kinds.count == 0 || sim_one_in(6) ? 0 : sim_between(1, 12); left > 0;
         left--) {
        for (int64_t steps = sim_between(1, 32); steps > 0; steps--)
            sim_wait(&sim_world.activity, INT64_MAX);
        sim_sleep(sim_between(LGN_US, 8 * LGN_MS));
        sim_spawn(NULL, "fault", strike, kinds.items[sim_below(kinds.count)]);
    }
}

static void choose_kinds(const struct sim_fault *table, int64_t one_in)
{
    for (const struct sim_fault *fault = table; fault->name; fault++)
        for (int tickets = sim_one_in(one_in) ? fault->weight : 0; tickets > 0; tickets--)
            lgn_list_push(&kinds, (void *)fault);
}

/* Each run has its own few kinds, so that one kind can meet itself, or one other, many times. */
void sim_faults_start(const struct sim_fault *more)
{
    const int64_t one_in = SIM_ONE_OF(int64_t, 1, 3, 6);
    choose_kinds(faults, one_in);
    choose_kinds(more, one_in);
    if (*sim_world.sites[0].tier_url)
        choose_kinds(store_faults, 1);
    sim_spawn(NULL, "faults", inject, NULL);
}

void sim_faults_stop(void)
{
    is_stopped = true;
    while (sim_world.faults_under_way + sim_world.other_faults_under_way > 0)
        sim_sleep(10 * LGN_MS);
    sim_sleep(sim_world.troubled_until_ns - sim.now_ns);
}
