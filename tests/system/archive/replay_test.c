#include <fcntl.h>
#include <unistd.h>

#include "base/text.h"
#include "client/internal.h"
#include "shm/counter_types.h"
#include "system/archive/bare_session.h"

static struct lgn_replay *start_replay(struct rig *rig, int64_t id,
                                       const struct lgn_replay_options *options)
{
    struct lgn_replay *replay = NULL;
    assert_ok(lgn_archive_replay(rig->archive, id, options, &replay));
    return replay;
}

static void a_replay_gives_the_range_asked_for_at_the_recorded_positions(void **state)
{
    struct rig *rig = rig_start(state);
    struct rig_recording recording = rig_record(rig, RIG_IPC);
    const int64_t from = rig_append(&recording, 1001);
    const int64_t to = rig_append(&recording, 1001);
    rig_append(&recording, 1000);
    rig_end(rig, &recording);

    struct rig_reader reader = {.stream_id = recording.stream_id, .next = 1001};
    struct lgn_replay *replay =
        start_replay(rig, recording.id, LGN_REPLAY_OPTIONS(.position = from, .length = to - from));
    assert_int_equal(rig_read_to_end(replay, &reader), -ENODATA);
    assert_int_equal(reader.position, to);

    /* A frame goes whole if it starts inside the range, and a huge length does not overflow. */
    rig_expect_replay(rig, recording.id, recording.stream_id,
                      LGN_REPLAY_OPTIONS(.position = from, .length = 1), 1001, 1002);
    rig_expect_replay(rig, recording.id, recording.stream_id,
                      LGN_REPLAY_OPTIONS(.position = to, .length = INT64_MAX), 2002, 3002);
    rig_expect_replay(rig, recording.id, recording.stream_id,
                      LGN_REPLAY_OPTIONS(.max_read_length = 2048), 0, 3002);
    rig_expect_replay(rig, recording.id, recording.stream_id,
                      LGN_REPLAY_OPTIONS(.channel = "aeron:udp?endpoint=127.0.0.1:0"), 0, 3002);
}

static void a_follower_starts_before_any_data_and_ends_at_the_final_stop(void **state)
{
    struct rig *rig = rig_start(state);
    struct rig_recording recording = rig_record(rig, RIG_IPC);
    struct rig_reader reader = {.stream_id = recording.stream_id};
    struct lgn_replay *replay =
        start_replay(rig, recording.id, LGN_REPLAY_OPTIONS(.flags = LGN_REPLAY_FOLLOW));
    for (int round = 0; round < 20; round++) {
        rig_append(&recording, 100);
        rig_read_until(replay, &reader, recording.count);
    }
    rig_expect_replay(rig, recording.id, recording.stream_id, NULL, 0, recording.count);

    /* The follower is still far behind when the recording stops and is extended. */
    rig_append(&recording, 2000);
    rig_end(rig, &recording);
    const int64_t stop_count = recording.count;
    recording.publication = rig_continuation(rig, recording.id, RIG_IPC);
    assert_ok(lgn_archive_record(
        rig->archive, recording.publication,
        LGN_RECORD_OPTIONS(.flags = LGN_RECORD_EXTEND, .recording_id = recording.id),
        &recording.handle));
    rig_append(&recording, 100);
    assert_int_equal(rig_read_to_end(replay, &reader), -ENODATA);
    assert_int_equal(reader.next, stop_count);
}

static struct lgn_counter *add_bound(struct rig *rig, int64_t value)
{
    struct lgn_counter *bound = NULL;
    assert_ok(
        lgn_add_counter(rig->client, LGN_COUNTER_OPTIONS(.type_id = 1001, .label = "b"), &bound));
    lgn_counter_set(bound, value);
    return bound;
}

static struct lgn_replay *start_bounded(struct rig *rig, int64_t id, struct lgn_counter *bound)
{
    return start_replay(
        rig, id,
        LGN_REPLAY_OPTIONS(.flags = LGN_REPLAY_BOUNDED, .limit_counter_id = lgn_counter_id(bound)));
}

static void a_bound_below_the_stop_position_holds(void **state)
{
    struct rig *rig = rig_start(state);
    struct rig_recording recording = rig_record(rig, RIG_IPC);
    const int64_t first = rig_append(&recording, 500);
    const int64_t second = rig_append(&recording, 501);
    rig_append(&recording, 500);

    struct lgn_counter *bound = add_bound(rig, first);
    struct rig_reader reader = {.stream_id = recording.stream_id};
    struct lgn_replay *replay = start_bounded(rig, recording.id, bound);
    rig_read_until(replay, &reader, 500);
    rig_end(rig, &recording); /* The recording's stop must not lift the bound. */

    lgn_counter_set(bound, second + 8); /* Inside the next frame, which therefore stays behind. */
    rig_read_until(replay, &reader, 1001);
    lgn_counter_close(bound);
    assert_int_equal(rig_read_to_end(replay, &reader), -ENODATA);
    assert_int_equal(reader.position, second);
}

static void a_bounded_replay_follows_an_extension_but_never_passes_the_data(void **state)
{
    struct rig *rig = rig_start(state);
    struct rig_recording recording = rig_record(rig, RIG_IPC);
    struct lgn_counter *bound = add_bound(rig, rig_append(&recording, 500));
    struct rig_reader reader = {.stream_id = recording.stream_id};
    struct lgn_replay *replay = start_bounded(rig, recording.id, bound);
    rig_read_until(replay, &reader, 500);
    rig_end(rig, &recording);

    recording.publication = rig_continuation(rig, recording.id, RIG_IPC);
    assert_ok(lgn_archive_record(
        rig->archive, recording.publication,
        LGN_RECORD_OPTIONS(.flags = LGN_RECORD_EXTEND, .recording_id = recording.id),
        &recording.handle));
    lgn_counter_set(bound, INT64_MAX);
    rig_append(&recording, 1000);
    rig_end(rig, &recording);
    assert_int_equal(rig_read_to_end(replay, &reader), -ENODATA);
    assert_int_equal(reader.next, 1500);
}

static void a_position_in_the_middle_of_a_frame_is_refused(void **state)
{
    struct rig *rig = rig_start(state);
    struct rig_recording recording = rig_record(rig, RIG_IPC);
    const int64_t frame = rig_append(&recording, 10);
    const char payload[200] = "a message that spans several 32-byte slots";
    assert_ok(lgn_offer(recording.publication, payload, sizeof payload));
    rig_append(&recording, 10);

    const struct lgn_replay_options *inside = LGN_REPLAY_OPTIONS(.position = frame + 64);
    struct lgn_replay *replay;
    assert_fails(lgn_archive_replay(rig->archive, recording.id, inside, &replay), -ERANGE, "frame");
    rig_end(rig, &recording);
    assert_fails(lgn_archive_replay(rig->archive, recording.id, inside, &replay), -ERANGE, "frame");
    assert_int_equal(rig_counter_value(rig, LGN_TYPE_REPLAYER_BYTES), 0);
}

static void requests_outside_the_recording_are_refused(void **state)
{
    struct rig *rig = rig_start(state);
    struct rig_recording recording = rig_record(rig, RIG_IPC "|init-term-id=1|term-id=2|"
                                                             "term-offset=0");
    const int64_t end = rig_append(&recording, 10);
    struct bare_session session;
    bare_connect(&session, rig);
    const struct {
        int64_t position, length;
        enum lgn_archive_error error;
    } cases[] = {
        {RIG_TERM_LENGTH + 1, -1, LGN_ARC_ERROR_GENERIC},
        {0, -1, LGN_ARC_ERROR_INVALID_POSITION},
        {end + 32, -1, LGN_ARC_ERROR_INVALID_POSITION},
        {end, -2, LGN_ARC_ERROR_EMPTY_RECORDING},
        {-1, -3, LGN_ARC_ERROR_GENERIC},
    };
    struct lgn_archive_message replay = bare_replay(recording.id);
    for (size_t i = 0; i < LGN_COUNT_OF(cases); i++) {
        replay.position = cases[i].position;
        replay.length = cases[i].length;
        bare_refused(&session, replay, cases[i].error);
    }

    /* The end is a good place to start only while the recording is active. */
    replay.position = end;
    replay.length = -1;
    const int64_t replay_id = bare_ask(&session, replay);
    assert_int_equal(replay_id >> 32, 1);
    bare_ask(&session, BARE(STOP_REPLAY, .replay_id = replay_id));
    rig_end(rig, &recording);
    bare_refused(&session, replay, LGN_ARC_ERROR_INVALID_POSITION);

    bare_refused(&session, bare_replay(9), LGN_ARC_ERROR_UNKNOWN_RECORDING);
    replay = bare_replay(recording.id);
    replay.file_io_max_length = 64;
    bare_refused(&session, replay, LGN_ARC_ERROR_GENERIC);
    replay = bare_replay(recording.id);
    replay.type = LGN_ARC_BOUNDED_REPLAY;
    replay.limit_counter_id = INT32_MAX;
    bare_refused(&session, replay, LGN_ARC_ERROR_GENERIC);
}

static void a_replay_that_nobody_subscribes_to_fails_after_its_ok(void **state)
{
    ((struct rig *)*state)->server.config.connect_timeout_ns = LGN_SECOND;
    struct rig *rig = rig_start(state);
    const struct rig_recording recording = rig_recorded(rig, 10);
    assert_ok(lgn_archive_start_replay(rig->archive, recording.id,
                                       LGN_REPLAY_OPTIONS(.channel = "aeron:ipc", .stream_id = 5),
                                       NULL));
    const struct rig_error error = rig_error(rig);
    assert_mentions(error.text, "nobody subscribed");
    assert_eventually(rig_counter_value(rig, LGN_TYPE_ARCHIVE_REPLAYS) == 0);
}

static void a_replay_ends_when_it_is_stopped_or_its_subscriber_leaves(void **state)
{
    struct rig *rig = rig_start(state);
    struct rig_recording recording = rig_record(rig, RIG_IPC);
    rig_append(&recording, 10);
    struct rig_reader reader = {.stream_id = recording.stream_id};
    struct lgn_replay *replay =
        start_replay(rig, recording.id, LGN_REPLAY_OPTIONS(.flags = LGN_REPLAY_FOLLOW));
    rig_read_until(replay, &reader, 10);
    assert_ok(lgn_archive_stop_replays(rig->archive, recording.id));
    assert_int_equal(rig_read_to_end(replay, &reader), -EPIPE);

    struct lgn_subscription *subscription;
    assert_ok(lgn_add_subscription(rig->client, "aeron:ipc", 5, NULL, &subscription));
    assert_ok(lgn_archive_start_replay(
        rig->archive, recording.id,
        LGN_REPLAY_OPTIONS(.channel = "aeron:ipc", .stream_id = 5, .flags = LGN_REPLAY_FOLLOW),
        NULL));
    reader.next = 0;
    assert_eventually(lgn_poll(subscription, rig_read, &reader, 99) >= 0 && reader.next == 10);
    lgn_subscription_close(subscription);
    assert_eventually(rig_counter_value(rig, LGN_TYPE_ARCHIVE_REPLAYS) == 0);
    assert_int_equal(rig_counter_value(rig, LGN_TYPE_ARCHIVE_ERRORS), 0);
}

/* Message 50 of 101 fails its checksum. */
static struct rig_recording record_and_damage(struct rig *rig)
{
    struct rig_recording recording = rig_record(rig, RIG_IPC);
    const int64_t damaged = rig_append(&recording, 50);
    assert_ok(lgn_offer(recording.publication, "intact", 6));
    rig_append(&recording, 50);
    rig_end(rig, &recording);

    char path[PATH_MAX];
    rig_segment_path(rig, recording.id, 0, path);
    const int descriptor = open(path, O_WRONLY);
    assert_int_equal(pwrite(descriptor, "broken", 6, damaged + LGN_FRAME_HEADER), 6);
    close(descriptor);
    return recording;
}

static void a_replay_delivers_what_precedes_damage_and_then_fails(void **state)
{
    struct rig *rig = rig_start(state);
    const struct rig_recording recording = record_and_damage(rig);
    struct rig_reader reader = {.stream_id = recording.stream_id};
    struct lgn_replay *replay = start_replay(rig, recording.id, NULL);

    /* The reader is slow: the driver hears of the replay's end, and of a later command, first. */
    assert_eventually(rig_counter_value(rig, LGN_TYPE_ARCHIVE_REPLAYS) == 0);
    rig_publication(rig, RIG_IPC, rig_new_stream());
    assert_int_equal(test_driver_counter(rig->server.driver, LGN_SYS_PUBLICATIONS_REVOKED), 0);
    assert_fails(rig_read_to_end(replay, &reader), -EREMOTEIO, "0-0.rec");
    assert_int_equal(reader.next, 50);
}

/* Nothing polls the manual client, so the archive's word of the damage comes before the image. */
static void what_precedes_damage_is_delivered_even_if_the_error_comes_first(void **state)
{
    struct rig *rig = rig_start(state);
    const struct rig_recording recording = record_and_damage(rig);
    struct lgn_client *client = NULL;
    struct lgn_archive *archive = NULL;
    assert_ok(lgn_connect(&client, LGN_CLIENT_OPTIONS(.dir = lgn_client_dir(rig->client),
                                                      .flags = LGN_CLIENT_MANUAL)));
    assert_ok(lgn_archive_connect(client, NULL, &archive));

    struct lgn_replay *replay = NULL;
    struct lgn_request *request = NULL;
    int rc = 0;
    assert_ok(lgn_archive_replay_async(archive, recording.id, NULL, &replay, &request));
    assert_eventually((lgn_archive_poll(archive), rc = lgn_request_poll(request)) != -EINPROGRESS);
    assert_ok(rc);
    struct rig_reader reader = {.stream_id = recording.stream_id};
    assert_fails(rig_read_to_end(replay, &reader), -EREMOTEIO, "0-0.rec");
    assert_int_equal(reader.next, 50);
    lgn_archive_close(archive);
    lgn_disconnect(client);
}

static void a_token_brings_a_replay_to_a_response_channel(void **state)
{
    struct rig *rig = rig_start(state);
    const struct rig_recording recording = rig_recorded(rig, 1000);
    char responses[96];
    lgn_format(responses, sizeof responses, "aeron:udp?control-mode=response|control=127.0.0.1:%d",
               test_free_port());
    struct lgn_archive *remote;
    assert_ok(
        lgn_archive_connect(rig->client,
                            LGN_ARCHIVE_OPTIONS(.control_channel = rig->server.control_channel,
                                                .response_channel = responses),
                            &remote));
    struct lgn_replay *replay;
    struct rig_reader reader = {.stream_id = recording.stream_id};
    assert_ok(lgn_archive_replay(remote, recording.id, NULL, &replay));
    assert_int_equal(rig_read_to_end(replay, &reader), -ENODATA);
    assert_int_equal(reader.next, 1000);

    /* The image that carried the token has gone, and the session has not. */
    assert_int_equal(lgn_archive_list(remote, NULL, NULL, NULL), 1);
    lgn_archive_close(remote);
}

static void a_token_for_another_recording_is_dropped(void **state)
{
    struct rig *rig = rig_start(state);
    const struct rig_recording recording = rig_recorded(rig, 1);
    struct bare_session session;
    bare_connect(&session, rig);
    struct lgn_archive_message replay = bare_replay(recording.id);
    replay.channel = lgn_span_of("aeron:ipc?control-mode=response");
    replay.replay_token = bare_ask(&session, BARE(REPLAY_TOKEN, .recording_id = recording.id + 1));

    bare_send(&session, replay);
    bare_ask(&session, BARE(ARCHIVE_ID));
    assert_int_equal(rig_counter_value(rig, LGN_TYPE_ARCHIVE_ERRORS), 1);
    assert_int_equal(rig_counter_value(rig, LGN_TYPE_ARCHIVE_REPLAYS), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(a_replay_gives_the_range_asked_for_at_the_recorded_positions),
        rig_test(a_follower_starts_before_any_data_and_ends_at_the_final_stop),
        rig_test(a_bound_below_the_stop_position_holds),
        rig_test(a_bounded_replay_follows_an_extension_but_never_passes_the_data),
        rig_test(a_position_in_the_middle_of_a_frame_is_refused),
        rig_test(requests_outside_the_recording_are_refused),
        rig_test(a_replay_that_nobody_subscribes_to_fails_after_its_ok),
        rig_test(a_replay_ends_when_it_is_stopped_or_its_subscriber_leaves),
        rig_test(a_replay_delivers_what_precedes_damage_and_then_fails),
        rig_test(what_precedes_damage_is_delivered_even_if_the_error_comes_first),
        rig_test(a_token_brings_a_replay_to_a_response_channel),
        rig_test(a_token_for_another_recording_is_dropped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
