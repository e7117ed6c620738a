#include "driver/gossip/peers.h"

#include <stdlib.h>

#include "base/clock.h"

struct lgn_peer *lgn_peers_find_name(const struct lgn_peers *peers, struct lgn_span name,
                                     sa_family_t family)
{
    struct lgn_peer *peer = NULL;
    LGN_LIST_EACH (peer, &peers->names)
        if (peer->name_length == name.length && peer->address.any.sa_family == family &&
            memcmp(peer->name, name.bytes, name.length) == 0)
            break;
    return peer;
}

struct lgn_peer *lgn_peers_find_neighbour(const struct lgn_peers *peers,
                                          const struct lgn_address *address)
{
    struct lgn_peer *peer = NULL;
    LGN_LIST_EACH (peer, &peers->neighbours)
        if (lgn_address_equals(&peer->address, address))
            break;
    return peer;
}

static bool add(struct lgn_list *list, struct lgn_span name, const struct lgn_address *address,
                int64_t active_ns)
{
    struct lgn_peer *peer =
        list->count < LGN_PEERS_MAX ? lgn_list_push_new(list, sizeof *peer + name.length) : NULL;
    if (!peer)
        return false;
    *peer = (struct lgn_peer){*address, active_ns, name.length};
    memcpy(peer->name, name.bytes, name.length);
    return true;
}

/* A driver that is bound to a wildcard, or to port 0, may not know where others find it. */
static struct lgn_address address_of(const struct lgn_gossip_entry *entry,
                                     const struct lgn_address *from)
{
    struct lgn_address address = lgn_address_wildcard(entry->is_ipv6 ? AF_INET6 : AF_INET, 0);
    if (entry->is_ipv6)
        memcpy(&address.v6.sin6_addr, entry->address, sizeof address.v6.sin6_addr);
    else
        memcpy(&address.v4.sin_addr, entry->address, sizeof address.v4.sin_addr);
    if (entry->is_self && lgn_address_is_wildcard(&address))
        address = *from;
    lgn_address_set_port(&address,
                         entry->is_self && entry->port == 0 ? lgn_address_port(from) : entry->port);
    return address;
}

static bool hear_name(struct lgn_peers *peers, const struct lgn_gossip_entry *entry,
                      const struct lgn_address *address, int64_t active_ns)
{
    struct lgn_peer *peer = lgn_peers_find_name(peers, entry->name, address->any.sa_family);
    if (!peer)
        return add(&peers->names, entry->name, address, active_ns);
    if (active_ns >= peer->active_ns) { /* A late relay must not bring an old address back. */
        peer->address = *address;
        peer->active_ns = active_ns;
    }
    return true;
}

bool lgn_peers_hear(struct lgn_peers *peers, const struct lgn_gossip_entry *entry,
                    const struct lgn_address *from, int64_t now_ns)
{
    const struct lgn_address address = address_of(entry, from);
    const int64_t age_ns = lgn_max(entry->age_ms, 0) * LGN_MS;
    const bool is_namesake = lgn_span_is(entry->name, peers->own_name);
    if ((is_namesake && lgn_address_port(&address) == peers->own_port) ||
        age_ns >= peers->timeout_ns || lgn_address_is_multicast(&address))
        return true;

    const bool is_kept = is_namesake || hear_name(peers, entry, &address, now_ns - age_ns);
    struct lgn_peer *neighbour = lgn_peers_find_neighbour(peers, &address);
    if (!neighbour)
        return add(&peers->neighbours, lgn_span_of(""), &address, now_ns - age_ns) && is_kept;
    if (entry->is_self)
        neighbour->active_ns = now_ns - age_ns;
    return is_kept;
}

static void drop_older(struct lgn_list *list, int64_t oldest_ns)
{
    size_t kept = 0;
    struct lgn_peer *peer = NULL;
    LGN_LIST_EACH (peer, list) {
        if (peer->active_ns > oldest_ns)
            list->items[kept++] = peer;
        else
            free(peer);
    }
    list->count = kept;
}

void lgn_peers_expire(struct lgn_peers *peers, int64_t now_ns)
{
    drop_older(&peers->names, now_ns - peers->timeout_ns);
    drop_older(&peers->neighbours, now_ns - peers->timeout_ns);
}

struct lgn_gossip_entry lgn_peers_entry(struct lgn_span name, const struct lgn_address *address,
                                        int64_t age_ns)
{
    /* Rounding down would make a name a little younger with each relay. */
    struct lgn_gossip_entry entry = {
        .is_ipv6 = address->any.sa_family == AF_INET6,
        .port = lgn_address_port(address),
        .age_ms = (int32_t)lgn_min((age_ns + LGN_MS - 1) / LGN_MS, INT32_MAX),
        .name = name};
    if (entry.is_ipv6)
        memcpy(entry.address, &address->v6.sin6_addr, sizeof address->v6.sin6_addr);
    else
        memcpy(entry.address, &address->v4.sin_addr, sizeof address->v4.sin_addr);
    return entry;
}

void lgn_peers_free(struct lgn_peers *peers)
{
    lgn_list_free_all(&peers->names);
    lgn_list_free_all(&peers->neighbours);
}
