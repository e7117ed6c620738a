/* Requests that are wrong. Each must be refused, and the model holds that it changes nothing. */
#include "sim/system/clients/clients.h"

enum { UNKNOWN_ID = 9999 };

#define FAR_POSITION (INT64_C(1) << 40)

static int make_mistake(struct sim_session *session, int64_t id, int kind)
{
    struct lgn_archive *archive = session->archive;
    const struct lgn_replay_options *beyond =
        LGN_REPLAY_OPTIONS(.position = FAR_POSITION, .channel = "aeron:ipc",
                           .stream_id = UNKNOWN_ID);
    int64_t ignored;
    switch (kind) {
    case 0:
        return lgn_archive_purge(archive, UNKNOWN_ID);
    case 1:
        return lgn_archive_truncate(archive, id, FAR_POSITION);
    case 2:
        return lgn_archive_purge_segments(archive, id, FAR_POSITION + 32);
    case 3:
        return lgn_archive_migrate_segments(archive, id, UNKNOWN_ID);
    case 4:
        return lgn_archive_update_channel(archive, UNKNOWN_ID, "aeron:ipc");
    case 5:
        return lgn_archive_start_replay(archive, id, beyond, &ignored);
    case 6:
        return lgn_archive_start_replay(archive, UNKNOWN_ID, beyond, &ignored);
    case 7:
        return lgn_archive_stop_subscription(archive, INT32_MAX);
    case 8:
        return lgn_archive_stop_channel(archive, "aeron:ipc", UNKNOWN_ID);
    case 9:
        return lgn_archive_stop_replication(archive, INT32_MAX);
    case 10:
        return lgn_archive_start_recording(archive, "aeron:udp?endpoint=nowhere.test:1", UNKNOWN_ID,
                                           LGN_RECORD_OPTIONS(.flags = LGN_RECORD_REMOTE), NULL);
    default:
        return lgn_archive_start_recording(
            archive, "aeron:ipc", UNKNOWN_ID,
            LGN_RECORD_OPTIONS(.flags = LGN_RECORD_EXTEND, .recording_id = UNKNOWN_ID), NULL);
    }
}

void sim_make_mistake(struct sim_session *session, const struct sim_recording *recording)
{
    const int kind = sim_below(12);
    sim_step("makes mistake %d, about recording %" PRId64, kind, recording->id);
    int rc = make_mistake(session, recording->id, kind);
    sim_require(!sim_succeeds(session, rc, true), "a wrong request was granted");
    if (!session->may_only_read || session->is_broken)
        return;
    sim_step("oversteps its role");
    rc = sim_one_in(2)
             ? lgn_archive_purge(session->archive, recording->id)
             : lgn_archive_start_replay(session->archive, recording->id,
                                        LGN_REPLAY_OPTIONS(.channel = "aeron:ipc", .stream_id = 10),
                                        NULL);
    sim_require(!sim_succeeds(session, rc, true), "a reader was let past its role");
}

void sim_log_in_wrongly(struct sim_session *session)
{
    struct sim_session other;
    struct lgn_archive_options options = sim_archive_options(&other, session->site);
    options.credentials = (struct lgn_bytes){"admin:guess", strlen("admin:guess")};
    sim_step("guesses a secret");
    const int rc = lgn_archive_connect(session->client, &options, &other.archive);
    sim_require(!sim_succeeds(session, rc, rc == -EACCES), "a wrong secret was accepted");
}
