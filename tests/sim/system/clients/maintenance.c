/* The model hears of a change twice: that it may happen when it is asked for, and that it has when
 * it is answered. */
#include "sim/system/clients/clients.h"
#include "sim/system/tier.h"

/* A kill between these two leaves the recording in doubt. */
static bool ask(struct sim_recording *recording)
{
    const bool was_in_doubt = recording->is_in_doubt;
    recording->is_in_doubt = true;
    return was_in_doubt;
}

static bool answered(struct sim_session *session, struct sim_recording *recording,
                     bool was_in_doubt, int rc, bool may_be_refused)
{
    const bool is_in_the_way = recording->stream->is_read && rc == -EBUSY;
    const bool succeeded =
        sim_succeeds(session, rc,
                     may_be_refused || was_in_doubt || is_in_the_way || recording->damaged ||
                         recording->site->hold_ns || recording->site->is_harmed ||
                         sim_has_retention(recording->site));
    /* One that fails midway is done again later. */
    if (succeeded || rc == -EBUSY || rc == -ERANGE || rc == -ENOENT)
        recording->is_in_doubt = was_in_doubt;
    return succeeded;
}

void sim_truncate(struct sim_session *session, struct sim_recording *recording,
                  const struct lgn_recording_info *entry)
{
    const int64_t dropped = sim_between(1, entry->stop_position - entry->start_position + 1) - 1;
    const struct sim_message *last = sim_message_up_to(
        recording->is_copy ? recording->kept : recording->offered, entry->stop_position - dropped);
    const int64_t position = lgn_max(sim_end_of(last), entry->start_position);
    sim_step("truncates recording %" PRId64 " at %" PRId64, recording->id, position);
    const struct sim_message *kept = sim_message_up_to(recording->kept, entry->stop_position);
    sim_may_cut(recording, position);
    const bool was_in_doubt = ask(recording);
    const int rc = lgn_archive_truncate(session->archive, recording->id, position);
    if (!answered(session, recording, was_in_doubt, rc, false))
        return;
    sim_judge_hold(recording, sim_end_of(kept) > position ? kept : NULL);
    sim_note_truncation(recording, position, position < entry->stop_position);
}

static void purge(struct sim_session *session, struct sim_recording *recording)
{
    sim_step("purges recording %" PRId64, recording->id);
    recording->may_be_purged = true;
    const bool was_in_doubt = ask(recording);
    if (sim_one_in(2))
        sim_succeeds(session, lgn_archive_stop_replays(session->archive, recording->id), false);
    recording->is_purged = answered(session, recording, was_in_doubt,
                                    lgn_archive_purge(session->archive, recording->id), false);
}

static void drop_start(struct sim_session *session, struct sim_recording *recording, int64_t start)
{
    struct lgn_archive *archive = session->archive;
    const bool detaches = sim_one_in(2);
    sim_step("%s recording %" PRId64 " up to %" PRId64, detaches ? "detaches" : "purges",
             recording->id, start);
    recording->deletable_up_to = lgn_max(recording->deletable_up_to, start);
    const bool was_in_doubt = ask(recording);
    const int rc = detaches ? lgn_archive_detach_segments(archive, recording->id, start)
                            : lgn_archive_purge_segments(archive, recording->id, start);
    if (!answered(session, recording, was_in_doubt, rc, recording->stream->is_read))
        return;
    const bool attaches = detaches && sim_one_in(2);
    recording->least_start = attaches ? 0 : start;
    if (!detaches)
        return;
    sim_step("%s them", attaches ? "attaches" : "deletes");
    ask(recording);
    answered(session, recording, was_in_doubt,
             attaches ? lgn_archive_attach_segments(archive, recording->id)
                      : lgn_archive_delete_detached(archive, recording->id),
             false);
}

/* A longer channel makes the entry move. */
static void update_channel(struct sim_session *session, struct sim_recording *recording)
{
    char channel[512];
    lgn_format(channel, sizeof channel, "%s%calias=%0*d", recording->stream->channel,
               recording->stream->path == SIM_IPC ? '?' : '|', (int)sim_between(1, 300), 0);
    sim_step("changes the channel of recording %" PRId64, recording->id);
    const bool was_in_doubt = ask(recording);
    answered(session, recording, was_in_doubt,
             lgn_archive_update_channel(session->archive, recording->id, channel), false);
}

void sim_maintain(struct sim_session *session, struct sim_recording *recording)
{
    struct lgn_recording_info entry;
    if (recording->stream->is_migrated || !sim_describe(session, recording, &entry))
        return;
    if (recording->active_since_ns) /* It may have failed, but its stream goes on. */
        entry.stop_position = -1;
    const int64_t end = lgn_max(entry.stop_position, sim_end_of(recording->kept));
    const int64_t last_segment = lgn_max(end - 1, 0) / SIM_TERM_LENGTH * SIM_TERM_LENGTH;
    if (last_segment > entry.start_position && (entry.stop_position < 0 || sim_one_in(2))) {
        drop_start(session, recording, last_segment);
    } else if (entry.stop_position < 0 || sim_one_in(6)) {
        update_channel(session, recording);
    } else if (sim_one_in(4)) {
        purge(session, recording);
    } else {
        sim_truncate(session, recording, &entry);
    }
    if (!session->is_broken && sim_one_in(2))
        sim_describe(session, recording, &entry);
}

void sim_migrate(struct sim_session *session, struct sim_recording *earlier,
                 struct sim_recording *later)
{
    const bool is_appended = sim_one_in(2);
    struct sim_recording *source = is_appended ? later : earlier;
    struct sim_recording *destination = is_appended ? earlier : later;
    struct sim_message *durable = earlier->durable == earlier->offered ? later->durable : NULL;
    const bool is_whole = later->begin % SIM_TERM_LENGTH == 0 && earlier->kept == earlier->offered;
    sim_step("migrates recording %" PRId64 " to %" PRId64, source->id, destination->id);
    sim_may_cut(source, source->begin);
    source->deletable_up_to = INT64_MAX;
    const bool was_in_doubt = ask(later);
    const int rc = lgn_archive_migrate_segments(session->archive, source->id, destination->id);
    if (!answered(session, later, was_in_doubt, rc, !is_whole || earlier->stream->is_read) ||
        !is_whole)
        return;
    sim_confirm(destination, durable, LGN_DURABLE);
    if (!is_appended && sim_session_is_current(session))
        later->begin = earlier->begin;
}
