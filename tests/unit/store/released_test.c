/* Directories of version 1, as tests/released/README.md describes them, and of later versions. */
#include <stdlib.h>

#include "base/log.h"
#include "base/text.h"
#include "sim/disk/fake_disk.h"
#include "store/index/index.h"
#include "store/scan.h"
#include "unit/store/stand.h"

#define FIRST_MS INT64_C(1700000000000)
enum { MIGRATED = 1, MIGRATED_STOP = 4 * STAND_TERM };

static struct stand stand_on(const char *directory, struct lgn_disk *disk)
{
    return (struct stand){
        .config = {.directory = directory, .disk = disk},
        .now = {LGN_SECOND, (FIRST_MS + 60000) * LGN_MS},
        .stream = {
            .seed = 1, .max_payload = 200, .entry = test_stream_entry(0), .is_sparse = true}};
}

static struct stand unpack(void)
{
    const char *directory = test_memory_directory();
    stand_shell("tar -xzf '%s/version-1.tar.gz' -C '%s' --strip-components=1 store", RELEASED_DIR,
                directory);
    return stand_on(directory, NULL);
}

static int version_of(const struct stand *stand, const char *name)
{
    int32_t version = 0;
    stand_peek(stand, name, 4, &version, sizeof version);
    return version;
}

/* Each term of the migrated recording keeps its second, and the sums of its headers. */
static void assert_times_are_kept(struct lgn_disk *disk, const struct lgn_catalog_entry *entry)
{
    struct lgn_index index;
    assert_ok(lgn_index_open(&index, disk, entry, 0));
    for (int64_t term = 0; term < 4; term++) {
        int64_t slot = 0;
        struct lgn_block block;
        assert_ok(lgn_index_seek(&index, term * STAND_TERM, &slot));
        assert_int_equal(lgn_index_get(&index, slot, &block), 1);
        assert_int_equal(block.position, term * STAND_TERM);
        assert_int_equal(block.time.time_ns, (FIRST_MS + 1000 * (term + 1)) * LGN_MS);
        assert_int_equal(block.flags, LGN_BLOCK_MILLISECONDS);
    }
    lgn_index_close(&index);
}

static void assert_opens_whole(struct stand *stand)
{
    stand_open(stand);
    const struct lgn_catalog_entry *entry = lgn_store_find(stand->store, MIGRATED);
    assert_true(entry->stop_position >= MIGRATED_STOP);
    stand_assert_holds(stand, MIGRATED, 0, entry->stop_position);
    stand_assert_holds(stand, 2, 0, 320);
    stand_assert_holds(stand, 3, 0, 608);
    assert_times_are_kept(stand_disk(stand), lgn_store_find(stand->store, MIGRATED));
}

static void the_intent_is_finished_and_the_journal_restored(void **state)
{
    struct stand stand = unpack();
    static const uint8_t zeros[608];
    stand_overwrite(&stand, "3-0.rec", 0, zeros, sizeof zeros);
    assert_opens_whole(&stand);
    assert_int_equal(stand_seek_since(stand.store, lgn_store_find(stand.store, MIGRATED),
                                      MIGRATED_STOP, FIRST_MS + 2000),
                     STAND_TERM);
    stand_close(&stand);
    stand_assert_sound(&stand);

    /* The block that the intent carried covers the headers that are left. */
    stand_flip(&stand, "2-0.rec", offsetof(struct lgn_frame, reserved_value), 0);
    assert_mentions(stand_verify(&stand, false).text, "2-0.rec 0: a frame's header has changed");
}

static void reading_changes_nothing(void **state)
{
    struct stand stand = unpack();
    assert_int_equal(stand_verify(&stand, false).totals.bytes, MIGRATED_STOP + 320 + 608);
    stand_shell("diff -r '%s' '%s'", stand.config.directory, unpack().config.directory);
}

static void an_index_is_upgraded_when_it_has_to_grow(void **state)
{
    struct stand stand = unpack();
    stand_open(&stand);
    assert_int_equal(version_of(&stand, "longeron/1.index"), 1);
    struct lgn_writer *writer = stand_extend(&stand, MIGRATED);
    stand_write(&stand, writer, MIGRATED_STOP + 1);
    stand_stop(&stand, writer);
    stand_close(&stand);

    assert_int_equal(version_of(&stand, "longeron/1.index"), LGN_INDEX_VERSION);
    assert_false(stand_has_file(&stand, "longeron/1.earlier"));
    assert_opens_whole(&stand);
    stand_close(&stand);
    stand_assert_sound(&stand);
}

static void blocks_of_version_1_move_with_their_segments(void **state)
{
    struct stand stand = unpack();
    stand_open(&stand);
    const int64_t id = stand_record(&stand, MIGRATED_STOP, MIGRATED_STOP + 1);
    assert_ok(stand_change(
        &stand,
        (struct lgn_change){.kind = LGN_CHANGE_MIGRATE, .id = MIGRATED, .destination_id = id}));
    assert_times_are_kept(stand_disk(&stand), lgn_store_find(stand.store, id));
    stand_close(&stand);
    stand_assert_sound(&stand);
}

/* ---- On a simulated disk ---- */

static struct fake_disk *unpack_to_fake(void)
{
    static const char *const names[] = {
        "archive.catalog",  "1-0.rec",           "1-131072.rec",     "1-262144.rec",
        "2-0.rec",          "2-131072.rec",      "3-0.rec",          "longeron/0.index",
        "longeron/1.index", "longeron/2.index",  "longeron/3.index", "longeron/1.earlier",
        "longeron/journal", "longeron/intent-0", "longeron/intent-1"};
    struct lgn_disk *real = NULL;
    struct fake_disk *fake = fake_disk_new(1);
    assert_ok(lgn_real_disk_open(&real, unpack().config.directory, 0));
    assert_ok(lgn_disk_make_directory(&fake->disk, "longeron"));
    for (size_t i = 0; i < LGN_COUNT_OF(names); i++) {
        uint8_t *bytes = NULL;
        struct lgn_file file;
        const int64_t length = lgn_file_read_all(real, names[i], &bytes);
        assert_ok(lgn_file_open(&file, &fake->disk, names[i], LGN_DISK_CREATE));
        assert_ok(lgn_file_write(&file, bytes, length, 0));
        assert_ok(lgn_file_sync(&file, LGN_FOR_SEGMENT));
        lgn_file_close(&file);
        free(bytes);
    }
    assert_ok(lgn_disk_sync_directory(&fake->disk, ".", LGN_FOR_SEGMENT_NAME));
    assert_ok(lgn_disk_sync_directory(&fake->disk, "longeron", LGN_FOR_SEGMENT_NAME));
    lgn_real_disk_close(real);
    return fake;
}

static uint64_t crashes;

static void crash_here(void *original)
{
    for (int i = 0; i < 4; i++) {
        struct fake_disk *fake = i == 0 ? fake_disk_after_kill(original, ++crashes)
                                        : fake_disk_after_power_cut(original, ++crashes);
        fake->at_io_point = NULL;
        struct stand stand = stand_on(NULL, &fake->disk);
        assert_opens_whole(&stand);
        stand_close(&stand);
        stand_assert_sound(&stand);
        fake_disk_free(fake);
    }
}

static void a_crash_at_any_point_of_the_first_start_or_an_upgrade_loses_nothing(void **state)
{
    struct fake_disk *fake = unpack_to_fake();
    fake->at_io_point = crash_here;
    fake->context = fake;
    struct stand stand = stand_on(NULL, &fake->disk);
    stand_open(&stand);
    stand_stop(&stand, stand_extend(&stand, MIGRATED));
    stand_close(&stand);
    assert_true(crashes > 100);
    fake_disk_free(fake);
}

static void a_full_disk_only_puts_the_upgrade_off(void **state)
{
    struct fake_disk *fake = unpack_to_fake();
    struct stand stand = stand_on(NULL, &fake->disk);
    fake->is_full = true;
    assert_opens_whole(&stand);
    assert_int_equal(stand_change(&stand, (struct lgn_change){.kind = LGN_CHANGE_EXTEND,
                                                              .id = MIGRATED,
                                                              .position = MIGRATED_STOP,
                                                              .entry = stand.stream.entry}),
                     -ENOSPC);
    fake->is_full = false;
    stand_stop(&stand, stand_extend(&stand, MIGRATED));
    stand_close(&stand);
    assert_opens_whole(&stand);
    stand_close(&stand);
    fake_disk_free(fake);
}

/* ---- Later versions ---- */

static void an_index_of_a_later_version_is_refused_and_kept(void **state)
{
    struct stand stand = {0};
    stand_open(&stand);
    stand_record(&stand, 0, 1000);
    const int64_t stop = stand.last.position;
    const int32_t crc_and_version[] = {12345, LGN_INDEX_VERSION + 1};
    stand_overwrite(&stand, "longeron/0.index", 0, crc_and_version, sizeof crc_and_version);

    assert_fails(stand_read(&stand, 0, &(int64_t){0}, stop), -EPROTONOSUPPORT, "a later Longeron");
    assert_fails(stand_change(&stand, (struct lgn_change){.kind = LGN_CHANGE_EXTEND,
                                                          .position = stop,
                                                          .entry = stand.stream.entry}),
                 -EIO, "a later Longeron");
    stand_close(&stand);
    const struct lgn_verify_options repair = {
        .directory = stand.config.directory, .id = -1, .repair = true};
    assert_fails(lgn_store_verify(&repair, &(struct lgn_verify_totals){0}), -EPROTONOSUPPORT,
                 "a later Longeron");
    assert_int_equal(version_of(&stand, "longeron/0.index"), LGN_INDEX_VERSION + 1);
}

static void a_bit_that_flips_in_the_version_is_only_damage(void **state)
{
    struct stand stand = {0};
    stand_open(&stand);
    stand_record(&stand, 0, 1000);
    stand_close(&stand);
    stand_flip(&stand, "longeron/0.index", 4, 2);
    assert_mentions(stand_verify(&stand, true).text, "its summary is damaged");
    stand_assert_sound(&stand);
}

int main(void)
{
    lgn_log_configure(LGN_LOG_ERROR, NULL, NULL);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_intent_is_finished_and_the_journal_restored),
        cmocka_unit_test(reading_changes_nothing),
        cmocka_unit_test(an_index_is_upgraded_when_it_has_to_grow),
        cmocka_unit_test(blocks_of_version_1_move_with_their_segments),
        cmocka_unit_test(a_crash_at_any_point_of_the_first_start_or_an_upgrade_loses_nothing),
        cmocka_unit_test(a_full_disk_only_puts_the_upgrade_off),
        cmocka_unit_test(an_index_of_a_later_version_is_refused_and_kept),
        cmocka_unit_test(a_bit_that_flips_in_the_version_is_only_damage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
