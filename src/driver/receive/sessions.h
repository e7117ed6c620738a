/* Which streams a receive endpoint wants, and what it knows of each session that it has heard from.
 *
 * Invariant: a session has at most one image being made or fed. Those with none are bounded.
 * Thread: the receiver's, but for the calls about interests and images, which are the conductor's.
 */
#pragma once

#include "driver/receive/publication_image.h"

enum { LGN_IDLE_SESSIONS_MAX = 4096 };

/* One subscription's wish for a stream. */
struct lgn_interest;

/* With a session, it also asks the publisher at the channel's `control` for a setup frame. `resume`
 * is the value of LGN_PARAM_RESUME, or NULL. */
int lgn_interest_add(struct lgn_interest **interest, struct lgn_receive_endpoint *endpoint,
                     int32_t stream_id, bool has_session, int32_t session_id, const char *resume);
void lgn_interest_ask_again(struct lgn_interest *interest);

/* Unless it `is_for_good`, senders go on waiting for one that resumes. */
void lgn_interest_remove(struct lgn_interest *interest, bool is_for_good);

/* The image that takes a session's packets, or NULL. */
struct lgn_pub_image *lgn_sessions_find(const struct lgn_receive_endpoint *endpoint,
                                        int32_t stream_id, int32_t session_id);

/* Valid packets of a session that has no such image. */
void lgn_sessions_on_data(struct lgn_transport *transport, const struct lgn_frame *first,
                          const struct lgn_address *from);
void lgn_sessions_on_setup(struct lgn_transport *transport, const struct lgn_setup_frame *setup,
                           const struct lgn_backlog *backlog, const struct lgn_address *from);

/* Each image that was requested must be started and later stopped, or else refused. Its
 * `on_stopped` follows either way. */
void lgn_sessions_start_image(struct lgn_pub_image *rx);
void lgn_sessions_refuse_image(struct lgn_pub_image *rx);
void lgn_sessions_stop_image(struct lgn_pub_image *rx);

void lgn_sessions_sweep(struct lgn_receive_endpoint *endpoint);
void lgn_sessions_free(struct lgn_receive_endpoint *endpoint);
