#include "unit/store/stream.h"

#include "base/random.h"

struct lgn_catalog_entry test_stream_entry(int64_t start_position)
{
    return (struct lgn_catalog_entry){.start_timestamp = 1700000000000,
                                      .start_position = start_position,
                                      .initial_term_id = INT32_MAX - 2,
                                      .segment_length = 128 * 1024,
                                      .term_length = 64 * 1024,
                                      .mtu = 8192,
                                      .session_id = 77,
                                      .stream_id = 1001,
                                      .stripped_channel = lgn_span_of("aeron:ipc"),
                                      .original_channel = lgn_span_of("aeron:ipc?alias=ticks"),
                                      .source_identity = lgn_span_of("aeron:ipc")};
}

static struct lgn_random random_at(const struct test_stream *stream, int64_t position)
{
    return (struct lgn_random){stream->seed * 0x2545F4914F6CDD1D + (uint64_t)position * 0x10001};
}

/* Each 1 KiB holds a message of four 256-byte fragments. */
static struct lgn_frame fragment_at(struct lgn_frame header, int64_t position)
{
    header.length = 256;
    header.type = LGN_FRAME_DATA;
    header.flags =
        (position % 1024 == 0 ? LGN_FRAME_BEGIN : 0) | (position % 1024 == 768 ? LGN_FRAME_END : 0);
    return header;
}

struct lgn_frame test_stream_header(const struct test_stream *stream, int64_t position)
{
    struct lgn_random random = random_at(stream, position);
    const struct lgn_terms terms = lgn_entry_terms(&stream->entry);
    const int32_t offset = lgn_term_offset(terms, position);
    struct lgn_frame header = {
        .length = LGN_FRAME_HEADER + lgn_random_below(&random, stream->max_payload + 1),
        .flags = LGN_FRAME_WHOLE,
        .type = lgn_random_below(&random, 150) == 0 ? LGN_FRAME_PAD : LGN_FRAME_DATA,
        .term_offset = offset,
        .session_id = stream->entry.session_id,
        .stream_id = stream->entry.stream_id,
        .term_id = lgn_term_id(terms, position),
        .reserved_value = position};
    if (header.length > terms.length - offset ||
        (stream->is_sparse && lgn_random_below(&random, 8) == 0)) {
        header.length = terms.length - offset;
        header.type = LGN_FRAME_PAD;
    }
    if (!stream->is_fragmented)
        return header;
    header = fragment_at(header, position);
    if (stream->cut_odds > 0 && lgn_random_below(&random, stream->cut_odds) == 0) {
        header.flags = LGN_FRAME_WHOLE;
        header.type = lgn_random_below(&random, 2) ? LGN_FRAME_PAD : LGN_FRAME_DATA;
    }
    return header;
}

int64_t test_stream_skip(const struct test_stream *stream, int64_t position, int count)
{
    while (count-- > 0)
        position += lgn_frame_extent(test_stream_header(stream, position).length);
    return position;
}

static uint64_t first_word(const struct test_stream *stream, int64_t position)
{
    struct lgn_random random = random_at(stream, ~position);
    return lgn_random_next(&random) | 0x0101010101010101;
}

void test_stream_fill(const struct test_stream *stream, int64_t position, int64_t end,
                      struct lgn_frame *log)
{
    while (position < end) {
        *log = test_stream_header(stream, position);
        const int32_t extent = lgn_frame_extent(log->length);
        const uint64_t first = first_word(stream, position);
        uint64_t *words = (uint64_t *)(log + 1);
        const int32_t filled = log->type == LGN_FRAME_PAD ? lgn_min(extent, 256) : extent;
        for (int i = 0; i < (filled - LGN_FRAME_HEADER) / 8; i++)
            words[i] = first + i;
        position += extent;
        log += extent / LGN_FRAME_HEADER;
    }
}

bool test_stream_matches(const struct test_stream *stream, int64_t position,
                         const struct lgn_frame *frame)
{
    struct lgn_frame header = test_stream_header(stream, position);
    header.session_id = frame->session_id;
    if (memcmp(&header, frame, sizeof header) != 0)
        return false;
    const int count =
        header.type == LGN_FRAME_PAD ? 0 : (lgn_frame_extent(header.length) - LGN_FRAME_HEADER) / 8;
    const uint64_t first = first_word(stream, position);
    const uint64_t *words = (const uint64_t *)(frame + 1);
    uint64_t difference = 0;
    for (int i = 0; i < count; i++)
        difference |= words[i] ^ (first + i);
    return difference == 0;
}
