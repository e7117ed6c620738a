/* The hot path: copies frames out of a live log and checksums them in one pass, in chunks that stay
 * in cache until the kernel has copied them on. */
#include "base/fence.h"
#include "store/write/indexing.h"
#include "store/write/journal.h"
#include "store/write/segments.h"

/* Under LGN_SYNC_ALWAYS, running further ahead of the disk would only lengthen every wait. */
#define UNSYNCED_MAX (32 * LGN_MIB)

enum { PREFETCH_DISTANCE = 2048 };

struct chunk {
    int32_t stored; /* Bytes in the buffer: all but the body of a final padding frame. */
    int32_t length;
    bool is_all;       /* No frame follows yet. */
    bool is_malformed; /* The frame that follows is. */
};

static inline void copy_payload(struct lgn_frame *to, const struct lgn_frame *from, int32_t length)
{
    if (length > LGN_CRC_SHORT) {
        memcpy(to, from, (size_t)length);
        return;
    }
    for (int32_t i = 0; i < length / LGN_FRAME_HEADER; i++) {
        to[i] = from[i];
        __asm__(""); /* Keeps this from being turned into a call. */
    }
}

/* The log is in another core's cache or in none. This fetches frames as earlier ones are summed. */
static inline void prefetch(const struct lgn_frame *frame, int32_t length)
{
    for (int32_t at = 0; at < length; at += LGN_CACHE_LINE)
        __builtin_prefetch((const char *)frame + PREFETCH_DISTANCE + at);
}

/* The header's CRC loads this whole word next, which would stall on a narrower store. */
static inline void store_checksum(struct lgn_frame *frame, int32_t checksum)
{
    lgn_put_i64((char *)frame + offsetof(struct lgn_frame, term_offset),
                (int64_t)((uint64_t)(uint32_t)checksum << 32 | (uint32_t)frame->term_offset));
}

static struct chunk fill(struct lgn_writer *writer, const struct lgn_frame *frames, int32_t limit)
{
    const int64_t position = writer->progress.accepted;
    const enum lgn_checksum checksum = writer->config.checksum;
    struct lgn_frame_place place = lgn_frame_place_of(&writer->entry, position);
    const int32_t term_remaining = place.term_remaining;
    struct lgn_frame *buffer = (struct lgn_frame *)(void *)writer->buffer;
    struct lgn_block_sums sums = writer->indexing.open_block;
    struct chunk chunk = {0};

    while (chunk.length < limit && chunk.stored < LGN_WRITE_CHUNK) {
        const struct lgn_frame *frame = frames + chunk.length / LGN_FRAME_HEADER;
        const int32_t length = lgn_frame_length(frame);
        if (length <= 0) {
            chunk.is_all = true;
            break;
        }
        /* The publisher can still write to its log, so only the copy is trusted. */
        struct lgn_frame *copy = buffer + chunk.stored / LGN_FRAME_HEADER;
        *copy = *frame;
        if (LGN_UNLIKELY(copy->length != length || !lgn_frame_fits(copy, &place, chunk.length))) {
            chunk.is_malformed = true;
            break;
        }
        const bool is_padding = copy->type == LGN_FRAME_PAD;
        const int32_t extent = lgn_frame_extent(length);
        const int32_t stored = is_padding ? LGN_FRAME_HEADER : extent;
        if (stored > LGN_WRITE_CHUNK - chunk.stored || extent > limit - chunk.length)
            break;

        prefetch(frame, stored);
        copy_payload(copy + 1, frame + 1, stored - LGN_FRAME_HEADER);
        if (!is_padding && checksum != LGN_CHECKSUM_NONE)
            store_checksum(copy, lgn_frame_checksum(checksum, copy, extent));
        lgn_block_add(&sums, copy, extent);
        chunk.stored += stored;
        chunk.length += extent;

        if (is_padding || sums.length >= LGN_BLOCK_TARGET || chunk.length == term_remaining) {
            writer->indexing.open_block = sums;
            lgn_writer_seal(writer, position + chunk.length);
            sums = (struct lgn_block_sums){0};
            if (is_padding)
                break;
        }
    }
    writer->indexing.open_block = sums;
    return chunk;
}

static void on_written(struct lgn_writer *writer, const struct lgn_disk_op *op);

static void write_at_start(struct lgn_writer *writer, int32_t length)
{
    const struct lgn_segment *segment = &writer->segments.current;
    const struct lgn_disk_op op = lgn_segment_append_op(segment, LGN_DISK_WRITE, writer->buffer,
                                                        length, writer->written - segment->base);
    lgn_writer_submit(writer, &writer->write, &op, on_written);
}

static void on_written(struct lgn_writer *writer, const struct lgn_disk_op *op)
{
    if (op->result >= 0 && writer->held_length) {
        lgn_put_i32(writer->buffer, writer->held_length);
        writer->held_length = 0;
        write_at_start(writer, sizeof writer->held_length);
        return;
    }
    if (op->result >= 0)
        lgn_journal_add(writer, writer->buffer, writer->buffer_length, writer->written,
                        writer->progress.accepted);
    lgn_store_io_return_buffer(writer->io, writer->buffer);
    if (op->result < 0) {
        lgn_writer_fail(
            writer,
            lgn_disk_fail(writer->config.disk, op->result, "write",
                          lgn_segment_label(writer->entry.id, writer->segments.current.base).text));
        return;
    }
    writer->written = writer->progress.accepted;
    lgn_writer_cover(writer);
}

static void write_chunk(struct lgn_writer *writer, struct chunk chunk)
{
    LGN_CHECK(writer->written == writer->progress.accepted && chunk.stored <= chunk.length);
    /* A crash can stop a write between pages. With no checksums to show that, the first length
     * word goes last, so that none of the frames is there until all are. */
    if (writer->config.checksum == LGN_CHECKSUM_NONE &&
        writer->written % LGN_DISK_PAGE + chunk.stored > LGN_DISK_PAGE) {
        writer->held_length = lgn_get_i32(writer->buffer);
        lgn_put_i32(writer->buffer, 0);
    }
    writer->progress.accepted += chunk.length;
    writer->buffer_length = chunk.stored;
    write_at_start(writer, chunk.stored);
}

/* Gives the current time to the blocks from `first` on, and ends the open one at `position`. */
static void restamp(struct lgn_writer *writer, int first, int64_t position)
{
    struct lgn_writer_indexing *indexing = &writer->indexing;
    for (int i = first; i < indexing->count; i++) {
        indexing->blocks[i].time = indexing->time;
        lgn_record_stamp(&indexing->blocks[i], sizeof indexing->blocks[i]);
    }
    lgn_writer_seal(writer, position);
}

static bool can_take(const struct lgn_writer *writer)
{
    const struct lgn_writer_progress *progress = &writer->progress;
    return !progress->error && !writer->is_finishing && !writer->write.is_busy &&
           lgn_writer_has_segment(writer) && lgn_writer_can_seal(writer) &&
           progress->accepted - progress->recorded < UNSYNCED_MAX;
}

void lgn_writer_watch_cleaning(struct lgn_writer *writer, const _Atomic int64_t *position)
{
    writer->cleaning_position = position;
}

/* A stock driver does not say what it cleans, but it goes in order. */
static bool was_overwritten(const struct lgn_writer *writer, const struct lgn_frame *frames,
                            const struct lgn_frame *first_before)
{
    lgn_load_fence();
    return (writer->cleaning_position && *writer->cleaning_position > writer->progress.accepted) ||
           lgn_frame_length(frames) != first_before->length ||
           frames->term_id != first_before->term_id;
}

int32_t lgn_writer_append(struct lgn_writer *writer, const struct lgn_frame *frames, int32_t limit,
                          struct lgn_time now)
{
    LGN_ASSERT_THREAD(LGN_RECORDER_THREAD);
    if (limit < LGN_FRAME_HEADER || lgn_frame_length(frames) <= 0 || !can_take(writer) ||
        !(writer->buffer = lgn_store_io_take_buffer(writer->io, &writer->buffer_round)))
        return 0;
    struct lgn_block_time time = writer->indexing.time;
    if (lgn_timestamper_advance(&writer->timestamper, &time, now)) {
        lgn_writer_seal(writer, writer->progress.accepted);
        writer->indexing.time = time;
        writer->indexing.flags = writer->timestamper.is_untimed ? LGN_BLOCK_UNTIMED : 0;
    }

    const int sealed = writer->indexing.count;
    const struct lgn_block_sums open_block = writer->indexing.open_block;
    const struct lgn_frame first = *frames;
    struct chunk chunk = fill(writer, frames, limit);
    if (LGN_UNLIKELY(was_overwritten(writer, frames, &first))) {
        writer->indexing.count = sealed;
        writer->indexing.open_block = open_block;
        chunk = (struct chunk){0};
    }
    if (chunk.length > 0) {
        const int64_t end = writer->progress.accepted + chunk.length;
        if (lgn_timestamper_catch_up(&writer->timestamper, &writer->indexing.time, now))
            restamp(writer, sealed, end);
        if (chunk.is_all && writer->timestamper.empty_ns)
            lgn_timestamper_note_empty(&writer->timestamper, now.ns);
        lgn_timestamper_note_taken(&writer->timestamper, end, writer->entry.term_length, now.ns);
        write_chunk(writer, chunk);
        return chunk.length;
    }
    lgn_store_io_return_buffer(writer->io, writer->buffer);
    if (chunk.is_malformed)
        lgn_writer_fail(writer, lgn_fail(-EBADMSG, "the publisher wrote a frame whose length, term "
                                                   "or stream is wrong; fix the publisher"));
    return 0;
}
