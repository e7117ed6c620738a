/* The receiver's half of a network image. publication_image.c sees to its progress, its losses and
 * its end, and image_feedback.c tells its sender of them.
 *
 * Invariant: the position in a status message is one that every subscriber has passed, and data is
 * accepted for at most half a term beyond the last one sent. Every control frame goes along every
 * connection that has been active of late.
 * Thread: the receiver and then the conductor fill in the first group of fields. From the start
 * until the image has stopped, the last group is the receiver's.
 */
#pragma once

#include "driver/core/reservation.h"
#include "driver/flow/catch_up.h"
#include "driver/flow/resume_points.h"
#include "driver/flow/symptoms.h"
#include "driver/receive/receive_endpoint.h"
#include "shm/log_buffer.h"

#define LGN_NO_RESPONSE_SESSION INT64_MIN

enum lgn_pub_image_state {
    LGN_PUB_IMAGE_ACTIVE,
    LGN_PUB_IMAGE_COMPLETE,  /* The stream ended, or was revoked. */
    LGN_PUB_IMAGE_ABANDONED, /* No subscription wants it. */
    LGN_PUB_IMAGE_TIMED_OUT, /* Or its sender no longer has what it lacks. */
};

/* The way to the sender through one of the endpoint's transports. */
struct lgn_connection {
    struct lgn_address reply_to;
    bool has_fed, has_ended;
    int64_t active_ns; /* Control frames go this way for a while afterwards. */
    int64_t fed_ns;    /* When a packet was last accepted. */
    int64_t end_position;
};

struct lgn_pub_image {
    struct lgn_agent_context *receiver;
    struct lgn_receive_endpoint *endpoint;
    struct lgn_setup_frame setup;
    struct lgn_join join;
    struct lgn_address source;
    int first_slot;
    bool multicast, reliable, rejoin;
    const struct lgn_log_buffer *log;
    struct lgn_reservation *reservation;
    struct lgn_loss_report *losses;
    const char *channel;
    int64_t id;
    struct lgn_driver_counter highest_counter, position_counter, nak_counter, rtt_counter,
        window_counter;
    struct lgn_agent_command starting, rejecting, stopping;
    void (*on_stopped)(struct lgn_agent_command *stopping); /* Runs on the conductor. */
    char *rejection;                                        /* Travels with `rejecting`. */

    _Atomic int64_t consumed, response_session; /* These three are from the conductor. */
    _Atomic bool has_stock_reader;
    _Atomic int64_t received; /* These six are from the receiver. */
    _Atomic int32_t window, faults;
    _Atomic enum lgn_pub_image_state state;
    _Atomic bool revoked, is_overtaken;
    char before_receiver[LGN_CACHE_LINE];

    struct lgn_scheduled scheduled;
    struct lgn_congestion congestion;
    struct lgn_symptoms symptoms;
    struct lgn_loss_record *loss;
    int64_t reported_position, announced_session, end_position;
    int64_t status_due_ns, began_ns, heard_ns;
    int32_t reported_window;
    int32_t reach; /* Data is accepted this far beyond `reported_position`. */
    bool rejected, silent;
    bool resumes, is_refused; /* The second: the sender would not start where the image does. */
    bool is_recorder_retired;
    struct lgn_catch_up catch_up;
    int64_t stuck_position, stuck_ns; /* Where the contiguous data has ended, and since when. */
    struct lgn_connection connections[LGN_TRANSPORTS_MAX];
    struct lgn_gaps gaps;
};

/* For the receiver. */
static inline int64_t lgn_pub_image_now(const struct lgn_pub_image *rx)
{
    return rx->receiver->now.ns;
}
