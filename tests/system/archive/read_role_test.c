/* A user who may only read cannot put old messages where others would take them for new. */
#include "archive/auth/users.h"
#include "archive/replay/overlap.h"
#include "base/file.h"
#include "base/text.h"
#include "system/archive/bare_session.h"

struct scene {
    struct rig *rig; /* Its session is an admin's. */
    struct bare_session reader;
    struct rig_recording recording;
};

static void log_in(struct bare_session *session, struct rig *rig, const char *credentials)
{
    const struct lgn_archive_message connect =
        BARE(CONNECT, .version = LGN_ARCHIVE_PROTOCOL, .credentials = lgn_span_of(credentials));
    assert_int_equal(bare_try_connect(session, rig, connect).code, LGN_RESPONSE_OK);
}

static void set_scene(struct scene *scene, void **state)
{
    struct rig *rig = scene->rig = rig_start(state);
    scene->recording = rig_recorded(rig, 10);
    static char users[PATH_MAX];
    assert_ok(lgn_path_join(users, test_disk_directory(), "users"));
    assert_ok(lgn_users_add(users, "ann", LGN_ROLE_READ, lgn_span_of("sesame")));
    assert_ok(lgn_users_add(users, "bob", LGN_ROLE_ADMIN, lgn_span_of("barley")));
    rig->server.config.credentials_file = users;
    rig->server.config.connect_timeout_ns = TEST_TIMEOUT_NS;
    rig->credentials = "bob:barley";
    rig_restart(rig);
    log_in(&scene->reader, rig, "ann:sesame");
}

static struct lgn_archive_message replay_to(const char *channel, int32_t stream_id)
{
    struct lgn_archive_message replay = bare_replay(0);
    replay.channel = lgn_span_of(channel);
    replay.stream_id = stream_id;
    return replay;
}

static void expect_refusal(struct scene *scene, struct lgn_archive_message request, const char *why)
{
    const struct lgn_span text =
        bare_refused(&scene->reader, request, LGN_ARC_ERROR_UNAUTHORISED_ACTION).text;
    assert_non_null(memmem(text.bytes, text.length, why, strlen(why)));
}

static const char *udp(const char *before_port, int port, const char *after)
{
    static char channel[160];
    lgn_format(channel, sizeof channel, "aeron:udp?%s:%d%s", before_port, port, after);
    return channel;
}

static void a_reader_may_list_gaps(void **state)
{
    struct scene scene;
    set_scene(&scene, state);
    assert_int_equal(bare_ask(&scene.reader, BARE(LIST_GAPS, .stream_id = 1)), 0);
}

static void the_control_streams_are_closed_to_every_kind_of_replay(void **state)
{
    struct scene scene;
    set_scene(&scene, state);
    struct lgn_archive_message replay = replay_to("aeron:ipc", 10);
    expect_refusal(&scene, replay, "control streams");
    expect_refusal(&scene, replay_to("aeron:ipc?alias=answers", 20), "control streams");
    expect_refusal(&scene, replay_to(scene.rig->server.control_channel, 10), "control streams");
    const int32_t own_answers =
        lgn_image_info(lgn_next_image(scene.reader.responses, NULL))->stream_id;
    expect_refusal(&scene, replay_to("aeron:ipc", own_answers), "control streams");

    replay.type = LGN_ARC_BOUNDED_REPLAY;
    expect_refusal(&scene, replay, "control streams");
    replay = replay_to("aeron:ipc?control-mode=response", 10);
    replay.replay_token = bare_ask(&scene.reader, BARE(REPLAY_TOKEN, .recording_id = 0));
    expect_refusal(&scene, replay, "control streams");
}

static void a_recorded_stream_is_closed_however_its_channel_is_spelt(void **state)
{
    struct scene scene;
    set_scene(&scene, state);
    struct lgn_archive *admin = scene.rig->archive;
    const int port = test_free_port();
    assert_ok(lgn_archive_start_recording(admin, RIG_IPC, 5, NULL, NULL));
    assert_ok(lgn_archive_start_recording(admin, udp("endpoint=localhost", port, ""), 6,
                                          LGN_RECORD_OPTIONS(.flags = LGN_RECORD_REMOTE), NULL));

    expect_refusal(&scene, replay_to("aeron:ipc?session-id=9", 5), "is being recorded");
    const char *spellings[] = {"endpoint=localhost", "endpoint=127.0.0.1", "endpoint=127.1",
                               "endpoint=0.0.0.0", "ttl=1|endpoint=[::ffff:127.0.0.1]"};
    for (size_t i = 0; i < LGN_COUNT_OF(spellings); i++)
        expect_refusal(&scene, replay_to(udp(spellings[i], port, ""), 6), "is being recorded");

    bare_ask(&scene.reader, replay_to("aeron:ipc", 6));
    bare_ask(&scene.reader, replay_to(udp("endpoint=localhost", port, ""), 5));
    assert_ok(lgn_archive_start_replay(
        admin, 0, LGN_REPLAY_OPTIONS(.channel = "aeron:ipc", .stream_id = 5), NULL));
}

static void so_is_a_stream_with_a_publisher_but_not_the_way_to_merge_with_it(void **state)
{
    struct scene scene;
    set_scene(&scene, state);
    const int port = test_free_port();
    rig_publication(scene.rig, RIG_IPC, 5);
    rig_publication(scene.rig, udp("control=127.0.0.1", port, "|control-mode=dynamic|tags=77"), 6);
    rig_publication(scene.rig, "aeron:udp?tags=77", 7);

    expect_refusal(&scene, replay_to("aeron:ipc", 5), "another publisher");
    for (int32_t stream_id = 6; stream_id <= 7; stream_id++) {
        expect_refusal(&scene, replay_to("aeron:udp?tags=77", stream_id), "another publisher");
        expect_refusal(
            &scene, replay_to(udp("control=localhost", port, "|control-mode=dynamic"), stream_id),
            "another publisher");
    }
    bare_ask(&scene.reader,
             replay_to(udp("endpoint=localhost", test_free_port(), "|session-id=1|eos=false"), 6));
}

static void so_is_a_destination_here_that_a_publisher_has_added(void **state)
{
    struct scene scene;
    set_scene(&scene, state);
    const char *destination = udp("endpoint=localhost", test_free_port(), "");
    struct lgn_subscription *subscription;
    assert_ok(lgn_add_subscription(scene.rig->client, destination, 5, NULL, &subscription));
    assert_ok(lgn_publication_add_destination(
        rig_publication(scene.rig, "aeron:udp?control-mode=manual", 5), destination, NULL));
    assert_eventually(lgn_next_image(subscription, NULL));

    expect_refusal(&scene, replay_to(destination, 5), "another publisher");
}

static void readers_share_a_stream_and_another_archive_copies_as_one(void **state)
{
    struct scene scene;
    set_scene(&scene, state);
    struct rig *rig = scene.rig;
    for (int i = 0; i < 3; i++)
        bare_ask(&scene.reader, replay_to("aeron:ipc", 5));

    void *standby_state;
    rig_prepare(&standby_state);
    struct rig *standby = rig_start(&standby_state);
    struct rig_recording live = rig_record(rig, RIG_IPC);
    assert_ok(lgn_archive_replicate(standby->archive, rig->server.control_channel, live.id,
                                    LGN_REPLICATE_OPTIONS(.credentials = {"ann:sesame", 10}),
                                    NULL));
    rig_signal(standby, LGN_SIGNAL_EXTEND);
    rig_append(&live, 500);
    assert_eventually(rig_position(standby, 0, LGN_POSITION_ACTIVE) == live.position);
    rig_finish(&standby_state);
}

static void expect_end(struct scene *scene, int64_t request_id)
{
    const struct lgn_archive_message error = bare_receive(&scene->reader);
    assert_int_equal(error.correlation_id, request_id);
    assert_int_equal(error.relevant_id, LGN_ARC_ERROR_UNAUTHORISED_ACTION);
    assert_eventually(rig_counter_value(scene->rig, LGN_TYPE_ARCHIVE_REPLAYS) == 0);
}

static void a_replay_gives_way_to_a_publisher_or_a_recording_that_comes_later(void **state)
{
    struct scene scene;
    set_scene(&scene, state);
    bare_ask(&scene.reader, replay_to("aeron:ipc", 5));
    rig_publication(scene.rig, RIG_IPC, 5);
    expect_end(&scene, scene.reader.last_correlation_id);

    const char *channels[] = {"aeron:ipc", udp("endpoint=localhost", test_free_port(), "")};
    for (int i = 0; i < 2; i++) {
        bare_ask(&scene.reader, replay_to(channels[i], 6));
        assert_ok(lgn_archive_start_recording(scene.rig->archive, channels[i], 6,
                                              LGN_RECORD_OPTIONS(.flags = LGN_RECORD_REMOTE),
                                              NULL));
        expect_end(&scene, scene.reader.last_correlation_id);
    }
    assert_int_equal(lgn_archive_list(scene.rig->archive, NULL, NULL, NULL), 1);
}

static void what_a_finished_replay_left_unread_is_not_recorded(void **state)
{
    struct scene scene;
    set_scene(&scene, state);
    struct lgn_subscription *idle;
    assert_ok(lgn_add_subscription(scene.rig->client, "aeron:ipc", 5, NULL, &idle));
    bare_ask(&scene.reader, replay_to("aeron:ipc", 5));
    assert_eventually(rig_counter_value(scene.rig, LGN_TYPE_ARCHIVE_REPLAYS) == 0);

    assert_ok(lgn_archive_start_recording(scene.rig->archive, "aeron:ipc", 5, NULL, NULL));
    assert_ok(lgn_archive_stop_channel(scene.rig->archive, "aeron:ipc", 5));
    assert_int_equal(lgn_archive_list(scene.rig->archive, NULL, NULL, NULL), 1);
}

static bool overlap(const char *published, const char *other)
{
    struct lgn_uri a, b;
    assert_ok(lgn_uri_parse(&a, lgn_span_of(published)));
    assert_ok(lgn_uri_parse(&b, lgn_span_of(other)));
    return lgn_channels_may_overlap(&a, &b);
}

static void other_hosts_and_groups_may_use_the_same_port_unless_they_go_by_name(void **state)
{
    assert_false(overlap("aeron:udp?endpoint=203.0.113.1:7", "aeron:udp?endpoint=0.0.0.0:7"));
    assert_false(overlap("aeron:udp?endpoint=224.0.1.1:7", "aeron:udp?endpoint=224.0.1.3:7"));
    assert_false(overlap("aeron:udp?endpoint=localhost:0", "aeron:udp?endpoint=localhost:0"));
    assert_true(overlap("aeron:udp?endpoint=203.0.113.1:7", "aeron:udp?endpoint=203.0.113.1:007"));
    assert_true(overlap("aeron:udp?endpoint=standby.invalid:7", "aeron:udp?endpoint=0.0.0.0:7"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(a_reader_may_list_gaps),
        rig_test(the_control_streams_are_closed_to_every_kind_of_replay),
        rig_test(a_recorded_stream_is_closed_however_its_channel_is_spelt),
        rig_test(so_is_a_stream_with_a_publisher_but_not_the_way_to_merge_with_it),
        rig_test(so_is_a_destination_here_that_a_publisher_has_added),
        rig_test(readers_share_a_stream_and_another_archive_copies_as_one),
        rig_test(a_replay_gives_way_to_a_publisher_or_a_recording_that_comes_later),
        rig_test(what_a_finished_replay_left_unread_is_not_recorded),
        cmocka_unit_test(other_hosts_and_groups_may_use_the_same_port_unless_they_go_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
