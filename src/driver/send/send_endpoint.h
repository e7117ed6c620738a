/* The socket that the network publications of one channel share, and the places it sends to.
 *
 * Thread: the conductor opens it, and frees it once the sender has closed the socket.
 */
#pragma once

#include "driver/channel/endpoint.h"
#include "driver/channel/names.h"
#include "wire/udp.h"

struct lgn_send_endpoint {
    struct lgn_endpoint base;
    bool multicast, has_destinations;
    struct lgn_gauge address_gauge, destination_gauge;
    struct lgn_errand opening, closing;
    struct lgn_watched_name name;
    struct lgn_list added; /* The conductor's view of the manual destinations. */

    /* The sender's. */
    struct lgn_socket *socket;
    bool polled, connected;
    struct lgn_address target;
    struct lgn_list destinations;
    struct lgn_map transmitters;
};

static inline bool lgn_send_endpoint_is_group(const struct lgn_send_endpoint *endpoint)
{
    return endpoint->multicast || endpoint->has_destinations;
}

/* For the conductor. Finds or opens the channel's endpoint, and adds a user to it. May return
 * LGN_NOT_YET. */
int lgn_send_endpoint_acquire(struct lgn_driver *driver, const struct lgn_channel *channel,
                              const struct lgn_gauge_owner *owner,
                              struct lgn_send_endpoint **endpoint);
void lgn_send_endpoint_release(struct lgn_send_endpoint *endpoint);

/* For the sender. Sends to `peer`, or if that is NULL to the `endpoint` address. Returns how
 * many datagrams went, or a failure that it has reported. */
int lgn_send_endpoint_send(struct lgn_send_endpoint *endpoint, const struct lgn_address *peer,
                           const struct lgn_datagram *datagrams, int count);
