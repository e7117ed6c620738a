/* Response channels: how a server's publication finds the subscription of the client that asked.
 *
 * The client's request publication names its response subscription, and the server's response
 * publication names the image of that request. Over UDP the image sends the response's session id
 * back, until the client's driver has subscribed to it.
 *
 * Thread: the conductor's.
 */
#pragma once

#include "driver/stream/publication.h"

/* Checks that a new publication's response-correlation-id names what it must. */
int lgn_response_check(const struct lgn_streams *streams, int64_t response_id, bool is_response,
                       bool ipc);

/* Starts and stops telling the requester of a response publication. */
void lgn_response_offer(const struct lgn_pub *pub);
void lgn_response_settle(const struct lgn_pub *pub);

/* The requester's side: a server has answered with this session. */
void lgn_response_on_setup(struct lgn_conductor_proxy *proxy, int64_t subscription_id,
                           int32_t session_id);
