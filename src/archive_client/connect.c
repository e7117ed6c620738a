/* Opens and closes a control session. Opening subscribes, publishes, logs in and asks for the
 * archive's id.
 *
 * Invariant: the request owns the session until it succeeds, and a failure leaves nothing open.
 * Thread: the caller's.
 */
#include "archive_client/connect.h"

#include <stdlib.h>

#include "archive_client/session/channels.h"
#include "base/text.h"

struct connecting {
    struct lgn_request request;
    /* Returns -EINPROGRESS, a failure, or 0 having set the next stage, which is NULL at the end. */
    int (*stage)(struct connecting *connecting);
    struct lgn_archive *archive, **result;
    int64_t deadline_ns;

    struct lgn_pending_subscription subscribing;
    struct lgn_request *adding;
    struct lgn_archive_call call;
    char reply_to[LGN_URI_MAX + 1], client_info[256];
    char *secret; /* The credentials, and then the answer to any challenge. */
    size_t secret_length;
    bool is_challenged;
};

static int keep_secret(struct connecting *connecting, struct lgn_bytes secret)
{
    if (connecting->secret)
        explicit_bzero(connecting->secret, connecting->secret_length);
    free(connecting->secret);
    connecting->secret = NULL;
    connecting->secret_length = 0;
    if (secret.length == 0)
        return 0;
    connecting->secret = malloc(secret.length);
    if (!connecting->secret)
        return lgn_fail_no_memory();
    memcpy(connecting->secret, secret.data, secret.length);
    connecting->secret_length = secret.length;
    return 0;
}

static int answer_challenge(struct connecting *connecting, struct lgn_span challenge)
{
    const struct lgn_archive_options *options = &connecting->archive->options;
    if (!options->on_challenge)
        return lgn_fail(-EACCES, "the archive answered the credentials with a challenge; set "
                                 "on_challenge, or use other credentials");
    const struct lgn_bytes asked = {challenge.bytes, challenge.length};
    return keep_secret(connecting, options->on_challenge(options->context, asked));
}

static bool hear_login(struct lgn_archive_call *call, const struct lgn_archive_message *message)
{
    struct connecting *connecting = LGN_CONTAINER_OF(call, struct connecting, call);
    if (message->type == LGN_ARC_RESPONSE)
        call->archive->protocol = message->version;
    if (message->type != LGN_ARC_CHALLENGE || call->answered)
        return false;
    const int rc = answer_challenge(connecting, message->credentials);
    if (rc < 0)
        lgn_archive_call_set_error(call, rc);
    call->answered = connecting->is_challenged = true;
    return true;
}

static int send_next(struct connecting *connecting, enum lgn_archive_template type)
{
    struct lgn_archive *archive = connecting->archive;
    lgn_archive_call_end(&connecting->call);
    connecting->is_challenged = false;
    return lgn_archive_call_begin(
        &connecting->call, archive,
        (struct lgn_archive_message){
            .type = type,
            .stream_id = archive->options.response_stream_id,
            .version = LGN_ARCHIVE_PROTOCOL,
            .channel = lgn_span_of(connecting->reply_to),
            .credentials = {connecting->secret, connecting->secret_length},
            .client_info = lgn_span_of(connecting->client_info),
        });
}

static int await_archive_id(struct connecting *connecting)
{
    const int rc = lgn_archive_call_step(&connecting->call);
    if (rc < 0)
        return rc;
    connecting->archive->archive_id = connecting->call.value;
    connecting->stage = NULL;
    return 0;
}

static int await_login(struct connecting *connecting)
{
    const int rc = lgn_archive_call_step(&connecting->call);
    if (rc < 0)
        return rc;
    if (connecting->is_challenged)
        return send_next(connecting, LGN_ARC_CHALLENGE_RESPONSE);
    if (connecting->archive->protocol >= LGN_ARCHIVE_PROTOCOL_WITH_ID) {
        connecting->stage = await_archive_id;
        return send_next(connecting, LGN_ARC_ARCHIVE_ID);
    }
    /* The archive repeats its welcome until it gets some request. */
    lgn_archive_notify(connecting->archive,
                       (struct lgn_archive_message){.type = LGN_ARC_KEEP_ALIVE});
    connecting->stage = NULL;
    return 0;
}

static int await_publication(struct connecting *connecting)
{
    const int rc = lgn_request_poll_in_place(&connecting->adding);
    if (rc < 0)
        return rc;
    connecting->stage = await_login;
    return send_next(connecting, LGN_ARC_CONNECT);
}

static int await_subscription(struct connecting *connecting)
{
    struct lgn_archive *archive = connecting->archive;
    const int rc = lgn_pending_subscription_step(&connecting->subscribing, connecting->reply_to);
    if (rc < 0)
        return rc;
    archive->responses = connecting->subscribing.subscription;
    connecting->subscribing.subscription = NULL;
    connecting->stage = await_publication;
    return lgn_archive_add_request_publication(
        archive, lgn_uri_is_response_mode(&connecting->subscribing.uri) ? archive->responses : NULL,
        &archive->requests, &connecting->adding);
}

static int fail_timed_out(const struct connecting *connecting)
{
    const struct lgn_archive *archive = connecting->archive;
    const double seconds = (double)archive->options.timeout_ns / LGN_SECOND;
    if (!archive->requests)
        return lgn_fail(-ETIMEDOUT,
                        "the media driver did not open the channels to the archive within %g s; "
                        "check that it is not stalled",
                        seconds);
    if (archive->session_id == -1 && !lgn_publication_is_connected(archive->requests)) {
        const bool is_udp = strncmp(archive->control_channel, "aeron:udp", 9) == 0;
        return lgn_fail(-ECONNREFUSED, "no archive listens on %s, stream %d; %s",
                        archive->control_channel, archive->options.control_stream_id,
                        is_udp ? "check the address, and that its server was started with "
                                 "--control-channel (aeron.archive.control.channel), without "
                                 "which it takes no requests over UDP"
                               : "start one with `longeron serve`, or check its address");
    }
    return lgn_fail(-ETIMEDOUT,
                    "the archive at %s did not answer within %g s; check that it runs and can "
                    "send to %s",
                    archive->control_channel, seconds, connecting->reply_to);
}

static int step_connect(struct lgn_request *request)
{
    struct connecting *connecting = LGN_CONTAINER_OF(request, struct connecting, request);
    int rc = 0;
    while (rc >= 0 && connecting->stage)
        rc = connecting->stage(connecting);
    if (rc == -ETIMEDOUT || (rc == -EINPROGRESS && lgn_monotonic_ns() >= connecting->deadline_ns))
        return fail_timed_out(connecting);
    if (rc < 0)
        return rc;
    LGN_ASSERT(connecting->archive->requests && connecting->archive->responses);
    *connecting->result = connecting->archive;
    connecting->archive = NULL;
    return 0;
}

static void watch_connect(struct lgn_request *request, struct lgn_sleeper *sleeper)
{
    const struct connecting *connecting = LGN_CONTAINER_OF(request, struct connecting, request);
    if (connecting->call.archive)
        lgn_archive_call_watch(&connecting->call, sleeper);
    lgn_sleeper_keep_polling(sleeper); /* The next stage may wait for something else. */
}

static void destroy_connect(struct lgn_request *request)
{
    struct connecting *connecting = LGN_CONTAINER_OF(request, struct connecting, request);
    lgn_archive_call_end(&connecting->call);
    lgn_request_cancel(connecting->adding);
    lgn_pending_subscription_close(&connecting->subscribing);
    lgn_archive_close(connecting->archive);
    keep_secret(connecting, (struct lgn_bytes){0});
    free(connecting);
}

static const struct lgn_request_ops connect_ops = {step_connect, watch_connect, destroy_connect};

static const char *or_default(const char *text, const char *fallback)
{
    return text && text[0] ? text : fallback;
}

static int choose_channels(struct lgn_archive *archive, const struct lgn_archive_options *given)
{
    struct lgn_uri control;
    int rc = lgn_uri_parse(&control, lgn_span_of(given->control_channel));
    if (rc >= 0)
        rc = lgn_uri_format(&control, archive->control_channel);
    if (rc < 0)
        return rc;

    const char *ipc = control.media == LGN_MEDIA_IPC ? "aeron:ipc" : NULL;
    const char *channel = or_default(given->response_channel, ipc);
    if (!channel)
        return lgn_channel_facing(archive->response_channel, &control);
    struct lgn_uri response;
    rc = lgn_uri_parse(&response, lgn_span_of(channel));
    return rc < 0 ? rc : lgn_uri_format(&response, archive->response_channel);
}

static int take_options(struct connecting *connecting, const struct lgn_archive_options *options)
{
    struct lgn_archive_options given = *options;
    int rc = choose_channels(connecting->archive, &given);
    if (rc >= 0)
        rc = keep_secret(connecting, given.credentials);
    if (rc < 0)
        return rc;

    lgn_format(connecting->client_info, sizeof connecting->client_info,
               "name=%.100s version=" LGN_VERSION " " LGN_ARCHIVE_CLIENT_MARK "%s",
               or_default(given.name, ""),
               given.flags & LGN_ARCHIVE_REPLICATED_ONLY ? LGN_ARCHIVE_REPLICATED_MARK : "");
    given.control_channel = given.response_channel = given.name = NULL;
    given.credentials = (struct lgn_bytes){0};
    if (given.control_stream_id == 0)
        given.control_stream_id = LGN_DEFAULT_CONTROL_STREAM;
    if (given.response_stream_id == 0)
        given.response_stream_id = LGN_DEFAULT_RESPONSE_STREAM;
    connecting->archive->options = given;
    connecting->deadline_ns = lgn_add_saturating(lgn_monotonic_ns(), given.timeout_ns);
    return 0;
}

int lgn_archive_connect_one(struct lgn_client *client, const struct lgn_archive_options *options,
                            struct lgn_archive **archive, struct lgn_request **request)
{
    struct connecting *connecting = calloc(1, sizeof *connecting);
    struct lgn_archive *session = calloc(1, sizeof *session);
    if (!connecting || !session) {
        free(connecting);
        free(session);
        return lgn_fail_no_memory();
    }
    session->client = client;
    session->session_id = session->archive_id = -1;
    connecting->request = (struct lgn_request){.ops = &connect_ops, .client = client};
    connecting->stage = await_subscription;
    connecting->archive = session;
    connecting->result = archive;
    connecting->call.hear = hear_login;

    int rc = take_options(connecting, options);
    if (rc >= 0)
        rc = lgn_pending_subscription_open(
            &connecting->subscribing, client, session->response_channel,
            session->options.response_stream_id,
            LGN_SUBSCRIPTION_OPTIONS(.context = session,
                                     .on_image_unavailable = lgn_archive_on_image_gone));
    if (rc < 0) {
        destroy_connect(&connecting->request);
        return rc;
    }
    *request = &connecting->request;
    return 0;
}

void lgn_archive_close(struct lgn_archive *archive)
{
    if (!archive)
        return;
    while (archive->replays.count > 0)
        lgn_replay_close(archive->replays.items[archive->replays.count - 1]);
    while (archive->recordings.count > 0)
        lgn_recording_close(archive->recordings.items[archive->recordings.count - 1]);
    if (archive->session_id != -1)
        lgn_archive_notify(archive, (struct lgn_archive_message){.type = LGN_ARC_CLOSE_SESSION});
    lgn_publication_close(archive->requests);
    lgn_subscription_close(archive->responses);
    lgn_list_free(&archive->replays);
    lgn_list_free(&archive->recordings);
    lgn_list_free(&archive->unsent);
    lgn_map_free(&archive->calls);
    free(archive);
}
