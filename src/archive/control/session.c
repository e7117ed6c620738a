#include "archive/control/session.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/text.h"
#include "shm/counter_types.h"
#include "wire/archive_channel.h"

#define REPEAT_NS (200 * LGN_MS)

/* Sessions beyond the limit that may exist at once, only to tell their clients so. */
enum { REFUSED_SESSIONS_MAX = 16 };

/* Looked at in one step, so that a long listing does not hold up other sessions. */
enum { ITEMS_PER_STEP = 256 };

struct lgn_control_session *lgn_session_find(struct lgn_control_sessions *sessions, int64_t id)
{
    struct lgn_control_session *session = lgn_map_get(&sessions->by_id, id);
    return session && session->state != LGN_SESSION_ENDED ? session : NULL;
}

/* ---- Ending ---- */

void lgn_session_end(struct lgn_control_session *session)
{
    session->state = LGN_SESSION_ENDED;
    session->sessions->places -= session->has_place;
    session->has_place = false;
    LGN_ASSERT(session->sessions->places >= 0);
    lgn_task_wake(&session->archive->tasks, &session->task);
}

static int give_up(struct lgn_control_session *session, const char *reason)
{
    lgn_archive_warn(session->archive, "ended a control session: %s", reason);
    if (session->state < LGN_SESSION_REFUSED && !session->refusal)
        lgn_audit_refusal(&session->sessions->audit, &session->identity, "a login", reason);
    lgn_session_end(session);
    return 1;
}

static void destroy(struct lgn_control_session *session)
{
    lgn_task_rest(&session->archive->tasks, &session->task);
    lgn_request_cancel(session->adding_publication);
    lgn_request_cancel(session->adding_counter);
    lgn_publication_close(session->publication);
    lgn_counter_close(session->counter);
    lgn_login_end(session->identity.login);
    lgn_response_queue_free(&session->responses);
    free(session->listing);
    free(session);
}

static int when_ended(struct lgn_control_session *session)
{
    struct lgn_archive_context *archive = session->archive;
    if (session->publication)
        lgn_publication_revoke(session->publication);
    session->publication = NULL;
    lgn_map_remove(&session->sessions->by_id, session->id);
    lgn_archive_counters_change(&archive->counters, LGN_ARC_COUNTER_SESSIONS, -1);
    archive->control_publications--;
    destroy(session);
    return 1;
}

void lgn_control_sessions_end_all(struct lgn_control_sessions *sessions)
{
    struct lgn_control_session *session;
    LGN_MAP_EACH (session, &sessions->by_id)
        if (session->state == LGN_SESSION_ACTIVE)
            lgn_session_end(session);
}

void lgn_control_sessions_end_image(struct lgn_control_sessions *sessions, int64_t image_id)
{
    struct lgn_control_session *session;
    LGN_MAP_EACH (session, &sessions->by_id)
        if (session->image_id == image_id)
            lgn_session_end(session);
}

void lgn_control_sessions_close(struct lgn_control_sessions *sessions)
{
    struct lgn_control_session *session;
    LGN_MAP_EACH (session, &sessions->by_id)
        destroy(session);
    lgn_map_free(&sessions->by_id);
}

/* ---- Sending ---- */

static int flush(struct lgn_control_session *session)
{
    const int sent = lgn_response_queue_flush(&session->responses, session->publication);
    if (sent < 0) {
        lgn_session_end(session); /* The client has gone, which is no fault. */
        return 1;
    }
    if (sent > 0)
        session->sent_ns = session->archive->now.ns;
    return sent;
}

void lgn_session_send(struct lgn_control_session *session, struct lgn_archive_message *message)
{
    struct lgn_archive_context *archive = session->archive;
    LGN_ASSERT_THREAD(LGN_ARCHIVE_CONDUCTOR_THREAD);
    if (session->state == LGN_SESSION_ENDED)
        return;
    message->control_session_id = session->id;
    if (message->type != LGN_ARC_HELLO)
        message->version = LGN_ARCHIVE_PROTOCOL;

    const size_t waiting = lgn_response_queue_length(&session->responses);
    if ((int64_t)waiting > archive->config.max_queued_bytes) {
        give_up(session, "its client left too many responses unread; it must poll for them");
    } else if (lgn_response_queue_add(&session->responses, message) < 0) {
        give_up(session, lgn_errmsg());
    } else if (waiting == 0 && flush(session) == 0) {
        session->sent_ns = archive->now.ns;
        lgn_task_wake(&archive->tasks, &session->task);
    }
}

static void ping(struct lgn_control_session *session)
{
    lgn_session_send(session, &(struct lgn_archive_message){.type = LGN_ARC_PING});
    if (session->reads_times) /* One that found the channel full would soon end the session. */
        lgn_response_queue_free(&session->responses);
}

void lgn_control_sessions_ping(struct lgn_control_sessions *sessions)
{
    struct lgn_control_session *session;
    LGN_MAP_EACH (session, &sessions->by_id) {
        if (session->state != LGN_SESSION_ACTIVE)
            continue;
        if (!lgn_publication_is_connected(session->publication))
            lgn_session_end(session);
        else if (lgn_response_queue_length(&session->responses) == 0)
            ping(session);
    }
}

/* ---- States ---- */

static int enter(struct lgn_control_session *session, enum lgn_session_state state)
{
    LGN_ASSERT(session->state < LGN_SESSION_REFUSED);
    session->state = state;
    session->repeat_ns = session->archive->now.ns;
    return 1;
}

/* A session works without its counter, which is only for monitoring. */
static void poll_counter(struct lgn_control_session *session)
{
    if (lgn_pending_poll(&session->adding_counter) < 0 || !session->counter)
        return;
    const struct lgn_counters *counters = &lgn_client_cnc(session->archive->client)->counters;
    lgn_counter_set(session->counter, session->id);
    lgn_release(&counters->values[lgn_counter_id(session->counter)].reference_id,
                lgn_publication_info(session->publication)->registration_id);
}

static void refuse(struct lgn_control_session *session, int64_t code, const char *reason)
{
    session->refusal = reason;
    session->refusal_code = code;
    lgn_archive_warn(session->archive, "refused a control session: %s", reason);
    lgn_audit_refusal(&session->sessions->audit, &session->identity, "a login", reason);
}

/* Not on the connect request, which can overtake the closing of its client's last session. */
static void take_place(struct lgn_control_session *session)
{
    struct lgn_control_sessions *sessions = session->sessions;
    session->has_place = sessions->places < session->archive->config.max_sessions;
    sessions->places += session->has_place;
    if (!session->has_place)
        refuse(session, LGN_ARC_ERROR_GENERIC,
               "too many control sessions; close some, or raise longeron.max.control.sessions");
}

static int when_opening(struct lgn_control_session *session)
{
    struct lgn_archive_context *archive = session->archive;
    if (session->adding_publication) {
        const int rc = lgn_pending_poll(&session->adding_publication);
        if (rc < 0)
            return rc == -EINPROGRESS ? 0 : give_up(session, lgn_errmsg());
        session->deadline_ns = lgn_archive_deadline(archive, archive->config.connect_timeout_ns);
    }
    poll_counter(session);
    if (session->adding_counter || !lgn_publication_is_connected(session->publication))
        return 0;
    if (!session->refusal)
        take_place(session);
    return enter(session, session->refusal ? LGN_SESSION_REFUSED : LGN_SESSION_CHECKING);
}

static int when_checking(struct lgn_control_session *session)
{
    switch (lgn_login_state(session->identity.login)) {
    case LGN_LOGIN_CHECKING:
        return 0;
    case LGN_LOGIN_ACCEPTED:
        lgn_audit_login(&session->sessions->audit, &session->identity,
                        lgn_auth_is_enabled(session->sessions->auth));
        return enter(session, LGN_SESSION_ACCEPTED);
    case LGN_LOGIN_CHALLENGED:
        enter(session, LGN_SESSION_CHALLENGED);
        lgn_session_send(session, &(struct lgn_archive_message){
                                      .type = LGN_ARC_CHALLENGE,
                                      .correlation_id = session->connect_id,
                                      .credentials = lgn_login_challenge(session->identity.login)});
        return 1;
    case LGN_LOGIN_REJECTED:
        break;
    }
    lgn_archive_warn(session->archive, "rejected a control session%s",
                     session->has_credentials ? "'s credentials" : " that gave no credentials");
    session->refusal =
        session->has_credentials
            ? "authentication rejected; check the user and secret"
            : "authentication rejected; this archive needs a login, and none was given";
    session->refusal_code = LGN_ARC_ERROR_AUTHENTICATION_REJECTED;
    lgn_audit_refusal(&session->sessions->audit, &session->identity, "a login", session->refusal);
    return enter(session, LGN_SESSION_REFUSED);
}

static int repeat_outcome(struct lgn_control_session *session)
{
    struct lgn_archive_context *archive = session->archive;
    if (archive->now.ns < session->repeat_ns)
        return 0;
    session->repeat_ns = lgn_archive_deadline(archive, REPEAT_NS);
    const bool refused = session->state == LGN_SESSION_REFUSED;
    lgn_session_send(session, &(struct lgn_archive_message){
                                  .type = LGN_ARC_RESPONSE,
                                  .correlation_id = session->connect_id,
                                  .code = refused ? LGN_RESPONSE_ERROR : LGN_RESPONSE_OK,
                                  .relevant_id = refused ? session->refusal_code : session->id,
                                  .text = lgn_span_of(session->refusal)});
    return 1;
}

static int continue_listing(struct lgn_control_session *session)
{
    for (int i = 0; i < ITEMS_PER_STEP && lgn_response_queue_length(&session->responses) == 0;
         i++) {
        if (!session->listing->advance(session)) {
            free(session->listing);
            session->listing = NULL;
            break;
        }
    }
    return 1;
}

static int when_active(struct lgn_control_session *session)
{
    if (lgn_response_queue_length(&session->responses) > 0)
        return 0;
    if (session->listing)
        return continue_listing(session);
    lgn_task_rest(&session->archive->tasks, &session->task);
    return 0;
}

static int step_state(struct lgn_control_session *session)
{
    switch (session->state) {
    case LGN_SESSION_OPENING:
        return when_opening(session);
    case LGN_SESSION_CHECKING:
        return when_checking(session);
    case LGN_SESSION_REFUSED:
    case LGN_SESSION_ACCEPTED:
        return repeat_outcome(session);
    case LGN_SESSION_ACTIVE:
        return when_active(session);
    case LGN_SESSION_CHALLENGED:
    case LGN_SESSION_ENDED:
        break;
    }
    return 0;
}

static int64_t due_ns(const struct lgn_control_session *session)
{
    if (session->state < LGN_SESSION_ACCEPTED)
        return session->deadline_ns;
    if (lgn_response_queue_length(&session->responses) == 0)
        return INT64_MAX;
    return lgn_add_saturating(session->sent_ns, session->archive->config.connect_timeout_ns);
}

static int time_out(struct lgn_control_session *session)
{
    if (session->state == LGN_SESSION_OPENING)
        return give_up(session, "its client did not subscribe to the responses in time; check "
                                "that the archive can reach the response channel");
    if (session->state >= LGN_SESSION_ACCEPTED)
        return give_up(session, "its client stopped reading responses; it must poll for them");
    lgn_session_end(session);
    return 1;
}

static int step(struct lgn_task *task)
{
    struct lgn_control_session *session = LGN_CONTAINER_OF(task, struct lgn_control_session, task);
    if (session->state == LGN_SESSION_ENDED)
        return when_ended(session);
    int work = lgn_response_queue_length(&session->responses) > 0 ? flush(session) : 0;
    work += step_state(session);
    if (work == 0 && session->archive->now.ns >= due_ns(session))
        return time_out(session);
    return work;
}

static void watch(struct lgn_task *task, struct lgn_sleeper *sleeper)
{
    struct lgn_control_session *session = LGN_CONTAINER_OF(task, struct lgn_control_session, task);
    lgn_sleeper_wake_by(sleeper, due_ns(session));
    if (session->state == LGN_SESSION_REFUSED || session->state == LGN_SESSION_ACCEPTED)
        lgn_sleeper_wake_by(sleeper, session->repeat_ns);
    if (session->publication)
        lgn_publication_watch(session->publication, sleeper);
}

void lgn_session_take_challenge_response(struct lgn_control_session *session,
                                         const struct lgn_archive_message *request)
{
    if (session->state != LGN_SESSION_CHALLENGED ||
        !lgn_login_respond(session->identity.login, request->credentials))
        return;
    session->connect_id = request->correlation_id;
    enter(session, LGN_SESSION_CHECKING);
}

bool lgn_session_activate(struct lgn_control_session *session)
{
    if (session->state == LGN_SESSION_ACCEPTED)
        session->state = LGN_SESSION_ACTIVE;
    return session->state == LGN_SESSION_ACTIVE;
}

/* ---- Opening ---- */

static int response_channel(char channel[LGN_URI_MAX + 1], const struct lgn_archive_config *config,
                            struct lgn_span requested, int64_t image_id)
{
    struct lgn_uri given, uri;
    int64_t term_length = config->control_term_length;
    int rc;
    if ((rc = lgn_uri_parse(&given, requested)) < 0 || (rc = lgn_uri_strip(&uri, &given)) < 0 ||
        (rc = lgn_uri_get_size(&given, "term-length", 1, INT32_MAX, &term_length)) < 0)
        return rc;
    /* The setting follows the driver's MTU, which may be too long for so short a term. */
    int64_t mtu = lgn_min(config->control_mtu, lgn_max_message((int32_t)term_length));
    const bool sparse = lgn_uri_get_switch(&given, "sparse", config->control_sparse);
    if ((rc = lgn_uri_get_size(&given, "mtu", 1, INT32_MAX, &mtu)) < 0 ||
        (rc = lgn_uri_set_integer(&uri, "term-length", term_length)) < 0 ||
        (rc = lgn_uri_set_integer(&uri, "mtu", mtu)) < 0 ||
        (rc = lgn_uri_set(&uri, "sparse", sparse ? "true" : "false")) < 0)
        return rc;
    if (lgn_uri_has_value(&uri, "control-mode", "response") &&
        (rc = lgn_uri_set_integer(&uri, "response-correlation-id", image_id)) < 0)
        return rc;
    return lgn_uri_format(&uri, channel);
}

static void add_counter(struct lgn_control_session *session, struct lgn_span client_info,
                        const struct lgn_image_info *image)
{
    const int64_t key[] = {session->archive->id, session->id};
    char client[200], label[LGN_COUNTER_LABEL_MAX];
    lgn_format(label, sizeof label,
               "control-session: %s sourceIdentity=%.60s sessionId=%" PRId32
               " - archiveId=%" PRId64,
               lgn_escape(client_info, client, sizeof client), image->source, image->session_id,
               session->archive->id);
    (void)lgn_add_counter_async(session->archive->client,
                                LGN_COUNTER_OPTIONS(.type_id = LGN_TYPE_CONTROL_SESSION,
                                                    .label = label, .key = key,
                                                    .key_length = sizeof key),
                                &session->counter, &session->adding_counter);
}

/* Sets the refusal, or begins to check the credentials. */
static int check_connect(struct lgn_control_session *session,
                         const struct lgn_archive_message *request)
{
    struct lgn_auth *auth = session->sessions->auth;
    if (request->version >> 16 != LGN_ARCHIVE_PROTOCOL >> 16) {
        refuse(session, session->id, /* Not a code, but it is what stock sends. */
               "this archive speaks control protocol 1; use a client that does");
    } else if (request->type == LGN_ARC_OLD_CONNECT && lgn_auth_is_enabled(auth)) {
        refuse(session, LGN_ARC_ERROR_AUTHENTICATION_REJECTED,
               "this archive needs credentials; connect with AuthConnectRequest");
    } else {
        session->has_credentials = request->credentials.length > 0;
        return lgn_login_begin(auth, request->credentials, &session->identity.login);
    }
    return 0;
}

static bool asks_for_replicated(struct lgn_span info)
{
    const size_t length = strlen(LGN_ARCHIVE_REPLICATED_MARK);
    return info.length >= length &&
           memcmp(info.bytes + info.length - length, LGN_ARCHIVE_REPLICATED_MARK, length) == 0;
}

int lgn_session_open(struct lgn_control_sessions *sessions,
                     const struct lgn_archive_message *request, const struct lgn_image_info *image)
{
    struct lgn_archive_context *archive = sessions->archive;
    if ((int64_t)sessions->by_id.count >= archive->config.max_sessions + REFUSED_SESSIONS_MAX)
        return lgn_fail(-EMFILE, "too many control sessions; raise longeron.max.control.sessions");
    char channel[LGN_URI_MAX + 1];
    int rc = response_channel(channel, &archive->config, request->channel, image->correlation_id);
    if (rc < 0)
        return rc;
    struct lgn_control_session *session = malloc(sizeof *session);
    if (!session)
        return lgn_fail_no_memory();
    const struct lgn_span info = request->client_info;
    *session = (struct lgn_control_session){
        .archive = archive,
        .sessions = sessions,
        .id = sessions->next_id++,
        .image_id = image->correlation_id,
        .knows_extensions =
            info.length > 0 && memmem(info.bytes, info.length, LGN_ARCHIVE_CLIENT_MARK,
                                      strlen(LGN_ARCHIVE_CLIENT_MARK)),
        .replicated_only = asks_for_replicated(info),
        .connect_id = request->correlation_id,
        .deadline_ns = lgn_archive_deadline(archive, archive->config.connect_timeout_ns),
        .task = {.step = step, .watch = watch},
    };
    session->identity.session_id = session->id;
    lgn_audit_identify(&sessions->audit, &session->identity, image, info);
    if ((rc = check_connect(session, request)) < 0 ||
        (rc = lgn_add_exclusive_publication_async(archive->client, channel, request->stream_id,
                                                  &session->publication,
                                                  &session->adding_publication)) < 0 ||
        (rc = lgn_map_put(&sessions->by_id, session->id, session)) < 0) {
        destroy(session);
        return rc;
    }
    archive->control_publications++;
    add_counter(session, info, image);
    lgn_archive_counters_change(&archive->counters, LGN_ARC_COUNTER_SESSIONS, 1);
    lgn_task_wake(&archive->tasks, &session->task);
    return 0;
}
