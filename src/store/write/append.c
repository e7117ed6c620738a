/* The hot path: copies frames out of a live log and checksums them in one pass, in chunks that stay
 * in cache until the kernel has copied them on. */
#include "base/fence.h"
#include "store/write/indexing.h"
#include "store/write/journal.h"
#include "store/write/segments.h"

/* Under LGN_SYNC_ALWAYS, running further ahead of the disk would only lengthen every wait. */
#define UNSYNCED_MAX (32 * LGN_MIB)

enum { PREFETCH_DISTANCE = 8192 };

struct chunk {
    int32_t stored; /* Bytes in the buffer: all but the body of a final padding frame. */
    int32_t length;
    bool is_padded;
    bool is_full;      /* The frame that follows does not fit. */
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

/* The page cache takes an aligned write in one large folio, which is 40% faster than in the
 * several that an unaligned one needs, and is then faster to read too. */
static int32_t room_of(const struct lgn_writer *writer)
{
    const int64_t alignment = writer->config.write_alignment;
    const int64_t offset = writer->written - writer->segments.current.base;
    return (int32_t)(lgn_align_down(offset + alignment * 5 / 4, alignment) - offset);
}

/* Adds frames to a chunk, until it is `limit` long. `frames` is where the chunk begins. */
static struct chunk fill(const struct lgn_writer *writer, const struct lgn_frame *frames,
                         int32_t limit, struct chunk chunk, struct lgn_taken *taken)
{
    const enum lgn_checksum checksum = writer->config.checksum;
    const struct lgn_frame_place place =
        lgn_frame_place_of(&writer->entry, writer->progress.accepted);
    struct lgn_frame *buffer = (struct lgn_frame *)(void *)writer->buffer;
    struct lgn_block_sums sums = {0};
    int32_t block_room = LGN_BLOCK_TARGET - writer->indexing.open_block.length;
    const int32_t from = chunk.length, room = room_of(writer);
    taken->last = 0;

    while (chunk.length < limit && chunk.stored < room) {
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
        chunk.is_full = chunk.stored > 0 && stored > room - chunk.stored;
        if (chunk.is_full || extent > limit - chunk.length)
            break;

        prefetch(frame, stored);
        copy_payload(copy + 1, frame + 1, stored - LGN_FRAME_HEADER);
        if (!is_padding && checksum != LGN_CHECKSUM_NONE)
            store_checksum(copy, lgn_frame_checksum(checksum, copy, extent));
        lgn_block_add(&sums, copy, extent);
        chunk.stored += stored;
        chunk.length += extent;

        if (is_padding || sums.length >= block_room || chunk.length == place.term_remaining) {
            taken->parts[taken->last++] = sums;
            sums = (struct lgn_block_sums){0};
            block_room = LGN_BLOCK_TARGET;
            if ((chunk.is_padded = is_padding))
                break;
        }
    }
    LGN_ASSERT(taken->last < (int)LGN_COUNT_OF(taken->parts));
    taken->parts[taken->last] = sums;
    taken->length = chunk.length - from;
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
    /* The file has zeros there already, and the next frame goes over them. */
    const int32_t length = chunk.is_full ? room_of(writer) : chunk.stored;
    memset(writer->buffer + chunk.stored, 0, (size_t)(length - chunk.stored));
    write_at_start(writer, length);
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

/* No more than shares one time at a copy's source. That is at least one frame, once it is known. */
static int32_t limit_of_pass(struct lgn_writer *writer, const struct lgn_frame *frames,
                             int32_t from, int32_t limit)
{
    struct lgn_copied_times *times = writer->timestamper.copied_times;
    if (LGN_LIKELY(!times))
        return limit;
    const int32_t length = lgn_frame_length(frames + from / LGN_FRAME_HEADER);
    const int64_t run =
        length > 0 ? times->at(times, writer->progress.accepted + from, &writer->timestamper) : 0;
    const int64_t first = lgn_align_up(length, LGN_FRAME_HEADER);
    return run == 0 ? from : from + (int32_t)lgn_min(lgn_max(run, first), limit - from);
}

/* It is one pass, but a copy takes many of its source's for one write. */
static struct chunk take_chunk(struct lgn_writer *writer, const struct lgn_frame *frames,
                               int32_t limit, struct lgn_time now)
{
    const struct lgn_frame first = *frames;
    struct chunk chunk = {0};
    do {
        struct lgn_taken taken;
        const struct chunk longer =
            fill(writer, frames, limit_of_pass(writer, frames, chunk.length, limit), chunk, &taken);
        if (LGN_UNLIKELY(was_overwritten(writer, frames, &first)))
            return chunk;
        if (taken.length == 0)
            return longer;
        lgn_writer_add_pass(writer, &taken, writer->progress.accepted + chunk.length, now);
        chunk = longer;
    } while (writer->timestamper.is_copying && chunk.length < limit && !chunk.is_padded &&
             !chunk.is_all && lgn_writer_can_seal(writer));
    return chunk;
}

int32_t lgn_writer_append(struct lgn_writer *writer, const struct lgn_frame *frames, int32_t limit,
                          struct lgn_time now)
{
    LGN_ASSERT_THREAD(LGN_RECORDER_THREAD);
    if (limit < LGN_FRAME_HEADER || lgn_frame_length(frames) <= 0 || !can_take(writer) ||
        !(writer->buffer = lgn_store_io_take_buffer(writer->io, &writer->buffer_round)))
        return 0;
    const struct chunk chunk = take_chunk(writer, frames, limit, now);
    if (chunk.length > 0) {
        const int64_t end = writer->progress.accepted + chunk.length;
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
