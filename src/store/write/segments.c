/* Keeps a file ready for the writer, and its blocks allocated ahead.
 *
 * As with stock, the next segment is created when one fills, and no sooner: stock takes the highest
 * file for the end of a recording.
 */
#include "store/format/segment.h"
#include "store/write/internal.h"

#define ALLOCATION_MIN (64 * LGN_KIB)
#define ALLOCATION_MAX (32 * LGN_MIB)

void lgn_writer_release_handle(struct lgn_writer *writer, int handle)
{
    const struct lgn_writer_op *allocate = &writer->segments.allocate;
    const struct lgn_writer_op *sync = &writer->syncing.current;
    if (handle != writer->segments.current.handle &&
        !(allocate->is_busy && allocate->op.handle == handle) &&
        !(sync->is_busy && sync->op.handle == handle))
        lgn_file_close(&(struct lgn_file){.disk = writer->config.disk, .handle = handle});
}

static int64_t run_open(struct lgn_disk_op *op)
{
    struct lgn_writer *writer = op->context;
    struct lgn_writer_segments *segments = &writer->segments;
    struct lgn_disk *disk = writer->config.disk;
    int rc = 0;
    if (!lgn_file_is_open(&writer->sealing.file))
        rc = lgn_file_open(&writer->sealing.file, disk, lgn_index_name(writer->entry.id).text,
                           LGN_DISK_WRITABLE);
    if (rc >= 0)
        rc = lgn_segment_create(&segments->next, disk, &writer->entry, segments->next_base);
    return lgn_outcome_note(&segments->opened, rc);
}

static void on_opened(struct lgn_writer *writer, const struct lgn_disk_op *op)
{
    struct lgn_writer_segments *segments = &writer->segments;
    if (op->result < 0) {
        lgn_writer_fail(writer, lgn_outcome_raise(&segments->opened));
        return;
    }
    const struct lgn_file former = segments->current;
    segments->current = segments->next;
    segments->base = segments->next_base;
    if (lgn_file_is_open(&former))
        lgn_writer_release_handle(writer, former.handle);
    writer->syncing.has_new_name = true;
    writer->progress.ready = true;
}

/* A failure is left for the write to report, since the space may never be needed. */
static void on_allocated(struct lgn_writer *writer, const struct lgn_disk_op *op)
{
    lgn_writer_release_handle(writer, op->handle);
}

/* Each step is a quarter of what the recording has needed so far, so a quiet one costs little. */
static void allocate_ahead(struct lgn_writer *writer)
{
    struct lgn_writer_segments *segments = &writer->segments;
    const int64_t size = writer->written - writer->entry.start_position;
    const int64_t step = lgn_min(lgn_max(size / 4, ALLOCATION_MIN), ALLOCATION_MAX);
    const int64_t from = lgn_max(segments->allocated, writer->written);
    const int64_t to = lgn_min(lgn_align_up(from + step, ALLOCATION_MIN),
                               segments->base + writer->entry.segment_length);
    if (size == 0 || from - writer->written > step / 2 || from >= to)
        return;
    segments->allocated = to;
    const struct lgn_disk_op op = {.verb = LGN_DISK_ALLOCATE,
                                   .handle = segments->current.handle,
                                   .offset = from - segments->base,
                                   .length = to - from};
    lgn_writer_submit(writer, &segments->allocate, &op, on_allocated);
}

void lgn_writer_step_segments(struct lgn_writer *writer)
{
    struct lgn_writer_segments *segments = &writer->segments;
    if (writer->progress.error || writer->is_finishing || segments->open.is_busy)
        return;
    if (lgn_writer_has_segment(writer)) {
        if (!segments->allocate.is_busy)
            allocate_ahead(writer);
    } else if (!writer->write.is_busy) {
        segments->next_base = lgn_segment_base(&writer->entry, writer->written);
        lgn_writer_submit(writer, &segments->open,
                          &(struct lgn_disk_op){.verb = LGN_DISK_CALL, .run = run_open}, on_opened);
    }
}
