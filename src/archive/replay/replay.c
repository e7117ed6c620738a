#include "archive/replay/replay.h"

#include <inttypes.h>
#include <stdlib.h>

#include "archive/catalog/query.h"
#include "archive/replay/plan.h"
#include "archive/replay/publications.h"
#include "archive/server.h"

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
    struct lgn_archive_server *server = replay->requester.server;
    struct lgn_playback *playback = &replay->playback;
    lgn_task_rest(&server->tasks, &replay->task);
    lgn_request_cancel(replay->adding);
    if (playback->publication && is_to_be_revoked(replay))
        lgn_publication_revoke(playback->publication);
    else
        lgn_publication_close(playback->publication);
    if (replay->activity) {
        lgn_list_remove(&replay->activity->replays, replay);
        lgn_activity_release(server, replay->activity);
    }
    lgn_guard_release(replay);
    lgn_map_remove(&server->replays, replay->serial);
    server->replay_places -= !lgn_replay_session_is_stopping(replay);
    lgn_meters_change(&server->meters, LGN_METER_REPLAYS, -1);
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
        lgn_session_find(replay->requester.server, replay->requester.session_id);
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
    lgn_server_warn(replay->requester.server, "cannot begin a replay for now: %s", lgn_errmsg());
    if (is_for_longeron(replay))
        return refuse(replay, LGN_ARC_ERROR_GENERIC);
    destroy(replay);
    return 1;
}

void lgn_replay_session_stop(struct lgn_replay_session *replay)
{
    struct lgn_archive_server *server = replay->requester.server;
    if (!atomic_exchange(&replay->playback.cancelled, true))
        server->replay_places--;
    lgn_roster_ring(&server->replayer.roster);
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

void lgn_replays_stop(struct lgn_archive_server *server, int64_t recording_id)
{
    struct lgn_replay_session *replay;
    LGN_MAP_EACH (replay, &server->replays)
        if (recording_id == -1 || replay->activity->recording_id == recording_id)
            lgn_replay_session_stop(replay);
}

int lgn_on_stop_replay(struct lgn_call *call)
{
    const int64_t id = call->request->replay_id;
    struct lgn_replay_session *replay = lgn_map_get(&call->server->replays, id >> 32);
    if (replay && replay->id == id)
        lgn_replay_session_stop(replay);
    return lgn_reply_ok(&call->requester, 0);
}

int lgn_on_stop_all_replays(struct lgn_call *call)
{
    lgn_replays_stop(call->server, call->request->recording_id);
    return lgn_reply_ok(&call->requester, 0);
}

/* ---- Following a recording ---- */

void lgn_replays_set_stop(struct lgn_archive_server *server, struct lgn_activity *activity,
                          int64_t stop_position)
{
    struct lgn_replay_session *replay;
    LGN_LIST_EACH (replay, &activity->replays)
        if (lgn_acquire(&replay->playback.stop_position) < 0)
            lgn_release(&replay->playback.stop_position, stop_position);
    if (activity->replays.count > 0)
        lgn_roster_ring(&server->replayer.roster);
}

void lgn_replays_resume_bounded(struct lgn_archive_server *server, struct lgn_activity *activity)
{
    struct lgn_replay_session *replay;
    LGN_LIST_EACH (replay, &activity->replays)
        if (replay->playback.bound.counters)
            lgn_release(&replay->playback.stop_position, -1);
    /* Followers that came while the counter was being added must now watch it. */
    if (activity->replays.count > 0)
        lgn_roster_ring(&server->replayer.roster);
}

/* ---- States ---- */

static int publish(struct lgn_replay_session *replay)
{
    struct lgn_archive_server *server = replay->requester.server;
    const int rc =
        lgn_add_exclusive_publication_async(server->client, replay->channel, replay->stream_id,
                                            &replay->playback.publication, &replay->adding);
    if (rc < 0)
        return is_passing(rc) ? give_up(replay) : refuse(replay, LGN_ARC_ERROR_GENERIC);
    replay->state = LGN_REPLAY_SESSION_PUBLISHING;
    lgn_task_wake(&server->tasks, &replay->task);
    return 1;
}

/* It is granted, as it would have been a moment sooner, and no image follows. */
static int end_unbegun(struct lgn_replay_session *replay)
{
    lgn_reply_ok(&replay->requester, lgn_map_key(replay->serial, 0));
    lgn_set_errmsg("the replay of recording %" PRId64 " was stopped before it began",
                   replay->playback.recording.id);
    if (is_for_longeron(replay))
        lgn_reply_error(&replay->requester, LGN_ARC_ERROR_GENERIC);
    destroy(replay);
    return 1;
}

/* The archive's publications that have ended, and whose memory is about to be free. */
static int count_ended(const struct lgn_archive_server *server)
{
    int count = -(int)server->sessions.by_id.count - (server->events.publication != NULL) -
                (int)server->replications.count;
    struct lgn_driver_publication found = {.counter_id = LGN_NO_COUNTER};
    while (lgn_driver_publication_next(server, &found))
        count += found.is_archives;
    const struct lgn_replay_session *other;
    LGN_MAP_EACH (other, &server->replays)
        count -= other->state == LGN_REPLAY_SESSION_PLAYING && !lgn_replay_session_is_over(other);
    return count;
}

/* The publications of replays that are over, and that have the memory or the session id which this
 * one wants. */
static int count_remains(const struct lgn_replay_session *replay)
{
    const struct lgn_archive_server *server = replay->requester.server;
    if (replay->waits_for_memory)
        return count_ended(server);
    struct lgn_uri uri;
    int64_t session_id;
    if (lgn_uri_parse(&uri, lgn_span_of(replay->channel)) < 0 ||
        lgn_uri_get_integer(&uri, "session-id", INT32_MIN, INT32_MAX, &session_id) <= 0)
        return 0;
    int count = 0;
    struct lgn_driver_publication found = {.counter_id = LGN_NO_COUNTER};
    while (lgn_driver_publication_next(server, &found))
        count += found.is_archives && found.session_id == session_id &&
                 found.stream_id == replay->stream_id;
    const struct lgn_replay_session *other;
    LGN_MAP_EACH (other, &server->replays)
        count -= other->state == LGN_REPLAY_SESSION_PLAYING && (int32_t)other->id == session_id &&
                 other->stream_id == replay->stream_id && !lgn_replay_session_is_over(other);
    return count;
}

/* The drivers give a clash of session ids no code of its own. The remains may have just gone, so
 * the first clash is always worth another try. */
static int on_publication_refused(struct lgn_replay_session *replay, int failure)
{
    const struct lgn_archive_server *server = replay->requester.server;
    char cause[LGN_ERROR_TEXT_MAX];
    lgn_span_copy(lgn_span_of(lgn_errmsg()), cause, sizeof cause);
    const bool is_first = replay->give_up_ns == 0;
    if (is_first)
        replay->give_up_ns = lgn_server_after(server, CLASH_PATIENCE_NS);
    const bool is_full = failure == -ENOSPC, clashes = strstr(cause, "clashing") != NULL;
    replay->waits_for_memory = is_full;
    replay->remains = is_full || clashes ? count_remains(replay) : 0;
    if (server->now.ns < replay->give_up_ns && (replay->remains > 0 || (clashes && is_first))) {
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
    const struct lgn_archive_server *server = replay->requester.server;
    if (lgn_replay_session_is_stopping(replay))
        return end_unbegun(replay);
    if (server->now.ns < replay->look_ns)
        return 0;
    replay->look_ns = lgn_server_after(server, CLASH_LOOK_NS);
    const bool is_taken = count_remains(replay) >= lgn_max(replay->remains, 1);
    return is_taken && server->now.ns < replay->give_up_ns ? 0 : publish(replay);
}

static int when_publishing(struct lgn_replay_session *replay)
{
    struct lgn_archive_server *server = replay->requester.server;
    struct lgn_playback *playback = &replay->playback;
    const int rc = lgn_pending_poll(&replay->adding);
    if (rc < 0)
        return rc == -EINPROGRESS ? 0 : on_publication_refused(replay, rc);
    if (lgn_guard_note_publication(replay) < 0)
        return refuse(replay, LGN_ARC_ERROR_GENERIC);

    const int32_t session_id = lgn_publication_info(playback->publication)->session_id;
    replay->id = lgn_map_key(replay->serial, session_id);
    replay->state = LGN_REPLAY_SESSION_PLAYING;
    playback->connect_deadline_ns = lgn_server_after(server, server->config.connect_timeout_ns);
    lgn_reply_ok(&replay->requester, replay->id);
    lgn_task_rest(&server->tasks, &replay->task);
    lgn_roster_send(&server->replayer.roster, &playback->entry);
    return 1;
}

static int step(struct lgn_task *task)
{
    struct lgn_replay_session *replay = LGN_CONTAINER_OF(task, struct lgn_replay_session, task);
    return replay->state == LGN_REPLAY_SESSION_WAITING ? when_waiting(replay)
                                                       : when_publishing(replay);
}

static void on_checked(struct lgn_replay_session *replay)
{
    const struct lgn_playback *playback = &replay->playback;
    if (playback->result == -EPIPE) {
        end_unbegun(replay);
    } else if (playback->result == -ERANGE) {
        lgn_set_errmsg("%s", playback->error);
        refuse(replay, LGN_ARC_ERROR_INVALID_POSITION);
    } else {
        publish(replay);
    }
}

static void on_finished(struct lgn_roster_entry *entry)
{
    struct lgn_replay_session *replay =
        LGN_CONTAINER_OF(entry, struct lgn_replay_session, playback.entry);
    const int result = replay->playback.result;
    const bool checking = replay->state == LGN_REPLAY_SESSION_CHECKING;
    if (checking && (result == 0 || result == -EPIPE || result == -ERANGE)) {
        on_checked(replay);
        return;
    }
    if (checking && is_passing(result)) {
        lgn_set_errmsg("%s", replay->playback.error);
        give_up(replay);
        return;
    }
    if (result == -EBADMSG)
        lgn_health_note_damage(replay->requester.server, replay->playback.recording.id,
                               lgn_replay_session_position(replay));
    if (result < 0 && result != -EPIPE) {
        lgn_set_errmsg("%s", replay->playback.error);
        lgn_server_report(replay->requester.server, "%s%s",
                          result == -ETIMEDOUT ? LGN_WARNING_MARK : "", replay->playback.error);
        lgn_reply_error(&replay->requester, LGN_ARC_ERROR_GENERIC);
    }
    destroy(replay);
}

int lgn_replay_sessions_collect(struct lgn_archive_server *server)
{
    return lgn_roster_collect(&server->replayer.roster, on_finished);
}

/* ---- Beginning ---- */

static int32_t next_serial(struct lgn_archive_server *server)
{
    do
        server->replay_serial = server->replay_serial % INT32_MAX + 1;
    while (lgn_map_get(&server->replays, server->replay_serial));
    return (int32_t)server->replay_serial;
}

static int enrol(struct lgn_replay_session *replay, const char *channel)
{
    struct lgn_archive_server *server = replay->requester.server;
    server->replay_places++;
    lgn_meters_change(&server->meters, LGN_METER_REPLAYS, 1);
    replay->channel = strdup(channel);
    replay->activity = lgn_activity_obtain(server, replay->playback.recording.id);
    replay->playback.activity = replay->activity;
    if (!replay->channel || !replay->activity)
        return lgn_fail_no_memory();
    const int rc = lgn_list_push(&replay->activity->replays, replay);
    return rc < 0 ? rc : lgn_map_put(&server->replays, replay->serial, replay);
}

static int begin(struct lgn_call *call, const struct lgn_catalog_entry *entry,
                 struct lgn_replay_range range, const struct lgn_bound *bound)
{
    struct lgn_archive_server *server = call->server;
    char channel[LGN_URI_MAX + 1];
    int rc =
        lgn_plan_channel(call, entry, range.position, server->config.replay_linger_ns, channel);
    if (rc < 0)
        return rc;
    struct lgn_replay_session *replay = malloc(sizeof *replay);
    if (!replay)
        return lgn_fail_no_memory();
    const int64_t asked = call->request->file_io_max_length;
    *replay = (struct lgn_replay_session){
        .requester = call->requester,
        .serial = next_serial(server),
        .stream_id = call->request->stream_id,
        .id = -1,
        .task = {.step = step},
        .playback = {.bound = *bound,
                     .end = range.end,
                     .max_read_length = (int32_t)lgn_min(asked > 0 ? asked : INT32_MAX,
                                                         server->config.file_io_max_length),
                     .stop_position = entry->stop_position,
                     .position = range.position},
    };
    memcpy(&replay->playback.recording, entry, LGN_ENTRY_FIXED);
    if ((rc = enrol(replay, channel)) < 0 || (rc = lgn_guard_admit(replay, call->session)) < 0) {
        if (rc == -EPERM)
            call->error = LGN_ARC_ERROR_UNAUTHORISED_ACTION;
        destroy(replay);
        return rc;
    }
    lgn_roster_send(&server->replayer.roster, &replay->playback.entry);
    return 0;
}

static bool is_at_limit(const struct lgn_archive_server *server)
{
    if (server->replay_places < server->config.max_replays)
        return false;
    int64_t running = 0;
    const struct lgn_replay_session *replay;
    LGN_MAP_EACH (replay, &server->replays)
        running += !lgn_replay_session_is_over(replay);
    return running >= server->config.max_replays;
}

int lgn_on_replay(struct lgn_call *call)
{
    struct lgn_archive_server *server = call->server;
    const struct lgn_archive_message *request = call->request;
    if (lgn_store_is_changing(server->store, request->recording_id))
        return LGN_CALL_LATER;

    struct lgn_bound bound = {.value = INT64_MAX};
    const bool bounded = request->type == LGN_ARC_BOUNDED_REPLAY;
    int rc = bounded ? lgn_bound_init(&bound, &lgn_client_cnc(server->client)->counters,
                                      request->limit_counter_id)
                     : 0;
    if (rc < 0)
        return rc;
    if (is_at_limit(server)) /* Older C programs know this error by stock's words. */
        return lgn_refuse(call, LGN_ARC_ERROR_MAX_REPLAYS,
                          "max concurrent replays reached %" PRId64 "; stop some, or raise "
                          "aeron.archive.max.concurrent.replays",
                          server->config.max_replays);
    const struct lgn_catalog_entry *entry = lgn_call_entry(call, request->recording_id);
    if (!entry)
        return -ENOENT;

    struct lgn_replay_range range;
    const int64_t limit = lgn_min(bound.value, lgn_activity_reach(server, entry));
    rc = lgn_plan_range(call, entry, limit, bounded || lgn_entry_is_active(entry), &range);
    return rc < 0 ? rc : begin(call, entry, range, &bound);
}
