/* The faults that only a pair can have, and those that wait for one of its delicate moments. */
#include "sim/system/pair/ledger.h"
#include "sim/system/servers.h"

/* What a server logs as it begins something that a crash could leave half done. */
static const char *const cues[] = {
    "a backup has begun", "has begun to copy it", "is the standby of", "has caught up",
    "promotion asked",    "asks to take over",    "has everything",    "takes over from",
    "it is the primary",  "is its standby",       "set aside",         "deleting recording",
};

static bool is_about_backup, is_stopped;

static void crash(struct sim_site *site, bool cuts_power)
{
    if (cuts_power)
        sim_cut_power(site);
    else if (!site->archive->has_ended)
        sim_kill(site->archive);
}

/* Each that is not NULL, at one moment. */
static void crash_together(struct sim_site *first, struct sim_site *second, int64_t duration_ns)
{
    struct sim_site *sites[] = {first && !first->is_off ? first : NULL,
                                second && !second->is_off ? second : NULL};
    const bool cuts_power = first == sim_third_site() || !sim_one_in(4);
    for (size_t i = 0; i < LGN_COUNT_OF(sites); i++)
        if (sites[i]) {
            sim_trace("%s host %d", cuts_power ? "cuts the power of" : "kills the archive on",
                      sites[i]->host->number);
            crash(sites[i], cuts_power);
        }
    for (size_t i = 0; i < LGN_COUNT_OF(sites); i++)
        if (sites[i] && cuts_power) {
            sim_sleep(sim_between(LGN_MS, duration_ns));
            sim_site_switch_on(sites[i]);
        }
}

static void crash_both(struct sim_site *site, int64_t duration_ns)
{
    struct sim_site *first = &sim_world.sites[sim_below(2)];
    crash_together(first, sim_other(first), duration_ns);
}

/* ---- Damage ---- */

/* A bit changes in a message that both have. */
static void damage(struct sim_site *any, int64_t duration_ns)
{
    struct sim_site *site = &sim_world.sites[sim_below(2)];
    const struct lgn_list confirmed = sim_confirmed_at(site);
    if (confirmed.count == 0 || sim_is_damage_done())
        return;
    const struct sim_message *message = confirmed.items[sim_below(confirmed.count)];
    const struct sim_stream *stream = message->origin->stream;
    if (stream->is_migrated || stream->id == SIM_FEED_STREAM ||
        message->length + LGN_FRAME_HEADER > stream->mtu)
        return;
    const int64_t base = lgn_align_down(message->end - 1, SIM_TERM_LENGTH);
    const int64_t at = message->end - lgn_align_up(message->length, LGN_FRAME_HEADER) - base;
    char name[64];
    lgn_format(name, sizeof name, "%" PRId64 "-%" PRId64 ".rec", message->origin->id, base);
    sim_trace("changes byte %" PRId64 " of %s on host %d", at, name, site->host->number);
    fake_disk_flip(site->host->disk, name, at);
    sim_note_damage(site, message);
}

/* ---- Delicate moments ---- */

static void hear_log(const char *text)
{
    for (size_t i = 0; i < LGN_COUNT_OF(cues); i++)
        if (strstr(text, cues[i]) && sim_one_in(5)) {
            is_about_backup = strstr(text, "backup") != NULL;
            sim_wake_all(cues);
        }
}

static void await_cues(void *unused)
{
    for (int64_t left = sim_between(1, 4); left > 0; left--) {
        sim_wait(cues, INT64_MAX);
        sim_sleep(sim_between(10 * LGN_US, 20 * LGN_MS));
        if (is_stopped)
            return;
        struct sim_site *first =
            is_about_backup && !sim_one_in(4) ? sim_third_site() : &sim_world.sites[sim_below(2)];
        sim_trouble_begin();
        crash_together(first, first != sim_third_site() && sim_one_in(3) ? sim_other(first) : NULL,
                       2 * LGN_SECOND);
        sim_trouble_end();
    }
}

void sim_pair_faults_start(void)
{
    static const struct sim_fault faults[] = {
        {"crash of both", crash_both, 4, false},
        {"damage", damage, 3, true},
        {0},
    };
    sim_faults_start(faults);
    sim.on_log = hear_log;
    if (!sim_one_in(3))
        sim_spawn(NULL, "fault", await_cues, NULL);
}

void sim_pair_faults_stop(void)
{
    is_stopped = true;
    sim_faults_stop();
}
