#include "sim/network/peer.h"

#include <stdlib.h>

enum { PEER_HOST = 7 };

static void on_packets(struct lgn_socket *socket, struct lgn_packet *packets, int count)
{
    struct peer *peer = socket->context;
    peer->other = *packets[0].from;
    peer->heard += count;
    const struct lgn_packet *packet = &packets[count - 1];
    memcpy(&peer->latest, packet->bytes,
           (size_t)lgn_min((int64_t)packet->length, sizeof peer->latest));
}

static int step_peer(struct actor *actor)
{
    struct peer *peer = (struct peer *)actor;
    return peer->poller->ops->poll(peer->poller);
}

static void finish_peer(struct actor *actor)
{
    struct peer *peer = (struct peer *)actor;
    peer->poller->ops->close(peer->poller);
    peer->socket->ops->close(peer->socket);
}

struct peer *add_peer(struct world *world)
{
    struct peer *peer = malloc(sizeof *peer);
    assert_non_null(peer);
    *peer = (struct peer){{step_peer, finish_peer, 0}, .other = fabric_address(2, AF_INET, 4000)};
    struct lgn_network *network = &world->fabric.hosts[PEER_HOST].network;
    const struct lgn_socket_spec spec = {.bind = fabric_address(PEER_HOST, AF_INET, 4000)};
    assert_ok(network->ops->open_socket(network, &spec, &peer->socket));
    assert_ok(network->ops->open_poller(network, &peer->poller));
    peer->socket->on_packets = on_packets;
    peer->socket->context = peer;
    assert_ok(peer->poller->ops->add(peer->poller, lgn_socket_to_poll(peer->socket)));
    world_add_actor(world, &peer->actor);
    return peer;
}

void peer_say(struct peer *peer, const void *bytes, size_t length)
{
    const struct lgn_datagram datagram = {bytes, length};
    assert_int_equal(
        peer->socket->ops->send(peer->socket, &peer->other, &datagram, 1, LGN_RUN_NONE), 1);
}
