/* Opens and closes receive endpoints and their transports.
 *
 * Thread: the conductor calls these, and the receiver runs the commands that they post.
 */
#pragma once

#include "driver/receive/receive_endpoint.h"

/* Finds or opens the channel's endpoint, and adds a user to it. May return
 * LGN_NOT_YET. The sockets close with the last user. */
int lgn_receive_endpoint_acquire(struct lgn_endpoints *table, const struct lgn_channel *channel,
                                 const struct lgn_counter_owner *owner,
                                 struct lgn_receive_endpoint **endpoint);
void lgn_receive_endpoint_release(struct lgn_receive_endpoint *endpoint);

/* Undoes an increase of `references`. */
void lgn_receive_endpoint_drop(struct lgn_receive_endpoint *endpoint);

/* Adding may return LGN_NOT_YET. Removing one that is absent is fine, and a NULL
 * channel removes them all. */
int lgn_transport_add(struct lgn_receive_endpoint *endpoint, const struct lgn_channel *channel,
                      const struct lgn_counter_owner *owner);
void lgn_transport_remove(struct lgn_receive_endpoint *endpoint, const struct lgn_channel *channel);
