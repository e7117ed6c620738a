/* Requests about standing recordings, and the stock requests that meet one. */
#include "archive/requests/handlers.h"

#include <inttypes.h>
#include <stdlib.h>

#include "archive/recording/admission.h"

static int definition_of(struct lgn_standing_definition *definition,
                         const struct lgn_archive_message *message)
{
    return lgn_standing_definition_init(definition, message->channel, message->stream_id,
                                        message->remote);
}

int lgn_on_start_standing(struct lgn_standings *standings, struct lgn_control_request *request)
{
    struct lgn_standing_definition definition;
    const int rc = definition_of(&definition, request->message);
    return rc < 0 ? rc : lgn_standings_add(standings, &definition, request);
}

int lgn_on_stop_standing(struct lgn_standings *standings, struct lgn_control_request *request)
{
    const struct lgn_archive_message *message = request->message;
    struct lgn_standing_definition definition;
    const int rc = definition_of(&definition, message);
    if (rc < 0)
        return rc;
    struct lgn_standing *standing = lgn_standing_find(standings, definition.key);
    lgn_standing_definition_free(&definition);
    if (!standing || standing->is_retired)
        return lgn_refuse(request, LGN_ARC_ERROR_UNKNOWN_SUBSCRIPTION,
                          "stream %" PRId32 " of %.*s has no standing recording",
                          message->stream_id, LGN_SPAN_ARGS(message->channel));
    return lgn_standings_remove(standings, standing, request);
}

/* ---- Listing ---- */

struct listing {
    struct lgn_listing base;
    const struct lgn_standings *standings;
    struct lgn_requester requester;
    int64_t next_serial;
};

static bool advance(struct lgn_control_session *session)
{
    struct listing *listing = LGN_CONTAINER_OF(session->listing, struct listing, base);
    struct lgn_standing *standing;
    LGN_LIST_EACH (standing, &listing->standings->list)
        if (standing->serial >= listing->next_serial && !standing->is_leaving &&
            (standing->name || standing->is_asked))
            break;
    if (!standing) {
        lgn_reply_code(&listing->requester, LGN_RESPONSE_SUBSCRIPTION_UNKNOWN, 0);
        return false;
    }
    listing->next_serial = standing->serial + 1;
    lgn_standing_look(standing);
    const struct lgn_standing_status *status = &standing->status;
    return lgn_send_descriptor(
        session, &listing->requester,
        &(struct lgn_archive_message){
            .type = LGN_ARC_STANDING_DESCRIPTOR,
            .epoch_ms = status->data_epoch_ms ? status->data_epoch_ms : -1,
            .stream_id = standing->definition.stream_id,
            .remote = standing->definition.is_remote,
            .code = (int32_t)status->state,
            .count = status->recordings,
            .channel = lgn_span_of(standing->definition.channel),
            .source = lgn_span_of(standing->name),
            .text = lgn_span_of(status->problem.error ? status->problem.message : "")});
}

int lgn_on_list_standing(struct lgn_standings *standings, struct lgn_control_request *request)
{
    const int rc = lgn_listing_check_slot(request);
    if (rc < 0)
        return rc;
    struct listing *listing = malloc(sizeof *listing);
    if (!listing)
        return lgn_fail_no_memory();
    *listing = (struct listing){{advance}, standings, request->requester, 0};
    request->session->listing = &listing->base;
    lgn_task_wake(&standings->archive->tasks, &request->session->task);
    return 0;
}

/* ---- Stock's requests ---- */

struct found {
    struct lgn_standing *standing;
    struct lgn_attachment *attachment;
};

/* By its key, or without one by its id. */
static struct found find_attachment(const struct lgn_standings *standings, const char *key,
                                    int64_t id)
{
    struct lgn_standing *standing;
    struct lgn_attachment *attachment;
    LGN_LIST_EACH (standing, &standings->list)
        LGN_LIST_EACH (attachment, &standing->attachments)
            if (key ? strcmp(attachment->definition.key, key) == 0
                    : attachment->subscription_id == id)
                return (struct found){standing, attachment};
    return (struct found){0};
}

static struct lgn_standing *find_covering(const struct lgn_standings *standings,
                                          const struct lgn_standing_definition *wanted)
{
    struct lgn_standing *standing;
    if (lgn_recording_subscription_find(standings->subscriptions, wanted->key))
        return NULL;
    LGN_LIST_EACH (standing, &standings->list)
        if (standing->is_subscribed && !standing->is_leaving && !standing->is_retired &&
            lgn_standing_definition_covers(&standing->definition, wanted))
            break;
    return standing;
}

static int check_attachment(const struct lgn_standings *standings,
                            const struct lgn_standing *standing,
                            const struct lgn_standing_definition *wanted,
                            struct lgn_control_request *request)
{
    if (find_attachment(standings, wanted->key, -1).attachment)
        return lgn_refuse(request, LGN_ARC_ERROR_ACTIVE_SUBSCRIPTION,
                          "stream %" PRId32 " of %s is being recorded already", wanted->stream_id,
                          wanted->channel);
    if ((int64_t)standing->attachments.count >= standings->archive->config.max_recordings)
        return lgn_fail_at_recording_limit(&standings->archive->config, &request->error);
    return 0;
}

int lgn_on_start_recording(struct lgn_standings *standings, struct lgn_control_request *request)
{
    struct lgn_attachment attachment = {.requester = request->requester,
                                        .auto_stop = request->message->auto_stop};
    if (standings->list.count == 0 || definition_of(&attachment.definition, request->message) < 0)
        return lgn_on_subscribe(standings->subscriptions, request);
    struct lgn_standing *standing = find_covering(standings, &attachment.definition);
    int rc = standing ? check_attachment(standings, standing, &attachment.definition, request) : 0;
    if (!standing || rc < 0) {
        lgn_standing_definition_free(&attachment.definition);
        return standing ? rc : lgn_on_subscribe(standings->subscriptions, request);
    }
    attachment.subscription_id = lgn_next_id(standings->archive->client);
    if ((rc = lgn_attachment_add(&standing->attachments, &standing->images, &attachment)) < 0)
        return rc;
    lgn_task_wake(&standings->archive->tasks, &standing->task);
    return lgn_reply_ok(&request->requester, attachment.subscription_id);
}

static int stop_attachment(struct found found, const struct lgn_control_request *request)
{
    lgn_attachment_stop(&found.standing->attachments, &found.standing->images, found.attachment);
    lgn_task_wake(&found.standing->subscriptions->sessions.archive->tasks, &found.standing->task);
    return lgn_reply_ok(&request->requester, 0);
}

/* Programs stop a channel just to be sure of a clean start, so that does not end a standing one. */
int lgn_on_stop_channel(struct lgn_standings *standings, struct lgn_control_request *request)
{
    const struct lgn_archive_message *message = request->message;
    struct lgn_uri uri;
    char key[LGN_SUBSCRIPTION_KEY_MAX];
    const int rc = lgn_uri_parse(&uri, message->channel);
    if (rc < 0)
        return rc;
    lgn_recording_subscription_key(key, &uri, message->stream_id);
    const struct found found = find_attachment(standings, key, -1);
    if (found.attachment)
        return stop_attachment(found, request);
    struct lgn_recording_subscription *subscription =
        lgn_recording_subscription_find(standings->subscriptions, key);
    if (subscription)
        return lgn_on_unsubscribe(subscription, request);
    return lgn_refuse(request, LGN_ARC_ERROR_UNKNOWN_SUBSCRIPTION, "stream %" PRId32 " of %.*s %s",
                      message->stream_id, LGN_SPAN_ARGS(message->channel),
                      lgn_standing_find(standings, key)
                          ? "has only a standing recording, which `longeron record --stop` ends"
                          : "is not being recorded");
}

int lgn_on_stop_subscription(struct lgn_standings *standings, struct lgn_control_request *request)
{
    const int64_t id = request->message->subscription_id;
    const struct found found = find_attachment(standings, NULL, id);
    if (found.attachment)
        return stop_attachment(found, request);
    struct lgn_recording_subscription *subscription;
    LGN_LIST_EACH (subscription, &standings->subscriptions->list)
        if (subscription->keyed && subscription->handle &&
            subscription->params.subscription_id == id)
            break;
    if (subscription && !subscription->params.standing)
        return lgn_on_unsubscribe(subscription, request);
    return lgn_refuse(request, LGN_ARC_ERROR_UNKNOWN_SUBSCRIPTION,
                      subscription ? "subscription %" PRId64 " is a standing recording's, which "
                                     "`longeron record --stop` ends"
                                   : "there is no recording subscription %" PRId64,
                      id);
}
