/* Starting, awaiting, extending and stopping recordings, and listing them. */
#include "system/archive_client/site.h"

#include "base/text.h"

static void the_main_job_keeps_a_udp_stream_with_no_subscriber(void **state)
{
    struct site *site = *state;
    struct lgn_publication *ticks = site_publish(site, site_udp_channel("|ssc=true"), 1001);
    struct lgn_recording *recording = NULL;
    assert_ok(lgn_archive_record(site->archive, ticks, NULL, &recording));
    const int64_t position = site_offer(ticks, 300);
    assert_ok(lgn_recording_await(recording, position, LGN_RECORDED, TEST_TIMEOUT_NS));

    const int64_t id = lgn_recording_id(recording);
    int64_t durable = 0;
    if (site_is_stock()) {
        assert_fails(lgn_recording_await(recording, position, LGN_DURABLE, TEST_TIMEOUT_NS),
                     -ENOTSUP, "LGN_RECORD_SYNCED");
        assert_fails(lgn_archive_position(site->archive, id, LGN_POSITION_DURABLE, &durable),
                     -ENOTSUP, "stock");
    } else {
        assert_ok(lgn_recording_await(recording, position, LGN_DURABLE, TEST_TIMEOUT_NS));
        assert_int_equal(site_position(site, id, LGN_POSITION_DURABLE), position);
    }
    lgn_publication_close(ticks);
    assert_int_equal(site_take_signal(site, LGN_SIGNAL_STOP, -1, id).position, position);
    site_expect_replay(site->archive, id, NULL, 0, position);
}

static void a_promise_is_not_given_for_what_was_never_recorded(void **state)
{
    struct site *site = *state;
    struct lgn_publication *publication = site_publish(site, "aeron:ipc", site_new_stream());
    struct lgn_recording *recording = NULL;
    assert_ok(lgn_archive_record(site->archive, publication,
                                 LGN_RECORD_OPTIONS(.flags = LGN_RECORD_SYNCED), &recording));
    const int64_t position = site_offer(publication, 3);
    assert_ok(lgn_recording_await(recording, position, LGN_RECORDED, TEST_TIMEOUT_NS));

    assert_fails(lgn_recording_await(recording, position + 32, LGN_RECORDED, 0), -ETIMEDOUT,
                 "not yet");
    assert_fails(lgn_recording_await(recording, position + 32, LGN_DURABLE, LGN_MS), -ETIMEDOUT,
                 "not yet");
    assert_fails(lgn_recording_await(recording, -EAGAIN, LGN_RECORDED, 0), -EINVAL, "offer");
    lgn_publication_close(publication);
    assert_fails(lgn_recording_await(recording, position + 32, LGN_RECORDED, TEST_TIMEOUT_NS),
                 -EPIPE, "stopped at position 3072");

    /* The counters are gone by now, or soon will be. */
    assert_ok(lgn_recording_await(recording, position, LGN_DURABLE, TEST_TIMEOUT_NS));
    int64_t stop_position = 0;
    assert_ok(lgn_recording_stop(recording, &stop_position));
    assert_int_equal(stop_position, position);
}

static void a_promise_is_not_given_for_the_last_message_before_the_recording(void **state)
{
    struct site *site = *state;
    const int32_t stream = site_new_stream();
    struct lgn_subscription *live = NULL;
    assert_ok(lgn_add_subscription(site->client, "aeron:ipc", stream, NULL, &live));
    struct lgn_publication *publication = site_publish(site, "aeron:ipc", stream);
    const int64_t early = site_offer(publication, 1);
    int64_t next = 0;
    assert_eventually(lgn_poll(live, site_check_message, &next, 1) == 1);
    /* A stock driver joins at where it last saw the reader. An answer shows it has run since. */
    site_publish(site, "aeron:ipc", site_new_stream());

    struct lgn_recording *recording = NULL;
    assert_ok(lgn_archive_record(site->archive, publication, NULL, &recording));
    assert_int_equal(site_position(site, lgn_recording_id(recording), LGN_POSITION_START), early);
    assert_fails(lgn_recording_await(recording, early, LGN_RECORDED, TEST_TIMEOUT_NS), -ERANGE,
                 "before the first offer");
    assert_ok(
        lgn_recording_await(recording, site_offer(publication, 1), LGN_RECORDED, TEST_TIMEOUT_NS));
    lgn_subscription_close(live);
}

static void an_extension_continues_a_recording_but_not_its_old_promises(void **state)
{
    struct site *site = *state;
    const int32_t stream = site_new_stream();
    struct lgn_publication *first = site_publish(site, site_ipc_channel_at(7, 0), stream);
    struct lgn_recording *before = NULL;
    assert_ok(lgn_archive_record(site->archive, first, NULL, &before));
    const int64_t join = site_offer(first, 70);
    assert_ok(lgn_recording_await(before, join, LGN_RECORDED, TEST_TIMEOUT_NS));
    const int64_t id = lgn_recording_id(before);
    const struct lgn_record_options *extend =
        LGN_RECORD_OPTIONS(.flags = LGN_RECORD_EXTEND, .recording_id = id);

    struct lgn_recording *after = NULL;
    struct lgn_publication *second = site_publish(site, site_ipc_channel_at(7, join), stream);
    assert_fails(lgn_archive_record(site->archive, second, extend, &after), -EBUSY,
                 "being written");
    assert_ok(lgn_recording_stop(before, NULL));
    struct lgn_publication *gapped = site_publish(site, site_ipc_channel_at(7, join + 64), stream);
    assert_fails(lgn_archive_record(site->archive, gapped, extend, &after), -EILSEQ,
                 "stop position");

    assert_ok(lgn_archive_record(site->archive, second, extend, &after));
    assert_int_equal(lgn_recording_id(after), id);
    assert_fails(lgn_recording_await(after, join - SITE_STRIDE, LGN_RECORDED, 0), -ERANGE,
                 "before the first offer");
    assert_ok(lgn_recording_await(after, join, LGN_RECORDED, 0));
    const int64_t end = site_offer(second, 70);
    assert_ok(lgn_recording_await(after, end, LGN_RECORDED, TEST_TIMEOUT_NS));
    assert_int_equal(lgn_recording_await(before, end, LGN_RECORDED, TEST_TIMEOUT_NS), -EPIPE);
    assert_ok(lgn_recording_stop(before, NULL));
    assert_int_equal(site_position(site, id, LGN_POSITION_ACTIVE), end);
    site_expect_replay(site->archive, id, NULL, 0, end);
    assert_ok(lgn_recording_stop(after, NULL));
}

static void a_channel_gets_one_recording_for_each_image(void **state)
{
    struct site *site = *state;
    const int32_t stream = site_new_stream();
    int64_t subscription_id = -1;
    site->signal_count = 0;
    assert_ok(
        lgn_archive_start_recording(site->archive, "aeron:ipc", stream, NULL, &subscription_id));
    assert_fails(
        lgn_archive_start_recording(site->archive, "aeron:ipc?alias=x", stream, NULL, NULL),
        -EEXIST, "already records");

    site_publish(site, "aeron:ipc", stream);
    site_publish(site, "aeron:ipc", stream);
    const struct lgn_signal first = site_take_signal(site, LGN_SIGNAL_START, -1, -1);
    const struct lgn_signal second = site_take_signal(site, LGN_SIGNAL_START, first.request_id, -1);
    assert_int_equal(first.subscription_id, subscription_id);
    assert_int_equal(second.recording_id, first.recording_id + 1);

    assert_ok(lgn_archive_stop_channel(site->archive, "aeron:ipc", stream));
    site_take_signal(site, LGN_SIGNAL_STOP, first.request_id, first.recording_id);
    site_take_signal(site, LGN_SIGNAL_STOP, first.request_id, second.recording_id);
    assert_fails(lgn_archive_stop_channel(site->archive, "aeron:ipc", stream), -ESRCH, "no such");
}

static void a_recording_stops_by_its_subscription_or_its_id(void **state)
{
    struct site *site = *state;
    const int32_t stream = site_new_stream();
    int64_t subscription_id = -1;
    site->signal_count = 0;
    assert_ok(
        lgn_archive_start_recording(site->archive, "aeron:ipc", stream, NULL, &subscription_id));
    assert_ok(lgn_archive_stop_subscription(site->archive, subscription_id));
    assert_int_equal(lgn_archive_stop_subscription(site->archive, subscription_id), -ESRCH);

    assert_ok(lgn_archive_start_recording(site->archive, "aeron:ipc", stream, NULL, NULL));
    site_publish(site, "aeron:ipc", stream);
    const int64_t id = site_take_signal(site, LGN_SIGNAL_START, -1, -1).recording_id;
    assert_int_equal(lgn_archive_stop_recording(site->archive, id), 1);
    site_take_signal(site, LGN_SIGNAL_STOP, -1, id);
    assert_int_equal(lgn_archive_stop_recording(site->archive, id), 0);
    assert_fails(lgn_archive_stop_recording(site->archive, 9999), -ENOENT, "list its recordings");
}

static void a_bad_channel_is_refused_by_the_client_or_the_archive(void **state)
{
    struct site *site = *state;
    assert_fails(lgn_archive_start_recording(site->archive, "udp://x", 1, NULL, NULL), -EINVAL,
                 "udp://x");
    assert_fails(lgn_archive_start_recording(site->archive, "aeron:udp?endpoint=localhost", 1,
                                             LGN_RECORD_OPTIONS(.flags = LGN_RECORD_REMOTE), NULL),
                 -EREMOTEIO, "localhost");
}

static void positions_tell_an_active_recording_from_a_stopped_one(void **state)
{
    struct site *site = *state;
    const int64_t start = 5 * LGN_GIB + SITE_STRIDE;
    struct lgn_publication *publication =
        site_publish(site, site_ipc_channel_at(-3, start), site_new_stream());
    struct lgn_recording *recording = NULL;
    assert_ok(lgn_archive_record(site->archive, publication, NULL, &recording));
    const int64_t id = lgn_recording_id(recording);
    const int64_t end = site_offer(publication, 5);
    assert_ok(lgn_recording_await(recording, end, LGN_RECORDED, TEST_TIMEOUT_NS));

    assert_int_equal(site_position(site, id, LGN_POSITION_START), start);
    assert_int_equal(site_position(site, id, LGN_POSITION_ACTIVE), end);
    assert_int_equal(site_position(site, id, LGN_POSITION_RECORDED), end);
    assert_int_equal(site_position(site, id, LGN_POSITION_STOP), -1);
    assert_ok(lgn_recording_stop(recording, NULL));
    assert_int_equal(site_position(site, id, LGN_POSITION_ACTIVE), -1);
    assert_int_equal(site_position(site, id, LGN_POSITION_RECORDED), end);
    assert_int_equal(site_position(site, id, LGN_POSITION_STOP), end);
    site_expect_replay(site->archive, id, NULL, start, end);

    int64_t position = 0;
    for (enum lgn_position_kind kind = LGN_POSITION_START; kind <= LGN_POSITION_RECORDED; kind++)
        assert_int_equal(lgn_archive_position(site->archive, 9999, kind, &position), -ENOENT);
    assert_int_equal(lgn_archive_position(site->archive, id, 0, &position), -EINVAL);
}

struct seen {
    int count;
    int64_t ids[64];
    struct lgn_recording_info last;
    char channels[256];
};

static void see_recording(void *context, const struct lgn_recording_info *info)
{
    struct seen *seen = context;
    seen->ids[seen->count++] = info->recording_id;
    seen->last = *info;
    lgn_format(seen->channels, sizeof seen->channels, "%s %s %s", info->channel,
               info->stripped_channel, info->source);
}

static struct seen list(struct site *site, const struct lgn_list_options *options)
{
    struct seen seen = {0};
    const int count = lgn_archive_list(site->archive, options, see_recording, &seen);
    assert_ok(count);
    assert_int_equal(count, seen.count);
    return seen;
}

static void listings_filter_by_id_count_stream_and_channel(void **state)
{
    struct site *site = *state;
    const int32_t stream = site_new_stream();
    const int64_t red = site_record(site, "aeron:ipc?alias=red", stream, 1);
    const int64_t blue = site_record(site, "aeron:ipc?alias=blue", stream, 1);
    const int64_t other = site_record(site, "aeron:ipc?alias=blue", site_new_stream(), 1);

    assert_int_equal(list(site, NULL).count, other + 1);
    assert_int_equal(list(site, LGN_LIST_OPTIONS(.from = red)).count, 3);
    assert_int_equal(list(site, LGN_LIST_OPTIONS(.from = red, .count = 2)).last.recording_id, blue);
    assert_int_equal(list(site, LGN_LIST_OPTIONS(.from = other + 1)).count, 0);
    assert_int_equal(list(site, LGN_LIST_OPTIONS(.stream_id = stream)).count, 2);
    assert_int_equal(list(site, LGN_LIST_OPTIONS(.stream_id = stream, .channel = "blue")).ids[0],
                     blue);
    assert_int_equal(list(site, LGN_LIST_OPTIONS(.channel = "blue")).count, 2);
    assert_int_equal(list(site, LGN_LIST_OPTIONS(.channel = "blue", .count = 1)).last.recording_id,
                     blue);
    assert_int_equal(lgn_archive_list(site->archive, LGN_LIST_OPTIONS(.count = -1), NULL, NULL),
                     -EINVAL);
}

static void a_description_has_the_streams_facts_and_can_change_channel(void **state)
{
    struct site *site = *state;
    const int32_t stream = site_new_stream();
    const int64_t id = site_record(site, "aeron:ipc?mtu=2048|alias=a|session-id=77", stream, 2);
    struct seen seen = {0};
    assert_int_equal(lgn_archive_describe(site->archive, id, see_recording, &seen), 0);
    assert_string_equal(
        seen.channels,
        "aeron:ipc?mtu=2048|alias=a|session-id=77 aeron:ipc?session-id=77|alias=a aeron:ipc");
    assert_int_equal(seen.last.start_position, 0);
    assert_int_equal(seen.last.stop_position, 2 * SITE_STRIDE);
    assert_int_equal(seen.last.session_id, 77);
    assert_int_equal(seen.last.stream_id, stream);
    assert_int_equal(seen.last.term_length, SITE_TERM);
    assert_int_equal(seen.last.segment_length, SITE_SEGMENT);
    assert_int_equal(seen.last.mtu, 2048);
    assert_in_range(seen.last.start_epoch_ms, lgn_epoch_ns() / LGN_MS - 600000,
                    seen.last.stop_epoch_ms);
    assert_fails(lgn_archive_describe(site->archive, 9999, see_recording, &seen), -ENOENT,
                 "no recording 9999");

    int64_t found = -1;
    assert_ok(lgn_archive_find(site->archive, 0, "alias=a", stream, 77, &found));
    assert_int_equal(found, id);
    assert_fails(lgn_archive_find(site->archive, 0, NULL, stream, 78, &found), -ENOENT, "matches");

    assert_ok(lgn_archive_update_channel(site->archive, id, "aeron:ipc?alias=b|mtu=2048"));
    assert_ok(lgn_archive_describe(site->archive, id, see_recording, &seen));
    assert_string_equal(seen.channels, "aeron:ipc?alias=b|mtu=2048 aeron:ipc?alias=b aeron:ipc");
    assert_int_equal(lgn_archive_update_channel(site->archive, 9999, "aeron:ipc"), -ENOENT);
}

static void see_subscription(void *context, int64_t id, const char *channel, int32_t stream_id)
{
    struct seen *seen = context;
    seen->ids[seen->count++] = id;
    lgn_format(seen->channels, sizeof seen->channels, "%s %d", channel, stream_id);
}

static void subscriptions_are_listed_as_the_archive_made_them(void **state)
{
    struct site *site = *state;
    const char *channel = site_udp_channel("");
    int64_t id = -1;
    assert_ok(lgn_archive_start_recording(site->archive, channel, 55, NULL, &id));

    struct seen seen = {0};
    char expected[256];
    lgn_format(expected, sizeof expected, "aeron-spy:%s 55", channel);
    assert_int_equal(lgn_archive_list_subscriptions(
                         site->archive, LGN_LIST_OPTIONS(.stream_id = 55), see_subscription, &seen),
                     1);
    assert_int_equal(seen.ids[0], id);
    assert_string_equal(seen.channels, expected);
    assert_int_equal(lgn_archive_list_subscriptions(site->archive,
                                                    LGN_LIST_OPTIONS(.channel = "none"),
                                                    see_subscription, &seen),
                     0);
    assert_ok(lgn_archive_stop_subscription(site->archive, id));
}

static void many_requests_can_be_in_flight_and_some_cancelled(void **state)
{
    struct site *site = *state;
    const int64_t id = site_record(site, "aeron:ipc", site_new_stream(), 4);
    enum { COUNT = 2000 }; /* More than either stream's window holds. */
    static struct lgn_request *requests[COUNT];
    static int64_t positions[COUNT];
    for (int i = 0; i < COUNT; i++)
        assert_ok(lgn_archive_position_async(site->archive, id,
                                             i % 2 ? LGN_POSITION_STOP : LGN_POSITION_START,
                                             &positions[i], &requests[i]));
    for (int i = 0; i < COUNT; i += 5)
        lgn_request_cancel(requests[i]);
    for (int i = COUNT - 1; i >= 0; i--) {
        if (i % 5 == 0)
            continue;
        assert_ok(lgn_request_await(requests[i]));
        assert_int_equal(positions[i], i % 2 ? 4 * SITE_STRIDE : 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_main_job_keeps_a_udp_stream_with_no_subscriber),
        cmocka_unit_test(a_promise_is_not_given_for_what_was_never_recorded),
        cmocka_unit_test(a_promise_is_not_given_for_the_last_message_before_the_recording),
        cmocka_unit_test(an_extension_continues_a_recording_but_not_its_old_promises),
        cmocka_unit_test(a_channel_gets_one_recording_for_each_image),
        cmocka_unit_test(a_recording_stops_by_its_subscription_or_its_id),
        cmocka_unit_test(a_bad_channel_is_refused_by_the_client_or_the_archive),
        cmocka_unit_test(positions_tell_an_active_recording_from_a_stopped_one),
        cmocka_unit_test(listings_filter_by_id_count_stream_and_channel),
        cmocka_unit_test(a_description_has_the_streams_facts_and_can_change_channel),
        cmocka_unit_test(subscriptions_are_listed_as_the_archive_made_them),
        cmocka_unit_test(many_requests_can_be_in_flight_and_some_cancelled),
    };
    return cmocka_run_group_tests(tests, site_set_up, site_tear_down);
}
