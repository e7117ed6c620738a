/* The gap log through a store on the fake disk: power cuts, a full disk, damage and upkeep. */
#include "base/text.h"
#include "sim/disk/fake_disk.h"
#include "store/copying.h"
#include "store/directory.h"
#include "store/format/checksum.h"
#include "store/gap_search.h"
#include "store/store_internal.h"
#include "store/view.h"
#include "unit/store/stand.h"
#include "wire/gap_text.h"

#define LOG LGN_GAP_LOG_NAME
enum { SEEDS = 40 };

static struct fake_disk *fake_of(const struct stand *stand)
{
    return LGN_CONTAINER_OF(stand->config.disk, struct fake_disk, disk);
}

static struct stand start_on(struct fake_disk *fake, int64_t epoch_s)
{
    struct stand stand = {.config.disk = &fake->disk, .now.epoch_ns = epoch_s * LGN_SECOND};
    stand_open(&stand);
    lgn_store_drain(stand.store);
    return stand;
}

static void finish(struct stand *stand)
{
    stand_close(stand);
    assert_int_equal(fake_disk_open_handles(fake_of(stand)), 0);
    fake_disk_free(fake_of(stand));
}

static void note(struct stand *stand, struct lgn_gap_event event)
{
    stand->now.epoch_ns += LGN_SECOND;
    event.epoch_ms = lgn_epoch_ms(stand->now);
    lgn_store_note(stand->store, &event);
}

static void look(struct stand *stand)
{
    lgn_store_drain(stand->store);
    (void)lgn_store_check_directory(stand->store);
    lgn_store_drain(stand->store);
}

static void note_ending(struct stand *stand, int64_t id, enum lgn_ending ending, int64_t position)
{
    note(stand, (struct lgn_gap_event){LGN_EVENT_ENDED, ending, .recording_id = id,
                                       .position = position, .other = position});
}

static int64_t record(struct stand *stand, enum lgn_ending ending)
{
    struct lgn_writer *writer = stand_begin(stand, 0);
    const int64_t id = stand->last.id;
    note(stand, (struct lgn_gap_event){LGN_EVENT_BEGAN, .recording_id = id});
    note_ending(stand, id, ending, stand_write(stand, writer, 1000));
    stand_stop(stand, writer);
    return id;
}

static void note_listener(struct stand *stand, enum lgn_gap_event_kind kind)
{
    const struct lgn_catalog_entry *entry = lgn_store_find(stand->store, 0);
    note(stand, (struct lgn_gap_event){kind, .stream_id = entry->stream_id,
                                       .channel = entry->stripped_channel});
}

static const char *gaps_of(struct stand *stand)
{
    static char text[512];
    struct lgn_gap_search search = {0};
    while (!lgn_store_search_gaps(stand->store, &search, 1))
        continue;
    assert_ok(lgn_gap_finder_conclude(&search.finder));
    text[0] = '\0';
    const struct lgn_gap *gap = NULL;
    LGN_LIST_EACH (gap, &search.finder.gaps)
        lgn_format(text + strlen(text), sizeof text - strlen(text), "%s%s %s", *text ? "; " : "",
                   gap->is_known ? "known" : "possible", lgn_gap_cause_name(gap->cause));
    lgn_gap_finder_free(&search.finder);
    return text;
}

static void assert_after_power_cuts(const struct stand *stand, const char *expected)
{
    for (int seed = 0; seed < SEEDS; seed++) {
        struct stand next = start_on(fake_disk_after_power_cut(fake_of(stand), seed), 9000);
        assert_string_equal(gaps_of(&next), expected);
        finish(&next);
    }
}

static void a_loss_is_durable_with_its_stop_and_a_whole_end_by_the_next_look(void **state)
{
    struct stand stand = start_on(fake_disk_new(1), 1000);
    record(&stand, LGN_ENDED_WHOLE);
    look(&stand);
    assert_after_power_cuts(&stand, "");
    const int64_t id = record(&stand, LGN_ENDED_DISK);
    assert_int_equal(lgn_store_ending(stand.store, id), LGN_ENDED_DISK);
    assert_after_power_cuts(&stand, "possible disk");
    finish(&stand);
}

static void keep_gap(void *kept, const struct lgn_gap *gap)
{
    *(struct lgn_gap *)kept = *gap;
}

static int count_gaps_in_files(const struct stand *stand, struct lgn_gap *last)
{
    struct lgn_store *view = NULL;
    assert_ok(lgn_store_open_view(&view,
                                  &(struct lgn_view_options){stand->config.directory, true, true}));
    const int count = lgn_store_list_gaps(view, true, NULL, keep_gap, last);
    lgn_store_close(view);
    return count;
}

static void the_files_show_a_crash_s_gap_before_the_catalog_has_its_stop(void **state)
{
    struct stand stand = {0};
    stand_open(&stand);
    struct lgn_writer *writer = stand_begin(&stand, 0);
    const int64_t stop = stand_write(&stand, writer, 1000);
    stand_abandon(&stand, writer);
    stand_close(&stand);

    stand.now.epoch_ns += 60 * LGN_SECOND;
    stand_open(&stand);
    struct lgn_gap gap = {0};
    assert_int_equal(count_gaps_in_files(&stand, &gap), 1);
    assert_int_equal(gap.cause, LGN_GAP_NO_END);
    assert_int_equal(gap.from_position, stop);
    assert_int_equal(gap.until_epoch_ms, lgn_epoch_ms(stand.now));

    writer = stand_extend(&stand, 0);
    lgn_store_drain(stand.store);
    assert_int_equal(count_gaps_in_files(&stand, &gap), 0);
    stand_stop(&stand, writer);
    stand_close(&stand);
}

static void what_a_copy_puts_in_place_of_a_truncated_tail_is_not_yet_replicated(void **state)
{
    struct stand stand = start_on(fake_disk_new(1), 1000);
    const int64_t id = record(&stand, LGN_ENDED_WHOLE);
    lgn_store_raise_replicated(stand.store, id, lgn_store_find(stand.store, id)->stop_position);
    assert_ok(stand_change(&stand, (struct lgn_change){.kind = LGN_CHANGE_TRUNCATE, .id = id}));
    assert_ok(stand_change(&stand, (struct lgn_change){.kind = LGN_CHANGE_EXTEND,
                                                       .id = id,
                                                       .entry = *lgn_store_find(stand.store, id),
                                                       .is_repeated = true}));
    struct lgn_writer *writer = stand.last.writer;
    assert_int_equal(lgn_store_replicated(stand.store, lgn_store_find(stand.store, id)), 0);
    assert_ok(stand_change(&stand, (struct lgn_change){.kind = LGN_CHANGE_STOP, .writer = writer}));
    finish(&stand);
}

static void a_torn_tail_is_no_damage_and_claims_nothing(void **state)
{
    struct stand stand = start_on(fake_disk_new(1), 1000);
    for (int i = 0; i < 12; i++)
        record(&stand, LGN_ENDED_WHOLE);
    int torn = 0;
    for (int seed = 0; seed < SEEDS; seed++) {
        struct stand next = start_on(fake_disk_after_power_cut(fake_of(&stand), seed), 9000);
        const bool has_end = lgn_store_ending(next.store, 11) != 0;
        torn += !has_end;
        for (int start = 0; start < 2; start++) {
            assert_string_equal(gaps_of(&next), has_end ? "" : "possible unknown");
            stand_close(&next);
            stand_open(&next);
        }
        finish(&next);
    }
    assert_in_range(torn, 1, SEEDS - 1);
    finish(&stand);
}

static void a_full_disk_takes_events_and_what_it_refuses_is_written_later(void **state)
{
    struct stand stand = start_on(fake_disk_new(1), 1000);
    record(&stand, LGN_ENDED_WHOLE);
    fake_of(&stand)->is_full = true;
    for (int i = 0; i < 400; i++)
        note_ending(&stand, 0, LGN_ENDED_DISK, lgn_store_find(stand.store, 0)->stop_position);
    lgn_store_drain(stand.store);
    assert_after_power_cuts(&stand, "possible disk");

    for (int i = 0; i < 800; i++)
        note_ending(&stand, 0, LGN_ENDED_SHUTDOWN, lgn_store_find(stand.store, 0)->stop_position);
    note_listener(&stand, LGN_EVENT_NOT_LISTENING);
    look(&stand);
    assert_true(stand.store->gaps.is_failing);
    fake_of(&stand)->is_full = false;
    look(&stand);
    assert_after_power_cuts(&stand, "possible no-end; possible not-listening");
    finish(&stand);
}

static void damage_to_any_record_is_reported_for_good(void **state)
{
    struct stand stand = start_on(fake_disk_new(1), 1000);
    record(&stand, LGN_ENDED_WHOLE);
    note_listener(&stand, LGN_EVENT_LISTENING);
    note_listener(&stand, LGN_EVENT_REMOVED);
    lgn_store_drain(stand.store);
    const int64_t count = stand.store->gaps.log.count;
    stand_close(&stand);
    for (int64_t i = 0; i < 2 * count; i++) {
        struct stand next = {.config.disk = &fake_disk_after_kill(fake_of(&stand), 1)->disk};
        static const uint8_t zeros[LGN_GAP_RECORD];
        if (i < count)
            fake_disk_flip(fake_of(&next), LOG, i * LGN_GAP_RECORD + 20);
        else
            fake_inode_write(fake_disk_inode(fake_of(&next), LOG), (i - count) * LGN_GAP_RECORD,
                             zeros, sizeof zeros);
        assert_non_null(strstr(stand_verify(&next, false).text, LOG));
        for (int start = 0; start < 2; start++) {
            next = start_on(fake_of(&next), 9000);
            assert_non_null(strstr(gaps_of(&next), "possible damage"));
            stand_close(&next);
        }
        assert_non_null(fake_disk_inode(fake_of(&next), LGN_SET_ASIDE_DIRECTORY "/gaps@0.1"));
        stand_assert_sound(&next);
        fake_disk_free(fake_of(&next));
    }
    fake_disk_free(fake_of(&stand));
}

static void a_missing_log_is_a_gap_unless_a_running_store_has_made_it_again(void **state)
{
    struct stand stand = start_on(fake_disk_new(1), 1000);
    fake_disk_remove(fake_of(&stand), LOG);
    record(&stand, LGN_ENDED_DISK);
    look(&stand);
    assert_after_power_cuts(&stand, "possible disk");
    stand_close(&stand);
    fake_disk_remove(fake_of(&stand), LOG);
    assert_non_null(strstr(stand_verify(&stand, false).text, "missing"));
    stand = start_on(fake_of(&stand), 9000);
    assert_after_power_cuts(&stand, "possible damage");
    finish(&stand);
}

static void a_later_version_is_refused(void **state)
{
    struct stand stand = start_on(fake_disk_new(1), 1000);
    stand_close(&stand);
    uint8_t header[LGN_GAP_RECORD];
    struct fake_inode *inode = fake_disk_inode(fake_of(&stand), LOG);
    fake_inode_read(inode, 0, header, sizeof header);
    header[4] = 2;
    lgn_record_stamp(header, sizeof header);
    fake_inode_write(inode, 0, header, sizeof header);
    assert_int_equal(stand_try_open(&stand), -EPROTO);
    assert_non_null(strstr(lgn_errmsg(), "a later release"));
    finish(&stand);
}

static void heal_after_a_restart_at(int64_t epoch_s)
{
    struct stand stand = start_on(fake_disk_new(1), 1000);
    struct lgn_writer *writer = stand_begin(&stand, 0);
    note_listener(&stand, LGN_EVENT_LISTENING);
    lgn_store_drain(stand.store);
    stand_write(&stand, writer, 1000);
    struct stand next = start_on(fake_disk_after_kill(fake_of(&stand), 1), epoch_s);
    stand_abandon(&stand, writer);
    finish(&stand);

    assert_int_equal(lgn_store_ending(next.store, 0), LGN_ENDED_CRASH);
    note_listener(&next, LGN_EVENT_LISTENING);
    assert_string_equal(gaps_of(&next), "possible not-listening; possible no-end");
    writer = stand_extend(&next, 0);
    note(&next, (struct lgn_gap_event){LGN_EVENT_CONTINUED, .recording_id = 0});
    assert_string_equal(gaps_of(&next), "");
    note_ending(&next, 0, LGN_ENDED_WHOLE, stand_write(&next, writer, 2000));
    stand_stop(&next, writer);
    note_listener(&next, LGN_EVENT_REMOVED);
    lgn_store_drain(next.store);
    assert_after_power_cuts(&next, "");
    finish(&next);
}

static void a_later_recording_heals_no_outage_though_the_clock_went_back(void **state)
{
    struct stand stand = start_on(fake_disk_new(1), 1000);
    record(&stand, LGN_ENDED_WHOLE);
    note_listener(&stand, LGN_EVENT_NOT_LISTENING);
    note_listener(&stand, LGN_EVENT_LISTENING);
    note_listener(&stand, LGN_EVENT_REMOVED);
    lgn_store_drain(stand.store);
    struct stand next = start_on(fake_disk_after_kill(fake_of(&stand), 1), 500);
    finish(&stand);

    record(&next, LGN_ENDED_WHOLE);
    assert_string_equal(gaps_of(&next), "possible not-listening");
    finish(&next);
}

static void an_outage_is_healed_by_a_recording_that_goes_on(void **state)
{
    heal_after_a_restart_at(9000);
    heal_after_a_restart_at(500);
}

static void the_log_drops_what_is_purged_and_keeps_the_rest(void **state)
{
    struct stand stand = {0};
    stand_open(&stand);
    record(&stand, LGN_ENDED_WHOLE);
    const int64_t purged = record(&stand, LGN_ENDED_WHOLE);
    record(&stand, LGN_ENDED_DISK);
    note(&stand, (struct lgn_gap_event){LGN_EVENT_PADDED, .position = 64, .other = 128});
    note_listener(&stand, LGN_EVENT_NOT_LISTENING);
    note_listener(&stand, LGN_EVENT_LISTENING);
    for (int64_t i = 0; i < 5000; i++)
        note(&stand, (struct lgn_gap_event){LGN_EVENT_PADDED, .recording_id = purged,
                                            .position = 64 * i, .other = 64 * i + 32});
    assert_ok(stand_change(&stand, (struct lgn_change){LGN_CHANGE_PURGE, .id = purged}));
    for (int i = 0; i < 10000; i++)
        note_ending(&stand, 0, LGN_ENDED_ASKED, lgn_store_find(stand.store, 0)->stop_position);
    for (int i = 0; i < 12; i++)
        look(&stand);
    assert_in_range(stand.store->gaps.log.count, 1, 20);
    note_listener(&stand, LGN_EVENT_REMOVED);
    stand_close(&stand);
    stand_open(&stand);
    assert_string_equal(gaps_of(&stand), "possible disk; known unreliable; possible not-listening");
    stand_close(&stand);
}

static void apply(void *history, const struct lgn_gap_event *event)
{
    assert_ok(lgn_gap_history_apply(history, event));
}

static void endless_padding_takes_bounded_room_and_hides_none(void **state)
{
    enum { COUNT = 3 * LGN_PADDED_RANGES_MAX };
    struct lgn_gap_history history = {0}, rewritten = {0};
    for (int64_t i = 1; i <= COUNT; i++)
        apply(&history, &(struct lgn_gap_event){LGN_EVENT_PADDED, .epoch_ms = i, .position = i * 64,
                                                .other = i * 64 + 32});
    lgn_gap_history_each(&history, apply, &rewritten);
    const struct lgn_padded *padded = lgn_map_get(&rewritten.padded, 0);
    assert_int_equal(padded->ranges.count, LGN_PADDED_RANGES_MAX);
    const struct lgn_gap_range *first = padded->ranges.items[0];
    assert_int_equal(padded->first_ms, 1);
    assert_int_equal(first->from, 64);
    assert_int_equal(first->to, (COUNT - LGN_PADDED_RANGES_MAX + 1) * 64 + 32);
    lgn_gap_history_free(&history);
    lgn_gap_history_free(&rewritten);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_loss_is_durable_with_its_stop_and_a_whole_end_by_the_next_look),
        cmocka_unit_test(the_files_show_a_crash_s_gap_before_the_catalog_has_its_stop),
        cmocka_unit_test(what_a_copy_puts_in_place_of_a_truncated_tail_is_not_yet_replicated),
        cmocka_unit_test(a_torn_tail_is_no_damage_and_claims_nothing),
        cmocka_unit_test(a_full_disk_takes_events_and_what_it_refuses_is_written_later),
        cmocka_unit_test(damage_to_any_record_is_reported_for_good),
        cmocka_unit_test(a_missing_log_is_a_gap_unless_a_running_store_has_made_it_again),
        cmocka_unit_test(a_later_version_is_refused),
        cmocka_unit_test(a_later_recording_heals_no_outage_though_the_clock_went_back),
        cmocka_unit_test(an_outage_is_healed_by_a_recording_that_goes_on),
        cmocka_unit_test(endless_padding_takes_bounded_room_and_hides_none),
        cmocka_unit_test(the_log_drops_what_is_purged_and_keeps_the_rest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
