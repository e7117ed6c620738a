#include "wire/udp.h"

#include "support/test.h"

enum { TERM = 64 * 1024 };

struct datagram {
    uint8_t bytes[256];
    size_t length;
};

/* Three frames of 40, 32 and 64 bytes, from offset 128 of term 7. */
static struct datagram three_frames(struct lgn_frame frames[3])
{
    struct datagram datagram = {0};
    for (int i = 0; i < 3; i++) {
        memcpy(datagram.bytes + (size_t[]){0, 64, 96}[i], &frames[i], sizeof frames[i]);
    }
    datagram.length = 160;
    return datagram;
}

static void fill(struct lgn_frame frames[3])
{
    const int32_t lengths[] = {40, 32, 64}, offsets[] = {128, 192, 224};
    for (int i = 0; i < 3; i++)
        frames[i] = (struct lgn_frame){.length = lengths[i],
                                       .flags = LGN_FRAME_WHOLE,
                                       .type = LGN_FRAME_DATA,
                                       .term_offset = offsets[i],
                                       .session_id = 1,
                                       .stream_id = 2,
                                       .term_id = 7};
}

static int32_t check(struct lgn_frame frames[3])
{
    const struct datagram datagram = three_frames(frames);
    fill(frames);
    return lgn_udp_check_data(datagram.bytes, datagram.length, TERM);
}

static void any_bad_frame_spoils_its_whole_datagram(void **state)
{
    struct lgn_frame frames[3];
    fill(frames);
    assert_int_equal(check(frames), 160);
    for (int i = 0; i < 3; i++) {
        int32_t *const fields[] = {&frames[i].term_offset, &frames[i].session_id,
                                   &frames[i].stream_id, &frames[i].term_id};
        for (size_t field = 0; field < LGN_COUNT_OF(fields); field++) {
            *fields[field] += 32;
            assert_int_equal(check(frames), -EBADMSG);
        }
        const int32_t lengths[] = {0, -64, 31, 200, INT32_MAX};
        for (size_t length = 0; length < LGN_COUNT_OF(lengths); length++) {
            frames[i].length = lengths[length];
            assert_int_equal(check(frames), -EBADMSG);
        }
        frames[i].type = LGN_FRAME_NAK;
        assert_int_equal(check(frames), -EBADMSG);
        frames[i].version = 1;
        assert_int_equal(check(frames), -EBADMSG);
    }
}

static void only_padding_may_reach_past_the_datagram_and_not_past_the_term(void **state)
{
    struct lgn_frame frames[3];
    fill(frames);
    for (int excess = 0; excess < 2; excess++) {
        frames[2].type = LGN_FRAME_PAD;
        frames[2].length = TERM - 224 + excess;
        assert_int_equal(check(frames), excess ? -EBADMSG : TERM - 128);
    }
}

static void a_heartbeat_is_a_lone_data_header_of_length_zero(void **state)
{
    struct lgn_frame frame = {.type = LGN_FRAME_DATA, .term_offset = 64};
    assert_int_equal(lgn_udp_check_data(&frame, sizeof frame, TERM), 0);
    frame.term_offset = TERM;
    assert_int_equal(lgn_udp_check_data(&frame, sizeof frame, TERM), -EBADMSG);
    frame = (struct lgn_frame){.type = LGN_FRAME_PAD};
    assert_int_equal(lgn_udp_check_data(&frame, sizeof frame, TERM), -EBADMSG);
}

static int decode(const void *bytes, size_t length)
{
    union lgn_udp_frame frame;
    return lgn_udp_decode(&frame, bytes, length);
}

static void a_status_message_is_read_from_its_documented_bytes(void **state)
{
    uint8_t bytes[44] = {44, 0, 0, 0, 0, 0x40, 3, 0, 1, 0, 0, 0, 2, 0,        0,
                         0,  3, 0, 0, 0, 64,   0, 0, 0, 0, 1, 0, 0, [28] = 5, [36] = 6};
    union lgn_udp_frame frame;
    assert_int_equal(lgn_udp_decode(&frame, bytes, sizeof bytes), LGN_FRAME_STATUS);
    assert_int_equal(frame.status.term_offset, 64);
    assert_int_equal(frame.status.window, 256);
    assert_int_equal(frame.status.receiver_id, 5);
    assert_true(lgn_status_has_group_tag(&frame.status));
    assert_int_equal(frame.status.group_tag, 6);
    for (size_t length = 0; length < sizeof bytes; length++)
        assert_int_equal(decode(bytes, length), -EBADMSG);

    bytes[0] = 36;
    assert_int_equal(lgn_udp_decode(&frame, bytes, 36), LGN_FRAME_STATUS);
    assert_false(lgn_status_has_group_tag(&frame.status));
    frame.status.window = TERM / 2 + 1;
    assert_false(lgn_status_fits(&frame.status, TERM));
}

static void a_setup_frame_must_describe_a_possible_log(void **state)
{
    const struct lgn_setup_frame good = {lgn_udp_header_of(LGN_FRAME_SETUP, 0, sizeof good),
                                         .initial_term_id = INT32_MAX, .term_id = INT32_MIN,
                                         .term_length = TERM, .mtu = 1408};
    assert_int_equal(decode(&good, sizeof good), LGN_FRAME_SETUP);
    struct lgn_setup_frame bad[] = {good, good, good, good, good};
    bad[0].term_length = TERM + 32;
    bad[1].mtu = 1400;
    bad[2].term_offset = TERM;
    bad[3].term_offset = 8;
    bad[4].term_id = INT32_MAX - 1;
    for (size_t i = 0; i < LGN_COUNT_OF(bad); i++)
        assert_int_equal(decode(&bad[i], sizeof good), -EBADMSG);
}

static void ranges_and_texts_stay_within_their_bounds(void **state)
{
    struct lgn_nak_frame nak = {lgn_udp_header_of(LGN_FRAME_NAK, 0, sizeof nak), .term_offset = 32,
                                .length = TERM - 32};
    assert_true(lgn_nak_fits(&nak, TERM));
    nak.length = INT32_MAX;
    assert_int_equal(decode(&nak, sizeof nak), -EBADMSG);

    struct lgn_error_frame error = {lgn_udp_header_of(LGN_FRAME_ERROR, 0, 45), .text_length = 5};
    assert_int_equal(decode(&error, 45), LGN_FRAME_ERROR);
    error.text_length = 6;
    assert_int_equal(decode(&error, sizeof error), -EBADMSG);
}

static void reserved_types_are_ignored_and_unknown_ones_are_invalid(void **state)
{
    struct lgn_udp_header header = lgn_udp_header_of(LGN_FRAME_RESOLUTION, 0, sizeof header);
    assert_int_equal(decode(&header, sizeof header), -ENOTSUP);
    header.type = 0x20;
    assert_int_equal(decode(&header, sizeof header), -EBADMSG);
}

static void a_timestamp_goes_only_where_a_message_begins_and_has_room(void **state)
{
    struct lgn_frame frames[3];
    fill(frames);
    frames[2].flags = LGN_FRAME_END;
    struct datagram datagram = three_frames(frames);
    struct datagram expected = datagram;
    lgn_udp_stamp(datagram.bytes, datagram.length, 0, 99);
    lgn_put_i64(expected.bytes + 32, 99);
    assert_memory_equal(datagram.bytes, expected.bytes, sizeof expected.bytes);
}

static void a_receiver_id_shows_whether_it_is_longerons(void **state)
{
    /* Other releases must agree with this one. */
    assert_int_equal(lgn_receiver_id_of(1), INT64_C(0x65B9C20F00000001));
    for (uint32_t number = 0; number < 1000; number++) {
        assert_true(lgn_receiver_is_longeron(lgn_receiver_id_of(number)));
        assert_false(lgn_receiver_is_longeron(lgn_receiver_id_of(number) + 1));
        assert_false(lgn_receiver_is_longeron(number));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_bad_frame_spoils_its_whole_datagram),
        cmocka_unit_test(only_padding_may_reach_past_the_datagram_and_not_past_the_term),
        cmocka_unit_test(a_heartbeat_is_a_lone_data_header_of_length_zero),
        cmocka_unit_test(a_status_message_is_read_from_its_documented_bytes),
        cmocka_unit_test(a_setup_frame_must_describe_a_possible_log),
        cmocka_unit_test(a_receiver_id_shows_whether_it_is_longerons),
        cmocka_unit_test(ranges_and_texts_stay_within_their_bounds),
        cmocka_unit_test(reserved_types_are_ignored_and_unknown_ones_are_invalid),
        cmocka_unit_test(a_timestamp_goes_only_where_a_message_begins_and_has_room),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
