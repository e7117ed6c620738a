#include "archive/recording/recording.h"

#include <inttypes.h>
#include <stdlib.h>

#include "archive/replay/replay.h"
#include "archive/runtime/clock_watch.h"
#include "archive/server.h"
#include "base/text.h"
#include "client/image.h"
#include "shm/counter_types.h"
#include "store/writer.h"
#include "wire/archive_counter.h"

static enum lgn_archive_error error_for(int64_t failure)
{
    return failure == -ENOSPC ? LGN_ARC_ERROR_STORAGE_SPACE : LGN_ARC_ERROR_GENERIC;
}

static void send_signal(const struct lgn_recording_session *recording, int64_t recording_id,
                        enum lgn_signal_type signal, int64_t position)
{
    const struct lgn_intake *intake = recording->intake;
    lgn_reply_signal(&intake->requester, signal, recording_id, intake->subscription_id, position);
}

/* ---- Ending ---- */

static void let_go_of_image(struct lgn_recording_session *recording)
{
    if (recording->image)
        lgn_intake_take_back(recording->intake, recording->image);
    recording->image = NULL;
    lgn_intake_review(recording->intake);
}

static void destroy(struct lgn_recording_session *recording)
{
    struct lgn_archive_server *server = recording->server;
    /* First, so that whoever sees its counters go finds the count right. */
    lgn_meters_change(&server->meters, LGN_METER_RECORDINGS, -1);
    let_go_of_image(recording);
    lgn_task_rest(&server->tasks, &recording->task);
    lgn_counter_close(recording->feed.durable_counter);
    lgn_counter_close(recording->feed.position_counter);
    lgn_list_remove(&recording->intake->recordings, recording);
    if (recording->activity) {
        recording->activity->recording = NULL;
        lgn_activity_release(server, recording->activity);
    }
    server->recording_places--;
    free(recording);
}

static void on_stopped(void *context, const struct lgn_change *change, int64_t result)
{
    struct lgn_recording_session *recording = context;
    if (result < 0) {
        lgn_intake_fail(recording->intake, error_for(result));
        if (recording->server->closing)
            recording->server->close_error = (int)result;
    }
    if (recording->activity)
        lgn_replays_set_stop(recording->server, recording->activity, change->position);
    if (recording->announced)
        send_signal(recording, change->id, LGN_SIGNAL_STOP, change->position);
    destroy(recording);
}

static void end(struct lgn_recording_session *recording)
{
    struct lgn_archive_server *server = recording->server;
    if (recording->state == LGN_RECORDING_COUNTING)
        lgn_link_remove(&recording->turn);
    recording->state = LGN_RECORDING_ENDING;
    lgn_task_rest(&server->tasks, &recording->task);
    lgn_request_cancel(recording->adding_position);
    lgn_request_cancel(recording->adding_durable);
    let_go_of_image(recording);
    if (recording->intake->auto_stop)
        lgn_intake_finish(recording->intake);
    (void)lgn_store_submit(server->store, &(struct lgn_change){
                                              .kind = LGN_CHANGE_STOP,
                                              .writer = recording->feed.writer,
                                              .timestamp = lgn_epoch_ms(server->now),
                                              .done = on_stopped,
                                              .context = recording,
                                          });
}

/* Ends a session whose entry is active, but which the recorder never got. */
static int abandon(struct lgn_recording_session *recording)
{
    lgn_set_errmsg("cannot record %s: %s", recording->intake->original_channel, lgn_errmsg());
    lgn_intake_fail(recording->intake, LGN_ARC_ERROR_GENERIC);
    end(recording);
    return 1;
}

static void note_unsynced(struct lgn_archive_server *server, int64_t recording_id,
                          const struct lgn_writer_progress *progress)
{
    free(lgn_map_remove(&server->unsynced, recording_id));
    int64_t *synced = progress->error < 0 && progress->durable < progress->recorded
                          ? malloc(sizeof *synced)
                          : NULL;
    if (synced && lgn_map_put(&server->unsynced, recording_id, synced) == 0)
        *synced = progress->durable;
    else
        free(synced);
}

static void on_finished(struct lgn_roster_entry *entry)
{
    struct lgn_recording_session *recording =
        LGN_CONTAINER_OF(entry, struct lgn_recording_session, feed.entry);
    const struct lgn_writer_progress *progress = recording->feed.progress;
    recording->intake->stop_position = progress->recorded;
    recording->intake->broke_off = recording->feed.broke_off;
    note_unsynced(recording->server, recording->activity->recording_id, progress);
    if (progress->error < 0) {
        lgn_set_errmsg("%s", lgn_writer_error(recording->feed.writer));
        lgn_intake_fail(recording->intake, error_for(progress->error));
        if (recording->server->closing)
            recording->server->close_error = progress->error;
    }
    lgn_events_stopped(recording->server, recording);
    end(recording);
}

int lgn_recording_sessions_collect(struct lgn_archive_server *server)
{
    return lgn_roster_collect(&server->recorder.roster, on_finished);
}

/* ---- Running ---- */

/* An order can only be made more urgent. */
static void give_order(struct lgn_recording_session *recording, enum lgn_recording_order order)
{
    if (order <= atomic_load(&recording->feed.order))
        return;
    atomic_store(&recording->feed.order, order);
    if (recording->state == LGN_RECORDING_RUNNING)
        lgn_roster_ring(&recording->server->recorder.roster);
}

static void note_stop(struct lgn_recording_session *recording)
{
    recording->told_to_stop = true;
    recording->stopping_ns = lgn_min(recording->stopping_ns, recording->server->now.ns);
    if (recording->state == LGN_RECORDING_RUNNING)
        lgn_task_wake(&recording->server->tasks, &recording->task);
}

void lgn_recording_session_stop(struct lgn_recording_session *recording)
{
    if (recording->told_to_stop || !recording->image)
        return;
    note_stop(recording);
    lgn_stop_begin(&recording->stop, recording->image, lgn_acquire(&recording->feed.accepted));
    lgn_release(&recording->feed.stop_limit, recording->stop.limit);
}

void lgn_recording_session_cut(struct lgn_recording_session *recording)
{
    note_stop(recording);
    give_order(recording, LGN_ORDER_STOP);
}

bool lgn_recording_session_is_stopping(const struct lgn_recording_session *recording)
{
    const struct lgn_image *image = recording->image;
    return !image || recording->told_to_stop || atomic_load(&recording->feed.image_done) ||
           lgn_image_is_closed(image) ||
           lgn_acquire(&image->log.meta->end_of_stream_position) != INT64_MAX;
}

int64_t lgn_recording_session_stopping_since(struct lgn_recording_session *recording)
{
    if (recording->stopping_ns == INT64_MAX && lgn_recording_session_is_stopping(recording))
        recording->stopping_ns = recording->server->now.ns;
    return recording->stopping_ns;
}

int64_t lgn_recording_session_horizon(const struct lgn_recording_session *recording,
                                      bool counts_flight)
{
    const int64_t accepted = lgn_acquire(&recording->feed.accepted);
    if (!recording->image)
        return accepted;
    const struct lgn_image_info *info = lgn_image_info(recording->image);
    if (strcmp(info->source, "aeron:ipc") == 0) /* A spy's source is that too. */
        return lgn_log_producer_position(&recording->image->log);
    const struct lgn_counters *counters = &lgn_client_cnc(recording->server->client)->counters;
    const int32_t id = lgn_counters_find(counters, LGN_TYPE_RCV_HWM, info->correlation_id);
    const int64_t highest =
        id == LGN_NO_COUNTER ? accepted : lgn_acquire(lgn_counters_value(counters, id));
    return lgn_add_saturating(highest, counts_flight ? info->term_length : 0);
}

int64_t lgn_recording_session_durable(const struct lgn_recording_session *recording)
{
    return recording->announced && recording->feed.durable_counter
               ? lgn_counter_get(recording->feed.durable_counter)
               : recording->join_position;
}

/* After an order to stop, the publisher is set free without waiting for the last sync. */
static int when_running(struct lgn_recording_session *recording)
{
    struct lgn_feed *feed = &recording->feed;
    if (!atomic_load(&feed->image_done)) {
        if (atomic_load(&feed->order) != LGN_ORDER_RUN ||
            !lgn_stop_is_due(&recording->stop, recording->image, lgn_acquire(&feed->accepted),
                             recording->server->now.ns))
            return 0;
        give_order(recording, LGN_ORDER_DRAIN);
        return 1;
    }
    let_go_of_image(recording);
    lgn_task_rest(&recording->server->tasks, &recording->task);
    return 1;
}

/* ---- Beginning ---- */

static void start(struct lgn_recording_session *recording)
{
    struct lgn_archive_server *server = recording->server;
    struct lgn_activity *activity = recording->activity;
    const bool extends = recording->intake->extended_id != -1;

    atomic_store(&activity->counter_id, lgn_counter_id(recording->feed.position_counter));
    lgn_replays_resume_bounded(server, activity);
    lgn_link_remove(&recording->turn);
    recording->state = LGN_RECORDING_RUNNING;
    recording->announced = true;
    send_signal(recording, activity->recording_id, extends ? LGN_SIGNAL_EXTEND : LGN_SIGNAL_START,
                recording->join_position);
    lgn_events_started(server, recording);

    if (!recording->told_to_stop)
        lgn_task_rest(&server->tasks, &recording->task);
    recording->feed.image = recording->image;
    recording->feed.timeline = recording->intake->timeline;
    recording->feed.recorded = &activity->recorded;
    lgn_roster_send(&server->recorder.roster, &recording->feed.entry);
}

/* A counter is visible from the moment it exists, so it gets its value without delay. */
static int poll_counter(const struct lgn_recording_session *recording, struct lgn_request **request,
                        struct lgn_counter *const *counter)
{
    if (!*request)
        return 0;
    const int rc = lgn_pending_poll(request);
    if (rc == 0)
        lgn_counter_set(*counter, recording->join_position);
    return rc;
}

static int when_counting(struct lgn_recording_session *recording)
{
    struct lgn_feed *feed = &recording->feed;
    int rc = poll_counter(recording, &recording->adding_durable, &feed->durable_counter);
    if (rc == 0)
        rc = poll_counter(recording, &recording->adding_position, &feed->position_counter);
    if (rc < 0)
        return rc == -EINPROGRESS ? 0 : abandon(recording);
    /* Answers can come in the middle of a pass, but clients expect signals in the order of ids. */
    if (recording->server->starting.next != &recording->turn)
        return 0;
    start(recording);
    return 1;
}

static int step(struct lgn_task *task)
{
    struct lgn_recording_session *recording =
        LGN_CONTAINER_OF(task, struct lgn_recording_session, task);
    return recording->state == LGN_RECORDING_COUNTING ? when_counting(recording)
                                                      : when_running(recording);
}

static int add_counter(const struct lgn_recording_session *recording, enum lgn_counter_type type,
                       struct lgn_counter **counter, struct lgn_request **request)
{
    const struct lgn_archive_server *server = recording->server;
    const struct lgn_image_info *image = lgn_image_info(recording->image);
    const struct lgn_recording_key fields = {
        .recording_id = recording->activity->recording_id,
        .archive_id = server->id,
        .session_id = image->session_id,
        .source = lgn_span_of(image->source),
    };
    uint8_t key[LGN_RECORDING_KEY_MAX];
    const size_t key_length = lgn_recording_key_encode(&fields, key);

    /* A long channel is cut, so that the suffix always fits. */
    char suffix[48], label[LGN_COUNTER_LABEL_MAX + 1];
    lgn_format(suffix, sizeof suffix, " - archiveId=%" PRId64, server->id);
    lgn_format(label, sizeof label - strlen(suffix), "%s: %" PRId64 " %" PRId32 " %" PRId32 " %s",
               type == LGN_TYPE_REC_POSITION ? "rec-pos" : "rec-durable", fields.recording_id,
               image->session_id, image->stream_id, recording->intake->stripped_channel);
    memcpy(label + strlen(label), suffix, strlen(suffix) + 1);

    return lgn_add_counter_async(
        server->client,
        LGN_COUNTER_OPTIONS(.type_id = type, .label = label, .key = key, .key_length = key_length),
        counter, request);
}

/* Whoever finds rec-pos finds rec-durable too, since that is added first. */
static int add_counters(struct lgn_recording_session *recording)
{
    if (recording->server->sync != LGN_SYNC_NEVER) {
        const int rc = add_counter(recording, LGN_TYPE_REC_DURABLE,
                                   &recording->feed.durable_counter, &recording->adding_durable);
        if (rc < 0)
            return rc;
    }
    return add_counter(recording, LGN_TYPE_REC_POSITION, &recording->feed.position_counter,
                       &recording->adding_position);
}

static int join_activity(struct lgn_recording_session *recording, int64_t recording_id)
{
    recording->activity = lgn_activity_obtain(recording->server, recording_id);
    if (!recording->activity)
        return lgn_fail_no_memory();
    recording->activity->recording = recording;
    return 0;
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

static void on_catalogued(void *context, const struct lgn_change *change, int64_t result)
{
    struct lgn_recording_session *recording = context;
    if (result < 0) {
        lgn_intake_fail(recording->intake, refusal_for(change, result));
        destroy(recording);
        return;
    }
    recording->feed.writer = change->writer;
    lgn_clock_watch_begin_run(recording->server->clock_watch,
                              lgn_writer_timestamper(change->writer));
    if (!recording->activity && join_activity(recording, change->id) < 0) {
        abandon(recording);
        return;
    }
    lgn_release(&recording->activity->recorded, recording->join_position);
    recording->state = LGN_RECORDING_COUNTING;
    lgn_link_append(&recording->server->starting, &recording->turn);
    lgn_task_wake(&recording->server->tasks, &recording->task);
    if (add_counters(recording) < 0)
        abandon(recording);
}

static int catalogue(struct lgn_recording_session *recording)
{
    const struct lgn_archive_server *server = recording->server;
    const struct lgn_intake *intake = recording->intake;
    const struct lgn_image_info *image = lgn_image_info(recording->image);
    const bool extends = intake->extended_id != -1;
    const struct lgn_change change = {
        .kind = extends ? LGN_CHANGE_EXTEND : LGN_CHANGE_BEGIN,
        .id = intake->extended_id,
        .position = image->join_position,
        .run_id = intake->run_id,
        .entry = {.control_session_id = extends ? intake->requester.session_id : 0,
                  .correlation_id = extends ? intake->requester.correlation_id : 0,
                  .start_timestamp = lgn_epoch_ms(server->now),
                  .start_position = image->join_position,
                  .initial_term_id = image->initial_term_id,
                  .segment_length = (int32_t)server->config.segment_length,
                  .term_length = image->term_length,
                  .mtu = image->mtu,
                  .session_id = image->session_id,
                  .stream_id = image->stream_id,
                  .stripped_channel = lgn_span_of(intake->stripped_channel),
                  .original_channel = lgn_span_of(intake->original_channel),
                  .source_identity = lgn_span_of(image->source)},
        .done = on_catalogued,
        .context = recording,
    };
    const int rc = extends ? join_activity(recording, intake->extended_id) : 0;
    return rc < 0 ? rc : lgn_store_submit(server->store, &change);
}

void lgn_recording_session_begin(struct lgn_intake *intake, struct lgn_image *image)
{
    struct lgn_archive_server *server = intake->requester.server;
    if (intake->extended_id != -1 && lgn_activity_recording(server, intake->extended_id)) {
        lgn_set_errmsg("recording %" PRId64 " is active, so session %" PRId32 " cannot extend it; "
                       "give the channel a session-id",
                       intake->extended_id, lgn_image_info(image)->session_id);
        lgn_intake_fail(intake, LGN_ARC_ERROR_ACTIVE_RECORDING);
        return;
    }
    struct lgn_recording_session *recording = calloc(1, sizeof *recording);
    if (!recording || lgn_list_push(&intake->recordings, recording) < 0) {
        free(recording);
        (void)lgn_fail_no_memory();
        lgn_intake_fail(intake, LGN_ARC_ERROR_GENERIC);
        return;
    }
    lgn_image_retain(image);
    recording->server = server;
    recording->intake = intake;
    recording->image = image;
    recording->join_position = recording->event_position = lgn_image_info(image)->join_position;
    recording->feed.accepted = recording->join_position;
    recording->feed.appeared_ns = lgn_clock_watch_last_look(server->clock_watch);
    recording->feed.stop_limit = INT64_MAX;
    recording->stopping_ns = INT64_MAX;
    recording->task.step = step;
    server->recording_places++;
    lgn_intake_give_up_place(intake);
    lgn_meters_change(&server->meters, LGN_METER_RECORDINGS, 1);
    if (catalogue(recording) < 0) {
        lgn_intake_fail(intake, LGN_ARC_ERROR_GENERIC);
        destroy(recording);
    }
}
