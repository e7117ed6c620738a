/* Where the network subscriptions of one channel listen: one socket, or for a multi-destination
 * subscription one for each destination. All of them feed one table of sessions.
 *
 * Thread: the conductor opens it, and frees it when the receiver has let go and no image is left.
 * It frees a transport once the receiver has closed the socket.
 */
#pragma once

#include "driver/channel/endpoint.h"

enum { LGN_TRANSPORTS_MAX = 256 };

/* One socket. */
struct lgn_transport {
    struct lgn_receive_endpoint *endpoint;
    int slot;
    bool multicast;
    int32_t ttl;
    char canonical[LGN_CANONICAL_MAX];
    struct lgn_driver_counter address_counter;
    struct lgn_agent_command opening, closing;
    struct lgn_uri_address
        control_place; /* Of a destination. Others keep the endpoint's current. */
    struct lgn_watched_name name;

    /* The receiver's. */
    struct lgn_socket *socket;
    struct lgn_address control; /* The control group, the publisher's `control`, or none. */
    int64_t drops, counted_ns, overflowed_ns;
    bool is_plain; /* It takes no runs. */
    int64_t plain_until_ns, plain_for_ns;
};

struct lgn_receive_endpoint {
    struct lgn_endpoint base;
    int64_t receiver_id;
    struct lgn_agent_command opening, closing;
    struct lgn_transport *added[LGN_TRANSPORTS_MAX]; /* The conductor's view. */
    int references;

    /* The receiver's. */
    struct lgn_scheduled scheduled;
    struct lgn_transport *transports[LGN_TRANSPORTS_MAX];
    int slot_limit;
    struct lgn_map interests, sessions;
    struct lgn_list session_list, images;
    size_t barred_count;
    int64_t sweep_due_ns;
};

/* The rest is for the receiver. A status message from this endpoint, with its position and window
 * still zero. */
struct lgn_status_frame lgn_status_from(const struct lgn_receive_endpoint *endpoint,
                                        int32_t stream_id, int32_t session_id, uint8_t flags);

struct lgn_rttm_frame lgn_rtt_probe_from(const struct lgn_receive_endpoint *endpoint,
                                         int32_t stream_id, int32_t session_id);

/* Control frames are repeated until they take effect, so a failure is only
 * counted. Returns how many went. */
int lgn_transport_send(struct lgn_transport *transport, const struct lgn_address *to,
                       const struct lgn_datagram *datagrams, int count);

/* Sends a status message at once. */
void lgn_transport_send_status(struct lgn_transport *transport, const struct lgn_address *to,
                               const struct lgn_status_frame *status, enum lgn_recorder_mark mark);

/* Asks a sender for a setup frame. */
void lgn_transport_elicit(struct lgn_transport *transport, const struct lgn_address *to,
                          int32_t stream_id, int32_t session_id, enum lgn_recorder_mark mark);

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
