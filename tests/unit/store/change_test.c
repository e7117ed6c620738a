/* The catalog, and each change to it. */
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"
#include "store/disk/disk.h"
#include "store/store_internal.h"
#include "store/view.h"
#include "unit/store/stand.h"

static void reopen(struct stand *stand)
{
    stand_close(stand);
    stand_open(stand);
}

static int64_t change(struct stand *stand, enum lgn_change_kind kind, int64_t id, int64_t position)
{
    return stand_change(
        stand, (struct lgn_change){
                   .kind = kind, .id = id, .position = position, .entry = stand->stream.entry});
}

static int64_t migrate(struct stand *stand, int64_t from, int64_t to)
{
    return stand_change(
        stand, (struct lgn_change){.kind = LGN_CHANGE_MIGRATE, .id = from, .destination_id = to});
}

static void a_purged_entry_is_unknown_and_its_id_is_not_reused(void **state)
{
    struct stand *stand = *state;
    for (int i = 0; i < 4; i++)
        stand_record(stand, 0, STAND_SEGMENT + 100);
    assert_int_equal(change(stand, LGN_CHANGE_PURGE, 1, 0), 2);
    assert_int_equal(change(stand, LGN_CHANGE_PURGE, 3, 0), 2);
    for (int round = 0; round < 2; round++, reopen(stand)) {
        assert_null(lgn_store_find(stand->store, 1));
        assert_int_equal(lgn_store_count(stand->store), 2);
        assert_int_equal(lgn_store_at_or_after(stand->store, 1)->id, 2);
        assert_null(lgn_store_at_or_after(stand->store, 3));
        assert_fails(change(stand, LGN_CHANGE_TRUNCATE, 1, 0), -ENOENT, "recording 1 is unknown");
    }
    assert_false(stand_has_file(stand, "1-0.rec") || stand_has_file(stand, "longeron/1.index"));
    assert_int_equal(stand_record(stand, 0, 0), 4);
}

static void an_extension_must_continue_the_stream(void **state)
{
    struct stand *stand = *state;
    stand_record(stand, 0, 70000);
    const int64_t stop = stand->last.position;
    assert_fails(change(stand, LGN_CHANGE_EXTEND, 0, stop + 32), -ERANGE, "stops at");
    stand->stream.entry.mtu += 32;
    assert_fails(change(stand, LGN_CHANGE_EXTEND, 0, stop), -EINVAL, "mtu=8192");
    stand->stream.entry.mtu -= 32;

    stand->config.checksum = LGN_CHECKSUM_CRC32;
    reopen(stand);
    stand->stream.entry.session_id = 78;
    struct lgn_writer *writer = stand_extend(stand, 0);
    assert_true(lgn_entry_is_active(lgn_store_find(stand->store, 0)));
    assert_int_equal(lgn_store_find(stand->store, 0)->session_id, 78);
    assert_fails(change(stand, LGN_CHANGE_EXTEND, 0, stop), -EBUSY, "is active");
    assert_fails(change(stand, LGN_CHANGE_TRUNCATE, 0, 0), -EBUSY, "is active");
    assert_fails(change(stand, LGN_CHANGE_PURGE, 0, 0), -EBUSY, "is active");
    stand_write(stand, writer, 300000);
    stand_assert_holds(stand, 0, 0, stand_stop(stand, writer));
}

static void truncation_is_exact_past_a_segments_first_term_and_at_its_start(void **state)
{
    struct stand *stand = *state;
    stand_record(stand, 0, 4 * STAND_SEGMENT + 1);
    const int64_t inside = test_stream_skip(&stand->stream, 2 * STAND_SEGMENT + STAND_TERM, 9);
    assert_fails(change(stand, LGN_CHANGE_TRUNCATE, 0, inside + 32), -ERANGE, "no frame");
    assert_fails(change(stand, LGN_CHANGE_TRUNCATE, 0, 5 * STAND_SEGMENT), -ERANGE, "from 0 to");
    assert_int_equal(change(stand, LGN_CHANGE_TRUNCATE, 0, inside), 2);
    stand_assert_holds(stand, 0, 0, inside);
    stand_assert_sound(stand);

    assert_int_equal(change(stand, LGN_CHANGE_TRUNCATE, 0, STAND_SEGMENT), 2);
    stand_assert_holds(stand, 0, 0, STAND_SEGMENT);
    assert_true(stand_has_file(stand, stand_segment(0, STAND_SEGMENT)));
    stand_assert_sound(stand);

    assert_int_equal(change(stand, LGN_CHANGE_TRUNCATE, 0, 0), 2);
    assert_false(stand_has_file(stand, "0-0.rec"));
    stand->stream.seed++;
    struct lgn_writer *writer = stand_extend(stand, 0);
    stand_write(stand, writer, 200000);
    stand_assert_holds(stand, 0, 0, stand_stop(stand, writer));
}

static void segments_detach_and_attach_again(void **state)
{
    struct stand *stand = *state;
    const int64_t start = STAND_TERM + 4096;
    stand_record(stand, start, STAND_TERM + 3 * STAND_SEGMENT + 1);
    const int64_t stop = stand->last.position;
    assert_fails(change(stand, LGN_CHANGE_DETACH, 0, 2 * STAND_SEGMENT), -ERANGE,
                 "base of a segment");
    assert_fails(change(stand, LGN_CHANGE_DETACH, 0, STAND_TERM), -ERANGE, "base of a segment");
    assert_ok(change(stand, LGN_CHANGE_DETACH, 0, STAND_TERM + 2 * STAND_SEGMENT));
    stand_assert_holds(stand, 0, STAND_TERM + 2 * STAND_SEGMENT, stop);
    assert_int_equal(change(stand, LGN_CHANGE_ATTACH, 0, 0), 2);
    stand_assert_holds(stand, 0, start, stop);
    assert_int_equal(change(stand, LGN_CHANGE_ATTACH, 0, 0), 0);

    assert_ok(change(stand, LGN_CHANGE_DETACH, 0, STAND_TERM + 3 * STAND_SEGMENT));
    assert_ok(truncate(stand_path(stand, stand_segment(0, STAND_TERM + STAND_SEGMENT)), 100));
    assert_fails(change(stand, LGN_CHANGE_ATTACH, 0, 0), -EINVAL, "100 bytes long");
    stand_assert_holds(stand, 0, STAND_TERM + 2 * STAND_SEGMENT, stop);
    assert_int_equal(change(stand, LGN_CHANGE_DELETE_DETACHED, 0, 0), 2);
    assert_false(stand_has_file(stand, stand_segment(0, STAND_TERM)));
}

static void segments_are_purged_while_the_recording_is_extended_and_read(void **state)
{
    struct stand *stand = *state;
    stand_record(stand, 0, 2 * STAND_SEGMENT + 1);
    struct lgn_writer *writer = stand_extend(stand, 0);
    for (int64_t base = 3 * STAND_SEGMENT; base < 7 * STAND_SEGMENT; base += STAND_SEGMENT) {
        const int64_t recorded = stand_write(stand, writer, base + 5000);
        struct lgn_change purge = {.kind = LGN_CHANGE_PURGE_SEGMENTS,
                                   .position = base + STAND_SEGMENT,
                                   .recorded = recorded};
        assert_fails(stand_change(stand, purge), -ERANGE, "at most");
        purge.position = base;
        assert_int_equal(stand_change(stand, purge), base == 3 * STAND_SEGMENT ? 3 : 1);
        int64_t position = base;
        assert_ok(stand_read(stand, 0, &position, recorded));
    }
    stand_assert_holds(stand, 0, 6 * STAND_SEGMENT, stand_stop(stand, writer));
}

static void segments_migrate_to_either_end(void **state)
{
    struct stand *stand = *state;
    stand_record(stand, 4096, 2 * STAND_SEGMENT);
    struct lgn_writer *writer = stand_begin(stand, 2 * STAND_SEGMENT);
    stand_write(stand, writer, 2 * STAND_SEGMENT + 5000);
    assert_fails(migrate(stand, 1, 0), -EBUSY, "is active");
    assert_int_equal(migrate(stand, 0, 1), 2);
    assert_int_equal(stand->last.deleted, 1);
    stand_write(stand, writer, 3 * STAND_SEGMENT);
    stand_stop(stand, writer);
    stand_assert_holds(stand, 0, 4096, 4096);
    stand_assert_holds(stand, 1, 4096, 3 * STAND_SEGMENT);

    stand_record(stand, 4 * STAND_SEGMENT, 4 * STAND_SEGMENT + 100);
    assert_fails(migrate(stand, 2, 1), -ERANGE, "must stop where");
    stand_record(stand, 3 * STAND_SEGMENT, 4 * STAND_SEGMENT + 100);
    const int64_t stop = stand->last.position;
    assert_int_equal(migrate(stand, 3, 1), 2);
    reopen(stand);
    stand_assert_holds(stand, 1, 4096, stop);
    assert_false(stand_has_file(stand, stand_segment(3, 3 * STAND_SEGMENT)));
}

static int64_t (*execute)(struct lgn_disk *disk, const struct lgn_disk_op *op);

static int64_t refuse_renames(struct lgn_disk *disk, const struct lgn_disk_op *op)
{
    return op->verb == LGN_DISK_RENAME ? -EIO : execute(disk, op);
}

static void a_view_does_not_take_an_unfinished_migration_for_damage(void **state)
{
    struct stand *stand = *state;
    stand_record(stand, 0, STAND_SEGMENT);
    stand_record(stand, STAND_SEGMENT, STAND_SEGMENT + 100);
    lgn_store_drain(stand->store); /* No disk thread may be using it. */
    execute = stand_disk(stand)->execute;
    stand_disk(stand)->execute = refuse_renames;
    assert_fails(migrate(stand, 1, 0), -EIO, "will be finished");
    stand_close(stand);

    struct lgn_store *view = NULL;
    assert_ok(lgn_store_open_view(
        &view, &(struct lgn_view_options){.directory = stand->config.directory}));
    assert_fails(lgn_store_await_migration(view, 0), -EBUSY, "recording 1 into 0 is unfinished");
    assert_ok(lgn_store_await_migration(view, 1));
    stand_open(stand);
    assert_ok(lgn_store_await_migration(view, 0));
    lgn_store_close(view);
}

static void a_longer_channel_moves_the_entries_after_it(void **state)
{
    struct stand *stand = *state;
    stand_record(stand, 0, 1000);
    struct lgn_writer *writer = stand_begin(stand, 0);
    char channel[400];
    lgn_format(channel, sizeof channel, "aeron:ipc?alias=%0300d", 7);
    struct lgn_change update = {.kind = LGN_CHANGE_UPDATE_CHANNEL,
                                .entry.original_channel = lgn_span_of(channel),
                                .entry.stripped_channel = lgn_span_of("aeron:ipc")};
    assert_ok(stand_change(stand, update));
    stand_write(stand, writer, 2000);
    const int64_t stop = stand_stop(stand, writer);
    stand_record(stand, 0, 0);
    reopen(stand);
    assert_string_equal(lgn_store_find(stand->store, 0)->original_channel.bytes, channel);
    assert_string_equal(lgn_store_find(stand->store, 0)->source_identity.bytes, "aeron:ipc");
    stand_assert_holds(stand, 1, 0, stop);

    update.entry.original_channel = lgn_span_of("aeron:ipc");
    assert_ok(stand_change(stand, update));
    reopen(stand);
    assert_string_equal(lgn_store_find(stand->store, 0)->original_channel.bytes, "aeron:ipc");
    assert_int_equal(lgn_store_count(stand->store), 3);
}

static void a_replica_is_created_or_overwrites_an_empty_recording(void **state)
{
    struct stand *stand = *state;
    stand_record(stand, 0, 0);
    stand_record(stand, 0, 1);
    stand->stream.entry.start_position = 5 * STAND_TERM + 64;
    stand->stream.entry.segment_length = 4 * STAND_TERM;
    assert_ok(change(stand, LGN_CHANGE_CREATE, 0, 0));
    assert_int_equal(stand->last.id, 2);
    assert_fails(change(stand, LGN_CHANGE_REPLACE, 1, 0), -EINVAL, "not empty");
    assert_ok(change(stand, LGN_CHANGE_REPLACE, 0, 0));
    for (int64_t id = 0; id <= 2; id += 2) {
        struct lgn_writer *writer = stand_extend(stand, id);
        stand_write(stand, writer, 10 * STAND_TERM);
        stand_assert_holds(stand, id, 5 * STAND_TERM + 64, stand_stop(stand, writer));
        assert_true(stand_has_file(stand, stand_segment(id, 9 * STAND_TERM)));
    }
    stand->stream.entry.term_length = 1000;
    assert_fails(change(stand, LGN_CHANGE_CREATE, 0, 0), -EINVAL, "powers of two");
}

static void note_result(void *results, const struct lgn_change *done, int64_t result)
{
    ((int64_t *)results)[done->timestamp] = result;
}

static void changes_to_one_recording_wait_their_turn(void **state)
{
    struct stand *stand = *state;
    stand_record(stand, 0, 3 * STAND_SEGMENT + 1);
    int64_t results[3] = {99, 99, 99};
    const enum lgn_change_kind kinds[] = {LGN_CHANGE_TRUNCATE, LGN_CHANGE_PURGE, LGN_CHANGE_PURGE};
    for (int i = 0; i < 3; i++)
        assert_ok(lgn_store_submit(stand->store, &(struct lgn_change){.kind = kinds[i],
                                                                      .position = STAND_TERM,
                                                                      .timestamp = i,
                                                                      .done = note_result,
                                                                      .context = results}));
    assert_true(lgn_store_is_changing(stand->store, 0));
    assert_false(lgn_store_is_changing(stand->store, 1));
    reopen(stand);
    assert_memory_equal(results, ((int64_t[]){3, 1, -ENOENT}), sizeof results);
}

#define store_test(test) cmocka_unit_test_setup_teardown(test, stand_set_up, stand_tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        store_test(a_purged_entry_is_unknown_and_its_id_is_not_reused),
        store_test(an_extension_must_continue_the_stream),
        store_test(truncation_is_exact_past_a_segments_first_term_and_at_its_start),
        store_test(segments_detach_and_attach_again),
        store_test(segments_are_purged_while_the_recording_is_extended_and_read),
        store_test(segments_migrate_to_either_end),
        store_test(a_view_does_not_take_an_unfinished_migration_for_damage),
        store_test(a_longer_channel_moves_the_entries_after_it),
        store_test(a_replica_is_created_or_overwrites_an_empty_recording),
        store_test(changes_to_one_recording_wait_their_turn),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
