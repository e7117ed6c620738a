/* Where the network subscriptions of one channel listen: one socket, or for a multi-destination
 * subscription one for each destination. All of them feed one table of sessions.
 *
 * Thread: the conductor opens it, and frees it when the receiver has let go and no image is left.
 */
#pragma once

#include "driver/channel/endpoint.h"
#include "wire/udp.h"

enum { LGN_TRANSPORTS_MAX = 256 };

struct lgn_transport;

struct lgn_receive_endpoint {
    struct lgn_endpoint base;
    int64_t receiver_id;
    struct lgn_errand opening, closing;
    struct lgn_transport *added[LGN_TRANSPORTS_MAX]; /* The conductor's view. */
    int references;

    /* The receiver's. */
    struct lgn_scheduled scheduled;
    struct lgn_transport *transports[LGN_TRANSPORTS_MAX];
    int slot_limit;
    struct lgn_map interests, sessions;
    struct lgn_list session_list, receptions;
    size_t barred_count;
    int64_t sweep_due_ns;
};

/* For the conductor. Finds or opens the channel's endpoint, and adds a user to it. May return
 * LGN_NOT_YET. The sockets close with the last user. */
int lgn_receive_endpoint_acquire(struct lgn_driver *driver, const struct lgn_channel *channel,
                                 const struct lgn_gauge_owner *owner,
                                 struct lgn_receive_endpoint **endpoint);
void lgn_receive_endpoint_release(struct lgn_receive_endpoint *endpoint);

/* Undoes an increase of `references`. */
void lgn_receive_endpoint_drop(struct lgn_receive_endpoint *endpoint);

/* Adds the channel status counter, unless it is there. `bound` may be NULL. */
int lgn_receive_endpoint_add_status(struct lgn_receive_endpoint *endpoint,
                                    const struct lgn_gauge_owner *owner,
                                    const struct lgn_address *bound);

/* A status message from this endpoint, with its position and window still zero. */
struct lgn_status_frame lgn_status_from(const struct lgn_receive_endpoint *endpoint,
                                        int32_t stream_id, int32_t session_id, uint8_t flags);

struct lgn_rttm_frame lgn_rtt_probe_from(const struct lgn_receive_endpoint *endpoint,
                                         int32_t stream_id, int32_t session_id);
