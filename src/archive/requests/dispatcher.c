#include "archive/requests/dispatcher.h"

#include "archive/requests/handlers.h"
#include "base/log.h"
#include "wire/uri.h"

/* Of one client in one pass, so that none can keep the others waiting. */
enum { FRAGMENTS_PER_POLL = 32 };

/* One row for each request. It sets one handler, under the name of what that is handed. */
static const struct handler {
    enum lgn_archive_template type;
    enum lgn_wait_scope waits_for;
    int (*tokens)(struct lgn_replay_tokens *, struct lgn_control_request *);
    int (*catalog)(struct lgn_archive_catalog *, struct lgn_control_request *);
    int (*gaps)(struct lgn_archive_gaps *, struct lgn_control_request *);
    int (*replays)(struct lgn_replays *, struct lgn_control_request *);
    int (*streams)(struct lgn_protected_streams *, struct lgn_control_request *);
    int (*subscriptions)(struct lgn_recording_subscriptions *, struct lgn_control_request *);
    int (*standings)(struct lgn_standings *, struct lgn_control_request *);
    int (*replications)(struct lgn_replications *, struct lgn_control_request *);
    int (*pair)(struct lgn_pair *, struct lgn_control_request *);
    int (*promotion)(struct lgn_promotion *, struct lgn_control_request *);
} handlers[] = {
    {LGN_ARC_KEEP_ALIVE, .waits_for = LGN_WAIT_NONE}, /* It has no answer. */
    {LGN_ARC_ARCHIVE_ID, LGN_WAIT_NONE, .catalog = lgn_on_archive_id},

    {LGN_ARC_START_POSITION, LGN_WAIT_NONE, .catalog = lgn_on_position},
    {LGN_ARC_RECORDING_POSITION, LGN_WAIT_RECORDING, .catalog = lgn_on_position},
    {LGN_ARC_STOP_POSITION, LGN_WAIT_RECORDING, .catalog = lgn_on_position},
    {LGN_ARC_MAX_RECORDED_POSITION, LGN_WAIT_RECORDING, .catalog = lgn_on_position},
    {LGN_ARC_DURABLE_POSITION, LGN_WAIT_RECORDING, .catalog = lgn_on_position},
    {LGN_ARC_FIND_LAST, LGN_WAIT_ALL, .catalog = lgn_on_find_last},
    {LGN_ARC_LAST_FORGOTTEN, LGN_WAIT_NONE, .catalog = lgn_on_last_forgotten},
    {LGN_ARC_LIST_RECORDING, LGN_WAIT_RECORDING, .catalog = lgn_on_list_recording},
    {LGN_ARC_LIST_RECORDINGS, LGN_WAIT_ALL, .subscriptions = lgn_on_list},
    {LGN_ARC_LIST_MATCHING, LGN_WAIT_ALL, .subscriptions = lgn_on_list},
    {LGN_ARC_LIST_WITH_PURGED, LGN_WAIT_ALL, .subscriptions = lgn_on_list},
    {LGN_ARC_LIST_SUBSCRIPTIONS, LGN_WAIT_NONE, .subscriptions = lgn_on_list},
    {LGN_ARC_LIST_GAPS, LGN_WAIT_ALL, .gaps = lgn_on_list_gaps},
    {LGN_ARC_SEEK_SINCE, LGN_WAIT_RECORDING, .catalog = lgn_on_seek},
    {LGN_ARC_SEEK_UNTIL, LGN_WAIT_RECORDING, .catalog = lgn_on_seek},
    {LGN_ARC_SEEK_LAST, LGN_WAIT_RECORDING, .catalog = lgn_on_seek},
    {LGN_ARC_SEEK_INTACT, LGN_WAIT_RECORDING, .catalog = lgn_on_seek},
    {LGN_ARC_LIST_ARRIVALS, LGN_WAIT_NONE, .catalog = lgn_on_list_arrivals},
    {LGN_ARC_LIST_ORDER_BOUNDS, LGN_WAIT_NONE, .catalog = lgn_on_list_order_bounds},
    {LGN_ARC_IS_TRIMMED, LGN_WAIT_NONE, .catalog = lgn_on_seek},
    {LGN_ARC_LIST_RUNS, LGN_WAIT_NONE, .catalog = lgn_on_seek},

    {LGN_ARC_OLD_START_RECORDING, LGN_WAIT_STREAM, .standings = lgn_on_start_recording},
    {LGN_ARC_START_RECORDING, LGN_WAIT_STREAM, .standings = lgn_on_start_recording},
    {LGN_ARC_OLD_EXTEND_RECORDING, LGN_WAIT_EXTENSION, .subscriptions = lgn_on_subscribe},
    {LGN_ARC_EXTEND_RECORDING, LGN_WAIT_EXTENSION, .subscriptions = lgn_on_subscribe},
    {LGN_ARC_STOP_CHANNEL, LGN_WAIT_NONE, .standings = lgn_on_stop_channel},
    {LGN_ARC_STOP_SUBSCRIPTION, LGN_WAIT_NONE, .standings = lgn_on_stop_subscription},
    {LGN_ARC_STOP_RECORDING, LGN_WAIT_NONE, .catalog = lgn_on_stop_recording},
    {LGN_ARC_START_STANDING, LGN_WAIT_STREAM, .standings = lgn_on_start_standing},
    {LGN_ARC_STOP_STANDING, LGN_WAIT_NONE, .standings = lgn_on_stop_standing},
    {LGN_ARC_LIST_STANDING, LGN_WAIT_NONE, .standings = lgn_on_list_standing},

    {LGN_ARC_REPLAY, LGN_WAIT_RECORDING, .streams = lgn_on_replay},
    {LGN_ARC_BOUNDED_REPLAY, LGN_WAIT_RECORDING, .streams = lgn_on_replay},
    {LGN_ARC_STOP_REPLAY, LGN_WAIT_NONE, .replays = lgn_on_stop_replay},
    {LGN_ARC_STOP_ALL_REPLAYS, LGN_WAIT_NONE, .replays = lgn_on_stop_all_replays},
    {LGN_ARC_SPARE_REPLAYS, LGN_WAIT_NONE, .replays = lgn_on_spare_replays},
    {LGN_ARC_REPLAY_TOKEN, LGN_WAIT_NONE, .tokens = lgn_on_replay_token},

    {LGN_ARC_TRUNCATE, LGN_WAIT_CHANGE, .replays = lgn_on_maintenance},
    {LGN_ARC_PURGE_RECORDING, LGN_WAIT_CHANGE, .replays = lgn_on_maintenance},
    {LGN_ARC_DETACH_SEGMENTS, LGN_WAIT_CHANGE, .replays = lgn_on_maintenance},
    {LGN_ARC_DELETE_DETACHED, LGN_WAIT_CHANGE, .replays = lgn_on_maintenance},
    {LGN_ARC_PURGE_SEGMENTS, LGN_WAIT_CHANGE, .replays = lgn_on_maintenance},
    {LGN_ARC_ATTACH_SEGMENTS, LGN_WAIT_CHANGE, .replays = lgn_on_maintenance},
    {LGN_ARC_MIGRATE_SEGMENTS, LGN_WAIT_CHANGE, .replays = lgn_on_maintenance},
    {LGN_ARC_UPDATE_CHANNEL, LGN_WAIT_NONE, .catalog = lgn_on_update_channel},

    {LGN_ARC_OLD_REPLICATE, LGN_WAIT_DESTINATION, .replications = lgn_on_replicate},
    {LGN_ARC_TAGGED_REPLICATE, LGN_WAIT_DESTINATION, .replications = lgn_on_replicate},
    {LGN_ARC_REPLICATE, LGN_WAIT_DESTINATION, .replications = lgn_on_replicate},
    {LGN_ARC_STOP_REPLICATION, LGN_WAIT_NONE, .replications = lgn_on_stop_replication},

    {LGN_ARC_FOLLOW, LGN_WAIT_NONE, .pair = lgn_on_follow},
    {LGN_ARC_TO_SOURCE, LGN_WAIT_NONE, .pair = lgn_on_to_source},
    {LGN_ARC_REPLICATED_POSITION, LGN_WAIT_NONE, .pair = lgn_on_replicated_position},
    {LGN_ARC_GET_ROLE, LGN_WAIT_NONE, .pair = lgn_on_get_role},
    {LGN_ARC_DROP_STANDBY, LGN_WAIT_NONE, .pair = lgn_on_drop_standby},
    {LGN_ARC_PROMOTE, LGN_WAIT_NONE, .promotion = lgn_promotion_begin},
};

static bool is_change(const struct handler *row)
{
    return row->replications || row->replays == lgn_on_maintenance ||
           (row->standings && row->type != LGN_ARC_LIST_STANDING) ||
           row->subscriptions == lgn_on_subscribe || row->type == LGN_ARC_STOP_RECORDING ||
           row->type == LGN_ARC_UPDATE_CHANNEL || row->type == LGN_ARC_DROP_STANDBY;
}

static int handle(struct lgn_dispatcher *dispatcher, struct lgn_control_request *request)
{
    const struct handler *row = handlers, *end = handlers + LGN_COUNT_OF(handlers);
    while (row < end && row->type != request->message->type)
        row++;
    if (row == end)
        return lgn_fail(-ENOTSUP, "this archive does not serve %s",
                        lgn_archive_template_name((int)request->message->type));
    const int admitted = is_change(row) ? lgn_pair_admit_change(dispatcher->pair, request) : 0;
    if (admitted != 0)
        return admitted;
    if (lgn_ordering_must_wait(&dispatcher->ordering, request, row->waits_for))
        return LGN_REQUEST_LATER;
    if (row->tokens)
        return row->tokens(dispatcher->tokens, request);
    if (row->catalog)
        return row->catalog(dispatcher->catalog, request);
    if (row->gaps)
        return row->gaps(dispatcher->gaps, request);
    if (row->replays)
        return row->replays(dispatcher->replays, request);
    if (row->streams)
        return row->streams(dispatcher->streams, request);
    if (row->subscriptions)
        return row->subscriptions(dispatcher->subscriptions, request);
    if (row->standings)
        return row->standings(dispatcher->standings, request);
    if (row->pair)
        return row->pair(dispatcher->pair, request);
    if (row->promotion)
        return row->promotion(dispatcher->promotion, request);
    return row->replications ? row->replications(dispatcher->replications, request) : 0;
}

struct origin {
    struct lgn_dispatcher *dispatcher;
    const struct lgn_image_info *image;
};

/* The texts name no ids, so that a flood of them is one entry in the error log. */
static struct lgn_control_session *own_session(const struct origin *origin,
                                               const struct lgn_archive_message *message)
{
    struct lgn_control_session *session =
        lgn_session_find(origin->dispatcher->sessions, message->control_session_id);
    if (session && session->image_id == origin->image->correlation_id)
        return session;
    if (session)
        lgn_archive_warn(origin->dispatcher->archive,
                         "dropped a request (%s) that named another client's session",
                         lgn_archive_template_name((int)message->type));
    else if (message->type != LGN_ARC_CLOSE_SESSION)
        lgn_archive_warn(origin->dispatcher->archive,
                         "dropped a request (%s) that named no open session",
                         lgn_archive_template_name((int)message->type));
    return NULL;
}

static struct lgn_control_request request_of(const struct origin *origin,
                                             struct lgn_control_session *session,
                                             const struct lgn_archive_message *message)
{
    return (struct lgn_control_request){
        .session = session,
        .message = message,
        .image_id = origin->image->correlation_id,
        .requester = {session->sessions, session->id, message->correlation_id},
        .error = LGN_ARC_ERROR_GENERIC,
    };
}

static void refuse(const struct lgn_control_request *request)
{
    if (request->error == LGN_ARC_ERROR_UNAUTHORISED_ACTION)
        lgn_audit_refusal(&request->session->sessions->audit, &request->session->identity,
                          lgn_archive_template_name((int)request->message->type), lgn_errmsg());
    lgn_reply_error(&request->requester, request->error);
}

static enum lgn_action run_handler(struct lgn_dispatcher *dispatcher,
                                   struct lgn_control_request *request)
{
    LGN_ASSERT(request->session->state == LGN_SESSION_ACTIVE);
    const int rc =
        lgn_ordering_conclude(&dispatcher->ordering, request, handle(dispatcher, request));
    if (rc < 0)
        refuse(request);
    return rc == LGN_REQUEST_LATER ? LGN_ABORT : LGN_CONTINUE;
}

/* The token stands for the session, and was authorised when it was issued. */
static enum lgn_action take_token_request(const struct origin *origin,
                                          const struct lgn_archive_message *message)
{
    struct lgn_control_session *session =
        lgn_replay_token_session(origin->dispatcher->tokens, message);
    if (!session) {
        lgn_archive_warn(origin->dispatcher->archive,
                         "dropped a replay request with a wrong or expired token");
        return LGN_CONTINUE;
    }
    struct lgn_control_request request = request_of(origin, session, message);
    return run_handler(origin->dispatcher, &request);
}

static enum lgn_action take_session_request(const struct origin *origin,
                                            const struct lgn_archive_message *message)
{
    struct lgn_control_session *session = own_session(origin, message);
    if (!session)
        return LGN_CONTINUE;
    if (message->type == LGN_ARC_CLOSE_SESSION) {
        lgn_session_end(session);
    } else if (message->type == LGN_ARC_CHALLENGE_RESPONSE) {
        lgn_session_take_challenge_response(session, message);
    } else if (lgn_session_activate(session)) {
        struct lgn_control_request request = request_of(origin, session, message);
        if (lgn_login_authorise(session->identity.login, (int)message->type) == 0)
            return run_handler(origin->dispatcher, &request);
        lgn_archive_warn(origin->dispatcher->archive, "%s", lgn_errmsg());
        request.error = LGN_ARC_ERROR_UNAUTHORISED_ACTION;
        refuse(&request);
    }
    return LGN_CONTINUE;
}

static void refuse_malformed(const struct origin *origin, const struct lgn_archive_message *message)
{
    lgn_archive_report(origin->dispatcher->archive, "refused a malformed %s",
                       lgn_archive_template_name((int)message->type));
    struct lgn_control_session *session =
        lgn_session_find(origin->dispatcher->sessions, message->control_session_id);
    if (session && session->image_id == origin->image->correlation_id &&
        lgn_session_activate(session)) {
        const struct lgn_control_request request = request_of(origin, session, message);
        lgn_reply_error(&request.requester, LGN_ARC_ERROR_GENERIC);
    }
}

static void log_request(const struct origin *origin, const struct lgn_archive_message *message)
{
    char text[LGN_ERROR_TEXT_MAX];
    if (lgn_log_is_on(LGN_LOG_DEBUG) && message->type != LGN_ARC_TO_SOURCE)
        lgn_log(LGN_LOG_DEBUG, "archive: %s sent %s", origin->image->source,
                lgn_archive_describe_message(message, text, sizeof text));
}

static enum lgn_action on_message(void *context, const struct lgn_message *received)
{
    const struct origin *origin = context;
    struct lgn_archive_message message;
    const int rc = lgn_archive_decode(&message, received->data, received->length);
    if (rc == -EBADMSG)
        refuse_malformed(origin, &message);
    else if (rc == -EPROTO)
        lgn_archive_report(origin->dispatcher->archive,
                           "dropped a control message that is not an archive's; "
                           "keep other traffic off the control stream");
    if (rc < 0 || !lgn_archive_is_request((int)message.type))
        return LGN_CONTINUE;
    /* While it closes, only what concerns the standby's last frames is still served. */
    if (origin->dispatcher->archive->closing && message.type != LGN_ARC_TO_SOURCE &&
        message.type != LGN_ARC_REPLICATED_POSITION)
        return LGN_ABORT;

    if (!lgn_ordering_holds(&origin->dispatcher->ordering, origin->image->correlation_id))
        log_request(origin, &message);
    if (message.type == LGN_ARC_CONNECT || message.type == LGN_ARC_OLD_CONNECT) {
        if (lgn_session_open(origin->dispatcher->sessions, &message, origin->image) < 0)
            lgn_archive_report(origin->dispatcher->archive, "dropped a connect request: %s",
                               lgn_errmsg());
        return LGN_CONTINUE;
    }
    const enum lgn_action action = lgn_replay_token_is_presented(&message)
                                       ? take_token_request(origin, &message)
                                       : take_session_request(origin, &message);
    if (action != LGN_ABORT)
        lgn_ordering_forget(&origin->dispatcher->ordering, origin->image->correlation_id);
    return action;
}

int lgn_dispatcher_poll(struct lgn_dispatcher *dispatcher)
{
    int work = 0;
    for (int i = 0; i < LGN_CONTROL_CHANNELS; i++) {
        struct lgn_subscription *subscription = dispatcher->controls[i];
        struct lgn_image *image = NULL;
        while (subscription && (image = lgn_next_image(subscription, image))) {
            struct origin origin = {dispatcher, lgn_image_info(image)};
            work += lgn_image_poll_controlled(image, on_message, &origin, FRAGMENTS_PER_POLL,
                                              INT64_MAX) > 0;
        }
    }
    return work;
}

void lgn_dispatcher_watch(struct lgn_dispatcher *dispatcher, struct lgn_sleeper *sleeper)
{
    for (int i = 0; i < LGN_CONTROL_CHANNELS; i++)
        if (dispatcher->controls[i])
            lgn_subscription_watch(dispatcher->controls[i], sleeper);
    if (dispatcher->ordering.held.count > 0)
        lgn_sleeper_keep_polling(sleeper);
}

static void on_image_unavailable(void *context, struct lgn_image *image)
{
    struct lgn_dispatcher *dispatcher = context;
    lgn_ordering_forget(&dispatcher->ordering, lgn_image_info(image)->correlation_id);
    lgn_control_sessions_end_image(dispatcher->sessions, lgn_image_info(image)->correlation_id);
}

int lgn_dispatcher_add(struct lgn_dispatcher *dispatcher, enum lgn_control_channel channel,
                       struct lgn_request **request)
{
    const struct lgn_archive_config *config = &dispatcher->archive->config;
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
        dispatcher->archive->client, text,
        (int32_t)(local ? config->local_control_stream_id : config->control_stream_id),
        LGN_SUBSCRIPTION_OPTIONS(.context = dispatcher,
                                 .on_image_unavailable = on_image_unavailable),
        &dispatcher->controls[channel], request);
}
