#include "archive/recording/recorder.h"

#include "store/writer.h"

/* A stall shows only as a sleep that overruns, and a message may then have waited since the last
 * look. So the recorder looks this often. Many feeds make a look cost more. */
static int64_t look_interval_ns(const struct lgn_recorder *recorder)
{
    return 10 * LGN_MS + recorder->feed_count * 25 * LGN_US;
}

static void start(struct lgn_recorder *recorder, struct lgn_feed *feed)
{
    lgn_writer_start(feed->writer, recorder->io);
    lgn_writer_watch_cleaning(feed->writer, lgn_image_cleaning_position(feed->image));
    feed->progress = lgn_writer_progress(feed->writer);
    feed->shown_recorded = feed->shown_durable = feed->progress->accepted;
    feed->drain_limit = INT64_MAX;
    feed->timestamper = lgn_writer_timestamper(feed->writer);
    feed->timestamper->clock = lgn_system_clock();
    feed->timestamper->empty_ns = feed->appeared_ns ? feed->appeared_ns : lgn_monotonic_ns();
    feed->is_remote = strcmp(lgn_image_info(feed->image)->source, "aeron:ipc") != 0;
    recorder->feed_count++;
}

static void wake_conductor(const struct lgn_recorder *recorder)
{
    struct lgn_doorbell *doorbell = recorder->roster.doorbell;
    lgn_doorbell_ring(doorbell, lgn_named_topic(doorbell, LGN_TOPIC_ARCHIVE));
}

static int stop_reading(struct lgn_recorder *recorder, struct lgn_feed *feed)
{
    feed->broke_off = lgn_image_is_revoked(feed->image) || lgn_image_loss(feed->image) ||
                      (lgn_image_is_closed(feed->image) && !lgn_image_is_at_end(feed->image));
    feed->image = NULL;
    recorder->feed_count--;
    atomic_store(&feed->image_done, true);
    wake_conductor(recorder);
    lgn_writer_finish(feed->writer);
    return 1;
}

/* A publisher is never a whole term ahead, so this bounds the drain of one that carries on. */
static bool has_drained(struct lgn_feed *feed)
{
    if (feed->drain_limit == INT64_MAX)
        feed->drain_limit = feed->progress->accepted + lgn_image_info(feed->image)->term_length;
    return feed->progress->accepted >= feed->drain_limit;
}

/* Takes no more than the drain allows, and than shares one arrival time at a replication's source.
 * That is always at least one frame, once its time is known. */
static int32_t append_run(struct lgn_feed *feed, const struct lgn_frame *frames,
                          int32_t term_remaining, struct lgn_time now)
{
    const int64_t position = feed->progress->accepted;
    int64_t run = feed->drain_limit - position;
    if (feed->timeline)
        run = lgn_min(run, lgn_timeline_at(feed->timeline, position, feed->timestamper));
    const int64_t first = lgn_align_up(lgn_frame_length(frames), LGN_FRAME_HEADER);
    const int32_t limit = (int32_t)lgn_min(lgn_max(run, first), term_remaining);
    return run == 0 ? 0 : lgn_writer_append(feed->writer, frames, limit, now);
}

static int take_frames(struct lgn_recorder *recorder, struct lgn_feed *feed, struct lgn_time now)
{
    const enum lgn_recording_order order = atomic_load(&feed->order);
    feed->drain_limit = lgn_min(feed->drain_limit, lgn_acquire(&feed->stop_limit));
    int32_t term_remaining;
    const struct lgn_frame *frames = lgn_image_peek(feed->image, &term_remaining);
    if (LGN_UNLIKELY(!frames || feed->progress->error < 0 || order == LGN_ORDER_STOP ||
                     (order == LGN_ORDER_DRAIN && has_drained(feed))))
        return stop_reading(recorder, feed);

    if (lgn_frame_length(frames) <= 0) {
        lgn_timestamper_note_empty(feed->timestamper, now.ns);
        const bool over = order == LGN_ORDER_DRAIN || lgn_image_is_at_end(feed->image);
        return over ? stop_reading(recorder, feed) : 0;
    }
    const struct lgn_quiet quiet = lgn_sleeper_last_quiet();
    if (feed->timestamper->empty_ns >= quiet.from_ns &&
        feed->timestamper->empty_ns < quiet.until_ns)
        lgn_timestamper_note_empty(feed->timestamper, quiet.until_ns);
    const int32_t taken = append_run(feed, frames, term_remaining, now);
    if (taken == 0)
        return feed->progress->error < 0;
    lgn_image_consume(feed->image, taken);
    lgn_release(&feed->accepted, feed->progress->accepted);
    recorder->pass_bytes += taken;
    return 1;
}

static int show_progress(struct lgn_feed *feed)
{
    const struct lgn_writer_progress *progress = feed->progress;
    int work = 0;
    if (progress->recorded > feed->shown_recorded) {
        feed->shown_recorded = progress->recorded;
        /* First, so that a client who sees the counter can at once replay that far. */
        lgn_release(feed->recorded, progress->recorded);
        lgn_counter_set(feed->position_counter, progress->recorded);
        work++;
    }
    if (progress->durable > feed->shown_durable && feed->durable_counter) {
        feed->shown_durable = progress->durable;
        lgn_counter_set(feed->durable_counter, progress->durable);
        work++;
    }
    return work;
}

static int step_feed(struct lgn_roster *roster, struct lgn_roster_entry *entry, struct lgn_time now)
{
    struct lgn_recorder *recorder = LGN_CONTAINER_OF(roster, struct lgn_recorder, roster);
    struct lgn_feed *feed = LGN_CONTAINER_OF(entry, struct lgn_feed, entry);
    if (LGN_UNLIKELY(!feed->progress))
        start(recorder, feed);
    int work = feed->image ? take_frames(recorder, feed, now) : 0;
    work += show_progress(feed);
    return feed->progress->finished ? LGN_ROSTER_FINISHED : work;
}

static void watch_feed(struct lgn_roster *roster, struct lgn_roster_entry *entry,
                       struct lgn_sleeper *sleeper)
{
    const struct lgn_recorder *recorder = LGN_CONTAINER_OF(roster, struct lgn_recorder, roster);
    const struct lgn_feed *feed = LGN_CONTAINER_OF(entry, struct lgn_feed, entry);
    if (feed->is_remote)
        feed->timestamper->stall_ns = 3 * look_interval_ns(recorder);
    if (feed->image)
        lgn_image_watch(feed->image, sleeper);
}

static int work(void *state, struct lgn_time now)
{
    struct lgn_recorder *recorder = state;
    recorder->pass_bytes = 0;
    int done = lgn_roster_work(&recorder->roster, now);
    done += lgn_store_io_poll(recorder->io, now);
    if (done == 0)
        return 0;
    lgn_meters_end_pass(recorder->meters, LGN_ARCHIVE_RECORDER, now.ns, recorder->pass_bytes);
    const int64_t before = recorder->total_bytes;
    recorder->total_bytes += recorder->pass_bytes;
    if (recorder->ring_stride &&
        lgn_align_down(recorder->total_bytes, recorder->ring_stride) > before)
        wake_conductor(recorder);
    return done;
}

static void watch(void *state, struct lgn_sleeper *sleeper, struct lgn_time now)
{
    struct lgn_recorder *recorder = state;
    if (recorder->feed_count > 0)
        lgn_sleeper_wake_by(sleeper, now.ns + look_interval_ns(recorder));
    lgn_roster_watch(&recorder->roster, sleeper);
    lgn_sleeper_watch_descriptor(sleeper, lgn_store_io_arm(recorder->io));
    lgn_sleeper_wake_by(sleeper, lgn_store_io_due_ns(recorder->io));
}

int lgn_recorder_open(struct lgn_recorder *recorder, const struct lgn_store *store,
                      enum lgn_store_io_mode mode, struct lgn_doorbell *doorbell,
                      struct lgn_meters *meters)
{
    recorder->meters = meters;
    recorder->roster.step = step_feed;
    recorder->roster.watch = watch_feed;
    lgn_roster_init(&recorder->roster, doorbell, LGN_TOPIC_RECORDER);
    return lgn_store_io_open(&recorder->io, lgn_store_disk(store), mode);
}

void lgn_recorder_close(struct lgn_recorder *recorder)
{
    lgn_store_io_close(recorder->io);
}

struct lgn_agent lgn_recorder_agent(struct lgn_recorder *recorder)
{
    return (struct lgn_agent){"recorder", recorder, work, watch};
}
