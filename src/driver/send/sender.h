/* The sender: it steps the network publications, and reads what their receivers send back.
 *
 * Thread: the conductor opens and closes endpoints, and the sender runs the commands that this
 * posts.
 */
#pragma once

#include "driver/core/agent_context.h"
#include "driver/send/send_endpoint.h"

int lgn_sender_open(struct lgn_agent_context *sender);

/* Finds or opens the channel's endpoint, and adds a user to it. May return LGN_NOT_YET. */
int lgn_send_endpoint_acquire(struct lgn_endpoints *table, const struct lgn_channel *channel,
                              const struct lgn_counter_owner *owner,
                              struct lgn_send_endpoint **endpoint);
void lgn_send_endpoint_release(struct lgn_send_endpoint *endpoint);
