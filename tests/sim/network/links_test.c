/* Links that drop by size or behind a queue, dead hosts, and how a driver tells such faults apart.
 */
#include "sim/network/traffic.h"

#define CHANNEL "aeron:udp?endpoint=192.0.2.2:4000"
#define LONG_TERM "|term-length=1m"

enum { PLAIN_PACKET = 1500, LONG_RUN = 16 * 1024 };

static struct node *sender, *receiver;
static struct writer *writer;
static struct reader *reader;

static void start_with(struct world *world, const char *channel)
{
    world->fabric.faults.delay_ns = 100 * LGN_US;
    sender = world_add_node(world);
    receiver = world_add_node(world);
    writer = add_writer(sender, CHANNEL LONG_TERM);
    reader = add_reader(receiver, channel);
    connect_all(writer, reader);
}

/* Runs are long only when the sender finds a backlog of equally long datagrams. */
static void deliver_backlog(struct world *world)
{
    static const uint8_t message[1376];
    reader->checks_nothing = true;
    for (int i = 0; i < 80; i++)
        run_until(world, lgn_offer(writer->publication, message, sizeof message) > 0);
    run_until_within(world, 5 * LGN_SECOND,
                     node_gauge(receiver, LGN_TYPE_SUB_POSITION) ==
                         lgn_publication_position(writer->publication));
}

static void a_stream_passes_a_queue_that_is_shorter_than_a_run(struct world *world)
{
    world->fabric.faults.bytes_per_second = 100 * 1000 * 1000 / 8;
    world->fabric.faults.queue_bytes = 8 * LGN_KIB;
    start_with(world, CHANNEL);
    for (int i = 0; i < 10; i++)
        deliver_backlog(world);
    assert_true(world->fabric.overflowed > 0);
}

/* The padding at the term's end carries the sender, and so its heartbeats, past the window. */
static void a_lost_window_that_ends_in_padding_is_asked_for(struct world *world)
{
    static const uint8_t message[1376];
    sender = world_add_node(world);
    receiver = world_add_node(world);
    writer = add_writer(sender, CHANNEL);
    reader = add_reader(receiver, CHANNEL);
    reader->checks_nothing = true;
    connect_all(writer, reader);
    for (int i = 0; i < 47; i++) {
        if (i == 23) {
            world_run_for(world, LGN_SECOND);
            sender->host->is_mute = true;
        }
        run_until(world, lgn_offer(writer->publication, message, sizeof message) > 0);
    }
    run_until(world, node_gauge(sender, LGN_TYPE_SND_POSITION) == LGN_TERM_LENGTH_MIN);
    sender->host->is_mute = false;
    run_until_within(world, LGN_SECOND,
                     node_gauge(receiver, LGN_TYPE_SUB_POSITION) ==
                         lgn_publication_position(writer->publication));
}

static void runs_shrink_at_a_firewall_and_grow_back_without_it(struct world *world)
{
    world->fabric.faults.largest_packet = PLAIN_PACKET;
    start_with(world, CHANNEL);
    deliver(writer, 3000, reader);
    assert_true(world->fabric.oversized > 0);
    const int64_t resent = node_count(sender, LGN_SYS_RETRANSMITTED_BYTES);
    const int64_t position = lgn_publication_position(writer->publication);
    deliver(writer, 3000, reader);
    assert_true(node_count(sender, LGN_SYS_RETRANSMITTED_BYTES) - resent <
                (lgn_publication_position(writer->publication) - position) / 4);

    world->fabric.faults.largest_packet = 0;
    for (int i = 0; i < 100 && world->fabric.longest_run < LONG_RUN; i++) {
        deliver_backlog(world);
        world_run_for(world, 100 * LGN_MS);
    }
    assert_true(world->fabric.longest_run >= LONG_RUN);
}

static void a_receiver_that_wants_no_repairs_still_gets_the_runs_shrunk(struct world *world)
{
    world->fabric.faults.largest_packet = PLAIN_PACKET;
    start_with(world, CHANNEL "|reliable=false");
    reader->may_skip = true;
    writer->goal = 20000;
    run_until(world, writer->sent == writer->goal);
    world_run_for(world, LGN_SECOND);
    assert_true(world->fabric.oversized > 0);
    assert_true(reader->received > writer->goal / 2);
    assert_int_equal(node_count(sender, LGN_SYS_RETRANSMITTED_BYTES), 0);
}

static void a_receiver_stops_joining_datagrams_that_its_firewall_then_drops(struct world *world)
{
    start_with(world, CHANNEL);
    receiver->host->largest_joined = PLAIN_PACKET;
    deliver(writer, 3000, reader);
    assert_true(world->fabric.oversized > 0);
}

static void dead_destinations_delay_no_live_one(struct world *world)
{
    static const char *const channels[] = {"aeron:udp?endpoint=192.0.2.5:4000", CHANNEL,
                                           "aeron:udp?endpoint=192.0.2.6:4000"};
    world->expects_errors = true;
    world->fabric.hosts[5].is_off = world->fabric.hosts[6].is_off = true;
    writer = add_writer(world_add_node(world), "aeron:udp?control-mode=manual");
    reader = add_reader(world_add_node(world), CHANNEL);
    for (size_t i = 0; i < LGN_COUNT_OF(channels); i++) {
        struct lgn_request *request = NULL;
        assert_ok(lgn_publication_add_destination_async(writer->publication, channels[i], NULL,
                                                        &request));
        world_await(world, request);
    }
    connect_all(writer, reader);
    writer->goal = 10000;
    run_until_within(world, LGN_SECOND, reader->received == writer->goal);
}

static int64_t faults_at(const struct node *node)
{
    return lgn_max(node_gauge(node, LGN_TYPE_STREAM_FAULTS), 0);
}

static void a_receiver_that_is_not_heard_says_so_until_it_is(struct world *world)
{
    start_with(world, CHANNEL);
    receiver->host->is_mute = true;
    run_until_within(world, 4 * LGN_SECOND, faults_at(receiver) == LGN_FAULT_NO_WAY_BACK);
    receiver->host->is_mute = false;
    run_until_within(world, LGN_SECOND, faults_at(receiver) == 0);
}

static void both_ends_say_when_only_large_datagrams_are_lost(struct world *world)
{
    start_with(world, CHANNEL);
    world->fabric.faults.largest_packet = 600;
    writer->goal = 100;
    run_until_within(world, 4 * LGN_SECOND,
                     faults_at(receiver) == LGN_FAULT_REPAIRS_LOST &&
                         faults_at(sender) == LGN_FAULT_REPAIRS_LOST);
    world->fabric.faults.largest_packet = 0;
    deliver(writer, 100, reader);
    run_until_within(world, 2 * LGN_SECOND, faults_at(receiver) + faults_at(sender) == 0);
}

static void ordinary_loss_idleness_and_a_stalled_reader_are_no_fault(struct world *world)
{
    start_with(world, CHANNEL);
    world->fabric.faults = HARSH_NETWORK;
    for (int second = 0; second < 12; second++) {
        writer->goal += second % 4 == 0 ? 500 : 0;
        reader->stalled = second >= 8;
        for (int i = 0; i < 10; i++) {
            world_run_for(world, 100 * LGN_MS);
            assert_int_equal((faults_at(receiver) | faults_at(sender)) & ~LGN_FAULT_SOCKET_FULL, 0);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENARIO(a_stream_passes_a_queue_that_is_shorter_than_a_run),
        SCENARIO(a_lost_window_that_ends_in_padding_is_asked_for),
        SCENARIO(runs_shrink_at_a_firewall_and_grow_back_without_it),
        SCENARIO(a_receiver_that_wants_no_repairs_still_gets_the_runs_shrunk),
        SCENARIO(a_receiver_stops_joining_datagrams_that_its_firewall_then_drops),
        SCENARIO(dead_destinations_delay_no_live_one),
        SCENARIO(a_receiver_that_is_not_heard_says_so_until_it_is),
        SCENARIO(both_ends_say_when_only_large_datagrams_are_lost),
        SCENARIO(ordinary_loss_idleness_and_a_stalled_reader_are_no_fault),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
