#include "archive_client/session/session.h"

#include <stdlib.h>

#include "shm/counter_types.h"

enum { POLL_LIMIT = 64 };

static void forget_unsent(struct lgn_archive_call *call)
{
    if (!call->unsent)
        return;
    lgn_list_remove(&call->archive->unsent, call);
    explicit_bzero(call->unsent, call->unsent_length); /* It may hold credentials. */
    free(call->unsent);
    call->unsent = NULL;
}

static struct lgn_publication *route_of(const struct lgn_archive_call *call)
{
    return call->via ? call->via : call->archive->requests;
}

static void send_waiting(struct lgn_archive *archive)
{
    struct lgn_archive_call *call = NULL;
    while ((call = lgn_list_at(&archive->unsent, 0))) {
        LGN_ASSERT(call->unsent && call->archive == archive);
        const int64_t rc = lgn_offer(route_of(call), call->unsent, call->unsent_length);
        if (rc == -EAGAIN || rc == -ENOTCONN)
            return;
        if (rc < 0)
            lgn_archive_call_set_error(call, rc == -EMSGSIZE ? -EMSGSIZE : -ECONNRESET);
        forget_unsent(call);
    }
}

int lgn_archive_call_begin(struct lgn_archive_call *call, struct lgn_archive *archive,
                           struct lgn_archive_message message)
{
    LGN_ASSERT(!call->archive);
    message.control_session_id = archive->session_id;
    message.correlation_id = lgn_next_id(archive->client);
    *call = (struct lgn_archive_call){
        .archive = archive,
        .hear = call->hear,
        .via = call->via,
        .type = message.type,
        .id = message.correlation_id,
        .recording_id = message.recording_id,
        .unsent_length = lgn_archive_encoded_length(&message),
    };
    lgn_archive_call_extend(call);
    call->unsent = calloc(1, call->unsent_length);
    if (!call->unsent || lgn_map_put(&archive->calls, call->id, call) < 0 ||
        lgn_list_push(&archive->unsent, call) < 0) {
        lgn_archive_call_end(call);
        return lgn_fail_no_memory();
    }
    lgn_archive_encode(&message, call->unsent, call->unsent_length);
    send_waiting(archive);
    return 0;
}

void lgn_archive_call_end(struct lgn_archive_call *call)
{
    if (!call->archive)
        return;
    forget_unsent(call);
    lgn_map_remove(&call->archive->calls, call->id);
    free(call->error_text);
    *call = (struct lgn_archive_call){.hear = call->hear};
}

void lgn_archive_call_extend(struct lgn_archive_call *call)
{
    call->deadline_ns = lgn_add_saturating(lgn_monotonic_ns(), call->archive->options.timeout_ns);
}

void lgn_archive_call_set_error(struct lgn_archive_call *call, int code)
{
    call->answered = true;
    if (call->error < 0)
        return;
    call->error = code;
    call->error_text = strdup(lgn_errmsg());
}

int lgn_archive_call_error(const struct lgn_archive_call *call)
{
    return lgn_fail(call->error, "%s",
                    call->error_text ? call->error_text : strerror(-call->error));
}

int lgn_archive_call_step(struct lgn_archive_call *call)
{
    int rc = 1;
    while (!call->answered && rc > 0)
        rc = lgn_archive_poll(call->archive);
    if (call->answered)
        return call->error < 0 ? lgn_archive_call_error(call) : 0;
    if (rc < 0)
        return rc;
    if (lgn_monotonic_ns() < call->deadline_ns)
        return -EINPROGRESS;
    return lgn_fail(-ETIMEDOUT,
                    "the archive at %s did not %s a %s within %g s; check that it still runs",
                    call->archive->control_channel, call->unsent ? "take" : "answer",
                    lgn_archive_template_name((int)call->type),
                    (double)call->archive->options.timeout_ns / LGN_SECOND);
}

void lgn_archive_call_watch(const struct lgn_archive_call *call, struct lgn_sleeper *sleeper)
{
    lgn_archive_watch(call->archive, sleeper);
    lgn_sleeper_wake_by(sleeper, call->deadline_ns);
    if (call->answered) /* Another call's poll has read the answer. */
        lgn_sleeper_keep_polling(sleeper);
}

void lgn_archive_watch(struct lgn_archive *archive, struct lgn_sleeper *sleeper)
{
    lgn_subscription_watch(archive->responses, sleeper);
    const struct lgn_archive_call *oldest = lgn_list_at(&archive->unsent, 0);
    if (oldest)
        lgn_publication_watch(route_of(oldest), sleeper);
}

static struct lgn_archive_query *query_of(struct lgn_request *request)
{
    return LGN_CONTAINER_OF(request, struct lgn_archive_query, request);
}

static int step_query(struct lgn_request *request)
{
    struct lgn_archive_query *query = query_of(request);
    const int rc = query->call.archive ? lgn_archive_call_step(&query->call) : 0;
    return rc < 0 ? rc : query->conclude(query);
}

static void watch_query(struct lgn_request *request, struct lgn_sleeper *sleeper)
{
    if (query_of(request)->call.archive)
        lgn_archive_call_watch(&query_of(request)->call, sleeper);
}

static void destroy_query(struct lgn_request *request)
{
    lgn_archive_call_end(&query_of(request)->call);
    if (query_of(request)->release)
        query_of(request)->release(query_of(request));
    free(query_of(request));
}

int lgn_archive_query_begin(struct lgn_archive_query *query, struct lgn_archive *archive,
                            const struct lgn_archive_message *message, struct lgn_request **request)
{
    static const struct lgn_request_ops ops = {step_query, watch_query, destroy_query};
    query->request = (struct lgn_request){.ops = &ops, .client = archive->client};
    const int rc = message ? lgn_archive_call_begin(&query->call, archive, *message) : 0;
    if (rc < 0)
        free(query);
    else
        *request = &query->request;
    return rc;
}

void lgn_archive_notify(struct lgn_archive *archive, struct lgn_archive_message message)
{
    char bytes[64];
    message.control_session_id = archive->session_id;
    message.correlation_id = -1;
    const ssize_t length = lgn_archive_encode(&message, bytes, sizeof bytes);
    if (length > 0 && !archive->is_lost && lgn_client_status(archive->client) == 0)
        lgn_offer(archive->requests, bytes, (size_t)length);
}

static void take_response(struct lgn_archive *archive, struct lgn_archive_call *call,
                          const struct lgn_archive_message *response)
{
    const bool is_awaited = call && !call->answered;
    if (response->code == LGN_RESPONSE_OK) {
        if (is_awaited) {
            call->answered = call->is_granted = true;
            call->value = response->relevant_id;
        }
        return;
    }
    if (response->code != LGN_RESPONSE_ERROR && !is_awaited)
        return; /* The end of a listing that was given up. */

    const int code =
        lgn_archive_refusal(archive->is_longeron, response, call ? call->recording_id : -1);
    if (call)
        lgn_archive_call_set_error(call, code);
    if (!is_awaited && response->correlation_id != -1 && archive->options.on_error)
        archive->options.on_error(archive->options.context, response->correlation_id, code,
                                  lgn_errmsg());
}

static void report_signal(const struct lgn_archive *archive,
                          const struct lgn_archive_message *message)
{
    const struct lgn_signal signal = {
        .type = (enum lgn_signal_type)message->signal,
        .request_id = message->correlation_id,
        .recording_id = message->recording_id,
        .subscription_id = message->subscription_id,
        .position = message->position,
    };
    if (archive->options.on_signal)
        archive->options.on_signal(archive->options.context, &signal);
}

static enum lgn_action take_message(void *context, const struct lgn_message *bytes)
{
    struct lgn_archive *archive = context;
    struct lgn_archive_message message;
    if (lgn_archive_decode(&message, bytes->data, bytes->length) < 0 ||
        lgn_archive_is_request((int)message.type))
        return LGN_CONTINUE; /* Other traffic may share the stream. */

    struct lgn_archive_call *call = lgn_map_get(&archive->calls, message.correlation_id);
    if (archive->session_id == -1 && call) {
        archive->session_id = message.control_session_id;
        archive->response_session_id = bytes->session_id;
    }
    if (message.control_session_id != archive->session_id || archive->session_id == -1)
        return LGN_CONTINUE;

    LGN_ASSERT(!call || (call->archive == archive && call->id == message.correlation_id));
    const bool was_awaited = call && !call->answered;
    const bool is_taken = call && call->hear && call->hear(call, &message);
    if (message.type == LGN_ARC_SIGNAL) {
        report_signal(archive, &message);
    } else if (message.type == LGN_ARC_HELLO) {
        archive->is_longeron = true;
        archive->extensions = message.version;
    } else if (message.type == LGN_ARC_RESPONSE && !is_taken) {
        take_response(archive, call, &message);
    }

    /* Stopping at an answer gives the caller its new id before any signal that carries it. */
    return was_awaited && call->answered ? LGN_BREAK : LGN_CONTINUE;
}

void lgn_archive_on_image_gone(void *archive, struct lgn_image *image)
{
    struct lgn_archive *session = archive;
    if (session->session_id != -1 &&
        lgn_image_info(image)->session_id == session->response_session_id)
        session->is_lost = true;
}

/* A client that has lost its driver says so a moment before its images go. */
static int check_session(const struct lgn_archive *archive)
{
    if (!archive->is_lost)
        return lgn_client_status(archive->client);
    return lgn_fail(-ECONNRESET,
                    "the session with the archive at %s has ended: the archive stopped, or the "
                    "session went unpolled for too long; connect again",
                    archive->control_channel);
}

int lgn_archive_poll(struct lgn_archive *archive)
{
    send_waiting(archive);
    const int count = lgn_poll_controlled(archive->responses, take_message, archive, POLL_LIMIT);
    return count == 0 ? check_session(archive) : count;
}

int lgn_archive_drain(struct lgn_archive *archive)
{
    int rc = 1;
    while (rc > 0)
        rc = lgn_archive_poll(archive);
    return rc;
}

int lgn_archive_wait(struct lgn_archive *archive, int64_t timeout_ns)
{
    const int rc = check_session(archive);
    return rc < 0 ? rc : lgn_subscription_wait(archive->responses, timeout_ns);
}

int64_t lgn_archive_id(const struct lgn_archive *archive)
{
    return archive->archive_id;
}

const char *lgn_archive_channel(const struct lgn_archive *archive)
{
    return archive->control_channel;
}

bool lgn_archive_shares_driver(const struct lgn_archive *archive)
{
    if (strncmp(archive->control_channel, "aeron:ipc", strlen("aeron:ipc")) == 0)
        return true;
    /* Two drivers can have archives with one id, so our own session's counter is the better proof.
     * Older archives have none. */
    const bool by_session = archive->protocol >= LGN_ARCHIVE_PROTOCOL;
    const int32_t type = by_session ? LGN_TYPE_CONTROL_SESSION : LGN_TYPE_ARCHIVE_CONTROL_SESSIONS;
    const struct lgn_counters *counters = &lgn_client_cnc(archive->client)->counters;
    for (int32_t id = lgn_counters_next(counters, type, 0); id != LGN_NO_COUNTER;
         id = lgn_counters_next(counters, type, id + 1)) {
        const uint8_t *key = counters->meta[id].key;
        if (lgn_get_i64(key) == archive->archive_id &&
            (!by_session || lgn_get_i64(key + sizeof(int64_t)) == archive->session_id))
            return true;
    }
    return false;
}
