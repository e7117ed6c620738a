/* Faulty peers, paused processes and other situations that have broken drivers in production. */
#include "client/internal.h"
#include "sim/network/peer.h"
#include "sim/network/traffic.h"

#define CHANNEL "aeron:udp?endpoint=192.0.2.2:4000"
#define TO_PEER "aeron:udp?endpoint=192.0.2.7:4000"
#define FIXED_STREAM "|session-id=5|init-term-id=0|term-id=0|term-offset=0"

enum { SESSION = 5, TERM = LGN_TERM_LENGTH_MIN };

static void report_position(struct peer *peer, int32_t term_id, int32_t term_offset)
{
    const int32_t status[9] = {
        sizeof status, LGN_FRAME_STATUS << 16, SESSION, TRAFFIC_STREAM, term_id, term_offset, 4096};
    peer_say(peer, status, sizeof status);
}

static struct lgn_frame empty_message(int32_t term_offset)
{
    return (struct lgn_frame){LGN_FRAME_HEADER, 0,           LGN_FRAME_WHOLE,
                              LGN_FRAME_DATA,   term_offset, SESSION,
                              TRAFFIC_STREAM,   0,           0};
}

static struct node *sender, *receiver;
static struct writer *writer;
static struct reader *reader;

static void start(struct world *world)
{
    sender = world_add_node(world);
    receiver = world_add_node(world);
    writer = add_writer(sender, CHANNEL FIXED_STREAM);
    reader = add_reader(receiver, CHANNEL);
    connect_all(writer, reader);
}

static void a_datagram_with_a_bad_later_frame_leaves_nothing_in_the_log(struct world *world)
{
    world->expects_errors = true;
    start(world);
    struct peer *peer = add_peer(world);
    struct lgn_frame bad[] = {empty_message(64), empty_message(32), empty_message(32),
                              empty_message(32), empty_message(32), empty_message(32),
                              empty_message(32), empty_message(32)};
    bad[1].length = 33;
    bad[2].length = -32;
    bad[3].length = 0;
    bad[4].type = LGN_FRAME_SETUP;
    bad[5].term_id++;
    bad[6].session_id++;
    bad[7].type = LGN_FRAME_PAD;
    bad[7].length = TERM;
    for (size_t i = 0; i < LGN_COUNT_OF(bad); i++) {
        const struct lgn_frame frames[] = {empty_message(0), bad[i]};
        peer_say(peer, frames, sizeof frames);
        run_until(world, node_count(receiver, LGN_SYS_INVALID_PACKETS) == (int64_t)i + 1);
    }
    assert_int_equal(node_gauge(receiver, LGN_TYPE_RCV_HWM), 0);
    deliver(writer, 100, reader);
}

static void data_outside_the_window_is_counted_and_changes_nothing(struct world *world)
{
    start(world);
    deliver(writer, 500, reader);
    world_run_for(world, LGN_SECOND);
    struct peer *peer = add_peer(world);
    struct lgn_frame frame = empty_message(0);
    peer_say(peer, &frame, sizeof frame);
    run_until(world, node_count(receiver, LGN_SYS_UNDER_RUNS) == 1);
    frame.term_id = lgn_publication_position(writer->publication) / TERM + 2;
    peer_say(peer, &frame, sizeof frame);
    run_until(world, node_count(receiver, LGN_SYS_OVER_RUNS) == 1);
    deliver(writer, 500, reader);
}

static void a_status_far_from_the_senders_position_is_ignored_and_counted(struct world *world)
{
    sender = world_add_node(world);
    struct peer *peer = add_peer(world);
    writer = add_writer(sender, TO_PEER FIXED_STREAM);
    run_until(world, peer->heard > 0);

    report_position(peer, 3, 0);
    report_position(peer, INT32_MIN, 0);
    run_until(world, node_count(sender, LGN_SYS_STATUS_REJECTED) == 2);
    world_run_for(world, 2 * LGN_SECOND);
    assert_false(lgn_publication_is_connected(writer->publication));
    assert_int_equal(node_gauge(sender, LGN_TYPE_SND_LIMIT), 0);

    report_position(peer, 0, 0);
    run_until(world, node_gauge(sender, LGN_TYPE_SND_LIMIT) == 4096);
}

static int32_t awkward_word(struct lgn_random *random)
{
    const int32_t words[] = {0,
                             1,
                             -1,
                             28,
                             32,
                             36,
                             40,
                             44,
                             64,
                             -32,
                             SESSION,
                             TRAFFIC_STREAM,
                             TERM,
                             TERM - 32,
                             INT32_MAX,
                             INT32_MIN,
                             INT32_MAX - 31};
    return words[lgn_random_below(random, LGN_COUNT_OF(words))];
}

/* A frame for our stream, of any type, with awkward values and sometimes cut short. */
static void say_nonsense(struct peer *peer, struct lgn_random *random)
{
    int32_t words[24];
    for (size_t i = 0; i < LGN_COUNT_OF(words); i++)
        words[i] = awkward_word(random);
    const int32_t type = lgn_random_below(random, 13);
    const int ids = type <= LGN_FRAME_DATA || type == LGN_FRAME_SETUP ? 3 : 2;
    words[1] = type << 16 | (int32_t)lgn_random_below(random, 256) << 8;
    words[ids] = SESSION;
    words[ids + 1] = TRAFFIC_STREAM;
    peer_say(peer, words,
             lgn_random_below(random, 2) ? 32 * (1 + lgn_random_below(random, 3))
                                         : lgn_random_below(random, sizeof words));
}

static void nonsense_on_one_endpoint_disturbs_no_other_stream(struct world *world)
{
    world->expects_errors = true;
    start(world);
    struct peer *peer = add_peer(world);
    struct writer *target = add_writer(sender, TO_PEER FIXED_STREAM);
    add_reader(receiver, "aeron:udp?endpoint=192.0.2.2:4001")->stalled = true;
    run_until(world, peer->heard > 0);
    const struct lgn_address targets[] = {peer->other, fabric_address(2, AF_INET, 4001)};
    report_position(peer, 0, 0);
    target->goal = 100;
    peer->other = targets[1];
    const int32_t setup[10] = {
        sizeof setup, LGN_FRAME_SETUP << 16, 0, SESSION, TRAFFIC_STREAM, 0, 0, TERM, 1408};
    peer_say(peer, setup, sizeof setup);

    for (int round = 0; round < 200; round++) {
        peer->other = targets[round % 2];
        for (int i = 0; i < 50; i++)
            say_nonsense(peer, &world->random);
        deliver(writer, 5, reader);
    }
    assert_true(node_count(sender, LGN_SYS_INVALID_PACKETS) > 0);
    assert_true(node_count(receiver, LGN_SYS_INVALID_PACKETS) > 0);
}

static void a_spy_keeps_a_publication_connected_when_its_last_receiver_leaves(struct world *world)
{
    sender = world_add_node(world);
    receiver = world_add_node(world);
    writer = add_writer(sender, CHANNEL "|ssc=true");
    reader = add_reader(receiver, CHANNEL);
    struct reader *spy = add_reader(sender, "aeron-spy:" CHANNEL);
    connect_all(writer, reader, spy);
    world_run_for(world, LGN_SECOND);
    deliver(writer, 300, reader, spy);

    receiver->host->isolated = true;
    for (writer->goal += 1000; spy->next < writer->goal; world_turn(world, INT64_MAX)) {
        assert_true(lgn_publication_is_connected(writer->publication));
        assert_true(node_count(sender, LGN_SYS_HEARTBEATS_SENT) < 1000);
    }
}

static void a_slow_untethered_reader_is_let_go_and_rejoins_further_on(struct world *world)
{
    world->fabric.faults = HARSH_NETWORK;
    sender = world_add_node(world);
    receiver = world_add_node(world);
    reader = add_reader(receiver, CHANNEL "|tether=false");
    struct reader *slow = add_reader(receiver, CHANNEL "|tether=false");
    writer = add_writer(sender, CHANNEL);
    connect_all(writer, reader, slow);
    slow->stalled = true;
    deliver(writer, 1000, reader);
    assert_int_equal(slow->images_lost, 1);

    slow->stalled = false;
    slow->may_join_late = true;
    connect_all(writer, slow);
    deliver(writer, 300, reader, slow);
    assert_int_equal(slow->received, 300);
}

/* Stalls `slow` at the start of an IPC stream that another reads on, and returns its image. */
static struct lgn_image *leave_behind(struct reader *slow)
{
    reader = add_reader(sender, "aeron:ipc");
    writer = add_writer(sender, "aeron:ipc?term-length=64k|untethered-window-limit-timeout=1s|"
                                "untethered-linger-timeout=500ms");
    connect_all(writer, reader, slow);
    slow->stalled = true;
    deliver(writer, 20, reader);
    return lgn_next_image(slow->subscription, NULL);
}

/* The client may be in a handler when it is told to go, so the frame that it is at must last. */
static void expect_cleaning_to_wait(struct reader *slow, struct lgn_image *image, int64_t pause_ns)
{
    struct world *world = slow->world;
    int32_t remaining = 0;
    const struct lgn_frame *frame = lgn_image_peek(image, &remaining);
    assert_non_null(frame);
    const int32_t length = lgn_frame_length(frame);
    assert_true(length > 0);
    lgn_image_retain(image);

    writer->goal += 1000;
    run_until(world, slow->images_lost == 1);
    world_run_for(world, pause_ns - LGN_MS);
    assert_int_equal(lgn_frame_length(frame), length);

    run_until_within(world, LGN_SECOND, lgn_frame_length(frame) != length);
    lgn_image_release(image);
    deliver(writer, 0, reader);
}

static void cleaning_waits_while_an_untethered_reader_lingers(struct world *world)
{
    sender = world_add_node(world);
    struct reader *slow = add_reader(sender, "aeron:ipc?tether=false");
    expect_cleaning_to_wait(slow, leave_behind(slow), 500 * LGN_MS);
}

static void cleaning_waits_a_tick_for_a_reader_whose_image_is_withdrawn(struct world *world)
{
    world->config.timer_interval_ns = 50 * LGN_MS;
    sender = world_add_node(world);
    struct reader *slow = add_reader(sender, "aeron:udp?control-mode=manual");
    struct lgn_request *request = NULL;
    assert_ok(lgn_subscription_add_destination_async(slow->subscription, "aeron:ipc", &request));
    world_await(world, request);
    struct lgn_image *image = leave_behind(slow);

    assert_ok(lgn_subscription_remove_destination_async(slow->subscription, "aeron:ipc", &request));
    expect_cleaning_to_wait(slow, image, world->config.timer_interval_ns);
    world_await(world, request);
}

static void a_paused_driver_reads_what_waits_before_it_times_anyone_out(struct world *world)
{
    start(world);
    for (struct node *node = sender; node <= receiver; node++) {
        deliver(writer, 100, reader);
        node->paused = true;
        /* A paused sender is silent, so it must wake before its image times out. */
        world_run_for(world, (node == sender ? 8 : 30) * LGN_SECOND);
        node->paused = false;
        for (int turn = 0; turn < 100; turn++) {
            world_turn(world, world_now(world) + LGN_MS);
            assert_true(node == receiver || lgn_publication_is_connected(writer->publication));
        }
    }
    deliver(writer, 100, reader);
    assert_int_equal(reader->images_lost, 0);
}

static void a_jump_of_the_wall_clock_times_nobody_out(struct world *world)
{
    start(world);
    for (int hours = 1; hours >= -2; hours -= 3) {
        world->epoch_offset_ns += hours * 3600 * LGN_SECOND;
        world_run_for(world, 15 * LGN_SECOND);
        deliver(writer, 100, reader);
    }
    assert_int_equal(reader->images_lost, 0);
}

static bool a_lookup_is_stalled(struct world *world)
{
    world_run_for(world, 100 * LGN_MS);
    return world->fabric.stalled_lookups > 0;
}

/* The one scenario with a real worker thread, so its course varies from run to run. */
static void a_slow_name_lookup_stalls_nothing_else(struct world *world)
{
    world->config.worker_threads = 1;
    sender = world_add_node(world);
    world->config.worker_threads = 0;
    receiver = world_add_node(world);
    world->fabric.named_host = 5;
    add_writer(sender, "aeron:udp?endpoint=" FABRIC_NAME ":4000");
    world->fabric.lookups_stall = true;
    assert_eventually(a_lookup_is_stalled(world));

    writer = add_writer(sender, CHANNEL);
    deliver(writer, 500, add_reader(receiver, CHANNEL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENARIO(start),
        SCENARIO(a_datagram_with_a_bad_later_frame_leaves_nothing_in_the_log),
        SCENARIO(data_outside_the_window_is_counted_and_changes_nothing),
        SCENARIO(a_status_far_from_the_senders_position_is_ignored_and_counted),
        SCENARIO(nonsense_on_one_endpoint_disturbs_no_other_stream),
        SCENARIO(a_spy_keeps_a_publication_connected_when_its_last_receiver_leaves),
        SCENARIO(a_slow_untethered_reader_is_let_go_and_rejoins_further_on),
        SCENARIO(cleaning_waits_while_an_untethered_reader_lingers),
        SCENARIO(cleaning_waits_a_tick_for_a_reader_whose_image_is_withdrawn),
        SCENARIO(a_paused_driver_reads_what_waits_before_it_times_anyone_out),
        SCENARIO(a_slow_name_lookup_stalls_nothing_else),
        SCENARIO(a_jump_of_the_wall_clock_times_nobody_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
