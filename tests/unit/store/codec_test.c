/* The chunk codec: whatever goes in comes back, feeds get small, and bad encodings are refused. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/random.h"
#include "store/format/checksum.h"
#include "store/segments/codec.h"
#include "support/test.h"

enum { CHUNK = LGN_CHUNK_LENGTH, TERM = 64 * 1024, FIRST_TERM = INT32_MAX - 1, PAYLOAD_MAX = 9000 };
enum { STORED, ZSTD, FRAMES, RECORDS };

static struct lgn_codec *codec;
static struct lgn_random dice;
static _Alignas(LGN_FRAME_HEADER) uint8_t segment[3 * CHUNK];
static uint8_t encoded[LGN_CHUNK_ENCODED_MAX];

/* Writes message `i`, and returns its length. */
typedef int32_t feed(uint8_t *payload, int64_t i);

static int32_t below(int32_t bound)
{
    return (int32_t)lgn_random_below(&dice, bound);
}

static int32_t scramble(uint8_t *bytes, int32_t length)
{
    for (int32_t at = 0; at < length; at += 8) {
        const uint64_t word = lgn_random_next(&dice);
        memcpy(bytes + at, &word, lgn_min(8, length - at));
    }
    return length;
}

static int32_t orders(uint8_t *payload, int64_t i)
{
    const int64_t time_ns = INT64_C(1700000000000000000) + i * 20000 + below(20000);
    memset(payload, 0, 56);
    lgn_put_i64(payload, 0x42B50001A00E);
    lgn_put_i64(payload + 8, time_ns);
    lgn_put_i64(payload + 16, INT64_C(5000000000000) + i - below(16));
    lgn_put_i64(payload + 24, (19000 + below(4)) * INT64_C(250000000));
    lgn_put_i32(payload + 32, 1 + below(4));
    payload[38] = "ACM"[below(3)];
    payload[39] = "AB"[below(2)];
    lgn_put_i64(payload + 40, time_ns + 90000);
    lgn_put_i32(payload + 52, (int32_t)i);
    return 56;
}

/* Packed as SBE packs them, so that no field is aligned. */
static int32_t templates(uint8_t *payload, int64_t i)
{
    const int32_t template = below(4);
    memset(payload, template, 3);
    return 3 + orders(payload + 3, i) - 7 * template;
}

static int32_t json(uint8_t *payload, int64_t i)
{
    static const char *const names[] = {"ES", "NQH4", "EUR/USD", "BTC-PERPETUAL"};
    return sprintf((char *)payload, "{\"symbol\":\"%s\",\"size\":%d,\"price\":%d.25,\"seq\":%d}",
                   names[below(4)], 1 << below(14), below(2000), (int)i);
}

static int32_t fix(uint8_t *payload, int64_t i)
{
    return sprintf((char *)payload, "8=FIX.4.4\00135=X\001271=%d\00134=%d\001270=%d\00110=%03d\001",
                   1 << below(14), (int)i, below(2000), below(256));
}

/* Binary and of one length, yet far smaller whole than transposed. */
static int32_t identifiers(uint8_t *payload, int64_t i)
{
    struct lgn_random name = {below(100)};
    memset(payload, 0, 200);
    for (int at = 0; at < 32; at += 8)
        lgn_put_i64(payload + at, (int64_t)lgn_random_next(&name));
    lgn_put_i64(payload + 100, i);
    return 200;
}

static int32_t noise(uint8_t *payload, int64_t i)
{
    return scramble(payload, 1376);
}

static int32_t every_length(uint8_t *payload, int64_t i)
{
    return scramble(payload, (int32_t)(i % 130));
}

static int32_t empty(uint8_t *payload, int64_t i)
{
    return 0;
}

static int32_t anything(uint8_t *payload, int64_t i)
{
    feed *const feeds[] = {orders, orders, templates, json, every_length, empty};
    if (below(200) == 0)
        return scramble(payload, below(PAYLOAD_MAX));
    return feeds[below(LGN_COUNT_OF(feeds))](payload, i);
}

static struct lgn_frame *put_header(int32_t at, int32_t length, uint16_t type)
{
    struct lgn_frame *frame = (struct lgn_frame *)(segment + at);
    *frame = (struct lgn_frame){.length = length,
                                .flags = LGN_FRAME_WHOLE,
                                .type = type,
                                .term_offset = at % TERM,
                                .session_id = 77,
                                .stream_id = 1001,
                                .term_id = lgn_term_id_add(FIRST_TERM, at / TERM)};
    return frame;
}

/* Records a feed from `at` until it passes `end`, and returns where it stopped. */
static int32_t record(feed *next, enum lgn_checksum kind, int32_t at, int32_t end)
{
    for (int64_t i = 0; at < end; i++) {
        uint8_t payload[PAYLOAD_MAX];
        const int32_t length = LGN_FRAME_HEADER + next(payload, i);
        const int32_t extent = lgn_frame_extent(length), room = TERM - at % TERM;
        memset(segment + at, 0, lgn_min(extent, room));
        if (extent > room) {
            put_header(at, room, LGN_FRAME_PAD);
            at += room;
            continue;
        }
        struct lgn_frame *frame = put_header(at, length, LGN_FRAME_DATA);
        memcpy(frame + 1, payload, length - LGN_FRAME_HEADER);
        if (kind != LGN_CHECKSUM_NONE)
            frame->session_id = lgn_frame_checksum(kind, frame, extent);
        if (next == anything) {
            frame->flags = (uint8_t)(below(4) << 6);
            frame->reserved_value = i * 1000;
        }
        at += extent;
    }
    return at;
}

static struct lgn_chunk_place place_at(int32_t position)
{
    return (struct lgn_chunk_place){position, TERM, FIRST_TERM};
}

/* In buffers of the exact sizes, so that a sanitizer sees any overrun. */
static int decode(struct lgn_chunk_place place, const uint8_t *bytes, int32_t size, int32_t length,
                  const uint8_t *expected)
{
    uint8_t *from = malloc(lgn_max(size, 1)), *to = malloc(lgn_max(length, 1));
    memcpy(from, bytes, size);
    memset(to, 0xA5, length);
    const int rc = lgn_chunk_decode(codec, place, from, size, to, length);
    const bool as_expected = !expected || memcmp(to, expected, length) == 0;
    free(from);
    free(to);
    assert_true(as_expected);
    return rc;
}

static int32_t round_trip_as(struct lgn_chunk_place place, int32_t at, int32_t length)
{
    const int32_t size = lgn_chunk_encode(codec, place, segment + at, length, encoded);
    assert_in_range(size, 1, length + 1);
    assert_int_equal(decode(place, encoded, size, length, segment + at), 0);
    return size;
}

static int32_t round_trip(int32_t at, int32_t length)
{
    return round_trip_as(place_at(at), at, length);
}

static int32_t size_of(feed *next, enum lgn_checksum kind)
{
    dice.state = 1;
    record(next, kind, 0, CHUNK);
    return round_trip(0, CHUNK);
}

static int64_t size_by_zstd(const void *bytes, int64_t length)
{
    static uint8_t compressed[2 * CHUNK];
    const int64_t size = lgn_compress(compressed, sizeof compressed, bytes, length);
    assert_true(size > 0);
    return size;
}

static void binary_feeds_shrink_eightfold_and_to_half_of_what_zstd_makes(void **state)
{
    feed *const feeds[] = {orders, templates};
    for (size_t i = 0; i < LGN_COUNT_OF(feeds); i++) {
        const int32_t size = size_of(feeds[i], LGN_CHECKSUM_CRC32C);
        assert_in_range(size, 1, CHUNK / 8);
        assert_in_range(size, 1, size_by_zstd(segment, CHUNK) / 2);
    }
}

static void checksums_of_either_kind_take_no_room(void **state)
{
    const int32_t without = size_of(orders, LGN_CHECKSUM_NONE);
    assert_in_range(size_of(orders, LGN_CHECKSUM_CRC32C), 1, without + 64);
    assert_in_range(size_of(orders, LGN_CHECKSUM_CRC32), 1, without + 64);
}

static void no_feed_is_larger_than_zstd_makes_it(void **state)
{
    feed *const feeds[] = {json, fix, identifiers, noise, every_length, empty, anything};
    for (size_t i = 0; i < LGN_COUNT_OF(feeds); i++) {
        const int32_t size = size_of(feeds[i], LGN_CHECKSUM_NONE);
        assert_in_range(size, 1, size_by_zstd(segment, CHUNK));
    }
}

static void text_and_binary_in_one_chunk_are_each_as_small_as_alone(void **state)
{
    dice.state = 1;
    record(json, LGN_CHECKSUM_CRC32C, record(orders, LGN_CHECKSUM_CRC32C, 0, CHUNK / 2), CHUNK);
    const int32_t apart = round_trip(0, CHUNK / 2) + round_trip(CHUNK / 2, CHUNK / 2);
    assert_in_range(round_trip(0, CHUNK), 1, apart + apart / 25);
}

static void what_does_not_compress_grows_by_one_byte(void **state)
{
    scramble(segment, CHUNK);
    assert_int_equal(round_trip(0, CHUNK), CHUNK + 1);
    assert_int_equal(encoded[0], STORED);

    struct lgn_frame *frame = (struct lgn_frame *)segment;
    frame->length = 64;
    frame->type = LGN_FRAME_DATA;
    frame->term_offset = 0;
    assert_in_range(round_trip(0, CHUNK), CHUNK - 8192, CHUNK + 1);
}

static void zeros_and_padding_take_next_to_nothing(void **state)
{
    memset(segment, 0, CHUNK);
    assert_in_range(round_trip(0, CHUNK), 1, 64);
    assert_int_equal(encoded[0], ZSTD);
    assert_int_equal(round_trip(0, 0), 1);

    const int32_t end = record(orders, LGN_CHECKSUM_CRC32C, 4096, 4097);
    put_header(end, TERM - end, LGN_FRAME_PAD);
    assert_in_range(round_trip(0, CHUNK), 1, 256);
}

static void a_chunk_that_begins_and_ends_inside_frames_is_as_small(void **state)
{
    const int32_t aligned = size_of(orders, LGN_CHECKSUM_CRC32C);
    record(orders, LGN_CHECKSUM_CRC32C, CHUNK, CHUNK + 128);
    assert_in_range(round_trip(64, CHUNK), 1, aligned + aligned / 50);
}

static void damage(int32_t from, int32_t to)
{
    for (int32_t left = below(40); left > 0; left--) {
        const int32_t at = from + below(to - from);
        if (below(4) == 0)
            scramble(segment + at, below(300));
        else
            segment[at] ^= 1 << below(8);
    }
}

static void any_stretch_of_any_recording_comes_back_even_if_damaged(void **state)
{
    feed *const feeds[] = {orders, templates, json, noise, every_length, empty, anything};
    for (uint64_t seed = 0; seed < 300; seed++) {
        dice.state = seed;
        const int32_t from = 32 * below(4096), length = 32 * (1 + below(seed % 20 ? 700 : 8192));
        memset(segment + from, 0, length);
        int32_t at = (int32_t)lgn_max(0, from + 32 * (below(64) - 48));
        for (int run = 0; run < 2; run++) /* An extension may change the kind of checksum. */
            at = record(feeds[below(LGN_COUNT_OF(feeds))], below(3), at, at + below(length));
        if (seed % 2)
            damage(from, from + length);
        round_trip(from, length);
    }
}

static void frames_that_are_not_where_they_claim_to_be_come_back(void **state)
{
    record(orders, LGN_CHECKSUM_CRC32C, 0, 16384);
    round_trip_as(place_at(32), 0, 16384);
    round_trip_as(place_at(5 * TERM), 0, 16384);
    round_trip_as((struct lgn_chunk_place){0, 0, 0}, 0, 16384);
    round_trip(0, 16383);
}

static void a_truncated_or_lengthened_encoding_is_refused(void **state)
{
    enum { LENGTH = 4096 };
    for (int method = STORED; method <= FRAMES; method++) {
        scramble(segment, LENGTH);
        if (method == ZSTD)
            memset(segment, 0, LENGTH - 100);
        if (method == FRAMES)
            record(orders, LGN_CHECKSUM_CRC32C, 0, LENGTH);
        const int32_t size = round_trip(0, LENGTH);
        assert_int_equal(encoded[0], method);
        for (int32_t cut = 0; cut <= size + 1; cut++)
            assert_int_equal(decode(place_at(0), encoded, cut, LENGTH, NULL),
                             cut == size ? 0 : -EBADMSG);
        assert_int_equal(decode(place_at(0), encoded, size, LENGTH - 32, NULL), -EBADMSG);
        assert_int_equal(decode(place_at(0), encoded, size, LENGTH + 32, NULL), -EBADMSG);
        encoded[0] = 200;
        assert_int_equal(decode(place_at(0), encoded, size, LENGTH, NULL), -EBADMSG);
    }
}

static int decode_content(const uint8_t *content, int64_t size, int32_t length)
{
    const int64_t packed = lgn_compress(encoded + 1, sizeof encoded - 1, content, size);
    return decode(place_at(0), encoded, 1 + (int32_t)packed, length, NULL);
}

/* Corruption of the encoding itself seldom gets past zstd. */
static void corrupt_tables_are_refused_or_decoded_within_bounds(void **state)
{
    enum { LENGTH = 8192 };
    static uint8_t content[2 * LENGTH];
    dice.state = 1;
    record(json, LGN_CHECKSUM_CRC32C, record(orders, LGN_CHECKSUM_CRC32C, 64, 7000), LENGTH);
    const int32_t size = round_trip(0, LENGTH);
    const int64_t length = lgn_decompress(content, sizeof content, encoded + 1, size - 1);
    assert_int_equal(decode_content(content, length, LENGTH), 0);
    assert_int_equal(decode_content(content, length + 1, LENGTH), -EBADMSG);

    const int32_t order_end = 4 + 2 * content[1] + content[2] + 256 * content[3];
    for (int32_t at = 0; at < length; at += at < order_end ? 1 : 7) {
        assert_int_equal(decode_content(content, at, LENGTH), -EBADMSG);
        content[at] ^= 0x80;
        const int rc = decode_content(content, length, LENGTH);
        assert_true(rc == -EBADMSG || (rc == 0 && at >= order_end));
        content[at] ^= 0x80;
    }
}

static int64_t round_trip_records(int64_t count, int32_t size)
{
    const int64_t capacity = lgn_compress_bound(count * size);
    uint8_t *compressed = calloc(1, capacity + 1), *back = malloc(lgn_max(count * size, 1));
    const int64_t length = lgn_compress_records(compressed, capacity, segment, count, size);
    assert_in_range(length, 1, capacity);
    assert_int_equal(lgn_decompress_records(back, count, size, compressed, length), 0);
    assert_int_equal(memcmp(back, segment, count * size), 0);
    assert_int_equal(lgn_decompress_records(back, count, size, compressed, length + 1), -EBADMSG);
    if (count > 0) {
        assert_int_equal(lgn_decompress_records(back, count, size, compressed, length - 1),
                         -EBADMSG);
        assert_int_equal(lgn_decompress_records(back, count - 1, size, compressed, length),
                         -EBADMSG);
    }
    free(compressed);
    free(back);
    return length;
}

static void index_blocks_take_little_more_than_their_checksums(void **state)
{
    enum { COUNT = 4000, SIZE = 128 };
    memset(segment, 0, COUNT * SIZE);
    for (int64_t i = 0; i < COUNT; i++) {
        uint8_t *block = segment + i * SIZE;
        lgn_put_i32(block + 4, 32736);
        lgn_put_i64(block + 8, i * 32736);
        scramble(block + 16, 12);
        lgn_put_i64(block + 40, INT64_C(1700000000000000000) + i * 1000000 + below(1000));
        lgn_record_stamp(block, SIZE);
    }
    assert_in_range(round_trip_records(COUNT, SIZE), COUNT * 16, COUNT * 19);
    for (int64_t count = 0; count < 35; count++)
        round_trip_records(count, SIZE);
}

static void records_of_any_size_and_content_come_back(void **state)
{
    const int32_t sizes[] = {1, 16, 40, 128, 256};
    for (size_t i = 0; i < LGN_COUNT_OF(sizes); i++) {
        scramble(segment, 300 * sizes[i]);
        round_trip_records(300, sizes[i]);
        record(orders, LGN_CHECKSUM_NONE, 0, 300 * sizes[i]);
        round_trip_records(300, sizes[i]);
    }
}

/* Neither this feed nor the encodings below may ever change. */
static int32_t golden_feed(uint8_t *payload, int64_t i)
{
    if (i % 20 == 7)
        return sprintf((char *)payload, "heartbeat %d", (int)i);
    lgn_put_i64(payload, 1000000 + 3 * i);
    payload[8] = i % 3 ? 0 : 0xF0;
    return 9;
}

static int32_t from_hex(uint8_t *bytes, const char *hex)
{
    int32_t length = 0;
    for (; *hex; hex += 2)
        bytes[length++] = (uint8_t)strtol((char[]){hex[0], hex[1], 0}, NULL, 16);
    return length;
}

static void what_the_first_release_encoded_still_decodes(void **state)
{
    static const char *const chunks[] = {
        [LGN_CHECKSUM_CRC32C] =
            "0228b52ffd60e401950400d205131eb027ad01e4296ea9e8304c11104441a6d260a02d4227ae8b5a4c23"
            "9352a6693a8d1c7277770d65d783068c7f8e237e347e5e4102a4384c9370164ca3982605c29725d0cacc"
            "acac6cc0430d1d00477980590002a46cb092315247e89c2f6e6600c280b837863000bba63206d09e560e"
            "20a38d9c02361d3e854124bce1024fa00d84061903bc01b143651a386e0117",
        [LGN_CHECKSUM_CRC32] =
            "0228b52ffd60e401950400d205131eb027ad01e4296ea9e8304c11104441a6d260a02d4227ae8b5a4c23"
            "9352a6693a8d1c7277770d65d783068c7f8e237e347e5e4102a4384c9370164ca3982605c29725d0cacc"
            "acac6cc043551d00477980590002a46cb092315247e89c2f6e6600c280b837863000bba63206d09e560e"
            "20a38d9c02361d3e854124bce1024fa00d84061903bc01b143651a386e0117",
        [LGN_CHECKSUM_NONE] =
            "0228b52ffd60e401850400e205131eb027ad01e4296ea9e8304c11104441a6d260a02d4227ae8b5a4c23"
            "9352a6693a8d1c7277770d65af070d18ff1c47fc68fcbc820448719826e12c9846314d0a842f4ba09599"
            "5959d98087b21c00477980590002a46cb092315247e89c2f6e6600c280b837863000bba63206907d5a87"
            "6ee454b0e9f0290c22e10d1778026d2034c818e00d881d2ad3c0710bb8",
    };
    static const char records[] =
        "0328b52ffd6020178c00003802020100070040031000fb7fe1629a086400002800000000010100f8ff3b"
        "2d6500001000010200fc7195f0afc01528b52ffd2022b500007001000200070000000000000000400200"
        "20c008c002";
    enum { FROM = 3 * TERM - 2048, LENGTH = 4096 };
    for (int kind = 0; kind < 3; kind++) {
        memset(segment + FROM, 0, LENGTH);
        record(golden_feed, kind, FROM - 32, FROM + LENGTH - 256);
        const int32_t size = from_hex(encoded, chunks[kind]);
        assert_int_equal(decode(place_at(FROM), encoded, size, LENGTH, segment + FROM), 0);
    }

    static int64_t pairs[2050][2];
    const int32_t size = from_hex(encoded, records);
    assert_int_equal(lgn_decompress_records(pairs, 2050, 16, encoded, size), 0);
    for (int64_t i = 0; i < 2050; i++)
        assert_true(pairs[i][0] == 64 * i && pairs[i][1] == 7);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(binary_feeds_shrink_eightfold_and_to_half_of_what_zstd_makes),
        cmocka_unit_test(checksums_of_either_kind_take_no_room),
        cmocka_unit_test(no_feed_is_larger_than_zstd_makes_it),
        cmocka_unit_test(text_and_binary_in_one_chunk_are_each_as_small_as_alone),
        cmocka_unit_test(what_does_not_compress_grows_by_one_byte),
        cmocka_unit_test(zeros_and_padding_take_next_to_nothing),
        cmocka_unit_test(a_chunk_that_begins_and_ends_inside_frames_is_as_small),
        cmocka_unit_test(any_stretch_of_any_recording_comes_back_even_if_damaged),
        cmocka_unit_test(frames_that_are_not_where_they_claim_to_be_come_back),
        cmocka_unit_test(a_truncated_or_lengthened_encoding_is_refused),
        cmocka_unit_test(corrupt_tables_are_refused_or_decoded_within_bounds),
        cmocka_unit_test(index_blocks_take_little_more_than_their_checksums),
        cmocka_unit_test(records_of_any_size_and_content_come_back),
        cmocka_unit_test(what_the_first_release_encoded_still_decodes),
    };
    codec = lgn_codec_new();
    const int failed = cmocka_run_group_tests(tests, NULL, NULL);
    lgn_codec_free(codec);
    return failed;
}
