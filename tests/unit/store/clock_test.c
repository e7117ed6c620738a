/* Ranges of time over a clock that steps, and a recorder that stalls. */
#include <stdlib.h>

#include "base/random.h"
#include "store/scan.h"
#include "unit/store/stand.h"

#define HOUR_MS INT64_C(3600000)
#define YEAR_MS (365 * 24 * HOUR_MS)

static void let_pass(struct stand *stand, int64_t ms)
{
    stand->now.ns += ms * LGN_MS;
    stand->now.epoch_ns += ms * LGN_MS;
}

static void step_clock(struct stand *stand, int64_t ms)
{
    stand->now.epoch_ns += ms * LGN_MS;
}

struct stretch {
    int64_t from, to;
};

static struct stretch write_some(struct stand *stand, struct lgn_writer *writer)
{
    const int64_t from = lgn_writer_progress(writer)->accepted;
    return (struct stretch){from, stand_write(stand, writer, from + 1000)};
}

static struct stretch seek(struct stand *stand, int64_t since_ms, int64_t until_ms)
{
    const struct lgn_catalog_entry *entry = lgn_store_find(stand->store, 0);
    struct stretch found;
    assert_ok(lgn_store_seek_range(stand->store, entry, entry->stop_position,
                                   (struct lgn_time_range){since_ms, until_ms}, &found.from,
                                   &found.to));
    return found;
}

#define assert_holds(found, wanted)                                                                \
    assert_true((found).from <= (wanted).from && (found).to >= (wanted).to)
#define assert_is(found, wanted)                                                                   \
    assert_memory_equal(((struct stretch[]){found}), &(wanted), sizeof(struct stretch))

static void each_message_is_found_by_its_stamp_and_by_the_clock_as_it_was_put_right(void **state)
{
    enum { COUNT = 60 };
    const int64_t errors_ms[] = {0,     0,       50,       -50,     3000,
                                 -3000, HOUR_MS, -HOUR_MS, YEAR_MS, -53 * YEAR_MS};
    for (uint64_t seed = 1; seed <= 20; seed++) {
        struct lgn_random random = {seed};
        struct stand stand = {0};
        stand_open(&stand);
        struct lgn_writer *writer = stand_begin(&stand, 0);
        struct stretch written[COUNT];
        int64_t stamps_ms[COUNT], errors_then_ms[COUNT], error_ms = 0;
        for (int i = 0; i < COUNT; i++) {
            if (i == COUNT - 1 || lgn_random_below(&random, 6) == 0) {
                const int64_t next_ms =
                    i == COUNT - 1 ? 0
                                   : errors_ms[lgn_random_below(&random, LGN_COUNT_OF(errors_ms))];
                step_clock(&stand, next_ms - error_ms);
                error_ms = next_ms;
            }
            let_pass(&stand, lgn_random_below(&random, 500));
            written[i] = write_some(&stand, writer);
            stamps_ms[i] = lgn_epoch_ms(stand.now);
            errors_then_ms[i] = error_ms;
        }
        stand_stop(&stand, writer);
        for (int i = 0; i < COUNT; i++) {
            const int64_t true_ms = stamps_ms[i] - errors_then_ms[i];
            assert_holds(seek(&stand, stamps_ms[i], stamps_ms[i]), written[i]);
            assert_holds(seek(&stand, true_ms, true_ms), written[i]);
        }
        stand_close(&stand);
        stand_assert_sound(&stand);
    }
}

static void a_step_that_was_undone_widens_no_other_range(void **state)
{
    const int64_t steps_ms[] = {YEAR_MS, -53 * YEAR_MS, 5000, -5000};
    for (size_t i = 0; i < LGN_COUNT_OF(steps_ms); i++) {
        struct stand stand = {0};
        stand_open(&stand);
        struct lgn_writer *writer = stand_begin(&stand, 0);
        struct stretch written[20];
        const int64_t began_ms = lgn_epoch_ms(stand.now);
        for (int second = 0; second < 20; second++, let_pass(&stand, 1000)) {
            step_clock(&stand, second == 7 ? steps_ms[i] : second == 8 ? -steps_ms[i] : 0);
            written[second] = write_some(&stand, writer);
        }
        stand_stop(&stand, writer);
        for (int second = 0; second < 20; second++) {
            const int64_t ms = began_ms + second * 1000;
            assert_holds(seek(&stand, ms - 100, ms + 100), written[second]);
            /* But for the two that bear one stamp. */
            if (llabs(steps_ms[i]) > 20000 || (second != 7 && second * 1000 != 7000 + steps_ms[i]))
                assert_is(seek(&stand, ms - 100, ms + 100), written[second]);
        }
        stand_close(&stand);
    }
}

static void what_follows_a_lasting_step_is_found_by_the_old_setting_too(void **state)
{
    struct stand stand = {0};
    stand_open(&stand);
    const int64_t began_ms = lgn_epoch_ms(stand.now);
    struct lgn_writer *writer = stand_begin(&stand, 0);
    write_some(&stand, writer);
    step_clock(&stand, -YEAR_MS);
    let_pass(&stand, 1000);
    const struct stretch after = write_some(&stand, writer);
    stand_stop(&stand, writer);
    assert_is(seek(&stand, began_ms + 900, began_ms + 1100), after);
    stand_close(&stand);
}

static void a_clock_set_back_between_runs_hides_neither(void **state)
{
    struct stand stand = {0};
    stand_open(&stand);
    const int64_t now_ms = lgn_epoch_ms(stand.now);
    step_clock(&stand, YEAR_MS);
    stand_record(&stand, 0, 1000);
    const struct stretch first = {0, stand.last.position};
    stand_close(&stand);
    step_clock(&stand, -YEAR_MS);
    stand_open(&stand);
    struct lgn_writer *writer = stand_extend(&stand, 0);
    let_pass(&stand, 1000);
    write_some(&stand, writer);
    let_pass(&stand, 1000);
    const struct stretch last = write_some(&stand, writer);
    stand_stop(&stand, writer);

    assert_holds(seek(&stand, now_ms + YEAR_MS, now_ms + YEAR_MS), first);
    assert_holds(seek(&stand, now_ms - 60000, now_ms + 1000), first);
    assert_is(seek(&stand, now_ms + 2000, now_ms + 3000), last);
    stand_close(&stand);
}

static void what_waited_for_the_recorder_is_in_every_range_that_it_waited_in(void **state)
{
    struct stand stand = {0};
    stand_open(&stand);
    const int64_t began_ms = lgn_epoch_ms(stand.now);
    struct lgn_writer *writer = stand_begin(&stand, 0);
    write_some(&stand, writer);
    let_pass(&stand, 1000);
    lgn_timestamper_note_empty(lgn_writer_timestamper(writer), stand.now.ns);
    let_pass(&stand, 2 * HOUR_MS); /* Longer than a block can say. */
    const struct stretch late = write_some(&stand, writer);
    let_pass(&stand, 1000);
    lgn_timestamper_note_empty(lgn_writer_timestamper(writer), stand.now.ns);
    let_pass(&stand, 5000);
    const struct stretch later = write_some(&stand, writer);
    stand_stop(&stand, writer);

    assert_is(seek(&stand, began_ms + 1000, began_ms + 1001), late);
    const int64_t stalled_ms = began_ms + 2 * HOUR_MS + 2000;
    assert_is(seek(&stand, stalled_ms, stalled_ms), later);
    const struct stretch none = seek(&stand, stalled_ms - 500, stalled_ms - 1);
    assert_true(none.from >= none.to);
    stand_close(&stand);
}

static struct lgn_time stalled_until;

static struct lgn_time read_after_stall(struct lgn_clock *clock)
{
    return stalled_until;
}

static void frames_taken_after_a_stall_in_the_middle_of_a_pass_are_not_stamped_early(void **state)
{
    struct stand stand = {0};
    stand_open(&stand);
    const int64_t began_ms = lgn_epoch_ms(stand.now);
    struct lgn_writer *writer = stand_begin(&stand, 0);
    stalled_until = (struct lgn_time){stand.now.ns + LGN_SECOND, stand.now.epoch_ns + LGN_SECOND};
    lgn_writer_timestamper(writer)->own_clock.source = &(struct lgn_clock){read_after_stall};
    const struct stretch all = {0, stand_write(&stand, writer, 50000)};
    stand_stop(&stand, writer);
    for (int64_t ms = 0; ms <= 1000; ms += 500)
        assert_is(seek(&stand, began_ms + ms, began_ms + ms), all);
    stand_close(&stand);
    stand_assert_sound(&stand);
}

static void a_stall_is_over_a_term_later_even_if_the_log_is_never_empty(void **state)
{
    struct lgn_timestamper timestamper = {.empty_ns = LGN_SECOND};
    struct lgn_block_time time = {0};
    for (int64_t ms = 2000; ms < 5000; ms++) {
        time =
            lgn_timestamper_stamp(&timestamper, &time, (struct lgn_time){ms * LGN_MS, ms * LGN_MS});
        assert_int_equal(time.wait_us, ms <= 2000 + 64 ? (ms - 1000) * 1000 : 0);
        lgn_timestamper_note_taken(&timestamper, ms * 1024, 64 * 1024, ms * LGN_MS);
    }
}

static void after_a_stall_an_empty_image_does_not_prove_that_nothing_came(void **state)
{
    struct lgn_timestamper timestamper = {
        .empty_ns = LGN_SECOND, .rest_ns = 30 * LGN_MS, .is_remote = true};
    lgn_timestamper_note_empty(&timestamper, 5 * LGN_SECOND);
    lgn_timestamper_note_empty(&timestamper, 5 * LGN_SECOND + 100 * LGN_MS);
    assert_int_equal(timestamper.empty_ns, LGN_SECOND);
    lgn_timestamper_note_empty(&timestamper, 6 * LGN_SECOND);
    assert_int_equal(timestamper.empty_ns, 6 * LGN_SECOND);
}

static void pacing_leaves_the_steps_out(void **state)
{
    struct stand stand = {0};
    stand_open(&stand);
    struct lgn_writer *writer = stand_begin(&stand, 0);
    const int64_t steps_ms[] = {0, YEAR_MS, 0, -2 * YEAR_MS, 0};
    for (size_t i = 0; i < LGN_COUNT_OF(steps_ms); i++, let_pass(&stand, 100)) {
        step_clock(&stand, steps_ms[i]);
        write_some(&stand, writer);
    }
    const int64_t stop = stand_stop(&stand, writer);

    struct lgn_arrival arrivals[8];
    int64_t position = 0;
    assert_int_equal(lgn_store_arrivals(stand.store, lgn_store_find(stand.store, 0), stop,
                                        &position, arrivals, 8),
                     5);
    for (int i = 0; i < 5; i++)
        assert_int_equal(arrivals[i].time_ns - arrivals[i].shift_ns - arrivals[0].time_ns,
                         i * 100 * LGN_MS);
    stand_close(&stand);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_message_is_found_by_its_stamp_and_by_the_clock_as_it_was_put_right),
        cmocka_unit_test(a_step_that_was_undone_widens_no_other_range),
        cmocka_unit_test(what_follows_a_lasting_step_is_found_by_the_old_setting_too),
        cmocka_unit_test(a_clock_set_back_between_runs_hides_neither),
        cmocka_unit_test(what_waited_for_the_recorder_is_in_every_range_that_it_waited_in),
        cmocka_unit_test(frames_taken_after_a_stall_in_the_middle_of_a_pass_are_not_stamped_early),
        cmocka_unit_test(a_stall_is_over_a_term_later_even_if_the_log_is_never_empty),
        cmocka_unit_test(after_a_stall_an_empty_image_does_not_prove_that_nothing_came),
        cmocka_unit_test(pacing_leaves_the_steps_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
