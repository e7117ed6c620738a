/* A store with a tier, whose background work is done here, a round at a time. */
#include <stdlib.h>

#include "base/text.h"
#include "base/worker.h"
#include "store/clock/held.h"
#include "store/clock/history_file.h"
#include "store/read/scanner.h"
#include "store/scan.h"
#include "store/segments/forms.h"
#include "store/segments/segment.h"
#include "store/store_internal.h"
#include "store/tier/compressor.h"
#include "store/tier/inherit.h"
#include "store/tier/pace.h"
#include "store/tier/reach.h"
#include "store/tier/uploader.h"
#include "unit/store/stand.h"

#define URL "s3://example/ticks"
#define FIRST_NS (1700000000 * LGN_SECOND)

enum { STOP = 5 * STAND_TERM };

struct rig {
    struct stand stand;
    const char *bucket;
    struct lgn_objects *objects;
    struct lgn_tier_state state;
    struct lgn_compressor compressor;
    struct lgn_uploader uploader;
};

static struct lgn_objects real;
static atomic_bool is_stalled, is_down;
static atomic_int waiting;

static int64_t get(struct lgn_objects *objects, const char *key, void *bytes, int64_t length,
                   int64_t offset)
{
    waiting++;
    for (const int64_t began_ns = lgn_monotonic_ns(); is_stalled && test_keep_waiting(began_ns);)
        continue;
    waiting--;
    return real.get(objects, key, bytes, length, offset);
}

static int list(struct lgn_objects *objects, const char *prefix, const char *after, int limit,
                lgn_object_visitor *visit, void *context)
{
    return is_down ? lgn_fail(-EHOSTUNREACH, "it is down")
                   : real.list(objects, prefix, after, limit, visit, context);
}

static int set_url(struct lgn_tier_table *table, struct lgn_extents *garbage, void *context)
{
    stpcpy(table->url, URL);
    return 0;
}

static void rig_open(struct rig *rig)
{
    struct stand *stand = &rig->stand;
    stand->config.compresses = true;
    stand->stream = (struct test_stream){
        .seed = 1, .max_payload = 200, .entry = test_stream_entry(0), .is_sparse = true};
    stand_open(stand);
    struct lgn_disk *disk = stand_disk(stand);
    char url[PATH_MAX];
    lgn_format(url, sizeof url, "file://%s",
               rig->bucket = rig->bucket ? rig->bucket : test_memory_directory());
    assert_ok(lgn_objects_open(&rig->objects, url, NULL));
    real = *rig->objects;
    rig->objects->get = get;
    rig->objects->list = list;
    assert_ok(lgn_registry_use(disk, rig->objects));
    assert_ok(lgn_registry_edit(disk, set_url, NULL));
    rig->state = (struct lgn_tier_state){
        .disk = disk,
        .config.syncs = true,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .has_situation = true,
        .situation = {.membership = {.archive_id = 1, .member_id = 2, .epoch.number = 1},
                      .is_primary = true,
                      .is_in_step = true},
        .status.has_tier = true};
    assert_ok(lgn_clock_history_load_to_now(&rig->state.situation.history, disk));
    rig->compressor.state = &rig->state;
    lgn_uploader_init(&rig->uploader, &rig->state, rig->objects);
}

static void rig_close(struct rig *rig)
{
    lgn_uploader_free(&rig->uploader);
    stand_close(&rig->stand);
}

static void upload(struct rig *rig)
{
    rig->uploader.due_ns = rig->uploader.look_ns = rig->uploader.publish_ns = 0;
    lgn_uploader_run(&rig->uploader);
}

static void send_all(struct rig *rig)
{
    rig->compressor.due_ns = 0;
    lgn_compressor_run(&rig->compressor);
    upload(rig);
}

static void forget_pages(struct rig *rig)
{
    struct lgn_object_cache *cache = NULL;
    struct lgn_extent extent;
    assert_ok(lgn_registry_connect(rig->state.disk, NULL, &cache));
    for (int64_t base = 0; base < STOP; base += STAND_SEGMENT)
        if (lgn_registry_find(rig->state.disk, 0, base, &extent) > 0)
            lgn_object_cache_forget(cache, &extent, base);
}

static bool is_remote(struct rig *rig, int64_t base)
{
    return lgn_segment_is_only_remote(rig->state.disk, 0, base) == 1;
}

/* Recording 0 has been extended, so only its objects know when they were written. */
static void open_with_remote_recording(struct rig *rig)
{
    rig_open(rig);
    stand_record(&rig->stand, 0, 0);
    rig->stand.stream.entry.correlation_id = 5;
    struct lgn_writer *writer = stand_extend(&rig->stand, 0);
    stand_write(&rig->stand, writer, STOP);
    assert_int_equal(stand_stop(&rig->stand, writer), STOP);
    send_all(rig);
    assert_true(is_remote(rig, 0) && is_remote(rig, 2 * STAND_SEGMENT));
    forget_pages(rig);
}

/* ---- While the store stalls ---- */

static void keep_result(void *result, const struct lgn_change *change, int64_t value)
{
    *(int64_t *)result = value;
}

/* Returns the change's result, once another recording has been made while that waited. */
static int64_t change_while_stalled(struct rig *rig, struct lgn_change change)
{
    struct stand *stand = &rig->stand;
    int64_t result = INT64_MIN;
    change.done = keep_result;
    change.context = &result;
    forget_pages(rig);
    is_stalled = true;
    assert_ok(lgn_store_submit(stand->store, &change));
    assert_eventually((lgn_store_poll(stand->store), waiting > 0));
    stand_record(stand, 0, 32);
    assert_true(waiting > 0 && result == INT64_MIN);
    is_stalled = false;
    assert_eventually((lgn_store_poll(stand->store), result != INT64_MIN));
    return result;
}

static void the_hold_is_judged_beside_other_changes_and_before_any_thaw(void **state)
{
    struct rig rig = {0};
    open_with_remote_recording(&rig);
    struct lgn_dated_hold dated = {.hold.age_ms = LGN_HOLD_AGE_MAX_MS,
                                   .history = rig.state.situation.history};
    const int64_t cut = test_stream_skip(&rig.stand.stream, STAND_SEGMENT, 1);
    const struct lgn_change changes[] = {
        {.kind = LGN_CHANGE_TRUNCATE, .position = cut, .hold = &dated},
        {.kind = LGN_CHANGE_PURGE_SEGMENTS, .position = STAND_SEGMENT, .hold = &dated},
        {.kind = LGN_CHANGE_PURGE, .hold = &dated}};
    for (size_t i = 0; i < LGN_COUNT_OF(changes); i++)
        assert_int_equal(change_while_stalled(&rig, changes[i]), LGN_HELD);
    assert_true(is_remote(&rig, STAND_SEGMENT));

    dated.hold.age_ms = 1;
    assert_ok(lgn_clock_history_load_to_now(&dated.history, rig.state.disk));
    assert_int_equal(change_while_stalled(&rig, changes[1]), 1);
    assert_ok(change_while_stalled(&rig, changes[0]));
    stand_assert_holds(&rig.stand, 0, STAND_SEGMENT, cut);
    rig_close(&rig);
}

static void remote_segments_are_attached_and_set_aside_beside_other_changes(void **state)
{
    struct rig rig = {0};
    open_with_remote_recording(&rig);
    assert_ok(stand_change(
        &rig.stand, (struct lgn_change){.kind = LGN_CHANGE_DETACH, .position = 2 * STAND_SEGMENT}));
    assert_int_equal(change_while_stalled(&rig, (struct lgn_change){.kind = LGN_CHANGE_ATTACH}), 2);
    stand_assert_holds(&rig.stand, 0, 0, STOP);

    assert_ok(lgn_segment_thaw(rig.state.disk, 0, 0, LGN_THAW_WHOLE));
    assert_ok(change_while_stalled(&rig, (struct lgn_change){.kind = LGN_CHANGE_TRUNCATE,
                                                             .position = STAND_TERM,
                                                             .sets_aside = true}));
    stand_assert_holds(&rig.stand, 0, 0, STAND_TERM);
    stand_shell("test $(ls '%s' | wc -l) = 3", stand_path(&rig.stand, LGN_SET_ASIDE_DIRECTORY));
    rig_close(&rig);
}

struct search {
    struct lgn_job job;
    struct lgn_store *store;
    struct lgn_catalog_entry entry;
    int64_t found;
    bool is_done;
};

static void run_search(struct lgn_job *job)
{
    struct search *search = (struct search *)job;
    search->found = lgn_store_seek_intact(search->store, &search->entry, 0, 32);
}

static void end_search(struct lgn_job *job)
{
    ((struct search *)job)->is_done = true;
}

static void a_search_that_waits_for_the_store_holds_up_no_other(void **state)
{
    struct rig rig = {0};
    open_with_remote_recording(&rig);
    stand_record(&rig.stand, 0, 32);
    struct lgn_worker *worker = NULL;
    assert_ok(lgn_worker_start(&worker, "search", 1, NULL, NULL));
    assert_ok(lgn_worker_allow_spares(worker, 2));
    struct search searches[3];
    is_stalled = true;
    for (int i = 0; i < 3; i++) {
        searches[i] = (struct search){.job = {.run = run_search, .done = end_search},
                                      .store = rig.stand.store,
                                      .entry = *lgn_store_find(rig.stand.store, i / 2),
                                      .found = -1};
        lgn_worker_submit(worker, &searches[i].job);
    }
    assert_eventually((lgn_worker_collect(worker), searches[2].is_done));
    assert_false(searches[0].is_done || searches[1].is_done);
    is_stalled = false;
    lgn_worker_stop(worker);
    assert_true(searches[0].found == 0 && searches[1].found == 0 && searches[2].found == 0);
    rig_close(&rig);
}

/* ---- Listing ---- */

static struct lgn_disk real_disk;
static struct rig *hooked_rig;
static pthread_t compressing;

static void *compress(void *rig)
{
    lgn_compressor_run(&((struct rig *)rig)->compressor);
    return NULL;
}

/* As readdir(3) may: it has passed the new name's place, and has yet to reach the old one's. */
static int64_t list_beside_compression(struct lgn_disk *disk, const struct lgn_disk_op *op)
{
    struct rig *rig = hooked_rig;
    if (op->verb != LGN_DISK_LIST || !rig)
        return real_disk.execute(disk, op);
    hooked_rig = NULL;
    assert_int_equal(pthread_create(&compressing, NULL, compress, rig), 0);
    assert_eventually(lgn_disk_has(disk, "0-0.recz") == 1);
    for (int looks = 0; looks < 50; looks++) { /* It is not to go at all. */
        if (lgn_disk_has(disk, "0-0.rec") == 0)
            return 0;
        lgn_sleep_ns(LGN_MS);
    }
    return op->visit(op->context, "0-0.rec");
}

static void a_listing_has_the_segment_that_is_compressed_meanwhile(void **state)
{
    struct rig rig = {0};
    rig_open(&rig);
    stand_record(&rig.stand, 0, 32);
    lgn_store_drain(rig.stand.store);
    real_disk = *rig.state.disk;
    rig.state.disk->execute = list_beside_compression;
    hooked_rig = &rig;
    struct lgn_segment_list segments = {0};
    assert_ok(lgn_segment_list_make(&segments, rig.state.disk));
    assert_int_equal(pthread_join(compressing, NULL), 0);
    assert_int_equal(segments.count, 1);
    assert_false(stand_has_file(&rig.stand, "0-0.rec"));
    lgn_segment_list_free(&segments);
    rig_close(&rig);
}

/* ---- Deleting ---- */

static bool has_object(struct rig *rig, const struct lgn_extent *extent, int64_t base)
{
    return real.get(rig->objects, lgn_extent_key(extent, base).text, &(char){0}, 1, 0) == 1;
}

static void replace_first_object(struct rig *rig)
{
    struct lgn_extent old;
    assert_int_equal(lgn_registry_find(rig->state.disk, 0, 0, &old), 1);
    forget_pages(rig);
    assert_int_equal(lgn_segment_thaw(rig->state.disk, 0, 0, LGN_THAW_WHOLE), 1);
    struct lgn_object_cache *cache = NULL;
    assert_ok(lgn_registry_connect(rig->state.disk, NULL, &cache));
    lgn_object_cache_forget(cache, &old, 0);
    assert_ok(real.remove(rig->objects, lgn_extent_key(&old, 0).text));
}

static void a_slow_reader_outlasts_the_object_that_it_began_with(void **state)
{
    struct rig rig = {0};
    open_with_remote_recording(&rig);
    struct lgn_scanner scanners[2];
    for (int i = 0; i < 2; i++) {
        lgn_scanner_init(&scanners[i], rig.state.disk, lgn_store_find(rig.stand.store, 0), 0);
        assert_ok(lgn_segment_open(&scanners[i].segment, rig.state.disk, 0, 0, LGN_SEGMENT_READ));
    }
    replace_first_object(&rig);
    assert_ok(lgn_scanner_prepare(&scanners[1], STOP));
    assert_false(lgn_segment_is_remote(&scanners[1].segment));
    for (int i = 0; i < 2; i++) {
        assert_ok(lgn_scanner_walk(&scanners[i], STOP, NULL, NULL));
        assert_int_equal(scanners[i].position, STOP);
        lgn_scanner_close(&scanners[i]);
    }
    rig_close(&rig);
}

static void a_key_that_has_been_given_up_is_not_used_again(void **state)
{
    struct rig rig = {0};
    open_with_remote_recording(&rig);
    struct lgn_extent old, new;
    assert_int_equal(lgn_registry_find(rig.state.disk, 0, 0, &old), 1);
    assert_int_equal(lgn_segment_thaw(rig.state.disk, 0, 0, LGN_THAW_WHOLE), 1);
    upload(&rig);
    assert_false(has_object(&rig, &old, 0));
    send_all(&rig);
    assert_int_equal(lgn_registry_find(rig.state.disk, 0, 0, &new), 1);
    assert_int_not_equal(old.series, new.series);
    rig_close(&rig);
}

static void time_in_which_the_store_is_down_is_no_part_of_the_delay(void **state)
{
    struct rig rig = {0};
    open_with_remote_recording(&rig);
    struct lgn_extent extent;
    assert_int_equal(lgn_registry_find(rig.state.disk, 0, 0, &extent), 1);
    assert_ok(stand_change(&rig.stand, (struct lgn_change){.kind = LGN_CHANGE_PURGE}));
    is_down = true;
    upload(&rig);
    is_down = false;
    upload(&rig);
    assert_true(has_object(&rig, &extent, 0));
    rig.uploader.sweeper.not_before_ns = 0;
    upload(&rig);
    assert_false(has_object(&rig, &extent, 0));
    rig_close(&rig);
}

static void a_lost_or_headless_segment_does_not_stop_retention_for_ever(void **state)
{
    struct rig rig = {0};
    rig_open(&rig);
    stand_record(&rig.stand, 0, STOP);
    lgn_compressor_run(&rig.compressor);
    assert_ok(lgn_disk_remove(rig.state.disk, "0-0.recz"));
    stand_flip(&rig.stand, "0-131072.recz", 20, 0);
    const struct lgn_catalog_entry *entry = lgn_store_find(rig.stand.store, 0);
    assert_int_equal(lgn_tier_reach(rig.state.disk, entry), 0);
    send_all(&rig);
    assert_true(lgn_tier_reach(rig.state.disk, entry) >= STOP);
    rig_close(&rig);
}

static void who_takes_over_sends_again_what_the_last_owner_may_have_deleted(void **state)
{
    struct rig rig = {0};
    rig_open(&rig);
    rig.state.config.tier_after_ms = -1;
    stand_record(&rig.stand, 0, STOP);
    send_all(&rig);
    struct lgn_extent extent;
    assert_int_equal(lgn_registry_find(rig.state.disk, 0, 0, &extent), 1);
    assert_ok(real.remove(rig.objects, lgn_extent_key(&extent, 0).text));
    assert_ok(lgn_inherit(rig.state.disk, &(struct lgn_tier_table){0}));
    upload(&rig);
    assert_int_equal(lgn_registry_find(rig.state.disk, 0, 0, &extent), 1);
    assert_true(has_object(&rig, &extent, 0));
    rig_close(&rig);
}

static int64_t compress_before_plain_is_read(struct lgn_disk *disk, const struct lgn_disk_op *op)
{
    struct rig *rig = hooked_rig;
    if (rig && op->verb == LGN_DISK_OPEN && strcmp(op->name, "0-0.rec") == 0) {
        hooked_rig = NULL;
        lgn_compressor_run(&rig->compressor);
    }
    return real_disk.execute(disk, op);
}

static void what_is_being_set_aside_is_not_compressed(void **state)
{
    struct rig rig = {0};
    rig_open(&rig);
    stand_record(&rig.stand, 0, 32);
    lgn_store_drain(rig.stand.store);
    real_disk = *rig.state.disk;
    rig.state.disk->execute = compress_before_plain_is_read;
    hooked_rig = &rig;
    assert_true(lgn_segment_set_aside(rig.state.disk, 0, 0, 0, true) > 0);
    assert_null(hooked_rig);
    rig_close(&rig);
}

/* ---- Publishing ---- */

static void thaw_last(struct rig *rig)
{
    assert_int_equal(lgn_segment_thaw(rig->state.disk, 0, 2 * STAND_SEGMENT, LGN_THAW_WHOLE), 1);
}

static void truncate_all(struct rig *rig)
{
    assert_ok(stand_change(&rig->stand, (struct lgn_change){.kind = LGN_CHANGE_TRUNCATE}));
}

static void (*hooked_change)(struct rig *rig);

static int64_t change_before_catalog_is_read(struct lgn_disk *disk, const struct lgn_disk_op *op)
{
    struct rig *rig = hooked_rig;
    if (rig && op->verb == LGN_DISK_OPEN && strcmp(op->name, LGN_CATALOG_NAME) == 0) {
        hooked_rig = NULL;
        hooked_change(rig);
    }
    return real_disk.execute(disk, op);
}

static void publish_during(void (*change)(struct rig *rig))
{
    struct rig rig = {0};
    open_with_remote_recording(&rig);
    struct lgn_bucket *bucket = &rig.uploader.bucket;
    assert_ok(lgn_registry_edit(rig.state.disk, NULL, NULL));
    lgn_store_drain(rig.stand.store);
    real_disk = *rig.state.disk;
    rig.state.disk->execute = change_before_catalog_is_read;
    hooked_change = change;
    hooked_rig = &rig;
    assert_int_equal(lgn_bucket_publish(bucket, &rig.state.situation.membership), -ECANCELED);
    assert_ok(lgn_bucket_publish(bucket, &rig.state.situation.membership));
    assert_null(lgn_extents_find(&bucket->table.uploaded, 0, 2 * STAND_SEGMENT));
    rig_close(&rig);
}

static void no_snapshot_has_a_table_from_before_a_change_and_a_catalog_from_after(void **state)
{
    publish_during(thaw_last);
    publish_during(truncate_all);
}

/* ---- Pacing ---- */

static int64_t pause_ms(int64_t took_ms, int64_t preemptions)
{
    const struct lgn_pace before = {LGN_SECOND, LGN_SECOND, 7};
    const struct lgn_pace after = {LGN_SECOND + took_ms * LGN_MS, LGN_SECOND + 10 * LGN_MS,
                                   7 + preemptions};
    return lgn_pace_pause_ns(before, after) / LGN_MS;
}

static void the_compressor_rests_only_while_others_want_the_cores(void **state)
{
    assert_int_equal(pause_ms(100, 5), 300);
    assert_int_equal(pause_ms(12, 5), 0);
    assert_int_equal(pause_ms(100, 0), 0); /* That was the disk. */
    assert_int_equal(pause_ms(900, 5), 0);
}

/* ---- Version 1, as tests/released/README.md describes it ---- */

static int check_frame(void *stream, const struct lgn_frame *frame, int64_t position)
{
    assert_true(test_stream_matches(stream, position, frame));
    return 0;
}

static void version_1_is_read_from_its_directory_and_from_its_bucket_alone(void **state)
{
    struct rig rig = {.stand.config.directory = test_memory_directory(),
                      .bucket = test_memory_directory()};
    stand_shell("cd '%s/tier-1' && cp -r store/. '%s' && cp -r bucket/. '%s'", RELEASED_DIR,
                rig.stand.config.directory, rig.bucket);
    rig_open(&rig);
    assert_true(is_remote(&rig, 0) && !is_remote(&rig, 2 * STAND_SEGMENT));
    stand_assert_holds(&rig.stand, 0, 0, STOP);

    struct lgn_store *bucket = NULL;
    assert_ok(lgn_store_open_read_only(&bucket, rig.objects->url));
    const struct lgn_catalog_entry *entry = lgn_store_find(bucket, 0);
    int64_t position = 0;
    assert_ok(lgn_store_scan(bucket, entry, &position, entry->stop_position, check_frame,
                             &rig.stand.stream));
    assert_int_equal(position, STOP);
    struct lgn_arrival arrival;
    position = STOP - STAND_TERM;
    assert_int_equal(lgn_store_arrivals(bucket, entry, STOP, &position, &arrival, 1), 1);
    assert_int_equal(arrival.time_ns / LGN_SECOND, FIRST_NS / LGN_SECOND);
    lgn_store_close(bucket);
    rig_close(&rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_hold_is_judged_beside_other_changes_and_before_any_thaw),
        cmocka_unit_test(remote_segments_are_attached_and_set_aside_beside_other_changes),
        cmocka_unit_test(a_search_that_waits_for_the_store_holds_up_no_other),
        cmocka_unit_test(a_listing_has_the_segment_that_is_compressed_meanwhile),
        cmocka_unit_test(what_is_being_set_aside_is_not_compressed),
        cmocka_unit_test(a_slow_reader_outlasts_the_object_that_it_began_with),
        cmocka_unit_test(a_key_that_has_been_given_up_is_not_used_again),
        cmocka_unit_test(time_in_which_the_store_is_down_is_no_part_of_the_delay),
        cmocka_unit_test(a_lost_or_headless_segment_does_not_stop_retention_for_ever),
        cmocka_unit_test(who_takes_over_sends_again_what_the_last_owner_may_have_deleted),
        cmocka_unit_test(no_snapshot_has_a_table_from_before_a_change_and_a_catalog_from_after),
        cmocka_unit_test(the_compressor_rests_only_while_others_want_the_cores),
        cmocka_unit_test(version_1_is_read_from_its_directory_and_from_its_bucket_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
