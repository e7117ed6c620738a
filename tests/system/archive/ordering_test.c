/* A stop keeps what was offered before it, and no request trips over what has just finished.
 * Races are met by pausing the archive, or by going round many times. */
#include "base/text.h"
#include "system/archive/bare_session.h"

enum { ROUNDS = 40, FEW = 20 /* Messages that fit one window. */ };

static struct rig *start_with_limits_of_one(void **state)
{
    struct lgn_archive_config *config = &((struct rig *)*state)->server.config;
    config->max_recordings = config->max_replays = 1;
    return rig_start(state);
}

static const char *udp_channel(char channel[128], const char *parameters)
{
    lgn_format(channel, 128, "aeron:udp?endpoint=127.0.0.1:%d|term-length=64k%s", test_free_port(),
               parameters);
    return channel;
}

static void each_kind_of_stop_keeps_what_the_recorder_has_yet_to_read(void **state)
{
    struct rig *rig = rig_start(state);
    struct bare_session session;
    bare_connect(&session, rig);
    for (int64_t id = 0; id < 12; id++) {
        char udp[128];
        const char *channel = id % 2 ? RIG_IPC : udp_channel(udp, "|ssc=true");
        const int32_t stream_id = rig_new_stream();
        int64_t subscription_id;
        assert_ok(
            lgn_archive_start_recording(rig->archive, channel, stream_id, NULL, &subscription_id));
        struct lgn_publication *publication = rig_publication(rig, channel, stream_id);
        rig_signal(rig, LGN_SIGNAL_START);
        const struct lgn_archive_message stops[] = {
            BARE(STOP_CHANNEL, .stream_id = stream_id, .channel = lgn_span_of(channel)),
            BARE(STOP_SUBSCRIPTION, .subscription_id = subscription_id),
            BARE(STOP_RECORDING, .recording_id = id),
        };

        archive_fixture_pause(&rig->server);
        const int64_t position = rig_publish(publication, 0, FEW);
        bare_send(&session, stops[id % 3]);
        archive_fixture_resume(&rig->server);

        assert_int_equal(bare_receive(&session).code, LGN_RESPONSE_OK);
        (void)lgn_offer(publication, "too late", 8);
        assert_int_equal(rig_position(rig, id, LGN_POSITION_STOP), position);
        lgn_publication_close(publication);
    }
}

static void a_stop_straight_after_the_first_messages_leaves_a_whole_recording(void **state)
{
    struct rig *rig = start_with_limits_of_one(state);
    const int32_t stream_id = rig_new_stream();
    int64_t positions[5 * ROUNDS];
    for (size_t id = 0; id < LGN_COUNT_OF(positions); id++) {
        assert_ok(lgn_archive_start_recording(rig->archive, RIG_IPC, stream_id, NULL, NULL));
        struct lgn_publication *publication = rig_publication(rig, RIG_IPC, stream_id);
        positions[id] = rig_publish(publication, 0, 3);
        assert_ok(lgn_archive_stop_channel(rig->archive, RIG_IPC, stream_id));
        lgn_publication_close(publication);
    }
    assert_int_equal(lgn_archive_list(rig->archive, NULL, NULL, NULL), LGN_COUNT_OF(positions));
    for (size_t id = 0; id < LGN_COUNT_OF(positions); id++)
        assert_int_equal(rig_describe(rig, (int64_t)id).stop_position, positions[id]);
}

static void a_stop_waits_for_an_earlier_claim_but_not_for_ever(void **state)
{
    struct rig *rig = rig_start(state);
    for (int64_t id = 0; id < 2; id++) {
        const int32_t stream_id = rig_new_stream();
        struct lgn_publication *publication;
        struct lgn_claim claim;
        assert_ok(lgn_archive_start_recording(rig->archive, RIG_IPC, stream_id, NULL, NULL));
        assert_ok(lgn_add_publication(rig->client, RIG_IPC, stream_id, &publication));
        rig_signal(rig, LGN_SIGNAL_START);
        const int64_t before = rig_publish(publication, 0, 1);
        assert_ok(lgn_claim(publication, 8, &claim));
        const int64_t after = rig_publish(publication, 1, 1);

        assert_ok(lgn_archive_stop_channel(rig->archive, RIG_IPC, stream_id));
        if (id == 0)
            lgn_commit(&claim);
        assert_int_equal(rig_position(rig, id, LGN_POSITION_STOP), id == 0 ? after : before);
    }
}

/* A small window keeps most of what has been offered at the sender. */
static struct lgn_publication *record_remotely(struct rig *rig, int32_t stream_id, char *channel)
{
    udp_channel(channel, "|rcv-wnd=4096");
    assert_ok(lgn_archive_start_recording(rig->archive, channel, stream_id,
                                          LGN_RECORD_OPTIONS(.flags = LGN_RECORD_REMOTE), NULL));
    struct lgn_publication *publication = rig_publication(rig, channel, stream_id);
    rig_signal(rig, LGN_SIGNAL_START);
    return publication;
}

static void a_stop_keeps_what_is_still_on_its_way_over_the_network(void **state)
{
    struct rig *rig = rig_start(state);
    char channel[128];
    const int32_t stream_id = rig_new_stream();
    const int64_t position = rig_publish(record_remotely(rig, stream_id, channel), 0, 1000);
    assert_ok(lgn_archive_stop_channel(rig->archive, channel, stream_id));
    assert_int_equal(rig_signal(rig, LGN_SIGNAL_STOP).position, position);
}

static void so_does_a_shutdown(void **state)
{
    struct rig *rig = rig_start(state);
    char channel[128];
    struct lgn_publication *publication = record_remotely(rig, rig_new_stream(), channel);
    archive_fixture_pause(&rig->server);
    const int64_t position = rig_publish(publication, 0, 100);
    rig_restart(rig);
    assert_int_equal(rig_position(rig, 0, LGN_POSITION_STOP), position);
}

static void a_remote_publisher_that_carries_on_cannot_put_off_a_stop(void **state)
{
    struct rig *rig = rig_start(state);
    char channel[128];
    const int32_t stream_id = rig_new_stream();
    struct lgn_publication *publication = record_remotely(rig, stream_id, channel);
    assert_ok(lgn_archive_stop_channel(rig->archive, channel, stream_id));
    assert_eventually((lgn_offer(publication, "", 0), lgn_archive_poll(rig->archive) >= 0) &&
                      rig->signals[rig->signal_count - 1].type == LGN_SIGNAL_STOP);
}

static void auto_stop_keeps_what_a_sibling_and_a_departed_client_offered(void **state)
{
    struct rig *rig = rig_start(state);
    const int32_t stream_id = rig_new_stream();
    struct lgn_archive *departing;
    assert_ok(lgn_archive_connect(rig->client, NULL, &departing));
    assert_ok(lgn_archive_start_recording(departing, RIG_IPC, stream_id,
                                          LGN_RECORD_OPTIONS(.flags = LGN_RECORD_AUTO_STOP), NULL));
    archive_fixture_pause(&rig->server);
    struct lgn_publication *first = rig_publication(rig, RIG_IPC, stream_id);
    const int64_t position = rig_publish(first, 0, FEW);
    lgn_publication_close(first);
    lgn_archive_close(departing);
    rig_publish(rig_publication(rig, RIG_IPC, stream_id), 0, FEW);
    archive_fixture_resume(&rig->server);

    assert_eventually(lgn_archive_list(rig->archive, NULL, NULL, NULL) == 2);
    for (int64_t id = 0; id < 2; id++)
        assert_eventually(rig_position(rig, id, LGN_POSITION_STOP) == position);
}

static void a_start_after_a_stop_takes_up_the_stream_where_that_ended(void **state)
{
    struct rig *rig = start_with_limits_of_one(state);
    const int32_t stream_id = rig_new_stream();
    struct lgn_publication *publication = rig_publication(rig, RIG_IPC, stream_id);
    for (int64_t id = 0; id < ROUNDS; id++) {
        assert_ok(lgn_archive_start_recording(rig->archive, RIG_IPC, stream_id, NULL, NULL));
        rig_publish(publication, id * FEW, FEW);
        assert_ok(lgn_archive_stop_channel(rig->archive, RIG_IPC, stream_id));
    }
    assert_int_equal(lgn_archive_list(rig->archive, NULL, NULL, NULL), ROUNDS);
    for (int64_t id = 0; id < ROUNDS; id++)
        rig_expect_replay(rig, id, stream_id, NULL, id * FEW, (id + 1) * FEW);
}

static void closing_a_publication_is_enough_to_purge_or_record_again(void **state)
{
    struct rig *rig = start_with_limits_of_one(state);
    const int32_t stream_id = rig_new_stream();
    for (int64_t id = 0; id < ROUNDS; id++) {
        assert_ok(lgn_archive_start_recording(rig->archive, RIG_IPC, stream_id,
                                              LGN_RECORD_OPTIONS(.flags = LGN_RECORD_AUTO_STOP),
                                              NULL));
        struct lgn_publication *publication = rig_publication(rig, RIG_IPC, stream_id);
        assert_int_equal(rig_signal(rig, LGN_SIGNAL_START).recording_id, id);
        rig_publish(publication, 0, FEW);
        lgn_publication_close(publication);
        if (id % 2)
            assert_int_equal(lgn_archive_purge(rig->archive, id), 1);
    }
}

static void a_standing_extension_takes_a_successor_that_comes_at_once(void **state)
{
    struct rig *rig = rig_start(state);
    const struct rig_recording recording = rig_recorded(rig, FEW);
    const struct lgn_recording_info info = rig_describe(rig, recording.id);
    assert_ok(lgn_archive_start_recording(
        rig->archive, RIG_IPC, recording.stream_id,
        LGN_RECORD_OPTIONS(.flags = LGN_RECORD_EXTEND, .recording_id = recording.id), NULL));

    archive_fixture_pause(&rig->server);
    int64_t position = recording.position;
    for (int64_t i = 1; i < 4; i++) {
        char channel[160];
        lgn_format(channel, sizeof channel, RIG_IPC "|init-term-id=%d|term-id=%d|term-offset=%d",
                   info.initial_term_id, info.initial_term_id, (int)position);
        struct lgn_publication *publication = rig_publication(rig, channel, recording.stream_id);
        position = rig_publish(publication, i * FEW, FEW);
        lgn_publication_close(publication);
    }
    rig_publication(rig, RIG_IPC, rig_new_stream()); /* By now the driver has seen them close. */
    archive_fixture_resume(&rig->server);

    for (int i = 1; i < 4; i++)
        rig_signal(rig, LGN_SIGNAL_STOP);
    rig_expect_replay(rig, recording.id, recording.stream_id, NULL, 0, 4 * FEW);
}

/* As a stock program does: it counts messages, and neither stops the replay nor sees it end. */
static struct lgn_subscription *read_replay(struct rig *rig, const struct rig_recording *recording,
                                            const char *channel, int64_t count, int64_t *replay_id)
{
    struct lgn_subscription *subscription;
    struct rig_reader reader = {.stream_id = recording->stream_id};
    assert_ok(lgn_add_subscription(rig->client, channel, 5, NULL, &subscription));
    assert_ok(lgn_archive_start_replay(rig->archive, recording->id,
                                       LGN_REPLAY_OPTIONS(.channel = channel, .stream_id = 5),
                                       replay_id));
    while (reader.next < count) {
        assert_ok(lgn_subscription_wait(subscription, TEST_TIMEOUT_NS));
        assert_ok(lgn_poll(subscription, rig_read, &reader, 1));
    }
    return subscription;
}

static void a_replay_that_was_read_or_left_is_in_nobodys_way(void **state)
{
    struct rig *rig = start_with_limits_of_one(state);
    for (int round = 0; round < ROUNDS; round++) {
        const struct rig_recording recording = rig_recorded(rig, 500);
        char channel[64];
        for (int i = 0; i < 2; i++) {
            lgn_format(channel, sizeof channel, "aeron:ipc?session-id=%d", 2 * round + i);
            lgn_subscription_close(
                read_replay(rig, &recording, channel, round % 2 ? 500 : 1, NULL));
        }
        assert_ok(round % 4 < 2 ? lgn_archive_purge(rig->archive, recording.id)
                                : lgn_archive_truncate(rig->archive, recording.id, 0));
    }
}

static void a_replay_can_have_the_session_id_of_one_that_is_over(void **state)
{
    struct rig *rig = rig_start(state);
    const struct rig_recording recording = rig_recorded(rig, FEW);
    char udp[128];
    const char *channels[] = {"aeron:ipc?session-id=7", udp_channel(udp, "|session-id=7|linger=0")};
    for (int i = 0; i < 6; i++)
        lgn_subscription_close(read_replay(rig, &recording, channels[i / 3], FEW, NULL));
}

static void but_not_of_one_that_is_running(void **state)
{
    struct rig *rig = rig_start(state);
    const struct rig_recording recording = rig_recorded(rig, 1000);
    const char *channel = "aeron:ipc?session-id=7";
    read_replay(rig, &recording, channel, 1, NULL);
    assert_fails(lgn_archive_start_replay(rig->archive, recording.id,
                                          LGN_REPLAY_OPTIONS(.channel = channel, .stream_id = 5),
                                          NULL),
                 -EREMOTEIO, "clashing");
}

static void a_replication_that_has_ended_or_been_stopped_is_in_nobodys_way(void **state)
{
    ((struct rig *)*state)->server.config.max_recordings = 1;
    struct rig *rig = rig_start(state);
    const struct rig_recording recording = rig_recorded(rig, 300);
    const char *source = rig->server.control_channel;
    for (int round = 0; round < 10; round++) {
        int64_t id;
        assert_ok(lgn_archive_replicate(rig->archive, source, recording.id, NULL, &id));
        const int64_t copy = rig_signal(rig, LGN_SIGNAL_REPLICATE).recording_id;
        if (round % 2) {
            (void)lgn_archive_stop_replication(rig->archive, id); /* It may have ended. */
            assert_ok(lgn_archive_purge(rig->archive, copy));
        }
        rig_signal(rig, LGN_SIGNAL_REPLICATE_END);
        if (round % 4 == 2)
            assert_int_equal(rig_position(rig, copy, LGN_POSITION_STOP), recording.position);
        assert_int_equal(rig->error.code, 0);
    }
}

static void a_closed_session_leaves_its_place_to_the_next(void **state)
{
    ((struct rig *)*state)->server.config.max_sessions = 2;
    struct rig *rig = rig_start(state);
    for (int round = 0; round < ROUNDS; round++) {
        struct lgn_archive *archive;
        assert_ok(lgn_archive_connect(rig->client, NULL, &archive));
        lgn_archive_close(archive);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(each_kind_of_stop_keeps_what_the_recorder_has_yet_to_read),
        rig_test(a_stop_straight_after_the_first_messages_leaves_a_whole_recording),
        rig_test(a_stop_waits_for_an_earlier_claim_but_not_for_ever),
        rig_test(a_stop_keeps_what_is_still_on_its_way_over_the_network),
        rig_test(so_does_a_shutdown),
        rig_test(a_remote_publisher_that_carries_on_cannot_put_off_a_stop),
        rig_test(auto_stop_keeps_what_a_sibling_and_a_departed_client_offered),
        rig_test(a_start_after_a_stop_takes_up_the_stream_where_that_ended),
        rig_test(closing_a_publication_is_enough_to_purge_or_record_again),
        rig_test(a_standing_extension_takes_a_successor_that_comes_at_once),
        rig_test(a_replay_that_was_read_or_left_is_in_nobodys_way),
        rig_test(a_replay_can_have_the_session_id_of_one_that_is_over),
        rig_test(but_not_of_one_that_is_running),
        rig_test(a_replication_that_has_ended_or_been_stopped_is_in_nobodys_way),
        rig_test(a_closed_session_leaves_its_place_to_the_next),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
