#include <inttypes.h>

#include "base/text.h"
#include "shm/counter_types.h"
#include "system/archive/bare_session.h"
#include "wire/archive_counter.h"

#define MID_TERM RIG_IPC "|init-term-id=7|term-id=10|term-offset=3392"
enum { MID_TERM_POSITION = 3 * RIG_TERM_LENGTH + 3392 };

static const char *udp_channel(char channel[128], const char *parameters)
{
    lgn_format(channel, 128, "aeron:udp?endpoint=127.0.0.1:%d|term-length=64k%s", test_free_port(),
               parameters);
    return channel;
}

static void a_stream_is_replayed_as_it_was_published(void **state)
{
    struct rig *rig = rig_start(state);
    const struct rig_recording recording = rig_recorded(rig, 5000);

    const struct lgn_recording_info info = rig_describe(rig, recording.id);
    assert_int_equal(info.start_position, 0);
    assert_int_equal(info.stop_position, recording.position);
    assert_int_equal(info.stream_id, recording.stream_id);
    assert_int_equal(info.segment_length, RIG_SEGMENT_LENGTH);
    assert_true(info.start_epoch_ms > 0 && info.stop_epoch_ms >= info.start_epoch_ms);
    rig_expect_replay(rig, recording.id, recording.stream_id, NULL, 0, 5000);
    assert_int_equal(rig_counter_value(rig, LGN_TYPE_RECORDER_BYTES), recording.position);
    assert_eventually(rig_counter_value(rig, LGN_TYPE_REPLAYER_BYTES) == recording.position);
}

static void a_recorder_that_shares_its_thread_records_the_same(void **state)
{
    ((struct rig *)*state)->server.config.threading_mode = "SHARED";
    a_stream_is_replayed_as_it_was_published(state);
}

static void a_udp_publication_is_recorded_through_a_spy(void **state)
{
    struct rig *rig = rig_start(state);
    char channel[128];
    struct rig_recording recording = rig_record(rig, udp_channel(channel, "|ssc=true"));
    rig_append(&recording, 2000);
    rig_end(rig, &recording);
    rig_expect_replay(rig, recording.id, recording.stream_id, NULL, 0, 2000);
}

static void a_remote_stream_is_recorded_from_the_network(void **state)
{
    struct rig *rig = rig_start(state);
    char channel[128];
    const int32_t stream_id = rig_new_stream();
    assert_ok(lgn_archive_start_recording(rig->archive, udp_channel(channel, ""), stream_id,
                                          LGN_RECORD_OPTIONS(.flags = LGN_RECORD_REMOTE), NULL));
    struct lgn_publication *publication = rig_publication(rig, channel, stream_id);
    const int64_t id = rig_signal(rig, LGN_SIGNAL_START).recording_id;
    const int64_t position = rig_publish(publication, 0, 2000);
    lgn_publication_close(publication);

    assert_int_equal(rig_signal(rig, LGN_SIGNAL_STOP).position, position);
    rig_expect_replay(rig, id, stream_id, NULL, 0, 2000);
}

static void each_image_is_a_recording_of_its_own(void **state)
{
    struct rig *rig = rig_start(state);
    const int32_t stream_id = rig_new_stream();
    int64_t subscription_id;
    assert_ok(
        lgn_archive_start_recording(rig->archive, RIG_IPC, stream_id, NULL, &subscription_id));
    for (int64_t id = 0; id < 2; id++) {
        const int64_t position = rig_publish(rig_publication(rig, RIG_IPC, stream_id), id, 300);
        const struct lgn_signal start = rig_signal(rig, LGN_SIGNAL_START);
        assert_int_equal(start.recording_id, id);
        assert_int_equal(start.subscription_id, subscription_id);
        assert_eventually(rig_position(rig, id, LGN_POSITION_ACTIVE) == position);
    }
    assert_ok(lgn_archive_stop_channel(rig->archive, "aeron:ipc", stream_id));
    rig_signal(rig, LGN_SIGNAL_STOP);
    rig_signal(rig, LGN_SIGNAL_STOP);
    for (int64_t id = 0; id < 2; id++)
        rig_expect_replay(rig, id, stream_id, NULL, id, id + 300);
}

static void the_counters_run_from_the_join_position_to_the_stop(void **state)
{
    ((struct rig *)*state)->server.config.archive_id = 77;
    struct rig *rig = rig_start(state);
    struct rig_recording recording = rig_record(rig, MID_TERM);
    const int32_t session_id = lgn_publication_info(recording.publication)->session_id;

    struct lgn_counter_snapshot position, durable;
    struct lgn_recording_key key;
    char label[128];
    assert_true(rig_counter(rig, LGN_TYPE_REC_POSITION, &position));
    assert_true(rig_counter(rig, LGN_TYPE_REC_DURABLE, &durable));
    assert_int_equal(position.value, MID_TERM_POSITION);
    assert_int_equal(durable.value, MID_TERM_POSITION);
    assert_memory_equal(position.key, durable.key, sizeof position.key);
    assert_true(lgn_recording_key_decode(&key, position.key));
    assert_true(key.recording_id == 0 && key.archive_id == 77 && key.session_id == session_id);
    lgn_format(label, sizeof label, "rec-pos: 0 %d %d aeron:ipc?session-id=%d - archiveId=77",
               session_id, recording.stream_id, session_id);
    assert_string_equal(position.label, label);

    rig_append(&recording, 1000);
    assert_int_equal(rig_counter_value(rig, LGN_TYPE_REC_POSITION), recording.position);
    assert_eventually(rig_counter_value(rig, LGN_TYPE_REC_DURABLE) == recording.position);
    assert_int_equal(rig_position(rig, 0, LGN_POSITION_DURABLE), recording.position);
    assert_int_equal(rig_position(rig, 0, LGN_POSITION_STOP), -1);
    assert_int_equal(rig_counter_value(rig, LGN_TYPE_ARCHIVE_RECORDINGS), 1);

    rig_end(rig, &recording);
    assert_eventually(!rig_counter(rig, LGN_TYPE_REC_POSITION, &position));
    assert_int_equal(rig_counter_value(rig, LGN_TYPE_ARCHIVE_RECORDINGS), 0);
    assert_int_equal(rig_position(rig, 0, LGN_POSITION_START), MID_TERM_POSITION);
    assert_int_equal(rig_position(rig, 0, LGN_POSITION_ACTIVE), -1);
    assert_int_equal(rig_position(rig, 0, LGN_POSITION_RECORDED), recording.position);
    rig_expect_replay(rig, 0, recording.stream_id, NULL, 0, 1000);
}

static void with_sync_always_durable_does_not_wait_for_the_interval(void **state)
{
    ((struct rig *)*state)->server.config.file_sync_level = 1;
    ((struct rig *)*state)->server.config.sync_interval_ns = 3600 * LGN_SECOND;
    struct rig *rig = rig_start(state);
    struct rig_recording recording = rig_record(rig, RIG_IPC);
    for (int i = 0; i < 10; i++) {
        const int64_t position = rig_append(&recording, 10);
        assert_eventually(rig_counter_value(rig, LGN_TYPE_REC_DURABLE) == position);
    }
}

static void with_sync_never_nothing_is_called_durable(void **state)
{
    ((struct rig *)*state)->server.config.sync = "never";
    struct rig *rig = rig_start(state);
    struct rig_recording recording = rig_record(rig, RIG_IPC);
    rig_append(&recording, 10);
    struct lgn_counter_snapshot counter;
    assert_false(rig_counter(rig, LGN_TYPE_REC_DURABLE, &counter));
    assert_int_equal(
        lgn_recording_await(recording.handle, recording.position, LGN_DURABLE, TEST_TIMEOUT_NS),
        -ENOTSUP);
}

static void a_key_is_held_once_and_is_free_as_soon_as_it_is_stopped(void **state)
{
    struct rig *rig = rig_start(state);
    int64_t subscription_id;
    assert_ok(lgn_archive_start_recording(rig->archive, RIG_IPC, 5, NULL, &subscription_id));
    assert_fails(lgn_archive_start_recording(rig->archive, "aeron:ipc?alias=b", 5, NULL, NULL),
                 -EEXIST, "being recorded already");

    assert_ok(lgn_archive_stop_subscription(rig->archive, subscription_id));
    assert_int_equal(lgn_archive_stop_subscription(rig->archive, subscription_id), -ESRCH);
    assert_int_equal(lgn_archive_stop_channel(rig->archive, RIG_IPC, 5), -ESRCH);
    assert_ok(lgn_archive_start_recording(rig->archive, RIG_IPC, 5, NULL, NULL));
}

static void a_stop_during_set_up_keeps_what_was_published_before_it(void **state)
{
    struct rig *rig = rig_start(state);
    struct bare_session session;
    bare_connect(&session, rig);
    assert_ok(lgn_archive_start_recording(rig->archive, RIG_IPC, 5, NULL, NULL));

    archive_fixture_pause(&rig->server);
    struct lgn_publication *publication = rig_publication(rig, RIG_IPC, 5);
    const int64_t position = rig_publish(publication, 0, 10);
    bare_send(&session, BARE(STOP_CHANNEL, .stream_id = 5, .channel = lgn_span_of(RIG_IPC)));
    archive_fixture_resume(&rig->server);

    assert_int_equal(bare_receive(&session).code, LGN_RESPONSE_OK);
    (void)lgn_offer(publication, "too late", 8);
    assert_int_equal(rig_signal(rig, LGN_SIGNAL_STOP).position, position);
}

static void stopping_one_recording_leaves_its_sibling_running(void **state)
{
    struct rig *rig = rig_start(state);
    const int32_t stream_id = rig_new_stream();
    assert_ok(lgn_archive_start_recording(rig->archive, RIG_IPC, stream_id, NULL, NULL));
    struct lgn_publication *stopped = rig_publication(rig, RIG_IPC, stream_id);
    rig_signal(rig, LGN_SIGNAL_START);
    struct lgn_publication *sibling = rig_publication(rig, RIG_IPC, stream_id);
    rig_signal(rig, LGN_SIGNAL_START);

    assert_int_equal(lgn_archive_stop_recording(rig->archive, 0), 1);
    assert_int_equal(rig_signal(rig, LGN_SIGNAL_STOP).recording_id, 0);
    assert_int_equal(lgn_archive_stop_recording(rig->archive, 0), 0);
    rig_publish(stopped, 0, 500); /* Many windows: it is not held back. */
    const int64_t position = rig_publish(sibling, 0, 500);
    assert_eventually(rig_position(rig, 1, LGN_POSITION_ACTIVE) == position);

    assert_int_equal(lgn_archive_stop_recording(rig->archive, 1), 0);
    assert_eventually(!lgn_publication_is_connected(sibling));
    assert_fails(lgn_archive_stop_recording(rig->archive, 2), -ENOENT, "unknown recording id: 2; ");
}

static void a_tagged_publication_is_recorded_without_its_siblings(void **state)
{
    struct rig *rig = rig_start(state);
    const int32_t stream_id = rig_new_stream();
    const char *channel = "aeron:udp?control-mode=manual|tags=7|ssc=true|term-length=64k";
    struct lgn_publication *other = rig_publication(rig, channel, stream_id);
    struct lgn_publication *wanted = rig_publication(rig, channel, stream_id);
    struct lgn_recording *recording = NULL;
    assert_ok(lgn_archive_record(rig->archive, wanted, NULL, &recording));
    assert_int_equal(rig_describe(rig, lgn_recording_id(recording)).session_id,
                     lgn_publication_info(wanted)->session_id);
    rig_publish(other, 0, 500);
    assert_fails(lgn_recording_await(recording, 32, LGN_RECORDED, 0), -ETIMEDOUT, "not yet");
}

static void auto_stop_ends_the_subscription_with_its_first_recording(void **state)
{
    struct rig *rig = rig_start(state);
    const int32_t stream_id = rig_new_stream();
    assert_ok(lgn_archive_start_recording(rig->archive, RIG_IPC, stream_id,
                                          LGN_RECORD_OPTIONS(.flags = LGN_RECORD_AUTO_STOP), NULL));
    struct lgn_publication *first = rig_publication(rig, RIG_IPC, stream_id);
    rig_publication(rig, RIG_IPC, stream_id);
    rig_signal(rig, LGN_SIGNAL_START);
    rig_signal(rig, LGN_SIGNAL_START);

    lgn_publication_close(first);
    rig_signal(rig, LGN_SIGNAL_STOP);
    assert_int_equal(lgn_archive_stop_channel(rig->archive, RIG_IPC, stream_id), -ESRCH);
    rig_signal(rig, LGN_SIGNAL_STOP);
}

static void an_extension_continues_a_recording_under_its_own_session(void **state)
{
    struct rig *rig = rig_start(state);
    struct rig_recording recording = rig_recorded(rig, 700);
    const struct lgn_record_options *extend =
        LGN_RECORD_OPTIONS(.flags = LGN_RECORD_EXTEND, .recording_id = recording.id);
    recording.publication = rig_continuation(rig, recording.id, RIG_IPC);
    assert_ok(lgn_archive_record(rig->archive, recording.publication, extend, &recording.handle));

    assert_int_equal(rig_signal(rig, LGN_SIGNAL_EXTEND).position, recording.position);
    const struct lgn_recording_info info = rig_describe(rig, recording.id);
    assert_int_equal(info.stop_position, -1);
    assert_int_equal(info.session_id, lgn_publication_info(recording.publication)->session_id);
    assert_fails(
        lgn_archive_start_recording(rig->archive, RIG_IPC, recording.stream_id, extend, NULL),
        -EBUSY, "is active");

    rig_append(&recording, 700);
    rig_end(rig, &recording);
    rig_expect_replay(rig, recording.id, recording.stream_id, NULL, 0, 1400);
}

static void a_stream_that_does_not_continue_a_recording_cannot_extend_it(void **state)
{
    struct rig *rig = rig_start(state);
    struct rig_recording recording = rig_recorded(rig, 10);
    const struct lgn_record_options *extend =
        LGN_RECORD_OPTIONS(.flags = LGN_RECORD_EXTEND, .recording_id = recording.id);
    assert_int_equal(lgn_archive_start_recording(rig->archive, RIG_IPC, 5, extend, NULL), -ENOENT);

    struct lgn_publication *stranger = rig_publication(rig, RIG_IPC, recording.stream_id);
    assert_int_equal(lgn_archive_record(rig->archive, stranger, extend, &recording.handle),
                     -EILSEQ);
    assert_eventually(!lgn_publication_is_connected(stranger));
    assert_int_equal(rig_position(rig, recording.id, LGN_POSITION_STOP), recording.position);
}

static void a_nearly_full_disk_refuses_new_recordings(void **state)
{
    ((struct rig *)*state)->server.config.low_space_threshold = INT64_MAX;
    struct rig *rig = rig_start(state);
    assert_fails(lgn_archive_start_recording(rig->archive, RIG_IPC, 5, NULL, NULL), -ENOSPC,
                 "low.storage.space.threshold");
}

static void keep_event(void *context, const struct lgn_message *message)
{
    assert_ok(lgn_recording_event_decode(message, context));
}

static struct lgn_recording_event next_event(struct lgn_subscription *events)
{
    struct lgn_recording_event event = {0};
    assert_eventually(lgn_poll(events, keep_event, &event, 1) == 1);
    return event;
}

static void events_tell_of_start_progress_and_stop(void **state)
{
    struct lgn_archive_config *config = &((struct rig *)*state)->server.config;
    config->events_enabled = true;
    config->events_channel = RIG_IPC;
    struct rig *rig = rig_start(state);
    struct lgn_subscription *events;
    assert_ok(lgn_add_subscription(rig->client, RIG_IPC, 30, NULL, &events));
    assert_eventually(lgn_next_image(events, NULL));

    struct rig_recording recording = rig_record(rig, MID_TERM);
    struct lgn_recording_event event = next_event(events);
    assert_int_equal(event.type, LGN_EVENT_STARTED);
    assert_int_equal(event.start_position, MID_TERM_POSITION);
    assert_int_equal(event.stream_id, recording.stream_id);

    rig_append(&recording, 100);
    do {
        event = next_event(events);
        assert_int_equal(event.type, LGN_EVENT_PROGRESS);
    } while (event.position < recording.position);

    rig_end(rig, &recording);
    event = next_event(events);
    assert_int_equal(event.type, LGN_EVENT_STOPPED);
    assert_int_equal(event.position, recording.position);
}

static void recordings_that_begin_together_start_in_order(void **state)
{
    enum { IMAGES = 50, TRIES = 4 };
    struct rig *rig = rig_start(state);
    const int32_t stream = rig_new_stream();
    for (int i = 0; i < IMAGES; i++)
        rig_publication(rig, RIG_IPC, stream);
    for (int64_t id = 0; id < (int64_t)TRIES * IMAGES;) {
        assert_ok(lgn_archive_start_recording(rig->archive, RIG_IPC, stream, NULL, NULL));
        for (int i = 0; i < IMAGES; i++)
            assert_int_equal(rig_signal(rig, LGN_SIGNAL_START).recording_id, id++);
        assert_ok(lgn_archive_stop_channel(rig->archive, RIG_IPC, stream));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(a_stream_is_replayed_as_it_was_published),
        rig_test(a_recorder_that_shares_its_thread_records_the_same),
        rig_test(a_udp_publication_is_recorded_through_a_spy),
        rig_test(a_remote_stream_is_recorded_from_the_network),
        rig_test(each_image_is_a_recording_of_its_own),
        rig_test(the_counters_run_from_the_join_position_to_the_stop),
        rig_test(with_sync_always_durable_does_not_wait_for_the_interval),
        rig_test(with_sync_never_nothing_is_called_durable),
        rig_test(a_key_is_held_once_and_is_free_as_soon_as_it_is_stopped),
        rig_test(a_stop_during_set_up_keeps_what_was_published_before_it),
        rig_test(stopping_one_recording_leaves_its_sibling_running),
        rig_test(a_tagged_publication_is_recorded_without_its_siblings),
        rig_test(auto_stop_ends_the_subscription_with_its_first_recording),
        rig_test(an_extension_continues_a_recording_under_its_own_session),
        rig_test(a_stream_that_does_not_continue_a_recording_cannot_extend_it),
        rig_test(a_nearly_full_disk_refuses_new_recordings),
        rig_test(events_tell_of_start_progress_and_stop),
        rig_test(recordings_that_begin_together_start_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
