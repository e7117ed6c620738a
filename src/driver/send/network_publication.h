/* The sender's half of a network publication: data, setup frames, heartbeats and retransmissions.
 *
 * Invariant: everything below `position` has been sent once, or was read by spies while there was
 * no receiver.
 * Thread: the conductor fills in the first group of fields and starts it. From then until it has
 * stopped, the last group is the sender's.
 */
#pragma once

#include "driver/flow/recorders.h"
#include "driver/flow/retransmits.h"
#include "driver/flow/runs.h"
#include "driver/flow/symptoms.h"
#include "driver/send/datagram_fill.h"
#include "driver/send/send_endpoint.h"
#include "shm/log_buffer.h"

enum { LGN_SPIES_FOLLOWED = 8 };

struct lgn_network_pub {
    struct lgn_agent_context *sender;
    struct lgn_send_endpoint *endpoint;
    const struct lgn_log_buffer *log;
    int64_t id;
    int64_t response_subscription_id; /* Of a request publication, or LGN_NO_RESPONSE. */
    int64_t report_step;              /* The conductor is woken each time this much is sent. */
    int64_t window;                   /* The publication window. */
    bool is_response, signal_eos;
    bool expects_recorder; /* Though none may ever have been heard. */
    struct lgn_driver_counter position_counter, limit_counter, blocked_counter, nak_counter,
        receiver_counter;
    struct lgn_agent_command starting, finishing, stopping;
    void (*on_stopped)(struct lgn_agent_command *stopping); /* Runs on the conductor. */
    int64_t final_position;                                 /* These two travel with `finishing`. */
    bool final_revoked;

    /* From the conductor: how far to skip without receivers. It may be asleep when one joins, so
     * it also lends the first few spies' own counters. */
    _Atomic int64_t spied_position;
    const _Atomic int64_t *_Atomic spies[LGN_SPIES_FOLLOWED];
    _Atomic bool is_cut_off;  /* From the conductor: revoke it, even after it was finished. */
    _Atomic int64_t headroom; /* From the conductor: what a group sends while a recorder joins. */

    /* From the sender. */
    _Atomic int64_t sent_position, repairs_fail_until_ns;
    _Atomic int64_t kept;              /* What must not be cleaned, behind `sent_position`. */
    _Atomic int64_t recorded_position; /* Of the slowest resuming recorder. */
    _Atomic bool has_recorder, recorders_saw_end;
    _Atomic bool has_receivers, is_connected, receiver_has_left, is_at_bad_frame;
    char before_sender[LGN_CACHE_LINE];

    struct lgn_scheduled scheduled;
    struct lgn_flow flow;
    struct lgn_retransmits retransmits;
    struct lgn_runs runs;
    struct lgn_repeated_nak repeated_nak;
    struct lgn_datagram_fill fill;
    struct lgn_address peer;         /* Of a response publication. */
    struct lgn_recorders *recorders; /* NULL until one is heard. */
    int64_t origin, position, reported_position, end_position;
    int64_t setup_due_ns, setup_sent_ns, setup_interval_ns;
    int64_t heartbeat_due_ns, probe_interval_ns, data_sent_ns, signal_eos_ns;
    int64_t resume_ns, hold_skipping_until_ns, response_setup_ns, tell_after_ns;
    bool has_been_heard, owes_setup, blocked, ended, revoked;
};

/* For the conductor. A zeroed one may be freed. One that was started must be stopped. */
int lgn_network_pub_init(struct lgn_network_pub *tx, const struct lgn_flow_config *flow,
                         int32_t max_resend, const struct lgn_counter_owner *owner,
                         int64_t position);
void lgn_network_pub_start(struct lgn_network_pub *tx);
void lgn_network_pub_finish(struct lgn_network_pub *tx, int64_t position, bool revoked);
void lgn_network_pub_stop(struct lgn_network_pub *tx);
void lgn_network_pub_free(struct lgn_network_pub *tx);

/* For the sender. */
int lgn_network_pub_send_frame(struct lgn_network_pub *tx, const void *frame, size_t length);
struct lgn_setup_frame lgn_network_pub_setup(const struct lgn_network_pub *tx);
struct lgn_backlog lgn_network_pub_backlog(const struct lgn_network_pub *tx);
int lgn_network_pub_resend_due(struct lgn_network_pub *tx);

/* Sends a recorder a range of the backlog, which starts on a frame. */
void lgn_network_pub_on_pull(struct lgn_network_pub *tx, int64_t position, int32_t length);

void lgn_network_pub_await_newcomer(struct lgn_network_pub *tx);
void lgn_network_pub_on_elicit(struct lgn_network_pub *tx);
void lgn_network_pub_on_receiver(struct lgn_network_pub *tx, int64_t receiver_id);

/* Call it after anything that may have changed `flow`. */
void lgn_network_pub_publish_flow(struct lgn_network_pub *tx);

/* The oldest position for which a NAK is answered. */
static inline int64_t lgn_network_pub_oldest(const struct lgn_network_pub *tx)
{
    return lgn_retransmits_oldest(&tx->retransmits, tx->position);
}
