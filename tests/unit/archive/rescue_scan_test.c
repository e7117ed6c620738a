/* Which frames of a kept log are rescued. */
#include "archive/rescue/scan.h"

#include "archive/rescue/target.h"
#include "support/test.h"

enum { TERM = 64 * 1024, FRAME = 128 };

static struct {
    char path[PATH_MAX];
    struct lgn_log_buffer live;
    struct lgn_kept_log kept;
    struct lgn_rescue_scan scan;
    int64_t position;
} it;

static void make_log(enum lgn_log_type type, int64_t start)
{
    assert_ok(lgn_path_join(it.path, test_memory_directory(), "log"));
    const struct lgn_log_spec spec = {.type = type,
                                      .start_position = start,
                                      .session_id = 5,
                                      .stream_id = 6,
                                      .initial_term_id = INT32_MAX, /* So that ids wrap. */
                                      .term_length = TERM,
                                      .mtu = 1408,
                                      .page_size = 4096};
    assert_ok(lgn_log_buffer_create(&it.live, it.path, &spec));
    it.live.meta->cleaning_position = it.position = start;
    it.live.meta->receiver_window = TERM / 2;
}

static void reserve(int32_t length)
{
    const int32_t count = (int32_t)(it.position / TERM);
    it.live.meta->active_term_count = count;
    it.live.meta->tails[count % LGN_PARTITIONS] =
        lgn_tail(lgn_term_id(it.live.terms, it.position), it.position % TERM + length);
    it.position += length;
}

static struct lgn_frame *add(uint8_t flags)
{
    struct lgn_frame *frame = lgn_log_frame(&it.live, it.position);
    lgn_log_pad(&it.live, it.position, FRAME);
    frame->type = LGN_FRAME_DATA;
    frame->flags = flags;
    memset(frame + 1, 'x', FRAME - LGN_FRAME_HEADER);
    reserve(FRAME);
    return frame;
}

static const struct lgn_rescue_scan *scan(int64_t from, bool is_closed)
{
    assert_ok(lgn_kept_log_open(&it.kept, it.path));
    assert_ok(lgn_kept_log_check(&it.kept));
    assert_ok(lgn_rescue_scan_make(&it.scan, &it.kept, from, is_closed));
    return &it.scan;
}

/* D for each data frame that is given out, and the length in frames for each padding. */
static void expect_frames(const char *expected)
{
    char seen[32] = "";
    size_t count = 0;
    for (int64_t at = it.scan.from; at < it.scan.end; count++) {
        const struct lgn_frame *frame = NULL;
        const int32_t limit = lgn_rescue_scan_frames(&it.scan, at, &frame);
        assert_true(limit > 0 && limit >= frame->length);
        assert_true(lgn_log_is_in_place(&it.live, frame, at));
        seen[count] = (char)(frame->type == LGN_FRAME_PAD ? '0' + frame->length / FRAME : 'D');
        at += frame->length;
    }
    assert_string_equal(seen, expected);
}

static int clean_up(void **state)
{
    (void)state;
    lgn_rescue_scan_close(&it.scan);
    lgn_kept_log_close(&it.kept);
    lgn_log_buffer_close(&it.live);
    return 0;
}

static void unfinished_messages_become_padding_and_a_last_one_is_left_out(void **state)
{
    (void)state;
    make_log(LGN_LOG_TYPE_CONCURRENT, 0);
    add(LGN_FRAME_WHOLE);
    add(LGN_FRAME_BEGIN);
    add(0)->length = -FRAME;
    reserve(FRAME);
    add(LGN_FRAME_WHOLE);
    reserve(FRAME);
    add(LGN_FRAME_BEGIN);
    add(LGN_FRAME_END);
    add(LGN_FRAME_BEGIN);
    reserve(FRAME);
    assert_true(scan(0, true)->is_whole);
    expect_frames("D3D1DD");
}

static void padding_does_not_cross_a_term(void **state)
{
    (void)state;
    make_log(LGN_LOG_TYPE_CONCURRENT, TERM - 2 * FRAME);
    add(LGN_FRAME_WHOLE);
    reserve(FRAME);
    reserve(2 * FRAME);
    add(LGN_FRAME_WHOLE);
    scan(TERM - 2 * FRAME, true);
    expect_frames("D12D");
}

static void a_claim_that_may_yet_be_committed_is_a_loss_and_not_padding(void **state)
{
    (void)state;
    make_log(LGN_LOG_TYPE_CONCURRENT, 0);
    add(LGN_FRAME_WHOLE)->length = -FRAME;
    add(LGN_FRAME_WHOLE);
    assert_false(scan(0, false)->is_whole);
    assert_int_equal(it.scan.end, 0);
    assert_int_equal(it.scan.resume_position, FRAME);
}

static void each_wrong_field_of_a_header_is_damage(void **state)
{
    static const size_t fields[] = {
        offsetof(struct lgn_frame, length) + 2,  offsetof(struct lgn_frame, type),
        offsetof(struct lgn_frame, term_offset), offsetof(struct lgn_frame, session_id),
        offsetof(struct lgn_frame, stream_id),   offsetof(struct lgn_frame, term_id)};
    for (size_t i = 0; i < LGN_COUNT_OF(fields); i++) {
        make_log(LGN_LOG_TYPE_CONCURRENT, 0);
        add(LGN_FRAME_WHOLE);
        ((uint8_t *)add(LGN_FRAME_BEGIN))[fields[i]] ^= 0x40;
        add(LGN_FRAME_END);
        add(LGN_FRAME_WHOLE);
        assert_false(scan(0, true)->is_whole);
        expect_frames("D");
        assert_int_equal(it.scan.lost_to, 3 * FRAME);
        assert_int_equal(it.scan.resume_position, 3 * FRAME);
        clean_up(state);
    }
}

static void zeros_between_the_frames_of_one_writer_are_damage(void **state)
{
    (void)state;
    make_log(LGN_LOG_TYPE_EXCLUSIVE, 0);
    reserve(FRAME);
    add(LGN_FRAME_WHOLE);
    assert_int_equal(scan(0, true)->lost_to, FRAME);
    assert_false(it.scan.is_whole);
}

static void frames_of_an_earlier_lap_are_not_taken(void **state)
{
    (void)state;
    make_log(LGN_LOG_TYPE_EXCLUSIVE, 0);
    add(LGN_FRAME_WHOLE);
    add(LGN_FRAME_WHOLE);
    it.live.meta->cleaning_position = it.position = 3 * TERM;
    add(LGN_FRAME_WHOLE);
    assert_true(scan(3 * TERM, true)->is_whole);
    expect_frames("D");
}

static void an_image_is_taken_up_to_its_first_hole(void **state)
{
    (void)state;
    make_log(LGN_LOG_TYPE_IMAGE, 0);
    add(LGN_FRAME_WHOLE);
    reserve(FRAME);
    add(LGN_FRAME_WHOLE);
    assert_false(scan(0, true)->is_whole);
    expect_frames("D");
    assert_int_equal(it.scan.lost_to, 3 * FRAME);
    assert_int_equal(it.scan.resume_position, -1);
}

static void an_image_is_whole_only_with_its_end_of_stream(void **state)
{
    for (int has_end = 0; has_end < 2; has_end++) {
        make_log(LGN_LOG_TYPE_IMAGE, 0);
        add(LGN_FRAME_WHOLE);
        it.live.meta->end_of_stream_position = has_end ? FRAME : INT64_MAX;
        assert_int_equal(scan(0, true)->is_whole, has_end);
        clean_up(state);
    }
}

static void what_is_cleaned_after_the_check_is_not_read(void **state)
{
    (void)state;
    make_log(LGN_LOG_TYPE_EXCLUSIVE, 0);
    add(LGN_FRAME_WHOLE);
    assert_ok(lgn_kept_log_open(&it.kept, it.path));
    assert_ok(lgn_kept_log_check(&it.kept));
    lgn_log_clean(&it.live, 0, FRAME);
    assert_fails(lgn_rescue_scan_make(&it.scan, &it.kept, 0, true), -ESTALE, "reused");
}

static void a_mark_needs_sound_positions_and_a_channel(void **state)
{
    (void)state;
    make_log(LGN_LOG_TYPE_EXCLUSIVE, 0);
    scan(0, true);
    static const struct lgn_log_mark sound = {.read_position = 64, .channel = "aeron:ipc"};
    static const struct lgn_log_mark damaged[] = {
        {.read_position = 65, .channel = "aeron:ipc"},
        {.join_position = -32, .channel = "aeron:ipc"},
        {.join_position = 64, .channel = "aeron:ipc"},
        {.channel = "nonsense"},
    };
    assert_ok(lgn_mark_check(&sound, &it.kept));
    for (size_t i = 0; i < LGN_COUNT_OF(damaged); i++)
        assert_fails(lgn_mark_check(&damaged[i], &it.kept), -EBADMSG, "mark");
}

#define scan_test(test) cmocka_unit_test_teardown(test, clean_up)

int main(void)
{
    const struct CMUnitTest tests[] = {
        scan_test(unfinished_messages_become_padding_and_a_last_one_is_left_out),
        scan_test(padding_does_not_cross_a_term),
        scan_test(a_claim_that_may_yet_be_committed_is_a_loss_and_not_padding),
        scan_test(each_wrong_field_of_a_header_is_damage),
        scan_test(zeros_between_the_frames_of_one_writer_are_damage),
        scan_test(frames_of_an_earlier_lap_are_not_taken),
        scan_test(an_image_is_taken_up_to_its_first_hole),
        scan_test(an_image_is_whole_only_with_its_end_of_stream),
        scan_test(what_is_cleaned_after_the_check_is_not_read),
        scan_test(a_mark_needs_sound_positions_and_a_channel),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
