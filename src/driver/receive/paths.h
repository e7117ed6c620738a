/* The ways from an image back to its senders, and the control frames that go along them.
 *
 * Invariant: every control frame goes along every path that has been active of late.
 * Thread: the receiver's.
 */
#pragma once

#include "driver/receive/reception.h"

enum { LGN_NAK_BATCH = 64 };

/* Makes a path active without counting it as feeding the image. */
void lgn_paths_open(struct lgn_reception *rx, const struct lgn_transport *transport,
                    const struct lgn_address *from);

/* A packet that belongs to the stream came this way. */
void lgn_paths_on_packet(struct lgn_reception *rx, const struct lgn_transport *transport,
                         const struct lgn_address *from);

void lgn_paths_on_transport_added(struct lgn_reception *rx, const struct lgn_transport *transport);
void lgn_paths_on_transport_removed(struct lgn_reception *rx, int slot);

/* Tells subscribers how many transports feed the image. */
void lgn_paths_publish_count(const struct lgn_reception *rx);

/* Where the stream ends if every transport has seen it end, or else INT64_MAX. */
int64_t lgn_paths_end_position(const struct lgn_reception *rx);

/* These two apply to the sockets that feed the image; see transport.h. */
bool lgn_paths_have_overflowed(const struct lgn_reception *rx);
void lgn_paths_stop_coalescing(const struct lgn_reception *rx);

void lgn_paths_send_status(struct lgn_reception *rx);
void lgn_paths_send_rejection(struct lgn_reception *rx);
void lgn_paths_send_response_setup(struct lgn_reception *rx);
void lgn_paths_send_rtt_probe(struct lgn_reception *rx);
void lgn_paths_send_loss_hint(struct lgn_reception *rx, int64_t position);
void lgn_paths_send_naks(struct lgn_reception *rx, const struct lgn_missing *missing, int count);
