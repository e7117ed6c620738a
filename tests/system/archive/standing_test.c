#include "system/archive/rig.h"

static void keep(void *context, const struct lgn_standing_info *info)
{
    assert_string_equal(info->channel, RIG_IPC);
    assert_string_equal(info->setting, "");
    assert_string_equal(info->problem, "");
    *(struct lgn_standing_info *)context = *info;
}

static struct lgn_standing_info only_one(struct rig *rig)
{
    struct lgn_standing_info info = {0};
    assert_int_equal(lgn_archive_list_standing(rig->archive, keep, &info), 1);
    return info;
}

static void refuse_gap(void *context, const struct lgn_gap *gap)
{
    fail_msg("there is a gap of cause %d", gap->cause);
}

static void one_lasts_through_a_restart_until_it_is_stopped(void **state)
{
    struct rig *rig = rig_start(state);
    const int32_t stream = rig_new_stream();
    for (int i = 0; i < 2; i++)
        assert_ok(lgn_archive_start_standing(rig->archive, RIG_IPC, stream, NULL, NULL));
    rig_restart(rig);
    assert_int_equal(only_one(rig).state, LGN_STANDING_WAITING);
    assert_int_equal(only_one(rig).last_data_epoch_ms, -1);

    const int64_t began_ms = rig_next_millisecond();
    const int64_t position = rig_publish(rig_publication(rig, RIG_IPC, stream), 0, 500);
    assert_eventually(only_one(rig).last_data_epoch_ms >= began_ms);
    assert_int_equal(only_one(rig).state, LGN_STANDING_RECORDING);
    assert_int_equal(only_one(rig).recordings, 1);

    assert_int_equal(lgn_archive_stop_channel(rig->archive, RIG_IPC, stream), -ESRCH);
    assert_ok(lgn_archive_stop_standing(rig->archive, RIG_IPC, stream, NULL));
    assert_int_equal(lgn_archive_stop_standing(rig->archive, RIG_IPC, stream, NULL), -ESRCH);
    assert_eventually(rig_describe(rig, 0).stop_position == position);
    rig_expect_replay(rig, 0, stream, NULL, 0, 500);
    rig_restart(rig);
    assert_int_equal(lgn_archive_list_standing(rig->archive, keep, NULL), 0);
}

static void a_request_shares_its_recording_and_cannot_end_it(void **state)
{
    struct rig *rig = rig_start(state);
    const int32_t stream = rig_new_stream();
    assert_ok(lgn_archive_start_standing(rig->archive, RIG_IPC, stream, NULL, NULL));
    struct lgn_publication *publication = rig_publication(rig, RIG_IPC, stream);
    rig_publish(publication, 0, 100);

    int64_t subscription = -1;
    assert_ok(lgn_archive_start_recording(rig->archive, RIG_IPC, stream, NULL, &subscription));
    assert_int_equal(rig_signal(rig, LGN_SIGNAL_START).recording_id, 0);
    const int64_t shared_to = rig_publish(publication, 100, 100);
    assert_ok(lgn_archive_stop_channel(rig->archive, RIG_IPC, stream));
    assert_int_equal(rig_signal(rig, LGN_SIGNAL_STOP).position, shared_to);

    const int64_t end = rig_publish(publication, 200, 500);
    assert_eventually(rig_describe(rig, 1).start_position == shared_to &&
                      rig_position(rig, 1, LGN_POSITION_ACTIVE) == end);
    rig_expect_replay(rig, 0, stream, NULL, 0, 200);
    rig_expect_replay(rig, 1, stream, NULL, 200, 700);
    assert_int_equal(lgn_archive_list_gaps(rig->archive, NULL, refuse_gap, NULL), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(one_lasts_through_a_restart_until_it_is_stopped),
        rig_test(a_request_shares_its_recording_and_cannot_end_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
