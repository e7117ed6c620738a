#include "shm/counter_types.h"
#include "system/archive/rig.h"

enum { LIMIT = 4 * RIG_SEGMENT_LENGTH };

static int64_t start_of(struct rig *rig, int64_t id)
{
    return rig_position(rig, id, LGN_POSITION_START);
}

static void an_active_recording_is_trimmed_and_what_is_left_replays(void **state)
{
    ((struct rig *)*state)->server.config.retain_bytes = "512k";
    struct rig *rig = rig_start(state);
    const struct rig_recording older = rig_recorded(rig, 100);
    struct rig_recording recording = rig_record(rig, RIG_IPC);
    rig_append(&recording, 10000);
    const int64_t recent = recording.position;
    rig_append(&recording, 1000);

    assert_eventually(recording.position - start_of(rig, recording.id) <= LIMIT);
    const int64_t start = start_of(rig, recording.id);
    assert_true(recording.position - start > LIMIT - RIG_SEGMENT_LENGTH);
    assert_false(rig_has_segment(rig, recording.id, start - RIG_SEGMENT_LENGTH));
    assert_int_equal(lgn_archive_describe(rig->archive, older.id, NULL, NULL), -ENOENT);
    rig_expect_replay(rig, recording.id, recording.stream_id,
                      LGN_REPLAY_OPTIONS(.position = recent), 10000, 11000);

    assert_int_equal(rig_counter_value(rig, LGN_TYPE_RETENTION_BYTES), older.position + start);
    assert_int_equal(rig_counter_value(rig, LGN_TYPE_RETENTION_FILES),
                     1 + start / RIG_SEGMENT_LENGTH);
    assert_int_equal(rig_counter_value(rig, LGN_TYPE_ARCHIVE_ERRORS), 0);
}

static void nothing_goes_from_under_a_replay(void **state)
{
    ((struct rig *)*state)->server.config.retain_bytes = "512k";
    struct rig *rig = rig_start(state);
    struct rig_recording recording = rig_record(rig, RIG_IPC);
    struct lgn_replay *replay;
    assert_ok(lgn_archive_replay(rig->archive, recording.id,
                                 LGN_REPLAY_OPTIONS(.flags = LGN_REPLAY_FOLLOW), &replay));
    rig_append(&recording, 10000);
    rig_end(rig, &recording);

    /* Once a later recording has been taken in its place, the rule has had its chance. */
    const struct rig_recording later = rig_recorded(rig, 1);
    assert_eventually(lgn_archive_describe(rig->archive, later.id, NULL, NULL) == -ENOENT);
    assert_int_equal(start_of(rig, recording.id), 0);

    struct rig_reader reader = {.stream_id = recording.stream_id};
    assert_int_equal(rig_read_to_end(replay, &reader), -ENODATA);
    assert_int_equal(reader.next, 10000);
    assert_eventually(recording.position - start_of(rig, recording.id) <= LIMIT);
}

static void age_spares_a_recording_that_is_about_to_be_extended(void **state)
{
    ((struct rig *)*state)->server.config.retain_age = "1s";
    struct rig *rig = rig_start(state);

    /* A replay that is never read keeps the recording until the extension has been asked for. */
    struct rig_recording awaited = rig_record(rig, RIG_IPC);
    struct lgn_replay *replay;
    assert_ok(lgn_archive_replay(rig->archive, awaited.id,
                                 LGN_REPLAY_OPTIONS(.flags = LGN_REPLAY_FOLLOW), &replay));
    rig_append(&awaited, 1000);
    rig_end(rig, &awaited);
    assert_ok(lgn_archive_start_recording(
        rig->archive, RIG_IPC, awaited.stream_id,
        LGN_RECORD_OPTIONS(.flags = LGN_RECORD_EXTEND, .recording_id = awaited.id), NULL));
    lgn_replay_close(replay);
    const struct rig_recording younger = rig_recorded(rig, 10);

    assert_eventually(lgn_archive_describe(rig->archive, younger.id, NULL, NULL) == -ENOENT);
    assert_int_equal(rig_position(rig, awaited.id, LGN_POSITION_STOP), awaited.position);
    assert_ok(lgn_archive_stop_channel(rig->archive, RIG_IPC, awaited.stream_id));
    assert_eventually(lgn_archive_list(rig->archive, NULL, NULL, NULL) == 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(an_active_recording_is_trimmed_and_what_is_left_replays),
        rig_test(nothing_goes_from_under_a_replay),
        rig_test(age_spares_a_recording_that_is_about_to_be_extended),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
