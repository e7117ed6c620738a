#include "archive/recording/events.h"

#include "wire/uri.h"

#define PROGRESS_INTERVAL_NS LGN_MS

static bool send_event(const struct lgn_recording_events *events,
                       const struct lgn_recording_session *recording,
                       struct lgn_archive_message *event)
{
    uint8_t bytes[2 * LGN_URI_MAX];
    event->recording_id = recording->open->recording_id;
    event->start_position = recording->join_position;
    const ssize_t length = lgn_archive_encode(event, bytes, sizeof bytes);
    return length > 0 && lgn_offer(events->publication, bytes, (size_t)length) > 0;
}

static bool send_progress(const struct lgn_recording_events *events,
                          struct lgn_recording_session *recording)
{
    const int64_t position = lgn_acquire(&recording->open->recorded);
    if (position == recording->event_position ||
        !send_event(
            events, recording,
            &(struct lgn_archive_message){.type = LGN_ARC_EVENT_PROGRESS, .position = position}))
        return false;
    recording->event_position = position;
    return true;
}

static bool is_running(const struct lgn_open_recording *open)
{
    return open->recording && open->recording->state == LGN_RECORDING_RUNNING;
}

static int step(struct lgn_task *task)
{
    struct lgn_recording_events *events = LGN_CONTAINER_OF(task, struct lgn_recording_events, task);
    const struct lgn_archive_context *archive = events->archive;
    if (archive->now.ns < events->progress_due_ns ||
        !lgn_publication_is_connected(events->publication))
        return 0;
    int sent = 0;
    const struct lgn_open_recording *open;
    LGN_MAP_EACH (open, &events->catalog->open)
        sent += is_running(open) && send_progress(events, open->recording);
    if (sent > 0)
        events->progress_due_ns = lgn_archive_deadline(archive, PROGRESS_INTERVAL_NS);
    return sent;
}

static void watch(struct lgn_task *task, struct lgn_sleeper *sleeper)
{
    const struct lgn_recording_events *events =
        LGN_CONTAINER_OF(task, struct lgn_recording_events, task);
    const struct lgn_archive_context *archive = events->archive;
    if (archive->now.ns < events->progress_due_ns) {
        lgn_sleeper_wake_by(sleeper, events->progress_due_ns);
        return;
    }
    lgn_publication_watch(events->publication, sleeper);
    if (!lgn_publication_is_connected(events->publication))
        return;
    const struct lgn_open_recording *open;
    LGN_MAP_EACH (open, &events->catalog->open)
        if (is_running(open))
            lgn_sleeper_watch(sleeper, lgn_counter_topic(archive->doorbell, open->counter_id));
}

int lgn_recording_events_add(struct lgn_recording_events *events, struct lgn_request **request)
{
    struct lgn_archive_context *archive = events->archive;
    archive->control_publications++;
    events->task = (struct lgn_task){.step = step, .watch = watch};
    return lgn_add_exclusive_publication_async(archive->client, archive->config.events_channel,
                                               (int32_t)archive->config.events_stream_id,
                                               &events->publication, request);
}

void lgn_recording_events_started(struct lgn_recording_events *events,
                                  const struct lgn_recording_session *recording)
{
    if (!events->publication)
        return;
    const struct lgn_image_info *image = lgn_image_info(recording->image);
    send_event(events, recording,
               &(struct lgn_archive_message){
                   .type = LGN_ARC_EVENT_STARTED,
                   .session_id = image->session_id,
                   .stream_id = image->stream_id,
                   .channel = lgn_span_of(recording->params->original_channel),
                   .source = lgn_span_of(image->source),
               });
    lgn_task_wake(&events->archive->tasks, &events->task);
}

void lgn_recording_events_stopped(struct lgn_recording_events *events,
                                  struct lgn_recording_session *recording)
{
    if (!events->publication)
        return;
    send_progress(events, recording);
    send_event(events, recording,
               &(struct lgn_archive_message){
                   .type = LGN_ARC_EVENT_STOPPED,
                   .position = lgn_acquire(&recording->open->recorded),
               });
}
