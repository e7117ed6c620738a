#include "archive/replay/session.h"

#include <inttypes.h>
#include <stdlib.h>

#include "archive/replay/publications.h"
#include "wire/uri.h"

/* More than a publication lingers by default, and less than a client waits for its answer. */
#define CLASH_PATIENCE_NS (8 * LGN_SECOND)
#define CLASH_LOOK_NS (10 * LGN_MS)

/* ---- Ending ---- */

/* Revoking drops what is undelivered and ends the image. So a replay that met damage drains like
 * one that is done, and so does one that is stopped on a channel with eos=false. */
static bool is_to_be_revoked(const struct lgn_replay_session *replay)
{
    const int result = replay->playback.result;
    struct lgn_uri uri;
    if (result != -EPIPE || !lgn_replay_session_is_stopping(replay))
        return result == -EPIPE || result == -ETIMEDOUT;
    return lgn_uri_parse(&uri, lgn_span_of(replay->channel)) < 0 ||
           lgn_uri_get_switch(&uri, "eos", true);
}

static void destroy(struct lgn_replay_session *replay)
{
    struct lgn_replays *replays = replay->replays;
    struct lgn_playback *playback = &replay->playback;
    lgn_task_rest(&replays->archive->tasks, &replay->task);
    lgn_request_cancel(replay->adding);
    if (playback->publication && is_to_be_revoked(replay))
        lgn_publication_revoke(playback->publication);
    else
        lgn_publication_close(playback->publication);
    if (replay->open) {
        lgn_list_remove(&replay->open->replays, replay);
        lgn_open_recording_release(replays->catalog, replay->open);
    }
    if (replay->is_restricted)
        lgn_list_remove(&replays->restricted, replay);
    lgn_map_remove(&replays->by_serial, replay->serial);
    replays->places -= !lgn_replay_session_is_stopping(replay);
    LGN_ASSERT(0 <= replays->places && replays->places <= (int64_t)replays->by_serial.count);
    lgn_archive_counters_change(&replays->archive->counters, LGN_ARC_COUNTER_REPLAYS, -1);
    free(replay->channel);
    free(replay);
}

static int refuse(struct lgn_replay_session *replay, enum lgn_archive_error error)
{
    lgn_reply_error(&replay->requester, error);
    destroy(replay);
    return 1;
}

static bool is_for_longeron(const struct lgn_replay_session *replay)
{
    const struct lgn_control_session *session =
        lgn_session_find(replay->requester.sessions, replay->requester.session_id);
    return session && session->knows_extensions;
}

static bool is_passing(int failure)
{
    return failure == -EAGAIN || failure == -ETIMEDOUT || failure == -ENOSPC ||
           failure == -ENOMEM || failure == -EMFILE || failure == -ENFILE || failure == -ECONNRESET;
}

/* For a condition that may pass. Stock's PersistentSubscription takes any error as final, but asks
 * again after silence, so only our own client is told. */
static int give_up(struct lgn_replay_session *replay)
{
    lgn_archive_warn(replay->replays->archive, "cannot begin a replay for now: %s", lgn_errmsg());
    if (is_for_longeron(replay))
        return refuse(replay, LGN_ARC_ERROR_GENERIC);
    destroy(replay);
    return 1;
}

void lgn_replay_session_stop(struct lgn_replay_session *replay)
{
    struct lgn_replays *replays = replay->replays;
    if (!atomic_exchange(&replay->playback.cancelled, true))
        replays->places--;
    lgn_session_worker_ring(&replays->replayer->worker);
}

bool lgn_replay_session_is_over(const struct lgn_replay_session *replay)
{
    const struct lgn_playback *playback = &replay->playback;
    if (lgn_replay_session_is_stopping(replay))
        return true;
    if (!atomic_load(&playback->connected))
        return false;
    const int64_t stop = lgn_acquire(&playback->stop_position);
    const int64_t end = stop < 0 ? playback->end : lgn_min(playback->end, stop);
    /* At the stop position, a bounded replay may yet follow an extension. */
    return lgn_replay_session_position(replay) >=
               (playback->bound.counters ? playback->end : end) ||
           !lgn_publication_is_connected(playback->publication);
}

void lgn_replays_stop(struct lgn_replays *replays, int64_t recording_id)
{
    struct lgn_replay_session *replay;
    LGN_MAP_EACH (replay, &replays->by_serial)
        if (recording_id == -1 || replay->open->recording_id == recording_id) {
            replay->is_interrupted |= !lgn_replay_session_is_stopping(replay);
            lgn_replay_session_stop(replay);
        }
}

void lgn_replays_close(struct lgn_replays *replays)
{
    LGN_ASSERT(replays->places == 0 && replays->by_serial.count == 0 &&
               replays->restricted.count == 0);
    lgn_map_free(&replays->by_serial);
    lgn_list_free(&replays->restricted);
    lgn_map_free(&replays->restricted_publications);
}

/* ---- Following a recording ---- */

void lgn_replays_set_stop(struct lgn_replays *replays, struct lgn_open_recording *open,
                          int64_t stop_position)
{
    struct lgn_replay_session *replay;
    LGN_LIST_EACH (replay, &open->replays)
        if (lgn_acquire(&replay->playback.stop_position) < 0)
            lgn_release(&replay->playback.stop_position, stop_position);
    if (open->replays.count > 0)
        lgn_session_worker_ring(&replays->replayer->worker);
}

void lgn_replays_resume_bounded(struct lgn_replays *replays, struct lgn_open_recording *open)
{
    struct lgn_replay_session *replay;
    LGN_LIST_EACH (replay, &open->replays)
        if (replay->playback.bound.counters)
            lgn_release(&replay->playback.stop_position, -1);
    /* Followers that came while the counter was being added must now watch it. */
    if (open->replays.count > 0)
        lgn_session_worker_ring(&replays->replayer->worker);
}

/* ---- States ---- */

static int publish(struct lgn_replay_session *replay)
{
    struct lgn_replays *replays = replay->replays;
    const int rc = lgn_add_exclusive_publication_async(
        replays->archive->client, replay->channel, replay->stream_id, &replay->playback.publication,
        &replay->adding);
    if (rc < 0)
        return is_passing(rc) ? give_up(replay) : refuse(replay, LGN_ARC_ERROR_GENERIC);
    replay->state = LGN_REPLAY_SESSION_PUBLISHING;
    lgn_task_wake(&replays->archive->tasks, &replay->task);
    return 1;
}

/* It is granted, as it would have been a moment sooner, and no image follows. */
static int end_unbegun(struct lgn_replay_session *replay)
{
    if (replay->id == -1)
        lgn_reply_ok(&replay->requester, lgn_map_key(replay->serial, 0));
    lgn_set_errmsg("the replay of recording %" PRId64 " was stopped before it began",
                   replay->playback.recording.id);
    if (is_for_longeron(replay))
        lgn_reply_error(&replay->requester, LGN_ARC_ERROR_GENERIC);
    destroy(replay);
    return 1;
}

/* The archive's publications that have ended, and that have the memory or the session id which this
 * replay wants. */
static int count_remains(const struct lgn_replay_session *replay)
{
    const struct lgn_replays *replays = replay->replays;
    const bool any = replay->waits_for_memory;
    struct lgn_uri uri;
    int64_t session_id = 0;
    if (!any && (lgn_uri_parse(&uri, lgn_span_of(replay->channel)) < 0 ||
                 lgn_uri_get_integer(&uri, "session-id", INT32_MIN, INT32_MAX, &session_id) <= 0))
        return 0;
    int count = any ? -replays->archive->control_publications : 0;
    struct lgn_driver_publication found = {.counter_id = LGN_NO_COUNTER};
    while (lgn_driver_publication_next(replays->archive->client, &found))
        count += found.is_archives &&
                 (any || (found.session_id == session_id && found.stream_id == replay->stream_id));
    const struct lgn_replay_session *other;
    LGN_MAP_EACH (other, &replays->by_serial)
        count -=
            other->state == LGN_REPLAY_SESSION_PLAYING &&
            (any || ((int32_t)other->id == session_id && other->stream_id == replay->stream_id)) &&
            !lgn_replay_session_is_over(other);
    return count;
}

/* The drivers give a clash of session ids no code of its own. The remains may have just gone, so
 * the first clash is always worth another try. */
static int on_publication_refused(struct lgn_replay_session *replay, int failure)
{
    const struct lgn_replays *replays = replay->replays;
    char cause[LGN_ERROR_TEXT_MAX];
    lgn_span_copy(lgn_span_of(lgn_errmsg()), cause, sizeof cause);
    const bool is_first = replay->give_up_ns == 0;
    if (is_first)
        replay->give_up_ns = lgn_archive_deadline(replays->archive, CLASH_PATIENCE_NS);
    const bool is_full = failure == -ENOSPC, clashes = strstr(cause, "clashing") != NULL;
    replay->waits_for_memory = is_full;
    replay->remains = is_full || clashes ? count_remains(replay) : 0;
    if (replays->archive->now.ns < replay->give_up_ns &&
        (replay->remains > 0 || (clashes && is_first))) {
        replay->state = LGN_REPLAY_SESSION_WAITING;
        return 1;
    }
    lgn_set_errmsg("%s", cause);
    return replay->remains > 0 || is_passing(failure) || strstr(cause, "counters are in use")
               ? give_up(replay)
               : refuse(replay, LGN_ARC_ERROR_GENERIC);
}

static int when_waiting(struct lgn_replay_session *replay)
{
    const struct lgn_replays *replays = replay->replays;
    if (lgn_replay_session_is_stopping(replay))
        return end_unbegun(replay);
    if (replays->archive->now.ns < replay->look_ns)
        return 0;
    replay->look_ns = lgn_archive_deadline(replays->archive, CLASH_LOOK_NS);
    const bool is_taken = count_remains(replay) >= lgn_max(replay->remains, 1);
    return is_taken && replays->archive->now.ns < replay->give_up_ns ? 0 : publish(replay);
}

static int when_publishing(struct lgn_replay_session *replay)
{
    struct lgn_replays *replays = replay->replays;
    struct lgn_playback *playback = &replay->playback;
    const int rc = lgn_pending_poll(&replay->adding);
    if (rc < 0)
        return rc == -EINPROGRESS ? 0 : on_publication_refused(replay, rc);
    const struct lgn_publication_info *info = lgn_publication_info(playback->publication);
    if (replay->is_restricted &&
        lgn_map_put(&replays->restricted_publications, info->registration_id, replays) < 0)
        return refuse(replay, LGN_ARC_ERROR_GENERIC);

    LGN_ASSERT(replay->id == -1);
    replay->id = lgn_map_key(replay->serial, info->session_id);
    replay->state = LGN_REPLAY_SESSION_PLAYING;
    playback->connect_deadline_ns =
        lgn_archive_deadline(replays->archive, replays->archive->config.connect_timeout_ns);
    lgn_reply_ok(&replay->requester, replay->id);
    lgn_task_rest(&replays->archive->tasks, &replay->task);
    lgn_replayer_send(replays->replayer, playback);
    return 1;
}

static int step(struct lgn_task *task)
{
    struct lgn_replay_session *replay = LGN_CONTAINER_OF(task, struct lgn_replay_session, task);
    return replay->state == LGN_REPLAY_SESSION_WAITING ? when_waiting(replay)
                                                       : when_publishing(replay);
}

static void on_finished(struct lgn_worker_session *entry)
{
    struct lgn_replay_session *replay =
        LGN_CONTAINER_OF(entry, struct lgn_replay_session, playback.entry);
    const int result = replay->playback.result;
    const bool checking = replay->state == LGN_REPLAY_SESSION_CHECKING;
    LGN_ASSERT(!replay->playback.reader &&
               (checking || replay->state == LGN_REPLAY_SESSION_PLAYING));
    if (result < 0 && result != -EPIPE)
        lgn_set_errmsg("%s", replay->playback.error);
    if (checking && result == 0) {
        publish(replay);
    } else if (result == -EPIPE &&
               (checking || (replay->is_interrupted && !replay->playback.connected))) {
        end_unbegun(replay);
    } else if (checking && result == -ERANGE) {
        refuse(replay, LGN_ARC_ERROR_INVALID_POSITION);
    } else if (checking && is_passing(result)) {
        give_up(replay);
    } else if (result == 0 || result == -EPIPE) {
        destroy(replay);
    } else {
        if (result == -EBADMSG)
            lgn_note_damage(replay->replays->catalog, replay->playback.recording.id,
                            lgn_replay_session_position(replay));
        lgn_archive_report(replay->replays->archive, "%s%s",
                           result == -ETIMEDOUT ? LGN_WARNING_MARK : "", replay->playback.error);
        refuse(replay, LGN_ARC_ERROR_GENERIC);
    }
}

int lgn_replay_sessions_collect(struct lgn_replays *replays)
{
    return lgn_session_worker_collect(&replays->replayer->worker, on_finished);
}

/* ---- Beginning ---- */

static int32_t next_serial(struct lgn_replays *replays)
{
    do
        replays->last_serial = replays->last_serial % INT32_MAX + 1;
    while (lgn_map_get(&replays->by_serial, replays->last_serial));
    return (int32_t)replays->last_serial;
}

static int enrol(struct lgn_replay_session *replay, const char *channel)
{
    struct lgn_replays *replays = replay->replays;
    replays->places++;
    lgn_archive_counters_change(&replays->archive->counters, LGN_ARC_COUNTER_REPLAYS, 1);
    replay->channel = strdup(channel);
    replay->open = lgn_open_recording_obtain(replays->catalog, replay->playback.recording.id);
    replay->playback.open = replay->open;
    if (!replay->channel || !replay->open)
        return lgn_fail_no_memory();
    int rc = lgn_list_push(&replay->open->replays, replay);
    if (rc == 0 && replay->is_restricted)
        rc = lgn_list_push(&replays->restricted, replay);
    return rc < 0 ? rc : lgn_map_put(&replays->by_serial, replay->serial, replay);
}

int lgn_replay_session_begin(struct lgn_replays *replays, const struct lgn_replay_spec *spec)
{
    struct lgn_replay_session *replay = malloc(sizeof *replay);
    if (!replay)
        return lgn_fail_no_memory();
    *replay = (struct lgn_replay_session){
        .replays = replays,
        .requester = spec->requester,
        .serial = next_serial(replays),
        .stream_id = spec->stream_id,
        .id = -1,
        .is_restricted = spec->is_restricted,
        .task = {.step = step},
        .playback = {.bound = spec->bound,
                     .replicated_only = spec->replicated_only,
                     .end = spec->end,
                     .max_read_length = spec->max_read_length,
                     .stop_position = spec->entry->stop_position,
                     .position = spec->position},
    };
    memcpy(&replay->playback.recording, spec->entry, LGN_ENTRY_FIXED);
    const int rc = enrol(replay, spec->channel);
    if (rc < 0)
        destroy(replay);
    else
        lgn_replayer_send(replays->replayer, &replay->playback);
    return rc;
}

int64_t lgn_replays_spare(const struct lgn_replays *replays)
{
    int64_t running = 0;
    const struct lgn_replay_session *replay;
    LGN_MAP_EACH (replay, &replays->by_serial)
        running += !lgn_replay_session_is_over(replay);
    return lgn_max(replays->archive->config.max_replays - running, 0);
}

bool lgn_replays_are_full(const struct lgn_replays *replays)
{
    return replays->places >= replays->archive->config.max_replays &&
           lgn_replays_spare(replays) == 0;
}
