/* Rebuilding the catalog and the indexes, and living with what stock did to the directory. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "store/format/catalog.h"
#include "store/scan.h"
#include "unit/store/stand.h"

#define CATALOG "archive.catalog"
enum { RECORDINGS = 5, ENTRY = 192, FIRST_ENTRY = 32 };

struct archive {
    struct stand stand;
    struct lgn_catalog_entry entries[RECORDINGS];
};

/* Recording 2 is purged, and recording 3 is empty and has no files. */
static int set_up(void **state)
{
    static struct archive archive;
    archive = (struct archive){0};
    struct stand *stand = &archive.stand;
    stand_open(stand);
    for (int64_t id = 0; id < RECORDINGS; id++)
        stand_record(stand, id * 70016, id * 70016 + 200000);
    assert_ok(stand_change(stand, (struct lgn_change){.kind = LGN_CHANGE_PURGE, .id = 2}));
    assert_ok(stand_change(
        stand, (struct lgn_change){.kind = LGN_CHANGE_TRUNCATE, .id = 3, .position = 3 * 70016}));
    for (int64_t id = 0; id < RECORDINGS; id++)
        if (id != 2)
            archive.entries[id] = *lgn_store_find(stand->store, id);
    stand_close(stand);
    *state = &archive;
    return 0;
}

static void assert_is_as_it_was(struct archive *archive)
{
    struct stand *stand = &archive->stand;
    stand_assert_sound(stand);
    stand_open(stand);
    assert_int_equal(lgn_store_count(stand->store), RECORDINGS - 1);
    for (const struct lgn_catalog_entry *entry = NULL;
         (entry = lgn_store_at_or_after(stand->store, entry ? entry->id + 1 : 0));) {
        assert_memory_equal(entry, &archive->entries[entry->id], LGN_ENTRY_FIXED);
        assert_string_equal(entry->original_channel.bytes, "aeron:ipc?alias=ticks");
        stand_assert_holds(stand, entry->id, entry->start_position, entry->stop_position);
    }
    stand_close(stand);
}

static void assert_repairs(struct archive *archive, const char *words)
{
    struct stand *stand = &archive->stand;
    const struct stand_findings found = stand_verify(stand, false);
    assert_mentions(found.text, words);
    assert_int_equal(found.totals.repaired, 0);
    assert_string_equal(stand_verify(stand, false).text, found.text);
    const struct stand_findings repaired = stand_verify(stand, true);
    assert_int_equal(repaired.totals.repaired, repaired.totals.findings);
    assert_is_as_it_was(archive);
}

static void a_lost_catalog_is_rebuilt(void **state)
{
    struct stand *stand = *state;
    assert_ok(truncate(stand_path(stand, CATALOG), 0));
    assert_fails(stand_try_open(stand), -ENOENT, "verify --repair");
    assert_repairs(*state, "the index has a copy");
    assert_ok(remove(stand_path(stand, CATALOG)));
    assert_repairs(*state, "the file is missing");
}

static void a_cut_catalog_is_rebuilt_and_the_old_one_kept(void **state)
{
    struct stand *stand = *state;
    assert_ok(truncate(stand_path(stand, CATALOG), FIRST_ENTRY + ENTRY + 100));
    assert_fails(stand_try_open(stand), -EBADMSG, "verify --repair");
    assert_repairs(*state, "does not fit the file");
    assert_true(stand_has_file(stand, "longeron/set-aside/archive.catalog@0.1"));

    /* A cut between entries looks like an older catalog, which a start brings up to date. */
    assert_ok(truncate(stand_path(stand, CATALOG), FIRST_ENTRY + ENTRY));
    stand_overwrite(stand, CATALOG, 8, &(int64_t){1}, 8);
    assert_mentions(stand_verify(stand, false).text, "its entry is missing");
    stand_open(stand);
    assert_int_equal(lgn_store_next_id(stand->store), RECORDINGS);
    stand_close(stand);
    assert_is_as_it_was(*state);
    assert_true(stand_has_file(stand, "longeron/set-aside/archive.catalog@0.2"));
}

static void a_hole_in_the_catalog_is_not_taken_for_its_end(void **state)
{
    static const uint8_t zeros[ENTRY];
    stand_overwrite(*state, CATALOG, FIRST_ENTRY + ENTRY, zeros, sizeof zeros);
    assert_fails(stand_try_open(*state), -EBADMSG, "entries are missing");
    assert_repairs(*state, "entries are missing");
}

static void any_changed_byte_of_an_entry_is_put_right(void **state)
{
    ((struct stand *)*state)->was_longerons = true;
    for (int byte = 0; byte < 163; byte++) {
        if (byte >= 12 && byte < 32) /* Unused. */
            continue;
        stand_flip(*state, CATALOG, FIRST_ENTRY + ENTRY + byte,
                   byte == 0 ? 6 : byte % 8 * (byte != 4));
        assert_repairs(*state, CATALOG);
    }
}

static void an_entry_that_its_index_contradicts_does_not_load(void **state)
{
    struct archive *archive = *state;
    const int64_t at = FIRST_ENTRY + sizeof(struct lgn_entry_header) +
                       offsetof(struct lgn_catalog_entry, stop_position);
    stand_overwrite(*state, CATALOG, at, &archive->entries[0].start_position, sizeof(int64_t));
    assert_fails(stand_try_open(*state), -EBADMSG, "recording 0: its entry has changed");
    assert_repairs(*state, CATALOG);
}

static void with_neither_catalog_nor_index_the_segments_are_enough(void **state)
{
    struct archive *archive = *state;
    struct stand *stand = &archive->stand;
    assert_ok(remove(stand_path(stand, CATALOG)));
    assert_ok(lgn_remove_tree(stand_path(stand, "longeron")));
    assert_mentions(stand_verify(stand, true).text, "all but its channel");
    stand_assert_sound(stand);
    stand_open(stand);
    assert_int_equal(lgn_store_count(stand->store), 3);
    stand_assert_holds(stand, 4, archive->entries[4].start_position,
                       archive->entries[4].stop_position);
    assert_int_equal(lgn_store_find(stand->store, 4)->initial_term_id,
                     archive->entries[4].initial_term_id);
    stand_close(stand);
}

static void a_damaged_index_hinders_no_replay_and_is_rebuilt(void **state)
{
    struct archive *archive = *state;
    struct stand *stand = &archive->stand;
    const int64_t offsets[] = {16384 + 64 + 9, 20};
    for (size_t i = 0; i < LGN_COUNT_OF(offsets); i++) {
        stand_flip(stand, "longeron/0.index", offsets[i], 0);
        stand_open(stand);
        stand_assert_holds(stand, 0, 0, archive->entries[0].stop_position);
        stand_close(stand);
        assert_repairs(archive, "longeron/0.index");
    }
    stand_flip(stand, "0-0.rec", 24, 0);
    assert_mentions(stand_verify(stand, false).text, "header has changed");
}

static void rebuilding_an_index_does_not_pass_off_a_damaged_payload_as_good(void **state)
{
    struct stand *stand = *state;
    const int64_t stop = ((struct archive *)*state)->entries[0].stop_position;
    struct lgn_frame frame;
    int64_t payloads[3]; /* The first, one in the middle, and the last. */
    for (int64_t at = 0, seen = 0; at < stop; at += lgn_frame_extent(frame.length)) {
        const int64_t offset = at % STAND_SEGMENT;
        stand_peek(stand, stand_segment(0, at - offset), offset, &frame, sizeof frame);
        if (frame.type == LGN_FRAME_DATA && frame.length > LGN_FRAME_HEADER)
            payloads[seen++ == 0 ? 0 : at < stop / 2 ? 1 : 2] = at + LGN_FRAME_HEADER;
    }
    for (size_t i = 0; i < LGN_COUNT_OF(payloads); i++) {
        const int64_t offset = payloads[i] % STAND_SEGMENT;
        stand_flip(stand, stand_segment(0, payloads[i] - offset), offset, 0);
        assert_ok(remove(stand_path(stand, "longeron/0.index")));
        for (int repairs = 0; repairs < 3; repairs++)
            assert_mentions(stand_verify(stand, true).text, "fails its checksum");
        stand_open(stand);
        int64_t position = 0;
        assert_fails(stand_read(stand, 0, &position, stop), -EBADMSG, "fails its checksum");
        assert_int_equal(position, payloads[i] - LGN_FRAME_HEADER);
        stand_close(stand);
        stand_flip(stand, stand_segment(0, payloads[i] - offset), offset, 0);
        stand_assert_sound(stand);
    }
}

static void bytes_beyond_the_stop_are_set_aside(void **state)
{
    struct stand *stand = *state;
    stand_overwrite(stand, "0-131072.rec", STAND_SEGMENT - 5, "stale", 5);
    assert_ok(link(stand_path(stand, "1-65536.rec"), stand_path(stand, "0-262144.rec")));
    assert_repairs(*state, "beyond the stop position");
    assert_false(stand_has_file(stand, "0-262144.rec"));
    assert_true(stand_has_file(stand, "longeron/set-aside/0-262144.rec@0.1"));

    const int64_t offset = ((struct archive *)*state)->entries[0].stop_position - STAND_SEGMENT;
    char name[64];
    char found[6] = "";
    lgn_format(name, sizeof name, "longeron/set-aside/0-131072.rec@%d.1", (int)offset);
    stand_peek(stand, name, STAND_SEGMENT - 5 - offset, found, 5);
    assert_string_equal(found, "stale");
}

static void repair_needs_the_lock_and_verify_a_known_id(void **state)
{
    struct stand *stand = *state;
    struct lgn_verify_totals totals;
    struct lgn_verify_options options = {.directory = stand->config.directory, .id = 2};
    assert_fails(lgn_store_verify(&options, &totals), -ENOENT, "recording 2 is unknown");
    options.id = 1;
    assert_ok(lgn_store_verify(&options, &totals));
    assert_int_equal(totals.recordings, 1);
    stand_open(stand);
    options.repair = true;
    assert_fails(lgn_store_verify(&options, &totals), -EBUSY, "another Longeron");
    stand_close(stand);
    options.directory = test_memory_directory();
    assert_fails(lgn_store_verify(&options, &totals), -ENOENT, "not an archive directory");
}

/* Stock knows nothing of longeron/, so hiding that while we work does just what it would. */
static void open_as_stock(struct stand *stand)
{
    assert_ok(rename(stand_path(stand, "longeron"), stand_path(stand, "hidden")));
    stand_open(stand);
}

static void close_as_stock(struct stand *stand)
{
    stand_close(stand);
    assert_ok(lgn_remove_tree(stand_path(stand, "longeron")));
    assert_ok(rename(stand_path(stand, "hidden"), stand_path(stand, "longeron")));
}

static void an_index_that_stock_has_outdated_keeps_only_what_still_holds(void **state)
{
    struct stand *stand = *state;
    open_as_stock(stand);
    const int64_t first_ms = lgn_epoch_ms(stand->now);
    const int64_t cut = test_stream_skip(&stand->stream, STAND_TERM, 5);
    assert_ok(
        stand_change(stand, (struct lgn_change){.kind = LGN_CHANGE_TRUNCATE, .position = cut}));
    stand->stream.seed++;
    stand->now.epoch_ns += LGN_SECOND;
    struct lgn_writer *writer = stand_extend(stand, 0);
    stand_write(stand, writer, 300000);
    stand_stop(stand, writer);
    close_as_stock(stand);
    stand_assert_sound(stand);

    stand_open(stand);
    writer = stand_extend(stand, 0);
    stand_write(stand, writer, 400000);
    const int64_t stop = stand_stop(stand, writer);
    int64_t position = cut;
    assert_ok(stand_read(stand, 0, &position, stop));
    assert_int_equal(
        stand_seek_since(stand->store, lgn_store_find(stand->store, 0), stop, first_ms + 1),
        STAND_TERM);
    stand_close(stand);
    stand_assert_sound(stand);
}

static void a_checksum_that_stock_left_stale_is_not_damage(void **state)
{
    struct stand *stand = *state;
    const struct lgn_change changes[] = {
        {.kind = LGN_CHANGE_TRUNCATE, .position = STAND_SEGMENT + STAND_TERM},
        {.kind = LGN_CHANGE_DETACH, .position = STAND_SEGMENT},
        {.kind = LGN_CHANGE_UPDATE_CHANNEL,
         .entry.stripped_channel = lgn_span_of("aeron:ipc"),
         .entry.original_channel = lgn_span_of("aeron:ipc")},
        {.kind = LGN_CHANGE_TRUNCATE, .position = STAND_SEGMENT}};
    int32_t checksum = 0;
    stand_peek(stand, CATALOG, FIRST_ENTRY + 8, &checksum, sizeof checksum);
    for (size_t i = 0; i < LGN_COUNT_OF(changes); i++) {
        open_as_stock(stand);
        assert_ok(stand_change(stand, changes[i]));
        close_as_stock(stand);
        stand_overwrite(stand, CATALOG, FIRST_ENTRY + 8, &checksum, sizeof checksum);
        stand_assert_sound(stand);
    }
}

#define repair_test(test) cmocka_unit_test_setup(test, set_up)

int main(void)
{
    lgn_log_configure(LGN_LOG_ERROR, NULL, NULL);
    const struct CMUnitTest tests[] = {
        repair_test(a_lost_catalog_is_rebuilt),
        repair_test(a_cut_catalog_is_rebuilt_and_the_old_one_kept),
        repair_test(a_hole_in_the_catalog_is_not_taken_for_its_end),
        repair_test(any_changed_byte_of_an_entry_is_put_right),
        repair_test(an_entry_that_its_index_contradicts_does_not_load),
        repair_test(with_neither_catalog_nor_index_the_segments_are_enough),
        repair_test(a_damaged_index_hinders_no_replay_and_is_rebuilt),
        repair_test(rebuilding_an_index_does_not_pass_off_a_damaged_payload_as_good),
        repair_test(bytes_beyond_the_stop_are_set_aside),
        repair_test(a_checksum_that_stock_left_stale_is_not_damage),
        repair_test(repair_needs_the_lock_and_verify_a_known_id),
        repair_test(an_index_that_stock_has_outdated_keeps_only_what_still_holds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
