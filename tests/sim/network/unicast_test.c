#include "sim/network/traffic.h"

#define CHANNEL "aeron:udp?endpoint=192.0.2.2:4000"

static struct node *sender, *receiver;
static struct writer *writer;
static struct reader *reader;

static void start(struct world *world, const char *publication, const char *subscription)
{
    sender = world_add_node(world);
    receiver = world_add_node(world);
    writer = add_writer(sender, publication);
    reader = add_reader(receiver, subscription);
    connect_all(writer, reader);
}

static void a_stream_crosses_a_harsh_network_whole(struct world *world)
{
    world->fabric.faults = HARSH_NETWORK;
    start(world, CHANNEL, CHANNEL);
    deliver(writer, 3000, reader);

    assert_int_equal(reader->received, 3000);
    assert_true(world->fabric.lost > 50 && world->fabric.duplicated > 0 &&
                world->fabric.reordered > 0);
    assert_true(node_count(sender, LGN_SYS_RETRANSMITS) > 0);
}

static void a_seed_replays_the_same_datagrams_at_the_same_times(void **state)
{
    const uint64_t digest = world_run(a_stream_crosses_a_harsh_network_whole, 1);
    assert_int_equal(world_run(a_stream_crosses_a_harsh_network_whole, 1), digest);
    assert_int_not_equal(world_run(a_stream_crosses_a_harsh_network_whole, 2), digest);
}

static void any_mix_of_faults_and_sizes_is_survived(struct world *world)
{
    const char *const channels[] = {
        CHANNEL "|mtu=128",
        CHANNEL "|mtu=8k|rcv-wnd=8k",
        CHANNEL "|term-length=1m|mtu=256",
        CHANNEL "|init-term-id=2147483646|term-id=2147483646|term-offset=65504",
        "aeron:udp?endpoint=[2001:db8::2]:4000",
    };
    struct lgn_random *random = &world->random;
    world->fabric.faults = (struct fabric_faults){
        .loss = 0.3 * lgn_random_fraction(random),
        .duplication = 0.3 * lgn_random_fraction(random),
        .reordering = lgn_random_fraction(random),
        .short_sends = 0.2 * lgn_random_fraction(random),
        .delay_ns = LGN_US << lgn_random_below(random, 15),
        .jitter_ns = LGN_US << lgn_random_below(random, 15),
    };
    const char *channel = channels[world->seed % LGN_COUNT_OF(channels)];
    start(world, channel, channel);
    deliver(writer, 1000, reader);
}

static void a_clean_network_needs_no_repairs_and_an_idle_one_lets_agents_sleep(struct world *world)
{
    start(world, CHANNEL, CHANNEL);
    deliver(writer, 1000, reader);
    assert_int_equal(node_count(receiver, LGN_SYS_NAKS_SENT), 0);

    const int64_t turns = world->turns;
    world_run_for(world, 10 * LGN_SECOND);
    assert_in_range(world->turns - turns, 100, 2000);
}

static void many_gaps_are_repaired_in_a_few_round_trips(struct world *world)
{
    const int64_t round_trip_ns = 2 * LGN_MS;
    world->config.term_length = 4 * LGN_MIB;
    world->fabric.faults.delay_ns = round_trip_ns / 2;
    start(world, CHANNEL, CHANNEL);

    world->fabric.faults.loss = 0.1;
    writer->goal = 2000;
    run_until(world, node_gauge(sender, LGN_TYPE_SND_POSITION) > 800 * LGN_KIB);
    world->fabric.faults.loss = 0;
    writer->goal++;
    assert_true(world->fabric.lost > 30);
    run_until_within(world, 3 * round_trip_ns, reader->next == writer->goal);
}

static void a_fast_stream_of_filled_datagrams_survives_loss(struct world *world)
{
    world->config.term_length = 4 * LGN_MIB;
    world->fabric.faults = HARSH_NETWORK;
    world->fabric.faults.loss = 0.02;
    world->fabric.faults.jitter_ns = 100 * LGN_US;
    start(world, CHANNEL, CHANNEL);
    deliver(writer, 25000, reader);

    const int64_t first_copies =
        node_count(sender, LGN_SYS_BYTES_SENT) - node_count(sender, LGN_SYS_RETRANSMITTED_BYTES);
    const int64_t filling = first_copies - lgn_publication_position(writer->publication);
    assert_true(filling > 200 * LGN_KIB);
}

static void a_lost_tail_is_found_by_the_next_heartbeat(struct world *world)
{
    start(world, CHANNEL, CHANNEL);
    receiver->host->isolated = true;
    writer->goal = 3;
    world_run_for(world, LGN_MS);
    receiver->host->isolated = false;
    assert_int_equal(reader->received, 0);
    run_until_within(world, 110 * LGN_MS, reader->received == 3);
}

static void a_slow_reader_holds_the_writer_back_and_no_term_is_lapped(struct world *world)
{
    world->fabric.faults = HARSH_NETWORK;
    start(world, CHANNEL, CHANNEL);
    reader->stalled = true;
    writer->goal = 2000;
    world_run_for(world, 2 * LGN_SECOND);
    assert_in_range(lgn_publication_position(writer->publication), 1, 2 * LGN_TERM_LENGTH_MIN);

    reader->stalled = false;
    reader->pause_ns = 100 * LGN_US;
    deliver(writer, 0, reader);
}

static void a_closed_stream_drains_and_ends_despite_loss(struct world *world)
{
    world->fabric.faults = HARSH_NETWORK;
    start(world, CHANNEL, CHANNEL);
    writer->goal = 500;
    run_until(world, writer->sent == 500);
    const int64_t end = lgn_publication_position(writer->publication);
    writer_close(writer);

    run_until_within(world, 8 * LGN_SECOND, reader->images_lost == 1);
    assert_int_equal(reader->received, 500);
    assert_int_equal(reader->end_position, end);
    run_until(world, node_gauge(sender, LGN_TYPE_SND_POSITION) < 0);
    world_run_for(world, 15 * LGN_SECOND);
    assert_int_equal(reader->images_gained, 1);
}

static void partition_mid_stream(struct world *world, int64_t duration_ns)
{
    world->fabric.faults = HARSH_NETWORK;
    start(world, CHANNEL, CHANNEL);
    writer->goal = 1500;
    run_until(world, reader->received >= 300);
    receiver->host->isolated = true;
    world_run_for(world, duration_ns);
    receiver->host->isolated = false;
    assert_true(reader->received < writer->goal);
}

static void a_three_second_partition_loses_nothing(struct world *world)
{
    partition_mid_stream(world, 3 * LGN_SECOND);
    deliver(writer, 0, reader);
    assert_int_equal(reader->images_gained, 1);
}

static void after_a_long_partition_the_reader_rejoins_further_on(struct world *world)
{
    partition_mid_stream(world, 20 * LGN_SECOND);
    assert_int_equal(reader->images_lost, 1);
    assert_false(lgn_publication_is_connected(writer->publication));

    reader->may_join_late = true;
    deliver(writer, 0, reader);
    assert_int_equal(reader->images_gained, 2);
}

static void cubic_measures_the_round_trip_and_survives_loss(struct world *world)
{
    world->config.cubic_measure_rtt = true;
    world->fabric.faults.delay_ns = 3 * LGN_MS;
    start(world, CHANNEL, CHANNEL "|cc=cubic");
    deliver(writer, 300, reader);
    assert_in_range(node_gauge(receiver, LGN_TYPE_CONGESTION), 6 * LGN_MS, 7 * LGN_MS);

    world->fabric.faults = HARSH_NETWORK;
    deliver(writer, 1000, reader);
}

static void an_unreliable_reader_skips_losses_without_asking(struct world *world)
{
    start(world, CHANNEL, CHANNEL "|reliable=false");
    world->fabric.faults = HARSH_NETWORK;
    reader->may_skip = true;
    writer->goal = 1500;
    run_until(world, writer->sent == writer->goal);
    world->fabric.faults = (struct fabric_faults){0};
    deliver(writer, 200, reader);

    assert_in_range(reader->received, 500, writer->sent - 1);
    assert_int_equal(node_count(receiver, LGN_SYS_NAKS_SENT), 0);
    assert_true(node_count(receiver, LGN_SYS_GAP_FILLS) > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENARIO(a_stream_crosses_a_harsh_network_whole),
        SCENARIO(any_mix_of_faults_and_sizes_is_survived),
        SCENARIO(a_clean_network_needs_no_repairs_and_an_idle_one_lets_agents_sleep),
        SCENARIO(many_gaps_are_repaired_in_a_few_round_trips),
        SCENARIO(a_fast_stream_of_filled_datagrams_survives_loss),
        SCENARIO(a_lost_tail_is_found_by_the_next_heartbeat),
        SCENARIO(a_slow_reader_holds_the_writer_back_and_no_term_is_lapped),
        SCENARIO(a_closed_stream_drains_and_ends_despite_loss),
        SCENARIO(a_three_second_partition_loses_nothing),
        SCENARIO(after_a_long_partition_the_reader_rejoins_further_on),
        SCENARIO(cubic_measures_the_round_trip_and_survives_loss),
        SCENARIO(an_unreliable_reader_skips_losses_without_asking),
        cmocka_unit_test_teardown(a_seed_replays_the_same_datagrams_at_the_same_times,
                                  world_tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
