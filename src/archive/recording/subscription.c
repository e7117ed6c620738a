#include "archive/recording/subscription.h"

#include <inttypes.h>
#include <stdlib.h>

#include "archive/replay/restriction.h"
#include "shm/counter_types.h"
#include "store/writer.h"
#include "wire/archive_channel.h"
#include "wire/recorder_channel.h"

#define SPY_PREFIX "aeron-spy:"

enum { SKIM_LENGTH = 256 * 1024 };

/* ---- Life ---- */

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

void lgn_recording_subscription_review(struct lgn_recording_subscription *subscription)
{
    lgn_task_wake(&subscription->archive->tasks, &subscription->task);
}

/* An offer succeeds only after the driver has announced its image, which may be since this pass
 * began. */
static void take_latest_images(struct lgn_recording_subscription *subscription)
{
    if (!subscription->handle || subscription->adding || subscription->stopped)
        return;
    subscription->subscriptions->images_may_wait |=
        lgn_client_poll(subscription->archive->client) > 0;
    lgn_next_image(subscription->handle, NULL);
}

static void give_up_place(struct lgn_recording_subscription *subscription)
{
    subscription->subscriptions->sessions.places -= subscription->has_place;
    subscription->has_place = false;
}

static void give_up_key(struct lgn_recording_subscription *subscription)
{
    give_up_place(subscription);
    subscription->keyed = false;
    subscription->stopped = true;
}

void lgn_recording_subscription_take_no_more(struct lgn_recording_subscription *subscription)
{
    take_latest_images(subscription);
    give_up_key(subscription);
}

static void end_with(struct lgn_recording_subscription *subscription,
                     void (*end)(struct lgn_recording_session *))
{
    give_up_key(subscription);
    struct lgn_recording_session *recording;
    LGN_LIST_EACH (recording, &subscription->recordings)
        end(recording);
    lgn_recording_subscription_review(subscription);
}

void lgn_recording_subscription_finish(struct lgn_recording_subscription *subscription)
{
    take_latest_images(subscription);
    end_with(subscription, lgn_recording_session_stop);
}

void lgn_recording_subscription_stop(struct lgn_recording_subscription *subscription)
{
    end_with(subscription, lgn_recording_session_cut);
}

/* A replication or a standing recording ends its own. */
void lgn_recording_subscriptions_drain(struct lgn_recording_subscriptions *subscriptions)
{
    struct lgn_recording_subscription *subscription;
    LGN_LIST_EACH (subscription, &subscriptions->list)
        if (!subscription->held)
            lgn_recording_subscription_finish(subscription);
}

/* Sends lgn_errmsg() to the requester. */
static void fail(struct lgn_recording_subscription *subscription, enum lgn_archive_error error)
{
    subscription->failed = true;
    lgn_reply_fault(&subscription->params.requester, error);
    if (error == LGN_ARC_ERROR_GENERIC || error == LGN_ARC_ERROR_STORAGE_SPACE) {
        struct lgn_recording_subscriptions *subscriptions = subscription->subscriptions;
        subscriptions->failure_until_ns =
            lgn_archive_deadline(subscription->archive, LGN_HEALTH_NEWS_NS);
        subscriptions->next_id_at_failure =
            lgn_store_next_id(subscriptions->sessions.catalog->store);
        lgn_archive_counters_raise_health(&subscription->archive->counters,
                                          LGN_HEALTH_FAILED_RECORDING);
    }
    if (subscription->auto_stop)
        end_with(subscription, lgn_recording_session_stop);
}

/* The subscription stays open for other images, and would hold this one's publisher back. */
static void keep_unwanted(struct lgn_recording_subscription *subscription, struct lgn_image *image)
{
    if (lgn_list_push(&subscription->unwanted, image) < 0)
        return;
    lgn_image_retain(image);
    lgn_recording_subscription_review(subscription);
}

/* ---- Its sessions, from their last state to their first ---- */

static struct lgn_recording_subscription *
subscription_of(const struct lgn_recording_session *recording)
{
    return LGN_CONTAINER_OF(recording->params, struct lgn_recording_subscription, params);
}

static enum lgn_archive_error error_for(int64_t failure)
{
    return failure == -ENOSPC ? LGN_ARC_ERROR_STORAGE_SPACE : LGN_ARC_ERROR_GENERIC;
}

static enum lgn_archive_error refusal_for(const struct lgn_change *change, int64_t failure)
{
    if (change->kind == LGN_CHANGE_BEGIN)
        return error_for(failure);
    switch (failure) {
    case -ENOENT:
        return LGN_ARC_ERROR_UNKNOWN_RECORDING;
    case -EBUSY:
        return LGN_ARC_ERROR_ACTIVE_RECORDING;
    case -ERANGE:
    case -EINVAL:
        return LGN_ARC_ERROR_INVALID_EXTENSION;
    default:
        return error_for(failure);
    }
}

/* A standing recording tries again, and says itself what is wrong meanwhile. */
static void fail_session(struct lgn_recording_session *recording, int64_t failure,
                         enum lgn_archive_error error)
{
    if (recording->attempt)
        lgn_outcome_note(&recording->attempt->outcome, failure);
    else
        fail(subscription_of(recording), error);
}

/* After a failure the key is still held, and the publisher waits until someone decides. */
static void let_go_of_image(struct lgn_recording_session *recording)
{
    struct lgn_recording_subscription *subscription = subscription_of(recording);
    if (recording->image) {
        if (!subscription->keyed && !subscription->stopped)
            keep_unwanted(subscription, recording->image);
        lgn_image_release(recording->image);
    }
    recording->image = NULL;
    lgn_recording_subscription_review(subscription);
}

static void remove_session(struct lgn_recording_session *recording)
{
    let_go_of_image(recording);
    lgn_list_remove(&subscription_of(recording)->recordings, recording);
    lgn_recording_session_free(recording);
}

static void fail_to_write(struct lgn_recording_session *recording, int failure)
{
    fail_session(recording, failure, error_for(failure));
    if (recording->archive->closing)
        subscription_of(recording)->subscriptions->close_error = failure;
}

static void on_stopped(void *recording, const struct lgn_change *change, int64_t result)
{
    if (result < 0)
        fail_to_write(recording, (int)result);
    lgn_recording_session_announce_stop(recording, change);
    remove_session(recording);
}

static void end_session(struct lgn_recording_session *recording)
{
    let_go_of_image(recording);
    if (subscription_of(recording)->auto_stop)
        lgn_recording_subscription_finish(subscription_of(recording));
    lgn_recording_session_end(recording, on_stopped);
}

/* Ends a session whose entry is active, but which the recorder never got. */
static int abandon(struct lgn_recording_session *recording)
{
    lgn_set_errmsg("cannot record %s: %s", recording->params->original_channel, lgn_errmsg());
    fail_session(recording, -EREMOTEIO, LGN_ARC_ERROR_GENERIC);
    end_session(recording);
    return 1;
}

static void on_finished(struct lgn_worker_session *entry)
{
    struct lgn_recording_session *recording =
        LGN_CONTAINER_OF(entry, struct lgn_recording_session, input.entry);
    struct lgn_recording_subscription *subscription = subscription_of(recording);
    const struct lgn_writer_progress *progress = recording->input.progress;
    LGN_ASSERT(recording->state == LGN_RECORDING_RUNNING && progress->finished);
    subscription->stop_position = progress->recorded;
    subscription->broke_off = recording->input.broke_off;
    const bool is_unsynced = progress->error < 0 && progress->durable < progress->recorded;
    lgn_note_unsynced(recording->sessions->catalog, recording->open->recording_id,
                      is_unsynced ? progress->durable : -1);
    if (progress->error < 0) {
        lgn_set_errmsg("%s", lgn_writer_error(recording->input.writer));
        fail_to_write(recording, progress->error);
    }
    lgn_recording_events_stopped(&subscription->subscriptions->events, recording);
    end_session(recording);
}

int lgn_recording_subscriptions_collect(struct lgn_recording_subscriptions *subscriptions)
{
    return lgn_session_worker_collect(&subscriptions->sessions.recorder->worker, on_finished);
}

bool lgn_stop_recording(struct lgn_recording_session *recording)
{
    struct lgn_recording_subscription *subscription = subscription_of(recording);
    if (recording->attempt) {
        lgn_recording_session_stop(recording);
        return false;
    }
    const bool was_keyed = subscription->keyed;
    take_latest_images(subscription);
    subscription->keyed = false;
    lgn_recording_session_stop(recording);
    if (subscription->auto_stop)
        lgn_recording_subscription_finish(subscription);
    lgn_recording_subscription_review(subscription);
    return was_keyed;
}

static int step_session(struct lgn_task *task)
{
    struct lgn_recording_session *recording =
        LGN_CONTAINER_OF(task, struct lgn_recording_session, task);
    if (recording->state == LGN_RECORDING_COUNTING) {
        const int rc = lgn_recording_session_start(recording);
        if (rc > 0)
            lgn_recording_events_started(&subscription_of(recording)->subscriptions->events,
                                         recording);
        return rc < 0 ? abandon(recording) : rc;
    }
    if (!atomic_load(&recording->input.image_done))
        return lgn_recording_session_note_padding(recording) +
               (recording->told_to_stop ? lgn_recording_session_poll_stop(recording) : 0);
    /* After an order to stop, the publisher is set free without waiting for the last sync. */
    let_go_of_image(recording);
    lgn_task_rest(&recording->archive->tasks, task);
    return 1;
}

static void watch_session(struct lgn_task *task, struct lgn_sleeper *sleeper)
{
    const struct lgn_recording_session *recording =
        LGN_CONTAINER_OF(task, struct lgn_recording_session, task);
    if (recording->state != LGN_RECORDING_RUNNING || recording->told_to_stop)
        lgn_sleeper_keep_polling(sleeper);
    else if (recording->padding_due_ns > recording->archive->now.ns)
        lgn_sleeper_wake_by(sleeper, recording->padding_due_ns);
}

static void on_catalogued(void *recording, const struct lgn_change *change, int64_t result)
{
    if (result < 0) {
        fail_session(recording, result, refusal_for(change, result));
        remove_session(recording);
    } else if (lgn_recording_session_add_counters(recording, change) < 0) {
        abandon(recording);
    }
}

static int open_session(struct lgn_recording_subscription *subscription, struct lgn_image *image,
                        struct lgn_recording_attempt *attempt)
{
    struct lgn_recording_session *recording = lgn_recording_session_new(
        &subscription->subscriptions->sessions, &subscription->params, image, attempt);
    if (!recording)
        return lgn_fail_no_memory();
    int rc = lgn_list_push(&subscription->recordings, recording);
    if (rc == 0) {
        recording->task = (struct lgn_task){.step = step_session, .watch = watch_session};
        give_up_place(subscription);
        rc = lgn_recording_session_catalogue(recording, on_catalogued);
    }
    if (rc < 0)
        remove_session(recording);
    return rc;
}

static void begin_session(struct lgn_recording_subscription *subscription, struct lgn_image *image)
{
    const int64_t extended_id = subscription->params.extended_id;
    if (extended_id != -1 &&
        lgn_writing_session(subscription->subscriptions->sessions.catalog, extended_id)) {
        lgn_set_errmsg("recording %" PRId64 " is active, so session %" PRId32 " cannot extend it; "
                       "give the channel a session-id",
                       extended_id, lgn_image_info(image)->session_id);
        fail(subscription, LGN_ARC_ERROR_ACTIVE_RECORDING);
    } else if (open_session(subscription, image, NULL) < 0) {
        fail(subscription, LGN_ARC_ERROR_GENERIC);
    }
}

void lgn_recording_subscription_attempt(struct lgn_recording_subscription *subscription,
                                        struct lgn_image *image,
                                        struct lgn_recording_attempt *attempt)
{
    LGN_ASSERT(subscription->params.standing && !attempt->session);
    attempt->ending = 0;
    attempt->outcome.error = 0;
    lgn_outcome_note(&attempt->outcome, open_session(subscription, image, attempt));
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
        keep_unwanted(subscription, image);
    } else if ((standing || is_extension_blocked(subscription)) &&
               lgn_list_push(&subscription->queued, image) == 0) {
        lgn_image_retain(image);
        lgn_task_wake(&subscription->archive->tasks, standing ? standing : &subscription->task);
    } else {
        begin_session(subscription, image);
    }
}

static int begin_queued(struct lgn_recording_subscription *subscription)
{
    struct lgn_image *image = lgn_list_at(&subscription->queued, 0);
    if (!image || subscription->params.standing || is_extension_blocked(subscription))
        return 0;
    lgn_list_remove_at(&subscription->queued, 0);
    begin_session(subscription, image);
    lgn_image_release(image);
    if (subscription->stopped)
        end_with(subscription, lgn_recording_session_stop);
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

struct lgn_recording_subscription *
lgn_recording_subscription_find(const struct lgn_recording_subscriptions *subscriptions,
                                const char *key)
{
    struct lgn_recording_subscription *subscription;
    LGN_LIST_EACH (subscription, &subscriptions->list)
        if (subscription->keyed && !subscription->params.standing &&
            strcmp(subscription->key, key) == 0)
            return subscription;
    return NULL;
}

const struct lgn_recording_subscription *
lgn_recording_subscription_listed_from(const struct lgn_recording_subscriptions *subscriptions,
                                       int64_t serial)
{
    size_t low = 0, high = subscriptions->list.count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        const struct lgn_recording_subscription *subscription = subscriptions->list.items[middle];
        if (subscription->serial < serial)
            low = middle + 1;
        else
            high = middle;
    }
    for (const struct lgn_recording_subscription *subscription;
         (subscription = lgn_list_at(&subscriptions->list, low)); low++)
        if (subscription->keyed && subscription->handle)
            return subscription;
    return NULL;
}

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
