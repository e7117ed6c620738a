/* The minimum hold: its arithmetic, its file, and the changes that it refuses. */
#include "store/clock/held.h"
#include "store/format/checksum.h"
#include "unit/store/stand.h"

#define HOUR_MS INT64_C(3600000)

static struct lgn_dated_hold dated;

static int64_t until(const struct lgn_hold *hold, int64_t written_ms)
{
    return lgn_hold_until_epoch_ms(hold, written_ms, written_ms);
}

static void a_shorter_age_is_for_later_data_and_a_longer_one_for_all(void **state)
{
    struct lgn_hold hold = {0};
    lgn_hold_set_age(&hold, 1000, 50);
    assert_int_equal(until(&hold, 10), 1010);
    lgn_hold_set_age(&hold, 10, 100);
    assert_int_equal(until(&hold, 100), 1100);
    assert_int_equal(until(&hold, 101), 111);
    assert_int_equal(lgn_hold_until_epoch_ms(&hold, 90, 500), 1100);
    lgn_hold_set_age(&hold, 2000, 600);
    assert_int_equal(until(&hold, 101), 2101);
    assert_int_equal(hold.count, 0);
}

static void more_shortenings_than_it_has_room_for_free_nothing(void **state)
{
    enum { COUNT = 2 * LGN_HOLD_EARLIER_MAX };
    struct lgn_hold hold = {0};
    for (int64_t i = 0; i <= COUNT; i++)
        lgn_hold_set_age(&hold, 1000 * (COUNT - i), 10 * i);
    for (int64_t i = 0; i < COUNT; i++)
        assert_true(until(&hold, 10 * i + 5) >= 10 * i + 5 + 1000 * (COUNT - i));
}

static void a_copy_follows_its_source_and_frees_nothing(void **state)
{
    struct lgn_hold source = {.age_ms = 1000}, copy = {0};
    lgn_hold_follow(&copy, &source, 0, 10);
    lgn_hold_set_age(&source, 10, 100);
    lgn_hold_follow(&copy, &source, 0, 500);
    assert_memory_equal(&copy, &source, sizeof copy);

    lgn_hold_follow(&copy, &(struct lgn_hold){0}, 0, 600);
    lgn_hold_follow(&copy, &(struct lgn_hold){.is_unknown = true}, 0, 600);
    assert_memory_equal(&copy, &source, sizeof copy);
    lgn_hold_follow(&copy, &(struct lgn_hold){.age_ms = 1}, 0, 700); /* Its file was deleted. */
    assert_int_equal(until(&copy, 100), 1100);
    assert_int_equal(until(&copy, 700), 710);
    assert_int_equal(until(&copy, 701), 702);
}

static void a_stamp_that_the_clock_has_read_twice_stays_under_the_longer_age(void **state)
{
    const int64_t noon_ms = INT64_C(1800000000000);
    struct lgn_clock_history history = {0};
    lgn_clock_history_append(&history, (struct lgn_clock_span){0, HOUR_MS, noon_ms, 0, 0});
    lgn_clock_history_append(
        &history, (struct lgn_clock_span){HOUR_MS, 5 * HOUR_MS, noon_ms - 2 * HOUR_MS, 0, 0});
    struct lgn_hold hold = {.age_ms = 100 * HOUR_MS};
    lgn_hold_set_age(&hold, 0, noon_ms - HOUR_MS / 2);
    const int64_t stamp_ms = noon_ms + HOUR_MS / 2;
    assert_true(lgn_hold_until(&hold, &history, lgn_clock_history_date_earliest(&history, stamp_ms),
                               lgn_clock_history_date(&history, stamp_ms)) > 100 * HOUR_MS);
}

static void the_file_outlasts_damage_to_one_copy_and_holds_all_after_more(void **state)
{
    struct stand *stand = *state;
    struct lgn_hold hold;
    assert_ok(lgn_hold_load(&hold, stand_disk(stand)));
    assert_false(lgn_hold_is_set(&hold));
    assert_ok(lgn_hold_save(&(struct lgn_hold){.age_ms = 7}, stand_disk(stand)));
    stand_flip(stand, LGN_HOLD_NAME, 16, 0);
    assert_ok(lgn_hold_load(&hold, stand_disk(stand)));
    assert_int_equal(until(&hold, 0), 7);

    uint8_t record[416];
    stand_peek(stand, LGN_HOLD_NAME, LGN_DISK_PAGE, record, sizeof record);
    stand_flip(stand, LGN_HOLD_NAME, LGN_DISK_PAGE + 16, 0);
    assert_ok(lgn_hold_load(&hold, stand_disk(stand)));
    lgn_hold_set_age(&hold, 1, 0);
    assert_int_equal(until(&hold, 0), LGN_HOLD_FOR_EVER);

    record[4] = 2;
    lgn_record_stamp(record, sizeof record);
    stand_overwrite(stand, LGN_HOLD_NAME, 0, record, sizeof record);
    assert_fails(lgn_hold_load(&hold, stand_disk(stand)), -EPROTO, "a later Longeron");
}

/* Under a hold of an hour, so long after the stand's present time. */
static int64_t change(struct stand *stand, int64_t later_ms, enum lgn_change_kind kind, int64_t id,
                      int64_t position)
{
    dated = (struct lgn_dated_hold){.hold.age_ms = HOUR_MS};
    lgn_clock_history_append(&dated.history,
                             (struct lgn_clock_span){.to_ms = lgn_epoch_ms(stand->now) + later_ms});
    return stand_change(
        stand, (struct lgn_change){.kind = kind, .id = id, .position = position, .hold = &dated});
}

static void let_pass(struct stand *stand, int64_t ms)
{
    stand->now.ns += ms * LGN_MS;
    stand->now.epoch_ns += ms * LGN_MS;
}

static void a_change_is_judged_by_the_youngest_message_that_it_takes(void **state)
{
    struct stand *stand = *state;
    struct lgn_writer *writer = stand_begin(stand, 0);
    stand_write(stand, writer, STAND_SEGMENT + 100);
    let_pass(stand, 2 * HOUR_MS);
    stand_write(stand, writer, 2 * STAND_SEGMENT + 100);
    const int64_t stop = stand_stop(stand, writer);

    assert_fails(change(stand, 0, LGN_CHANGE_PURGE, 0, 0), LGN_HELD, "held until 20");
    assert_fails(change(stand, 0, LGN_CHANGE_TRUNCATE, 0, STAND_TERM), LGN_HELD, "held until");
    assert_fails(change(stand, 0, LGN_CHANGE_DETACH, 0, 2 * STAND_SEGMENT), LGN_HELD, "held");
    assert_fails(change(stand, 0, LGN_CHANGE_PURGE_SEGMENTS, 0, 2 * STAND_SEGMENT), LGN_HELD, "");
    assert_int_equal(change(stand, 0, LGN_CHANGE_TRUNCATE, 0, stop), 0);
    stand_assert_holds(stand, 0, 0, stop);
    assert_int_equal(change(stand, 0, LGN_CHANGE_PURGE_SEGMENTS, 0, STAND_SEGMENT), 1);
    assert_int_equal(change(stand, 2 * HOUR_MS, LGN_CHANGE_PURGE, 0, 0), 2);
}

static void segments_that_were_detached_before_are_held_too(void **state)
{
    struct stand *stand = *state;
    const int64_t start = STAND_SEGMENT;
    stand_record(stand, 0, start + 100);
    assert_ok(
        stand_change(stand, (struct lgn_change){.kind = LGN_CHANGE_DETACH, .position = start}));
    assert_fails(change(stand, 0, LGN_CHANGE_DELETE_DETACHED, 0, 0), LGN_HELD, "held until");
    assert_true(stand_has_file(stand, stand_segment(0, 0)));
    assert_int_equal(change(stand, 2 * HOUR_MS, LGN_CHANGE_DELETE_DETACHED, 0, 0), 1);
}

static void a_young_segment_is_held_in_front_of_old_ones(void **state)
{
    struct stand *stand = *state;
    stand_record(stand, STAND_SEGMENT, STAND_SEGMENT + 100);
    let_pass(stand, 2 * HOUR_MS);
    stand_record(stand, 0, STAND_SEGMENT + 100);
    assert_ok(stand_change(
        stand,
        (struct lgn_change){.kind = LGN_CHANGE_TRUNCATE, .id = 1, .position = STAND_SEGMENT}));
    assert_ok(stand_change(stand, (struct lgn_change){.kind = LGN_CHANGE_MIGRATE, .id = 1}));
    assert_fails(change(stand, 0, LGN_CHANGE_PURGE, 0, 0), LGN_HELD, "held until");
    assert_ok(change(stand, 0, LGN_CHANGE_PURGE, 1, 0)); /* It is empty. */
}

#define stand_test(test) cmocka_unit_test_setup_teardown(test, stand_set_up, stand_tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_shorter_age_is_for_later_data_and_a_longer_one_for_all),
        cmocka_unit_test(more_shortenings_than_it_has_room_for_free_nothing),
        cmocka_unit_test(a_copy_follows_its_source_and_frees_nothing),
        cmocka_unit_test(a_stamp_that_the_clock_has_read_twice_stays_under_the_longer_age),
        stand_test(the_file_outlasts_damage_to_one_copy_and_holds_all_after_more),
        stand_test(a_change_is_judged_by_the_youngest_message_that_it_takes),
        stand_test(segments_that_were_detached_before_are_held_too),
        stand_test(a_young_segment_is_held_in_front_of_old_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
