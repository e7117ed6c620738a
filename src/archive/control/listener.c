#include "archive/control/listener.h"

#include "archive/control/handlers.h"
#include "archive/control/settling.h"
#include "archive/control/token.h"
#include "archive/server.h"
#include "base/log.h"
#include "wire/uri.h"

/* Of one client in one pass, so that none can keep the others waiting. */
enum { FRAGMENTS_PER_POLL = 32 };

struct origin {
    struct lgn_archive_server *server;
    const struct lgn_image_info *image;
};

/* The texts name no ids, so that a flood of strays is one entry in the error log. */
static struct lgn_control_session *own_session(const struct origin *origin,
                                               const struct lgn_archive_message *request)
{
    struct lgn_control_session *session =
        lgn_session_find(origin->server, request->control_session_id);
    if (session && session->image_id == origin->image->correlation_id)
        return session;
    if (session)
        lgn_server_warn(origin->server,
                        "dropped a request (%s) that named another client's session",
                        lgn_archive_template_name((int)request->type));
    else if (request->type != LGN_ARC_CLOSE_SESSION)
        lgn_server_warn(origin->server, "dropped a request (%s) that named no open session",
                        lgn_archive_template_name((int)request->type));
    return NULL;
}

static struct lgn_call call_of(const struct origin *origin, struct lgn_control_session *session,
                               const struct lgn_archive_message *request)
{
    return (struct lgn_call){
        .server = origin->server,
        .session = session,
        .request = request,
        .image_id = origin->image->correlation_id,
        .requester = {origin->server, session->id, request->correlation_id},
        .error = LGN_ARC_ERROR_GENERIC,
    };
}

static void refuse(const struct lgn_call *call)
{
    if (call->error == LGN_ARC_ERROR_UNAUTHORISED_ACTION)
        lgn_audit_refusal(call->server, call->session,
                          lgn_archive_template_name((int)call->request->type), lgn_errmsg());
    lgn_reply_error(&call->requester, call->error);
}

static enum lgn_action run_handler(struct lgn_call *call)
{
    const int rc = lgn_settling_run(call, lgn_handler_for(call->request->type));
    if (rc < 0)
        refuse(call);
    return rc == LGN_CALL_LATER ? LGN_ABORT : LGN_CONTINUE;
}

/* The token stands for the session, and was authorised when it was issued. */
static enum lgn_action take_token_request(const struct origin *origin,
                                          const struct lgn_archive_message *request)
{
    struct lgn_control_session *session = lgn_token_session(origin->server, request);
    if (!session) {
        lgn_server_warn(origin->server, "dropped a replay request with a wrong or expired token");
        return LGN_CONTINUE;
    }
    struct lgn_call call = call_of(origin, session, request);
    return run_handler(&call);
}

static enum lgn_action take_session_request(const struct origin *origin,
                                            const struct lgn_archive_message *request)
{
    struct lgn_control_session *session = own_session(origin, request);
    if (!session)
        return LGN_CONTINUE;
    if (request->type == LGN_ARC_CLOSE_SESSION) {
        lgn_session_end(session);
    } else if (request->type == LGN_ARC_CHALLENGE_RESPONSE) {
        lgn_session_take_challenge_response(session, request);
    } else if (lgn_session_activate(session)) {
        struct lgn_call call = call_of(origin, session, request);
        if (lgn_login_authorise(session->login, (int)request->type) == 0)
            return run_handler(&call);
        lgn_server_warn(origin->server, "%s", lgn_errmsg());
        call.error = LGN_ARC_ERROR_UNAUTHORISED_ACTION;
        refuse(&call);
    }
    return LGN_CONTINUE;
}

static void refuse_malformed(const struct origin *origin, const struct lgn_archive_message *request)
{
    lgn_server_report(origin->server, "refused a malformed %s",
                      lgn_archive_template_name((int)request->type));
    struct lgn_control_session *session =
        lgn_session_find(origin->server, request->control_session_id);
    if (session && session->image_id == origin->image->correlation_id &&
        lgn_session_activate(session)) {
        const struct lgn_call call = call_of(origin, session, request);
        lgn_reply_error(&call.requester, LGN_ARC_ERROR_GENERIC);
    }
}

static void log_request(const struct origin *origin, const struct lgn_archive_message *request)
{
    char text[LGN_ERROR_TEXT_MAX];
    if (lgn_log_is_on(LGN_LOG_DEBUG))
        lgn_log(LGN_LOG_DEBUG, "archive: %s sent %s", origin->image->source,
                lgn_archive_describe_message(request, text, sizeof text));
}

static enum lgn_action on_message(void *context, const struct lgn_message *message)
{
    const struct origin *origin = context;
    struct lgn_archive_message request;
    const int rc = lgn_archive_decode(&request, message->data, message->length);
    if (rc == -EBADMSG)
        refuse_malformed(origin, &request);
    else if (rc == -EPROTO)
        lgn_server_report(origin->server, "dropped a control message that is not an archive's; "
                                          "keep other traffic off the control stream");
    if (rc < 0 || !lgn_archive_is_request((int)request.type))
        return LGN_CONTINUE;

    if (!lgn_settling_holds(origin->server, origin->image->correlation_id))
        log_request(origin, &request);
    if (request.type == LGN_ARC_CONNECT || request.type == LGN_ARC_OLD_CONNECT) {
        if (lgn_session_open(origin->server, &request, origin->image) < 0)
            lgn_server_report(origin->server, "dropped a connect request: %s", lgn_errmsg());
        return LGN_CONTINUE;
    }
    const enum lgn_action action = lgn_token_is_presented(&request)
                                       ? take_token_request(origin, &request)
                                       : take_session_request(origin, &request);
    if (action != LGN_ABORT)
        lgn_settling_forget(origin->server, origin->image->correlation_id);
    return action;
}

int lgn_listener_poll(struct lgn_archive_server *server)
{
    int work = 0;
    for (int i = 0; i < LGN_CONTROL_CHANNELS; i++) {
        struct lgn_subscription *subscription = server->listener.subscriptions[i];
        struct lgn_image *image = NULL;
        while (subscription && (image = lgn_next_image(subscription, image))) {
            struct origin origin = {server, lgn_image_info(image)};
            work += lgn_image_poll_controlled(image, on_message, &origin, FRAGMENTS_PER_POLL,
                                              INT64_MAX) > 0;
        }
    }
    return work;
}

void lgn_listener_watch(struct lgn_archive_server *server, struct lgn_sleeper *sleeper)
{
    for (int i = 0; i < LGN_CONTROL_CHANNELS; i++)
        if (server->listener.subscriptions[i])
            lgn_subscription_watch(server->listener.subscriptions[i], sleeper);
    if (server->listener.held.count > 0)
        lgn_sleeper_keep_polling(sleeper);
}

static void on_image_unavailable(void *context, struct lgn_image *image)
{
    lgn_settling_forget(context, lgn_image_info(image)->correlation_id);
    lgn_sessions_end_image(context, lgn_image_info(image)->correlation_id);
}

int lgn_listener_add(struct lgn_archive_server *server, enum lgn_control_channel channel,
                     struct lgn_request **request)
{
    const struct lgn_archive_config *config = &server->config;
    const bool local = channel == LGN_CONTROL_LOCAL;
    struct lgn_uri uri;
    char text[LGN_URI_MAX + 1];
    int rc = lgn_uri_parse(
        &uri, lgn_span_of(local ? config->local_control_channel : config->control_channel));
    if (rc == 0 && !local)
        rc = lgn_uri_set(&uri, "sparse", config->control_sparse ? "true" : "false");
    if (rc < 0 || (rc = lgn_uri_format(&uri, text)) < 0)
        return rc;
    return lgn_add_subscription_async(
        server->client, text,
        (int32_t)(local ? config->local_control_stream_id : config->control_stream_id),
        LGN_SUBSCRIPTION_OPTIONS(.context = server, .on_image_unavailable = on_image_unavailable),
        &server->listener.subscriptions[channel], request);
}
