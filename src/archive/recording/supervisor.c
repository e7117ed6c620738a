#include "archive/recording/supervisor.h"

#include <inttypes.h>

#include "store/writer.h"

/* A session's states, from its last to its first. */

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
        lgn_recording_subscription_fail(subscription_of(recording), error);
}

/* After a failure the key is still held, and the publisher waits until someone decides. */
static void let_go_of_image(struct lgn_recording_session *recording)
{
    struct lgn_recording_subscription *subscription = subscription_of(recording);
    if (recording->image) {
        if (!subscription->keyed && !subscription->stopped)
            lgn_recording_subscription_keep_unwanted(subscription, recording->image);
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
    lgn_recording_subscription_take_latest(subscription);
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
        lgn_recording_subscription_give_up_place(subscription);
        rc = lgn_recording_session_catalogue(recording, on_catalogued);
    }
    if (rc < 0)
        remove_session(recording);
    return rc;
}

void lgn_recording_subscription_begin(struct lgn_recording_subscription *subscription,
                                      struct lgn_image *image)
{
    const int64_t extended_id = subscription->params.extended_id;
    if (extended_id != -1 &&
        lgn_writing_session(subscription->subscriptions->sessions.catalog, extended_id)) {
        lgn_set_errmsg("recording %" PRId64 " is active, so session %" PRId32 " cannot extend it; "
                       "give the channel a session-id",
                       extended_id, lgn_image_info(image)->session_id);
        lgn_recording_subscription_fail(subscription, LGN_ARC_ERROR_ACTIVE_RECORDING);
    } else if (open_session(subscription, image, NULL) < 0) {
        lgn_recording_subscription_fail(subscription, LGN_ARC_ERROR_GENERIC);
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
