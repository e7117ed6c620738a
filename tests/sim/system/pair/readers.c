/* Replays from either server of a pair, and backs either up. */
#include <longeron/server.h>

#include "sim/system/pair/ledger.h"

/* ---- Replaying ---- */

struct replaying {
    struct sim_session session;
    struct lgn_recording_info entry;
    int candidates;
    const struct sim_message *last;
};

static void pick_entry(void *context, const struct lgn_recording_info *info)
{
    struct replaying *replaying = context;
    if (sim_one_in(++replaying->candidates))
        replaying->entry = *info;
}

static void take(void *context, const struct lgn_message *delivered)
{
    struct replaying *replaying = context;
    const struct sim_message *message = sim_identify(delivered), *last = replaying->last;
    sim_require(!last ||
                    (message->end > last->end && (!message->previous || message->previous == last)),
                "recording %" PRId64 " went from its message up to %" PRId64
                " to one that does not follow that, up to %" PRId64,
                replaying->entry.recording_id, last->end, message->end);
    replaying->last = message;
}

static int read_all(struct replaying *replaying, struct lgn_replay *replay)
{
    for (;;) {
        const int count = lgn_replay_poll(replay, take, replaying, sim_between(1, 64));
        if (count < 0)
            return count;
        if (count > 0 && sim_one_in(4))
            sim_sleep(sim_between(10 * LGN_US, 200 * LGN_MS));
        else if (count == 0 && lgn_replay_wait(replay, SIM_TIMEOUT_NS) == -ETIMEDOUT)
            return 0;
    }
}

/* Those that its writers last published to it, and that the server must have. */
static const struct sim_message *last_owed(const struct replaying *replaying)
{
    const struct sim_recording *recording = NULL;
    LGN_LIST_EACH (recording, &sim_pair.recordings) {
        if (recording->id != replaying->entry.recording_id || recording->stream->is_migrated ||
            recording->stream->id == SIM_FEED_STREAM)
            continue;
        for (const struct sim_message *message = recording->offered; message;
             message = message->previous)
            if (sim_is_owed(replaying->session.site, message))
                return message;
    }
    return NULL;
}

static void replay(struct replaying *replaying)
{
    const struct sim_message *owed = last_owed(replaying);
    const int64_t id = replaying->entry.recording_id;
    const uint64_t flags = sim_one_in(3) ? LGN_REPLAY_FOLLOW : 0;
    struct lgn_replay *replay = NULL;
    sim_step("replays recording %" PRId64 " from host %d", id,
             replaying->session.site->host->number);
    int rc = lgn_archive_replay(replaying->session.archive, id, LGN_REPLAY_OPTIONS(.flags = flags),
                                &replay);
    if (rc == 0)
        rc = read_all(replaying, replay);
    sim_trace("has read up to %" PRId64 "%s%s", sim_end_of(replaying->last), rc < 0 ? ": " : "",
              rc < 0 ? lgn_errmsg() : "");
    const bool is_still_owed = owed && sim_is_owed(replaying->session.site, owed);
    sim_require(rc != -ENODATA || !is_still_owed || sim_end_of(replaying->last) >= owed->end,
                "recording %" PRId64 " ended in silence before %" PRId64 ", which was confirmed",
                id, owed->end);
    if (rc != -ENODATA && is_still_owed)
        sim_succeeds(&replaying->session, rc,
                     owed->origin->cuts > 0 || sim_is_damage_done() || sim_is_either_harmed() ||
                         sim_has_retention(replaying->session.site));
    lgn_replay_close(replay);
}

void sim_pair_replay(void *server)
{
    struct replaying replaying = {0};
    struct sim_session *session = &replaying.session;
    if (sim_session_open_to_read(session, server) &&
        sim_succeeds(session, lgn_archive_list(session->archive, NULL, pick_entry, &replaying),
                     false) &&
        replaying.candidates > 0)
        replay(&replaying);
    sim_session_close(session);
}

/* ---- Backing up ---- */

/* Whatever cut the last one off, it has left what the one before had. */
void sim_pair_back_up(void *server)
{
    const struct sim_site *here = sim_site_here();
    sim_check_disk(here, false);
    struct sim_session session;
    if (sim_session_open_to_read(&session, server)) {
        struct lgn_list confirmed = sim_confirmed_at(server);
        sim_step("backs up host %d", session.site->host->number);
        const int rc =
            lgn_backup(here->host->archive_dir,
                       LGN_BACKUP_OPTIONS(.archive = session.archive,
                                          .flags = sim_pair.backup_prunes ? LGN_BACKUP_PRUNE : 0));
        if (sim_succeeds(&session, rc, here->is_harmed || sim_is_either_harmed())) {
            sim_trace("has backed it up");
            sim_owe_backup(&confirmed);
        }
        lgn_list_free(&confirmed);
    }
    sim_session_close(&session);
}
