/* The receiver's half of a network image: its progress, its losses and its end.
 *
 * Invariant: the position in a status message is one that every subscriber has passed, and data is
 * accepted for at most half a term beyond the last one sent.
 * Thread: the receiver and then the conductor fill in the first group of fields. From the start
 * until the reception has stopped, the last group is the receiver's.
 */
#pragma once

#include "driver/flow/gaps.h"
#include "driver/flow/symptoms.h"
#include "driver/receive/transport.h"
#include "shm/log_buffer.h"

#define LGN_NO_RESPONSE_SESSION INT64_MIN

enum lgn_reception_state {
    LGN_RECEPTION_ACTIVE,
    LGN_RECEPTION_COMPLETE,  /* The stream ended, or was revoked. */
    LGN_RECEPTION_ABANDONED, /* No subscription wants it. */
    LGN_RECEPTION_TIMED_OUT,
};

/* The way to the sender through one of the endpoint's transports. */
struct lgn_path {
    struct lgn_address reply_to;
    bool has_fed, has_ended;
    int64_t active_ns; /* Control frames go this way for a while afterwards. */
    int64_t fed_ns;    /* When a packet was last accepted. */
    int64_t end_position;
};

struct lgn_reception {
    struct lgn_driver *driver;
    struct lgn_receive_endpoint *endpoint;
    struct lgn_setup_frame setup;
    struct lgn_address source;
    int first_slot;
    bool multicast, reliable, rejoin;
    const struct lgn_log_buffer *log;
    struct lgn_reservation *reservation;
    const char *channel;
    int64_t id;
    struct lgn_gauge highest_gauge, position_gauge, nak_gauge, rtt_gauge, window_gauge;
    struct lgn_errand starting, rejecting, stopping;
    void (*on_stopped)(struct lgn_errand *stopping); /* Runs on the conductor. */
    char *rejection;                                 /* Travels with `rejecting`. */

    _Atomic int64_t consumed, response_session; /* These three are from the conductor. */
    _Atomic bool has_stock_reader;
    _Atomic int64_t received; /* These five are from the receiver. */
    _Atomic int32_t window, faults;
    _Atomic enum lgn_reception_state state;
    _Atomic bool revoked;
    char before_receiver[LGN_CACHE_LINE];

    struct lgn_scheduled scheduled;
    struct lgn_congestion congestion;
    struct lgn_symptoms symptoms;
    struct lgn_loss_record *loss;
    int64_t reported_position, announced_session, end_position;
    int64_t status_due_ns, began_ns, heard_ns;
    int32_t reported_window;
    bool rejected, silent;
    struct lgn_path paths[LGN_TRANSPORTS_MAX];
    struct lgn_gaps gaps;
};

/* For the conductor. A zeroed reception may be freed. Each that was requested must be started and
 * later stopped, or else refused; `on_stopped` follows either way. */
int lgn_reception_init(struct lgn_reception *rx, const struct lgn_gauge_owner *owner,
                       int32_t window, bool group);
void lgn_reception_start(struct lgn_reception *rx);
void lgn_reception_refuse(struct lgn_reception *rx);
int lgn_reception_reject(struct lgn_reception *rx, struct lgn_span reason);
void lgn_reception_stop(struct lgn_reception *rx);
void lgn_reception_free(struct lgn_reception *rx);

/* A status message is sent each time the subscribers have moved on by this much. */
static inline int32_t lgn_reception_report_step(const struct lgn_reception *rx)
{
    return atomic_load_explicit(&rx->window, memory_order_relaxed) / 4;
}

/* For the receiver. */
static inline int64_t lgn_reception_now(const struct lgn_reception *rx)
{
    return rx->driver->receiver.now.ns;
}

/* Whether the log has the memory to hold the stream up to `position`. */
static inline bool lgn_reception_has_room(struct lgn_reception *rx, int64_t position)
{
    return LGN_LIKELY(position <= lgn_reservation_limit(rx->reservation)) ||
           lgn_reservation_grow(rx->reservation, &rx->driver->receiver, position);
}

void lgn_reception_on_heartbeat(struct lgn_reception *rx, struct lgn_transport *transport,
                                const struct lgn_frame *heartbeat, const struct lgn_address *from);
void lgn_reception_on_rttm(struct lgn_reception *rx, struct lgn_transport *transport,
                           const struct lgn_rttm_frame *rttm, const struct lgn_address *from);

/* Publishes the positions and wakes the subscribers, after any number of stores. */
void lgn_reception_on_progress(struct lgn_reception *rx);

void lgn_reception_abandon(struct lgn_reception *rx);
