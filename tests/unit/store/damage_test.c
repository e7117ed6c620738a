/* Whatever happens to recorded bytes is noticed, and costs no more than it must. */
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/random.h"
#include "base/text.h"
#include "store/scan.h"
#include "unit/store/stand.h"

struct damaged {
    struct stand stand;
    int64_t stop;
};

static int set_up(void **state)
{
    static struct damaged damaged;
    damaged = (struct damaged){.stand.mode = LGN_IO_BLOCKING};
    stand_open(&damaged.stand);
    stand_record(&damaged.stand, 0, 3 * STAND_SEGMENT + 5000);
    damaged.stop = damaged.stand.last.position;
    *state = &damaged;
    return 0;
}

static int tear_down(void **state)
{
    stand_close(*state);
    return 0;
}

static int64_t frame_holding(const struct stand *stand, int64_t position)
{
    int64_t frame = lgn_align_down(position, STAND_TERM);
    for (int64_t next = 0; (next = test_stream_skip(&stand->stream, frame, 1)) <= position;)
        frame = next;
    return frame;
}

/* A replay delivers all before `position`, and verify says where one can go on, by `latest`. */
static void assert_damaged(struct damaged *damaged, int64_t position, int64_t latest)
{
    int64_t reached = 0;
    char words[PATH_MAX];
    lgn_format(
        words, sizeof words, "recording 0 is damaged at position %" PRId64 ", in %s", position,
        stand_path(&damaged->stand, stand_segment(0, lgn_align_down(position, STAND_SEGMENT))));
    assert_fails(stand_read(&damaged->stand, 0, &reached, damaged->stop), -EBADMSG, words);
    assert_int_equal(reached, position);

    const struct stand_findings findings = stand_verify(&damaged->stand, false);
    assert_int_equal(findings.first[0].kind, LGN_FINDING_DATA);
    assert_int_equal(findings.first[0].position, position);
    assert_in_range(findings.first[0].end, position + 1, latest);
    assert_int_equal(findings.totals.bytes, damaged->stop);
    reached = findings.first[0].end;
    assert_ok(stand_read(&damaged->stand, 0, &reached, damaged->stop));
    assert_int_equal(reached, damaged->stop);
}

static void flip_and_check(struct damaged *damaged, int64_t frame, int64_t byte, int bit)
{
    const char *name = stand_segment(0, lgn_align_down(frame, STAND_SEGMENT));
    char copy[64];
    lgn_format(copy, sizeof copy, "%s", name);
    stand_flip(&damaged->stand, copy, frame % STAND_SEGMENT + byte, bit);
    assert_damaged(damaged, frame, test_stream_skip(&damaged->stand.stream, frame, 1));
    stand_flip(&damaged->stand, copy, frame % STAND_SEGMENT + byte, bit);
}

static void every_bit_of_a_header_is_covered(void **state)
{
    struct damaged *damaged = *state;
    const int64_t padding = frame_holding(&damaged->stand, STAND_TERM - 1);
    assert_int_equal(test_stream_header(&damaged->stand.stream, padding).type, LGN_FRAME_PAD);
    const int64_t frames[] = {0, frame_holding(&damaged->stand, STAND_SEGMENT + 9000), padding};
    for (size_t i = 0; i < LGN_COUNT_OF(frames); i++)
        for (int bit = 0; bit < 8 * LGN_FRAME_HEADER; bit++)
            flip_and_check(damaged, frames[i], bit / 8, bit % 8);
    stand_assert_sound(&damaged->stand);
}

static void any_changed_bit_costs_only_its_frame(void **state)
{
    struct damaged *damaged = *state;
    struct lgn_random random = {5};
    for (int round = 0; round < 400; round++) {
        const int64_t frame =
            frame_holding(&damaged->stand, lgn_random_below(&random, damaged->stop));
        const struct lgn_frame header = test_stream_header(&damaged->stand.stream, frame);
        const bool in_header = header.type == LGN_FRAME_PAD || round % 2;
        flip_and_check(damaged, frame,
                       lgn_random_below(&random, in_header ? 32 : lgn_frame_extent(header.length)),
                       round % 8);
    }
}

static void two_changed_headers_cost_their_block(void **state)
{
    struct damaged *damaged = *state;
    stand_flip(&damaged->stand, "0-0.rec", test_stream_skip(&damaged->stand.stream, 0, 2) + 5, 0);
    stand_flip(&damaged->stand, "0-0.rec", test_stream_skip(&damaged->stand.stream, 0, 5) + 25, 3);
    assert_damaged(damaged, 0, 34 * LGN_KIB);
}

static void a_zeroed_or_misplaced_page_is_noticed(void **state)
{
    struct damaged *damaged = *state;
    uint8_t page[4096] = {0};
    for (int round = 0; round < 2; round++) {
        stand_overwrite(&damaged->stand, "0-131072.rec", 8192, page, sizeof page);
        assert_damaged(damaged, frame_holding(&damaged->stand, STAND_SEGMENT + 8192),
                       STAND_SEGMENT + 8192 + 4096 + 1024);
        stand_peek(&damaged->stand, "0-0.rec", 8192, page, sizeof page);
    }
}

static void a_short_or_missing_segment_is_noticed(void **state)
{
    struct damaged *damaged = *state;
    assert_ok(truncate(stand_path(&damaged->stand, "0-131072.rec"), 10000));
    assert_damaged(damaged, frame_holding(&damaged->stand, STAND_SEGMENT + 10000),
                   2 * STAND_SEGMENT);
    assert_mentions(stand_verify(&damaged->stand, false).text, "wrong length");
    assert_ok(remove(stand_path(&damaged->stand, "0-131072.rec")));
    assert_damaged(damaged, STAND_SEGMENT, 2 * STAND_SEGMENT);
    assert_mentions(stand_verify(&damaged->stand, false).text, "the file is missing");
}

static void data_that_ends_before_the_stop_position_ends_the_replay_there(void **state)
{
    struct damaged *damaged = *state;
    static const uint8_t zeros[8192];
    const int64_t end = test_stream_skip(&damaged->stand.stream, 3 * STAND_SEGMENT, 3);
    stand_overwrite(&damaged->stand, "0-393216.rec", end % STAND_SEGMENT, zeros, sizeof zeros);
    assert_damaged(damaged, end, damaged->stop);
    assert_ok(remove(stand_path(&damaged->stand, "longeron/0.index")));
    assert_damaged(damaged, end, damaged->stop);
}

static void without_an_index_payloads_and_term_fields_are_still_checked(void **state)
{
    struct damaged *damaged = *state;
    assert_ok(remove(stand_path(&damaged->stand, "longeron/0.index")));
    stand_assert_sound(&damaged->stand);
    const int64_t frames[] = {0, frame_holding(&damaged->stand, 30000)};
    const int64_t bytes[] = {2, 8, 12, 16, 20, 40};
    for (size_t i = 0; i < LGN_COUNT_OF(frames); i++)
        for (size_t j = 0; j < LGN_COUNT_OF(bytes); j++)
            flip_and_check(damaged, frames[i], bytes[j], 1);
}

/* No frame before it in the read, and none after it, shows that it should bear out a checksum. */
static void without_an_index_a_frame_torn_before_zeros_is_not_delivered(void **state)
{
    static const uint8_t zeros[8192];
    struct damaged *damaged = *state;
    assert_ok(remove(stand_path(&damaged->stand, "longeron/0.index")));
    int64_t torn = frame_holding(&damaged->stand, 30000);
    while (test_stream_header(&damaged->stand.stream, torn).length <= 2 * LGN_FRAME_HEADER)
        torn = test_stream_skip(&damaged->stand.stream, torn, 1);
    stand_overwrite(&damaged->stand, stand_segment(0, 0), torn + LGN_FRAME_HEADER + 8, zeros,
                    sizeof zeros);
    int64_t reached = torn;
    assert_fails(stand_read(&damaged->stand, 0, &reached, damaged->stop), -EBADMSG, "damaged");
    assert_int_equal(reached, torn);
}

static int refuse_frame(void *context, const struct lgn_frame *frame, int64_t position)
{
    return -EILSEQ;
}

/* As when it has been extended since the reader looked it up, or by stock. */
static void a_damaged_last_frame_is_not_delivered_by_an_outdated_index(void **state)
{
    struct damaged *damaged = *state;
    struct stand *stand = &damaged->stand;
    int64_t position = frame_holding(stand, damaged->stop - 1);
    stand_flip(stand, stand_segment(0, lgn_align_down(position, STAND_SEGMENT)),
               position % STAND_SEGMENT + LGN_FRAME_HEADER, 0);
    struct lgn_catalog_entry entry = *lgn_store_find(stand->store, 0);
    entry.correlation_id++;
    assert_fails(lgn_store_scan(stand->store, &entry, &position, damaged->stop, refuse_frame, NULL),
                 -EBADMSG, "damaged");
}

static void without_an_index_a_read_that_begins_at_a_damaged_last_frame_fails(void **state)
{
    struct damaged *damaged = *state;
    assert_ok(remove(stand_path(&damaged->stand, "longeron/0.index")));
    int64_t position = frame_holding(&damaged->stand, damaged->stop - 1);
    stand_flip(&damaged->stand, stand_segment(0, lgn_align_down(position, STAND_SEGMENT)),
               position % STAND_SEGMENT + LGN_FRAME_HEADER, 0);
    assert_fails(stand_read(&damaged->stand, 0, &position, damaged->stop), -EBADMSG, "damaged");
}

static void each_run_of_frames_has_its_own_checksum_inferred(void **state)
{
    struct stand *stand = *state;
    const enum lgn_checksum kinds[] = {LGN_CHECKSUM_NONE, LGN_CHECKSUM_NONE, LGN_CHECKSUM_CRC32,
                                       LGN_CHECKSUM_NONE, LGN_CHECKSUM_CRC32C};
    int64_t stop = 0;
    for (size_t i = 0; i < LGN_COUNT_OF(kinds); i++) {
        stand_close(stand);
        stand->config.checksum = kinds[i];
        stand->stream.entry.session_id++;
        stand_open(stand);
        struct lgn_writer *writer = stand_extend(stand, 0);
        stand_write(stand, writer, lgn_writer_progress(writer)->accepted + 20000);
        stop = stand_stop(stand, writer);
    }
    assert_ok(remove(stand_path(stand, "longeron/0.index")));
    stand_assert_holds(stand, 0, 0, stop);
}

static void truncating_at_the_damage_leaves_a_sound_recording(void **state)
{
    struct damaged *damaged = *state;
    const int64_t frame = frame_holding(&damaged->stand, 40000);
    stand_flip(&damaged->stand, "0-0.rec", frame + 20, 0);
    assert_ok(stand_change(&damaged->stand,
                           (struct lgn_change){.kind = LGN_CHANGE_TRUNCATE, .position = frame}));
    stand_assert_sound(&damaged->stand);
}

static void truncating_after_the_damage_does_not_hide_it(void **state)
{
    struct damaged *damaged = *state;
    stand_flip(&damaged->stand, "0-0.rec", 5, 0);
    const int64_t cut = test_stream_skip(&damaged->stand.stream, 0, 3);
    assert_ok(stand_change(&damaged->stand,
                           (struct lgn_change){.kind = LGN_CHANGE_TRUNCATE, .position = cut}));
    damaged->stop = cut;
    assert_damaged(damaged, 0, cut);
}

static void a_changed_byte_in_padding_is_reported_but_costs_nothing(void **state)
{
    struct damaged *damaged = *state;
    assert_true(frame_holding(&damaged->stand, STAND_TERM - 1) < STAND_TERM - 32);
    stand_flip(&damaged->stand, "0-0.rec", STAND_TERM - 1, 0);
    assert_mentions(stand_verify(&damaged->stand, false).text, "padding is not blank");
    stand_assert_holds(&damaged->stand, 0, 0, damaged->stop);
}

#define damage_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        damage_test(every_bit_of_a_header_is_covered),
        damage_test(any_changed_bit_costs_only_its_frame),
        damage_test(two_changed_headers_cost_their_block),
        damage_test(a_zeroed_or_misplaced_page_is_noticed),
        damage_test(a_short_or_missing_segment_is_noticed),
        damage_test(data_that_ends_before_the_stop_position_ends_the_replay_there),
        damage_test(without_an_index_payloads_and_term_fields_are_still_checked),
        damage_test(without_an_index_a_frame_torn_before_zeros_is_not_delivered),
        damage_test(a_damaged_last_frame_is_not_delivered_by_an_outdated_index),
        damage_test(without_an_index_a_read_that_begins_at_a_damaged_last_frame_fails),
        damage_test(each_run_of_frames_has_its_own_checksum_inferred),
        damage_test(truncating_at_the_damage_leaves_a_sound_recording),
        damage_test(truncating_after_the_damage_does_not_hide_it),
        damage_test(a_changed_byte_in_padding_is_reported_but_costs_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
