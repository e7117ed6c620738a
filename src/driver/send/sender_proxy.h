/* Opens and closes send endpoints.
 *
 * Thread: the conductor calls these, and the sender runs the commands that they post.
 */
#pragma once

#include "driver/send/send_endpoint.h"

/* Finds or opens the channel's endpoint, and adds a user to it. May return LGN_NOT_YET. */
int lgn_send_endpoint_acquire(struct lgn_endpoints *table, const struct lgn_channel *channel,
                              const struct lgn_counter_owner *owner,
                              struct lgn_send_endpoint **endpoint);
void lgn_send_endpoint_release(struct lgn_send_endpoint *endpoint);
