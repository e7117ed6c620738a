/* A network image's progress, its losses and its end.
 *
 * Thread: as image_state.h says.
 */
#pragma once

#include "driver/receive/image_feedback.h"

/* For the conductor. A zeroed one may be freed. */
int lgn_pub_image_init(struct lgn_pub_image *rx, const struct lgn_counter_owner *owner,
                       int32_t window, bool group);
int lgn_pub_image_reject(struct lgn_pub_image *rx, struct lgn_span reason);
void lgn_pub_image_free(struct lgn_pub_image *rx);

/* A status message is sent each time the subscribers have moved on by this much. */
static inline int32_t lgn_pub_image_report_step(const struct lgn_pub_image *rx)
{
    return atomic_load_explicit(&rx->window, memory_order_relaxed) / 4;
}

/* The rest is for the receiver. */

/* Whether the log has the memory to hold the stream up to `position`. */
static inline bool lgn_pub_image_has_room(struct lgn_pub_image *rx, int64_t position)
{
    return LGN_LIKELY(position <= lgn_reservation_limit(rx->reservation)) ||
           lgn_reservation_grow(rx->reservation, rx->receiver, position);
}

void lgn_pub_image_begin(struct lgn_pub_image *rx);

void lgn_pub_image_on_heartbeat(struct lgn_pub_image *rx, struct lgn_transport *transport,
                                const struct lgn_frame *heartbeat, const struct lgn_address *from);
/* The stream has reached `position`, but the image cannot take that yet. */
void lgn_pub_image_on_over_run(struct lgn_pub_image *rx, struct lgn_transport *transport,
                               int64_t position, const struct lgn_address *from);
void lgn_pub_image_on_backlog(struct lgn_pub_image *rx, const struct lgn_setup_frame *setup,
                              const struct lgn_backlog *backlog);
void lgn_pub_image_on_rttm(struct lgn_pub_image *rx, struct lgn_transport *transport,
                           const struct lgn_rttm_frame *rttm, const struct lgn_address *from);

/* Publishes the positions and wakes the subscribers, after any number of stores. */
void lgn_pub_image_on_progress(struct lgn_pub_image *rx);

void lgn_pub_image_abandon(struct lgn_pub_image *rx);

void lgn_pub_image_stop_resuming(struct lgn_pub_image *rx);

/* Where the next image of its session should start, once this one is over. */
struct lgn_resume_point lgn_pub_image_resume_point(const struct lgn_pub_image *rx);
