#include "archive/recording/subscriber.h"

#include <inttypes.h>
#include <stdlib.h>

#include "archive/recording/supervisor.h"
#include "archive/replay/restriction.h"
#include "wire/archive_channel.h"
#include "wire/recorder_channel.h"

#define SPY_PREFIX "aeron-spy:"

enum { SKIM_LENGTH = 256 * 1024 };

static void destroy(struct lgn_recording_subscription *subscription)
{
    LGN_ASSERT(!subscription->has_place && !subscription->held &&
               subscription->recordings.count == 0);
    LGN_ASSERT(subscription->unwanted.count == 0 && subscription->queued.count == 0);
    lgn_task_rest(&subscription->archive->tasks, &subscription->task);
    lgn_list_remove(&subscription->subscriptions->list, subscription);
    lgn_list_free(&subscription->recordings);
    lgn_list_free(&subscription->unwanted);
    lgn_list_free(&subscription->queued);
    lgn_timeline_free(subscription->params.timeline);
    free(subscription->key);
    free(subscription->params.original_channel);
    free(subscription->subscribed_channel);
    free(subscription);
}

/* ---- Images ---- */

static void ignore_block(void *context, const void *frames, size_t length, int64_t position)
{
    (void)context, (void)frames, (void)length, (void)position;
}

static int skim_unwanted(struct lgn_recording_subscription *subscription, bool is_closing)
{
    int work = 0;
    struct lgn_image *image;
    LGN_LIST_EACH_REVERSE (image, &subscription->unwanted) {
        if (is_closing || lgn_image_is_closed(image)) {
            lgn_list_remove(&subscription->unwanted, image);
            lgn_image_release(image);
        } else {
            work += lgn_image_poll_block(image, ignore_block, NULL, SKIM_LENGTH) > 0;
        }
    }
    return work;
}

/* A spy that matches by tag gets every session, whichever its channel names. */
static bool is_wanted(const struct lgn_recording_subscription *subscription,
                      const struct lgn_image *image)
{
    const int32_t session_id = lgn_image_info(image)->session_id;
    int64_t wanted = session_id;
    struct lgn_uri uri;
    return lgn_uri_parse(&uri, lgn_span_of(subscription->params.stripped_channel)) < 0 ||
           lgn_uri_get_integer(&uri, "session-id", INT32_MIN, INT32_MAX, &wanted) < 0 ||
           wanted == session_id;
}

static bool is_extension_blocked(const struct lgn_recording_subscription *subscription)
{
    const struct lgn_recording_session *writer = lgn_writing_session(
        subscription->subscriptions->sessions.catalog, subscription->params.extended_id);
    return writer && lgn_recording_session_is_stopping(writer);
}

static void on_image(void *context, struct lgn_image *image)
{
    struct lgn_recording_subscription *subscription = context;
    struct lgn_task *standing = subscription->params.standing;
    if (subscription->stopped)
        return;
    if (!is_wanted(subscription, image) ||
        lgn_is_restricted_image(subscription->subscriptions->sessions.replays,
                                lgn_image_info(image)->correlation_id)) {
        lgn_recording_subscription_keep_unwanted(subscription, image);
    } else if ((standing || is_extension_blocked(subscription)) &&
               lgn_list_push(&subscription->queued, image) == 0) {
        lgn_image_retain(image);
        lgn_task_wake(&subscription->archive->tasks, standing ? standing : &subscription->task);
    } else {
        lgn_recording_subscription_begin(subscription, image);
    }
}

static int begin_queued(struct lgn_recording_subscription *subscription)
{
    struct lgn_image *image = lgn_list_at(&subscription->queued, 0);
    /* After REPLICATE_END, a copy that looks stopped must stay so. Its source still has it all. */
    const bool is_too_late = subscription->params.is_copy && subscription->stopped;
    if (!image || subscription->params.standing ||
        (!is_too_late && is_extension_blocked(subscription)))
        return 0;
    lgn_list_remove_at(&subscription->queued, 0);
    if (!is_too_late)
        lgn_recording_subscription_begin(subscription, image);
    lgn_image_release(image);
    if (subscription->stopped)
        lgn_recording_subscription_end_with(subscription, lgn_recording_session_stop);
    return 1;
}

void lgn_recording_subscriptions_take_images(struct lgn_recording_subscriptions *subscriptions)
{
    struct lgn_recording_subscription *subscription;
    LGN_LIST_EACH (subscription, &subscriptions->list)
        if (subscription->handle && !subscription->adding)
            lgn_next_image(subscription->handle, NULL);
}

/* The driver confirms a subscription before it joins it to the streams that are running. After a
 * round trip it has, so all that is offered after the OK is recorded. */
static int when_adding(struct lgn_recording_subscription *subscription)
{
    struct lgn_archive_context *archive = subscription->archive;
    int rc = lgn_pending_poll(&subscription->adding);
    if (rc == -EINPROGRESS)
        return 0;
    if (rc == 0 && subscription->params.subscription_id == -1) {
        subscription->params.subscription_id = lgn_subscription_id(subscription->handle);
        if ((rc = lgn_archive_round_trip(archive, &subscription->adding)) == 0)
            return 1;
    }
    if (rc < 0) {
        subscription->failed = true;
        lgn_outcome_note(&subscription->refusal, rc);
        lgn_reply_error(&subscription->params.requester, LGN_ARC_ERROR_GENERIC);
        lgn_recording_subscription_stop(subscription);
        return 1;
    }
    lgn_reply_ok(&subscription->params.requester, subscription->params.subscription_id);
    lgn_next_image(subscription->handle, NULL);
    return 1;
}

static bool is_being_read(const struct lgn_recording_subscription *subscription)
{
    const struct lgn_recording_session *recording;
    LGN_LIST_EACH (recording, &subscription->recordings)
        if (recording->image)
            return true;
    return false;
}

static int step(struct lgn_task *task)
{
    struct lgn_recording_subscription *subscription =
        LGN_CONTAINER_OF(task, struct lgn_recording_subscription, task);
    if (subscription->adding)
        return when_adding(subscription);
    int work = begin_queued(subscription);
    const bool is_in_use =
        subscription->keyed || subscription->queued.count > 0 || is_being_read(subscription);
    work += skim_unwanted(subscription, !is_in_use);
    if (subscription->unwanted.count == 0 && subscription->queued.count == 0)
        lgn_task_rest(&subscription->archive->tasks, task);
    if (is_in_use)
        return work;

    subscription->stopped = true;
    if (!subscription->held) {
        lgn_subscription_close(subscription->handle);
        subscription->handle = NULL;
        if (subscription->recordings.count == 0)
            destroy(subscription);
    }
    return 1;
}

static void watch(struct lgn_task *task, struct lgn_sleeper *sleeper)
{
    const struct lgn_recording_subscription *subscription =
        LGN_CONTAINER_OF(task, struct lgn_recording_subscription, task);
    const struct lgn_image *image;
    LGN_LIST_EACH (image, &subscription->unwanted)
        lgn_image_watch(image, sleeper);
    if (subscription->adding)
        lgn_sleeper_keep_polling(sleeper);
}

/* ---- Opening ---- */

static int set_channels(struct lgn_recording_subscription *subscription,
                        const struct lgn_recording_subscription_spec *spec)
{
    struct lgn_uri given, stripped;
    char key[LGN_SUBSCRIPTION_KEY_MAX], subscribed[LGN_URI_MAX + 1];
    int rc = lgn_uri_parse(&given, spec->channel);
    if (rc < 0 || (rc = lgn_uri_strip(&stripped, &given)) < 0)
        return rc;
    stripped.spy = !spec->remote && stripped.media == LGN_MEDIA_UDP;
    if ((rc = lgn_uri_format(&stripped, subscribed)) < 0)
        return rc;
    lgn_recording_subscription_key(key, &given, spec->stream_id);

    subscription->key = strdup(key);
    subscription->params.original_channel = lgn_span_dup(spec->channel);
    subscription->subscribed_channel = strdup(subscribed);
    if (!subscription->key || !subscription->params.original_channel ||
        !subscription->subscribed_channel)
        return lgn_fail_no_memory();
    subscription->params.stripped_channel =
        subscription->subscribed_channel + (stripped.spy ? strlen(SPY_PREFIX) : 0);
    return 0;
}

/* A standing recording must not give up on a publisher, whatever the driver's defaults. Longeron's
 * driver sees to that itself. */
static int add_standing_params(struct lgn_uri *uri, struct lgn_span given_channel, bool is_longeron)
{
    struct lgn_uri given;
    int rc = lgn_uri_parse(&given, given_channel);
    if (rc >= 0 && lgn_uri_get(&given, "reliable"))
        rc = lgn_uri_set(uri, "reliable", lgn_uri_get(&given, "reliable"));
    if (rc >= 0 && !is_longeron)
        rc = lgn_uri_set(uri, "rejoin", "true");
    if (rc >= 0 && !is_longeron && !lgn_uri_get(uri, "tether"))
        rc = lgn_uri_set(uri, "tether", "true");
    return rc;
}

/* Longeron's driver shows the channel only up to its own parameters, so that is the catalog's. */
static int channel_for_driver(const struct lgn_recording_subscription *subscription,
                              const struct lgn_recording_subscription_spec *spec,
                              char channel[LGN_URI_MAX + 1])
{
    const bool is_longeron = subscription->archive->doorbell->shared;
    struct lgn_uri uri;
    int rc = lgn_uri_parse(&uri, lgn_span_of(subscription->subscribed_channel));
    if (rc >= 0 && is_longeron && !spec->is_copy) {
        rc = lgn_uri_set(&uri, LGN_PARAM_RECORD, spec->standing ? "standing" : "true");
        if (rc >= 0 && spec->resume_points)
            rc = lgn_uri_set(&uri, LGN_PARAM_RESUME, spec->resume_points);
    }
    if (rc >= 0 && spec->standing)
        rc = add_standing_params(&uri, spec->channel, is_longeron);
    return rc < 0 ? rc : lgn_uri_format(&uri, channel);
}

static int subscribe(struct lgn_recording_subscription *subscription,
                     const struct lgn_recording_subscription_spec *spec,
                     enum lgn_archive_error *error)
{
    struct lgn_archive_context *archive = subscription->archive;
    if (!spec->standing &&
        lgn_recording_subscription_find(subscription->subscriptions, subscription->key)) {
        *error = LGN_ARC_ERROR_ACTIVE_SUBSCRIPTION;
        return lgn_fail(-EEXIST, "stream %" PRId32 " of %s is being recorded already",
                        subscription->stream_id, subscription->params.original_channel);
    }
    char channel[LGN_URI_MAX + 1];
    int rc = channel_for_driver(subscription, spec, channel);
    if (rc < 0 || (rc = lgn_list_push(&subscription->subscriptions->list, subscription)) < 0)
        return rc;
    return lgn_add_subscription_async(archive->client, channel, subscription->stream_id,
                                      LGN_SUBSCRIPTION_OPTIONS(.flags = LGN_SUBSCRIPTION_FRAGMENTS,
                                                               .context = subscription,
                                                               .on_image_available = on_image),
                                      &subscription->handle, &subscription->adding);
}

int lgn_recording_subscription_open(struct lgn_recording_subscriptions *subscriptions,
                                    struct lgn_recording_subscription **result,
                                    const struct lgn_recording_subscription_spec *spec,
                                    enum lgn_archive_error *error)
{
    struct lgn_recording_subscription *subscription = malloc(sizeof *subscription);
    if (!subscription)
        return lgn_fail_no_memory();
    *subscription = (struct lgn_recording_subscription){
        .archive = subscriptions->sessions.archive,
        .subscriptions = subscriptions,
        .params = {.requester = spec->requester,
                   .subscription_id = -1,
                   .extended_id = spec->extended_id,
                   .is_copy = spec->is_copy,
                   .standing = spec->standing},
        .serial = subscriptions->next_serial++,
        .stream_id = spec->stream_id,
        .auto_stop = spec->auto_stop,
        .stop_position = -1,
        .task = {.step = step, .watch = watch},
    };
    int rc = set_channels(subscription, spec);
    if (rc < 0 || (rc = subscribe(subscription, spec, error)) < 0) {
        destroy(subscription);
        return rc;
    }
    subscription->keyed = subscription->has_place = true;
    subscriptions->sessions.places++;
    lgn_recording_subscription_review(subscription);
    *result = subscription;
    return 0;
}
