/* Compressed chunks and records: any bytes are safe to decode, and come back once encoded. */
#include "fuzz/fuzz.h"

#include <errno.h>

#include "store/format/checksum.h"
#include "store/segments/codec.h"

/* An input is a length in units of 32 bytes, as a u16, and then the bytes to try. */
enum { PREFIX = 2, RECORD = 32, METHOD_FRAMES = 2, METHOD_RECORDS = 3, SEED_LENGTH = 4096 };

static const struct lgn_chunk_place place = {.term_length = 65536, .initial_term_id = 7};
static struct lgn_codec *codec;
static uint8_t encoded[2 * LGN_CHUNK_ENCODED_MAX];

static void decode(const void *bytes, int64_t size, int32_t length)
{
    uint8_t *plain = malloc(lgn_max(length, 1));
    int rc = lgn_chunk_decode(codec, place, bytes, (int32_t)size, plain, length);
    fuzz_check(rc == 0 || rc == -EBADMSG);
    rc = lgn_decompress_records(plain, length / RECORD, RECORD, bytes, size);
    fuzz_check(rc == 0 || rc == -EBADMSG);
    free(plain);
}

/* Mutations seldom get past zstd, so the bytes are also tried as what it gives. */
static void decode_as_content(const void *bytes, int32_t size, int32_t length)
{
    const int64_t packed = lgn_compress(encoded + 1, sizeof encoded - 1, bytes, size);
    fuzz_check(packed > 0);
    for (encoded[0] = METHOD_FRAMES; encoded[0] <= METHOD_RECORDS; encoded[0]++)
        decode(encoded, 1 + packed, length);
}

static void round_trip(const void *bytes, int32_t length)
{
    uint8_t *back = malloc(lgn_max(length, 1));
    memset(back, 0xA5, length);
    int64_t size = lgn_chunk_encode(codec, place, bytes, length, encoded);
    fuzz_check(size > 0 && size <= length + 1);
    fuzz_check(lgn_chunk_decode(codec, place, encoded, (int32_t)size, back, length) == 0);
    fuzz_check(memcmp(back, bytes, length) == 0);

    if (length > 0 && *back % 8 == 0) { /* Records are slow to try: each call allocates afresh. */
        memset(back, 0xA5, length);
        size = lgn_compress_records(encoded, lgn_compress_bound(length), bytes, length / RECORD,
                                    RECORD);
        fuzz_check(lgn_decompress_records(back, length / RECORD, RECORD, encoded, size) == 0);
        fuzz_check(memcmp(back, bytes, length) == 0);
    }
    free(back);
}

void fuzz_one(struct lgn_span input)
{
    if (input.length < PREFIX)
        return;
    codec = codec ? codec : lgn_codec_new();
    const uint8_t *prefix = (const uint8_t *)input.bytes, *bytes = prefix + PREFIX;
    const int32_t length = (int32_t)lgn_min(32 * (prefix[0] | prefix[1] << 8), LGN_CHUNK_LENGTH);
    const int32_t size = (int32_t)lgn_min((int64_t)input.length - PREFIX, LGN_CHUNK_LENGTH);
    decode(bytes, size, length);
    decode_as_content(bytes, size, length);
    round_trip(bytes, size - size % 32);
}

static void seed(const void *bytes, int64_t size)
{
    static uint8_t input[PREFIX + 2 * SEED_LENGTH] = {SEED_LENGTH / 32};
    fuzz_check(size > 0);
    memcpy(input + PREFIX, bytes, size);
    fuzz_seed(input, PREFIX + size);
}

static void seed_encoding(int64_t size)
{
    static uint8_t content[2 * SEED_LENGTH];
    seed(encoded, size);
    seed(content, lgn_decompress(content, sizeof content, encoded + 1, size - 1));
}

void fuzz_seeds(void)
{
    codec = codec ? codec : lgn_codec_new();
    for (int kind = 0; kind <= LGN_CHECKSUM_NONE; kind++) {
        struct lgn_frame chunk[SEED_LENGTH / 32] = {0};
        for (int32_t unit = 2; unit + 2 < SEED_LENGTH / 32; unit += 2) {
            chunk[unit] = (struct lgn_frame){.length = unit % 10 ? 48 : 41 + unit % 7,
                                             .type = LGN_FRAME_DATA,
                                             .term_offset = 32 * unit,
                                             .term_id = place.initial_term_id};
            lgn_put_i64(&chunk[unit + 1], 1000 + 5 * unit);
            chunk[unit].session_id = lgn_frame_checksum(kind, &chunk[unit], 64);
        }
        seed(chunk, SEED_LENGTH);
        seed_encoding(lgn_chunk_encode(codec, place, chunk, SEED_LENGTH, encoded));
        seed_encoding(
            lgn_compress_records(encoded, sizeof encoded, chunk, SEED_LENGTH / RECORD, RECORD));
    }
}
