#include "sim/system/audit.h"

#include "sim/system/clients/clients.h"
#include "sim/system/servers.h"

struct listing {
    struct sim_site *site;
    int64_t active_id;
};

/* A writer that was killed may never have learnt its recording's id. */
static void note_entry(void *context, const struct lgn_recording_info *info)
{
    struct listing *listing = context;
    if (info->stop_position < 0)
        listing->active_id = info->recording_id;
    struct sim_recording *recording = NULL;
    LGN_LIST_EACH (recording, &sim_recordings)
        if (recording->id < 0 && recording->offered && recording->site == listing->site &&
            recording->stream->id == info->stream_id && recording->session_id == info->session_id)
            sim_name(recording, info->recording_id);
}

static void await_stops(struct sim_session *session)
{
    const int64_t deadline_ns = sim.now_ns + 2 * SIM_RECOVERY_NS;
    for (;; sim_sleep(200 * LGN_MS)) {
        struct listing listing = {session->site, -1};
        sim_succeeds(session, lgn_archive_list(session->archive, NULL, note_entry, &listing),
                     false);
        if (listing.active_id < 0)
            return;
        sim_require(sim.now_ns < deadline_ns, "recording %" PRId64 " never stops",
                    listing.active_id);
    }
}

static void audit_recordings(void *argument)
{
    struct sim_session session;
    sim_session_open(&session, argument);
    await_stops(&session);
    struct sim_recording *recording = NULL;
    LGN_LIST_EACH (recording, &sim_recordings) {
        struct lgn_recording_info entry;
        if (recording->site != session.site)
            continue;
        if (recording->id < 0)
            sim_require(!recording->kept || sim_may_be_deleted(recording, recording->kept),
                        "what was published to stream %d before a clean stop was not recorded",
                        recording->stream->id);
        else if (sim_describe(&session, recording, &entry))
            sim_replay_whole(&session, recording);
    }
    sim_session_close(&session);
}

static void audit_stream(void *argument)
{
    struct sim_stream *stream = argument;
    struct sim_session session;
    sim_session_open(&session, stream->archive);
    sim_record(&session, stream, NULL);
    sim_session_close(&session);
}

void sim_audit_archives(void)
{
    struct sim_stream *stream = NULL;
    LGN_LIST_EACH (stream, &sim_world.streams)
        if (sim_world.faults_begun > 0)
            sim_run_on(stream->publisher, "audit", audit_stream, stream);
    for (int i = 0; i < sim_world.site_count; i++)
        sim_run_on(&sim_world.sites[i], "audit", audit_recordings, &sim_world.sites[i]);
}

void sim_audit_files(void)
{
    for (struct sim_site *site = sim_world.sites; site < sim_world.sites + sim_world.site_count;
         site++) {
        site->is_off = true;
        sim_site_stop(site);
        bool may_have_damage = site->is_harmed, has_damage = false;
        const struct sim_recording *recording = NULL;
        LGN_LIST_EACH (recording, &sim_recordings) {
            /* On a full disk a purge deletes first, and may then fail and ask to be repeated. */
            may_have_damage |= recording->site == site && site->was_full &&
                               recording->is_in_doubt &&
                               (recording->may_be_purged || recording->deletable_up_to > 0);
            if (recording->site != site || !recording->damaged)
                continue;
            may_have_damage = true;
            /* After a crash, the journal can put a frame right again. So can a change of form. */
            has_damage |= recording->cuts == 0 && !site->compresses &&
                          strcmp(site->sync, "always") != 0 &&
                          !sim_may_be_deleted(recording, recording->damaged);
        }
        const int64_t findings = sim_site_verify(site, site->is_harmed || sim_one_in(4));
        sim_require(findings >= 0, "verify fails");
        sim_require(findings == 0 || may_have_damage, "verify finds damage that no fault did");
        sim_require(findings > 0 || !has_damage, "verify misses the damage");
    }
}
