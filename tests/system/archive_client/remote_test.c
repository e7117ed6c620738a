/* An archive on another driver, and replication between two. */
#include "system/archive_client/site.h"

#include "base/text.h"

#define AT(message) ((int64_t)(message)*SITE_STRIDE)

/* The archives have one id, as two that were started alike do. */
static struct site *near, *far;

static int set_up(void **state)
{
    near = site_connect(site_start("aeron.archive.id=5\naeron.archive.message.timeout=3s"), NULL);
    far = site_connect(site_start("aeron.archive.id=5"), NULL);
    return 0;
}

static int tear_down(void **state)
{
    site_stop(near);
    site_stop(far);
    return 0;
}

static struct lgn_archive *connect_over_udp(const struct site *site, const char *response_channel)
{
    struct lgn_archive *archive = NULL;
    assert_ok(lgn_archive_connect(near->client,
                                  LGN_ARCHIVE_OPTIONS(.control_channel = site->control_channel,
                                                      .response_channel = response_channel),
                                  &archive));
    assert_int_equal(lgn_archive_id(archive), 5);
    return archive;
}

static void a_remote_archive_records_and_promises_without_counters(void **state)
{
    /* The near archive's recording 0 is ahead, and its counter must not be mistaken for ours. */
    struct lgn_publication *decoy = site_publish(near, "aeron:ipc", site_new_stream());
    struct lgn_recording *recording = NULL;
    assert_ok(lgn_archive_record(near->archive, decoy, NULL, &recording));
    assert_ok(
        lgn_recording_await(recording, site_offer(decoy, 300), LGN_RECORDED, TEST_TIMEOUT_NS));

    struct lgn_archive *archive = connect_over_udp(far, NULL);
    assert_fails(lgn_archive_record(archive, decoy, NULL, &recording), -EINVAL, "IPC");
    struct lgn_publication *publication =
        site_publish(near, site_udp_channel(""), site_new_stream());
    assert_ok(lgn_archive_record(archive, publication,
                                 LGN_RECORD_OPTIONS(.flags = LGN_RECORD_SYNCED), &recording));
    assert_int_equal(lgn_recording_id(recording), 0);
    assert_int_equal(lgn_recording_await(recording, AT(1), LGN_RECORDED, 5 * LGN_MS), -ETIMEDOUT);

    assert_ok(
        lgn_recording_await(recording, site_offer(publication, 100), LGN_DURABLE, TEST_TIMEOUT_NS));
    const int64_t end = site_offer(publication, 100);
    assert_eventually(lgn_recording_await(recording, end, LGN_RECORDED, 0) == 0);
    assert_int_equal(site_position(far, 0, LGN_POSITION_RECORDED), end);
    assert_ok(lgn_recording_stop(recording, NULL));
    site_expect_replay(archive, 0, NULL, 0, end);
    lgn_archive_close(archive);
}

static void a_local_archive_is_known_for_one_over_udp_too(void **state)
{
    struct lgn_archive *archive = connect_over_udp(near, NULL);
    struct lgn_recording *recording = NULL;
    assert_ok(lgn_archive_record(archive, site_publish(near, "aeron:ipc", site_new_stream()), NULL,
                                 &recording));
    lgn_archive_close(archive);
}

static void response_channels_carry_answers_and_replays(void **state)
{
    const int64_t id = site_record(far, "aeron:ipc", site_new_stream(), 200);
    char channel[128];
    lgn_format(channel, sizeof channel, "aeron:udp?control-mode=response|control=localhost:%d",
               test_free_port());
    struct lgn_archive *archive = connect_over_udp(far, channel);
    site_expect_replay(archive, id, NULL, 0, AT(200));
    site_expect_replay(archive, id, LGN_REPLAY_OPTIONS(.position = AT(190)), AT(190), AT(200));
    assert_fails(lgn_archive_start_replay(
                     archive, id, LGN_REPLAY_OPTIONS(.channel = channel, .stream_id = 9), NULL),
                 -EINVAL, "subscription");
    lgn_archive_close(archive);
}

static int64_t replicate(int64_t source_id, const struct lgn_replicate_options *options)
{
    int64_t replication = -1;
    assert_ok(lgn_archive_replicate(near->archive, far->control_channel, source_id, options,
                                    &replication));
    return replication;
}

static void a_replication_stops_at_a_position_and_another_goes_on(void **state)
{
    const int64_t source = site_record(far, "aeron:ipc", site_new_stream(), 300);
    int64_t replication = replicate(source, LGN_REPLICATE_OPTIONS(.stop_position = AT(100)));
    const int64_t copy = site_take_signal(near, LGN_SIGNAL_REPLICATE, replication, -1).recording_id;
    assert_int_equal(site_take_signal(near, LGN_SIGNAL_STOP, replication, copy).position, AT(100));
    site_take_signal(near, LGN_SIGNAL_REPLICATE_END, replication, copy);

    replication =
        replicate(source, LGN_REPLICATE_OPTIONS(.flags = LGN_REPLICATE_EXTEND,
                                                .destination_id = copy, .session_id = 4242));
    assert_int_equal(site_take_signal(near, LGN_SIGNAL_EXTEND, replication, copy).position,
                     AT(100));
    assert_int_equal(site_take_signal(near, LGN_SIGNAL_STOP, replication, copy).position, AT(300));
    site_take_signal(near, LGN_SIGNAL_REPLICATE_END, replication, copy);
    site_expect_replay(near->archive, copy, NULL, 0, AT(300));
    assert_int_equal(lgn_archive_stop_replication(near->archive, replication), -ESRCH);
}

static void a_replication_follows_a_live_recording_until_stopped(void **state)
{
    struct lgn_publication *publication = site_publish(far, "aeron:ipc", site_new_stream());
    struct lgn_recording *recording = NULL;
    assert_ok(lgn_archive_record(far->archive, publication, NULL, &recording));
    const int64_t source = lgn_recording_id(recording);
    site_offer(publication, 10);
    const int64_t replication = replicate(source, NULL);
    const int64_t copy = site_take_signal(near, LGN_SIGNAL_EXTEND, replication, -1).recording_id;
    const int64_t end = site_offer(publication, 10);
    assert_eventually(site_position(near, copy, LGN_POSITION_RECORDED) == end);

    assert_int_equal(lgn_archive_replicate(near->archive, far->control_channel, source,
                                           LGN_REPLICATE_OPTIONS(.flags = LGN_REPLICATE_EXTEND,
                                                                 .destination_id = copy),
                                           NULL),
                     -EBUSY);
    assert_ok(lgn_archive_stop_replication(near->archive, replication));
    site_take_signal(near, LGN_SIGNAL_REPLICATE_END, replication, copy);
    assert_int_equal(site_take_signal(near, LGN_SIGNAL_STOP, replication, copy).position, end);
}

static bool has_merged(struct lgn_publication *publication, int64_t replication)
{
    site_offer(publication, 1);
    lgn_archive_wait(near->archive, 5 * LGN_MS);
    assert_ok(lgn_archive_poll(near->archive));
    for (int i = 0; i < near->signal_count; i++)
        if (near->signals[i].type == LGN_SIGNAL_MERGE && near->signals[i].request_id == replication)
            return true;
    return false;
}

static void a_replication_merges_with_the_live_stream(void **state)
{
    char live[128];
    char destination[128];
    const int port = test_free_port();
    lgn_format(live, sizeof live, "aeron:udp?control=localhost:%d|control-mode=dynamic|ssc=true",
               port);
    lgn_format(destination, sizeof destination, "%s|control=localhost:%d", site_udp_channel(""),
               port);
    struct lgn_publication *publication = site_publish(far, live, site_new_stream());
    struct lgn_recording *recording = NULL;
    assert_ok(lgn_archive_record(far->archive, publication, NULL, &recording));
    site_offer(publication, 100);

    const int64_t replication = replicate(lgn_recording_id(recording),
                                          LGN_REPLICATE_OPTIONS(.live_destination = destination));
    assert_eventually(has_merged(publication, replication));
    const int64_t copy =
        site_take_signal(near, LGN_SIGNAL_REPLICATE_END, replication, -1).recording_id;
    const int64_t end = site_offer(publication, 10);
    assert_eventually(site_position(near, copy, LGN_POSITION_RECORDED) == end);
    site_expect_replay(near->archive, copy, NULL, 0, end);
}

static void a_replications_failure_comes_under_its_id(void **state)
{
    int64_t replication = replicate(9999, NULL);
    assert_int_equal(site_take_error(near, replication), -ENOENT);
    site_take_signal(near, LGN_SIGNAL_REPLICATE_END, replication, -1);

    assert_ok(lgn_archive_replicate(near->archive, site_udp_channel(""), 0, NULL, &replication));
    assert_int_equal(site_take_error(near, replication), -EHOSTUNREACH);
    assert_int_equal(lgn_archive_replicate(near->archive, "far:8010", 0, NULL, NULL), -EINVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_remote_archive_records_and_promises_without_counters),
        cmocka_unit_test(a_local_archive_is_known_for_one_over_udp_too),
        cmocka_unit_test(response_channels_carry_answers_and_replays),
        cmocka_unit_test(a_replication_stops_at_a_position_and_another_goes_on),
        cmocka_unit_test(a_replication_follows_a_live_recording_until_stopped),
        cmocka_unit_test(a_replication_merges_with_the_live_stream),
        cmocka_unit_test(a_replications_failure_comes_under_its_id),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
