/* A scripted peer: one socket at 192.0.2.7:4000, whose datagrams a test writes by hand. */
#pragma once

#include "sim/network/world.h"

struct peer {
    struct actor actor;
    struct lgn_socket *socket;
    struct lgn_poller *poller;
    struct lgn_address other; /* Where it sends: whoever it last heard, or 192.0.2.2:4000. */
    int64_t heard;
    struct lgn_frame latest; /* The start of the latest datagram. */
};

/* It lives as long as the world. */
struct peer *add_peer(struct world *world);

void peer_say(struct peer *peer, const void *bytes, size_t length);
