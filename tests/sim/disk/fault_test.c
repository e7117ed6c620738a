/* Particular faults of the disk, one at a time. */
#include <stdlib.h>

#include "base/log.h"
#include "sim/disk/fake_disk.h"
#include "store/catalog/intent.h"
#include "unit/store/stand.h"

struct faulty {
    struct stand stand;
    struct fake_disk *fake;
};

static int set_up(void **state)
{
    static struct faulty faulty;
    faulty = (struct faulty){.fake = fake_disk_new(1)};
    faulty.stand.config.disk = &faulty.fake->disk;
    faulty.stand.config.journal_length = 128 * LGN_KIB;
    *state = &faulty;
    return 0;
}

static int tear_down(void **state)
{
    struct faulty *faulty = *state;
    stand_close(&faulty->stand);
    stand_assert_sound(&faulty->stand);
    assert_int_equal(fake_disk_open_handles(faulty->fake), 0);
    fake_disk_free(faulty->fake);
    return 0;
}

static void replace_disk(struct faulty *faulty, struct fake_disk *next)
{
    stand_close(&faulty->stand);
    fake_disk_free(faulty->fake);
    faulty->fake = next;
    faulty->stand.config.disk = &next->disk;
}

static int64_t purge(struct stand *stand, int64_t id)
{
    return stand_change(stand, (struct lgn_change){.kind = LGN_CHANGE_PURGE, .id = id});
}

static void a_full_disk_stops_a_recording_at_an_exact_position(void **state)
{
    struct faulty *faulty = *state;
    struct stand *stand = &faulty->stand;
    stand_open(stand);
    stand_record(stand, 0, 50000);
    struct lgn_writer *writer = stand_begin(stand, 0);
    stand_write(stand, writer, 1000);
    faulty->fake->is_full = true;
    stand_write(stand, writer, 10 * STAND_SEGMENT);
    assert_int_equal(lgn_writer_progress(writer)->error, -ENOSPC);
    assert_mentions(lgn_writer_error(writer), "free some space");
    const int64_t recorded = lgn_writer_progress(writer)->recorded;
    assert_int_equal(stand_stop(stand, writer), recorded);
    assert_fails(stand_change(stand, (struct lgn_change){.kind = LGN_CHANGE_BEGIN,
                                                         .entry = stand->stream.entry}),
                 -ENOSPC, "free some space");

    stand_close(stand);
    stand_open(stand);
    stand_assert_holds(stand, 1, 0, recorded);
    assert_int_equal(purge(stand, 0), 1);
    faulty->fake->is_full = false;
    assert_int_equal(stand_record(stand, 0, 50000), 2);
}

static void stocks_directory_can_be_purged_on_a_disk_too_full_for_our_files(void **state)
{
    struct faulty *faulty = *state;
    struct stand *stand = &faulty->stand;
    stand_open(stand);
    stand_record(stand, 0, 50000);
    stand_close(stand);
    assert_int_equal(lgn_disk_remove(stand->config.disk, "longeron/intent-0"), 1);
    assert_int_equal(lgn_disk_remove(stand->config.disk, "longeron/intent-1"), 1);
    faulty->fake->is_full = true;
    stand_open(stand);
    assert_int_equal(purge(stand, 0), 1);
}

struct starts {
    struct fake_disk *fake;
    int count;
};

static void start_on_a_copy(void *context)
{
    struct starts *starts = context;
    struct fake_disk *copy = (starts->count % 2 ? fake_disk_after_kill : fake_disk_after_power_cut)(
        starts->fake, starts->count);
    struct stand stand = {.config.disk = &copy->disk};
    stand_open(&stand);
    stand_record(&stand, 0, 1);
    stand_close(&stand);
    fake_disk_free(copy);
    starts->count++;
}

static void dying_while_starting_on_a_full_disk_blocks_no_later_start(void **state)
{
    struct faulty *faulty = *state;
    struct starts starts = {.fake = faulty->fake};
    faulty->fake->at_io_point = start_on_a_copy;
    faulty->fake->context = &starts;
    faulty->fake->is_full = true;
    for (int i = 0; i < 8; i++)
        assert_fails(stand_try_open(&faulty->stand), -ENOSPC, "free some space");
    assert_true(starts.count > 8);
    faulty->fake->is_full = false;
    stand_open(&faulty->stand);
    faulty->fake->at_io_point = NULL;
}

static void a_failed_sync_takes_back_nothing_and_its_pages_are_written_again(void **state)
{
    struct faulty *faulty = *state;
    struct stand *stand = &faulty->stand;
    stand_open(stand);
    struct lgn_writer *writer = stand_begin(stand, 0);
    const struct lgn_writer_progress *progress = lgn_writer_progress(writer);
    const int64_t durable = stand_write(stand, writer, 5000);
    assert_eventually((stand->now.ns += LGN_MS, stand_poll(stand), progress->durable == durable));
    const int64_t recorded = stand_write(stand, writer, 30000);
    assert_eventually((stand_poll(stand), lgn_store_io_due_ns(stand->io) > stand->now.ns));
    stand->now.ns += 20 * LGN_MS;
    stand_poll(stand);

    faulty->fake->fail_one_in = 1;
    stand->now.ns += 100 * LGN_MS;
    assert_eventually((stand_poll(stand), progress->error == -EIO));
    assert_mentions(lgn_writer_error(writer), "cannot sync fake/");
    faulty->fake->fail_one_in = 0;
    assert_int_equal(progress->durable, durable);
    assert_int_equal(stand_stop(stand, writer), recorded);
    replace_disk(faulty, fake_disk_after_power_cut(faulty->fake, 1));
    stand_open(stand);
    stand_assert_holds(stand, 0, 0, recorded);
}

static void pages_that_a_failed_sync_dropped_are_written_again_after_a_kill(void **state)
{
    struct faulty *faulty = *state;
    struct stand *stand = &faulty->stand;
    stand_open(stand);
    struct lgn_writer *writer = stand_begin(stand, 0);
    const int64_t end = stand_write(stand, writer, 50000);
    stand_poll(stand);
    stand->now.ns += 20 * LGN_MS;
    stand_poll(stand);
    faulty->fake->fail_one_in = 1;
    stand->now.ns += 100 * LGN_MS;
    assert_eventually((stand_poll(stand), lgn_writer_progress(writer)->error == -EIO));
    struct fake_disk *killed = fake_disk_after_kill(faulty->fake, 1);
    stand_abandon(stand, writer);
    replace_disk(faulty, killed);

    stand_open(stand);
    stand_close(stand);
    replace_disk(faulty, fake_disk_after_power_cut(faulty->fake, 1));
    stand_open(stand);
    stand_assert_holds(stand, 0, 0, end);
}

static void a_failed_write_moves_no_position(void **state)
{
    struct faulty *faulty = *state;
    struct stand *stand = &faulty->stand;
    stand->config.sync = LGN_SYNC_ALWAYS;
    stand_open(stand);
    struct lgn_writer *writer = stand_begin(stand, 0);
    const int64_t recorded = stand_write(stand, writer, 5000);
    faulty->fake->fail_one_in = 1;
    stand_write(stand, writer, 30000);
    faulty->fake->fail_one_in = 0;
    assert_int_equal(lgn_writer_progress(writer)->error, -EIO);
    assert_int_equal(lgn_writer_progress(writer)->recorded, recorded);
    assert_int_equal(stand_stop(stand, writer), recorded);
}

/* On a stalled fake disk, a call that waited for it would never return. */
static void a_stalled_disk_holds_up_no_caller(void **state)
{
    struct faulty *faulty = *state;
    struct stand *stand = &faulty->stand;
    stand->mode = LGN_IO_SHARED;
    stand_open(stand);
    stand_record(stand, 0, 5000);
    struct lgn_writer *writer = stand_begin(stand, 0);
    const int64_t recorded = stand_write(stand, writer, 1000);
    struct lgn_store_reader *reader = NULL;
    assert_ok(lgn_store_reader_open(&reader, stand->io, lgn_store_find(stand->store, 0), 0));
    static struct lgn_frame log[STAND_TERM / 32];
    test_stream_fill(&stand->stream, recorded, test_stream_skip(&stand->stream, recorded, 1), log);

    faulty->fake->is_stalled = true;
    const int64_t operations = faulty->fake->operations;
    assert_true(lgn_writer_append(writer, log, STAND_TERM - recorded, stand->now) > 0);
    assert_ok(lgn_store_submit(stand->store,
                               &(struct lgn_change){.kind = LGN_CHANGE_BEGIN, .entry = {0}}));
    for (int i = 0; i < 100; i++, stand->now.ns += 100 * LGN_MS) {
        lgn_store_poll(stand->store);
        lgn_store_io_poll(stand->io, stand->now);
        assert_int_equal(lgn_store_reader_check_start(reader, 5000), 0);
    }
    assert_int_equal(faulty->fake->operations, operations);
    assert_int_equal(lgn_writer_progress(writer)->recorded, recorded);
    lgn_store_reader_close(reader);

    faulty->fake->is_stalled = false;
    assert_true(stand_stop(stand, writer) > recorded);
}

static void kill_with_a_step_in_the_intent(void *context)
{
    struct fake_disk **disks = context;
    struct fake_disk *copy = disks[1] ? NULL : fake_disk_after_kill(disks[0], 1);
    struct lgn_intent intent = {.disk = copy ? &copy->disk : NULL};
    struct lgn_list steps = {0};
    if (copy && lgn_intent_read(&intent, &steps) >= 0 && steps.count > 0)
        disks[1] = copy;
    else if (copy)
        fake_disk_free(copy);
    free(lgn_list_at(&steps, 0));
    lgn_list_free(&steps);
}

static void rename_own_files(struct lgn_disk *disk, const char *from, const char *to)
{
    const char *const names[] = {"longeron/intent-0", "longeron/intent-1", "longeron/0.index"};
    for (size_t i = 0; i < LGN_COUNT_OF(names); i++)
        assert_int_equal(lgn_disk_rename(disk, lgn_disk_name("%s%s", names[i], from).text,
                                         lgn_disk_name("%s%s", names[i], to).text),
                         1);
}

static void an_interrupted_stop_is_not_finished_on_what_stock_recorded_since(void **state)
{
    struct faulty *faulty = *state;
    struct stand *stand = &faulty->stand;
    stand_open(stand);
    struct lgn_writer *writer = stand_begin(stand, 0);
    stand_write(stand, writer, 5000);
    struct fake_disk *disks[2] = {faulty->fake};
    faulty->fake->at_io_point = kill_with_a_step_in_the_intent;
    faulty->fake->context = disks;
    stand_stop(stand, writer);
    replace_disk(faulty, disks[1]);

    /* Stock, which sees none of our files, extends the recording and is killed too. */
    rename_own_files(stand->config.disk, "", ".hidden");
    stand_open(stand);
    stand->stream.entry.correlation_id = 9;
    writer = stand_extend(stand, 0);
    const int64_t end = stand_write(stand, writer, 200000);
    stand_abandon(stand, writer);
    stand_close(stand);
    rename_own_files(stand->config.disk, ".hidden", "");

    stand_open(stand);
    stand_assert_holds(stand, 0, 0, end);
}

#define fault_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    lgn_log_configure(LGN_LOG_OFF, NULL, NULL);
    const struct CMUnitTest tests[] = {
        fault_test(a_full_disk_stops_a_recording_at_an_exact_position),
        fault_test(stocks_directory_can_be_purged_on_a_disk_too_full_for_our_files),
        fault_test(dying_while_starting_on_a_full_disk_blocks_no_later_start),
        fault_test(a_failed_sync_takes_back_nothing_and_its_pages_are_written_again),
        fault_test(pages_that_a_failed_sync_dropped_are_written_again_after_a_kill),
        fault_test(a_failed_write_moves_no_position),
        fault_test(a_stalled_disk_holds_up_no_caller),
        fault_test(an_interrupted_stop_is_not_finished_on_what_stock_recorded_since),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
