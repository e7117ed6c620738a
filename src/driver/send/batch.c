#include "driver/send/batch.h"

#include "base/assert.h"

enum { PREFETCH_BYTES = 1024 };

struct cutter {
    struct lgn_batch *batch;
    const uint8_t *base;
    int32_t offset, datagram_offset; /* From `base`. */
    struct lgn_frame first;          /* The header that belongs at `base`. */
    int32_t good_length;
    int count_limit;
};

static void close_datagram(struct cutter *cutter, int32_t mtu)
{
    const int32_t length = cutter->offset - cutter->datagram_offset;
    if (length == 0)
        return;
    struct lgn_batch *batch = cutter->batch;
    batch->datagrams[batch->count++] =
        (struct lgn_datagram){cutter->base + cutter->datagram_offset, (size_t)length};
    cutter->datagram_offset = cutter->offset;
    /* The kernel takes a run of equal datagrams as one, which is worth a little unused room. */
    cutter->good_length = length >= mtu - mtu / 4 ? length : mtu;
}

/* A receiver drops any other frame, and would ask for it for ever. */
static inline bool continues_stream(const struct cutter *cutter, const struct lgn_frame *frame)
{
    const struct lgn_frame *first = &cutter->first;
    return (frame->version | (frame->type & ~LGN_FRAME_DATA) |
            (frame->term_offset ^ (first->term_offset + cutter->offset)) |
            (frame->session_id ^ first->session_id) | (frame->stream_id ^ first->stream_id) |
            (frame->term_id ^ first->term_id)) == 0;
}

/* Returns why it stopped. `*skipped` is the part of a final padding frame that is not sent. */
static enum lgn_batch_stop take_frames(struct cutter *cutter, int32_t mtu, int32_t term_room,
                                       int64_t window, int32_t *skipped)
{
    while (cutter->offset < term_room) {
        const struct lgn_frame *frame = (const struct lgn_frame *)(cutter->base + cutter->offset);
        const int32_t length = lgn_frame_length(frame);
        if (length <= 0)
            return LGN_BATCH_CAUGHT_UP;
        /* All of it, since the kernel's copy would otherwise wait for the publisher's core. */
        for (int32_t at = 0; at < lgn_min(length, mtu); at += LGN_CACHE_LINE)
            __builtin_prefetch((const uint8_t *)frame + PREFETCH_BYTES + at);
        const bool is_padding = frame->type == LGN_FRAME_PAD;
        if (LGN_UNLIKELY(length < LGN_FRAME_HEADER || length > term_room - cutter->offset ||
                         (length > mtu && !is_padding) || !continues_stream(cutter, frame)))
            return LGN_BATCH_BAD_FRAME;

        const int32_t sent = is_padding ? LGN_FRAME_HEADER : lgn_frame_extent(length);
        if (cutter->offset + sent > window)
            return LGN_BATCH_AT_LIMIT;
        const int32_t filled = cutter->offset - cutter->datagram_offset;
        if (filled + sent > mtu || filled == cutter->good_length) {
            close_datagram(cutter, mtu);
            if (cutter->batch->count == cutter->count_limit)
                break;
        }
        cutter->offset += sent;
        if (LGN_UNLIKELY(is_padding)) {
            *skipped = lgn_frame_extent(length) - sent;
            break;
        }
    }
    return LGN_BATCH_FULL;
}

void lgn_batch_cut(struct lgn_batch *batch, const struct lgn_log_buffer *log, int64_t start,
                   int64_t limit)
{
    struct cutter cutter = {
        .batch = batch,
        .base = (const uint8_t *)lgn_log_frame(log, start),
        .first = {.term_offset = lgn_term_offset(log->terms, start),
                  .session_id = log->session_id,
                  .stream_id = log->stream_id,
                  .term_id = lgn_term_id(log->terms, start)},
        .good_length = log->mtu,
        .count_limit = (int)lgn_min(LGN_MTU_MAX / log->mtu * (LGN_BATCH_BYTES_MAX / LGN_MTU_MAX),
                                    LGN_SEND_BATCH_MAX)};
    const int32_t term_room = log->terms.length - lgn_term_offset(log->terms, start);
    int32_t skipped = 0;
    batch->count = 0;
    batch->stop = take_frames(&cutter, log->mtu, term_room, limit - start, &skipped);
    close_datagram(&cutter, log->mtu);
    batch->start = start;
    batch->bytes = cutter.offset;
    batch->end = start + cutter.offset + skipped;
    LGN_ASSERT(batch->end - start <= term_room && batch->count <= LGN_SEND_BATCH_MAX);
}

void lgn_batch_shorten(struct lgn_batch *batch, int count)
{
    if (count >= batch->count)
        return;
    batch->count = count;
    batch->stop = LGN_BATCH_FULL;
    batch->bytes = 0;
    for (int i = 0; i < count; i++)
        batch->bytes += (int64_t)batch->datagrams[i].length;
    batch->end = batch->start + batch->bytes;
}
