/* What stock's clients rely on in an archive, in releases that the interop tests do not run. */
#include <sys/syscall.h>
#include <unistd.h>

#include "shm/counter_types.h"
#include "system/archive/bare_session.h"

static _Atomic bool deletions_stall;

int unlinkat(int fd, const char *name, int flag)
{
    while (deletions_stall && strstr(name, ".rec"))
        lgn_sleep_ns(LGN_MS);
    return syscall(SYS_unlinkat, fd, name, flag);
}

static void assert_begins(struct lgn_span text, const char *words)
{
    assert_true(text.length > strlen(words));
    assert_memory_equal(text.bytes, words, strlen(words));
}

static struct lgn_subscription *subscribe(struct rig *rig, const char *channel, int32_t stream_id)
{
    struct lgn_subscription *subscription = NULL;
    assert_ok(lgn_add_subscription(rig->client, channel, stream_id, NULL, &subscription));
    return subscription;
}

/* As the standalone C++ client sends it: without credentials or client info. */
static void a_connect_request_may_end_after_its_channel(void **state)
{
    struct rig *rig = rig_start(state);
    const struct lgn_archive_message request =
        BARE(CONNECT, .correlation_id = 7, .version = LGN_ARCHIVE_PROTOCOL,
             .stream_id = rig_new_stream(), .channel = lgn_span_of("aeron:ipc"));
    struct bare_session session = {
        .requests =
            rig_publication(rig, RIG_IPC, (int32_t)rig->server.config.local_control_stream_id),
        .responses = subscribe(rig, "aeron:ipc", request.stream_id)};
    uint8_t bytes[256];
    const ssize_t length =
        lgn_archive_encode(&request, bytes, sizeof bytes) - 2 * (ssize_t)sizeof(int32_t);
    assert_eventually(lgn_offer(session.requests, bytes, length) > 0);

    const struct lgn_archive_message answer = bare_receive(&session);
    assert_int_equal(answer.correlation_id, 7);
    assert_int_equal(answer.code, LGN_RESPONSE_OK);
}

static void two_errors_begin_with_stocks_words(void **state)
{
    ((struct rig *)*state)->server.config.max_replays = 1;
    struct rig *rig = rig_start(state);
    const int64_t id = rig_recorded(rig, 10).id;
    struct bare_session session;
    bare_connect(&session, rig);
    assert_begins(bare_refused(&session, bare_replay(9), LGN_ARC_ERROR_UNKNOWN_RECORDING).text,
                  "unknown recording id: 9; ");
    bare_ask(&session, bare_replay(id));
    assert_begins(bare_refused(&session, bare_replay(id), LGN_ARC_ERROR_MAX_REPLAYS).text,
                  "max concurrent replays reached 1; ");
}

static void only_a_truncation_that_is_good_stops_the_replays(void **state)
{
    struct rig *rig = rig_start(state);
    struct rig_recording recording = rig_record(rig, RIG_IPC);
    const int64_t cut = rig_append(&recording, 5);
    rig_append(&recording, 3000);
    rig_end(rig, &recording);
    struct lgn_replay *replay = NULL;
    assert_ok(lgn_archive_replay(rig->archive, recording.id, NULL, &replay));
    struct rig_reader reader = {.stream_id = recording.stream_id};
    rig_read_until(replay, &reader, 1);

    assert_int_equal(lgn_archive_truncate(rig->archive, recording.id, cut + 1), -ERANGE);
    assert_int_equal(rig_counter_value(rig, LGN_TYPE_ARCHIVE_REPLAYS), 1);
    assert_ok(lgn_archive_truncate(rig->archive, recording.id, cut));
    assert_int_equal(rig_read_to_end(replay, &reader), -EPIPE); /* Not a normal end. */
    rig_expect_replay(rig, recording.id, recording.stream_id, NULL, 0, 5);
}

static void a_stopped_replay_without_eos_leaves_its_reader_what_was_sent(void **state)
{
    struct rig *rig = rig_start(state);
    struct rig_recording recording = rig_record(rig, RIG_IPC);
    rig_append(&recording, 10);
    struct bare_session session;
    bare_connect(&session, rig);
    struct lgn_archive_message request = bare_replay(recording.id);
    request.channel = lgn_span_of("aeron:ipc?eos=false");
    struct lgn_subscription *subscription = subscribe(rig, "aeron:ipc", request.stream_id);
    const int64_t replay_id = bare_ask(&session, request);
    assert_eventually(rig_counter_value(rig, LGN_TYPE_REPLAYER_BYTES) >= recording.position);

    bare_ask(&session, BARE(STOP_REPLAY, .replay_id = replay_id));
    assert_eventually(rig_counter_value(rig, LGN_TYPE_ARCHIVE_REPLAYS) == 0);
    subscribe(rig, "aeron:ipc", rig_new_stream()); /* The driver has then seen the close. */
    assert_false(lgn_image_is_revoked(lgn_next_image(subscription, NULL)));
    struct rig_reader reader = {.stream_id = recording.stream_id};
    assert_eventually(lgn_poll(subscription, rig_read, &reader, 99) >= 0 && reader.next == 10);
    bare_ask(&session, BARE(STOP_REPLAY, .replay_id = replay_id));
}

static void a_replay_may_start_where_the_recorder_has_yet_to_get(void **state)
{
    struct rig *rig = rig_start(state);
    struct rig_recording recording = rig_record(rig, RIG_IPC);
    rig_append(&recording, 1);
    struct bare_session session;
    bare_connect(&session, rig);
    struct lgn_archive_message request = bare_replay(recording.id);
    struct lgn_subscription *subscription = subscribe(rig, "aeron:ipc", request.stream_id);

    archive_fixture_pause(&rig->server);
    request.position = rig_publish(recording.publication, 1, 9);
    bare_send(&session, request);
    archive_fixture_resume(&rig->server);
    assert_int_equal(bare_receive(&session).code, LGN_RESPONSE_OK);

    rig_publish(recording.publication, 10, 5);
    struct rig_reader reader = {.stream_id = recording.stream_id, .next = 10};
    assert_eventually(lgn_poll(subscription, rig_read, &reader, 99) >= 0 && reader.next == 15);
    request.position += LGN_GIB;
    bare_refused(&session, request, LGN_ARC_ERROR_INVALID_POSITION);
}

static void a_replay_that_is_stopped_before_it_begins_is_no_error(void **state)
{
    struct rig *rig = rig_start(state);
    const int64_t id = rig_recorded(rig, 10).id;
    struct bare_session session;
    bare_connect(&session, rig);
    archive_fixture_pause(&rig->server);
    bare_send(&session, bare_replay(id));
    bare_send(&session, BARE(STOP_ALL_REPLAYS, .recording_id = id));
    archive_fixture_resume(&rig->server);
    for (int i = 0; i < 2; i++)
        assert_int_equal(bare_receive(&session).code, LGN_RESPONSE_OK);
    assert_eventually(rig_counter_value(rig, LGN_TYPE_ARCHIVE_REPLAYS) == 0);
    bare_ask(&session, BARE(STOP_POSITION, .recording_id = id)); /* No error has come before it. */
}

static void a_slow_deletion_is_answered_before_its_files_have_gone(void **state)
{
    struct rig *rig = rig_start(state);
    const int64_t id = rig_recorded(rig, 1000).id;
    struct bare_session session;
    bare_connect(&session, rig);
    deletions_stall = true;
    bare_send(&session, BARE(PURGE_RECORDING, .recording_id = id));
    const struct lgn_archive_message answer = bare_receive(&session);
    const bool has_files = rig_has_segment(rig, id, 0);
    deletions_stall = false;
    assert_int_equal(answer.code, LGN_RESPONSE_OK);
    assert_true(has_files);

    assert_int_equal(lgn_archive_list(rig->archive, NULL, NULL, NULL), 0);
    assert_int_equal(bare_receive(&session).signal, LGN_SIGNAL_DELETE);
    assert_false(rig_has_segment(rig, id, 0));
}

static void the_recording_limit_counts_requests_that_have_no_stream_yet(void **state)
{
    ((struct rig *)*state)->server.config.max_recordings = 2;
    struct rig *rig = rig_start(state);
    int64_t subscription_id = 0;
    for (int32_t stream_id = 1; stream_id <= 2; stream_id++)
        assert_ok(
            lgn_archive_start_recording(rig->archive, RIG_IPC, stream_id, NULL, &subscription_id));
    assert_int_equal(lgn_archive_start_recording(rig->archive, RIG_IPC, 3, NULL, NULL), -EMFILE);

    struct bare_session session;
    bare_connect(&session, rig);
    bare_ask(&session, BARE(STOP_SUBSCRIPTION, .subscription_id = subscription_id));
    assert_ok(lgn_archive_start_recording(rig->archive, RIG_IPC, 3, NULL, NULL));
}

static void segments_attach_when_the_first_frame_lies_far_into_its_file(void **state)
{
    enum { SEGMENT = 8 * 1024 * 1024, START = 3 * 1024 * 1024 };
    ((struct rig *)*state)->server.config.segment_length = SEGMENT;
    struct rig *rig = rig_start(state);
    struct rig_recording recording =
        rig_record(rig, "aeron:ipc?term-length=4m|init-term-id=0|term-id=0|term-offset=3145728");
    while (rig_append(&recording, 500) <= SEGMENT)
        continue;
    assert_ok(lgn_archive_detach_segments(rig->archive, recording.id, SEGMENT));
    assert_int_equal(lgn_archive_attach_segments(rig->archive, recording.id), 1);
    assert_int_equal(rig_position(rig, recording.id, LGN_POSITION_START), START);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(a_connect_request_may_end_after_its_channel),
        rig_test(two_errors_begin_with_stocks_words),
        rig_test(only_a_truncation_that_is_good_stops_the_replays),
        rig_test(a_stopped_replay_without_eos_leaves_its_reader_what_was_sent),
        rig_test(a_replay_may_start_where_the_recorder_has_yet_to_get),
        rig_test(a_replay_that_is_stopped_before_it_begins_is_no_error),
        rig_test(a_slow_deletion_is_answered_before_its_files_have_gone),
        rig_test(the_recording_limit_counts_requests_that_have_no_stream_yet),
        rig_test(segments_attach_when_the_first_frame_lies_far_into_its_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
