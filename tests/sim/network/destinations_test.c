/* Destinations that come and go, merged paths, response channels and names that move. */
#include <inttypes.h>

#include "base/text.h"
#include "sim/network/traffic.h"

#define HOST_2 "aeron:udp?endpoint=192.0.2.2:4000"
#define HOST_3 "aeron:udp?endpoint=192.0.2.3:4000"
#define NAMED "aeron:udp?endpoint=" FABRIC_NAME ":4000"

enum { CHANNEL_MAX = 200 };

static void send_to(struct writer *writer, const char *channel)
{
    struct lgn_request *request = NULL;
    assert_ok(lgn_publication_add_destination_async(writer->publication, channel, NULL, &request));
    world_await(writer->world, request);
}

static void receive_from(struct reader *reader, const char *channel)
{
    struct lgn_request *request = NULL;
    assert_ok(lgn_subscription_add_destination_async(reader->subscription, channel, &request));
    world_await(reader->world, request);
}

static void a_removed_destination_gets_no_more(struct world *world)
{
    world->fabric.faults = HARSH_NETWORK;
    struct writer *writer =
        add_writer(world_add_node(world), "aeron:udp?control-mode=manual|fc=min,t:2s");
    struct reader *kept = add_reader(world_add_node(world), HOST_2);
    struct reader *removed = add_reader(world_add_node(world), HOST_3);
    send_to(writer, HOST_2);
    send_to(writer, HOST_3);
    run_until(world, node_gauge(&world->nodes[0], LGN_TYPE_FLOW_RECEIVERS) == 2);
    deliver(writer, 300, kept, removed);

    struct lgn_request *request = NULL;
    assert_ok(lgn_publication_remove_destination_async(writer->publication, HOST_3, 0, &request));
    world_await(world, request);
    deliver(writer, 300, kept);
    assert_int_equal(removed->received, 300);
}

static void a_silent_dynamic_destination_expires_and_comes_back(struct world *world)
{
    world->fabric.faults = HARSH_NETWORK;
    struct node *sender = world_add_node(world);
    struct node *receiver = world_add_node(world);
    struct writer *writer =
        add_writer(sender, "aeron:udp?control=192.0.2.1:4001|control-mode=dynamic");
    struct reader *reader = add_reader(receiver, "aeron:udp?control=192.0.2.1:4001");
    deliver(writer, 200, reader);

    receiver->host->isolated = true;
    run_until_within(world, 7 * LGN_SECOND, node_gauge(sender, LGN_TYPE_DESTINATIONS) == 0);
    run_until(world, reader->images_lost == 1);
    receiver->host->isolated = false;
    connect_all(writer, reader);
    deliver(writer, 200, reader);
}

static int transport_count(struct reader *reader)
{
    return lgn_image_transport_count(lgn_next_image(reader->subscription, NULL));
}

static void two_senders_of_one_session_feed_one_image_and_either_is_enough(struct world *world)
{
#define PATH_A "aeron:udp?endpoint=192.0.2.1:4000"
#define PATH_B "aeron:udp?endpoint=192.0.2.1:4001"
#define SAME_STREAM "|session-id=5|init-term-id=1|term-id=1|term-offset=0|term-length=1m"
    world->fabric.faults = HARSH_NETWORK;
    struct reader *reader = add_reader(world_add_node(world), "aeron:udp?control-mode=manual");
    receive_from(reader, PATH_A);
    receive_from(reader, PATH_B);
    struct writer *first = add_writer(world_add_node(world), PATH_A SAME_STREAM);
    struct writer *second = add_writer(world_add_node(world), PATH_B SAME_STREAM);
    connect_all(first, reader);
    connect_all(second, reader);
    run_until(world, transport_count(reader) == 2);

    first->goal = second->goal = 3000;
    first->pause_ns = second->pause_ns = 50 * LGN_US;
    run_until(world, reader->received >= 1500);
    world->nodes[1].host->isolated = true;
    deliver(second, 0, reader);
    assert_int_equal(reader->images_gained, 1);
    run_until(world, transport_count(reader) == 1);
}

static void one_subscription_takes_unicast_multicast_and_dynamic_destinations(struct world *world)
{
    const char *const paths[][2] = {
        {"aeron:udp?endpoint=192.0.2.1:4000", "aeron:udp?endpoint=192.0.2.1:4000"},
        {"aeron:udp?endpoint=239.1.1.1:4001", "aeron:udp?endpoint=239.1.1.1:4001"},
        {"aeron:udp?control=192.0.2.2:4002|control-mode=dynamic",
         "aeron:udp?endpoint=192.0.2.1:4003|control=192.0.2.2:4002"},
    };
    world->fabric.faults = HARSH_NETWORK;
    struct reader *reader = add_reader(world_add_node(world), "aeron:udp?control-mode=manual");
    struct node *sender = world_add_node(world);
    for (size_t i = 0; i < LGN_COUNT_OF(paths); i++) {
        struct writer *writer = add_writer(sender, paths[i][0]);
        writer->sent = writer->goal = reader->next;
        receive_from(reader, paths[i][1]);
        deliver(writer, 300, reader);
    }
    assert_int_equal(reader->images_gained, LGN_COUNT_OF(paths));
}

static void a_response_channel_forms_and_carries_a_stream_despite_loss(struct world *world)
{
#define RESPONSES "aeron:udp?control-mode=response|control=192.0.2.2:4001"
    world->fabric.faults = HARSH_NETWORK;
    struct node *client = world_add_node(world);
    struct node *server = world_add_node(world);
    char channel[CHANNEL_MAX];

    struct reader *requests = add_reader(server, HOST_2);
    struct reader *responses = add_reader(client, RESPONSES);
    lgn_format(channel, sizeof channel, HOST_2 "|response-correlation-id=%" PRId64,
               lgn_subscription_id(responses->subscription));
    deliver(add_writer(client, channel), 100, requests);

    lgn_format(channel, sizeof channel, RESPONSES "|response-correlation-id=%" PRId64,
               lgn_image_info(lgn_next_image(requests->subscription, NULL))->correlation_id);
    deliver(add_writer(server, channel), 500, responses);
}

/* The name starts at host 2. Each time, the host that it leaves goes dark. */
static void follow_moves(struct world *world, struct writer *writer)
{
    struct reader *readers[] = {add_reader(world_add_node(world), HOST_2),
                                add_reader(world_add_node(world), HOST_3)};
    deliver(writer, 100, readers[0]);
    for (int move = 1; move <= 2; move++) {
        const int to = move % 2;
        world->nodes[1 + to].host->isolated = false;
        world->nodes[2 - to].host->isolated = true;
        world->fabric.named_host = 2 + to;
        run_until(world, !reader_has_image(readers[1 - to]));

        readers[to]->may_join_late = true;
        connect_all(writer, readers[to]);
        deliver(writer, 100, readers[to]);
        assert_int_equal(node_count(&world->nodes[0], LGN_SYS_RESOLUTION_CHANGES), move);
    }
}

static void an_endpoints_name_is_followed_there_and_back(struct world *world)
{
    world->fabric.faults = HARSH_NETWORK;
    world->fabric.named_host = 2;
    follow_moves(world, add_writer(world_add_node(world), NAMED));
}

static void a_destinations_name_is_followed_there_and_back(struct world *world)
{
    world->fabric.faults = HARSH_NETWORK;
    world->fabric.named_host = 2;
    struct writer *writer = add_writer(world_add_node(world), "aeron:udp?control-mode=manual");
    send_to(writer, NAMED);
    follow_moves(world, writer);
}

static void a_control_name_is_followed_there_and_back(struct world *world)
{
    world->fabric.faults = HARSH_NETWORK;
    world->fabric.named_host = 1;
    struct node *senders[] = {world_add_node(world), world_add_node(world)};
    struct reader *reader =
        add_reader(world_add_node(world), "aeron:udp?control=" FABRIC_NAME ":4001");
    for (int move = 0; move <= 2; move++) {
        char channel[CHANNEL_MAX];
        world->fabric.named_host = 1 + move % 2;
        lgn_format(channel, sizeof channel,
                   "aeron:udp?control=192.0.2.%d:4001|control-mode=dynamic", 1 + move % 2);
        struct writer *writer = add_writer(senders[move % 2], channel);
        writer->sent = writer->goal = reader->next;
        deliver(writer, 100, reader);
        writer_close(writer);
    }
}

static void a_name_that_stops_resolving_keeps_its_old_address(struct world *world)
{
    world->expects_errors = true;
    world->fabric.named_host = 2;
    struct writer *writer = add_writer(world_add_node(world), NAMED);
    world->fabric.named_host = 0;
    run_until(world, node_count(&world->nodes[0], LGN_SYS_ERRORS) > 0);
    deliver(writer, 100, add_reader(world_add_node(world), HOST_2));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENARIO(a_removed_destination_gets_no_more),
        SCENARIO(a_silent_dynamic_destination_expires_and_comes_back),
        SCENARIO(two_senders_of_one_session_feed_one_image_and_either_is_enough),
        SCENARIO(one_subscription_takes_unicast_multicast_and_dynamic_destinations),
        SCENARIO(a_response_channel_forms_and_carries_a_stream_despite_loss),
        SCENARIO(an_endpoints_name_is_followed_there_and_back),
        SCENARIO(a_destinations_name_is_followed_there_and_back),
        SCENARIO(a_control_name_is_followed_there_and_back),
        SCENARIO(a_name_that_stops_resolving_keeps_its_old_address),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
