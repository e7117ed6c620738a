/* Extents, the tier file, the cache, the listing, and what compression costs at worst. */
#include <stdlib.h>

#include "base/random.h"
#include "sim/disk/fake_disk.h"
#include "store/format/checksum.h"
#include "store/segments/compress.h"
#include "store/segments/list.h"
#include "unit/store/stand.h"

#define LENGTH INT64_C(65536)

static struct lgn_extent extent_of(int64_t id, int64_t first, int64_t end, uint64_t series)
{
    return (struct lgn_extent){id, first * LENGTH, end * LENGTH, series, id, first, end, LENGTH, 0};
}

/* ---- Extents ---- */

enum { IDS = 3, BASES = 24 };

static void assert_extents_are(const struct lgn_extents *extents, uint64_t series[IDS][BASES])
{
    size_t runs = 0;
    for (int64_t id = 0; id < IDS; id++)
        for (int64_t i = 0; i < BASES; i++) {
            const struct lgn_extent *found = lgn_extents_find(extents, id, i * LENGTH);
            assert_int_equal(found ? found->series : 0, series[id][i]);
            assert_null(lgn_extents_find(extents, id, i * LENGTH + 32));
            assert_true(!found || found->first_slot == LGN_SLOT_UNKNOWN ||
                        found->first_slot == found->from / LENGTH);
            assert_true(!found || found->end_slot == LGN_SLOT_UNKNOWN ||
                        found->end_slot == found->to / LENGTH);
            runs += series[id][i] && (i == 0 || series[id][i - 1] != series[id][i]);
        }
    assert_int_equal(extents->count, runs);
}

static void extents_hold_what_was_added_and_not_cut_in_the_fewest_runs(void **state)
{
    struct lgn_random dice = {1};
    struct lgn_extents extents = {0};
    uint64_t series[IDS][BASES] = {0};
    for (int round = 0; round < 2000; round++) {
        const int64_t id = lgn_random_below(&dice, IDS), first = lgn_random_below(&dice, BASES);
        const int64_t end = first + lgn_random_below(&dice, lgn_min(BASES - first, 6) + 1);
        const struct lgn_extent added = extent_of(id, first, end, lgn_random_below(&dice, 3));
        struct lgn_extents taken = {0};
        assert_ok(lgn_extents_cut(&extents, id, added.from - 32, added.to - 32, &taken));
        for (int64_t i = first; i < end; i++) {
            const struct lgn_extent *found = lgn_extents_find(&taken, id, i * LENGTH);
            assert_int_equal(found ? found->series : 0, series[id][i]);
            series[id][i] = added.series;
        }
        if (added.series)
            assert_ok(lgn_extents_add(&extents, &added));
        assert_extents_are(&extents, series);
        lgn_extents_free(&taken);
    }
    lgn_extents_free(&extents);
}

static void only_a_segments_own_key_is_taken_for_one(void **state)
{
    struct lgn_extent extent = extent_of(7, 2, 3, 0xAB), found;
    assert_string_equal(lgn_extent_key(&extent, extent.from).text,
                        "segments/7-00000000000000ab/131072.recz");
    assert_true(lgn_extent_of_key(&found, lgn_extent_key(&extent, extent.from).text));
    assert_true(found.key_id == 7 && found.series == 0xAB && found.from == 131072);
    assert_false(lgn_extent_of_key(&found, "segments/7-00000000000000ab/131072.recz.bak"));
    assert_false(lgn_extent_of_key(&found, "segments/7-ab/131072.recz"));
    assert_false(lgn_extent_of_key(&found, "segments/7-00000000000000ab/.recz"));
    assert_false(lgn_extent_of_key(&found, "catalog/7ffffffffffffffe"));
}

/* ---- The tier file ---- */

static void save(struct fake_disk *fake, int64_t sequence)
{
    struct lgn_tier_table table = {.sequence = sequence, .url = "s3://example"};
    for (int64_t id = 0; id < 20; id++) {
        const struct lgn_extent extent = extent_of(id, 0, sequence, 1);
        assert_ok(lgn_extents_add(&table.uploaded, &extent));
    }
    assert_ok(lgn_tier_table_save(&table, &fake->disk));
    lgn_tier_table_free(&table);
}

/* Returns its sequence, or a failure. */
static int64_t load(struct fake_disk *fake)
{
    struct lgn_tier_table table = {0};
    const int rc = lgn_tier_table_load(&table, &fake->disk);
    const int64_t sequence = table.sequence;
    assert_true(rc < 0 || lgn_extents_find(&table.uploaded, 19, (sequence - 1) * LENGTH));
    lgn_tier_table_free(&table);
    return rc < 0 ? rc : sequence;
}

static struct fake_disk *disk_with_table(void)
{
    struct fake_disk *fake = fake_disk_new(1);
    assert_ok(lgn_disk_make_directory(&fake->disk, LGN_OWN_DIRECTORY));
    assert_ok(lgn_disk_sync_directory(&fake->disk, ".", LGN_FOR_OTHER_FORM));
    save(fake, 1);
    return fake;
}

static void either_copy_of_the_table_is_enough(void **state)
{
    struct fake_disk *fake = disk_with_table();
    fake_disk_flip(fake, LGN_TIER_NAME, 1100);
    assert_int_equal(load(fake), 1);
    save(fake, 2);
    fake_disk_flip(fake, LGN_TIER_NAME ".copy", 1100);
    assert_int_equal(load(fake), 2);
    fake_disk_flip(fake, LGN_TIER_NAME, 40);
    assert_fails(load(fake), -EBADMSG, "makes them anew from the bucket");
    fake_disk_free(fake);
}

static void cut_power_here(void *fake)
{
    for (uint64_t seed = 0; seed < 24; seed++) {
        struct fake_disk *after = fake_disk_after_power_cut(fake, seed);
        assert_in_range(load(after), 1, 3);
        fake_disk_free(after);
    }
}

static void kill_here(void *fake)
{
    struct fake_disk *after = fake_disk_after_kill(fake, 1);
    after->at_io_point = cut_power_here;
    after->context = after;
    save(after, 3);
    fake_disk_free(after);
}

static void a_kill_in_one_save_and_a_power_cut_in_the_next_leave_a_table(void **state)
{
    struct fake_disk *fake = disk_with_table();
    fake->at_io_point = kill_here;
    fake->context = fake;
    save(fake, 2);
    fake_disk_free(fake);
}

static void assert_start_makes_it_durable(void *fake)
{
    struct fake_disk *after = fake_disk_after_kill(fake, 1);
    struct stand stand = {.config.disk = &after->disk};
    stand_open(&stand);
    for (uint64_t seed = 0; seed < 8; seed++) {
        struct fake_disk *later = fake_disk_after_power_cut(after, seed);
        assert_int_equal(load(later), load(after));
        fake_disk_free(later);
    }
    stand_close(&stand);
    fake_disk_free(after);
}

static void the_table_that_a_start_finds_outlasts_a_power_cut(void **state)
{
    struct fake_disk *fake = fake_disk_new(1);
    struct stand stand = {.config.disk = &fake->disk};
    stand_open(&stand);
    for (int i = 0; i < 20; i++)
        stand_record(&stand, 0, 0);
    stand_close(&stand);
    save(fake, 1);
    fake->at_io_point = assert_start_makes_it_durable;
    fake->context = fake;
    save(fake, 2);
    fake_disk_free(fake);
}

/* ---- The cache ---- */

static struct lgn_list buffers;
static int requests;

static int64_t get_offset(struct lgn_objects *objects, const char *key, void *bytes, int64_t length,
                          int64_t offset)
{
    lgn_list_remove(&buffers, bytes);
    lgn_list_push(&buffers, bytes);
    requests++;
    lgn_put_i64(bytes, offset);
    return length;
}

static void the_cache_keeps_96_pages_and_drops_the_least_used(void **state)
{
    struct lgn_object_cache *cache = lgn_object_cache_new(&(struct lgn_objects){.get = get_offset});
    const struct lgn_extent extent = extent_of(0, 0, 1, 1);
    int64_t word = -1;
    assert_int_equal(lgn_object_cache_read(cache, &extent, 0, &word, 8, 0, false), -EAGAIN);
    for (int64_t page = 0; page < 300; page++) {
        const int64_t offset = 128 * LGN_KIB + page * LGN_MIB;
        assert_int_equal(lgn_object_cache_read(cache, &extent, 0, &word, 8, 0, page == 0), 8);
        assert_int_equal(lgn_object_cache_read(cache, &extent, 0, &word, 8, offset, true), 8);
        assert_int_equal(word, offset);
    }
    assert_int_equal(requests, 301);
    assert_int_equal(buffers.count, 96);
    assert_int_equal(lgn_object_cache_read(cache, &extent, 0, &word, 8, LGN_MIB, false), -EAGAIN);
    lgn_object_cache_forget(cache, &extent, 0);
    assert_int_equal(lgn_object_cache_read(cache, &extent, 0, &word, 8, 0, false), -EAGAIN);
    lgn_object_cache_free(cache);
    lgn_list_free(&buffers);
}

/* ---- The listing ---- */

static void the_listing_has_each_segment_once_in_the_form_that_counts(void **state)
{
    static const char *const names[] = {"0-65536.rec",  "0-65536.recz",         "0-196608.recz",
                                        "1-0.rec.del",  "1-65536.recz.partial", "1-0.rec",
                                        "1-0.recz.bak", "0-65536000000.recz"};
    struct fake_disk *fake = fake_disk_new(1);
    for (size_t i = 0; i < LGN_COUNT_OF(names); i++) {
        struct lgn_file file;
        assert_ok(lgn_file_open(&file, &fake->disk, names[i], LGN_DISK_CREATE));
        lgn_file_close(&file);
    }
    assert_ok(lgn_registry_attach(&fake->disk, &(struct lgn_objects_options){0}));
    const struct lgn_extent million = extent_of(0, 0, 1000000, 1);
    assert_ok(lgn_registry_add(&fake->disk, &million));

    struct lgn_segment_list list = {0};
    assert_ok(lgn_segment_list_make(&list, &fake->disk));
    const int64_t expected[][6] = {
        /* Id, first, last, form, uploaded, leftover. */
        {0, 0, 0, LGN_FORM_REMOTE, 1, 0},      {0, 1, 1, LGN_FORM_PLAIN, 1, 0},
        {0, 2, 2, LGN_FORM_REMOTE, 1, 0},      {0, 3, 3, LGN_FORM_COMPRESSED, 1, 0},
        {0, 4, 999999, LGN_FORM_REMOTE, 1, 0}, {0, 1000000, 1000000, LGN_FORM_COMPRESSED, 0, 0},
        {1, 0, 0, LGN_FORM_PLAIN, 0, 1},       {1, 0, 0, LGN_FORM_PLAIN, 0, 0}};
    assert_int_equal(list.count, LGN_COUNT_OF(expected));
    for (size_t i = 0; i < list.count; i++) {
        const struct lgn_listed_segment *item = &list.items[i];
        const int64_t found[] = {item->id,   item->base / LENGTH, item->last / LENGTH,
                                 item->form, item->is_uploaded,   item->is_leftover};
        assert_memory_equal(found, expected[i], sizeof found);
    }
    assert_true(list.has_partial_files && list.has_other_forms);
    lgn_segment_list_free(&list);
    lgn_registry_detach(&fake->disk);
    fake_disk_free(fake);
}

/* ---- Compression ---- */

static void what_does_not_compress_grows_by_under_1_percent(void **state)
{
    struct stand stand = {.config.compresses = true};
    struct lgn_random dice = {1};
    stand_open(&stand);
    struct lgn_disk *disk = stand_disk(&stand);
    for (int32_t length = LENGTH; length <= LGN_MIB; length *= 16) {
        struct lgn_catalog_entry entry = test_stream_entry(0);
        entry.id = entry.segment_length = length;
        uint64_t *words = malloc(length);
        for (size_t i = 0; i < length / sizeof *words; i++)
            words[i] = lgn_random_next(&dice);
        struct lgn_file file;
        assert_ok(lgn_file_open(&file, disk, stand_segment(entry.id, 0), LGN_DISK_CREATE));
        assert_ok(lgn_file_write(&file, words, length, 0));
        lgn_file_close(&file);
        free(words);

        struct lgn_segment_claim claim;
        struct lgn_compression compression = {.entry = &entry, .claim = &claim};
        assert_true(lgn_segment_try_claim(disk, &claim, entry.id, 0));
        assert_ok(lgn_segment_compress(disk, &compression));
        lgn_claim_release(disk, &claim);
        assert_ok(lgn_file_open(&file, disk, lgn_disk_name("%d-0.recz", length).text, 0));
        assert_in_range(lgn_file_length(&file), length, length + length / 100);
        lgn_file_close(&file);
    }
    stand_close(&stand);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(extents_hold_what_was_added_and_not_cut_in_the_fewest_runs),
        cmocka_unit_test(only_a_segments_own_key_is_taken_for_one),
        cmocka_unit_test(either_copy_of_the_table_is_enough),
        cmocka_unit_test(a_kill_in_one_save_and_a_power_cut_in_the_next_leave_a_table),
        cmocka_unit_test(the_table_that_a_start_finds_outlasts_a_power_cut),
        cmocka_unit_test(the_cache_keeps_96_pages_and_drops_the_least_used),
        cmocka_unit_test(the_listing_has_each_segment_once_in_the_form_that_counts),
        cmocka_unit_test(what_does_not_compress_grows_by_under_1_percent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
