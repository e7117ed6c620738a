/* Replays: their ranges, their channels and each way that they end. */
#include "system/archive_client/site.h"

#include <unistd.h>

#include "base/text.h"

#define AT(message) ((int64_t)(message)*SITE_STRIDE)

struct live {
    struct lgn_publication *publication;
    struct lgn_recording *recording;
    int64_t id;
};

static void add_messages(const struct live *live, int count)
{
    assert_ok(lgn_recording_await(live->recording, site_offer(live->publication, count),
                                  LGN_RECORDED, TEST_TIMEOUT_NS));
}

static struct live record_live(struct site *site, int count)
{
    struct live live = {.publication = site_publish(site, "aeron:ipc", site_new_stream())};
    assert_ok(lgn_archive_record(site->archive, live.publication, NULL, &live.recording));
    live.id = lgn_recording_id(live.recording);
    add_messages(&live, count);
    return live;
}

static void a_replay_gives_exactly_the_range_asked_for(void **state)
{
    struct site *site = *state;
    struct lgn_archive *archive = site->archive;
    const int64_t id = site_record(site, "aeron:ipc", site_new_stream(), 300);

    site_expect_replay(archive, id, NULL, 0, AT(300));
    site_expect_replay(archive, id, LGN_REPLAY_OPTIONS(.position = AT(129)), AT(129), AT(300));
    site_expect_replay(archive, id, LGN_REPLAY_OPTIONS(.position = AT(60), .length = AT(9) + 1),
                       AT(60), AT(70));
    site_expect_replay(archive, id, LGN_REPLAY_OPTIONS(.position = AT(1), .length = INT64_MAX),
                       AT(1), AT(300));
    site_expect_replay(archive, id,
                       LGN_REPLAY_OPTIONS(.flags = LGN_REPLAY_FOLLOW, .max_read_length = 4096), 0,
                       AT(300));
    site_expect_replay(archive, id, LGN_REPLAY_OPTIONS(.position = AT(300)), AT(300), AT(300));
    site_expect_replay(archive, site_record(site, "aeron:ipc", site_new_stream(), 0), NULL, 0, 0);
}

static void a_bad_recording_or_position_is_refused(void **state)
{
    struct site *site = *state;
    const int64_t id = site_record(site, "aeron:ipc", site_new_stream(), 3);
    struct lgn_replay *replay = NULL;

    assert_fails(lgn_archive_replay(site->archive, 9999, NULL, &replay), -ENOENT,
                 "no recording 9999");
    assert_fails(
        lgn_archive_replay(site->archive, id, LGN_REPLAY_OPTIONS(.position = AT(4)), &replay),
        -ERANGE, "from 0 to 3072");
    assert_fails(lgn_archive_replay(site->archive, id, LGN_REPLAY_OPTIONS(.position = 33), &replay),
                 -ERANGE, "multiples of 32");
    assert_int_equal(
        lgn_archive_replay(site->archive, id, LGN_REPLAY_OPTIONS(.length = -1), &replay), -EINVAL);
    assert_int_equal(
        lgn_archive_replay(site->archive, id, LGN_REPLAY_OPTIONS(.max_read_length = 64), &replay),
        -EREMOTEIO);
    const int mid_frame =
        lgn_archive_replay(site->archive, id, LGN_REPLAY_OPTIONS(.position = 64), &replay);
    assert_true(mid_frame == -ERANGE || mid_frame == -EREMOTEIO);
    assert_null(replay);
}

static void an_active_recording_is_replayed_to_where_it_stood(void **state)
{
    struct site *site = *state;
    const struct live live = record_live(site, 10);
    struct lgn_replay *replay = NULL;
    assert_ok(lgn_archive_replay(site->archive, live.id, NULL, &replay));
    add_messages(&live, 10);

    int64_t next = 0;
    assert_fails(site_read(replay, &next, INT64_MAX), -ENODATA, "complete");
    assert_int_equal(next, AT(10));
    assert_int_equal(lgn_replay_poll(replay, site_check_message, &next, 1), -ENODATA);
}

static void a_following_replay_ends_when_the_recording_does(void **state)
{
    struct site *site = *state;
    const struct live live = record_live(site, 0);
    struct lgn_replay *replay = NULL;
    assert_ok(lgn_archive_replay(site->archive, live.id,
                                 LGN_REPLAY_OPTIONS(.flags = LGN_REPLAY_FOLLOW), &replay));
    assert_int_equal(lgn_replay_wait(replay, LGN_MS), -ETIMEDOUT);

    int64_t next = 0;
    add_messages(&live, 150);
    assert_ok(site_read(replay, &next, AT(150)));
    add_messages(&live, 5);
    lgn_publication_close(live.publication);
    assert_int_equal(site_read(replay, &next, INT64_MAX), -ENODATA);
    assert_int_equal(next, AT(155));
}

static void a_replay_that_someone_stops_does_not_pass_for_complete(void **state)
{
    struct site *site = *state;
    const struct live live = record_live(site, 5);
    struct lgn_replay *replay = NULL;
    assert_ok(lgn_archive_replay(site->archive, live.id,
                                 LGN_REPLAY_OPTIONS(.flags = LGN_REPLAY_FOLLOW), &replay));
    int64_t next = 0;
    assert_ok(site_read(replay, &next, AT(5)));

    assert_ok(lgn_archive_stop_replays(site->archive, live.id));
    assert_fails(site_read(replay, &next, INT64_MAX), -EPIPE, "broke off at position 5120");
}

static void a_missing_segment_ends_a_replay_with_the_archives_words(void **state)
{
    struct site *site = *state;
    const int64_t id = site_record(site, "aeron:ipc", site_new_stream(), 300);
    char path[PATH_MAX + 64];
    lgn_format(path, sizeof path, "%s/%d-%d.rec", site->archive_dir, (int)id, SITE_SEGMENT);
    assert_int_equal(unlink(path), 0);

    struct lgn_replay *replay = NULL;
    assert_ok(lgn_archive_replay(site->archive, id, NULL, &replay));
    int64_t next = 0;
    assert_fails(site_read(replay, &next, INT64_MAX), -EREMOTEIO, "the archive says");
    assert_in_range(next, site_is_stock() ? 0 : SITE_SEGMENT, SITE_SEGMENT);
}

static void a_bounded_replay_never_passes_its_counter(void **state)
{
    struct site *site = *state;
    const int64_t id = site_record(site, "aeron:ipc", site_new_stream(), 20);
    struct lgn_counter *bound = NULL;
    assert_ok(lgn_add_counter(site->client, LGN_COUNTER_OPTIONS(.type_id = 1001, .label = "bound"),
                              &bound));
    lgn_counter_set(bound, AT(5));
    struct lgn_replay *replay = NULL;
    assert_ok(lgn_archive_replay(
        site->archive, id,
        LGN_REPLAY_OPTIONS(.flags = LGN_REPLAY_BOUNDED, .limit_counter_id = lgn_counter_id(bound)),
        &replay));

    int64_t next = 0;
    assert_ok(site_read(replay, &next, AT(5)));
    assert_int_equal(lgn_replay_wait(replay, 20 * LGN_MS), -ETIMEDOUT);
    lgn_counter_set(bound, AT(12));
    assert_ok(site_read(replay, &next, AT(12)));
    lgn_counter_close(bound);
    assert_int_equal(site_read(replay, &next, INT64_MAX), -ENODATA);
    assert_int_equal(next, AT(12));
}

static enum lgn_action take_two(void *next_position, const struct lgn_message *message)
{
    if (message->position > AT(2))
        return LGN_ABORT;
    site_check_message(next_position, message);
    return LGN_CONTINUE;
}

static void a_controlled_poll_can_leave_a_message_for_later(void **state)
{
    struct site *site = *state;
    struct lgn_replay *replay = NULL;
    assert_ok(lgn_archive_replay(
        site->archive, site_record(site, "aeron:ipc", site_new_stream(), 4), NULL, &replay));
    int64_t next = 0;
    assert_eventually(lgn_replay_poll_controlled(replay, take_two, &next, 10) >= 0 &&
                      next == AT(2));
    assert_ok(lgn_replay_wait(replay, TEST_TIMEOUT_NS));
    assert_int_equal(lgn_replay_poll_controlled(replay, take_two, &next, 10), 0);
    assert_int_equal(site_read(replay, &next, INT64_MAX), -ENODATA);
    assert_int_equal(next, AT(4));
}

static void check_long_message(void *count, const struct lgn_message *message)
{
    assert_int_equal(message->length, 7000);
    assert_int_equal(((const uint8_t *)message->data)[6999], (*(int *)count)++);
}

static void fragmented_messages_come_back_whole_over_udp(void **state)
{
    struct site *site = *state;
    const struct live live = record_live(site, 0);
    uint8_t message[7000] = {0};
    for (message[6999] = 0; message[6999] < 40; message[6999]++)
        assert_eventually(lgn_offer(live.publication, message, sizeof message) > 0);
    add_messages(&live, 0);

    struct lgn_replay *replay = NULL;
    assert_ok(lgn_archive_replay(site->archive, live.id,
                                 LGN_REPLAY_OPTIONS(.channel = "aeron:udp?endpoint=localhost:0"),
                                 &replay));
    int count = 0;
    assert_eventually(lgn_replay_poll(replay, check_long_message, &count, 100) == -ENODATA);
    assert_int_equal(count, 40);
}

static void a_replay_can_be_sent_to_anyone_and_stopped(void **state)
{
    struct site *site = *state;
    const struct live live = record_live(site, 0);
    const int32_t stream = site_new_stream();
    struct lgn_replay_options *options =
        LGN_REPLAY_OPTIONS(.channel = "aeron:ipc", .stream_id = stream);
    int64_t replay_id = 0;
    assert_fails(lgn_archive_start_replay(site->archive, live.id, NULL, &replay_id), -EINVAL,
                 "channel");
    assert_int_equal(lgn_archive_start_replay(site->archive, live.id, options, &replay_id),
                     -ENODATA);

    add_messages(&live, 8);
    options->stream_id = site_new_stream();
    options->flags = LGN_REPLAY_FOLLOW;
    assert_ok(lgn_archive_start_replay(site->archive, live.id, options, &replay_id));
    struct lgn_subscription *subscription = NULL;
    assert_ok(
        lgn_add_subscription(site->client, "aeron:ipc", options->stream_id, NULL, &subscription));
    int64_t next = 0;
    assert_eventually(lgn_poll(subscription, site_check_message, &next, 10) >= 0 && next == AT(8));
    assert_int_equal(lgn_image_info(lgn_next_image(subscription, NULL))->session_id,
                     (int32_t)replay_id);

    assert_ok(lgn_archive_stop_replay(site->archive, replay_id));
    assert_eventually(lgn_next_image(subscription, NULL) == NULL);
    assert_ok(lgn_archive_stop_replay(site->archive, replay_id));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_replay_gives_exactly_the_range_asked_for),
        cmocka_unit_test(a_bad_recording_or_position_is_refused),
        cmocka_unit_test(an_active_recording_is_replayed_to_where_it_stood),
        cmocka_unit_test(a_following_replay_ends_when_the_recording_does),
        cmocka_unit_test(a_replay_that_someone_stops_does_not_pass_for_complete),
        cmocka_unit_test(a_missing_segment_ends_a_replay_with_the_archives_words),
        cmocka_unit_test(a_bounded_replay_never_passes_its_counter),
        cmocka_unit_test(a_controlled_poll_can_leave_a_message_for_later),
        cmocka_unit_test(fragmented_messages_come_back_whole_over_udp),
        cmocka_unit_test(a_replay_can_be_sent_to_anyone_and_stopped),
    };
    return cmocka_run_group_tests(tests, site_set_up, site_tear_down);
}
