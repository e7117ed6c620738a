#include "driver/receive/publication_image.h"

#include <stdlib.h>

#include "driver/receive/term_rebuilder.h"
#include "shm/sleeper.h"

/* Ordinary heartbeats come 100 ms after data. A sooner one is from a sender that is blocked. */
#define PROBE_WITHIN_NS (40 * LGN_MS)

/* A stock archive that replicates misses its SYNC signal if the end follows the data sooner. */
#define STOCK_END_PAUSE_NS (80 * LGN_MS)

/* An abandoned image's socket may close before its timer can repeat anything. */
enum { FAREWELL_COPIES = 4 };

/* A stock sender does not say that it cannot answer. An image that is out of its reach waits for
 * what is on the way, and one that has never had anything waits for long enough to rule out loss.
 */
#define OUT_OF_REACH_NS (100 * LGN_MS)
#define UNANSWERED_NS LGN_SECOND
#define SILENCE_NS (300 * LGN_MS) /* Longer is a partition, which is no refusal. */

/* ---- Status messages ---- */

static void check_symptoms(struct lgn_pub_image *rx)
{
    const int64_t now_ns = lgn_pub_image_now(rx);
    const int64_t gap = rx->gaps.count > 0 ? lgn_gaps_contiguous(&rx->gaps) : LGN_NO_GAP;
    const bool has_flowed = rx->heard_ns != rx->began_ns;
    if (lgn_symptoms_step(&rx->symptoms, gap, rx->gaps.config.group && has_flowed, now_ns))
        lgn_feedback_send_rtt_probe(rx);
    if (lgn_symptoms_is_stuck(&rx->symptoms, now_ns))
        lgn_connections_stop_coalescing(rx);
    rx->faults = lgn_symptoms_faults(&rx->symptoms, now_ns) |
                 (rx->reservation->is_short ? LGN_FAULT_NO_MEMORY : 0);
}

static void on_status_timer(struct lgn_pub_image *rx)
{
    rx->status_due_ns = lgn_scheduled_next_due(&rx->scheduled, lgn_pub_image_now(rx),
                                               rx->receiver->config->status_period_ns);
    lgn_connections_publish_count(rx);
    if (rx->rejected) {
        lgn_feedback_send_rejection(rx);
        return;
    }
    lgn_feedback_send_status(rx);
    lgn_feedback_send_response_setup(rx);
    if (rx->state == LGN_PUB_IMAGE_ACTIVE)
        check_symptoms(rx);
}

static bool has_news(const struct lgn_pub_image *rx)
{
    const int64_t consumed = lgn_acquire(&rx->consumed);
    const int64_t gain = consumed - rx->reported_position;
    /* With a window of a few datagrams, the sender can be stuck before a whole step is consumed. */
    const bool is_shut = consumed == rx->gaps.highest && gain + rx->setup.mtu > rx->reported_window;
    return gain >= rx->reported_window / 4 || (gain > 0 && is_shut) ||
           rx->congestion.window != rx->reported_window;
}

/* ---- Loss and congestion ---- */

static void report_loss(struct lgn_pub_image *rx, int32_t length)
{
    const int64_t epoch_ms = lgn_epoch_ms(rx->receiver->now);
    lgn_congestion_on_loss(&rx->congestion, lgn_pub_image_now(rx));
    if (lgn_connections_have_overflowed(rx))
        rx->symptoms.overflow_ns = lgn_pub_image_now(rx);
    if (rx->loss) {
        lgn_loss_record_update(rx->loss, length, epoch_ms);
        return;
    }
    char source[LGN_ADDRESS_TEXT_MAX];
    const struct lgn_loss_entry entry = {
        .bytes_lost = length,
        .first_epoch_ms = epoch_ms,
        .session_id = rx->setup.session_id,
        .stream_id = rx->setup.stream_id,
        .channel = lgn_span_of(rx->channel),
        .source = lgn_span_of(lgn_address_format(&rx->source, source)),
    };
    rx->loss = lgn_loss_report_add(rx->losses, &entry);
}

static int pursue_gaps(struct lgn_pub_image *rx)
{
    const int64_t now_ns = lgn_pub_image_now(rx);
    struct lgn_missing missing[LGN_NAK_BATCH];
    const int count = lgn_gaps_take_due(&rx->gaps, now_ns, missing, LGN_NAK_BATCH);
    for (int i = 0; i < count; i++)
        if (missing[i].is_new)
            report_loss(rx, missing[i].length);
    if (rx->reliable) {
        lgn_feedback_send_naks(rx, missing, count);
        return count;
    }
    for (int i = 0; i < count; i++) {
        lgn_rebuild_pad(&rx->gaps, rx->log, missing[i].position, missing[i].length, now_ns);
        if (missing[i].length > rx->setup.mtu)
            lgn_feedback_send_loss_hint(rx, missing[i].position);
    }
    lgn_system_add(rx->receiver, LGN_SYS_GAP_FILLS, count);
    lgn_pub_image_on_progress(rx);
    return count;
}

static void steer_window(struct lgn_pub_image *rx)
{
    lgn_congestion_update(&rx->congestion, lgn_pub_image_now(rx));
    if (lgn_congestion_take_probe(&rx->congestion, lgn_pub_image_now(rx)))
        lgn_feedback_send_rtt_probe(rx);
    atomic_store_explicit(&rx->window, rx->congestion.window, memory_order_relaxed);
    lgn_release(rx->window_counter.value, rx->congestion.window);
    lgn_release(rx->rtt_counter.value, rx->congestion.rtt_ns);
}

void lgn_pub_image_on_rttm(struct lgn_pub_image *rx, struct lgn_transport *transport,
                           const struct lgn_rttm_frame *rttm, const struct lgn_address *from)
{
    const int64_t now_ns = lgn_pub_image_now(rx);
    if (rttm->receiver_id != 0 && rttm->receiver_id != rx->endpoint->receiver_id)
        return;
    if (rttm->header.flags & LGN_RTTM_WANTS_REPLY) {
        struct lgn_rttm_frame reply = *rttm;
        reply.header = lgn_udp_header_of(LGN_FRAME_RTTM, 0, sizeof reply);
        reply.delta_ns = 0;
        reply.receiver_id = rx->endpoint->receiver_id;
        lgn_transport_send(transport, lgn_transport_reply_to(transport, from),
                           &(struct lgn_datagram){&reply, sizeof reply}, 1);
    } else if (rttm->echo_ns >= 0 && rttm->echo_ns <= now_ns && rttm->delta_ns >= 0) {
        lgn_symptoms_on_answer(&rx->symptoms, now_ns);
        if (rx->congestion.config.measure_rtt)
            lgn_congestion_on_rtt(&rx->congestion, now_ns - rttm->echo_ns - rttm->delta_ns);
    }
}

/* ---- Progress and the end ---- */

void lgn_pub_image_on_progress(struct lgn_pub_image *rx)
{
    struct lgn_agent_context *receiver = rx->receiver;
    const int64_t contiguous = lgn_gaps_contiguous(&rx->gaps);
    lgn_release(rx->highest_counter.value, rx->gaps.highest);
    lgn_release(rx->position_counter.value, contiguous);
    LGN_ASSERT(contiguous >= lgn_acquire(&rx->received));
    lgn_release(&rx->received, contiguous);
    lgn_doorbell_ring(receiver->doorbell, lgn_log_topic(receiver->doorbell, rx->id));
    lgn_scheduler_promote(&receiver->scheduler, &rx->scheduled, receiver->now.ns);
    if (contiguous - lgn_acquire(&rx->consumed) >= lgn_pub_image_report_step(rx))
        lgn_agent_wake(rx->receiver->conductor);
}

static void end(struct lgn_pub_image *rx, enum lgn_pub_image_state state)
{
    LGN_ASSERT_THREAD(LGN_RECEIVER_THREAD);
    const int64_t known_end = lgn_max(rx->gaps.highest, rx->catch_up.sender_position);
    if (known_end > lgn_gaps_contiguous(&rx->gaps))
        lgn_release(&rx->log->meta->known_end, known_end);
    rx->state = state;
    /* A stock sender that has ever had a farewell closes without lingering, so the recorder would
     * not see the end of the stream when it is back. */
    const bool returns_to_stock =
        rx->resumes && !rx->is_recorder_retired && rx->join.origin == LGN_NO_POSITION;
    rx->silent =
        state == LGN_PUB_IMAGE_TIMED_OUT || (state == LGN_PUB_IMAGE_ABANDONED && returns_to_stock);
    if (!rx->silent)
        on_status_timer(rx);
}

void lgn_pub_image_abandon(struct lgn_pub_image *rx)
{
    if (rx->state != LGN_PUB_IMAGE_ACTIVE)
        return;
    end(rx, LGN_PUB_IMAGE_ABANDONED);
    for (int i = 1; i < FAREWELL_COPIES && !rx->silent; i++)
        on_status_timer(rx);
}

static void on_end_of_stream(struct lgn_pub_image *rx, const struct lgn_transport *transport,
                             int64_t own_position, bool revoked)
{
    rx->connections[transport->slot].has_ended = true;
    rx->connections[transport->slot].end_position = own_position;
    const int64_t position = lgn_connections_end_position(rx);
    if (position == INT64_MAX)
        return;
    if (revoked) {
        rx->revoked = true;
        atomic_store(&rx->log->meta->revoked, 1);
        lgn_system_add(rx->receiver, LGN_SYS_IMAGES_REVOKED, 1);
    }
    rx->end_position = position;
    lgn_release(&rx->log->meta->end_of_stream_position, position);
    lgn_pub_image_on_progress(rx);
    if (revoked)
        end(rx, LGN_PUB_IMAGE_COMPLETE);
}

/* ---- Catching up ---- */

static bool is_behind(const struct lgn_pub_image *rx)
{
    return rx->resumes && rx->gaps.highest < rx->catch_up.sender_position;
}

static bool is_asking(const struct lgn_pub_image *rx)
{
    return rx->gaps.count > 0 || rx->catch_up.due_ns != INT64_MAX;
}

void lgn_pub_image_on_over_run(struct lgn_pub_image *rx, struct lgn_transport *transport,
                               int64_t position, const struct lgn_address *from)
{
    lgn_system_add(rx->receiver, LGN_SYS_OVER_RUNS, 1);
    lgn_catch_up_on_over_run(&rx->catch_up, rx->gaps.highest, position);
    if (!is_behind(rx) || position > rx->catch_up.sender_position)
        return;
    lgn_connections_on_packet(rx, transport, from);
    if (!is_asking(rx)) /* It waits for its own subscribers, which is no fault of the sender's. */
        rx->heard_ns = lgn_pub_image_now(rx);
    lgn_scheduler_promote(&rx->receiver->scheduler, &rx->scheduled, lgn_pub_image_now(rx));
}

/* The subscribers drain what is contiguous, and then the session gets a new image. */
static void give_up(struct lgn_pub_image *rx, bool is_refused)
{
    rx->is_refused = is_refused;
    rx->is_overtaken = true;
    end(rx, LGN_PUB_IMAGE_TIMED_OUT);
}

void lgn_pub_image_on_backlog(struct lgn_pub_image *rx, const struct lgn_setup_frame *setup,
                              const struct lgn_backlog *backlog)
{
    /* With several transports, another sender may have what this one lacks. */
    if (!rx->resumes || setup->initial_term_id != rx->setup.initial_term_id ||
        setup->term_length != rx->setup.term_length || rx->endpoint->slot_limit > 1)
        return;
    const int64_t contiguous = lgn_gaps_contiguous(&rx->gaps);
    const bool is_refused = backlog->refused == contiguous;
    if (contiguous >= backlog->oldest && !is_refused)
        return;
    lgn_catch_up_on_over_run(&rx->catch_up, rx->gaps.highest, lgn_setup_position(setup));
    give_up(rx, is_refused);
}

static void check_stock_sender(struct lgn_pub_image *rx)
{
    const int64_t contiguous = lgn_gaps_contiguous(&rx->gaps);
    const bool is_cut_off = lgn_pub_image_now(rx) - rx->symptoms.packet_ns > SILENCE_NS;
    if (contiguous != rx->stuck_position || !is_asking(rx) || is_cut_off) {
        rx->stuck_position = contiguous;
        rx->stuck_ns = lgn_pub_image_now(rx);
    }
    const int64_t stuck_for_ns = rx->symptoms.packet_ns - rx->stuck_ns;
    const bool has_nothing = contiguous == rx->join.position;
    const bool is_out_of_reach =
        lgn_max(rx->gaps.highest, rx->catch_up.sender_position) - contiguous >
        lgn_stock_reach(rx->setup.term_length);
    const bool began_behind = rx->join.position < lgn_setup_position(&rx->setup);
    if ((is_out_of_reach && stuck_for_ns >= OUT_OF_REACH_NS) ||
        (has_nothing && began_behind && stuck_for_ns >= UNANSWERED_NS))
        give_up(rx, has_nothing);
}

static int catch_up(struct lgn_pub_image *rx)
{
    /* Live data far ahead would open a gap that is asked for with no regard to the window. */
    rx->reach = is_behind(rx) ? rx->congestion.max_window : rx->setup.term_length / 2;
    struct lgn_missing range;
    const bool is_due = lgn_catch_up_take_due(&rx->catch_up, rx->gaps.highest,
                                              rx->reported_position + rx->reported_window,
                                              lgn_pub_image_now(rx), &range);
    if (is_due)
        lgn_feedback_send_pull(rx, range);
    if (rx->join.origin == LGN_NO_POSITION)
        check_stock_sender(rx);
    return is_due;
}

void lgn_pub_image_stop_resuming(struct lgn_pub_image *rx)
{
    for (int i = 0; rx->is_recorder_retired && i < FAREWELL_COPIES; i++)
        lgn_feedback_send_status(rx);
    rx->is_recorder_retired = false;
    if (is_behind(rx)) { /* It would never catch up. */
        give_up(rx, false);
        return;
    }
    rx->resumes = false;
    rx->reach = rx->setup.term_length / 2;
    rx->catch_up.due_ns = INT64_MAX;
}

struct lgn_resume_point lgn_pub_image_resume_point(const struct lgn_pub_image *rx)
{
    return (struct lgn_resume_point){.session_id = rx->setup.session_id,
                                     .initial_term_id = rx->setup.initial_term_id,
                                     .position = lgn_gaps_contiguous(&rx->gaps),
                                     .term_length = rx->setup.term_length,
                                     .is_end = rx->state == LGN_PUB_IMAGE_COMPLETE,
                                     .is_refused = rx->is_refused};
}

/* ---- Heartbeats ---- */

void lgn_pub_image_on_heartbeat(struct lgn_pub_image *rx, struct lgn_transport *transport,
                                const struct lgn_frame *heartbeat, const struct lgn_address *from)
{
    const struct lgn_terms terms = rx->log->terms;
    const int64_t now_ns = lgn_pub_image_now(rx);
    const int64_t position = lgn_position(terms, heartbeat->term_id, heartbeat->term_offset);
    lgn_system_add(rx->receiver, LGN_SYS_HEARTBEATS_RECEIVED, 1);
    /* Padding, which may have been lost, carries a sender past the window. It resends this far. */
    const int64_t bound = rx->reported_position + terms.length / 2 + lgn_max_message(terms.length);
    if (position > rx->gaps.highest && (position > bound || is_behind(rx))) {
        lgn_pub_image_on_over_run(rx, transport, position, from);
        if (rx->resumes && (heartbeat->flags & LGN_FRAME_REVOKED) &&
            position == rx->catch_up.sender_position)
            on_end_of_stream(rx, transport, position, true);
        return;
    }
    if (position < lgn_max(0, rx->reported_position - terms.length)) {
        lgn_system_add(rx->receiver, LGN_SYS_UNDER_RUNS, 1);
        return;
    }

    lgn_connections_on_packet(rx, transport, from);
    if (now_ns - rx->heard_ns < PROBE_WITHIN_NS)
        lgn_feedback_send_status(rx);
    rx->heard_ns = now_ns;
    if (!lgn_pub_image_has_room(rx, position))
        return;
    if (position > rx->gaps.highest) {
        lgn_gaps_on_heartbeat(&rx->gaps, position, now_ns);
        lgn_pub_image_on_progress(rx);
    }
    const bool is_too_soon = rx->has_stock_reader && !(heartbeat->flags & LGN_FRAME_REVOKED) &&
                             now_ns - rx->symptoms.data_ns < STOCK_END_PAUSE_NS;
    if ((heartbeat->flags & LGN_FRAME_END_OF_STREAM) && !is_too_soon)
        on_end_of_stream(rx, transport, position, (heartbeat->flags & LGN_FRAME_REVOKED) != 0);
}

/* ---- The duty cycle ---- */

static int64_t timeout_ns_of(const struct lgn_pub_image *rx)
{
    return lgn_max(lgn_add_saturating(rx->heard_ns, rx->receiver->config->image_liveness_ns),
                   rx->receiver->grace_until_ns);
}

static int when_active(struct lgn_pub_image *rx)
{
    if (lgn_pub_image_now(rx) >= timeout_ns_of(rx)) {
        end(rx, LGN_PUB_IMAGE_TIMED_OUT);
        return 1;
    }
    if (rx->rejected)
        return 0;
    if (rx->gaps.count == 0 && rx->gaps.highest >= rx->end_position) {
        end(rx, LGN_PUB_IMAGE_COMPLETE);
        return 1;
    }
    int work = lgn_pub_image_now(rx) >= rx->gaps.next_due_ns ? pursue_gaps(rx) : 0;
    if (rx->congestion.config.kind == LGN_CONGESTION_CUBIC)
        steer_window(rx);
    if (has_news(rx)) {
        lgn_feedback_send_status(rx);
        work++;
    }
    if (lgn_acquire(&rx->response_session) != rx->announced_session)
        lgn_feedback_send_response_setup(rx);
    return rx->resumes ? work + catch_up(rx) : work;
}

static int step(struct lgn_scheduled *scheduled, struct lgn_time now)
{
    struct lgn_pub_image *rx = LGN_CONTAINER_OF(scheduled, struct lgn_pub_image, scheduled);
    const int work = rx->state == LGN_PUB_IMAGE_ACTIVE ? when_active(rx) : 0;
    /* The sender keeps a closed stream until it hears that a recorder has consumed it all. */
    if (rx->state == LGN_PUB_IMAGE_COMPLETE && rx->resumes &&
        rx->reported_position < rx->end_position && lgn_acquire(&rx->consumed) == rx->end_position)
        rx->status_due_ns = now.ns;
    if (now.ns >= rx->status_due_ns && !rx->silent)
        on_status_timer(rx);
    return work;
}

static void watch(struct lgn_scheduled *scheduled, struct lgn_sleeper *sleeper)
{
    const struct lgn_pub_image *rx = LGN_CONTAINER_OF(scheduled, struct lgn_pub_image, scheduled);
    if (!rx->silent)
        lgn_sleeper_wake_by(sleeper, rx->status_due_ns);
    if (rx->state == LGN_PUB_IMAGE_ACTIVE)
        lgn_sleeper_wake_by(sleeper, timeout_ns_of(rx));
    if (rx->state == LGN_PUB_IMAGE_ACTIVE && !rx->rejected)
        lgn_sleeper_wake_by(sleeper, lgn_min(rx->gaps.next_due_ns, rx->catch_up.due_ns));
}

/* ---- Hand-overs between the conductor and the receiver ---- */

void lgn_pub_image_begin(struct lgn_pub_image *rx)
{
    struct lgn_receive_endpoint *endpoint = rx->endpoint;
    struct lgn_agent_context *receiver = rx->receiver;
    rx->began_ns = rx->heard_ns = rx->status_due_ns = receiver->now.ns;
    lgn_symptoms_init(&rx->symptoms, receiver->now.ns);
    if (endpoint->transports[rx->first_slot])
        lgn_connections_open(rx, endpoint->transports[rx->first_slot], &rx->source);
    lgn_scheduler_add(&receiver->scheduler, &rx->scheduled, receiver->now.ns);
    if (lgn_list_push(&endpoint->images, rx) < 0) {
        lgn_agent_report(receiver);
        end(rx, LGN_PUB_IMAGE_TIMED_OUT);
    }
}

static void turn_away(struct lgn_agent_command *command)
{
    struct lgn_pub_image *rx = LGN_CONTAINER_OF(command, struct lgn_pub_image, rejecting);
    rx->rejected = true;
    if (!rx->silent)
        on_status_timer(rx);
}

static int add_counters(struct lgn_pub_image *rx, const struct lgn_counter_owner *owner)
{
    const bool is_cubic = rx->congestion.config.kind == LGN_CONGESTION_CUBIC;
    const struct lgn_counter_row rows[] = {
        {&rx->highest_counter, LGN_TYPE_RCV_HWM, "rcv-hwm", rx->reported_position},
        {&rx->position_counter, LGN_TYPE_RCV_POSITION, "rcv-pos", rx->reported_position},
        {&rx->nak_counter, LGN_TYPE_RCV_NAKS, "rcv-naks-sent", 0},
        {is_cubic ? &rx->rtt_counter : NULL, LGN_TYPE_CONGESTION, "rcv-cc-cubic-rtt", 0},
        {is_cubic ? &rx->window_counter : NULL, LGN_TYPE_CONGESTION, "rcv-cc-cubic-wnd",
         rx->window},
    };
    return lgn_stream_counters_add(owner, rows, LGN_COUNT_OF(rows));
}

int lgn_pub_image_init(struct lgn_pub_image *rx, const struct lgn_counter_owner *owner,
                       int32_t window, bool group)
{
    const struct lgn_driver_config *config = rx->receiver->config;
    const struct lgn_endpoint_params *params = &rx->endpoint->base.params;
    const int64_t position = rx->join.position;
    const int64_t delay_ns = lgn_max(LGN_US, lgn_min(params->nak_delay_ns, 4 * LGN_SECOND));
    const struct lgn_nak_config naks = {.group = group,
                                        .delay_ns = delay_ns,
                                        .retry_ns = delay_ns * config->nak_retry_ratio,
                                        .max_backoff_ns = config->nak_group_backoff_ns,
                                        .group_size = (int32_t)config->nak_group_size,
                                        .seed =
                                            lgn_random_next(&rx->endpoint->base.conductor->random)};
    const struct lgn_congestion_config congestion = {.kind = params->congestion,
                                                     .initial_rtt_ns = config->cubic_initial_rtt_ns,
                                                     .measure_rtt = config->cubic_measure_rtt,
                                                     .tcp_friendly = config->cubic_tcp_mode};
    lgn_gaps_init(&rx->gaps, &naks, rx->setup.term_length, position);
    lgn_congestion_init(&rx->congestion, &congestion, rx->setup.mtu, window,
                        rx->receiver->conductor->now.ns);
    rx->scheduled = (struct lgn_scheduled){.step = step, .watch = watch};
    rx->consumed = rx->received = rx->reported_position = position;
    rx->window = rx->reported_window = rx->congestion.window;
    rx->response_session = rx->announced_session = LGN_NO_RESPONSE_SESSION;
    rx->end_position = INT64_MAX;
    rx->reach = rx->setup.term_length / 2;
    rx->resumes = rx->join.resumes;
    rx->stuck_position = LGN_NO_POSITION;
    lgn_catch_up_init(&rx->catch_up, rx->setup.term_length, rx->setup.mtu,
                      rx->multicast || (rx->setup.header.flags & LGN_SETUP_GROUP),
                      lgn_setup_position(&rx->setup));
    return add_counters(rx, owner);
}

int lgn_pub_image_reject(struct lgn_pub_image *rx, struct lgn_span reason)
{
    if (rx->rejection)
        return 0;
    rx->rejection = lgn_span_dup(reason);
    if (!rx->rejection)
        return lgn_fail_no_memory();
    lgn_agent_post(rx->receiver, &rx->rejecting, turn_away);
    return 0;
}

void lgn_pub_image_free(struct lgn_pub_image *rx)
{
    LGN_ASSERT(!lgn_link_is_linked(&rx->scheduled.link));
    lgn_driver_counter_free(&rx->highest_counter);
    lgn_driver_counter_free(&rx->position_counter);
    lgn_driver_counter_free(&rx->nak_counter);
    lgn_driver_counter_free(&rx->rtt_counter);
    lgn_driver_counter_free(&rx->window_counter);
    free(rx->rejection);
}
