/* Name gossip: drivers tell one another their names, which then serve as hosts in channels.
 *
 * Thread: the conductor's, which also reads the socket. It never waits for a name server, but once
 * at the start, for the address to bind.
 */
#pragma once

#include "driver/core/conductor_context.h"

struct lgn_gossip;

/* Follows the system counters. Close it whatever the result. */
int lgn_gossip_open(struct lgn_gossip **gossip, struct lgn_conductor_context *conductor);

/* NULL is fine, here and below. */
void lgn_gossip_close(struct lgn_gossip *gossip);

/* Whether the host is a driver's name. If so, it sets `address`, with the port of `name`. */
bool lgn_gossip_find(const struct lgn_gossip *gossip, const struct lgn_host_port *name,
                     struct lgn_address *address);

/* For each pass of a conductor that has gossip on. */
void lgn_gossip_run(struct lgn_gossip *gossip);
