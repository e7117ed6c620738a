#include "archive/replay/guard.h"

#include <inttypes.h>

#include "archive/replay/overlap.h"
#include "archive/replay/publications.h"
#include "archive/replay/replay.h"
#include "archive/replay/streams.h"
#include "archive/server.h"

/* The least time between two looks at all of the driver's streams. */
#define SWEEP_NS (50 * LGN_MS)

static bool runs_into(const struct lgn_replay_session *replay, int32_t stream_id,
                      struct lgn_span channel)
{
    struct lgn_uri own, other;
    return replay->stream_id == stream_id &&
           (lgn_uri_parse(&own, lgn_span_of(replay->channel)) < 0 ||
            lgn_uri_parse(&other, channel) < 0 || lgn_channels_may_overlap(&own, &other));
}

static int fail_in_use(const struct lgn_replay_session *replay, const char *use)
{
    return lgn_fail(-EPERM,
                    "the role read may not replay recording %" PRId64 " into stream %" PRId32
                    " of that channel, which %s; use another stream id or port, or the role record",
                    replay->playback.recording.id, replay->stream_id, use);
}

/* ---- Before a replay ---- */

struct admission {
    const struct lgn_replay_session *replay;
    const char *use; /* Of the first stream that it would run into. */
};

static bool is_admissions_stream(void *context, int32_t stream_id)
{
    const struct admission *admission = context;
    return !admission->use && admission->replay->stream_id == stream_id;
}

static void check_admission(void *context, int32_t stream_id, const char *channel, const char *use)
{
    struct admission *admission = context;
    if (runs_into(admission->replay, stream_id, lgn_span_of(channel)))
        admission->use = use;
}

int lgn_guard_admit(struct lgn_replay_session *replay, const struct lgn_control_session *session)
{
    struct lgn_archive_server *server = replay->requester.server;
    if (lgn_login_role(session->login) >= LGN_ROLE_RECORD)
        return 0;
    struct admission admission = {.replay = replay};
    lgn_streams_visit(
        server, &(struct lgn_stream_visitor){is_admissions_stream, check_admission, &admission});
    if (admission.use)
        return fail_in_use(replay, admission.use);
    replay->is_guarded = true;
    return lgn_list_push(&server->guard.replays, replay);
}

int lgn_guard_note_publication(struct lgn_replay_session *replay)
{
    struct lgn_guard *guard = &replay->requester.server->guard;
    const int64_t id = lgn_publication_info(replay->playback.publication)->registration_id;
    return replay->is_guarded ? lgn_map_put(&guard->publications, id, guard) : 0;
}

void lgn_guard_release(struct lgn_replay_session *replay)
{
    if (replay->is_guarded)
        lgn_list_remove(&replay->requester.server->guard.replays, replay);
}

/* ---- When a stream comes into use ---- */

static bool stop_replays_into(struct lgn_archive_server *server, int32_t stream_id,
                              struct lgn_span channel, const char *use)
{
    bool found = false;
    struct lgn_replay_session *replay;
    LGN_LIST_EACH (replay, &server->guard.replays) {
        if (!runs_into(replay, stream_id, channel))
            continue;
        found = true;
        if (lgn_replay_session_is_stopping(replay))
            continue;
        (void)fail_in_use(replay, use);
        lgn_audit_refusal(server, lgn_session_find(server, replay->requester.session_id),
                          "the rest of a replay", lgn_errmsg());
        lgn_reply_error(&replay->requester, LGN_ARC_ERROR_UNAUTHORISED_ACTION);
        lgn_replay_session_stop(replay);
    }
    return found;
}

bool lgn_guard_make_way(struct lgn_archive_server *server, struct lgn_span channel,
                        int32_t stream_id)
{
    struct lgn_uri uri;
    return lgn_uri_parse(&uri, channel) < 0 ||
           !stop_replays_into(server, stream_id, channel, "is being recorded");
}

bool lgn_guard_knows_image(const struct lgn_archive_server *server, int64_t image_id)
{
    return lgn_map_get(&server->guard.publications, image_id) != NULL;
}

static bool has_guarded_replay(void *server, int32_t stream_id)
{
    const struct lgn_replay_session *replay;
    LGN_LIST_EACH (replay, &((struct lgn_archive_server *)server)->guard.replays)
        if (replay->stream_id == stream_id)
            return true;
    return false;
}

static void clear_stream(void *server, int32_t stream_id, const char *channel, const char *use)
{
    stop_replays_into(server, stream_id, lgn_span_of(channel), use);
}

static void forget_closed_publications(struct lgn_archive_server *server)
{
    struct lgn_map kept = {0};
    struct lgn_driver_publication found = {.counter_id = LGN_NO_COUNTER};
    int rc = 0;
    while (rc == 0 && lgn_driver_publication_next(server, &found))
        if (lgn_guard_knows_image(server, found.registration_id))
            rc = lgn_map_put(&kept, found.registration_id, &server->guard);
    lgn_map_free(rc < 0 ? &kept : &server->guard.publications);
    if (rc == 0)
        server->guard.publications = kept;
}

/* The driver announces each new publication and subscription, so while it is silent none comes. */
static bool needs_sweep(const struct lgn_archive_server *server)
{
    const struct lgn_guard *guard = &server->guard;
    return (guard->replays.count > 0 || guard->publications.count > 0) &&
           guard->responses_seen != server->responses_seen;
}

int lgn_guard_poll(struct lgn_archive_server *server)
{
    struct lgn_guard *guard = &server->guard;
    if (!needs_sweep(server) || server->now.ns < guard->due_ns)
        return 0;
    guard->responses_seen = server->responses_seen;
    guard->due_ns = lgn_server_after(server, SWEEP_NS);
    lgn_streams_visit(server,
                      &(struct lgn_stream_visitor){has_guarded_replay, clear_stream, server});
    forget_closed_publications(server);
    return 1;
}

void lgn_guard_watch(const struct lgn_archive_server *server, struct lgn_sleeper *sleeper)
{
    if (needs_sweep(server))
        lgn_sleeper_wake_by(sleeper, server->guard.due_ns);
}

void lgn_guard_close(struct lgn_guard *guard)
{
    lgn_list_free(&guard->replays);
    lgn_map_free(&guard->publications);
}
