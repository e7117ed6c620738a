/* A datagram at the gossip port, into the table of peers and out again as a relay. */
#include "fuzz/fuzz.h"

#include "base/clock.h"
#include "driver/gossip/peers.h"

static void check_relay(const struct lgn_peer *peer)
{
    uint8_t frame[LGN_GOSSIP_HEADER + LGN_GOSSIP_ENTRY_MAX];
    struct lgn_gossip_entry entry =
        lgn_peers_entry((struct lgn_span){peer->name, peer->name_length}, &peer->address, 0);
    const size_t length = lgn_gossip_append(frame, 0, &entry);
    size_t offset = LGN_GOSSIP_HEADER;
    fuzz_check(lgn_gossip_is_frame(frame, length));
    fuzz_check(lgn_gossip_decode(&entry, frame, length, &offset) == 1 && offset == length);
    fuzz_check(entry.name.length == peer->name_length &&
               memcmp(entry.name.bytes, peer->name, peer->name_length) == 0);
}

void fuzz_one(struct lgn_span input)
{
    const uint8_t *bytes = (const uint8_t *)input.bytes;
    const struct lgn_address from = lgn_address_wildcard(AF_INET, 8051);
    struct lgn_peers peers = {.own_name = "own", .own_port = 8050, .timeout_ns = LGN_SECOND};
    struct lgn_gossip_entry entry;
    size_t offset = LGN_GOSSIP_HEADER;
    while (lgn_gossip_is_frame(bytes, input.length) &&
           lgn_gossip_decode(&entry, bytes, input.length, &offset) > 0)
        lgn_peers_hear(&peers, &entry, &from, 0);

    const struct lgn_peer *peer = NULL;
    LGN_LIST_EACH (peer, &peers.names)
        check_relay(peer);
    lgn_peers_expire(&peers, 2 * LGN_SECOND); /* No age may keep a name for longer. */
    fuzz_check(peers.names.count == 0 && peers.neighbours.count == 0);
    lgn_peers_free(&peers);
}

void fuzz_seeds(void)
{
    uint8_t frame[LGN_GOSSIP_HEADER + 2 * LGN_GOSSIP_ENTRY_MAX];
    size_t length = 0;
    for (int is_ipv6 = 0; is_ipv6 <= 1; is_ipv6++) {
        const struct lgn_gossip_entry entry = {.is_ipv6 = is_ipv6,
                                               .is_self = !is_ipv6,
                                               .port = 8050,
                                               .address = {192, 0, 2, 1},
                                               .name = lgn_span_of("other")};
        length = lgn_gossip_append(frame, length, &entry);
        fuzz_seed(frame, length);
    }
}
