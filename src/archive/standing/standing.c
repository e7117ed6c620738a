#include "archive/standing/standing.h"

#include <inttypes.h>
#include <stdlib.h>

#include "archive/recording/subscriber.h"
#include "archive/replay/restriction.h"
#include "archive/standing/history.h"
#include "base/log.h"

#define FIRST_RETRY_NS (100 * LGN_MS)
#define NOTICED_WITHIN_NS (30 * LGN_SECOND)
#define RETRY_MAX_NS (2 * LGN_SECOND)

static struct lgn_archive_context *archive_of(const struct lgn_standing *standing)
{
    return standing->subscriptions->sessions.archive;
}

/* ---- Listening ---- */

static void note(const struct lgn_archive_catalog *catalog,
                 const struct lgn_standing_definition *definition, enum lgn_gap_event_kind kind,
                 int64_t epoch_ms)
{
    lgn_store_note(catalog->store,
                   &(struct lgn_gap_event){.kind = kind,
                                           .epoch_ms = epoch_ms,
                                           .recording_id = -1,
                                           .other = catalog->archive->config.first_start_ns,
                                           .stream_id = definition->stream_id,
                                           .channel = lgn_span_of(definition->stripped_channel)});
}

void lgn_standing_note_removal(const struct lgn_archive_catalog *catalog,
                               const struct lgn_standing_definition *definition)
{
    note(catalog, definition, LGN_EVENT_REMOVED, lgn_epoch_ms(catalog->archive->now));
}

/* While the archive's own driver is down, nothing can be published on it. */
static bool has_publishers_while_down(const struct lgn_standing *standing)
{
    return standing->definition.is_remote || !archive_of(standing)->config.has_own_driver ||
           !archive_of(standing)->is_primary;
}

static void note_listening(struct lgn_standing *standing, bool is_listening)
{
    const struct lgn_archive_context *archive = archive_of(standing);
    /* An archive that stood still learns only afterwards that its driver gave up on it. */
    const bool was_dropped = !is_listening && lgn_client_status(archive->client) < 0 &&
                             archive->stalled_from_ms > 0 &&
                             archive->now.ns - archive->stalled_to_ns < NOTICED_WITHIN_NS;
    note(standing->subscriptions->sessions.catalog, &standing->definition,
         is_listening ? LGN_EVENT_LISTENING : LGN_EVENT_NOT_LISTENING,
         was_dropped ? archive->stalled_from_ms : lgn_epoch_ms(archive->now));
}

/* A crash of that driver costs nothing either, if its logs are still there to rescue from. */
static void note_first_listening(struct lgn_standing *standing)
{
    const struct lgn_archive_context *archive = archive_of(standing);
    if (!standing->has_tried && !has_publishers_while_down(standing))
        lgn_store_excuse_crash(standing->subscriptions->sessions.catalog->store,
                               standing->definition.stream_id,
                               lgn_span_of(standing->definition.stripped_channel),
                               archive->config.first_start_ns, lgn_epoch_ms(archive->now));
    note_listening(standing, true);
}

/* ---- Subscribing ---- */

static void end_try(struct lgn_standing *standing)
{
    standing->has_tried = true;
    lgn_standing_look(standing);
    lgn_task_wake(&archive_of(standing)->tasks, standing->owner);
}

static void give_up_subscription(struct lgn_standing *standing)
{
    standing->subscription->held = false;
    lgn_recording_subscription_review(standing->subscription);
    standing->subscription = NULL;
}

static void on_refused(struct lgn_standing *standing, const struct lgn_outcome *refusal)
{
    struct lgn_archive_context *archive = archive_of(standing);
    if (!standing->has_tried && (standing->name || standing->is_asked)) {
        lgn_archive_report(archive,
                           "stream %" PRId32 " of %s cannot be recorded yet, and is tried again "
                           "until it can: %s",
                           standing->definition.stream_id, standing->definition.channel,
                           refusal->message);
        note_listening(standing, false);
    }
    standing->refusal = *refusal;
    standing->retry_interval_ns =
        lgn_min(lgn_max(2 * standing->retry_interval_ns, FIRST_RETRY_NS), RETRY_MAX_NS);
    standing->retry_ns = lgn_archive_deadline(archive, standing->retry_interval_ns);
    end_try(standing);
}

static int subscribe(struct lgn_standing *standing)
{
    const struct lgn_standing_definition *definition = &standing->definition;
    const struct lgn_recording_sessions *sessions = &standing->subscriptions->sessions;
    const struct lgn_span channel = lgn_span_of(definition->channel);
    if (archive_of(standing)->now.ns < standing->retry_ns ||
        lgn_restricted_replays_stop(sessions->replays, definition->stream_id, channel,
                                    "is being recorded"))
        return 0;
    char points[LGN_RESUME_TEXT_MAX];
    const struct lgn_recording_subscription_spec spec = {
        .requester = {standing->sessions, -1, -1},
        .channel = channel,
        .stream_id = definition->stream_id,
        .remote = definition->is_remote,
        .extended_id = -1,
        .standing = &standing->task,
        .resume_points = definition->is_remote ? lgn_standing_resume_points(
                                                     sessions->catalog->store, definition, points)
                                               : NULL,
    };
    enum lgn_archive_error error;
    struct lgn_outcome refusal = {0};
    if (lgn_outcome_note(&refusal,
                         lgn_recording_subscription_open(standing->subscriptions,
                                                         &standing->subscription, &spec, &error)))
        on_refused(standing, &refusal);
    else
        standing->subscription->held = true;
    return 1;
}

static int when_subscribing(struct lgn_standing *standing)
{
    const struct lgn_recording_subscription *subscription = standing->subscription;
    if (subscription->adding)
        return 0;
    if (subscription->refusal.error) {
        const struct lgn_outcome refusal = subscription->refusal;
        struct lgn_image *image;
        LGN_LIST_EACH (image, &subscription->queued)
            lgn_image_release(image);
        lgn_list_free(&standing->subscription->queued);
        give_up_subscription(standing);
        on_refused(standing, &refusal);
        return 1;
    }
    if (standing->refusal.error)
        lgn_log(LGN_LOG_INFO, "archive: stream %" PRId32 " of %s is being recorded now",
                standing->definition.stream_id, standing->definition.channel);
    standing->refusal.error = 0;
    standing->is_subscribed = true;
    if (!standing->is_leaving)
        note_first_listening(standing);
    end_try(standing);
    return 1;
}

/* ---- Images ---- */

static int take_images(struct lgn_standing *standing)
{
    struct lgn_list *queued = &standing->subscription->queued;
    int count = 0;
    for (struct lgn_standing_image *taken;
         queued->count > 0 && (taken = lgn_list_push_new(&standing->images, sizeof *taken));
         count++) {
        lgn_standing_image_init(taken, standing->subscription, &standing->definition,
                                lgn_list_at(queued, 0));
        taken->is_passing =
            standing->is_retired && !lgn_attachments_want(&standing->attachments, taken);
        standing->seen_bytes += lgn_image_position(taken->image);
        lgn_list_remove_at(queued, 0);
    }
    return count;
}

static void drop_image(struct lgn_standing *standing, struct lgn_standing_image *image,
                       int64_t position)
{
    standing->seen_bytes -= position;
    lgn_list_remove(&standing->images, image);
    free(image);
}

static int step_images(struct lgn_standing *standing, bool *is_waiting)
{
    int work = 0;
    bool has_news = false, is_behind = false;
    for (size_t index = 0; index < standing->images.count;) {
        struct lgn_standing_image *image = standing->images.items[index];
        const int64_t position = lgn_image_position(image->image);
        const int error = image->failure.error;
        image->is_behind = is_behind;
        const int rc = lgn_standing_image_step(
            image, standing->is_leaving,
            !standing->is_retired || lgn_attachments_want(&standing->attachments, image));
        lgn_attachments_tell(&standing->attachments, image);
        work += rc != 0;
        has_news |= rc == LGN_STANDING_IMAGE_OVER || error != image->failure.error ||
                    (image->is_attempting && standing->status.state == LGN_STANDING_WAITING);
        if (rc == LGN_STANDING_IMAGE_OVER) {
            drop_image(standing, image, position);
            continue;
        }
        is_behind |= lgn_standing_image_awaits_room(image);
        *is_waiting |= lgn_standing_image_is_waiting(image);
        index++;
    }
    if (has_news)
        lgn_standing_look(standing);
    return work;
}

static int when_subscribed(struct lgn_standing *standing, bool *is_waiting)
{
    struct lgn_recording_subscription *subscription = standing->subscription;
    if (standing->is_retired && standing->attachments.count == 0)
        lgn_standing_leave(standing, true);
    if (standing->is_leaving && subscription->keyed)
        lgn_recording_subscription_take_no_more(subscription);
    int work = take_images(standing);
    work += step_images(standing, is_waiting);
    *is_waiting |= subscription->queued.count > 0 ||
                   (standing->is_retired && standing->attachments.count == 0);
    if (!standing->is_leaving || standing->images.count > 0 || subscription->queued.count > 0)
        return work;
    give_up_subscription(standing);
    lgn_task_wake(&archive_of(standing)->tasks, standing->owner);
    return 1;
}

/* ---- As a task ---- */

static int step(struct lgn_task *task)
{
    struct lgn_standing *standing = LGN_CONTAINER_OF(task, struct lgn_standing, task);
    struct lgn_archive_context *archive = archive_of(standing);
    bool is_waiting = !standing->is_subscribed;
    int work = 0;
    if (standing->subscription)
        work = is_waiting ? when_subscribing(standing) : when_subscribed(standing, &is_waiting);
    else if (!standing->is_leaving)
        work = subscribe(standing);
    if (standing->status.adding)
        is_waiting |= lgn_standing_status_show(&standing->status, archive, &standing->definition);
    if (!is_waiting)
        lgn_task_rest(&archive->tasks, task);
    return work;
}

static void watch(struct lgn_task *task, struct lgn_sleeper *sleeper)
{
    const struct lgn_standing *standing = LGN_CONTAINER_OF(task, struct lgn_standing, task);
    const struct lgn_standing_image *image;
    LGN_LIST_EACH (image, &standing->images)
        lgn_standing_image_watch(image, sleeper);
    if (!standing->subscription && standing->retry_ns > archive_of(standing)->now.ns)
        lgn_sleeper_wake_by(sleeper, standing->retry_ns);
    else if (!standing->is_subscribed || standing->status.adding)
        lgn_sleeper_keep_polling(sleeper);
}

void lgn_standing_look(struct lgn_standing *standing)
{
    struct lgn_archive_context *archive = archive_of(standing);
    struct lgn_standing_status *status = &standing->status;
    status->problem = standing->refusal;
    status->recordings = 0;
    int64_t bytes = 0;
    struct lgn_standing_image *image;
    LGN_LIST_EACH (image, &standing->images) {
        bytes += lgn_standing_image_look(image);
        status->recordings += image->is_attempting || image->is_following;
        if (image->failure.error)
            status->problem = image->failure;
    }
    if (bytes != standing->seen_bytes)
        status->data_epoch_ms = lgn_epoch_ms(archive->now);
    standing->seen_bytes = bytes;

    status->state = !standing->is_subscribed           ? LGN_STANDING_RETRYING
                    : status->problem.error == -ENOSPC ? LGN_STANDING_DISK_FULL
                    : status->problem.error            ? LGN_STANDING_FAILING
                    : standing->images.count > 0       ? LGN_STANDING_RECORDING
                                                       : LGN_STANDING_WAITING;
    if (standing->has_tried && !standing->is_leaving && !standing->is_retired &&
        lgn_standing_status_show(status, archive, &standing->definition))
        lgn_task_wake(&archive->tasks, &standing->task);
}

/* ---- Life ---- */

void lgn_standing_init(struct lgn_standing *standing,
                       struct lgn_recording_subscriptions *subscriptions,
                       struct lgn_control_sessions *sessions,
                       const struct lgn_standing_definition *definition, struct lgn_task *owner)
{
    *standing = (struct lgn_standing){.subscriptions = subscriptions,
                                      .sessions = sessions,
                                      .definition = *definition,
                                      .status.state = LGN_STANDING_RETRYING,
                                      .task = {.step = step, .watch = watch},
                                      .owner = owner};
    lgn_task_wake(&archive_of(standing)->tasks, &standing->task);
}

void lgn_standing_leave(struct lgn_standing *standing, bool is_for_good)
{
    if (standing->is_leaving)
        return;
    standing->is_leaving = true;
    standing->is_for_good = is_for_good || standing->is_retired;
    lgn_task_wake(&archive_of(standing)->tasks, &standing->task);
    lgn_task_wake(&archive_of(standing)->tasks, standing->owner);
}

void lgn_standing_retire(struct lgn_standing *standing)
{
    if (standing->attachments.count == 0 || lgn_archive_is_leaving(archive_of(standing))) {
        lgn_standing_leave(standing, true);
        return;
    }
    standing->is_retired = true;
    lgn_standing_note_removal(standing->subscriptions->sessions.catalog, &standing->definition);
    lgn_standing_status_close(&standing->status);
    standing->status =
        (struct lgn_standing_status){.data_epoch_ms = standing->status.data_epoch_ms};
    lgn_task_wake(&archive_of(standing)->tasks, &standing->task);
}

void lgn_standing_recall(struct lgn_standing *standing)
{
    if (!standing->is_retired)
        return;
    standing->is_retired = false;
    note_listening(standing, true);
    lgn_task_wake(&archive_of(standing)->tasks, &standing->task);
}

void lgn_standing_close(struct lgn_standing *standing)
{
    LGN_ASSERT(!standing->subscription && standing->images.count == 0);
    /* Only now, so that a crash on the way out still counts as one. */
    if (standing->is_for_good || (standing->is_subscribed && !has_publishers_while_down(standing)))
        lgn_standing_note_removal(standing->subscriptions->sessions.catalog, &standing->definition);
    else if (standing->is_subscribed)
        note_listening(standing, false);
    lgn_task_rest(&archive_of(standing)->tasks, &standing->task);
    lgn_standing_status_close(&standing->status);
    lgn_attachments_free(&standing->attachments);
    lgn_list_free(&standing->images);
    lgn_standing_definition_free(&standing->definition);
}
