/* The places that a multi-destination publication sends to. Clients add manual ones; dynamic ones
 * come with their receivers' status messages, and go when those stop.
 *
 * Invariant: a manual destination sends through a socket of its own. Datagrams for a host that is
 * off stay in their socket's buffer for seconds, and would leave the others no room.
 * Thread: the sender owns and frees them. The conductor keeps its own list of the manual ones.
 */
#pragma once

#include "driver/send/send_endpoint.h"

enum { LGN_DYNAMIC_DESTINATIONS_MAX = 1024 };

/* For the conductor. A destination whose name has no address yet is skipped until it has. Removal
 * goes by the channel's address, or by `id` if `channel` is NULL; an absent one is fine. */
int lgn_destination_add(struct lgn_send_endpoint *endpoint, const struct lgn_channel *channel,
                        int64_t id);
int lgn_destination_remove(struct lgn_send_endpoint *endpoint, const struct lgn_channel *channel,
                           int64_t id);
void lgn_destinations_forget(struct lgn_send_endpoint *endpoint);

/* For the sender. Returns as lgn_send_endpoint_send(), but never fails. */
int lgn_destinations_send(struct lgn_send_endpoint *endpoint, struct lgn_burst burst);
void lgn_destinations_on_status(struct lgn_send_endpoint *endpoint, int64_t receiver_id,
                                const struct lgn_address *from);

/* The registration id of the manual destination behind a receiver, or -1. */
int64_t lgn_destinations_find_id(const struct lgn_send_endpoint *endpoint, int64_t receiver_id,
                                 const struct lgn_address *from);
