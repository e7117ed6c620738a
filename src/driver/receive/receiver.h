/* The receiver: it reads the subscriptions' sockets, and steps the images and their endpoints.
 *
 * Thread: the conductor opens and closes endpoints and their transports, and the receiver runs the
 * commands that this posts.
 */
#pragma once

#include "driver/core/agent_context.h"
#include "driver/receive/receive_endpoint.h"

int lgn_receiver_open(struct lgn_agent_context *receiver);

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
