#include "support/test.h"

#include <stdlib.h>

#include "base/random.h"
#include "wire/archive_message.h"

/* From the protocol's specification. A stock C client breaks on any other block length. */
static const struct {
    int id, block_length, data_items;
} shapes[] = {
    {1, 32, 1},   {2, 16, 1},   {3, 8, 0},    {4, 24, 1},   {5, 20, 1},  {6, 56, 1},   {7, 24, 0},
    {8, 28, 0},   {9, 32, 1},   {10, 24, 0},  {11, 32, 1},  {12, 24, 0}, {13, 32, 0},  {14, 24, 0},
    {15, 24, 0},  {16, 32, 1},  {17, 32, 1},  {18, 60, 1},  {19, 24, 0}, {22, 80, 3},  {23, 28, 1},
    {24, 44, 0},  {50, 36, 2},  {51, 24, 0},  {52, 24, 0},  {53, 32, 0}, {54, 24, 0},  {55, 32, 0},
    {56, 24, 0},  {57, 32, 0},  {58, 16, 3},  {59, 20, 1},  {60, 16, 1}, {61, 16, 0},  {62, 52, 2},
    {63, 28, 1},  {64, 36, 1},  {65, 24, 0},  {66, 68, 5},  {67, 24, 0}, {68, 16, 0},  {101, 24, 2},
    {102, 24, 0}, {103, 24, 0}, {104, 24, 0}, {105, 24, 0}, {106, 8, 0}, {107, 24, 1},
};

static uint8_t bytes[512];

static size_t encode(struct lgn_archive_message message)
{
    const ssize_t length = lgn_archive_encode(&message, bytes, sizeof bytes);
    assert_int_equal(length, lgn_archive_encoded_length(&message));
    return (size_t)length;
}

/* Rewrites the encoded message as a sender with another block length and version would have. */
static size_t resize_block(size_t length, uint8_t block_length, uint8_t version)
{
    const size_t data_length = length - LGN_ARCHIVE_HEADER - bytes[0];
    memmove(bytes + LGN_ARCHIVE_HEADER + block_length, bytes + LGN_ARCHIVE_HEADER + bytes[0],
            data_length);
    bytes[0] = block_length;
    bytes[6] = version;
    return LGN_ARCHIVE_HEADER + block_length + data_length;
}

/* An exact copy on the heap lets a sanitizer see any read past the end. */
static int decode_copy(size_t length)
{
    struct lgn_archive_message message;
    char *copy = malloc(length + (length == 0));
    memcpy(copy, bytes, length);
    const int rc = lgn_archive_decode(&message, copy, length);
    if (rc == 0 && message.channel.length > 0)
        assert_true(message.channel.bytes + message.channel.length <= copy + length);
    free(copy);
    return rc;
}

static void a_response_has_the_specified_bytes(void **state)
{
    static const char expected[] = "\x20\0\1\0\x65\0\x0d\0"
                                   "\x34\x12\0\0\0\0\0\0"
                                   "\7\0\0\0\0\0\0\0"
                                   "\x2a\0\0\0\0\0\0\0"
                                   "\0\0\0\0\0\x0c\1\0"
                                   "\0\0\0\0";
    const struct lgn_archive_message ok = {.type = LGN_ARC_RESPONSE,
                                           .control_session_id = 0x1234,
                                           .correlation_id = 7,
                                           .relevant_id = 42,
                                           .version = LGN_ARCHIVE_PROTOCOL};
    assert_int_equal(encode(ok), 44);
    assert_memory_equal(bytes, expected, 44);
    assert_fails(lgn_archive_encode(&ok, bytes, 43), -EMSGSIZE, "ControlResponse");
}

static void every_message_has_its_shape_and_may_lack_only_whole_trailing_items(void **state)
{
    for (size_t i = 0; i < LGN_COUNT_OF(shapes); i++) {
        const size_t length = encode((struct lgn_archive_message){.type = shapes[i].id});
        assert_int_equal(bytes[0], shapes[i].block_length);
        assert_int_equal(length, 8 + shapes[i].block_length + 4 * shapes[i].data_items);
        assert_int_equal(decode_copy(length), 0);
        assert_int_equal(decode_copy(length + 9), 0);
        const size_t fixed = 8 + shapes[i].block_length;
        for (size_t cut = 0; cut < length; cut++)
            assert_int_equal(decode_copy(cut),
                             cut >= fixed && (cut - fixed) % 4 == 0 ? 0 : -EBADMSG);
    }
}

static const struct lgn_archive_message bounded = {
    .type = LGN_ARC_BOUNDED_REPLAY,
    .control_session_id = 1,
    .correlation_id = 2,
    .recording_id = 3,
    .position = 4,
    .length = 5,
    .limit_counter_id = 6,
    .stream_id = 7,
    .file_io_max_length = 8,
    .replay_token = INT64_MIN + 9,
    .channel = {"aeron:ipc", 9},
};

static void fields_are_packed_without_alignment(void **state)
{
    encode(bounded);
    assert_int_equal(lgn_get_i32(bytes + 8 + 40), 6);
    assert_int_equal(lgn_get_i32(bytes + 8 + 44), 7);
    assert_int_equal(lgn_get_i64(bytes + 8 + 52), INT64_MIN + 9);
}

static void what_an_older_sender_lacks_reads_as_none(void **state)
{
    struct lgn_archive_message message;
    assert_ok(lgn_archive_decode(&message, bytes, resize_block(encode(bounded), 52, 9)));
    assert_int_equal(message.file_io_max_length, 8);
    assert_int_equal(message.replay_token, -1);
    assert_ok(lgn_archive_decode(&message, bytes, resize_block(encode(bounded), 48, 6)));
    assert_int_equal(message.file_io_max_length, -1);
    assert_true(lgn_span_is(message.channel, "aeron:ipc"));
    assert_ok(lgn_archive_decode(&message, bytes, resize_block(encode(bounded), 48, 13)));
    assert_int_equal(message.replay_token, -1);

    const size_t length =
        encode((struct lgn_archive_message){.type = LGN_ARC_CONNECT, .credentials = {"a\0b", 3}});
    assert_ok(lgn_archive_decode(&message, bytes, resize_block(length, 16, 10) - 4));
    assert_int_equal(message.credentials.length, 3);
    assert_int_equal(message.client_info.length, 0);
    assert_int_equal(message.control_session_id, -1);

    assert_ok(
        lgn_archive_decode(&message, bytes,
                           encode((struct lgn_archive_message){
                               .type = LGN_ARC_OLD_START_RECORDING, .remote = 1, .auto_stop = 1})));
    assert_true(message.remote && !message.auto_stop);
}

static void what_a_newer_sender_adds_is_skipped(void **state)
{
    struct lgn_archive_message message;
    assert_ok(lgn_archive_decode(&message, bytes, resize_block(encode(bounded), 100, 40) + 20));
    assert_int_equal(message.replay_token, bounded.replay_token);
    assert_true(lgn_span_is(message.channel, "aeron:ipc"));
}

static void a_malformed_request_still_says_whom_to_tell(void **state)
{
    struct lgn_archive_message message;
    size_t length = encode(bounded);
    lgn_put_i32(bytes + 8 + 60, -1);
    assert_fails(lgn_archive_decode(&message, bytes, length), -EBADMSG, "BoundedReplayRequest");
    assert_int_equal(message.control_session_id, 1);
    assert_int_equal(message.correlation_id, 2);

    length = encode((struct lgn_archive_message){.type = LGN_ARC_START_RECORDING, .auto_stop = 2});
    assert_int_equal(decode_copy(length), -EBADMSG);
    bytes[2] = 200;
    assert_int_equal(decode_copy(length), -ENOMSG);
    bytes[4] = 100;
    assert_int_equal(decode_copy(length), -EPROTO);
}

static void damaged_messages_are_never_read_past_their_end(void **state)
{
    struct lgn_random random = {1};
    int refused = 0;
    for (int round = 0; round < 50000; round++) {
        struct lgn_archive_message message = bounded;
        message.type = shapes[lgn_random_below(&random, LGN_COUNT_OF(shapes))].id;
        const size_t length = encode(message);
        for (int i = 0; i < 3; i++)
            bytes[lgn_random_below(&random, length)] = (uint8_t)lgn_random_next(&random);
        refused += decode_copy(length) < 0;
    }
    assert_in_range(refused, 1000, 49000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_response_has_the_specified_bytes),
        cmocka_unit_test(every_message_has_its_shape_and_may_lack_only_whole_trailing_items),
        cmocka_unit_test(fields_are_packed_without_alignment),
        cmocka_unit_test(what_an_older_sender_lacks_reads_as_none),
        cmocka_unit_test(what_a_newer_sender_adds_is_skipped),
        cmocka_unit_test(a_malformed_request_still_says_whom_to_tell),
        cmocka_unit_test(damaged_messages_are_never_read_past_their_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
