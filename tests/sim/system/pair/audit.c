/* Once the faults have passed, the pair must come to be the same, and be sound. */
#include "sim/system/pair/ledger.h"
#include "sim/system/servers.h"
#include "sim/system/tier.h"

#define CONVERGENCE_NS (15 * LGN_SECOND)

/* Each comparison fails with the first difference, as lgn_fail() does. */
#define differ(...) lgn_fail(-EAGAIN, __VA_ARGS__)

static int standing_count;

/* ---- Recordings ---- */

static bool was_damaged(int64_t id)
{
    const struct sim_recording *recording = NULL;
    LGN_LIST_EACH (recording, &sim_pair.recordings)
        if (recording->id == id && recording->damaged)
            return true;
    return false;
}

static int compare_entries(const struct sim_stored_recording *own,
                           const struct sim_stored_recording *other)
{
    const struct lgn_catalog_entry *a = &own->entry, *b = &other->entry;
    /* Segments that were attached again are copied whole, or not at all. */
    const bool may_start_later = was_damaged(a->id) && a->start_position < b->start_position;
    if ((a->start_position != b->start_position && !may_start_later) ||
        a->stop_position != b->stop_position)
        return differ("recording %" PRId64 " is from %" PRId64 " to %" PRId64 ", and from %" PRId64
                      " to %" PRId64 " on the standby",
                      a->id, a->start_position, a->stop_position, b->start_position,
                      b->stop_position);
    if (a->start_timestamp != b->start_timestamp || a->stop_timestamp != b->stop_timestamp)
        return differ("recording %" PRId64 " has the times %" PRId64 " to %" PRId64 ", and %" PRId64
                      " to %" PRId64 " on the standby",
                      a->id, a->start_timestamp, a->stop_timestamp, b->start_timestamp,
                      b->stop_timestamp);
    struct lgn_catalog_entry rest = *b;
    rest.start_position = a->start_position;
    if (memcmp(a, &rest, LGN_ENTRY_FIXED) != 0 || own->strings_digest != other->strings_digest)
        return differ("recording %" PRId64 " has another session, channel or source", a->id);
    return 0;
}

/* A power cut can take the index of what the recorder had not synced, or had in its journal. */
static bool may_lack_time(const struct sim_message *message)
{
    for (const struct sim_site *site = sim_world.sites; site < sim_world.sites + 2; site++)
        if (site->power_cuts > 0 && (site == message->site || strcmp(site->sync, "always") == 0 ||
                                     message->origin->stream->id == SIM_FEED_STREAM))
            return true;
    return false;
}

static int compare_messages(const struct sim_stored_recording *own,
                            const struct sim_stored_recording *other)
{
    const int64_t id = own->entry.id;
    for (size_t i = 0; i < own->messages.count || i < other->messages.count; i++) {
        const struct sim_stored_message *a = lgn_list_at(&own->messages, i);
        const struct sim_stored_message *b = lgn_list_at(&other->messages, i);
        if (!a || !b || a->message != b->message)
            return differ("recording %" PRId64 " has other messages up to %" PRId64, id,
                          (a ? a : b)->message->end);
        if (a->time_ns != b->time_ns && ((a->time_ns && b->time_ns) || !may_lack_time(a->message)))
            return differ("the message up to %" PRId64 " of recording %" PRId64
                          " has the time %" PRId64 ", and %" PRId64 " on the standby",
                          a->message->end, id, a->time_ns, b->time_ns);
    }
    return 0;
}

static int compare_images(const struct sim_image *primary, const struct sim_image *standby)
{
    const struct sim_stored_recording *own = NULL;
    LGN_LIST_EACH (own, &primary->recordings) {
        const struct sim_stored_recording *other = sim_image_find(standby, own->entry.id);
        int rc = other ? compare_entries(own, other)
                       : differ("the standby lacks recording %" PRId64, own->entry.id);
        if (rc < 0 || (!was_damaged(own->entry.id) && (rc = compare_messages(own, other)) < 0))
            return rc;
    }
    LGN_LIST_EACH (own, &standby->recordings)
        if (!sim_image_find(primary, own->entry.id))
            return differ("only the standby has recording %" PRId64, own->entry.id);
    return primary->next_id == standby->next_id
               ? 0
               : differ("the next id is %" PRId64 ", and %" PRId64 " on the standby",
                        primary->next_id, standby->next_id);
}

static int compare_disks(void)
{
    struct sim_image primary, standby;
    sim_image_take(&primary, sim_pair.primary, SIM_WITH_TIMES);
    sim_image_take(&standby, sim_other(sim_pair.primary), SIM_WITH_TIMES);
    const int rc = compare_images(&primary, &standby);
    sim_image_free(&primary);
    sim_image_free(&standby);
    return rc;
}

/* ---- Gaps ---- */

enum { GAP_TEXT_MAX = 256 };

static void keep_gap(void *gaps, const struct lgn_gap *gap)
{
    /* Each server forgets in its own time the outages that came before all that it still has. */
    const bool may_be_forgotten =
        gap->recording_id < 0 && (sim_has_retention(sim_pair.primary) || sim_pair.has_purge);
    if (!was_damaged(gap->recording_id) && !may_be_forgotten)
        lgn_format(lgn_list_push_new(gaps, GAP_TEXT_MAX), GAP_TEXT_MAX,
                   "a %s gap of cause %d in stream %d, recordings %" PRId64 " and %" PRId64
                   ", from %" PRId64 " to %" PRId64 ", times %" PRId64 " to %" PRId64,
                   gap->is_known ? "known" : "possible", gap->cause, gap->stream_id,
                   gap->recording_id, gap->next_recording_id, gap->from_position, gap->to_position,
                   gap->since_epoch_ms, gap->until_epoch_ms);
}

static int compare_gaps(struct sim_session sessions[2])
{
    struct lgn_list gaps[2] = {0};
    for (int i = 0; i < 2; i++)
        sim_succeeds(&sessions[i],
                     lgn_archive_list_gaps(sessions[i].archive, NULL, keep_gap, &gaps[i]), false);
    int rc = 0;
    for (size_t i = 0; rc == 0 && (i < gaps[0].count || i < gaps[1].count); i++) {
        const char *a = lgn_list_at(&gaps[0], i), *b = lgn_list_at(&gaps[1], i);
        if (!a || !b || strcmp(a, b) != 0)
            rc = differ("the primary has %s, where the standby has %s", a ? a : "no gap",
                        b ? b : "no gap");
    }
    for (int i = 0; i < 2; i++)
        lgn_list_free_all(&gaps[i]);
    return rc;
}

/* ---- The whole ---- */

static int check_roles(struct sim_session sessions[2])
{
    const uint32_t flags = LGN_ROLE_IS_PAIRED | LGN_ROLE_IS_CONNECTED | LGN_ROLE_IS_COMPLETE;
    for (int i = 0; i < 2; i++) {
        struct lgn_archive_role role = {.size = sizeof role};
        sim_succeeds(&sessions[i], lgn_archive_role(sessions[i].archive, &role), false);
        if (role.kind != (i == 0 ? LGN_ARCHIVE_PRIMARY : LGN_ARCHIVE_STANDBY) ||
            role.epoch != sim_pair.epoch || (role.flags & flags) != flags || role.lag_bytes > 0)
            return differ("host %d has role %d, flags %#x, epoch %" PRId64 " and lag %" PRId64
                          ": %s",
                          sessions[i].site->host->number, role.kind, role.flags, role.epoch,
                          role.lag_bytes, role.problem);
    }
    return 0;
}

static void ignore_standing(void *context, const struct lgn_standing_info *info)
{
}

static int count_standing(struct sim_session *session)
{
    const int count = lgn_archive_list_standing(session->archive, ignore_standing, NULL);
    sim_succeeds(session, count, false);
    return count;
}

static void await_sameness(void *unused)
{
    struct sim_session sessions[2];
    sim_session_open(&sessions[0], sim_pair.primary);
    sim_session_open(&sessions[1], sim_other(sim_pair.primary));
    for (const int64_t deadline_ns = sim.now_ns + CONVERGENCE_NS;
         check_roles(sessions) < 0 || compare_disks() < 0 || compare_gaps(sessions) < 0;
         sim_sleep(500 * LGN_MS))
        sim_require(sim.now_ns < deadline_ns, "the pair does not converge: %s", lgn_errmsg());
    sim_trace("finds both the same");
    standing_count = count_standing(&sessions[0]);
    for (int i = 0; i < 2; i++)
        sim_session_close(&sessions[i]);
}

static void check_standing(void *unused)
{
    struct sim_session session;
    sim_session_open(&session, sim_site_here());
    sim_require(count_standing(&session) == standing_count,
                "the new primary has other standing recordings");
    sim_session_close(&session);
}

static void check_disks(void *unused)
{
    for (int i = 0; i < sim_world.site_count; i++)
        sim_check_disk(&sim_world.sites[i], &sim_world.sites[i] == sim_pair.primary);
}

static void lose_primary(void)
{
    struct sim_site *old = sim_pair.primary, *standby = sim_other(old);
    sim_trace("cuts the power of both, and only host %d comes back", standby->host->number);
    sim_trouble_begin();
    sim_cut_power(old);
    sim_cut_power(standby);
    sim_site_switch_on(standby);
    sim_require(sim_pair_promote(LGN_PROMOTE_WITHOUT_HANDOVER), "the standby refuses");
    sim_trouble_end();
    sim_run_on(standby, "audit", check_standing, NULL);
}

static void verify(struct sim_site *site)
{
    const int64_t findings = sim_site_verify(site, site->is_harmed);
    sim_require(findings >= 0, "verify fails on host %d", site->host->number);
    sim_require(findings == 0 || sim_is_damage_done(),
                "verify finds damage on host %d that no fault did", site->host->number);
}

void sim_pair_audit(void)
{
    struct sim_site *third = sim_third_site();
    sim_run_on(sim_pair.primary, "audit", await_sameness, NULL);
    if (third) {
        sim_run_on(third, "backup", sim_pair_back_up, sim_pair.primary);
        verify(third);
    }
    sim_run_on(sim_pair.primary, "audit", check_disks, NULL);
    sim_tier_audit(sim_pair.primary);
    const bool loses_primary = sim_one_in(4);
    if (loses_primary)
        lose_primary();
    sim_trouble_begin();
    for (int64_t i = 0, first = sim_below(2); i < 2; i++) {
        struct sim_site *site = &sim_world.sites[i ^ first];
        if (loses_primary && site != sim_pair.primary)
            continue;
        site->is_off = true;
        sim_site_stop(site);
        verify(site);
    }
    sim_await_end(sim_spawn(sim_pair.primary->host, "audit", check_disks, NULL));
}
