/* A stream's life over IPC, over UDP and through a spy. */
#include <stdlib.h>

#include "client/internal.h"
#include "driver/net/lossy.h"
#include "shm/loss_report.h"
#include "system/driver/traffic.h"

enum { MANY = 5000 }; /* About thirty terms. */

static void carries_a_stream_to_its_end(struct stage *stage, const char *channel)
{
    struct traffic_reader readers[] = {{.subscription = stage_subscribe(stage, channel)},
                                       {.subscription = stage_subscribe(stage, channel)}};
    struct lgn_publication *publication = stage_publish_exclusive(stage, channel);
    traffic_run(publication, 0, MANY, readers, 2);

    struct lgn_image *image = stage_await_image(readers[0].subscription);
    lgn_image_retain(image);
    assert_int_equal(lgn_image_position(image), lgn_publication_position(publication));
    assert_false(lgn_image_is_at_end(image));
    lgn_publication_close(publication);
    assert_eventually(stage_image_count(readers[0].subscription) == 0);
    assert_true(lgn_image_is_at_end(image));
    lgn_image_release(image);

    assert_eventually(stage_log_file_count(stage) == 0);
    assert_int_equal(stage_counter_count(stage, LGN_TYPE_SUB_POSITION), 0);
    assert_int_equal(stage_counter_count(stage, LGN_TYPE_PUB_LIMIT), 0);
    assert_int_equal(test_driver_counter(stage->driver, LGN_SYS_ERRORS), 0);
}

static void ipc_carries_a_stream_to_its_end(void **state)
{
    carries_a_stream_to_its_end(*state, "aeron:ipc");
}

static void every_earlier_subscriber_gets_the_first_message(void **state)
{
    enum { SUBSCRIBERS = 1000, TRIES = 5 };
    struct lgn_driver_config config = test_driver_config();
    config.counter_values_length = LGN_MIB;
    struct stage *stage = stage_start(state, &config);
    const struct stage others = {.client = test_driver_connect(stage->driver)};
    static struct traffic_reader readers[SUBSCRIBERS];
    for (int i = 0; i < SUBSCRIBERS; i++)
        readers[i].subscription = stage_subscribe(i == 0 ? stage : &others, "aeron:ipc");

    /* The first one reads as soon as it can, while the driver may still be telling the rest. */
    for (int64_t first = 0; first < 2 * (int64_t)TRIES; first += 2) {
        struct lgn_publication *publication = stage_publish_exclusive(stage, "aeron:ipc");
        traffic_run(publication, first, first + 1, readers, 1);
        traffic_run(publication, first + 1, first + 2, readers, SUBSCRIBERS);
        lgn_publication_close(publication);
        assert_eventually(stage_image_count(readers[SUBSCRIBERS - 1].subscription) == 0 &&
                          stage_image_count(readers[0].subscription) == 0);
    }
    lgn_disconnect(others.client);
}

static void no_message_is_accepted_before_every_subscriber_is_told(void **state)
{
    enum { SUBSCRIBERS = 1000, TRIES = 5 };
    struct lgn_driver_config config = test_driver_config();
    config.counter_values_length = LGN_MIB;
    struct stage *stage = stage_start(state, &config);
    const struct lgn_broadcast *responses = &lgn_client_cnc(stage->client)->responses;
    const struct stage others = {.client = test_driver_connect(stage->driver)};
    struct lgn_subscription *last = NULL;
    for (int i = 0; i < SUBSCRIBERS; i++)
        last = stage_subscribe(&others, "aeron:ipc");

    for (int i = 1; i <= TRIES; i++) {
        struct lgn_publication *publication = stage_publish_exclusive(stage, "aeron:ipc");
        while (lgn_offer(publication, "first", 5) < 0)
            assert_ok(lgn_publication_wait(publication, TEST_TIMEOUT_NS));
        const int64_t told = lgn_acquire(&responses->trailer->tail);
        assert_eventually(stage_image_count(last) == i);
        assert_int_equal(lgn_acquire(&responses->trailer->tail), told);
    }
    lgn_disconnect(others.client);
}

static void udp_carries_a_stream_to_its_end(void **state)
{
    carries_a_stream_to_its_end(*state, stage_udp_channel(""));
}

static void udp_loses_nothing_on_a_lossy_network(void **state)
{
    struct lgn_loss_config loss = {0};
    loss.random[LGN_LOSS_RECEIVE_DATA] = (struct lgn_random_loss){.rate = 0.05, .seed = 1};
    loss.random[LGN_LOSS_SEND_CONTROL] = (struct lgn_random_loss){.rate = 0.05, .seed = 2};
    struct lgn_driver_config config = test_driver_config();
    assert_ok(lgn_lossy_network_open(&config.network, lgn_system_network(), &loss));
    struct stage *stage = stage_start(state, &config);

    carries_a_stream_to_its_end(stage, stage_udp_channel(""));
    assert_true(test_driver_counter(stage->driver, LGN_SYS_RETRANSMITS) > 0);

    char path[PATH_MAX];
    struct lgn_mapping file;
    assert_ok(lgn_path_join(path, config.dir, LGN_LOSS_REPORT_FILE));
    assert_ok(lgn_mapping_open(&file, path, LGN_MAPPING_READ_ONLY));
    struct lgn_loss_entry entry;
    assert_true(lgn_loss_report_next(&(struct lgn_loss_report){file.bytes, file.length, 0},
                                     &(size_t){0}, &entry));
    assert_int_equal(entry.stream_id, TRAFFIC_STREAM);
    assert_true(entry.observations > 1 && entry.bytes_lost >= 32 * entry.observations);
    lgn_mapping_close(&file);
    stage_tear_down(state);
    free(config.network);
}

static void a_log_that_has_been_read_goes_at_once_and_an_unseen_one_stays(void **state)
{
    struct lgn_driver_config config = test_driver_config();
    config.timer_interval_ns = 3600 * LGN_SECOND;
    config.client_liveness_ns = 2 * config.timer_interval_ns;
    config.unblock_timeout_ns = 3 * config.timer_interval_ns;
    struct stage *stage = stage_start(state, &config);
    struct traffic_reader reader = {.subscription = stage_subscribe(stage, "aeron:ipc")};
    struct lgn_publication *publication = stage_publish_exclusive(stage, "aeron:ipc");
    traffic_run(publication, 0, 10, &reader, 1);
    lgn_publication_close(publication);
    lgn_subscription_close(reader.subscription);
    assert_eventually(stage_log_file_count(stage) == 0);

    reader.subscription = stage_subscribe(stage, "aeron:ipc");
    publication = stage_publish_exclusive(stage, "aeron:ipc");
    stage_await_image(reader.subscription);
    lgn_publication_revoke(publication);
    assert_eventually(stage_counter_count(stage, LGN_TYPE_SUB_POSITION) == 0);
    stage_let_time_pass(stage, 100 * LGN_MS);
    assert_int_equal(stage_log_file_count(stage), 1);
}

static void a_window_of_one_datagram_still_flows(void **state)
{
    const char *channel = stage_udp_channel("|rcv-wnd=1408|pub-wnd=1408");
    struct traffic_reader reader = {.subscription = stage_subscribe(*state, channel)};
    traffic_run(stage_publish(*state, channel), 0, 250, &reader, 1); /* Into the second term. */
}

/* Whether the stream gets fast enough to be filled depends on the machine; it must arrive anyway.
 */
static void a_fast_stream_of_mixed_sizes_arrives_whole(void **state)
{
    const char *channel = stage_udp_channel("|term-length=1m");
    struct traffic_reader reader = {.subscription = stage_subscribe(*state, channel)};
    traffic_run(stage_publish_exclusive(*state, channel), 0, 20 * MANY, &reader, 1);
}

static void cubic_carries_a_stream_and_shows_its_window(void **state)
{
    const char *channel = stage_udp_channel("|cc=cubic");
    struct traffic_reader reader = {.subscription = stage_subscribe(*state, channel)};
    traffic_run(stage_publish(*state, channel), 0, MANY, &reader, 1);
    assert_int_equal(stage_counter_count(*state, LGN_TYPE_CONGESTION), 2);
}

static void a_stream_starts_where_its_uri_says_and_term_ids_wrap(void **state)
{
    const char *channel = stage_udp_channel(
        "|init-term-id=2147383645|term-id=2147483645|term-offset=4096|session-id=7");
    struct traffic_reader reader = {.subscription = stage_subscribe(*state, channel)};
    traffic_run(stage_publish(*state, channel), 0, MANY, &reader, 1);
    const struct lgn_image_info *info = lgn_image_info(stage_await_image(reader.subscription));
    assert_int_equal(info->join_position, 100000 * 64 * LGN_KIB + 4096);
    assert_int_equal(info->session_id, 7);
}

static void a_subscriber_that_does_not_read_stops_the_publisher_short_of_its_data(void **state)
{
    struct traffic_reader reader = {.subscription = stage_subscribe(*state, "aeron:ipc")};
    struct lgn_publication *publication = stage_publish(*state, "aeron:ipc");
    const int64_t end = traffic_fill(publication, 0);
    stage_let_time_pass(*state, 60 * LGN_MS);
    assert_int_equal(traffic_offer(publication, end), -EAGAIN);
    assert_int_equal(stage_counter_value(*state, LGN_TYPE_PUB_LIMIT), 32 * LGN_KIB);

    /* A latecomer joins at the slowest subscriber, and both outlast the publisher. */
    struct traffic_reader late = {.subscription = stage_subscribe(*state, "aeron:ipc")};
    lgn_publication_close(publication);
    stage_let_time_pass(*state, 60 * LGN_MS);
    assert_eventually(traffic_read(&reader) == end);
    assert_eventually(traffic_read(&late) == end);
}

static void a_spy_alone_connects_a_publication_only_with_ssc(void **state)
{
    const char *plain = stage_udp_channel("");
    struct lgn_publication *unheard = stage_publish(*state, plain);
    stage_await_image(stage_subscribe(*state, stage_text("aeron-spy:%s", plain)));
    assert_int_equal(traffic_offer(unheard, 0), -ENOTCONN);

    const char *channel = stage_udp_channel("|ssc=true");
    struct traffic_reader spy = {.subscription =
                                     stage_subscribe(*state, stage_text("aeron-spy:%s", channel))};
    struct lgn_publication *publication = stage_publish(*state, channel);
    traffic_run(publication, 0, MANY, &spy, 1);

    /* The next spy goes on exactly where this one stopped, as extending a recording needs. */
    lgn_subscription_close(spy.subscription);
    spy.subscription = stage_subscribe(*state, stage_text("aeron-spy:%s", channel));
    traffic_run(publication, MANY, 2 * MANY, &spy, 1);
}

static void a_spy_keeps_a_publication_connected_when_its_receiver_leaves(void **state)
{
    const char *channel = stage_udp_channel("|ssc=true");
    struct traffic_reader readers[] = {
        {.subscription = stage_subscribe(*state, stage_text("aeron-spy:%s", channel))},
        {.subscription = stage_subscribe(*state, channel)}};
    struct lgn_publication *publication = stage_publish(*state, channel);
    assert_eventually(stage_counter_value(*state, LGN_TYPE_SND_LIMIT) > 0);
    traffic_run(publication, 0, MANY, readers, 2);

    lgn_subscription_close(readers[1].subscription);
    traffic_run(publication, MANY, 2 * MANY, readers, 1);
    assert_true(lgn_publication_is_connected(publication));
}

static void a_subscription_can_be_closed_and_added_again_at_once(void **state)
{
    const char *channel = stage_udp_channel("");
    struct lgn_publication *publication = stage_publish(*state, channel);
    for (int round = 0; round < 3; round++) {
        struct traffic_reader reader = {.subscription = stage_subscribe(*state, channel),
                                        .next = round * 100};
        stage_await_image(reader.subscription);
        traffic_run(publication, round * 100, (round + 1) * 100, &reader, 1);
        lgn_subscription_close(reader.subscription);
    }
    assert_eventually(!lgn_publication_is_connected(publication));
}

static bool has_lost_image(struct lgn_publication *publication, int64_t *number,
                           struct traffic_reader *fast, struct lgn_subscription *slow)
{
    *number += traffic_offer(publication, *number) > 0;
    traffic_read(fast);
    return stage_image_count(slow) == 0;
}

static void lets_a_slow_untethered_subscriber_go(struct stage *stage, const char *base)
{
    const char *channel = stage_text(
        "%s|tether=false|untethered-window-limit-timeout=200ms|untethered-linger-timeout="
        "20ms|untethered-resting-timeout=300ms",
        base);
    struct traffic_reader readers[] = {
        {.subscription = stage_subscribe(stage, channel)},
        {.subscription = stage_subscribe(stage, channel), .next = -1}};
    struct lgn_publication *publication = stage_publish(stage, channel);
    stage_await_image(readers[1].subscription);
    int64_t number = 0;
    assert_eventually(has_lost_image(publication, &number, &readers[0], readers[1].subscription));
    traffic_run(publication, number, number + 10, readers, 1);

    assert_true(lgn_image_info(stage_await_image(readers[1].subscription))->join_position >=
                24 * LGN_KIB);
    traffic_run(publication, number + 10, number + 100, readers, 2);
}

static void a_slow_untethered_subscriber_is_let_go_and_rejoins(void **state)
{
    lets_a_slow_untethered_subscriber_go(*state, "aeron:ipc?alias=a");
    lets_a_slow_untethered_subscriber_go(*state, stage_udp_channel(""));
}

static void revokes(struct stage *stage, const char *channel)
{
    struct lgn_subscription *subscription = stage_subscribe(stage, channel);
    struct lgn_publication *publication = stage_publish_exclusive(stage, channel);
    struct lgn_image *image = stage_await_image(subscription);
    lgn_image_retain(image);
    traffic_fill(publication, 0);
    lgn_publication_revoke(publication);
    assert_eventually(stage_image_count(subscription) == 0);
    assert_true(lgn_image_is_revoked(image));
    lgn_image_release(image);
}

static void revoking_takes_an_image_away_unread(void **state)
{
    struct stage *stage = *state;
    revokes(stage, "aeron:ipc");
    revokes(stage, stage_udp_channel(""));
    assert_int_equal(test_driver_counter(stage->driver, LGN_SYS_PUBLICATIONS_REVOKED), 2);
    assert_int_equal(test_driver_counter(stage->driver, LGN_SYS_IMAGES_REVOKED), 1);
}

static void count_rejection(void *context, const struct lgn_publication_error *error)
{
    if (error->code == 13 && strcmp(error->reason, "wrong schema") == 0)
        ++*(_Atomic int *)context;
}

static void a_rejected_image_tells_its_publisher_and_comes_back_later(void **state)
{
    struct lgn_driver_config config = test_driver_config();
    config.image_liveness_ns = 400 * LGN_MS;
    struct stage *stage = stage_start(state, &config);
    static _Atomic int rejections;
    lgn_disconnect(stage->client);
    assert_ok(
        lgn_connect(&stage->client, LGN_CLIENT_OPTIONS(.dir = config.dir, .context = &rejections,
                                                       .on_publication_error = count_rejection)));

    const char *channels[] = {"aeron:ipc", stage_udp_channel("")};
    for (int i = 0; i < 2; i++) {
        struct traffic_reader reader = {.subscription = stage_subscribe(stage, channels[i])};
        struct lgn_publication *publication = stage_publish(stage, channels[i]);
        traffic_run(publication, 0, 10, &reader, 1);
        struct lgn_image *image = stage_await_image(reader.subscription);
        lgn_image_retain(image);
        assert_ok(lgn_image_reject(image, "wrong schema"));
        assert_eventually(rejections == i + 1);
        assert_eventually(stage_image_count(reader.subscription) <= 1 &&
                          lgn_image_is_closed(image));
        lgn_image_release(image);
        stage_await_image(reader.subscription);
        traffic_run(publication, 10, 20, &reader, 1);
    }
}

static void keep_stamps(void *context, const struct lgn_message *message)
{
    int64_t *stamps = context;
    stamps[0] = message->reserved_value;
    memcpy(stamps + 1, message->data, 2 * sizeof *stamps);
}

static void timestamps_land_where_the_channel_says(void **state)
{
    const char *channel = stage_udp_channel(
        "|channel-snd-ts-offset=reserved|media-rcv-ts-offset=0|channel-rcv-ts-offset=8");
    struct lgn_subscription *subscription = stage_subscribe(*state, channel);
    struct lgn_publication *publication = stage_publish(*state, channel);
    const int64_t before_ns = lgn_epoch_ns();
    int64_t stamps[3] = {0};
    assert_eventually(lgn_offer(publication, stamps, 16) > 0);
    assert_eventually(lgn_poll(subscription, keep_stamps, stamps, 1) == 1);
    assert_in_range(stamps[0], before_ns - LGN_SECOND, stamps[1]);
    assert_in_range(stamps[2], stamps[1], lgn_epoch_ns());
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        stage_test(ipc_carries_a_stream_to_its_end),
        stage_test_configured(every_earlier_subscriber_gets_the_first_message),
        stage_test_configured(no_message_is_accepted_before_every_subscriber_is_told),
        stage_test(udp_carries_a_stream_to_its_end),
        stage_test_dedicated(udp_carries_a_stream_to_its_end),
        stage_test_configured(udp_loses_nothing_on_a_lossy_network),
        stage_test_configured(a_log_that_has_been_read_goes_at_once_and_an_unseen_one_stays),
        stage_test_dedicated(a_window_of_one_datagram_still_flows),
        stage_test(a_fast_stream_of_mixed_sizes_arrives_whole),
        stage_test(cubic_carries_a_stream_and_shows_its_window),
        stage_test(a_stream_starts_where_its_uri_says_and_term_ids_wrap),
        stage_test(a_subscriber_that_does_not_read_stops_the_publisher_short_of_its_data),
        stage_test_dedicated(a_spy_alone_connects_a_publication_only_with_ssc),
        stage_test_dedicated(a_spy_keeps_a_publication_connected_when_its_receiver_leaves),
        stage_test_dedicated(a_subscription_can_be_closed_and_added_again_at_once),
        stage_test(a_slow_untethered_subscriber_is_let_go_and_rejoins),
        stage_test_dedicated(revoking_takes_an_image_away_unread),
        stage_test_configured(a_rejected_image_tells_its_publisher_and_comes_back_later),
        stage_test(timestamps_land_where_the_channel_says),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
