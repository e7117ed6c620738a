#include "system/archive/bare_session.h"

struct arrival {
    struct bare_session *session;
    struct lgn_archive_message message;
    bool has_come;
};

static void on_message(void *context, const struct lgn_message *raw)
{
    struct arrival *arrival = context;
    struct bare_session *session = arrival->session;
    assert_true(raw->length <= sizeof session->bytes);
    memcpy(session->bytes, raw->data, raw->length);
    assert_ok(lgn_archive_decode(&arrival->message, session->bytes, raw->length));
    arrival->has_come = arrival->message.type != LGN_ARC_PING &&
                        arrival->message.correlation_id != session->connect_id;
}

struct lgn_archive_message bare_receive(struct bare_session *session)
{
    struct arrival arrival = {.session = session};
    const int64_t deadline_ns = lgn_monotonic_ns() + TEST_TIMEOUT_NS;
    while (!arrival.has_come) {
        assert_ok(lgn_subscription_wait(session->responses, deadline_ns - lgn_monotonic_ns()));
        assert_ok(lgn_poll(session->responses, on_message, &arrival, 1));
    }
    return arrival.message;
}

int64_t bare_send(struct bare_session *session, struct lgn_archive_message request)
{
    uint8_t bytes[8192];
    if (request.control_session_id == 0)
        request.control_session_id = session->id;
    if (request.correlation_id == 0)
        request.correlation_id = ++session->last_correlation_id;
    const ssize_t length = lgn_archive_encode(&request, bytes, sizeof bytes);
    assert_ok(length);
    assert_eventually(lgn_offer(session->requests, bytes, length) > 0);
    return request.correlation_id;
}

struct lgn_archive_message bare_try_connect(struct bare_session *session, struct rig *rig,
                                            struct lgn_archive_message request)
{
    *session = (struct bare_session){.connect_id = INT64_MIN};
    request.stream_id = rig_new_stream();
    request.channel = lgn_span_of("aeron:ipc");
    session->requests =
        rig_publication(rig, RIG_IPC, (int32_t)rig->server.config.local_control_stream_id);
    assert_ok(lgn_add_subscription(rig->client, "aeron:ipc", request.stream_id, NULL,
                                   &session->responses));
    const int64_t connect_id = bare_send(session, request);
    const struct lgn_archive_message answer = bare_receive(session);
    assert_int_equal(answer.correlation_id, connect_id);
    session->connect_id = connect_id;
    session->id = answer.control_session_id;
    return answer;
}

void bare_connect(struct bare_session *session, struct rig *rig)
{
    const struct lgn_archive_message answer =
        bare_try_connect(session, rig, BARE(CONNECT, .version = LGN_ARCHIVE_PROTOCOL));
    assert_int_equal(answer.code, LGN_RESPONSE_OK);
}

static struct lgn_archive_message exchange(struct bare_session *session,
                                           struct lgn_archive_message request)
{
    const int64_t correlation_id = bare_send(session, request);
    const struct lgn_archive_message answer = bare_receive(session);
    assert_int_equal(answer.type, LGN_ARC_RESPONSE);
    assert_int_equal(answer.correlation_id, correlation_id);
    return answer;
}

int64_t bare_ask(struct bare_session *session, struct lgn_archive_message request)
{
    const struct lgn_archive_message answer = exchange(session, request);
    if (answer.code != LGN_RESPONSE_OK)
        fail_msg("refused with code %d: %.*s", answer.code, LGN_SPAN_ARGS(answer.text));
    return answer.relevant_id;
}

struct lgn_archive_message bare_refused(struct bare_session *session,
                                        struct lgn_archive_message request,
                                        enum lgn_archive_error error)
{
    const struct lgn_archive_message answer = exchange(session, request);
    assert_int_equal(answer.code, LGN_RESPONSE_ERROR);
    assert_int_equal(answer.relevant_id, error);
    assert_true(answer.text.length > 0);
    return answer;
}

struct lgn_archive_message bare_replay(int64_t recording_id)
{
    return BARE(REPLAY, .recording_id = recording_id, .position = -1, .length = -1,
                .stream_id = rig_new_stream(), .file_io_max_length = -1, .replay_token = -1,
                .channel = lgn_span_of("aeron:ipc"));
}
