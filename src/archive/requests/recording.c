/* Requests to start, extend and stop recordings, and to replicate them. */
#include "archive/requests/handlers.h"

#include <inttypes.h>

#include "archive/recording/admission.h"
#include "archive/recording/subscriber.h"
#include "archive/recording/supervisor.h"
#include "archive/replay/restriction.h"
#include "wire/uri.h"

int lgn_on_subscribe(struct lgn_recording_subscriptions *subscriptions,
                     struct lgn_control_request *request)
{
    const struct lgn_archive_message *message = request->message;
    struct lgn_uri uri;
    if (lgn_uri_parse(&uri, message->channel) == 0 &&
        lgn_restricted_replays_stop(subscriptions->sessions.replays, message->stream_id,
                                    message->channel, "is being recorded"))
        return LGN_REQUEST_LATER;
    const bool extends =
        message->type == LGN_ARC_EXTEND_RECORDING || message->type == LGN_ARC_OLD_EXTEND_RECORDING;
    const struct lgn_recording_subscription_spec spec = {
        .requester = request->requester,
        .channel = message->channel,
        .stream_id = message->stream_id,
        .remote = message->remote,
        .auto_stop = message->auto_stop,
        .extends = extends,
        .extended_id = extends ? message->recording_id : -1,
    };
    struct lgn_recording_subscription *subscription;
    return lgn_start_recording(subscriptions, &subscription, &spec, &request->error);
}

int lgn_on_unsubscribe(struct lgn_recording_subscription *subscription,
                       const struct lgn_control_request *request)
{
    if (subscription->adding)
        return LGN_REQUEST_LATER; /* The request that started it is answered first. */
    lgn_recording_subscription_finish(subscription);
    return lgn_reply_ok(&request->requester, 0);
}

int lgn_on_stop_recording(struct lgn_archive_catalog *catalog, struct lgn_control_request *request)
{
    const int64_t id = request->message->recording_id;
    if (!lgn_require_entry(catalog, id, &request->error))
        return -ENOENT;
    struct lgn_recording_session *recording = lgn_writing_session(catalog, id);
    return lgn_reply_ok(&request->requester, recording && lgn_stop_recording(recording));
}

int lgn_on_replicate(struct lgn_replications *replications, struct lgn_control_request *request)
{
    struct lgn_control_sessions *sessions = request->requester.sessions;
    const struct lgn_requester requester = {sessions, request->session->id, sessions->next_id++};
    const int rc =
        lgn_replication_start(replications, &requester, request->message, &request->error);
    return rc < 0 ? rc : lgn_reply_ok(&request->requester, requester.correlation_id);
}

int lgn_on_stop_replication(struct lgn_replications *replications,
                            struct lgn_control_request *request)
{
    const int64_t id = request->message->replication_id;
    struct lgn_replication_session *replication = lgn_map_get(&replications->by_id, id);
    if (!replication || replication->stop_wanted)
        return lgn_refuse(request, LGN_ARC_ERROR_UNKNOWN_REPLICATION,
                          "there is no replication %" PRId64 "; it may have ended", id);
    replication->stop_wanted = true;
    return lgn_reply_ok(&request->requester, 0);
}
