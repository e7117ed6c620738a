/* What was recorded and is gone: after a crash, in a copy, and with stock in between. */
#include <stdio.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "store/format/catalog.h"
#include "store/index/index.h"
#include "store/scan.h"
#include "unit/store/stand.h"

static char warnings[8192];
static const uint8_t zeros[STAND_SEGMENT];

static void keep_line(void *context, enum lgn_log_level level, const char *text)
{
    const size_t used = strlen(warnings);
    lgn_format(warnings + used, sizeof warnings - used, "%s\n", text);
}

static void restart(struct stand *stand)
{
    stand_close(stand);
    warnings[0] = '\0';
    stand_open(stand);
}

/* As after a power cut: the kernel's boot id is another. */
static void reboot(struct stand *stand)
{
    stand_close(stand);
    assert_ok(lgn_real_disk_open(&stand->config.disk, stand->config.directory, 0));
    stand->config.disk->boot_id++;
}

static void finish(struct stand *stand)
{
    stand_close(stand);
    lgn_real_disk_close(stand->config.disk);
}

static int64_t write_durably(struct stand *stand, struct lgn_writer *writer, int64_t position)
{
    const int64_t end = stand_write(stand, writer, position);
    assert_eventually((stand->now.ns += 100 * LGN_MS, stand_poll(stand),
                       lgn_writer_progress(writer)->durable == end));
    return end;
}

struct crash {
    int64_t durable, recorded;
};

static struct crash crash_at(struct stand *stand, int64_t durable, int64_t recorded)
{
    stand_open(stand);
    struct lgn_writer *writer = stand_begin(stand, 0);
    struct crash crash = {write_durably(stand, writer, durable), 0};
    crash.recorded = stand_write(stand, writer, recorded);
    stand_abandon(stand, writer);
    stand_close(stand);
    return crash;
}

/* The frame that holds the byte. */
static int64_t frame_at(const struct stand *stand, int64_t byte)
{
    int64_t position = 0;
    while (test_stream_skip(&stand->stream, position, 1) <= byte)
        position = test_stream_skip(&stand->stream, position, 1);
    return position;
}

static const char *segment_at(int64_t position)
{
    return stand_segment(0, lgn_align_down(position, STAND_SEGMENT));
}

static void wipe(const struct stand *stand, int64_t from, int64_t to)
{
    stand_overwrite(stand, segment_at(from), from % STAND_SEGMENT, zeros, to - from);
}

/* Before recovery, after it, after another start and after a repair. */
static void assert_stays_damaged(struct stand *stand, int64_t damage, int64_t stop)
{
    for (int round = 0; round < 3; round++) {
        const struct stand_findings findings = stand_verify(stand, round == 2);
        assert_true(findings.totals.findings > findings.totals.repaired);
        assert_int_equal(findings.first[0].position, damage);
        restart(stand);
        assert_mentions(warnings, "recording 0 is damaged at position");
        assert_int_equal(lgn_store_find(stand->store, 0)->stop_position, stop);
        int64_t position = 0;
        assert_int_equal(stand_read(stand, 0, &position, stop), -EBADMSG);
        assert_int_equal(position, damage);
        stand_close(stand);
    }
}

static void assert_stays_lost(struct stand *stand, int64_t stop, int64_t recorded)
{
    for (int round = 0; round < 3; round++) {
        const struct stand_findings findings = stand_verify(stand, round == 2);
        assert_int_equal(findings.totals.findings - findings.totals.repaired, 1);
        assert_int_equal(findings.first[0].position, stop);
        assert_int_equal(findings.first[0].end, recorded);
        restart(stand);
        assert_mentions(warnings, "recording 0 has lost");
        stand_assert_holds(stand, 0, 0, stop);
        stand_close(stand);
    }
}

static void durable_data_that_is_gone_stays_in_the_recording_as_damage(void **state)
{
    enum { BIT, ZEROS, SHORT_FILE, LAST_FILE, MIDDLE_FILE, KINDS };
    for (int i = 0; i < 2 * KINDS; i++) {
        struct stand stand = {0};
        const int64_t end = crash_at(&stand, 2 * STAND_SEGMENT + 9000, 0).durable;
        int64_t damage = frame_at(&stand, end - 1);
        if (i / 2 == BIT)
            stand_flip(&stand, segment_at(damage), damage % STAND_SEGMENT + 32, 0);
        else if (i / 2 == ZEROS)
            wipe(&stand, damage, end);
        else if (i / 2 == SHORT_FILE)
            assert_ok(truncate(stand_path(&stand, segment_at(damage)), damage % STAND_SEGMENT));
        else
            assert_ok(remove(stand_path(
                &stand, segment_at(damage = STAND_SEGMENT * (i / 2 == LAST_FILE ? 2 : 1)))));
        if (i % 2)
            reboot(&stand);
        assert_stays_damaged(&stand, damage, end);
        finish(&stand);
    }
}

static void every_header_bit_is_covered_as_soon_as_it_is_recorded(void **state)
{
    for (int bit = 0; bit < 8 * LGN_FRAME_HEADER; bit += bit < 32 ? 1 : 5) {
        struct stand stand = {.mode = bit % 2 ? LGN_IO_SHARED : LGN_IO_DEDICATED};
        const int64_t end = crash_at(&stand, 0, 3000).recorded;
        const int64_t damage = frame_at(&stand, bit % 4 < 2 ? end - 1 : 1500);
        stand_flip(&stand, "0-0.rec", damage + bit / 8, bit % 8);
        assert_stays_damaged(&stand, damage, end);
    }
}

static void a_reader_at_the_live_end_checks_headers_too(void **state)
{
    struct stand stand = {.mode = LGN_IO_BLOCKING};
    stand_open(&stand);
    struct lgn_writer *writer = stand_begin(&stand, 0);
    struct lgn_store_reader *reader = NULL;
    assert_ok(lgn_store_reader_open(&reader, stand.io, lgn_store_find(stand.store, 0), 0));
    static struct lgn_frame log[STAND_TERM / LGN_FRAME_HEADER];
    struct lgn_read read = {.destination = log, .end = INT64_MAX};
    for (int i = 0; i < 3; i++) {
        const int64_t from = read.limit;
        read.limit = stand_write(&stand, writer, from + 1);
        assert_int_equal(lgn_store_reader_read(reader, &read), read.limit - from);
    }
    const int64_t next = read.limit;
    read.limit = stand_write(&stand, writer, next + 1);
    stand_flip(&stand, "0-0.rec", next + offsetof(struct lgn_frame, flags), 6);
    assert_fails(lgn_store_reader_read(reader, &read), -EBADMSG, "header has changed");
    lgn_store_reader_close(reader);
    stand_stop(&stand, writer);
    stand_close(&stand);
}

static void pages_lost_within_one_boot_end_the_recording_and_stay_reported(void **state)
{
    for (int is_hole = 0; is_hole < 2; is_hole++) {
        struct stand stand = {0};
        const struct crash crash = crash_at(&stand, 5000, 100000);
        wipe(&stand, 8192, is_hole ? 12288 : crash.recorded);
        assert_stays_lost(&stand, frame_at(&stand, 8192), crash.recorded);

        stand_shell("rm '%s'/*.lost", stand_path(&stand, "longeron/damage"));
        stand_assert_sound(&stand);
    }
}

static void what_a_power_cut_may_take_is_only_logged(void **state)
{
    struct stand stand = {0};
    const struct crash crash = crash_at(&stand, 5000, 100000);
    wipe(&stand, crash.durable, crash.recorded);
    reboot(&stand);
    restart(&stand);
    assert_mentions(warnings, "not yet durable");
    stand_assert_holds(&stand, 0, 0, crash.durable);
    stand_close(&stand);
    stand_assert_sound(&stand);
    finish(&stand);
}

static void a_loss_that_cannot_be_noted_is_kept_as_damage(void **state)
{
    struct stand stand = {0};
    const struct crash crash = crash_at(&stand, 5000, 20000);
    wipe(&stand, crash.durable, crash.recorded);
    stand_shell("touch '%s'", stand_path(&stand, "longeron/damage"));
    restart(&stand);
    assert_mentions(warnings, "keeps that as damage");
    assert_int_equal(stand_read(&stand, 0, &(int64_t){0}, crash.recorded), -EBADMSG);
    stand_close(&stand);
}

/* ---- Copies ---- */

static struct stand copy_of(const struct stand *stand)
{
    return (struct stand){.config.directory = test_memory_directory(), .stream = stand->stream};
}

static void copy_files(const struct stand *from, const struct stand *to, const char *pattern)
{
    stand_shell("cp -r '%s'/%s '%s'", from->config.directory, pattern, to->config.directory);
}

static void a_copy_offers_what_its_segments_hold(void **state)
{
    for (int i = 0; i < 4; i++) {
        struct stand live = {0};
        stand_open(&live);
        struct stand copy = copy_of(&live);
        struct lgn_writer *writer = stand_begin(&live, 0);
        const int64_t held = write_durably(&live, writer, STAND_SEGMENT + 5000);
        copy_files(&live, &copy, "*.rec");
        const int64_t end = write_durably(&live, writer, held + (i % 2 ? 2 * STAND_SEGMENT : 1));
        copy_files(&live, &copy, "[al]*");
        stand_stop(&live, writer);
        stand_close(&live);
        if (i >= 2)
            reboot(&copy);
        assert_stays_lost(&copy, held, end);
        finish(&copy);
    }
}

static void a_copy_with_an_older_index_holds_all_and_says_what_is_unchecked(void **state)
{
    struct stand live = {0};
    stand_open(&live);
    struct stand copy = copy_of(&live);
    struct lgn_writer *writer = stand_begin(&live, 0);
    const int64_t indexed = write_durably(&live, writer, 5000);
    copy_files(&live, &copy, "[al]*");
    const int64_t end = write_durably(&live, writer, 2 * STAND_SEGMENT + 5000);
    copy_files(&live, &copy, "*.rec");
    stand_stop(&live, writer);
    stand_close(&live);

    restart(&copy);
    stand_assert_holds(&copy, 0, 0, end);
    stand_close(&copy);
    assert_int_equal(stand_verify(&copy, true).totals.findings, 0);
    assert_int_equal(stand_verify(&copy, false).totals.unchecked_bytes, end - indexed);
}

static void a_copy_whose_catalog_has_a_later_stop_is_damaged(void **state)
{
    struct stand live = {0};
    stand_open(&live);
    struct stand copy = copy_of(&live);
    struct lgn_writer *writer = stand_begin(&live, 0);
    const int64_t held = stand_write(&live, writer, 5000);
    copy_files(&live, &copy, "*.rec");
    stand_write(&live, writer, 9000);
    const int64_t end = stand_stop(&live, writer);
    stand_close(&live);
    copy_files(&live, &copy, "[al]*");
    assert_stays_damaged(&copy, held, end);
}

static void a_segment_from_before_a_truncation_gives_none_of_its_old_messages(void **state)
{
    for (int seed = 2; seed < 10; seed++) {
        struct stand stand = {0};
        stand_open(&stand);
        stand_record(&stand, 0, 50000);
        struct stand old = copy_of(&stand);
        copy_files(&stand, &old, "*.rec");
        assert_ok(stand_change(&stand, (struct lgn_change){.kind = LGN_CHANGE_TRUNCATE}));
        stand.stream.seed = seed;
        struct lgn_writer *writer = stand_extend(&stand, 0);
        stand_write(&stand, writer, 9000);
        const int64_t stop = stand_stop(&stand, writer);
        copy_files(&old, &stand, "*.rec");
        int64_t position = 0;
        assert_int_equal(stand_read(&stand, 0, &position, stop), -EBADMSG);
        assert_int_equal(position, 0);
        stand_close(&stand);
    }
}

/* ---- Side files, and stock ---- */

static void damage_to_the_newest_intent_does_not_bring_an_extension_back(void **state)
{
    struct stand stand = {0};
    stand_open(&stand);
    struct lgn_writer *writer = stand_extend(&stand, stand_record(&stand, 0, 1000));
    const int64_t end = write_durably(&stand, writer, 9000);
    stand_abandon(&stand, writer);
    stand_close(&stand);
    stand_flip(&stand, "longeron/intent-0", 0, 0);
    restart(&stand);
    stand_assert_holds(&stand, 0, 0, end);
    stand_close(&stand);
}

static void a_damaged_slot_does_not_uncover_the_headers_after_it(void **state)
{
    struct stand stand = {0};
    const int64_t end = crash_at(&stand, 0, 120000).recorded;
    const int64_t damage = frame_at(&stand, end - 1);
    stand_flip(&stand, "longeron/0.index", LGN_INDEX_BLOCKS_OFFSET + 9, 0);
    stand_flip(&stand, "0-0.rec", damage + offsetof(struct lgn_frame, reserved_value), 0);
    assert_stays_damaged(&stand, damage, end);
}

static void a_damaged_summary_does_not_uncover_the_headers(void **state)
{
    struct stand stand = {0};
    stand_open(&stand);
    stand_record(&stand, 0, 200000);
    const int64_t end = stand.last.position;
    stand_close(&stand);
    stand_flip(&stand, "longeron/0.index", 20, 0);
    stand_flip(&stand, "0-0.rec", offsetof(struct lgn_frame, reserved_value), 0);
    assert_mentions(stand_verify(&stand, true).text, "its summary is damaged");
    assert_stays_damaged(&stand, 0, end);
}

static void headers_stay_covered_after_stock_has_ended_the_recording(void **state)
{
    struct stand stand = {0};
    const int64_t end = crash_at(&stand, 0, 9000).recorded;
    const int64_t body = sizeof(struct lgn_catalog_header) + sizeof(struct lgn_entry_header);
    const int64_t time_ms = 1700000009000;
    stand_overwrite(&stand, "archive.catalog",
                    body + offsetof(struct lgn_catalog_entry, stop_timestamp), &time_ms, 8);
    stand_overwrite(&stand, "archive.catalog",
                    body + offsetof(struct lgn_catalog_entry, stop_position), &end, 8);
    const int64_t damage = frame_at(&stand, end - 1);
    stand_flip(&stand, "0-0.rec", damage + offsetof(struct lgn_frame, flags), 6);
    assert_stays_damaged(&stand, damage, end);
}

static void without_an_index_damage_still_cuts_off_no_intact_frame(void **state)
{
    struct stand stand = {0};
    const int64_t end = crash_at(&stand, 0, 9000).recorded;
    assert_ok(lgn_remove_tree(stand_path(&stand, "longeron")));
    const int64_t damage = frame_at(&stand, 4000);
    stand_flip(&stand, "0-0.rec", damage + 32, 0);
    assert_stays_damaged(&stand, damage, end);
}

static void a_restored_segment_ends_the_warnings(void **state)
{
    struct stand stand = {0};
    const int64_t end = crash_at(&stand, 9000, 0).durable;
    stand_flip(&stand, "0-0.rec", frame_at(&stand, end - 1) + 32, 0);
    assert_stays_damaged(&stand, frame_at(&stand, end - 1), end);
    stand_flip(&stand, "0-0.rec", frame_at(&stand, end - 1) + 32, 0);
    restart(&stand);
    assert_string_equal(warnings, "");
    stand_close(&stand);
    stand_assert_sound(&stand);
}

/* ---- Runs ---- */

static uint64_t run_at(const struct stand *stand, int64_t position)
{
    uint64_t run = 0;
    assert_ok(lgn_store_run_at(stand->store, lgn_store_find(stand->store, 0), position, &run));
    return run;
}

static void a_run_is_known_for_as_long_as_its_bytes_stay(void **state)
{
    struct stand stand = {0};
    stand_open(&stand);
    struct lgn_writer *writer = stand_begin(&stand, 0);
    const int64_t end = stand_write(&stand, writer, 120000);
    const uint64_t first = run_at(&stand, end);
    assert_true(first != 0 && run_at(&stand, 0) == 0);
    stand_abandon(&stand, writer);
    assert_ok(truncate(stand_path(&stand, "longeron/0.index"), LGN_INDEX_BLOCKS_OFFSET));
    restart(&stand);
    stand_close(&stand);
    stand_flip(&stand, "longeron/0.index", LGN_INDEX_BLOCKS_OFFSET + sizeof(struct lgn_block), 0);
    assert_int_equal(stand_verify(&stand, true).totals.repaired, 1);
    restart(&stand);
    for (int64_t position = end; position > 0; position -= 4096)
        assert_int_equal(run_at(&stand, position), first);

    const int64_t cut = frame_at(&stand, 5000);
    assert_ok(
        stand_change(&stand, (struct lgn_change){.kind = LGN_CHANGE_TRUNCATE, .position = cut}));
    writer = stand_extend(&stand, 0);
    stand_write(&stand, writer, end);
    stand_stop(&stand, writer);
    assert_int_equal(run_at(&stand, cut), first);
    assert_true(run_at(&stand, cut + 32) != first && run_at(&stand, end) != 0);
    stand_close(&stand);
}

int main(void)
{
    lgn_log_configure(LGN_LOG_WARNING, keep_line, NULL);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(durable_data_that_is_gone_stays_in_the_recording_as_damage),
        cmocka_unit_test(every_header_bit_is_covered_as_soon_as_it_is_recorded),
        cmocka_unit_test(a_reader_at_the_live_end_checks_headers_too),
        cmocka_unit_test(pages_lost_within_one_boot_end_the_recording_and_stay_reported),
        cmocka_unit_test(what_a_power_cut_may_take_is_only_logged),
        cmocka_unit_test(a_loss_that_cannot_be_noted_is_kept_as_damage),
        cmocka_unit_test(a_copy_offers_what_its_segments_hold),
        cmocka_unit_test(a_copy_with_an_older_index_holds_all_and_says_what_is_unchecked),
        cmocka_unit_test(a_copy_whose_catalog_has_a_later_stop_is_damaged),
        cmocka_unit_test(a_segment_from_before_a_truncation_gives_none_of_its_old_messages),
        cmocka_unit_test(damage_to_the_newest_intent_does_not_bring_an_extension_back),
        cmocka_unit_test(a_damaged_slot_does_not_uncover_the_headers_after_it),
        cmocka_unit_test(a_damaged_summary_does_not_uncover_the_headers),
        cmocka_unit_test(headers_stay_covered_after_stock_has_ended_the_recording),
        cmocka_unit_test(without_an_index_damage_still_cuts_off_no_intact_frame),
        cmocka_unit_test(a_restored_segment_ends_the_warnings),
        cmocka_unit_test(a_run_is_known_for_as_long_as_its_bytes_stay),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
