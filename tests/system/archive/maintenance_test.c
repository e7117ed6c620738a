#include "system/archive/bare_session.h"

enum { SEGMENT = RIG_SEGMENT_LENGTH, WHOLE_FRAME = 1024 };

/* Messages that each take 1 KiB, so that a frame begins at every segment's start. */
static void fill(struct rig_recording *recording, int64_t until)
{
    const uint8_t payload[WHOLE_FRAME - 32] = {1, 2, 3};
    while (recording->position < until) {
        assert_ok(lgn_publication_wait(recording->publication, TEST_TIMEOUT_NS));
        recording->position = lgn_offer(recording->publication, payload, sizeof payload);
        assert_ok(recording->position);
    }
    assert_ok(lgn_recording_await(recording->handle, until, LGN_RECORDED, TEST_TIMEOUT_NS));
}

static void count_bytes(void *context, const struct lgn_message *message)
{
    *(int64_t *)context += message->length + 32;
}

static int64_t replayed_bytes(struct rig *rig, int64_t id)
{
    struct lgn_replay *replay;
    int64_t bytes = 0;
    int rc;
    assert_ok(lgn_archive_replay(rig->archive, id, NULL, &replay));
    assert_eventually((rc = lgn_replay_poll(replay, count_bytes, &bytes, 1000)) < 0);
    assert_int_equal(rc, -ENODATA);
    lgn_replay_close(replay);
    return bytes;
}

/* Nobody subscribes, so it stays at its position. */
static void park_replay(struct rig *rig, int64_t id, int64_t position)
{
    assert_ok(lgn_archive_start_replay(
        rig->archive, id,
        LGN_REPLAY_OPTIONS(.position = position, .channel = "aeron:ipc", .stream_id = 5), NULL));
}

static void a_truncated_recording_ends_at_the_cut_and_goes_on_from_there(void **state)
{
    struct rig *rig = rig_start(state);
    struct rig_recording recording = rig_record(rig, RIG_IPC);
    const int64_t cut = rig_append(&recording, 400);
    rig_append(&recording, 1500);
    assert_int_equal(lgn_archive_truncate(rig->archive, recording.id, cut), -EBUSY);
    rig_end(rig, &recording);
    assert_true(cut < SEGMENT);

    assert_int_equal(lgn_archive_truncate(rig->archive, recording.id, cut + 1), -ERANGE);
    assert_int_equal(lgn_archive_truncate(rig->archive, recording.id, cut),
                     recording.position / SEGMENT);
    assert_false(rig_has_segment(rig, recording.id, SEGMENT));
    assert_int_equal(rig_position(rig, recording.id, LGN_POSITION_STOP), cut);

    recording.count = 400;
    recording.publication = rig_continuation(rig, recording.id, RIG_IPC);
    assert_ok(lgn_archive_record(
        rig->archive, recording.publication,
        LGN_RECORD_OPTIONS(.flags = LGN_RECORD_EXTEND, .recording_id = recording.id),
        &recording.handle));
    rig_append(&recording, 1000);
    rig_expect_replay(rig, recording.id, recording.stream_id, NULL, 0, 1400);
}

/* As Aeron Cluster does when it cuts its log. */
static void a_truncation_may_follow_the_stop_of_its_replays_at_once(void **state)
{
    ((struct rig *)*state)->server.config.connect_timeout_ns = TEST_TIMEOUT_NS;
    struct rig *rig = rig_start(state);
    const struct rig_recording recording = rig_recorded(rig, 100);
    park_replay(rig, recording.id, 0);
    assert_fails(lgn_archive_purge(rig->archive, recording.id), -EBUSY, "being replayed");

    struct bare_session session;
    bare_connect(&session, rig);
    archive_fixture_pause(&rig->server);
    bare_send(&session, BARE(STOP_ALL_REPLAYS, .recording_id = recording.id));
    const int64_t truncation = bare_send(&session, BARE(TRUNCATE, .recording_id = recording.id));
    archive_fixture_resume(&rig->server);

    assert_int_equal(bare_receive(&session).code, LGN_RESPONSE_OK);
    const struct lgn_archive_message answer = bare_receive(&session);
    assert_int_equal(answer.code, LGN_RESPONSE_OK);
    assert_int_equal(answer.correlation_id, truncation);
    assert_int_equal(bare_receive(&session).signal, LGN_SIGNAL_DELETE);
}

static void a_purged_recording_is_unknown_and_its_neighbours_are_not(void **state)
{
    struct rig *rig = rig_start(state);
    rig_recorded(rig, 10);
    rig_recorded(rig, 10);
    const struct rig_recording last = rig_recorded(rig, 10);

    assert_int_equal(lgn_archive_purge(rig->archive, 1), 1);
    assert_false(rig_has_segment(rig, 1, 0));
    assert_int_equal(lgn_archive_list(rig->archive, NULL, NULL, NULL), 2);
    assert_int_equal(lgn_archive_describe(rig->archive, 1, NULL, NULL), -ENOENT);
    assert_int_equal(lgn_archive_purge(rig->archive, 1), -ENOENT);
    rig_expect_replay(rig, last.id, last.stream_id, NULL, 0, 10);
}

static void segments_are_detached_attached_and_deleted_while_recording(void **state)
{
    struct rig *rig = rig_start(state);
    struct rig_recording recording = rig_record(rig, RIG_IPC);
    const int64_t id = recording.id;
    fill(&recording, 3 * SEGMENT + WHOLE_FRAME);

    assert_int_equal(lgn_archive_detach_segments(rig->archive, id, 4 * SEGMENT), -EREMOTEIO);
    assert_ok(lgn_archive_detach_segments(rig->archive, id, 2 * SEGMENT));
    assert_int_equal(replayed_bytes(rig, id), SEGMENT + WHOLE_FRAME);
    assert_int_equal(lgn_archive_attach_segments(rig->archive, id), 2);
    assert_int_equal(replayed_bytes(rig, id), recording.position);

    assert_ok(lgn_archive_detach_segments(rig->archive, id, SEGMENT));
    assert_int_equal(lgn_archive_delete_detached(rig->archive, id), 1);
    assert_int_equal(lgn_archive_delete_detached(rig->archive, id), 0);
    assert_int_equal(lgn_archive_purge_segments(rig->archive, id, 3 * SEGMENT), 2);
    assert_false(rig_has_segment(rig, id, 2 * SEGMENT));

    fill(&recording, 5 * SEGMENT);
    rig_end(rig, &recording);
    assert_int_equal(replayed_bytes(rig, id), 2 * SEGMENT);
}

static void segments_that_a_replay_has_yet_to_read_are_kept(void **state)
{
    ((struct rig *)*state)->server.config.connect_timeout_ns = TEST_TIMEOUT_NS;
    struct rig *rig = rig_start(state);
    struct rig_recording recording = rig_record(rig, RIG_IPC);
    fill(&recording, 3 * SEGMENT);
    park_replay(rig, recording.id, SEGMENT + WHOLE_FRAME);

    assert_fails(lgn_archive_purge_segments(rig->archive, recording.id, 2 * SEGMENT), -EREMOTEIO,
                 "a replay of recording 0");
    assert_int_equal(lgn_archive_purge_segments(rig->archive, recording.id, SEGMENT), 1);
    assert_true(rig_has_segment(rig, recording.id, SEGMENT));
}

static void migration_joins_two_recordings_of_one_stream(void **state)
{
    struct rig *rig = rig_start(state);
    struct rig_recording older = rig_record(rig, RIG_IPC);
    fill(&older, 2 * SEGMENT);
    rig_end(rig, &older);

    struct rig_recording newer = {.id = older.id + 1, .position = older.position};
    newer.publication = rig_continuation(rig, older.id, RIG_IPC);
    assert_ok(lgn_archive_record(rig->archive, newer.publication, NULL, &newer.handle));
    fill(&newer, 3 * SEGMENT);

    assert_int_equal(lgn_archive_migrate_segments(rig->archive, newer.id, older.id), -EREMOTEIO);
    assert_int_equal(lgn_archive_migrate_segments(rig->archive, older.id, 9), -ENOENT);
    assert_int_equal(lgn_archive_migrate_segments(rig->archive, older.id, newer.id), 2);
    assert_int_equal(rig_position(rig, older.id, LGN_POSITION_STOP), 0);
    assert_int_equal(replayed_bytes(rig, newer.id), 3 * SEGMENT);
}

static void expect_new_channel(void *context, const struct lgn_recording_info *info)
{
    assert_string_equal(info->channel, "aeron:udp?alias=new|mtu=8k|endpoint=localhost:1");
    assert_string_equal(info->stripped_channel, "aeron:udp?endpoint=localhost:1|alias=new");
}

static void an_updated_channel_outlives_a_restart(void **state)
{
    struct rig *rig = rig_start(state);
    const struct rig_recording recording = rig_recorded(rig, 10);
    const char *channel = "aeron:udp?alias=new|mtu=8k|endpoint=localhost:1";
    assert_int_equal(lgn_archive_update_channel(rig->archive, 9, channel), -ENOENT);
    struct bare_session session;
    bare_connect(&session, rig);
    bare_refused(&session, BARE(UPDATE_CHANNEL, .channel = lgn_span_of("udp")),
                 LGN_ARC_ERROR_GENERIC);
    assert_ok(lgn_archive_update_channel(rig->archive, recording.id, channel));

    rig_restart(rig);
    assert_ok(lgn_archive_describe(rig->archive, recording.id, expect_new_channel, NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(a_truncated_recording_ends_at_the_cut_and_goes_on_from_there),
        rig_test(a_truncation_may_follow_the_stop_of_its_replays_at_once),
        rig_test(a_purged_recording_is_unknown_and_its_neighbours_are_not),
        rig_test(segments_are_detached_attached_and_deleted_while_recording),
        rig_test(segments_that_a_replay_has_yet_to_read_are_kept),
        rig_test(migration_joins_two_recordings_of_one_stream),
        rig_test(an_updated_channel_outlives_a_restart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
