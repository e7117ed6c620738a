/* One socket of a receive endpoint.
 *
 * Thread: the conductor opens it, and frees it once the receiver has closed the socket.
 */
#pragma once

#include "driver/channel/names.h"
#include "driver/receive/receive_endpoint.h"

struct lgn_transport {
    struct lgn_receive_endpoint *endpoint;
    int slot;
    bool multicast;
    int32_t ttl;
    char canonical[LGN_CANONICAL_MAX];
    struct lgn_gauge address_gauge;
    struct lgn_errand opening, closing;
    struct lgn_place control_place; /* Of a destination. Others keep the endpoint's current. */
    struct lgn_watched_name name;

    /* The receiver's. */
    struct lgn_socket *socket;
    bool polled;
    struct lgn_address control; /* The control group, the publisher's `control`, or none. */
    int64_t drops, counted_ns, overflowed_ns;
    bool is_plain; /* It takes no runs. */
    int64_t plain_until_ns, plain_for_ns;
};

/* For the conductor. Adding may return LGN_NOT_YET. Removing one that is absent is fine, and a NULL
 * channel removes them all. */
int lgn_transport_add(struct lgn_receive_endpoint *endpoint, const struct lgn_channel *channel,
                      const struct lgn_gauge_owner *owner);
void lgn_transport_remove(struct lgn_receive_endpoint *endpoint, const struct lgn_channel *channel);

/* For the receiver. Control frames are repeated until they take effect, so a failure is only
 * counted. Returns how many went. */
int lgn_transport_send(struct lgn_transport *transport, const struct lgn_address *to,
                       const struct lgn_datagram *datagrams, int count);

/* Asks a sender for a setup frame. */
void lgn_transport_elicit(struct lgn_transport *transport, const struct lgn_address *to,
                          int32_t stream_id, int32_t session_id);

/* Makes this socket a destination of the publisher at `control`, if there is one. */
void lgn_transport_call_publisher(struct lgn_transport *transport);

/* Whether the kernel has dropped packets at the socket's buffer in the last second or two. */
bool lgn_transport_has_overflowed(struct lgn_transport *transport);

/* For a while. This host's firewall sees what the kernel has joined as one packet, and may drop it.
 */
void lgn_transport_stop_coalescing(struct lgn_transport *transport);

/* Once a second. */
void lgn_transport_sweep(struct lgn_transport *transport);

static inline bool lgn_transport_knows_publisher(const struct lgn_transport *transport)
{
    return !transport->multicast && lgn_is_address(&transport->control);
}

/* Where to answer a packet that came from `from`. */
static inline const struct lgn_address *
lgn_transport_reply_to(const struct lgn_transport *transport, const struct lgn_address *from)
{
    return transport->multicast ? &transport->control : from;
}
