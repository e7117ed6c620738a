/* Seeking by arrival time and by count, compared with what the test knows it wrote. */
#include <stdio.h>

#include "base/random.h"
#include "store/scan.h"
#include "unit/store/stand.h"

enum { BURSTS = 300 };

/* Burst i holds [ends[i - 1], ends[i]). */
struct history {
    int count;
    int64_t ends[BURSTS], times[BURSTS];
};

static void let_pass(struct stand *stand, int64_t ms)
{
    stand->now.ns += ms * LGN_MS;
    stand->now.epoch_ns += ms * LGN_MS;
}

static void write_bursts(struct stand *stand, struct lgn_writer *writer, struct history *history,
                         int count)
{
    struct lgn_random random = {history->count};
    for (; count > 0; count--) {
        let_pass(stand, lgn_random_below(&random, 4));
        const int64_t size = lgn_random_below(&random, 20) == 0 ? 100000 : 2000;
        const int64_t at = lgn_writer_progress(writer)->accepted;
        history->ends[history->count] =
            stand_write(stand, writer, at + 1 + lgn_random_below(&random, size));
        history->times[history->count++] = lgn_epoch_ms(stand->now);
    }
}

static int64_t end_of_those_before(const struct history *history, int64_t time_ms)
{
    int64_t end = 0;
    for (int i = 0; i < history->count && history->times[i] < time_ms; i++)
        end = history->ends[i];
    return end;
}

static void assert_seeks_are_exact(struct stand *stand, int64_t id, const struct history *history)
{
    const struct lgn_catalog_entry *entry = lgn_store_find(stand->store, id);
    const int64_t start = entry->start_position;
    const int64_t stop = entry->stop_position;
    for (int64_t ms = history->times[0] - 2; ms < history->times[history->count - 1] + 2; ms++) {
        assert_int_equal(stand_seek_since(stand->store, entry, stop, ms),
                         lgn_min(lgn_max(end_of_those_before(history, ms), start), stop));
        assert_int_equal(stand_seek_until(stand->store, entry, stop, ms),
                         lgn_min(lgn_max(end_of_those_before(history, ms + 1), start), stop));
    }
}

static void times_survive_extension_truncation_and_purging(void **state)
{
    struct stand stand = {0};
    struct history history = {0};
    stand_open(&stand);
    struct lgn_writer *writer = stand_begin(&stand, 0);
    write_bursts(&stand, writer, &history, 150);
    stand_stop(&stand, writer);
    assert_seeks_are_exact(&stand, 0, &history);

    history.count = 120;
    history.ends[119] = test_stream_skip(&stand.stream, history.ends[118], 1);
    assert_ok(stand_change(
        &stand, (struct lgn_change){.kind = LGN_CHANGE_TRUNCATE, .position = history.ends[119]}));
    writer = stand_extend(&stand, 0);
    write_bursts(&stand, writer, &history, 150);
    stand_stop(&stand, writer);
    assert_seeks_are_exact(&stand, 0, &history);

    assert_ok(stand_change(&stand, (struct lgn_change){.kind = LGN_CHANGE_PURGE_SEGMENTS,
                                                       .position = 2 * STAND_SEGMENT}));
    assert_seeks_are_exact(&stand, 0, &history);
    stand_close(&stand);
    stand_assert_sound(&stand);
}

static void times_go_along_with_migrated_segments(void **state)
{
    struct stand stand = {0};
    struct history history = {0};
    stand_open(&stand);
    for (int64_t part = 0; part < 3; part++) {
        struct lgn_writer *writer = stand_begin(&stand, part * 8 * STAND_SEGMENT);
        write_bursts(&stand, writer, &history, 90);
        history.ends[history.count] = stand_write(&stand, writer, (part + 1) * 8 * STAND_SEGMENT);
        history.times[history.count++] = lgn_epoch_ms(stand.now);
        stand_stop(&stand, writer);
    }
    assert_ok(stand_change(
        &stand, (struct lgn_change){.kind = LGN_CHANGE_MIGRATE, .id = 0, .destination_id = 1}));
    assert_ok(stand_change(
        &stand, (struct lgn_change){.kind = LGN_CHANGE_MIGRATE, .id = 2, .destination_id = 1}));
    assert_seeks_are_exact(&stand, 1, &history);

    /* A cut among the blocks that came in front keeps those before it. */
    const int64_t cut = test_stream_skip(&stand.stream, history.ends[49], 1);
    assert_ok(stand_change(
        &stand, (struct lgn_change){.kind = LGN_CHANGE_TRUNCATE, .id = 1, .position = cut}));
    assert_seeks_are_exact(&stand, 1, &history);
    stand_close(&stand);
    stand_assert_sound(&stand);
}

static void frames_whose_time_a_crash_lost_are_in_every_range_they_could_be(void **state)
{
    struct stand stand = {0};
    stand_open(&stand);
    const int64_t began_ms = lgn_epoch_ms(stand.now);
    stand_record(&stand, 0, 1000);
    const int64_t timed = stand.last.position;
    struct lgn_writer *writer = stand_extend(&stand, 0);
    let_pass(&stand, 50);
    const int64_t untimed = stand_write(&stand, writer, 100000);
    stand_abandon(&stand, writer);
    stand_close(&stand);
    stand_open(&stand);
    writer = stand_extend(&stand, 0);
    let_pass(&stand, 50);
    stand_write(&stand, writer, 200000);
    const int64_t stop = stand_stop(&stand, writer);

    const struct lgn_catalog_entry *entry = lgn_store_find(stand.store, 0);
    assert_int_equal(stand_seek_since(stand.store, entry, stop, began_ms + 50), timed);
    assert_int_equal(stand_seek_until(stand.store, entry, stop, began_ms + 50), untimed);
    assert_int_equal(stand_seek_since(stand.store, entry, stop, began_ms + 101), stop);
    stand_close(&stand);
}

static void a_recording_without_times_says_so(void **state)
{
    struct stand stand = {0};
    stand_open(&stand);
    stand_record(&stand, 0, 1000);
    stand_close(&stand);
    remove(stand_path(&stand, "longeron/0.index"));
    for (int is_rebuilt = 0; is_rebuilt < 2; is_rebuilt++) {
        stand_open(&stand);
        const struct lgn_catalog_entry *entry = lgn_store_find(stand.store, 0);
        assert_fails(stand_seek_since(stand.store, entry, entry->stop_position, 5), -ENODATA,
                     "no arrival times");
        stand_close(&stand);
        stand_verify(&stand, true);
    }
}

static void seeks_never_split_a_message(void **state)
{
    struct stand stand = {
        .stream = {.max_payload = 1, .entry = test_stream_entry(0), .is_fragmented = true}};
    stand_open(&stand);
    const int64_t began_ms = lgn_epoch_ms(stand.now);
    struct lgn_writer *writer = stand_begin(&stand, 0);
    for (int64_t end = 2048 + 256; end <= 4096 + 512; end += 256, let_pass(&stand, 1))
        stand_write(&stand, writer, end);
    const int64_t stop = stand_stop(&stand, writer);

    const struct lgn_catalog_entry *entry = lgn_store_find(stand.store, 0);
    assert_int_equal(stand_seek_since(stand.store, entry, stop, began_ms + 3), 2048);
    assert_int_equal(stand_seek_since(stand.store, entry, stop, began_ms + 4), 3072);
    assert_int_equal(stand_seek_until(stand.store, entry, stop, began_ms + 2), 2048);
    assert_int_equal(stand_seek_until(stand.store, entry, stop, began_ms + 3), 3072);
    /* The message that begins at 4096 is not whole. */
    assert_int_equal(lgn_store_seek_last(stand.store, entry, stop, 1), 3072);
    assert_int_equal(lgn_store_seek_last(stand.store, entry, 4096, 2), 2048);
    stand_close(&stand);
}

static void a_message_that_a_stop_cut_short_is_not_among_the_last(void **state)
{
    struct stand stand = {
        .stream = {.max_payload = 1, .entry = test_stream_entry(0), .is_fragmented = true}};
    stand_open(&stand);
    const int64_t cut = STAND_TERM - 512;
    stand_record(&stand, cut - 512 - 2048, cut);
    stand.stream.is_fragmented = false;
    struct lgn_writer *writer = stand_extend(&stand, 0);
    stand_write(&stand, writer, STAND_TERM + 200);
    const int64_t stop = stand_stop(&stand, writer);
    int later = 0;
    for (int64_t at = cut; at < stop; at = test_stream_skip(&stand.stream, at, 1))
        later += test_stream_header(&stand.stream, at).type == LGN_FRAME_DATA;

    const struct lgn_catalog_entry *entry = lgn_store_find(stand.store, 0);
    for (int has_index = 1; has_index >= 0; has_index--) {
        assert_in_range(lgn_store_seek_last(stand.store, entry, stop, later), cut - 512, cut);
        assert_int_equal(lgn_store_seek_last(stand.store, entry, stop, later + 1), cut - 1536);
        remove(stand_path(&stand, "longeron/0.index"));
    }
    stand_close(&stand);
}

/* Where the messages begin that a subscriber would get from [from, to). */
static int whole_messages(const struct test_stream *stream, int64_t from, int64_t to,
                          int64_t *starts)
{
    int count = 0;
    for (int64_t at = from, begun = -1; at < to; at = test_stream_skip(stream, at, 1)) {
        const struct lgn_frame frame = test_stream_header(stream, at);
        begun = frame.type == LGN_FRAME_PAD ? -1 : frame.flags & LGN_FRAME_BEGIN ? at : begun;
        if (begun >= 0 && frame.flags & LGN_FRAME_END)
            starts[count++] = begun;
        begun = frame.flags & LGN_FRAME_END ? -1 : begun;
    }
    return count;
}

/* As in a replica of a recording that was truncated, or where a publisher died in a message. */
static void messages_that_are_cut_short_inside_a_run_are_not_among_the_last(void **state)
{
    for (uint64_t seed = 0; seed < 24; seed++) {
        struct stand stand = {.stream = {.seed = seed,
                                         .max_payload = 1,
                                         .entry = test_stream_entry(0),
                                         .is_fragmented = true,
                                         .cut_odds = seed % 2 ? 20 : 150}};
        stand_open(&stand);
        const int64_t start = (int64_t)seed % 4 * 256;
        stand_record(&stand, start, 200000);
        const struct lgn_catalog_entry *entry = lgn_store_find(stand.store, 0);
        const int64_t stop = entry->stop_position;
        int64_t starts[1000];
        const int count = whole_messages(&stand.stream, start, stop, starts);

        for (int has_index = 1; has_index >= 0; has_index--) {
            for (int last = 1; last < count; last += 5)
                assert_in_range(lgn_store_seek_last(stand.store, entry, stop, last),
                                starts[count - last - 1] + 1, starts[count - last]);
            remove(stand_path(&stand, "longeron/0.index"));
        }
        stand_close(&stand);
    }
}

static void the_last_messages_are_found_with_or_without_an_index(void **state)
{
    struct stand stand = {0};
    stand_open(&stand);
    stand_record(&stand, 4096, 300000);
    const struct lgn_catalog_entry *entry = lgn_store_find(stand.store, 0);
    const int64_t stop = entry->stop_position;
    int64_t starts[2000];
    int count = 0;
    for (int64_t at = 4096; at < stop; at = test_stream_skip(&stand.stream, at, 1))
        if (test_stream_header(&stand.stream, at).type == LGN_FRAME_DATA)
            starts[count++] = at;

    for (int has_index = 1; has_index >= 0; has_index--) {
        for (int last = 1; last <= count; last += 3)
            assert_int_equal(lgn_store_seek_last(stand.store, entry, stop, last),
                             starts[count - last]);
        assert_int_equal(lgn_store_seek_last(stand.store, entry, starts[200], 150), starts[50]);
        assert_int_equal(lgn_store_seek_last(stand.store, entry, stop, INT64_MAX), 4096);
        assert_int_equal(lgn_store_seek_last(stand.store, entry, stop, 0), stop);
        remove(stand_path(&stand, "longeron/0.index"));
    }
    stand_close(&stand);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(times_survive_extension_truncation_and_purging),
        cmocka_unit_test(times_go_along_with_migrated_segments),
        cmocka_unit_test(frames_whose_time_a_crash_lost_are_in_every_range_they_could_be),
        cmocka_unit_test(a_recording_without_times_says_so),
        cmocka_unit_test(seeks_never_split_a_message),
        cmocka_unit_test(a_message_that_a_stop_cut_short_is_not_among_the_last),
        cmocka_unit_test(messages_that_are_cut_short_inside_a_run_are_not_among_the_last),
        cmocka_unit_test(the_last_messages_are_found_with_or_without_an_index),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
