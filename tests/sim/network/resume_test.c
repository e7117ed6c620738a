/* Subscriptions that resume, as a standing recording's do, across restarts and partitions. */
#include <inttypes.h>

#include "base/log.h"
#include "base/text.h"
#include "client/image.h"
#include "sim/network/peer.h"
#include "sim/network/traffic.h"
#include "wire/recorder_channel.h"
#include "wire/udp.h"

#define UNICAST "aeron:udp?endpoint=192.0.2.2:4000"
#define FIXED "|session-id=5|init-term-id=9|term-id=9|term-offset=0"
#define RESUME "|" LGN_PARAM_RECORD "=true|" LGN_PARAM_RESUME "="

enum { TERM = 256 * 1024, CHANNEL_MAX = 300, SESSION = 5, INITIAL_TERM = 9 };

/* What a log keeps for a recorder, and a little less. */
enum { KEPT = TERM * 3 / 2, FITS = KEPT - 8 * 1024 };

/* Who keeps the publisher going while the recorder is away. */
enum shape { ALONE, SPIED, DYNAMIC, MULTICAST, SHAPES };

static const struct {
    const char *publication, *recorder, *bystander;
} channels[] = {
    [ALONE] = {UNICAST, UNICAST, NULL},
    [SPIED] = {UNICAST "|ssc=true", UNICAST, "aeron-spy:" UNICAST},
    [DYNAMIC] = {"aeron:udp?control=192.0.2.1:4001|control-mode=dynamic",
                 UNICAST "|control=192.0.2.1:4001",
                 "aeron:udp?endpoint=192.0.2.3:4000|control=192.0.2.1:4001"},
    [MULTICAST] = {"aeron:udp?endpoint=239.1.1.1:4000", "aeron:udp?endpoint=239.1.1.1:4000",
                   "aeron:udp?endpoint=239.1.1.1:4000"},
};

static enum shape shape;
static struct world *world;
static struct node *sender, *receiver;
static struct writer *writer;
static struct reader *recorder, *bystander;

static void add_recorder(const char *points)
{
    char channel[CHANNEL_MAX];
    lgn_format(channel, sizeof channel, "%s" RESUME "%s", channels[shape].recorder, points);
    recorder = add_reader(receiver, channel);
}

static void start_writer(const char *options)
{
    char channel[CHANNEL_MAX];
    lgn_format(channel, sizeof channel, "%s%s", channels[shape].publication, options);
    writer = add_writer(sender, channel);
}

static void start_without_recorder(struct world *new_world, const char *options)
{
    lgn_log_configure(LGN_LOG_ERROR, NULL, NULL);
    world = new_world;
    world->config.term_length = TERM;
    if (world->seed % 3 != 1)
        world->fabric.faults = HARSH_NETWORK;
    sender = world_add_node(world);
    receiver = world_add_node(world);
    start_writer(options);
    bystander = NULL;
    if (shape != ALONE) {
        bystander =
            add_reader(shape == SPIED ? sender : world_add_node(world), channels[shape].bystander);
        connect_all(writer, bystander);
    }
}

static int64_t written(void)
{
    return lgn_publication_position(writer->publication);
}

/* In small steps, so that nobody who listens is left behind. */
static void write_up_to(int64_t position, struct reader *reader)
{
    while (written() < position)
        deliver(writer, 2, reader, bystander);
}

static void start(struct world *new_world)
{
    start_without_recorder(new_world, FIXED);
    add_recorder("none");
    connect_all(writer, recorder);
    write_up_to(TERM / 2 + lgn_random_below(&world->random, 3 * TERM), recorder);
    world_run_for(world, LGN_SECOND);
}

/* Alone, the publisher gets only as far as its window. */
static void write_without_recorder(int64_t length)
{
    const int64_t end = written() + length;
    const struct fabric_faults faults = world->fabric.faults;
    world->fabric.faults.loss = 0; /* Or the outage would outlast its plan. */
    while (bystander && written() < end)
        deliver(writer, 2, bystander);
    if (!bystander) {
        writer->goal += 100;
        world_run_for(world, LGN_MS);
    }
    world->fabric.faults = faults;
}

struct stop {
    int64_t position, next;
};

static struct stop stop_recorder(void)
{
    const struct stop stop = {written(), recorder->next};
    recorder->subscription = NULL;
    node_restart_client(receiver);
    return stop;
}

static void restart_recorder(struct stop stop)
{
    char point[CHANNEL_MAX];
    lgn_format(point, sizeof point, "1:2:64,%d:%d:%" PRId64, SESSION, INITIAL_TERM, stop.position);
    receiver->host->isolated = false;
    add_recorder(point);
    recorder->next = stop.next;
}

static void await_all(int64_t within_ns)
{
    run_until_within(world, within_ns, recorder->next == writer->goal);
}

static const struct lgn_log_meta *image_meta(void)
{
    return lgn_next_image(recorder->subscription, NULL)->log.meta;
}

static bool has_publication(void)
{
    return node_gauge(sender, LGN_TYPE_SND_POSITION) >= 0;
}

static int64_t close_writer(void)
{
    const int64_t end = written();
    writer_close(writer);
    return end;
}

static void await_the_end(int64_t end)
{
    run_until_within(world, 10 * LGN_SECOND, recorder->end_position == end);
    assert_int_equal(recorder->next, writer->sent);
    run_until_within(world, 10 * LGN_SECOND, !has_publication());
    assert_false(reader_has_image(recorder));
    assert_true(!bystander || bystander->images_gained == 1);
}

/* ---- Outages ---- */

static void a_restart_loses_nothing(struct world *new_world)
{
    start(new_world);
    receiver->host->isolated = lgn_random_below(&world->random, 2); /* Killed, or stopped. */
    const struct stop stop = stop_recorder();
    write_without_recorder(FITS);
    world_run_for(world, lgn_random_below(&world->random, 20) * LGN_SECOND + LGN_SECOND);
    restart_recorder(stop);
    await_all(4 * LGN_SECOND);
    assert_int_equal(lgn_image_info(lgn_next_image(recorder->subscription, NULL))->join_position,
                     stop.position);
    write_up_to(written() + 3 * TERM, recorder);
    assert_int_equal(recorder->images_gained, 1);
}

static void partition(int64_t duration_ns, int64_t length)
{
    const int64_t end_ns = world_now(world) + duration_ns;
    receiver->host->isolated = true;
    write_without_recorder(length);
    world_run_for(world, end_ns - world_now(world));
    receiver->host->isolated = false;
}

static void a_short_partition_is_healed_in_the_same_image(struct world *new_world)
{
    start(new_world);
    partition(7 * LGN_SECOND, FITS);
    await_all(2500 * LGN_MS);
    world_run_for(world, 15 * LGN_SECOND);
    deliver(writer, 10, recorder);
    assert_int_equal(recorder->images_gained, 1);
}

static void a_long_partition_is_healed_in_a_new_image(struct world *new_world)
{
    start(new_world);
    partition(40 * LGN_SECOND, FITS);
    await_all(4 * LGN_SECOND);
    assert_int_equal(recorder->images_gained, 2);
}

static void a_held_recorder_keeps_its_image_and_catches_up(struct world *new_world)
{
    start(new_world);
    recorder->stalled = true;
    writer->goal += 10;
    if (shape >= DYNAMIC)
        write_without_recorder(FITS - 16 * LGN_KIB);
    world_run_for(world, 30 * LGN_SECOND);
    recorder->stalled = false;
    await_all(LGN_SECOND);
    deliver(writer, 10, recorder);
    assert_int_equal(recorder->images_gained, 1);
}

static void beyond_the_log_a_new_image_starts_promptly_at_its_oldest_frame(struct world *new_world)
{
    start(new_world);
    partition(7 * LGN_SECOND, 3 * TERM);
    recorder->may_join_late = true;
    await_all(2900 * LGN_MS); /* Sooner than the image would time out. */
    assert_int_equal(recorder->images_gained, 2);
    const int64_t joined =
        lgn_image_info(lgn_next_image(recorder->subscription, NULL))->join_position;
    assert_in_range(written() - joined, FITS, KEPT);
    assert_true(recorder->known_end >= joined);
}

static void a_stream_that_does_not_wait_is_joined_beyond_the_log(struct world *new_world)
{
    start(new_world);
    const struct stop stop = stop_recorder();
    write_without_recorder(3 * TERM);
    writer->pause_ns = LGN_MS;
    writer->goal += 5000;
    world_run_for(world, LGN_SECOND);
    restart_recorder(stop);
    recorder->may_join_late = true;
    await_all(30 * LGN_SECOND);
    assert_in_range(recorder->images_gained, 1, 2);
}

static void a_session_with_no_point_is_taken_from_its_beginning(struct world *new_world)
{
    start_without_recorder(new_world, "|init-term-id=9|term-id=11|term-offset=4096");
    write_without_recorder(shape == SPIED ? FITS : TERM - 8 * 1024);
    add_recorder("none");
    await_all(4 * LGN_SECOND);
    assert_true(image_meta()->has_origin);
    assert_int_equal(image_meta()->origin, 2 * TERM + 4096);
}

static void a_point_inside_a_frame_does_not_stall(struct world *new_world)
{
    start(new_world);
    world->expects_errors = true;
    struct stop stop = stop_recorder();
    stop.position -= LGN_FRAME_HEADER;
    world_run_for(world, 2 * LGN_SECOND);
    restart_recorder(stop);
    run_until_within(world, 5 * LGN_SECOND, recorder->images_gained == 2);
    deliver(writer, 10, recorder);
}

/* The stream runs throughout, at about 25 kB a second, so each outage fits in the log. */
static void any_series_of_outages_loses_nothing(struct world *new_world)
{
    start(new_world);
    writer->pause_ns = 20 * LGN_MS;
    writer->goal = INT64_MAX;
    for (int i = 0; i < 6; i++) {
        bool *const faults[] = {&receiver->host->isolated, &receiver->host->is_mute,
                                &receiver->paused, &recorder->stalled};
        bool *fault = faults[lgn_random_below(&world->random, LGN_COUNT_OF(faults))];
        *fault = true;
        world_run_for(world, lgn_random_below(&world->random, 11000) * LGN_MS);
        *fault = false;
        const int64_t sent = writer->sent;
        run_until_within(world, 5 * LGN_SECOND, recorder->next >= sent);
    }
    await_the_end(close_writer());
}

static void a_backlog_is_pulled_a_window_at_a_time_and_only_once(struct world *new_world)
{
    start(new_world);
    world->fabric.faults = (struct fabric_faults){.delay_ns = 100 * LGN_US};
    const struct stop stop = stop_recorder();
    write_without_recorder(FITS);
    world_run_for(world, 2 * LGN_SECOND);
    const int64_t resent = node_count(sender, LGN_SYS_RETRANSMITTED_BYTES);
    restart_recorder(stop);
    run_until(world, reader_has_image(recorder));
    await_all(5 * LGN_MS);
    assert_in_range(node_count(sender, LGN_SYS_RETRANSMITTED_BYTES) - resent, FITS - 8 * 1024,
                    KEPT);
}

/* ---- Closing ---- */

static void a_stream_closed_in_an_outage_is_delivered_with_its_end(struct world *new_world)
{
    start(new_world);
    receiver->host->isolated = true;
    const struct stop stop = stop_recorder();
    write_without_recorder(FITS);
    writer->goal += bystander ? 0 : 1000; /* More than can be sent. */
    world_run_for(world, LGN_SECOND);
    const int64_t end = close_writer();
    world_run_for(world, 60 * LGN_SECOND);
    restart_recorder(stop);
    await_the_end(end);
    assert_int_equal(recorder->images_gained, 1);
}

static void a_recorder_that_missed_only_the_end_gets_it(struct world *new_world)
{
    start(new_world);
    const struct stop stop = stop_recorder();
    world_run_for(world, LGN_SECOND);
    const int64_t end = close_writer();
    world_run_for(world, 30 * LGN_SECOND);
    restart_recorder(stop);
    await_the_end(end);
}

static void a_recorder_that_is_stopped_for_good_is_not_waited_for(struct world *new_world)
{
    start(new_world);
    world->fabric.faults.loss = 0; /* It says so only as it goes. */
    reader_close(recorder);
    world_run_for(world, LGN_SECOND);
    close_writer();
    run_until_within(world, 20 * LGN_SECOND, !has_publication());
}

static void a_stream_that_is_recorded_whole_goes_as_any_other(struct world *new_world)
{
    start(new_world);
    await_the_end(close_writer());
    assert_int_equal(recorder->images_gained, 1);
}

static void a_lost_farewell_is_repeated(struct world *new_world)
{
    start(new_world);
    receiver->host->is_mute = true;
    const int64_t end = close_writer();
    world_run_for(world, 20 * LGN_SECOND);
    assert_true(has_publication());
    receiver->host->is_mute = false;
    await_the_end(end);
    assert_int_equal(recorder->images_gained, 1);
}

static void a_closed_stream_waits_only_for_the_recorder_timeout(struct world *new_world)
{
    new_world->config.recorder_timeout_ns = 30 * LGN_SECOND;
    start(new_world);
    receiver->host->isolated = true;
    write_without_recorder(TERM);
    close_writer();
    world_run_for(world, 29 * LGN_SECOND);
    assert_true(has_publication());
    run_until_within(world, 7 * LGN_SECOND, !has_publication());
}

static void a_closed_stream_gives_up_its_session_id(struct world *new_world)
{
    start(new_world);
    receiver->host->isolated = true;
    writer->goal += 1000;
    world_run_for(world, LGN_SECOND);
    close_writer();
    world_run_for(world, 20 * LGN_SECOND);
    assert_true(has_publication());
    start_writer(FIXED);
}

static void a_session_that_began_and_ended_in_an_outage_is_delivered(struct world *new_world)
{
    start(new_world);
    receiver->host->isolated = true;
    close_writer();
    world_run_for(world, 20 * LGN_SECOND);
    recorder->next = bystander->next = 0;
    start_writer("");
    write_without_recorder(FITS);
    close_writer();
    world_run_for(world, 20 * LGN_SECOND);
    receiver->host->isolated = false;
    await_all(10 * LGN_SECOND);
    run_until_within(world, 10 * LGN_SECOND, !has_publication());
}

/* ---- Other peers ---- */

static void a_stream_without_a_recorder_is_not_kept(struct world *new_world)
{
    start_without_recorder(new_world, "");
    struct reader *reader = add_reader(receiver, UNICAST);
    deliver(writer, 10, reader);
    receiver->host->isolated = true;
    close_writer();
    run_until_within(world, 7 * LGN_SECOND, !has_publication());
}

/* A stock sender that answers no NAK, until the recorder has an image at `expected`. */
static void expect_join(struct peer *peer, int32_t offset, int64_t expected, int64_t within_ns)
{
    const struct lgn_setup_frame setup = {lgn_udp_header_of(LGN_FRAME_SETUP, 0, sizeof setup),
                                          .term_offset = offset,
                                          .session_id = SESSION,
                                          .stream_id = TRAFFIC_STREAM,
                                          .initial_term_id = INITIAL_TERM,
                                          .term_id = INITIAL_TERM + 1,
                                          .term_length = TERM,
                                          .mtu = 1408};
    const int images = recorder->images_gained;
    for (const int64_t end_ns = world_now(world) + within_ns; recorder->images_gained == images;) {
        assert_true(world_now(world) < end_ns);
        peer_say(peer, &setup, sizeof setup);
        world_run_for(world, 100 * LGN_MS);
    }
    assert_int_equal(lgn_image_info(lgn_next_image(recorder->subscription, NULL))->join_position,
                     expected);
    assert_false(image_meta()->has_origin);
}

static struct peer *meet_stock_sender(struct world *new_world, const char *points)
{
    world = new_world;
    world_add_node(world);
    receiver = world_add_node(world);
    add_recorder(points);
    return add_peer(world);
}

static void a_stock_publisher_that_began_in_mid_term_is_joined_there(struct world *new_world)
{
    expect_join(meet_stock_sender(new_world, "none"), 4096, TERM + 4096, 500 * LGN_MS);
}

static void a_point_out_of_stock_reach_gives_way_to_the_terms_start(struct world *new_world)
{
    expect_join(meet_stock_sender(new_world, "5:9:64"), 4096, TERM, 100 * LGN_MS);
}

static void a_point_that_stock_does_not_serve_is_given_up(struct world *new_world)
{
    struct peer *peer = meet_stock_sender(new_world, "5:9:262080");
    expect_join(peer, 4096, TERM - 64, 100 * LGN_MS);
    expect_join(peer, 4096, TERM + 4096, 3 * LGN_SECOND);
}

static void padding_for_a_loss_is_marked(struct world *new_world)
{
    world = new_world;
    world_add_node(world);
    recorder = add_reader(world_add_node(world), UNICAST "|reliable=false");
    recorder->stalled = true;
    struct peer *peer = add_peer(world);
    expect_join(peer, 0, TERM, 100 * LGN_MS);
    const struct lgn_frame heartbeat = {.type = LGN_FRAME_DATA,
                                        .term_offset = 128,
                                        .session_id = SESSION,
                                        .stream_id = TRAFFIC_STREAM,
                                        .term_id = INITIAL_TERM + 1};
    peer_say(peer, &heartbeat, sizeof heartbeat);
    const struct lgn_frame *padding =
        lgn_log_frame(&lgn_next_image(recorder->subscription, NULL)->log, TERM);
    run_until(world, lgn_frame_length(padding) == 128);
    assert_int_equal(padding->type, LGN_FRAME_PAD);
    assert_int_equal(padding->reserved_value, LGN_PADDING_FOR_LOSS);
}

static void a_malformed_point_is_refused(struct world *new_world)
{
    static const char *const values[] = {"5:9",    "5:9:33", "5:9:-32",        "5:9:32:1",
                                         "5:9:0,", "all",    "4294967296:9:32"};
    struct node *node = world_add_node(new_world);
    lgn_log_configure(LGN_LOG_ERROR, NULL, NULL);
    new_world->expects_errors = true;
    for (size_t i = 0; i < LGN_COUNT_OF(values); i++) {
        char channel[CHANNEL_MAX];
        lgn_format(channel, sizeof channel, "aeron:udp?endpoint=192.0.2.1:4000" RESUME "%s",
                   values[i]);
        struct lgn_subscription *subscription = NULL;
        struct lgn_request *request = NULL;
        assert_ok(lgn_add_subscription_async(node->client, channel, TRAFFIC_STREAM, NULL,
                                             &subscription, &request));
        int rc = 0;
        run_until(new_world, (rc = lgn_request_poll(request)) != -EINPROGRESS);
        assert_true(rc < 0);
        assert_non_null(strstr(lgn_errmsg(), "SESSION:INITIAL_TERM_ID:POSITION"));
    }
}

int main(void)
{
    const struct CMUnitTest always[] = {
        SCENARIO(a_restart_loses_nothing),
        SCENARIO(a_short_partition_is_healed_in_the_same_image),
        SCENARIO(a_long_partition_is_healed_in_a_new_image),
        SCENARIO(a_held_recorder_keeps_its_image_and_catches_up),
        SCENARIO(a_stream_closed_in_an_outage_is_delivered_with_its_end),
        SCENARIO(a_recorder_that_missed_only_the_end_gets_it),
        SCENARIO(a_recorder_that_is_stopped_for_good_is_not_waited_for),
        SCENARIO(a_stream_that_is_recorded_whole_goes_as_any_other),
        SCENARIO(a_lost_farewell_is_repeated),
        SCENARIO(any_series_of_outages_loses_nothing),
        SCENARIO(a_closed_stream_waits_only_for_the_recorder_timeout),
    };
    const struct CMUnitTest with_bystander[] = {
        SCENARIO(beyond_the_log_a_new_image_starts_promptly_at_its_oldest_frame),
        SCENARIO(a_stream_that_does_not_wait_is_joined_beyond_the_log),
        SCENARIO(a_backlog_is_pulled_a_window_at_a_time_and_only_once),
        SCENARIO(a_session_with_no_point_is_taken_from_its_beginning),
        SCENARIO(a_session_that_began_and_ended_in_an_outage_is_delivered),
    };
    const struct CMUnitTest once[] = {
        SCENARIO(a_point_inside_a_frame_does_not_stall),
        SCENARIO(a_closed_stream_gives_up_its_session_id),
        SCENARIO(a_stream_without_a_recorder_is_not_kept),
        SCENARIO(a_stock_publisher_that_began_in_mid_term_is_joined_there),
        SCENARIO(a_point_out_of_stock_reach_gives_way_to_the_terms_start),
        SCENARIO(a_point_that_stock_does_not_serve_is_given_up),
        SCENARIO(padding_for_a_loss_is_marked),
        SCENARIO(a_malformed_point_is_refused),
    };
    static const char *const names[] = {"alone", "spied", "dynamic", "multicast"};
    int failed = cmocka_run_group_tests(once, NULL, NULL);
    for (shape = ALONE; shape < SHAPES; shape++) {
        print_message("The publisher is %s.\n", names[shape]);
        failed += cmocka_run_group_tests(always, NULL, NULL);
        if (shape != ALONE)
            failed += cmocka_run_group_tests(with_bystander, NULL, NULL);
    }
    return failed;
}
