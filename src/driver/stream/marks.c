#include "driver/stream/marks.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "shm/kept_log.h"

/* For the messages that are being written when a copy begins. */
#define COMMIT_PATIENCE_NS (100 * LGN_MS)

static_assert(sizeof((struct lgn_log_mark *)0)->source >= LGN_ADDRESS_TEXT_MAX, "a source fits");

static void set_channel(struct lgn_log_mark *mark, const char *channel)
{
    lgn_span_copy(lgn_span_of(channel), mark->channel, sizeof mark->channel);
    if (strlen(channel) < sizeof mark->channel)
        return;
    char *cut = strrchr(mark->channel, '|');
    if (cut || (cut = strchr(mark->channel, '?')))
        *cut = '\0';
    mark->flags |= LGN_LOG_MARK_CHANNEL_CUT;
}

/* The archive's own, or an unused one, or NULL. */
static struct lgn_kept_end *kept_end_of(struct lgn_stream *stream, struct lgn_file_identity archive)
{
    for (size_t i = 0; i < LGN_COUNT_OF(stream->kept_ends); i++) {
        struct lgn_kept_end *end = &stream->kept_ends[i];
        if (end->position == 0 ||
            (end->archive.device == archive.device && end->archive.inode == archive.inode))
            return end;
    }
    return NULL;
}

int64_t lgn_mark_join_position(struct lgn_stream *stream, const struct lgn_sub *sub)
{
    const struct lgn_kept_end *end =
        sub->params.is_recorder ? kept_end_of(stream, sub->archive) : NULL;
    return lgn_max(stream->ops->join_position(stream), end ? end->position : 0);
}

void lgn_mark_set(struct lgn_reader_mark *own, struct lgn_stream *stream, const struct lgn_sub *sub,
                  const struct lgn_driver_counter *position)
{
    if (!sub->params.is_recorder)
        return;
    stream->is_held |= sub->is_stopping;
    int slot = 0;
    while (slot < LGN_LOG_MARKS && lgn_log_mark_at(stream->log.meta, slot)->version != 0)
        slot++;
    if (slot == LGN_LOG_MARKS) {
        lgn_agent_error(&stream->conductor->agent,
                        "stream %d of %s has more than %d recordings, and a crash can cost the "
                        "others their last messages; stop some",
                        stream->spec.stream_id, stream->channel, LGN_LOG_MARKS);
        return;
    }
    struct lgn_log_mark *mark = lgn_log_mark_at(stream->log.meta, slot);
    *own = (struct lgn_reader_mark){mark, slot, .sampled_ns = lgn_stream_now(stream)};
    mark->flags = sub->params.is_standing ? LGN_LOG_MARK_STANDING : 0;
    mark->archive = sub->archive;
    mark->join_position = mark->read_position = lgn_acquire(position->value);
    mark->since_ns = own->sampled_ns;
    mark->counter_id = position->id;
    mark->boot_id = stream->conductor->agent.doorbell->file->boot_id;
    lgn_span_copy(lgn_span_of(stream->source), mark->source, sizeof mark->source);
    set_channel(mark, sub->channel);
    atomic_store(&mark->version, LGN_LOG_MARK_VERSION);
}

void lgn_mark_note_progress(struct lgn_reader_mark *own, const struct lgn_stream *stream,
                            int64_t position, int64_t written)
{
    if (!own->mark || position < own->sampled_position)
        return;
    own->mark->since_ns = own->sampled_ns;
    own->sampled_position = written;
    own->sampled_ns = lgn_stream_now(stream);
}

/* ---- What a recorder leaves unread ---- */

/* The worker runs its tasks in order, so the stream outlives this. */
struct copy {
    struct lgn_file_task task;
    struct lgn_stream *stream;
    int slot;
    int64_t position, epoch_ns;
    struct lgn_kept_end end; /* Of the frames that it has whole. */
};

/* Returns how far to copy, and says how much of that is committed. */
static int64_t written_end(const struct lgn_stream *stream, int64_t position, int64_t *committed)
{
    const struct lgn_log_buffer *log = &stream->log;
    if (stream->spec.type == LGN_LOG_TYPE_IMAGE) {
        *committed = lgn_log_readable_end(log, position, position + 2 * (int64_t)log->terms.length);
        return *committed;
    }
    const int64_t end =
        lgn_min(lgn_log_producer_position(log), position + 2 * (int64_t)log->terms.length);
    const int64_t give_up_ns = lgn_monotonic_ns() + COMMIT_PATIENCE_NS;
    while ((position = lgn_log_readable_end(log, position, end)) < end &&
           lgn_monotonic_ns() < give_up_ns)
        lgn_sleep_ns(LGN_MS);
    *committed = position;
    return lgn_max(position, end);
}

static int copy_unread(struct copy *copy, const char *path)
{
    const struct lgn_stream *stream = copy->stream;
    int64_t committed = 0;
    const int64_t end = written_end(stream, copy->position, &committed);
    struct lgn_kept_log log;
    int rc = lgn_kept_log_open(&log, stream->path);
    if (rc < 0)
        return rc;
    for (int slot = 0; slot < LGN_LOG_MARKS; slot++)
        if (slot != copy->slot)
            lgn_log_mark_at(&log.meta, slot)->version = 0;
    if ((rc = lgn_kept_log_check(&log)) == 0)
        rc = lgn_kept_log_copy(&log, end, stream->conductor->config->dir, path);
    lgn_kept_log_close(&log);
    copy->end.position = rc == 0 ? committed : 0;
    return rc;
}

/* With no room for a copy, the log itself gets a second name, and serves until it is cleaned. */
static int run_copy(struct lgn_file_task *task)
{
    struct copy *copy = LGN_CONTAINER_OF(task, struct copy, task);
    const struct lgn_stream *stream = copy->stream;
    char path[PATH_MAX];
    int rc = lgn_kept_log_path(path, stream->conductor->config->dir, copy->epoch_ns,
                               stream->spec.correlation_id, copy->slot);
    if (rc < 0)
        return rc;
    rc = copy_unread(copy, path);
    if (rc < 0)
        return link(stream->path, path) == 0 ? 0 : rc;
    /* Here, since the log may have been closed by the time that the conductor hears. */
    atomic_store(&lgn_log_mark_at(stream->log.meta, copy->slot)->version, 0);
    return 0;
}

static void unpin(struct lgn_stream *stream)
{
    stream->copies--;
    stream->streams->copies--;
}

static void report(const struct lgn_stream *stream, int rc, int64_t position)
{
    if (rc < 0)
        lgn_agent_error(&stream->conductor->agent,
                        "cannot keep what was not recorded of stream %d, session %d: %s",
                        stream->spec.stream_id, stream->spec.session_id, lgn_errmsg());
    else
        lgn_log(LGN_LOG_INFO,
                "driver: stream %d, session %d was not recorded from position %" PRId64
                " on; that is kept in %s, for its archive to rescue when it starts",
                stream->spec.stream_id, stream->spec.session_id, position,
                stream->conductor->config->dir);
}

static void on_copied(struct lgn_file_task *task)
{
    struct copy *copy = LGN_CONTAINER_OF(task, struct copy, task);
    const int rc = lgn_file_task_result(task);
    report(copy->stream, rc, copy->position);
    struct lgn_kept_end *end = kept_end_of(copy->stream, copy->end.archive);
    if (end && copy->end.position > end->position)
        *end = copy->end;
    unpin(copy->stream);
    free(copy);
}

static bool has_unread(const struct lgn_stream *stream, int64_t position)
{
    if (stream->spec.type == LGN_LOG_TYPE_IMAGE)
        return lgn_log_inspect(&stream->log, position) == LGN_SLOT_FRAME;
    return lgn_log_producer_position(&stream->log) > position;
}

static void keep_unread(const struct lgn_reader_mark *own, struct lgn_stream *stream,
                        const struct lgn_sub *sub, int64_t position)
{
    struct copy *copy = malloc(sizeof *copy);
    if (!copy) {
        report(stream, lgn_fail_no_memory(), position);
        unpin(stream);
        return;
    }
    *copy = (struct copy){.stream = stream,
                          .slot = own->slot,
                          .end.archive = sub->archive,
                          .position = position,
                          .epoch_ns = stream->conductor->agent.now.epoch_ns};
    lgn_file_task_start(&copy->task, stream->conductor, run_copy, on_copied);
}

void lgn_mark_leave(struct lgn_reader_mark *own, struct lgn_stream *stream,
                    const struct lgn_sub *sub, int64_t position)
{
    const struct lgn_conductor_context *conductor = stream->conductor;
    const bool is_final = conductor->closing || atomic_load(&conductor->is_stopping);
    const bool is_wanted = sub->is_stopping || sub->is_abandoned || conductor->closing;
    if (sub->params.is_recorder && is_wanted)
        stream->is_held = is_final;
    if (!own->mark || !is_wanted) {
        if (own->mark)
            atomic_store(&own->mark->version, 0);
        stream->ops->on_readers_changed(stream);
        return;
    }
    own->mark->read_position = position;
    own->mark->counter_id = LGN_NO_COUNTER;
    own->mark->flags |= is_final ? LGN_LOG_MARK_CLOSED : 0;
    stream->copies++;
    stream->streams->copies++;
    /* First, so that a publisher that has lost its last reader adds nothing after the look. */
    stream->ops->on_readers_changed(stream);
    if (has_unread(stream, position)) {
        keep_unread(own, stream, sub, position);
    } else {
        atomic_store(&own->mark->version, 0);
        unpin(stream);
    }
}
