/* Keeps a file ready for the writer, and its blocks allocated ahead.
 *
 * As with stock, the next segment is created when one fills, and no sooner: stock takes the highest
 * file for the end of a recording.
 *
 * Invariant: a segment stays open until it is synced, so a sync needs no descriptor and hears of
 * every lost write.
 */
#include "store/write/segments.h"

#include <inttypes.h>

#include "base/log.h"

#define ALLOCATION_MIN (64 * LGN_KIB)
#define ALLOCATION_MAX (32 * LGN_MIB)

/* Each waits for five seconds. */
enum { SHORT_OPENS_MAX = 12 };

static void close_oldest(struct lgn_writer *writer)
{
    struct lgn_writer_segments *segments = &writer->segments;
    struct lgn_segment oldest =
        lgn_segment_of_sealed(&segments->full[0], writer->config.disk, writer->entry.id);
    lgn_segment_close(&oldest);
    memmove(segments->full, segments->full + 1,
            (size_t)--segments->full_count * sizeof *segments->full);
}

void lgn_writer_close_segments(struct lgn_writer *writer)
{
    while (writer->segments.full_count > 0)
        close_oldest(writer);
    lgn_segment_close(&writer->segments.current);
}

static bool can_close_oldest(const struct lgn_writer *writer)
{
    const struct lgn_writer_segments *segments = &writer->segments;
    const struct lgn_writer_syncing *syncing = &writer->syncing;
    if (segments->full_count == 0 || syncing->current.is_busy || syncing->earlier.is_busy ||
        (segments->allocate.is_busy &&
         lgn_segment_base(&writer->entry, segments->allocated - 1) == segments->full[0].base))
        return false;
    return writer->config.sync == LGN_SYNC_NEVER || syncing->has_failed ||
           segments->full[0].base + writer->entry.segment_length <= syncing->synced;
}

static int open_pinned_index(struct lgn_writer *writer)
{
    struct lgn_file *file = &writer->indexing.file;
    const int64_t id = writer->entry.id;
    const struct lgn_disk_name name =
        writer->indexing.is_apart ? lgn_index_new_name(id) : lgn_index_name(id);
    int rc = lgn_file_open(file, writer->config.disk, name.text, LGN_DISK_WRITABLE);
    if (rc >= 0 && (rc = lgn_file_pin(file, LGN_INDEX_BLOCKS_OFFSET)) < 0)
        lgn_file_close(file);
    return rc;
}

static int64_t run_open(struct lgn_disk_op *op)
{
    struct lgn_writer *writer = op->context;
    struct lgn_writer_segments *segments = &writer->segments;
    int rc = lgn_file_is_open(&writer->indexing.file) ? 0 : open_pinned_index(writer);
    if (rc >= 0)
        rc = lgn_segment_begin(&segments->next, writer->config.disk, &writer->entry,
                               segments->next_base);
    if (lgn_is_shortage(rc) && segments->short_opens == 0)
        lgn_log(LGN_LOG_WARNING, "recording %" PRId64 " is waiting: %s", writer->entry.id,
                lgn_errmsg());
    segments->opened.error = 0;
    return lgn_outcome_note(&segments->opened, rc);
}

static void on_opened(struct lgn_writer *writer, const struct lgn_disk_op *op)
{
    struct lgn_writer_segments *segments = &writer->segments;
    if (lgn_is_shortage(op->result) && ++segments->short_opens < SHORT_OPENS_MAX)
        return;
    if (op->result < 0) {
        lgn_writer_fail(writer, lgn_outcome_raise(&segments->opened));
        return;
    }
    segments->short_opens = 0;
    segments->current = segments->next;
    writer->syncing.has_new_name = true;
    writer->progress.ready = true;
}

/* The full one is given up first, so that its descriptor can serve for the next. */
static void open_next(struct lgn_writer *writer)
{
    struct lgn_writer_segments *segments = &writer->segments;
    if (lgn_segment_is_open(&segments->current)) {
        LGN_CHECK(writer->written == segments->current.base + writer->entry.segment_length);
        if (segments->full_count == LGN_FULL_SEGMENTS_MAX)
            return;
        segments->full[segments->full_count++] = lgn_segment_seal(&segments->current);
        if (can_close_oldest(writer))
            close_oldest(writer);
    }
    LGN_CHECK(writer->written == writer->progress.accepted);
    segments->next_base = lgn_segment_base(&writer->entry, writer->written);
    lgn_writer_submit(writer, &segments->open,
                      &(struct lgn_disk_op){.verb = LGN_DISK_CALL, .run = run_open}, on_opened);
}

/* Each step is a quarter of what the recording has needed so far, so a quiet one costs little. */
static void allocate_ahead(struct lgn_writer *writer)
{
    struct lgn_writer_segments *segments = &writer->segments;
    const int64_t size = writer->written - writer->entry.start_position;
    const int64_t step = lgn_min(lgn_max(size / 4, ALLOCATION_MIN), ALLOCATION_MAX);
    const int64_t from = lgn_max(segments->allocated, writer->written);
    const int64_t to = lgn_min(lgn_align_up(from + step, ALLOCATION_MIN),
                               segments->current.base + writer->entry.segment_length);
    if (size == 0 || from - writer->written > step / 2 || from >= to)
        return;
    segments->allocated = to;
    const struct lgn_disk_op op = lgn_segment_append_op(&segments->current, LGN_DISK_ALLOCATE, NULL,
                                                        to - from, from - segments->current.base);
    /* A failure is left for the write to report, since the space may never be needed. */
    lgn_writer_submit(writer, &segments->allocate, &op, NULL);
}

void lgn_writer_step_segments(struct lgn_writer *writer)
{
    struct lgn_writer_segments *segments = &writer->segments;
    while (can_close_oldest(writer))
        close_oldest(writer);
    if (writer->progress.error || writer->is_finishing || segments->open.is_busy)
        return;
    if (lgn_writer_has_segment(writer)) {
        if (!segments->allocate.is_busy)
            allocate_ahead(writer);
    } else if (!writer->write.is_busy && (!segments->end || writer->written < segments->end)) {
        open_next(writer);
    }
}
