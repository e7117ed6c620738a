/* Each flow control strategy, over each way of reaching a group of receivers. */
#include "base/text.h"
#include "sim/network/traffic.h"

enum { READERS = 3, CHANNEL_MAX = 200 };
enum reach { MULTICAST, DYNAMIC, MANUAL };

static enum reach reach;
static struct node *sender, *receivers[READERS];
static struct writer *writer;
static struct reader *readers[READERS];

static void start_writer(struct world *world, const char *fc)
{
    const char *const addresses[] = {
        [MULTICAST] = "endpoint=239.1.1.1:4000",
        [DYNAMIC] = "control=192.0.2.1:4001|control-mode=dynamic",
        [MANUAL] = "control-mode=manual",
    };
    char channel[CHANNEL_MAX];
    lgn_format(channel, sizeof channel, "aeron:udp?%s|fc=%s", addresses[reach], fc);
    world->fabric.faults = HARSH_NETWORK;
    sender = world_add_node(world);
    writer = add_writer(sender, channel);
}

static void join(struct world *world, int index, const char *options)
{
    struct node *node = receivers[index] = world_add_node(world);
    char own[CHANNEL_MAX];
    lgn_format(own, sizeof own, "aeron:udp?endpoint=192.0.2.%d:4000", node->host->number);
    char channel[CHANNEL_MAX];
    lgn_format(channel, sizeof channel, "%s%s%s",
               reach == MULTICAST ? "aeron:udp?endpoint=239.1.1.1:4000" : own,
               reach == DYNAMIC ? "|control=192.0.2.1:4001" : "", options);
    readers[index] = add_reader(node, channel);

    if (reach == MANUAL) {
        struct lgn_request *request = NULL;
        assert_ok(lgn_publication_add_destination_async(writer->publication, own, NULL, &request));
        world_await(world, request);
    }
}

static void start_all(struct world *world, const char *fc)
{
    start_writer(world, fc);
    for (int i = 0; i < READERS; i++)
        join(world, i, "");
    connect_all(writer, readers[0], readers[1], readers[2]);
}

/* With max, a receiver can repair only what lies within half a term of the fastest. */
static void max_reaches_all_who_keep_up(struct world *world)
{
    world->config.term_length = LGN_MIB;
    start_all(world, "max");
    deliver(writer, 1000, readers[0], readers[1], readers[2]);
}

static void max_leaves_a_stalled_receiver_behind_to_rejoin_later(struct world *world)
{
    start_writer(world, "max");
    join(world, 0, "");
    join(world, 1, "");
    connect_all(writer, readers[0], readers[1]);
    readers[1]->stalled = true;
    deliver(writer, 1000, readers[0]);

    readers[1]->stalled = false;
    readers[1]->may_join_late = true;
    run_until(world, readers[1]->images_gained == 2);
    deliver(writer, 20, readers[0], readers[1]);
    assert_true(readers[1]->received < writer->sent);
}

static void min_waits_for_its_group_and_then_for_the_slowest(struct world *world)
{
    start_writer(world, "min,g:/3");
    writer->goal = 1000;
    join(world, 0, "");
    join(world, 1, "");
    run_until(world, node_gauge(sender, LGN_TYPE_FLOW_RECEIVERS) == 2);
    world_run_for(world, LGN_SECOND);
    assert_int_equal(writer->sent, 0);

    join(world, 2, "");
    readers[1]->pause_ns = LGN_MS;
    deliver(writer, 0, readers[0], readers[1], readers[2]);
}

static void min_rides_out_a_three_second_partition(struct world *world)
{
    start_all(world, "min,g:/3");
    writer->goal = 1000;
    run_until(world, readers[0]->received >= 200);
    receivers[2]->host->isolated = true;
    world_run_for(world, 3 * LGN_SECOND);
    assert_true(readers[0]->received < writer->goal);

    receivers[2]->host->isolated = false;
    deliver(writer, 0, readers[0], readers[1], readers[2]);
}

static void min_stops_waiting_for_a_silent_receiver(struct world *world)
{
    start_all(world, "min,t:2s");
    run_until(world, node_gauge(sender, LGN_TYPE_FLOW_RECEIVERS) == READERS);
    receivers[2]->host->isolated = true;
    writer->goal = 600;
    run_until_within(world, 2100 * LGN_MS, node_gauge(sender, LGN_TYPE_FLOW_RECEIVERS) < READERS);
    deliver(writer, 0, readers[0], readers[1]);
}

static void min_lets_a_receiver_that_unsubscribes_go_before_its_timeout(struct world *world)
{
    start_all(world, "min,t:50s");
    run_until(world, node_gauge(sender, LGN_TYPE_FLOW_RECEIVERS) == READERS);
    /* Nothing acknowledges a farewell, so only a timeout covers its loss, on the way or at a full
     * send buffer. */
    world->fabric.faults.loss = world->fabric.faults.short_sends = 0;
    reader_close(readers[2]);
    world_run_for(world, LGN_SECOND);
    assert_int_equal(node_gauge(sender, LGN_TYPE_FLOW_RECEIVERS), READERS - 1);
    world->fabric.faults = HARSH_NETWORK;
    deliver(writer, 300, readers[0], readers[1]);
}

static void a_late_joiner_gets_all_that_follows_under_min(struct world *world)
{
    start_writer(world, "min");
    join(world, 0, "");
    connect_all(writer, readers[0]);
    writer->goal = INT64_MAX;
    writer->pause_ns = LGN_MS;
    run_until(world, readers[0]->received >= 200);

    join(world, 1, "");
    readers[1]->may_join_late = true;
    run_until(world, readers[1]->received > 0);
    writer->goal = writer->sent;
    deliver(writer, 500, readers[0], readers[1]);
}

static void tagged_waits_only_for_receivers_with_its_tag(struct world *world)
{
    start_writer(world, "tagged,g:9/2");
    join(world, 0, "|gtag=9");
    join(world, 1, "|gtag=8");
    join(world, 2, "|gtag=9");
    connect_all(writer, readers[0], readers[1], readers[2]);
    readers[1]->stalled = true;
    readers[2]->pause_ns = LGN_MS;
    deliver(writer, 1000, readers[0], readers[2]);
    assert_int_equal(node_gauge(sender, LGN_TYPE_FLOW_RECEIVERS), 2);
}

static void one_receivers_nak_spares_the_others_theirs(struct world *world)
{
    enum { LOSSES = 30 };
    start_all(world, "min,g:/3");
    world->fabric.faults = (struct fabric_faults){.delay_ns = 10 * LGN_US};
    for (int i = 0; i < LOSSES; i++) {
        sender->host->isolated = true;
        writer->goal++;
        world_run_for(world, LGN_MS);
        sender->host->isolated = false;
        deliver(writer, 1, readers[0], readers[1], readers[2]);
    }
    assert_in_range(node_count(sender, LGN_SYS_NAKS_RECEIVED), LOSSES - 1, LOSSES * 3 / 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENARIO(max_reaches_all_who_keep_up),
        SCENARIO(max_leaves_a_stalled_receiver_behind_to_rejoin_later),
        SCENARIO(min_waits_for_its_group_and_then_for_the_slowest),
        SCENARIO(min_rides_out_a_three_second_partition),
        SCENARIO(min_stops_waiting_for_a_silent_receiver),
        SCENARIO(min_lets_a_receiver_that_unsubscribes_go_before_its_timeout),
        SCENARIO(a_late_joiner_gets_all_that_follows_under_min),
        SCENARIO(tagged_waits_only_for_receivers_with_its_tag),
        SCENARIO(one_receivers_nak_spares_the_others_theirs),
    };
    const char *const names[] = {"multicast", "dynamic destinations", "manual destinations"};
    int failures = 0;
    for (reach = MULTICAST; reach <= MANUAL; reach++) {
        print_message("Over %s:\n", names[reach]);
        failures += cmocka_run_group_tests_name(names[reach], tests, NULL, NULL);
    }
    return failures;
}
