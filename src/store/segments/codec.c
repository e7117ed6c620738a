#include "store/segments/codec.h"

#include <errno.h>
#include <stdlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "base/assert.h"
#include "store/segments/frame_tables.h"

/* An encoding's first byte. Stored: the values never change. */
enum method { METHOD_STORED = 0, METHOD_ZSTD = 1, METHOD_FRAMES = 2, METHOD_RECORDS = 3 };

enum {
    LEVEL = 1,
    COLUMN_MATCH_MIN = 7, /* Shorter matches in a column are chance, and slow to decode. */
    GOOD_RATIO = 4,
    WORD_COST = 6, /* About what zstd takes for 8 bytes that it has not seen. */
    WORD_HASH_BITS = 16,
    RECORDS_PER_TABLE = 2048, /* Part of the format, as is the next. */
    RECORD_SIZE_MAX = 128,
};
static_assert((int)LGN_CHUNK_LENGTH == LGN_TABLED_LENGTH, "a chunk's frames fit a table");
static_assert((RECORDS_PER_TABLE + 2) * RECORD_SIZE_MAX <= LGN_COLUMNS_MAX, "records fit a table");

struct encoder {
    ZSTD_CCtx *zstd;
    struct lgn_found_frames found;
    struct lgn_columns_writer columns;
    uint8_t trial[LGN_CHUNK_LENGTH];
};

struct decoder {
    ZSTD_DCtx *zstd;
    uint8_t *content; /* Grows to the most that a chunk has needed. */
    size_t capacity;
    uint32_t rows[LGN_ROWS_MAX];
};

struct lgn_codec {
    struct encoder *encoder;
    struct decoder *decoder;
};

static void free_encoder(struct encoder *encoder)
{
    if (encoder)
        ZSTD_freeCCtx(encoder->zstd);
    free(encoder);
}

static void free_decoder(struct decoder *decoder)
{
    if (decoder) {
        ZSTD_freeDCtx(decoder->zstd);
        free(decoder->content);
    }
    free(decoder);
}

static struct encoder *new_encoder(void)
{
    struct encoder *encoder = calloc(1, sizeof *encoder);
    if (encoder)
        encoder->zstd = ZSTD_createCCtx();
    if (encoder && encoder->zstd)
        return encoder;
    free(encoder);
    return NULL;
}

static struct decoder *new_decoder(void)
{
    struct decoder *decoder = calloc(1, sizeof *decoder);
    if (decoder)
        decoder->zstd = ZSTD_createDCtx();
    if (decoder && decoder->zstd)
        return decoder;
    free(decoder);
    return NULL;
}

struct lgn_codec *lgn_codec_new(void)
{
    return calloc(1, sizeof(struct lgn_codec));
}

void lgn_codec_free(struct lgn_codec *codec)
{
    if (codec) {
        free_encoder(codec->encoder);
        free_decoder(codec->decoder);
    }
    free(codec);
}

/* In compressing, -EBADMSG means that the result does not fit. */
static int64_t result_of(size_t result)
{
    if (!ZSTD_isError(result))
        return (int64_t)result;
    return ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation ? -ENOMEM : -EBADMSG;
}

static int expect_length(int64_t result, int64_t length)
{
    if (result < 0)
        return (int)result;
    return result == length ? 0 : -EBADMSG;
}

static int64_t compress_bytes(struct encoder *encoder, uint8_t *to, int64_t capacity,
                              const uint8_t *bytes, int32_t length)
{
    return result_of(
        ZSTD_compressCCtx(encoder->zstd, to, (size_t)capacity, bytes, (size_t)length, LEVEL));
}

/* One zstd frame. A flush ends a block, and each block has entropy tables of its own. */
static int64_t compress_columns(struct encoder *encoder, uint8_t *to, int64_t capacity)
{
    const struct lgn_columns_writer *columns = &encoder->columns;
    ZSTD_CCtx_reset(encoder->zstd, ZSTD_reset_session_and_parameters);
    ZSTD_CCtx_setParameter(encoder->zstd, ZSTD_c_compressionLevel, LEVEL);
    ZSTD_CCtx_setParameter(encoder->zstd, ZSTD_c_minMatch, COLUMN_MATCH_MIN);
    ZSTD_CCtx_setPledgedSrcSize(encoder->zstd, (unsigned)columns->length);

    ZSTD_outBuffer out = {to, (size_t)capacity, 0};
    ZSTD_inBuffer in = {columns->bytes, 0, 0};
    for (int32_t block = 0; in.size < (size_t)columns->length; block++) {
        const int32_t end =
            block < columns->block_count ? columns->block_ends[block] : columns->length;
        in.size = (size_t)end;
        const int64_t unwritten = result_of(ZSTD_compressStream2(
            encoder->zstd, &out, &in, end < columns->length ? ZSTD_e_flush : ZSTD_e_end));
        if (unwritten != 0)
            return unwritten < 0 ? unwritten : -EBADMSG;
    }
    return (int64_t)out.pos;
}

/* `content` gets what the zstd frame holds, until the next call. */
static int decompress_columns(struct decoder *decoder, const uint8_t *frame, size_t length,
                              struct lgn_columns_reader *content)
{
    const unsigned long long size = ZSTD_getFrameContentSize(frame, length);
    if (size > LGN_COLUMNS_MAX) /* As are the values for an error and for an unknown size. */
        return -EBADMSG;
    if (size + LGN_COLUMNS_STRIP > decoder->capacity) {
        const size_t capacity = (size_t)lgn_align_up((int64_t)size + LGN_COLUMNS_STRIP, 16384);
        uint8_t *larger = calloc(1, capacity);
        if (!larger)
            return -ENOMEM;
        free(decoder->content);
        decoder->content = larger;
        decoder->capacity = capacity;
    }
    *content = (struct lgn_columns_reader){decoder->content, decoder->content + size};
    return expect_length(
        result_of(ZSTD_decompressDCtx(decoder->zstd, decoder->content, size, frame, length)),
        (int64_t)size);
}

/* A little too few, since hashes collide. */
static int32_t count_distinct_words(struct encoder *encoder)
{
    uint8_t *seen = encoder->trial;
    memset(seen, 0, 1 << WORD_HASH_BITS);
    const uint8_t *at = encoder->found.masked, *end = at + encoder->found.span.length;
    for (; at < end; at += 8)
        seen[(uint64_t)lgn_get_i64(at) * UINT64_C(0x9E3779B97F4A7C15) >> (64 - WORD_HASH_BITS)] = 1;
    uint16_t count = 0; /* A chunk has 2^15 words. */
    for (int32_t i = 0; i < 1 << WORD_HASH_BITS; i++)
        count += seen[i];
    return count;
}

/* Whether payloads might be smaller whole than transposed, which gave `size`. They are if runs of
 * bytes recur, as names do: zstd pays for a run once, but for each of its columns every time. */
static bool doubts_transposing(struct encoder *encoder, int64_t size)
{
    return size < 0 || size * GOOD_RATIO > encoder->found.span.length ||
           size > count_distinct_words(encoder) * WORD_COST;
}

static int64_t compress_frames(struct encoder *encoder, uint8_t *to, int64_t capacity)
{
    const bool transposed = lgn_frames_split(&encoder->found, true, &encoder->columns);
    const int64_t size = compress_columns(encoder, to, capacity);
    if (size == -ENOMEM || !transposed || !doubts_transposing(encoder, size))
        return size;

    lgn_frames_split(&encoder->found, false, &encoder->columns);
    const int64_t whole = compress_columns(encoder, encoder->trial, size < 0 ? capacity : size);
    if (whole < 0)
        return whole == -ENOMEM ? whole : size;
    memcpy(to, encoder->trial, (size_t)whole);
    return whole;
}

static struct lgn_chunk_span span_of(struct lgn_chunk_place place, int32_t length)
{
    return (struct lgn_chunk_span){lgn_terms_of(place.initial_term_id, place.term_length),
                                   place.position, length};
}

static bool can_hold_frames(struct lgn_chunk_place place, int32_t length)
{
    return lgn_is_term_length(place.term_length) && length % LGN_FRAME_HEADER == 0 &&
           length <= LGN_CHUNK_LENGTH && place.position <= INT64_MAX - length;
}

int32_t lgn_chunk_encode(struct lgn_codec *codec, struct lgn_chunk_place place, const void *plain,
                         int32_t length, void *encoded)
{
    LGN_CHECK(length >= 0 && length <= LGN_CHUNK_LENGTH);
    if (!codec->encoder)
        codec->encoder = new_encoder();
    struct encoder *encoder = codec->encoder;
    if (!encoder)
        return -ENOMEM;

    uint8_t *method = encoded, *body = method + 1;
    const bool has_frames = can_hold_frames(place, length) &&
                            lgn_frames_find(&encoder->found, span_of(place, length), plain);
    *method = has_frames ? METHOD_FRAMES : METHOD_ZSTD;
    const int64_t size = has_frames ? compress_frames(encoder, body, length)
                                    : compress_bytes(encoder, body, length, plain, length);
    if (size == -ENOMEM)
        return -ENOMEM;
    if (size >= 0)
        return 1 + (int32_t)size;
    *method = METHOD_STORED;
    memcpy(body, plain, (size_t)length);
    return 1 + length;
}

int lgn_chunk_decode(struct lgn_codec *codec, struct lgn_chunk_place place, const void *encoded,
                     int32_t encoded_length, void *plain, int32_t length)
{
    if (encoded_length < 1 || length < 0)
        return -EBADMSG;
    const uint8_t *method = encoded, *body = method + 1;
    const size_t size = (size_t)encoded_length - 1;
    if (*method == METHOD_STORED && size == (size_t)length) {
        memcpy(plain, body, size);
        return 0;
    }
    if (!codec->decoder)
        codec->decoder = new_decoder();
    struct decoder *decoder = codec->decoder;
    if (!decoder)
        return -ENOMEM;

    if (*method == METHOD_ZSTD)
        return expect_length(
            result_of(ZSTD_decompressDCtx(decoder->zstd, plain, (size_t)length, body, size)),
            length);
    if (*method != METHOD_FRAMES || !can_hold_frames(place, length))
        return -EBADMSG;
    struct lgn_columns_reader content;
    const int rc = decompress_columns(decoder, body, size, &content);
    if (rc < 0)
        return rc;
    return lgn_frames_join(content, span_of(place, length), plain, decoder->rows) ? 0 : -EBADMSG;
}

int64_t lgn_compress_bound(int64_t length)
{
    return 1 + (int64_t)ZSTD_compressBound((size_t)length); /* Records begin with a method. */
}

int64_t lgn_compress(void *compressed, int64_t capacity, const void *bytes, int64_t length)
{
    return result_of(ZSTD_compress(compressed, (size_t)capacity, bytes, (size_t)length, LEVEL));
}

int64_t lgn_decompress(void *bytes, int64_t capacity, const void *compressed, int64_t length)
{
    return result_of(ZSTD_decompress(bytes, (size_t)capacity, compressed, (size_t)length));
}

static bool fits_tables(int32_t size)
{
    return size > 0 && size <= RECORD_SIZE_MAX && size % LGN_COLUMNS_STRIP == 0;
}

/* The next table's records, of the `count` that are left. */
static struct lgn_rows next_records(uint32_t *offsets, int64_t count, int32_t size)
{
    const struct lgn_rows rows = {offsets, (int32_t)lgn_min(count, RECORDS_PER_TABLE), size};
    for (int32_t row = 0; row < rows.count; row++)
        offsets[row] = (uint32_t)(row * size);
    return rows;
}

static int64_t compress_tables(uint8_t *to, int64_t capacity, const uint8_t *records, int64_t count,
                               int32_t size)
{
    struct encoder *encoder = new_encoder();
    int64_t length = encoder ? 0 : -ENOMEM;
    for (int64_t done = 0; done < count && length >= 0; done += RECORDS_PER_TABLE) {
        lgn_columns_clear(&encoder->columns);
        lgn_columns_write(&encoder->columns, records + done * size,
                          next_records(encoder->found.rows, count - done, size));
        const int64_t added = compress_columns(encoder, to + length, capacity - length);
        length = added < 0 ? added : length + added;
    }
    free_encoder(encoder);
    return length;
}

static int decompress_tables(struct decoder *decoder, uint8_t *records, int64_t count, int32_t size,
                             const uint8_t *from, int64_t length)
{
    for (int64_t done = 0; done < count; done += RECORDS_PER_TABLE) {
        const int64_t taken = result_of(ZSTD_findFrameCompressedSize(from, (size_t)length));
        struct lgn_columns_reader content;
        const int rc =
            taken < 0 ? -EBADMSG : decompress_columns(decoder, from, (size_t)taken, &content);
        if (rc < 0)
            return rc;
        const struct lgn_rows rows = next_records(decoder->rows, count - done, size);
        if (!lgn_columns_read(&content, records + done * size, rows) || content.at != content.end)
            return -EBADMSG;
        from += taken;
        length -= taken;
    }
    return length == 0 ? 0 : -EBADMSG;
}

int64_t lgn_compress_records(void *compressed, int64_t capacity, const void *records, int64_t count,
                             int32_t size)
{
    if (capacity < 1)
        return -EBADMSG;
    uint8_t *method = compressed, *body = method + 1;
    int64_t length = -EBADMSG;
    *method = METHOD_RECORDS;
    if (fits_tables(size))
        length = compress_tables(body, lgn_min(capacity - 1, count * size), records, count, size);
    if (length == -EBADMSG) {
        *method = METHOD_ZSTD;
        length = lgn_compress(body, capacity - 1, records, count * size);
    }
    return length < 0 ? length : 1 + length;
}

int lgn_decompress_records(void *records, int64_t count, int32_t size, const void *compressed,
                           int64_t length)
{
    if (length < 1)
        return -EBADMSG;
    const uint8_t *method = compressed, *body = method + 1;
    if (*method == METHOD_ZSTD)
        return expect_length(lgn_decompress(records, count * size, body, length - 1), count * size);
    if (*method != METHOD_RECORDS || !fits_tables(size))
        return -EBADMSG;
    struct decoder *decoder = new_decoder();
    const int rc =
        decoder ? decompress_tables(decoder, records, count, size, body, length - 1) : -ENOMEM;
    free_decoder(decoder);
    return rc;
}
