/* Truncating, purging and moving segments. */
#include "system/archive_client/site.h"

#include <unistd.h>

#include "base/text.h"

enum { PER_SEGMENT = SITE_SEGMENT / SITE_STRIDE };
#define SEGMENTS(count) ((int64_t)(count)*SITE_SEGMENT)
#define END (SEGMENTS(3) + SITE_STRIDE)

static int64_t record_four_files(struct site *site)
{
    return site_record(site, "aeron:ipc", site_new_stream(), 3 * PER_SEGMENT + 1);
}

static bool has_file(const struct site *site, int64_t id, int segment)
{
    char path[PATH_MAX + 64];
    lgn_format(path, sizeof path, "%s/%d-%d.rec", site->archive_dir, (int)id,
               segment * SITE_SEGMENT);
    return access(path, F_OK) == 0;
}

static void truncating_returns_once_the_files_are_gone(void **state)
{
    struct site *site = *state;
    const int64_t id = record_four_files(site);
    const int64_t cut = SEGMENTS(1) + SITE_STRIDE;
    assert_int_equal(lgn_archive_truncate(site->archive, id, cut), 2);
    assert_true(has_file(site, id, 1));
    assert_false(has_file(site, id, 2) || has_file(site, id, 3));
    site_expect_replay(site->archive, id, NULL, 0, cut);
    assert_int_equal(lgn_archive_truncate(site->archive, 9999, 0), -ENOENT);
}

static void truncating_past_the_end_is_refused(void **state)
{
    struct site *site = *state;
    const int64_t id = site_record(site, "aeron:ipc", site_new_stream(), 1);
    const int rc = lgn_archive_truncate(site->archive, id, END);
    assert_true(rc == -ERANGE || rc == -EREMOTEIO);
    assert_int_equal(site_position(site, id, LGN_POSITION_STOP), SITE_STRIDE);
}

static void a_recording_in_use_cannot_be_purged(void **state)
{
    struct site *site = *state;
    const int64_t id = record_four_files(site);
    struct lgn_replay *replay = NULL;
    assert_ok(lgn_archive_replay(site->archive, id, NULL, &replay));
    assert_fails(lgn_archive_purge(site->archive, id), -EBUSY, "replayed");

    lgn_replay_close(replay);
    int rc = 0;
    assert_eventually((rc = lgn_archive_purge(site->archive, id)) != -EBUSY);
    assert_int_equal(rc, 4);
    assert_false(has_file(site, id, 0));
    assert_int_equal(lgn_archive_describe(site->archive, id, NULL, NULL), -ENOENT);
    assert_int_equal(lgn_archive_purge(site->archive, id), -ENOENT);
}

static void detached_segments_can_be_attached_again_or_deleted(void **state)
{
    struct site *site = *state;
    const int64_t id = record_four_files(site);
    assert_int_equal(lgn_archive_detach_segments(site->archive, id, SEGMENTS(2)), 0);
    assert_int_equal(site_position(site, id, LGN_POSITION_START), SEGMENTS(2));
    assert_int_equal(lgn_archive_attach_segments(site->archive, id), 2);
    assert_int_equal(site_position(site, id, LGN_POSITION_START), 0);

    assert_int_equal(lgn_archive_detach_segments(site->archive, id, SEGMENTS(1) + 32), -EREMOTEIO);
    assert_ok(lgn_archive_detach_segments(site->archive, id, SEGMENTS(1)));
    assert_int_equal(lgn_archive_delete_detached(site->archive, id), 1);
    assert_false(has_file(site, id, 0));
    assert_int_equal(lgn_archive_attach_segments(site->archive, id), 0);
    site_expect_replay(site->archive, id, NULL, SEGMENTS(1), END);
}

static void find_third_segment(void *position, const struct lgn_recording_info *info)
{
    *(int64_t *)position = lgn_recording_segment_start(info, info->start_position + SEGMENTS(2));
}

static void segments_count_from_the_recordings_first_term(void **state)
{
    struct site *site = *state;
    const int64_t start = SITE_TERM + SITE_STRIDE;
    const int64_t id =
        site_record(site, site_ipc_channel_at(3, start), site_new_stream(), 3 * PER_SEGMENT);
    int64_t third = 0;
    assert_ok(lgn_archive_describe(site->archive, id, find_third_segment, &third));
    assert_int_equal(third, SITE_TERM + SEGMENTS(2));
    assert_int_equal(lgn_archive_purge_segments(site->archive, id, third), 2);
    site_expect_replay(site->archive, id, NULL, third, start + SEGMENTS(3));
}

static void migrating_joins_two_recordings_of_one_stream(void **state)
{
    struct site *site = *state;
    const int32_t stream = site_new_stream();
    const int64_t early = site_record(site, site_ipc_channel_at(9, 0), stream, 2 * PER_SEGMENT);
    const int64_t late =
        site_record(site, site_ipc_channel_at(9, SEGMENTS(2)), stream, PER_SEGMENT + 1);
    assert_int_equal(lgn_archive_migrate_segments(site->archive, early, record_four_files(site)),
                     -EREMOTEIO);
    assert_int_equal(lgn_archive_migrate_segments(site->archive, early, 9999), -ENOENT);

    assert_int_equal(lgn_archive_migrate_segments(site->archive, early, late), 2);
    site_expect_replay(site->archive, late, NULL, 0, END);
    site_expect_replay(site->archive, early, NULL, 0, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(truncating_returns_once_the_files_are_gone),
        cmocka_unit_test(truncating_past_the_end_is_refused),
        cmocka_unit_test(a_recording_in_use_cannot_be_purged),
        cmocka_unit_test(detached_segments_can_be_attached_again_or_deleted),
        cmocka_unit_test(segments_count_from_the_recordings_first_term),
        cmocka_unit_test(migrating_joins_two_recordings_of_one_stream),
    };
    return cmocka_run_group_tests(tests, site_set_up, site_tear_down);
}
