#include "archive/recording/recorder.h"

#include "base/assert.h"
#include "client/image.h"
#include "store/writer.h"

/* A stall shows only as a sleep that overruns, and a message may then have waited since the last
 * look. So the recorder looks this often. Many inputs make a look cost more. */
static int64_t look_interval_ns(const struct lgn_recorder *recorder)
{
    return 10 * LGN_MS + recorder->input_count * 25 * LGN_US;
}

static void start(struct lgn_recorder *recorder, struct lgn_recorder_input *input)
{
    lgn_writer_start(input->writer, recorder->worker.io);
    lgn_writer_watch_cleaning(input->writer, lgn_image_cleaning_position(input->image));
    input->progress = lgn_writer_progress(input->writer);
    LGN_CHECK(input->progress->accepted == lgn_image_position(input->image));
    input->shown_written = input->shown_recorded = input->shown_durable = input->progress->accepted;
    input->drain_limit = INT64_MAX;
    input->timestamper = lgn_writer_timestamper(input->writer);
    if (atomic_exchange(&recorder->resets_clock, false) || !recorder->clock.is_set)
        recorder->clock = input->timestamper->own_clock;
    input->timestamper->shared_clock = &recorder->clock;
    input->timestamper->copied_times = input->timeline ? &input->timeline->copied_times : NULL;
    input->timestamper->rest_ns = 3 * look_interval_ns(recorder);
    input->timestamper->is_remote = input->is_remote;
    input->timestamper->empty_ns = input->appeared_ns ? input->appeared_ns : lgn_monotonic_ns();
    recorder->input_count++;
}

static int64_t end_of_stream(const struct lgn_image *image)
{
    return lgn_acquire(&image->log.meta->end_of_stream_position);
}

int64_t lgn_known_stream_end(const struct lgn_image *image, bool is_remote)
{
    if (end_of_stream(image) != INT64_MAX)
        return end_of_stream(image);
    return is_remote ? lgn_acquire(&image->log.meta->known_end)
                     : lgn_log_checked_producer_position(&image->log);
}

static int stop_reading(struct lgn_recorder_input *input)
{
    const struct lgn_image *image = input->image;
    const int64_t position = input->progress->accepted;
    const bool is_at_end = position >= end_of_stream(image);
    input->broke_off = lgn_image_is_revoked(image) || lgn_image_loss_at(image, position) ||
                       (lgn_image_is_closed(image) && !is_at_end);
    input->is_at_end = is_at_end && !input->broke_off;
    input->stream_end = lgn_known_stream_end(image, input->is_remote);
    input->has_stopped_reading = true;
    lgn_writer_finish(input->writer);
    return 1;
}

static int release_written(struct lgn_recorder *recorder, struct lgn_recorder_input *input)
{
    const struct lgn_writer_progress *progress = input->progress;
    const int64_t kept = input->holds_until_recorded ? progress->recorded : progress->written;
    const int32_t length = (int32_t)(kept - lgn_image_position(input->image));
    if (length > 0)
        lgn_image_consume(input->image, length);
    if (LGN_LIKELY(!input->has_stopped_reading) ||
        (kept < progress->accepted && !progress->finished))
        return length > 0;
    input->image = NULL;
    recorder->input_count--;
    atomic_store(&input->image_done, true);
    lgn_session_worker_wake_conductor(&recorder->worker);
    return 1;
}

/* A publisher is never a whole term ahead, so this bounds the drain of one that carries on. */
static bool has_drained(struct lgn_recorder_input *input)
{
    if (input->drain_limit == INT64_MAX)
        input->drain_limit = input->progress->accepted + lgn_image_info(input->image)->term_length;
    return input->progress->accepted >= input->drain_limit;
}

/* Takes no more than the drain allows, but always at least one frame. */
static int32_t append_run(struct lgn_recorder_input *input, const struct lgn_frame *frames,
                          int32_t term_remaining, struct lgn_time now)
{
    const int64_t run = input->drain_limit - input->progress->accepted;
    const int64_t first = lgn_align_up(lgn_frame_length(frames), LGN_FRAME_HEADER);
    const int32_t limit = (int32_t)lgn_min(lgn_max(run, first), term_remaining);
    return run == 0 ? 0 : lgn_writer_append(input->writer, frames, limit, now);
}

static int take_frames(struct lgn_recorder *recorder, struct lgn_recorder_input *input,
                       struct lgn_time now)
{
    const enum lgn_recording_order order = atomic_load(&input->order);
    input->drain_limit = lgn_min(input->drain_limit, lgn_acquire(&input->stop_limit));
    int32_t term_remaining;
    const int64_t position = input->progress->accepted;
    const struct lgn_frame *frames = lgn_image_peek_at(input->image, position, &term_remaining);
    if (LGN_UNLIKELY(!frames || input->progress->error < 0 || order == LGN_ORDER_STOP ||
                     (order == LGN_ORDER_DRAIN && has_drained(input))))
        return stop_reading(input);

    if (lgn_frame_length(frames) <= 0) {
        lgn_timestamper_note_empty(input->timestamper, now.ns);
        const bool over = order == LGN_ORDER_DRAIN || position >= end_of_stream(input->image);
        return over ? stop_reading(input) : 0;
    }
    const struct lgn_quiet quiet = lgn_sleeper_last_quiet();
    if (input->timestamper->empty_ns >= quiet.from_ns &&
        input->timestamper->empty_ns < quiet.until_ns)
        lgn_timestamper_note_empty(input->timestamper, quiet.until_ns);
    const int64_t wanted = input->timeline ? atomic_load(&input->timeline->wanted) : 0;
    const int32_t taken = append_run(input, frames, term_remaining, now);
    if (input->timeline && atomic_load(&input->timeline->wanted) != wanted)
        lgn_session_worker_wake_conductor(&recorder->worker);
    if (taken == 0)
        return input->progress->error < 0;
    if (LGN_UNLIKELY(input->padding) && lgn_padding_scan(input->padding, frames, position, taken))
        lgn_session_worker_wake_conductor(&recorder->worker);
    lgn_release(&input->accepted, input->progress->accepted);
    recorder->worker.pass_bytes += taken;
    return 1;
}

static int show_progress(struct lgn_recorder_input *input)
{
    const struct lgn_writer_progress *progress = input->progress;
    LGN_ASSERT(progress->durable <= progress->recorded && progress->recorded <= progress->accepted);
    int work = 0;
    if (progress->written > input->shown_written) {
        input->shown_written = progress->written;
        lgn_release(&input->open->written, progress->written);
        struct lgn_doorbell *doorbell = input->recorder->worker.doorbell;
        if (atomic_load_explicit(&input->open->feeds, memory_order_relaxed) > 0)
            lgn_doorbell_ring(doorbell, lgn_named_topic(doorbell, LGN_TOPIC_REPLAYER));
    }
    if (progress->recorded > input->shown_recorded) {
        input->shown_recorded = progress->recorded;
        /* First, so that a client who sees the counter can at once replay that far. */
        lgn_release(&input->open->recorded, progress->recorded);
        lgn_counter_set(input->position_counter, progress->recorded);
        work++;
    }
    if (progress->durable > input->shown_durable && input->durable_counter) {
        input->shown_durable = progress->durable;
        lgn_counter_set(input->durable_counter, progress->durable);
        work++;
    }
    return work;
}

static int step_input(struct lgn_scheduled *member, struct lgn_time now)
{
    struct lgn_recorder_input *input =
        LGN_CONTAINER_OF(member, struct lgn_recorder_input, entry.scheduled);
    struct lgn_recorder *recorder = input->recorder;
    if (LGN_UNLIKELY(!input->progress))
        start(recorder, input);
    int work = input->has_stopped_reading ? 0 : take_frames(recorder, input, now);
    work += input->image ? release_written(recorder, input) : 0;
    work += show_progress(input);
    return lgn_session_worker_end_step(&recorder->worker, &input->entry,
                                       input->progress->finished ? LGN_STEP_FINISHED : work,
                                       now.ns);
}

static void watch_input(struct lgn_scheduled *member, struct lgn_sleeper *sleeper)
{
    const struct lgn_recorder_input *input =
        LGN_CONTAINER_OF(member, struct lgn_recorder_input, entry.scheduled);
    input->timestamper->rest_ns = 3 * look_interval_ns(input->recorder);
    if (!input->has_stopped_reading)
        lgn_image_watch(input->image, sleeper);
}

void lgn_recorder_send(struct lgn_recorder *recorder, struct lgn_recorder_input *input)
{
    input->recorder = recorder;
    input->entry.scheduled = (struct lgn_scheduled){.step = step_input, .watch = watch_input};
    lgn_session_worker_send(&recorder->worker, &input->entry);
}

static int work(void *state, struct lgn_time now)
{
    LGN_RUN_AS(LGN_RECORDER_THREAD);
    struct lgn_recorder *recorder = state;
    const int done = lgn_session_worker_work(&recorder->worker, now);
    const int64_t before = recorder->total_bytes;
    recorder->total_bytes += recorder->worker.pass_bytes;
    if (recorder->ring_stride &&
        lgn_align_down(recorder->total_bytes, recorder->ring_stride) > before)
        lgn_session_worker_wake_conductor(&recorder->worker);
    return done;
}

static void watch(void *state, struct lgn_sleeper *sleeper, struct lgn_time now)
{
    LGN_RUN_AS(LGN_RECORDER_THREAD);
    struct lgn_recorder *recorder = state;
    if (recorder->input_count > 0)
        lgn_sleeper_wake_by(sleeper, now.ns + look_interval_ns(recorder));
    lgn_session_worker_watch(&recorder->worker, sleeper);
}

struct lgn_agent lgn_recorder_agent(struct lgn_recorder *recorder)
{
    return (struct lgn_agent){"recorder", recorder, work, watch};
}
