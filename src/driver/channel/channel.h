/* Where a channel URI points: its addresses, and the identity of the endpoint that they name.
 *
 * Thread: the conductor parses; lgn_channel_resolve() may run on any.
 */
#pragma once

#include "driver/core/agent_context.h"
#include "driver/net/network.h"
#include "wire/uri.h"

enum lgn_control_mode {
    LGN_CONTROL_NONE,
    LGN_CONTROL_MANUAL,
    LGN_CONTROL_DYNAMIC,
    LGN_CONTROL_RESPONSE
};

#define LGN_NO_TAG INT64_C(-1)
enum { LGN_CANONICAL_MAX = 2 * (LGN_HOST_MAX + 8) + 32 };
enum { LGN_NUMERIC_MAX = 2 * LGN_ADDRESS_TEXT_MAX + 8 };

/* The value of `endpoint` or `control`. */
struct lgn_uri_address {
    bool given;
    bool is_name; /* As opposed to a numeric address. */
    struct lgn_host_port name;
    struct lgn_address address; /* Zero until it is resolved. */
};

struct lgn_channel {
    struct lgn_network *resolver;
    char text[LGN_URI_MAX + 1];
    struct lgn_uri uri;
    enum lgn_control_mode mode;
    int64_t tag;
    struct lgn_uri_address endpoint, control;

    /* Set by lgn_channel_resolve(). */
    bool multicast;
    struct lgn_address control_group;
    struct lgn_interface interface;
    char canonical[LGN_CANONICAL_MAX];
    char numeric[LGN_NUMERIC_MAX]; /* The same, with addresses for names. */
};

static inline bool lgn_channel_is_ipc(const struct lgn_channel *channel)
{
    return channel->uri.media == LGN_MEDIA_IPC;
}

static inline bool lgn_uri_address_is_spelled_as(const struct lgn_uri_address *a,
                                                 const struct lgn_uri_address *b)
{
    return a->name.port == b->name.port && strcmp(a->name.host, b->name.host) == 0;
}

/* A name stays the same place when it moves. Two that are not given are the same too. */
static inline bool lgn_uri_address_is_same(const struct lgn_uri_address *a,
                                           const struct lgn_uri_address *b)
{
    return lgn_uri_address_is_spelled_as(a, b) ||
           (lgn_is_address(&a->address) && lgn_address_equals(&a->address, &b->address));
}

/* With a conductor, it also warns of each parameter or word that the driver does not know. */
int lgn_channel_parse(struct lgn_agent_context *conductor, struct lgn_channel *channel,
                      struct lgn_span text);

/* Whether resolving it may block. */
bool lgn_channel_needs_lookup(const struct lgn_channel *channel);

/* Looks up the names that have no address yet. Fails with -EHOSTUNREACH for an unknown one, which
 * still leaves `canonical` set, and otherwise with -EINVAL. */
int lgn_channel_resolve(struct lgn_channel *channel);

/* Whether it has no address, or port 0, so that its text does not name one socket. */
bool lgn_channel_is_anonymous(const struct lgn_channel *channel);

/* Reads the first or second value of `tags`. Returns as lgn_uri_get_integer(). */
int lgn_channel_get_tag(const struct lgn_channel *channel, int index, int64_t *tag);

/* Adds the channel to the text of the latest failure. */
#define lgn_fail_channel(code, channel)                                                            \
    lgn_fail(code, "%s (channel %s)", lgn_errmsg(), (channel)->text)

/* Fails with -ENOENT for a key or a word that the driver does not know, and says what becomes of
 * it. */
int lgn_channel_check_parameter(const struct lgn_uri *uri, size_t index);
