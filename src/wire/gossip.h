/* The RES frame, in which drivers tell one another their names. */
#pragma once

#include "base/span.h"

enum { LGN_GOSSIP_NAME_MAX = 512, LGN_GOSSIP_HEADER = 8, LGN_GOSSIP_ENTRY_MAX = 544 };

struct lgn_gossip_entry {
    bool is_ipv6, is_self;
    uint16_t port;
    int32_t age_ms;
    uint8_t address[16]; /* In network order. IPv4 takes the first four. */
    struct lgn_span name;
};

/* Whether a datagram begins with a RES header. Its entries start at LGN_GOSSIP_HEADER. */
bool lgn_gossip_is_frame(const uint8_t *bytes, size_t length);

/* Reads the entry at `*offset`, and moves past it. Returns 1, 0 at the datagram's end, or -EBADMSG.
 * The name points into the datagram. Sets no text. */
int lgn_gossip_decode(struct lgn_gossip_entry *entry, const uint8_t *bytes, size_t length,
                      size_t *offset);

size_t lgn_gossip_entry_length(const struct lgn_gossip_entry *entry);

/* Adds an entry to a frame of `length` bytes, or starts one if that is 0. Returns the new length.
 */
size_t lgn_gossip_append(uint8_t *frame, size_t length, const struct lgn_gossip_entry *entry);
