/* The ways from an image back to its sender, and the control frames that go along them.
 *
 * Thread: the receiver's.
 */
#pragma once

#include "driver/receive/image_state.h"

enum { LGN_NAK_BATCH = 64 }; /* The most NAKs in one call. */

/* A packet that belongs to the stream came this way. */
void lgn_connections_on_packet(struct lgn_pub_image *rx, const struct lgn_transport *transport,
                               const struct lgn_address *from);
void lgn_connections_on_transport_added(struct lgn_pub_image *rx,
                                        const struct lgn_transport *transport);
void lgn_connections_on_transport_removed(struct lgn_pub_image *rx, int slot);

/* Tells subscribers how many transports feed the image. */
void lgn_connections_publish_count(const struct lgn_pub_image *rx);

/* Makes a connection active without counting it as feeding the image. */
void lgn_connections_open(struct lgn_pub_image *rx, const struct lgn_transport *transport,
                          const struct lgn_address *from);

/* INT64_MAX until every transport has seen the end. One transport's end is not enough: a replay
 * that is merging into a live stream has one. */
int64_t lgn_connections_end_position(const struct lgn_pub_image *rx);

bool lgn_connections_have_overflowed(const struct lgn_pub_image *rx);

void lgn_connections_stop_coalescing(const struct lgn_pub_image *rx);

void lgn_feedback_send_status(struct lgn_pub_image *rx);
void lgn_feedback_send_rejection(struct lgn_pub_image *rx);
void lgn_feedback_send_response_setup(struct lgn_pub_image *rx);
void lgn_feedback_send_rtt_probe(struct lgn_pub_image *rx);
void lgn_feedback_send_naks(struct lgn_pub_image *rx, const struct lgn_missing *missing, int count);

/* Asks for a range of the backlog. */
void lgn_feedback_send_pull(struct lgn_pub_image *rx, struct lgn_missing range);

/* Tells of a loss that is not to be repaired. */
void lgn_feedback_send_loss_hint(struct lgn_pub_image *rx, int64_t position);
