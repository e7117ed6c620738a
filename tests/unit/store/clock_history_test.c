/* The history of the wall clock: over reboots, and on disk. */
#include "store/clock/history_file.h"
#include "support/test.h"

#define MINUTE_MS INT64_C(60000)
#define DAY_MS (1440 * MINUTE_MS)
#define YEAR_MS (365 * DAY_MS)
#define TODAY_MS INT64_C(1780000000000)

struct host {
    struct lgn_clock_history history;
    struct lgn_clock_reading clocks;
};

static struct lgn_clock_news boot(struct host *host, int64_t epoch_ms, bool is_synchronised)
{
    host->clocks =
        (struct lgn_clock_reading){host->clocks.boot_id + 1, 5000, epoch_ms, is_synchronised};
    return lgn_clock_history_resume(&host->history, host->clocks);
}

static struct lgn_clock_news run(struct host *host, int64_t ms)
{
    host->clocks.boot_ms += ms;
    host->clocks.epoch_ms += ms;
    return lgn_clock_history_advance(&host->history, host->clocks);
}

static int64_t age_of(const struct host *host, int64_t epoch_ms)
{
    return lgn_clock_history_now(&host->history) - lgn_clock_history_date(&host->history, epoch_ms);
}

static void time_between_runs_counts_in_full_within_one_boot(void **state)
{
    struct host host = {0};
    boot(&host, TODAY_MS, false);
    host.clocks.boot_ms += 40 * DAY_MS;
    host.clocks.epoch_ms += 40 * DAY_MS + YEAR_MS;
    assert_int_equal(lgn_clock_history_resume(&host.history, host.clocks).step_ms, YEAR_MS);
    assert_int_equal(age_of(&host, TODAY_MS), 40 * DAY_MS);
    assert_int_equal(host.history.shift_ms, YEAR_MS);
}

static void downtime_counts_once_a_synchronised_clock_has_held(void **state)
{
    struct host host = {0};
    boot(&host, TODAY_MS, true);
    assert_int_equal(boot(&host, TODAY_MS + YEAR_MS, false).uncounted_ms, YEAR_MS);
    run(&host, MINUTE_MS);
    host.clocks.epoch_ms += 3 * DAY_MS - YEAR_MS;
    host.clocks.is_synchronised = true;
    run(&host, 0);
    run(&host, 9 * MINUTE_MS);
    assert_int_equal(age_of(&host, TODAY_MS), 10 * MINUTE_MS);

    const int64_t recent_ms = host.clocks.epoch_ms;
    assert_int_equal(run(&host, MINUTE_MS).counted_ms, 3 * DAY_MS);
    assert_int_equal(run(&host, MINUTE_MS).counted_ms, 0);
    assert_int_equal(age_of(&host, TODAY_MS), 3 * DAY_MS + 12 * MINUTE_MS);
    assert_int_equal(age_of(&host, recent_ms), 2 * MINUTE_MS);
}

static void a_clock_that_nothing_vouches_for_adds_no_downtime(void **state)
{
    for (int was_synchronised = 0; was_synchronised < 2; was_synchronised++) {
        struct host host = {0};
        boot(&host, TODAY_MS, was_synchronised);
        boot(&host, TODAY_MS + YEAR_MS, !was_synchronised);
        run(&host, DAY_MS);
        assert_int_equal(age_of(&host, TODAY_MS), DAY_MS);
    }
}

static void what_came_after_the_last_save_is_as_old_as_the_reboot(void **state)
{
    const int64_t next_ms[] = {TODAY_MS + YEAR_MS, 1000};
    for (size_t i = 0; i < LGN_COUNT_OF(next_ms); i++) {
        struct host host = {0};
        boot(&host, TODAY_MS - 10 * DAY_MS, false);
        run(&host, 10 * DAY_MS);
        boot(&host, next_ms[i], false);
        run(&host, DAY_MS);
        assert_int_equal(age_of(&host, TODAY_MS + MINUTE_MS), DAY_MS);
    }
}

static void older_stamps_go_by_the_setting_that_makes_them_youngest(void **state)
{
    struct host host = {0};
    boot(&host, TODAY_MS + YEAR_MS, false);
    host.clocks.epoch_ms -= YEAR_MS;
    run(&host, 0);
    assert_int_equal(age_of(&host, TODAY_MS - DAY_MS), DAY_MS);
    assert_int_equal(lgn_clock_history_date(&host.history, DAY_MS), LGN_CLOCK_UNKNOWN);
    assert_int_equal(lgn_clock_history_date(&host.history, INT64_MAX), LGN_CLOCK_UNKNOWN);
}

static void ages_outlast_more_steps_than_are_remembered(void **state)
{
    struct host host = {0};
    boot(&host, TODAY_MS, false);
    for (int i = 0; i < 4 * LGN_CLOCK_SPANS_MAX; i++) {
        host.clocks.epoch_ms += i % 2 ? -YEAR_MS : YEAR_MS;
        run(&host, MINUTE_MS);
    }
    assert_int_equal(age_of(&host, TODAY_MS), 4 * LGN_CLOCK_SPANS_MAX * MINUTE_MS);
}

static void a_torn_save_leaves_the_one_before(void **state)
{
    struct lgn_disk *disk;
    struct lgn_clock_history loaded;
    assert_ok(lgn_real_disk_open(&disk, test_memory_directory(), 0));
    assert_int_equal(lgn_clock_history_load(&loaded, disk), 0);
    struct host host = {0};
    boot(&host, TODAY_MS, true);
    for (int number = 1; number <= 3; number++) {
        run(&host, DAY_MS);
        assert_ok(lgn_clock_history_save(&host.history, disk, number));
        assert_int_equal(lgn_clock_history_load(&loaded, disk), number);
        assert_memory_equal(&loaded, &host.history, sizeof loaded);
    }

    struct lgn_file file;
    assert_ok(lgn_file_open(&file, disk, "longeron/clock", LGN_DISK_WRITABLE));
    assert_ok(lgn_file_write(&file, "torn", 4, 12288 + 5000));
    assert_int_equal(lgn_clock_history_load(&loaded, disk), 2);
    assert_int_equal(lgn_clock_history_now(&loaded), 2 * DAY_MS);
    assert_ok(lgn_file_write(&file, "torn", 4, 5000));
    assert_fails(lgn_clock_history_load(&loaded, disk), -EBADMSG, "longeron/clock is damaged");
    assert_int_equal(loaded.count, 0);
    lgn_file_close(&file);
    lgn_real_disk_close(disk);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(time_between_runs_counts_in_full_within_one_boot),
        cmocka_unit_test(downtime_counts_once_a_synchronised_clock_has_held),
        cmocka_unit_test(a_clock_that_nothing_vouches_for_adds_no_downtime),
        cmocka_unit_test(what_came_after_the_last_save_is_as_old_as_the_reboot),
        cmocka_unit_test(older_stamps_go_by_the_setting_that_makes_them_youngest),
        cmocka_unit_test(ages_outlast_more_steps_than_are_remembered),
        cmocka_unit_test(a_torn_save_leaves_the_one_before),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
