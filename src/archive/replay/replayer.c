#include "archive/replay/replayer.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/error.h"
#include "store/reader.h"

int lgn_bound_init(struct lgn_bound *bound, const struct lgn_counters *counters, int32_t id)
{
    if (!lgn_counters_is_allocated(counters, id))
        return lgn_fail(-EINVAL,
                        "counter %" PRId32 " cannot bound a replay; name one that is allocated "
                        "in the archive's driver",
                        id);
    *bound = (struct lgn_bound){
        .counters = counters,
        .id = id,
        .registration_id = lgn_acquire(&counters->values[id].registration_id),
        .value = lgn_acquire(lgn_counters_value(counters, id)),
    };
    return 0;
}

/* A freed counter keeps its value until its slot is used again, so the last one is not missed. */
static void refresh_bound(struct lgn_bound *bound)
{
    const struct lgn_counter_value *slot = &bound->counters->values[bound->id];
    const bool allocated = lgn_counters_is_allocated(bound->counters, bound->id);
    const int64_t value = lgn_acquire(&slot->value);
    const bool same = lgn_acquire(&slot->registration_id) == bound->registration_id;
    if (same && (allocated || value > bound->value))
        bound->value = value;
    bound->is_final = !allocated || !same;
}

struct limit {
    int64_t position;
    bool is_final;
};

static struct limit current_limit(struct lgn_playback *playback)
{
    /* In this order: an extension lifts the stop position before a bound can rise into it, and a
     * stop position is stored before an extension moves `recorded` past it. */
    struct lgn_bound *bound = &playback->bound;
    if (bound->counters && !bound->is_final)
        refresh_bound(bound);
    const int64_t recorded = lgn_acquire(&playback->open->recorded);
    const int64_t stop = lgn_acquire(&playback->stop_position);
    const int64_t replicated =
        playback->replicated_only ? lgn_acquire(&playback->open->replicated) : INT64_MAX;
    const struct limit data = {lgn_min(stop < 0 ? recorded : stop, replicated),
                               stop >= 0 && replicated >= stop};
    return bound->value > data.position ? data : (struct limit){bound->value, bound->is_final};
}

static int finish(struct lgn_playback *playback, int result)
{
    playback->result = result;
    if (result < 0 && result != -EPIPE)
        lgn_span_copy(lgn_span_of(lgn_errmsg()), playback->error, sizeof playback->error);
    lgn_store_reader_close(playback->reader);
    playback->reader = NULL;
    return LGN_STEP_FINISHED;
}

static int check_start(struct lgn_playback *playback)
{
    const int64_t recorded = lgn_acquire(&playback->open->recorded);
    const int64_t stop = lgn_acquire(&playback->stop_position);
    const int rc = lgn_store_reader_check_start(playback->reader, stop < 0 ? recorded : stop);
    return rc == 0 ? 0 : finish(playback, rc < 0 ? rc : 0);
}

static int await_subscriber(struct lgn_playback *playback, struct lgn_time now)
{
    playback->connected = lgn_publication_is_connected(playback->publication);
    if (playback->connected || now.ns < playback->connect_deadline_ns)
        return playback->connected;
    return finish(playback, lgn_fail(-ETIMEDOUT,
                                     "nobody subscribed in time to the replay of recording %" PRId64
                                     " on %s; check that the archive can reach that channel",
                                     playback->recording.id,
                                     lgn_publication_info(playback->publication)->channel));
}

static int send_block(struct lgn_replayer *replayer, struct lgn_playback *playback, int64_t limit)
{
    const struct lgn_publication_info *info = lgn_publication_info(playback->publication);
    struct lgn_read read = {
        .destination = replayer->block,
        .max_length = playback->max_read_length,
        .limit = limit,
        .end = playback->end,
        .session_id = info->session_id,
        .stream_id = info->stream_id,
    };
    int32_t term_remaining;
    const int64_t at = lgn_admit_block(playback->publication, &term_remaining);
    if (at < 0)
        return at == -EAGAIN ? 0 : finish(playback, -EPIPE);

    const int32_t length = lgn_store_reader_read(playback->reader, &read);
    if (length < 0)
        return finish(playback, length);
    if (read.at_limit)
        playback->exhausted_limit = limit;
    if (length == 0)
        return read.at_limit;
    LGN_ASSERT(at == playback->position && at + length <= limit && length <= term_remaining);
    /* First, so that the conductor knows of the end by the time that a subscriber can. */
    lgn_release(&playback->position, at + length);
    replayer->block->length = read.first_length;
    lgn_append_block(playback->publication, replayer->block, length);
    replayer->worker.pass_bytes += length;
    return 1;
}

static int play(struct lgn_replayer *replayer, struct lgn_playback *playback)
{
    const int64_t position = atomic_load_explicit(&playback->position, memory_order_relaxed);
    const struct limit limit = current_limit(playback);
    const bool at_limit = limit.position <= lgn_max(position, playback->exhausted_limit);
    if (position >= playback->end || (at_limit && limit.is_final))
        return finish(playback, 0);
    if (!lgn_publication_is_connected(playback->publication))
        return finish(playback, -EPIPE);
    return at_limit ? 0 : send_block(replayer, playback, limit.position);
}

static int advance(struct lgn_replayer *replayer, struct lgn_playback *playback,
                   struct lgn_time now)
{
    if (LGN_UNLIKELY(atomic_load_explicit(&playback->cancelled, memory_order_relaxed)))
        return finish(playback, -EPIPE);
    if (LGN_UNLIKELY(!playback->reader)) {
        const int rc =
            lgn_store_reader_open(&playback->reader, replayer->worker.io, &playback->recording,
                                  lgn_acquire(&playback->position));
        if (rc < 0)
            return finish(playback, rc);
    }
    if (LGN_LIKELY(playback->connected))
        return play(replayer, playback);
    return playback->publication ? await_subscriber(playback, now) : check_start(playback);
}

static int step_playback(struct lgn_scheduled *member, struct lgn_time now)
{
    struct lgn_playback *playback = LGN_CONTAINER_OF(member, struct lgn_playback, entry.scheduled);
    struct lgn_replayer *replayer = playback->replayer;
    return lgn_session_worker_end_step(&replayer->worker, &playback->entry,
                                       advance(replayer, playback, now), now.ns);
}

static void watch_playback(struct lgn_scheduled *member, struct lgn_sleeper *sleeper)
{
    const struct lgn_playback *playback =
        LGN_CONTAINER_OF(member, struct lgn_playback, entry.scheduled);
    struct lgn_doorbell *doorbell = playback->replayer->worker.doorbell;
    if (!playback->publication)
        return;
    lgn_publication_watch(playback->publication, sleeper);
    if (!playback->connected)
        lgn_sleeper_wake_by(sleeper, playback->connect_deadline_ns);
    if (lgn_acquire(&playback->stop_position) < 0)
        lgn_sleeper_watch(sleeper, lgn_counter_topic(doorbell, playback->open->counter_id));
    if (playback->bound.counters) {
        lgn_sleeper_watch(sleeper, lgn_counter_topic(doorbell, playback->bound.id));
        lgn_sleeper_keep_polling(sleeper); /* Its owner may be stock, which rings no bell. */
    }
}

void lgn_replayer_send(struct lgn_replayer *replayer, struct lgn_playback *playback)
{
    playback->replayer = replayer;
    playback->entry.scheduled =
        (struct lgn_scheduled){.step = step_playback, .watch = watch_playback};
    lgn_session_worker_send(&replayer->worker, &playback->entry);
}

static int work(void *replayer, struct lgn_time now)
{
    LGN_RUN_AS(LGN_REPLAYER_THREAD);
    return lgn_session_worker_work(&((struct lgn_replayer *)replayer)->worker, now);
}

static void watch(void *replayer, struct lgn_sleeper *sleeper, struct lgn_time now)
{
    (void)now;
    LGN_RUN_AS(LGN_REPLAYER_THREAD);
    lgn_session_worker_watch(&((struct lgn_replayer *)replayer)->worker, sleeper);
}

int lgn_replayer_open(struct lgn_replayer *replayer, struct lgn_archive_context *archive,
                      struct lgn_disk *disk, enum lgn_store_io_mode mode)
{
    if (!(replayer->block = aligned_alloc(LGN_CACHE_LINE, LGN_READ_CAPACITY)))
        return lgn_fail_no_memory();
    return lgn_session_worker_open(&replayer->worker, LGN_ARCHIVE_REPLAYER, archive, disk, mode);
}

void lgn_replayer_close(struct lgn_replayer *replayer)
{
    lgn_session_worker_close(&replayer->worker);
    free(replayer->block);
}

struct lgn_agent lgn_replayer_agent(struct lgn_replayer *replayer)
{
    return (struct lgn_agent){"replayer", replayer, work, watch};
}
