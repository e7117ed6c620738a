/* What a driver has heard by gossip: the other drivers' names, and its neighbours.
 *
 * Invariant: an entry's time is that of its driver's own announcement, however often it was
 * relayed, so a dead driver's name is forgotten everywhere at once.
 * Thread: the conductor's.
 */
#pragma once

#include "base/list.h"
#include "driver/net/address.h"
#include "wire/gossip.h"

/* Of each. Further ones are ignored until some expire. */
enum { LGN_PEERS_MAX = 1024 };

struct lgn_peer {
    struct lgn_address address; /* Of its resolver. */
    int64_t active_ns;
    size_t name_length; /* 0 for a neighbour. */
    char name[];
};

/* Set the first three, and zero the rest. */
struct lgn_peers {
    const char *own_name;
    uint16_t own_port;
    int64_t timeout_ns;

    struct lgn_list names, neighbours; /* Of struct lgn_peer. */
};

/* Returns false if there was no room for it. */
bool lgn_peers_hear(struct lgn_peers *peers, const struct lgn_gossip_entry *entry,
                    const struct lgn_address *from, int64_t now_ns);

void lgn_peers_expire(struct lgn_peers *peers, int64_t now_ns);

/* Each gives NULL if there is none. */
struct lgn_peer *lgn_peers_find_name(const struct lgn_peers *peers, struct lgn_span name,
                                     sa_family_t family);
struct lgn_peer *lgn_peers_find_neighbour(const struct lgn_peers *peers,
                                          const struct lgn_address *address);

/* The entry that tells others of a name. */
struct lgn_gossip_entry lgn_peers_entry(struct lgn_span name, const struct lgn_address *address,
                                        int64_t age_ns);

void lgn_peers_free(struct lgn_peers *peers);
