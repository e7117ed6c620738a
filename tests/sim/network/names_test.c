/* Names that move while they are in use, and drivers that learn one another's by gossip. */
#include "sim/network/peer.h"
#include "sim/network/traffic.h"

#define NAMED "aeron:udp?endpoint=" FABRIC_NAME ":4000"
#define ANY_HOST "aeron:udp?endpoint=0.0.0.0:4000"

static void a_tagged_channel_stays_the_same_when_its_name_moves(struct world *world)
{
    struct node *sender = world_add_node(world), *old = world_add_node(world);
    struct reader *reader = add_reader(world_add_node(world), ANY_HOST);
    world->fabric.named_host = old->host->number;
    struct writer *writer = add_writer(sender, NAMED "|tags=1");
    world->fabric.named_host = 3;
    deliver(writer, 100, reader);

    reader->checks_nothing = true;
    add_writer(sender, NAMED "|tags=1");
    add_writer(sender, "aeron:udp?tags=1");
    run_until(world, reader->images_gained == 3);
}

/* The publisher on host 3 reaches the same socket, but is not the peer that the name means. */
static void a_control_name_is_followed_though_another_sender_is_heard(struct world *world)
{
    struct node *moved = world_add_node(world), *receiver = world_add_node(world);
    world->fabric.named_host = 5;
    struct reader *reader =
        add_reader(receiver, "aeron:udp?endpoint=192.0.2.2:4000|control=" FABRIC_NAME ":4001");
    connect_all(add_writer(world_add_node(world), "aeron:udp?endpoint=192.0.2.2:4000"), reader);

    world->fabric.named_host = moved->host->number;
    add_writer(moved, "aeron:udp?control=192.0.2.1:4001|control-mode=dynamic");
    run_until(world, reader->images_gained == 2);
}

static struct node *add_gossip(struct world *world, const char *name, const char *bootstrap)
{
    world->config.resolver_name = name;
    world->config.resolver_interface = "0.0.0.0:8050";
    world->config.bootstrap_neighbours = bootstrap;
    return world_add_node(world);
}

static bool knows(const struct node *node, int64_t names)
{
    return node_gauge(node, LGN_TYPE_RESOLVER_NAMES) == names;
}

static void drivers_that_share_only_a_neighbour_reach_each_other_by_name(struct world *world)
{
    world->fabric.faults = HARSH_NETWORK;
    struct node *hub = add_gossip(world, "hub", NULL);
    struct node *left = add_gossip(world, "left", "192.0.2.1:8050");
    struct node *right = add_gossip(world, "right", "192.0.2.6:8050,192.0.2.1:8050");
    run_until(world, knows(hub, 2) && knows(left, 2) && knows(right, 2));
    deliver(add_writer(left, "aeron:udp?endpoint=right:4000"), 100,
            add_reader(right, "aeron:udp?endpoint=right:4000"));
}

static void a_silent_drivers_name_is_forgotten_and_followed_to_its_new_host(struct world *world)
{
    world->expects_errors = true; /* While the name is unknown. */
    struct node *sender = add_gossip(world, "sender", NULL);
    struct node *witness = add_gossip(world, "witness", "192.0.2.1:8050");
    struct node *old = add_gossip(world, "service", "192.0.2.1:8050");
    run_until(world, knows(sender, 2) && knows(witness, 2));
    struct writer *writer = add_writer(sender, "aeron:udp?endpoint=service:4000");
    deliver(writer, 100, add_reader(old, ANY_HOST));

    old->host->isolated = true;
    run_until_within(world, 12 * LGN_SECOND, knows(sender, 1) && knows(witness, 1));
    struct reader *reader = add_reader(add_gossip(world, "service", "192.0.2.2:8050"), ANY_HOST);
    reader->may_join_late = true;
    connect_all(writer, reader);
    deliver(writer, 100, reader);
}

static void a_bootstrap_neighbour_is_found_once_its_name_resolves(struct world *world)
{
    world->expects_errors = true;
    struct node *first = add_gossip(world, "first", FABRIC_NAME ":8050");
    add_gossip(world, "second", NULL);
    world_run_for(world, 3 * LGN_SECOND);
    assert_int_equal(node_gauge(first, LGN_TYPE_BOOTSTRAP_NEIGHBOUR), 0);
    world->fabric.named_host = 2;
    run_until(world, knows(first, 1) && node_gauge(first, LGN_TYPE_BOOTSTRAP_NEIGHBOUR) == 1);
}

static void nonsense_at_the_gossip_port_is_counted_and_teaches_nothing(struct world *world)
{
    world->expects_errors = true;
    struct node *node = add_gossip(world, "only", NULL);
    struct peer *peer = add_peer(world);
    peer->other = fabric_address(1, AF_INET, 8050);
    /* An entry whose name would end far beyond the datagram. */
    const uint8_t frame[] = {24, 0, 0, 0, 0,   0, 7, 0, 1,  0, 1,   1,
                             0,  0, 0, 0, 192, 0, 2, 7, 99, 0, 'a', 'b'};
    peer_say(peer, frame, sizeof frame);
    peer_say(peer, "hello", 5);
    run_until(world, node_count(node, LGN_SYS_INVALID_PACKETS) == 2);
    assert_true(knows(node, 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENARIO(a_tagged_channel_stays_the_same_when_its_name_moves),
        SCENARIO(a_control_name_is_followed_though_another_sender_is_heard),
        SCENARIO(drivers_that_share_only_a_neighbour_reach_each_other_by_name),
        SCENARIO(a_silent_drivers_name_is_forgotten_and_followed_to_its_new_host),
        SCENARIO(a_bootstrap_neighbour_is_found_once_its_name_resolves),
        SCENARIO(nonsense_at_the_gossip_port_is_counted_and_teaches_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
