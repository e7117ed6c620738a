/* The socket that the network publications of one channel share, and the places it sends to.
 *
 * Thread: the conductor opens it, and frees it once the sender has closed the socket.
 */
#pragma once

#include "driver/channel/endpoint.h"

struct lgn_send_endpoint {
    struct lgn_endpoint base;
    bool multicast, has_destinations;
    struct lgn_driver_counter address_counter, destination_counter;
    struct lgn_agent_command opening, closing;
    struct lgn_watched_name name;
    struct lgn_list added; /* The conductor's view of the manual destinations. */

    /* The sender's. */
    struct lgn_socket *socket, *listening; /* They differ only for multicast. */
    bool connected;
    struct lgn_address target;
    struct lgn_list destinations;
    struct lgn_map publications;
};

static inline bool lgn_send_endpoint_is_group(const struct lgn_send_endpoint *endpoint)
{
    return endpoint->multicast || endpoint->has_destinations;
}

/* Datagrams to send at once, and the longest run that they may form. */
struct lgn_burst {
    const struct lgn_datagram *datagrams;
    int count;
    int32_t run_bytes;
};

/* For the sender. `socket` is the endpoint's or a destination's, and `to` is NULL for its peer.
 * Returns how many datagrams went, or a failure that it has reported. */
static inline int lgn_send_endpoint_send(struct lgn_send_endpoint *endpoint,
                                         struct lgn_socket *socket, const struct lgn_address *to,
                                         struct lgn_burst burst)
{
    struct lgn_agent_context *sender = endpoint->base.agent;
    const int sent = socket->ops->send(socket, to, burst.datagrams, burst.count, burst.run_bytes);
    if (sent < 0)
        lgn_agent_report_warning(sender);
    else if (sent < burst.count)
        lgn_system_add(sender, LGN_SYS_SHORT_SENDS, 1);
    return sent;
}

static inline const struct lgn_address *
lgn_send_endpoint_target(const struct lgn_send_endpoint *endpoint)
{
    return endpoint->connected ? NULL : &endpoint->target;
}
