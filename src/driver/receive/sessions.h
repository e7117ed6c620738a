/* Which streams a receive endpoint wants, and what it knows of each session that it has heard from.
 *
 * Invariant: a session has at most one image being made or fed. Those with none are bounded.
 * Thread: the receiver's, but for the interest calls, which are the conductor's.
 */
#pragma once

#include "driver/receive/reception.h"

enum { LGN_IDLE_SESSIONS_MAX = 4096 };

/* One subscription's wish for a stream. */
struct lgn_interest;

/* With a session, it also asks the publisher at the channel's `control` for a setup frame. */
int lgn_interest_add(struct lgn_interest **interest, struct lgn_receive_endpoint *endpoint,
                     int32_t stream_id, bool has_session, int32_t session_id);
void lgn_interest_ask_again(struct lgn_interest *interest);
void lgn_interest_remove(struct lgn_interest *interest);

/* The reception that takes a session's packets, or NULL. */
struct lgn_reception *lgn_sessions_find(const struct lgn_receive_endpoint *endpoint,
                                        int32_t stream_id, int32_t session_id);

/* Valid packets of a session that has no such reception. */
void lgn_sessions_on_data(struct lgn_transport *transport, const struct lgn_frame *first,
                          const struct lgn_address *from);
void lgn_sessions_on_setup(struct lgn_transport *transport, const struct lgn_setup_frame *setup,
                           const struct lgn_address *from);

/* The conductor's answers to a setup frame. */
void lgn_sessions_on_accepted(struct lgn_reception *reception);
void lgn_sessions_on_refused(struct lgn_reception *reception);

/* The image is about to be freed. */
void lgn_sessions_on_retired(struct lgn_reception *reception);

void lgn_sessions_sweep(struct lgn_receive_endpoint *endpoint);
void lgn_sessions_free(struct lgn_receive_endpoint *endpoint);
