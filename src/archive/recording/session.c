#include "archive/recording/session.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/text.h"
#include "client/image.h"
#include "shm/counter_types.h"
#include "store/writer.h"
#include "wire/archive_counter.h"

static void send_signal(const struct lgn_recording_session *recording, int64_t recording_id,
                        enum lgn_signal_type signal, int64_t position)
{
    const struct lgn_recording_params *params = recording->params;
    lgn_reply_signal(&params->requester, signal, recording_id, params->subscription_id, position);
}

/* ---- The record of gaps ---- */

static void note(const struct lgn_recording_session *recording, struct lgn_gap_event event)
{
    event.epoch_ms = lgn_epoch_ms(recording->archive->now);
    event.recording_id = recording->recording_id;
    lgn_store_note(recording->sessions->catalog->store, &event);
}

static void note_beginning(const struct lgn_recording_session *recording)
{
    const int64_t position = recording->join_position;
    const struct lgn_recording_attempt *attempt = recording->attempt;
    if (recording->extended_id == -1)
        note(recording,
             (struct lgn_gap_event){.kind = LGN_EVENT_BEGAN,
                                    .position = position,
                                    .other = attempt && attempt->takes_over ? position
                                                                            : recording->origin});
    else if (attempt)
        note(recording, (struct lgn_gap_event){.kind = LGN_EVENT_CONTINUED, .position = position});
}

static int note_padding(const struct lgn_recording_session *recording, bool has_finished)
{
    int count = 0;
    for (struct lgn_padded_range range;
         recording->input.padding &&
         lgn_padding_take(recording->input.padding, has_finished, &range);
         count++)
        note(recording, (struct lgn_gap_event){
                            .kind = LGN_EVENT_PADDED, .position = range.from, .other = range.to});
    return count;
}

int lgn_recording_session_note_padding(struct lgn_recording_session *recording)
{
    if (recording->archive->now.ns < recording->padding_due_ns ||
        note_padding(recording, false) == 0)
        return 0;
    recording->padding_due_ns = lgn_archive_deadline(recording->archive, LGN_SECOND);
    return 1;
}

static enum lgn_ending ending_of(const struct lgn_recording_session *recording, int64_t stop)
{
    const struct lgn_recorder_input *input = &recording->input;
    const int error = lgn_writer_progress(input->writer)->error;
    if (recording->params->is_copy)
        return LGN_ENDED_ASKED;
    if (recording->state != LGN_RECORDING_RUNNING || error == -EBADMSG)
        return LGN_ENDED_BROKE_OFF;
    if (error < 0 && (!input->is_at_end || stop < input->stream_end))
        return LGN_ENDED_DISK;
    if (input->is_at_end)
        return LGN_ENDED_WHOLE;
    if (!recording->is_shut_down)
        return input->broke_off && (!recording->told_to_stop || stop < input->stream_end)
                   ? LGN_ENDED_BROKE_OFF
                   : LGN_ENDED_ASKED;
    /* Our own driver has stopped its publishers by now. */
    return recording->archive->closing && recording->archive->config.has_own_driver &&
                   !input->is_remote && !input->broke_off && stop == input->stream_end
               ? LGN_ENDED_WHOLE
               : LGN_ENDED_SHUTDOWN;
}

static void note_ending(const struct lgn_recording_session *recording)
{
    const int64_t stop = lgn_writer_progress(recording->input.writer)->recorded;
    const enum lgn_ending ending = ending_of(recording, stop);
    /* What a standing recording holds back is not lost. */
    const bool has_lost =
        ending == LGN_ENDED_BROKE_OFF || (ending == LGN_ENDED_DISK && !recording->attempt);
    note_padding(recording, true);
    note(recording, (struct lgn_gap_event){
                        .kind = LGN_EVENT_ENDED,
                        .ending = ending,
                        .position = stop,
                        .other = has_lost ? lgn_max(stop, recording->input.stream_end) : stop});
    if (!recording->attempt)
        return;
    /* Frames whose write failed had been taken from the log a little earlier. */
    const int64_t empty_ns = lgn_writer_timestamper(recording->input.writer)->empty_ns;
    recording->attempt->ended_ns =
        stop > recording->join_position ? empty_ns - (ending == LGN_ENDED_DISK) * LGN_SECOND : 0;
    recording->attempt->ending = ending;
}

/* ---- Ending ---- */

void lgn_recording_session_free(struct lgn_recording_session *recording)
{
    struct lgn_archive_context *archive = recording->archive;
    LGN_ASSERT(!recording->image && !lgn_link_is_linked(&recording->turn));
    /* First, so that whoever sees its counters go finds the count right. */
    lgn_archive_counters_change(&archive->counters, LGN_ARC_COUNTER_RECORDINGS, -1);
    lgn_task_rest(&archive->tasks, &recording->task);
    lgn_counter_close(recording->input.durable_counter);
    lgn_counter_close(recording->input.position_counter);
    if (recording->open) {
        recording->open->recording = NULL;
        lgn_open_recording_release(recording->sessions->catalog, recording->open);
    }
    if (recording->attempt) {
        recording->attempt->session = NULL;
        lgn_task_wake(&archive->tasks, recording->params->standing);
    }
    lgn_padding_close(recording->input.padding);
    recording->sessions->places--;
    free(recording);
}

void lgn_recording_session_announce_stop(struct lgn_recording_session *recording,
                                         const struct lgn_change *change)
{
    LGN_ASSERT(recording->state == LGN_RECORDING_ENDING);
    if (recording->open)
        lgn_replays_set_stop(recording->sessions->replays, recording->open, change->position);
    if (recording->announced)
        send_signal(recording, change->id, LGN_SIGNAL_STOP, change->position);
}

void lgn_recording_session_end(struct lgn_recording_session *recording, lgn_change_handler *done)
{
    struct lgn_archive_context *archive = recording->archive;
    LGN_ASSERT(recording->state != LGN_RECORDING_ENDING && !recording->image);
    note_ending(recording);
    if (recording->state == LGN_RECORDING_COUNTING)
        lgn_link_remove(&recording->turn);
    recording->state = LGN_RECORDING_ENDING;
    lgn_task_rest(&archive->tasks, &recording->task);
    lgn_request_cancel(recording->adding_position);
    lgn_request_cancel(recording->adding_durable);
    const struct lgn_change change = {
        .kind = LGN_CHANGE_STOP,
        .writer = recording->input.writer,
        .timestamp = lgn_epoch_ms(archive->now),
        .done = done,
        .context = recording,
    };
    (void)lgn_store_submit(recording->sessions->catalog->store, &change);
}

/* ---- Running ---- */

/* An order can only be made more urgent. */
static void give_order(struct lgn_recording_session *recording, enum lgn_recording_order order)
{
    if (order <= atomic_load(&recording->input.order))
        return;
    atomic_store(&recording->input.order, order);
    if (recording->state == LGN_RECORDING_RUNNING)
        lgn_session_worker_ring(&recording->sessions->recorder->worker);
}

static void note_stop(struct lgn_recording_session *recording)
{
    recording->is_shut_down |=
        lgn_archive_is_leaving(recording->archive) && !recording->told_to_stop;
    recording->told_to_stop = true;
    recording->stopping_ns = lgn_min(recording->stopping_ns, recording->archive->now.ns);
    if (recording->state == LGN_RECORDING_RUNNING)
        lgn_task_wake(&recording->archive->tasks, &recording->task);
}

void lgn_recording_session_stop(struct lgn_recording_session *recording)
{
    if (recording->told_to_stop || !recording->image)
        return;
    note_stop(recording);
    lgn_stop_begin(&recording->stop, recording->image, recording->input.is_remote,
                   lgn_acquire(&recording->input.accepted));
    lgn_release(&recording->input.stop_limit, recording->stop.limit);
}

void lgn_recording_session_cut(struct lgn_recording_session *recording)
{
    note_stop(recording);
    give_order(recording, LGN_ORDER_STOP);
}

bool lgn_recording_session_is_stopping(const struct lgn_recording_session *recording)
{
    const struct lgn_image *image = recording->image;
    return !image || recording->told_to_stop || atomic_load(&recording->input.image_done) ||
           lgn_image_is_closed(image) ||
           lgn_acquire(&image->log.meta->end_of_stream_position) != INT64_MAX;
}

int64_t lgn_recording_session_stopping_since(struct lgn_recording_session *recording)
{
    if (recording->stopping_ns == INT64_MAX && lgn_recording_session_is_stopping(recording))
        recording->stopping_ns = recording->archive->now.ns;
    return recording->stopping_ns;
}

int64_t lgn_recording_session_horizon(const struct lgn_recording_session *recording,
                                      bool counts_flight)
{
    const int64_t accepted = lgn_acquire(&recording->input.accepted);
    if (!recording->image)
        return accepted;
    const struct lgn_image_info *info = lgn_image_info(recording->image);
    if (!recording->input.is_remote)
        return lgn_log_producer_position(&recording->image->log);
    const struct lgn_counters *counters = &lgn_client_cnc(recording->archive->client)->counters;
    const int32_t id = lgn_counters_find(counters, LGN_TYPE_RCV_HWM, info->correlation_id);
    const int64_t highest =
        id == LGN_NO_COUNTER ? accepted : lgn_acquire(lgn_counters_value(counters, id));
    return lgn_add_saturating(highest, counts_flight ? info->term_length : 0);
}

int64_t lgn_recording_session_durable(const struct lgn_recording_session *recording)
{
    return recording->announced && recording->input.durable_counter
               ? lgn_counter_get(recording->input.durable_counter)
               : recording->join_position;
}

int lgn_recording_session_poll_stop(struct lgn_recording_session *recording)
{
    LGN_ASSERT(recording->state == LGN_RECORDING_RUNNING && recording->told_to_stop);
    struct lgn_recorder_input *input = &recording->input;
    if (atomic_load(&input->order) != LGN_ORDER_RUN ||
        !lgn_stop_is_due(&recording->stop, recording->image, lgn_acquire(&input->accepted),
                         recording->archive->now.ns))
        return 0;
    give_order(recording, LGN_ORDER_DRAIN);
    return 1;
}

/* ---- Beginning ---- */

static void start(struct lgn_recording_session *recording)
{
    struct lgn_archive_context *archive = recording->archive;
    struct lgn_open_recording *open = recording->open;
    const bool extends = recording->extended_id != -1;

    atomic_store(&open->counter_id, lgn_counter_id(recording->input.position_counter));
    lgn_replays_resume_bounded(recording->sessions->replays, open);
    lgn_link_remove(&recording->turn);
    recording->state = LGN_RECORDING_RUNNING;
    recording->announced = true;
    send_signal(recording, open->recording_id, extends ? LGN_SIGNAL_EXTEND : LGN_SIGNAL_START,
                recording->join_position);

    if (!recording->told_to_stop && !recording->input.padding)
        lgn_task_rest(&archive->tasks, &recording->task);
    if (recording->attempt)
        lgn_task_wake(&archive->tasks, recording->params->standing);
    recording->input.image = recording->image;
    recording->input.timeline = recording->params->timeline;
    recording->input.open = open;
    lgn_recorder_send(recording->sessions->recorder, &recording->input);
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

int lgn_recording_session_start(struct lgn_recording_session *recording)
{
    LGN_ASSERT(recording->state == LGN_RECORDING_COUNTING);
    struct lgn_recorder_input *input = &recording->input;
    int rc = poll_counter(recording, &recording->adding_durable, &input->durable_counter);
    if (rc == 0)
        rc = poll_counter(recording, &recording->adding_position, &input->position_counter);
    if (rc < 0)
        return rc == -EINPROGRESS ? 0 : rc;
    /* Answers can come in the middle of a pass, but clients expect signals in the order of ids. */
    if (recording->sessions->starting.next != &recording->turn)
        return 0;
    start(recording);
    return 1;
}

static int add_counter(const struct lgn_recording_session *recording, enum lgn_counter_type type,
                       struct lgn_counter **counter, struct lgn_request **request)
{
    const struct lgn_archive_context *archive = recording->archive;
    const struct lgn_image_info *image = lgn_image_info(recording->image);
    const struct lgn_recording_key fields = {
        .recording_id = recording->open->recording_id,
        .archive_id = archive->id,
        .session_id = image->session_id,
        .source = lgn_span_of(image->source),
    };
    uint8_t key[LGN_RECORDING_KEY_MAX];
    const size_t key_length = lgn_recording_key_encode(&fields, key);

    /* A long channel is cut, so that the suffix always fits. */
    char suffix[48], label[LGN_COUNTER_LABEL_MAX + 1];
    lgn_format(suffix, sizeof suffix, " - archiveId=%" PRId64, archive->id);
    lgn_format(label, sizeof label - strlen(suffix), "%s: %" PRId64 " %" PRId32 " %" PRId32 " %s",
               type == LGN_TYPE_REC_POSITION ? "rec-pos" : "rec-durable", fields.recording_id,
               image->session_id, image->stream_id, recording->params->stripped_channel);
    memcpy(label + strlen(label), suffix, strlen(suffix) + 1);

    return lgn_add_counter_async(
        archive->client,
        LGN_COUNTER_OPTIONS(.type_id = type, .label = label, .key = key, .key_length = key_length),
        counter, request);
}

static int join_recording(struct lgn_recording_session *recording, int64_t recording_id)
{
    recording->open = lgn_open_recording_obtain(recording->sessions->catalog, recording_id);
    if (!recording->open)
        return lgn_fail_no_memory();
    LGN_CHECK(!recording->open->recording); /* Two would write over each other. */
    recording->open->recording = recording;
    return 0;
}

int lgn_recording_session_add_counters(struct lgn_recording_session *recording,
                                       const struct lgn_change *change)
{
    LGN_ASSERT(recording->state == LGN_RECORDING_CATALOGUING);
    struct lgn_recording_sessions *sessions = recording->sessions;
    recording->input.writer = change->writer;
    recording->recording_id = change->id;
    if (recording->attempt)
        recording->attempt->recording_id = change->id;
    note_beginning(recording);
    lgn_wall_clock_begin_run(sessions->clock, lgn_writer_timestamper(change->writer));
    int rc = recording->open ? 0 : join_recording(recording, change->id);
    if (rc < 0 || (recording->input.is_remote &&
                   (rc = lgn_padding_open(&recording->input.padding, recording->image)) < 0))
        return rc;
    lgn_release(&recording->open->written, recording->join_position);
    lgn_release(&recording->open->recorded, recording->join_position);
    recording->state = LGN_RECORDING_COUNTING;
    lgn_link_append(&sessions->starting, &recording->turn);
    lgn_task_wake(&recording->archive->tasks, &recording->task);

    /* Whoever finds rec-pos finds rec-durable too, since that is added first. */
    if (sessions->catalog->sync != LGN_SYNC_NEVER)
        rc = add_counter(recording, LGN_TYPE_REC_DURABLE, &recording->input.durable_counter,
                         &recording->adding_durable);
    return rc < 0 ? rc
                  : add_counter(recording, LGN_TYPE_REC_POSITION,
                                &recording->input.position_counter, &recording->adding_position);
}

int lgn_recording_session_catalogue(struct lgn_recording_session *recording,
                                    lgn_change_handler *done)
{
    const struct lgn_archive_context *archive = recording->archive;
    const struct lgn_recording_params *params = recording->params;
    const struct lgn_image_info *image = lgn_image_info(recording->image);
    const bool extends = recording->extended_id != -1;
    /* No request stands behind a standing recording's extension, but each needs an id of its own.
     */
    const int64_t request_id =
        recording->attempt ? archive->now.epoch_ns : params->requester.correlation_id;
    const struct lgn_change change = {
        .kind = extends ? LGN_CHANGE_EXTEND : LGN_CHANGE_BEGIN,
        .id = recording->extended_id,
        .position = recording->join_position,
        .run_id = params->run_id,
        .entry = {.control_session_id = extends ? params->requester.session_id : 0,
                  .correlation_id = extends ? request_id : 0,
                  .start_timestamp = lgn_epoch_ms(archive->now),
                  .start_position = recording->join_position,
                  .initial_term_id = image->initial_term_id,
                  .segment_length = (int32_t)archive->config.segment_length,
                  .term_length = image->term_length,
                  .mtu = image->mtu,
                  .session_id = image->session_id,
                  .stream_id = image->stream_id,
                  .stripped_channel = lgn_span_of(params->stripped_channel),
                  .original_channel = lgn_span_of(params->original_channel),
                  .source_identity = lgn_span_of(image->source)},
        .done = done,
        .context = recording,
    };
    const int rc = extends ? join_recording(recording, recording->extended_id) : 0;
    return rc < 0 ? rc : lgn_store_submit(recording->sessions->catalog->store, &change);
}

struct lgn_recording_session *lgn_recording_session_new(struct lgn_recording_sessions *sessions,
                                                        const struct lgn_recording_params *params,
                                                        struct lgn_image *image,
                                                        struct lgn_recording_attempt *attempt)
{
    struct lgn_recording_session *recording = malloc(sizeof *recording);
    if (!recording)
        return NULL;
    const int64_t join_position = lgn_image_position(image);
    const struct lgn_log_meta *meta = image->log.meta;
    *recording = (struct lgn_recording_session){
        .archive = sessions->archive,
        .sessions = sessions,
        .params = params,
        .image = image,
        .extended_id = attempt ? attempt->recording_id : params->extended_id,
        .recording_id = -1,
        .attempt = attempt,
        .origin = atomic_load(&meta->has_origin) ? atomic_load(&meta->origin) : -1,
        .stopping_ns = INT64_MAX,
        .join_position = join_position,
        .event_position = join_position,
        .input = {.appeared_ns =
                      attempt ? attempt->waiting_ns : lgn_wall_clock_last_look(sessions->clock),
                  .holds_until_recorded = attempt != NULL,
                  .is_remote = lgn_image_is_remote(image),
                  .stop_limit = INT64_MAX,
                  .accepted = join_position},
    };
    if (attempt)
        attempt->session = recording;
    lgn_image_retain(image);
    sessions->places++;
    lgn_archive_counters_change(&sessions->archive->counters, LGN_ARC_COUNTER_RECORDINGS, 1);
    return recording;
}
