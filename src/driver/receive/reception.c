#include "driver/receive/reception.h"

#include <stdlib.h>

#include "driver/receive/paths.h"
#include "driver/receive/rebuild.h"
#include "driver/receive/sessions.h"
#include "shm/sleeper.h"

/* Ordinary heartbeats come 100 ms after data. A sooner one is from a sender that is blocked. */
#define PROBE_WITHIN_NS (40 * LGN_MS)

/* A stock archive that replicates misses its SYNC signal if the end follows the data sooner. */
#define STOCK_END_PAUSE_NS (80 * LGN_MS)

/* An abandoned image's socket may close before its timer can repeat anything. */
enum { FAREWELL_COPIES = 4 };

static void check_symptoms(struct lgn_reception *rx)
{
    const int64_t now_ns = lgn_reception_now(rx);
    const int64_t gap = rx->gaps.count > 0 ? lgn_gaps_contiguous(&rx->gaps) : LGN_NO_GAP;
    const bool has_flowed = rx->heard_ns != rx->began_ns;
    if (lgn_symptoms_step(&rx->symptoms, gap, rx->gaps.config.group && has_flowed, now_ns))
        lgn_paths_send_rtt_probe(rx);
    if (lgn_symptoms_is_stuck(&rx->symptoms, now_ns))
        lgn_paths_stop_coalescing(rx);
    rx->faults = lgn_symptoms_faults(&rx->symptoms, now_ns) |
                 (rx->reservation->is_short ? LGN_FAULT_NO_MEMORY : 0);
}

static void on_status_timer(struct lgn_reception *rx)
{
    rx->status_due_ns = lgn_scheduled_next_due(&rx->scheduled, lgn_reception_now(rx),
                                               rx->driver->config.status_period_ns);
    lgn_paths_publish_count(rx);
    if (rx->rejected) {
        lgn_paths_send_rejection(rx);
        return;
    }
    lgn_paths_send_status(rx);
    lgn_paths_send_response_setup(rx);
    if (rx->state == LGN_RECEPTION_ACTIVE)
        check_symptoms(rx);
}

static bool has_news(const struct lgn_reception *rx)
{
    const int64_t consumed = lgn_acquire(&rx->consumed);
    const int64_t gain = consumed - rx->reported_position;
    /* With a window of a few datagrams, the sender can be stuck before a whole step is consumed. */
    const bool is_shut = consumed == rx->gaps.highest && gain + rx->setup.mtu > rx->reported_window;
    return gain >= rx->reported_window / 4 || (gain > 0 && is_shut) ||
           rx->congestion.window != rx->reported_window;
}

/* ---- Loss and congestion ---- */

static void report_loss(struct lgn_reception *rx, int32_t length)
{
    const int64_t epoch_ms = lgn_epoch_ms(rx->driver->receiver.now);
    lgn_congestion_on_loss(&rx->congestion, lgn_reception_now(rx));
    if (lgn_paths_have_overflowed(rx))
        rx->symptoms.overflow_ns = lgn_reception_now(rx);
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
    rx->loss = lgn_loss_report_add(&rx->driver->losses, &entry);
}

static int pursue_gaps(struct lgn_reception *rx)
{
    const int64_t now_ns = lgn_reception_now(rx);
    struct lgn_missing missing[LGN_NAK_BATCH];
    const int count = lgn_gaps_take_due(&rx->gaps, now_ns, missing, LGN_NAK_BATCH);
    for (int i = 0; i < count; i++)
        if (missing[i].is_new)
            report_loss(rx, missing[i].length);
    if (rx->reliable) {
        lgn_paths_send_naks(rx, missing, count);
        return count;
    }
    for (int i = 0; i < count; i++) {
        lgn_rebuild_pad(&rx->gaps, rx->log, missing[i].position, missing[i].length, now_ns);
        /* An empty NAK asks for nothing, but makes a Longeron sender shorten its runs. */
        if (missing[i].length > rx->setup.mtu)
            lgn_paths_send_loss_hint(rx, missing[i].position);
    }
    lgn_tally(rx->driver, LGN_SYS_GAP_FILLS, count);
    lgn_reception_on_progress(rx);
    return count;
}

static void steer_window(struct lgn_reception *rx)
{
    lgn_congestion_update(&rx->congestion, lgn_reception_now(rx));
    if (lgn_congestion_take_probe(&rx->congestion, lgn_reception_now(rx)))
        lgn_paths_send_rtt_probe(rx);
    atomic_store_explicit(&rx->window, rx->congestion.window, memory_order_relaxed);
    lgn_release(rx->window_gauge.value, rx->congestion.window);
    lgn_release(rx->rtt_gauge.value, rx->congestion.rtt_ns);
}

void lgn_reception_on_rttm(struct lgn_reception *rx, struct lgn_transport *transport,
                           const struct lgn_rttm_frame *rttm, const struct lgn_address *from)
{
    const int64_t now_ns = lgn_reception_now(rx);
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

void lgn_reception_on_progress(struct lgn_reception *rx)
{
    struct lgn_station *receiver = &rx->driver->receiver;
    const int64_t contiguous = lgn_gaps_contiguous(&rx->gaps);
    lgn_release(rx->highest_gauge.value, rx->gaps.highest);
    lgn_release(rx->position_gauge.value, contiguous);
    lgn_release(&rx->received, contiguous);
    lgn_doorbell_ring(receiver->doorbell, lgn_log_topic(receiver->doorbell, rx->id));
    lgn_scheduler_promote(&receiver->scheduler, &rx->scheduled, receiver->now.ns);
    if (contiguous - lgn_acquire(&rx->consumed) >= lgn_reception_report_step(rx))
        lgn_station_ring(&rx->driver->conductor);
}

static void end(struct lgn_reception *rx, enum lgn_reception_state state)
{
    rx->state = state;
    rx->silent = state == LGN_RECEPTION_TIMED_OUT;
    if (!rx->silent)
        on_status_timer(rx);
}

void lgn_reception_abandon(struct lgn_reception *rx)
{
    if (rx->state != LGN_RECEPTION_ACTIVE)
        return;
    end(rx, LGN_RECEPTION_ABANDONED);
    for (int i = 1; i < FAREWELL_COPIES; i++)
        on_status_timer(rx);
}

static void note_end_of_stream(struct lgn_reception *rx, bool revoked)
{
    const int64_t position = lgn_paths_end_position(rx);
    if (position == INT64_MAX)
        return;
    if (revoked) {
        rx->revoked = true;
        atomic_store(&rx->log->meta->revoked, 1);
        lgn_tally(rx->driver, LGN_SYS_IMAGES_REVOKED, 1);
    }
    rx->end_position = position;
    lgn_release(&rx->log->meta->end_of_stream_position, position);
    lgn_reception_on_progress(rx);
    if (revoked)
        end(rx, LGN_RECEPTION_COMPLETE);
}

void lgn_reception_on_heartbeat(struct lgn_reception *rx, struct lgn_transport *transport,
                                const struct lgn_frame *heartbeat, const struct lgn_address *from)
{
    const struct lgn_terms terms = rx->log->terms;
    const int64_t now_ns = lgn_reception_now(rx);
    const int64_t position = lgn_position(terms, heartbeat->term_id, heartbeat->term_offset);
    lgn_tally(rx->driver, LGN_SYS_HEARTBEATS_RECEIVED, 1);
    /* Padding can have carried `highest` beyond the usual bound. */
    if (position > lgn_max(rx->reported_position + terms.length / 2, rx->gaps.highest)) {
        lgn_tally(rx->driver, LGN_SYS_OVER_RUNS, 1);
        return;
    }
    if (position < lgn_max(0, rx->reported_position - terms.length)) {
        lgn_tally(rx->driver, LGN_SYS_UNDER_RUNS, 1);
        return;
    }

    lgn_paths_on_packet(rx, transport, from);
    if (now_ns - rx->heard_ns < PROBE_WITHIN_NS)
        lgn_paths_send_status(rx);
    rx->heard_ns = now_ns;
    if (!lgn_reception_has_room(rx, position))
        return;
    if (position > rx->gaps.highest) {
        lgn_gaps_on_heartbeat(&rx->gaps, position, now_ns);
        lgn_reception_on_progress(rx);
    }
    const bool is_too_soon = rx->has_stock_reader && !(heartbeat->flags & LGN_FRAME_REVOKED) &&
                             now_ns - rx->symptoms.data_ns < STOCK_END_PAUSE_NS;
    if ((heartbeat->flags & LGN_FRAME_END_OF_STREAM) && !is_too_soon) {
        rx->paths[transport->slot].has_ended = true;
        rx->paths[transport->slot].end_position = position;
        note_end_of_stream(rx, (heartbeat->flags & LGN_FRAME_REVOKED) != 0);
    }
}

/* ---- The duty cycle ---- */

static int64_t timeout_ns_of(const struct lgn_reception *rx)
{
    return lgn_max(lgn_add_saturating(rx->heard_ns, rx->driver->config.image_liveness_ns),
                   rx->driver->receiver.grace_until_ns);
}

static int when_active(struct lgn_reception *rx)
{
    if (lgn_reception_now(rx) >= timeout_ns_of(rx)) {
        end(rx, LGN_RECEPTION_TIMED_OUT);
        return 1;
    }
    if (rx->rejected)
        return 0;
    if (rx->gaps.count == 0 && rx->gaps.highest >= rx->end_position) {
        end(rx, LGN_RECEPTION_COMPLETE);
        return 1;
    }
    int work = lgn_reception_now(rx) >= rx->gaps.next_due_ns ? pursue_gaps(rx) : 0;
    if (rx->congestion.config.kind == LGN_CONGESTION_CUBIC)
        steer_window(rx);
    if (has_news(rx)) {
        lgn_paths_send_status(rx);
        work++;
    }
    if (lgn_acquire(&rx->response_session) != rx->announced_session)
        lgn_paths_send_response_setup(rx);
    return work;
}

static int step(struct lgn_scheduled *scheduled, struct lgn_time now)
{
    struct lgn_reception *rx = LGN_CONTAINER_OF(scheduled, struct lgn_reception, scheduled);
    const int work = rx->state == LGN_RECEPTION_ACTIVE ? when_active(rx) : 0;
    if (now.ns >= rx->status_due_ns && !rx->silent)
        on_status_timer(rx);
    return work;
}

static void watch(struct lgn_scheduled *scheduled, struct lgn_sleeper *sleeper)
{
    const struct lgn_reception *rx = LGN_CONTAINER_OF(scheduled, struct lgn_reception, scheduled);
    if (!rx->silent)
        lgn_sleeper_wake_by(sleeper, rx->status_due_ns);
    if (rx->state == LGN_RECEPTION_ACTIVE)
        lgn_sleeper_wake_by(sleeper, timeout_ns_of(rx));
    if (rx->state == LGN_RECEPTION_ACTIVE && !rx->rejected)
        lgn_sleeper_wake_by(sleeper, rx->gaps.next_due_ns);
}

/* ---- Hand-overs between the conductor and the receiver ---- */

static void begin(struct lgn_errand *errand)
{
    struct lgn_reception *rx = LGN_CONTAINER_OF(errand, struct lgn_reception, starting);
    struct lgn_receive_endpoint *endpoint = rx->endpoint;
    struct lgn_station *receiver = &rx->driver->receiver;
    rx->began_ns = rx->heard_ns = rx->status_due_ns = receiver->now.ns;
    lgn_symptoms_init(&rx->symptoms, receiver->now.ns);
    if (endpoint->transports[rx->first_slot])
        lgn_paths_open(rx, endpoint->transports[rx->first_slot], &rx->source);
    lgn_sessions_on_accepted(rx);
    lgn_scheduler_add(&receiver->scheduler, &rx->scheduled, receiver->now.ns);
    if (lgn_list_push(&endpoint->receptions, rx) < 0) {
        lgn_driver_report(rx->driver, receiver);
        end(rx, LGN_RECEPTION_TIMED_OUT);
    }
}

static void decline(struct lgn_errand *errand)
{
    struct lgn_reception *rx = LGN_CONTAINER_OF(errand, struct lgn_reception, stopping);
    lgn_sessions_on_refused(rx);
    lgn_station_post(&rx->driver->conductor, errand, rx->on_stopped);
}

static void turn_away(struct lgn_errand *errand)
{
    struct lgn_reception *rx = LGN_CONTAINER_OF(errand, struct lgn_reception, rejecting);
    rx->rejected = true;
    if (!rx->silent)
        on_status_timer(rx);
}

static void halt(struct lgn_errand *errand)
{
    struct lgn_reception *rx = LGN_CONTAINER_OF(errand, struct lgn_reception, stopping);
    lgn_sessions_on_retired(rx);
    lgn_list_remove(&rx->endpoint->receptions, rx);
    lgn_scheduler_remove(&rx->driver->receiver.scheduler, &rx->scheduled);
    lgn_station_post(&rx->driver->conductor, errand, rx->on_stopped);
}

static int add_gauges(struct lgn_reception *rx, const struct lgn_gauge_owner *owner)
{
    const bool is_cubic = rx->congestion.config.kind == LGN_CONGESTION_CUBIC;
    const struct lgn_gauge_row rows[] = {
        {&rx->highest_gauge, LGN_TYPE_RCV_HWM, "rcv-hwm", rx->reported_position},
        {&rx->position_gauge, LGN_TYPE_RCV_POSITION, "rcv-pos", rx->reported_position},
        {&rx->nak_gauge, LGN_TYPE_RCV_NAKS, "rcv-naks-sent", 0},
        {is_cubic ? &rx->rtt_gauge : NULL, LGN_TYPE_CONGESTION, "rcv-cc-cubic-rtt", 0},
        {is_cubic ? &rx->window_gauge : NULL, LGN_TYPE_CONGESTION, "rcv-cc-cubic-wnd", rx->window},
    };
    return lgn_gauges_add_stream(rx->driver, owner, rows, LGN_COUNT_OF(rows));
}

int lgn_reception_init(struct lgn_reception *rx, const struct lgn_gauge_owner *owner,
                       int32_t window, bool group)
{
    const struct lgn_driver_config *config = &rx->driver->config;
    const struct lgn_endpoint_params *params = &rx->endpoint->base.params;
    const int64_t position = lgn_position(rx->log->terms, rx->setup.term_id, rx->setup.term_offset);
    const int64_t delay_ns = lgn_max(LGN_US, lgn_min(params->nak_delay_ns, 4 * LGN_SECOND));
    const struct lgn_nak_config naks = {.group = group,
                                        .delay_ns = delay_ns,
                                        .retry_ns = delay_ns * config->nak_retry_ratio,
                                        .max_backoff_ns = config->nak_group_backoff_ns,
                                        .group_size = (int32_t)config->nak_group_size,
                                        .seed = lgn_random_next(&rx->driver->random)};
    const struct lgn_congestion_config congestion = {.kind = params->congestion,
                                                     .initial_rtt_ns = config->cubic_initial_rtt_ns,
                                                     .measure_rtt = config->cubic_measure_rtt,
                                                     .tcp_friendly = config->cubic_tcp_mode};
    lgn_gaps_init(&rx->gaps, &naks, rx->setup.term_length, position);
    lgn_congestion_init(&rx->congestion, &congestion, rx->setup.mtu, window,
                        rx->driver->conductor.now.ns);
    rx->scheduled = (struct lgn_scheduled){.step = step, .watch = watch};
    rx->consumed = rx->received = rx->reported_position = position;
    rx->window = rx->reported_window = rx->congestion.window;
    rx->response_session = rx->announced_session = LGN_NO_RESPONSE_SESSION;
    rx->end_position = INT64_MAX;
    return add_gauges(rx, owner);
}

void lgn_reception_start(struct lgn_reception *rx)
{
    lgn_station_post(&rx->driver->receiver, &rx->starting, begin);
}

void lgn_reception_refuse(struct lgn_reception *rx)
{
    lgn_station_post(&rx->driver->receiver, &rx->stopping, decline);
}

int lgn_reception_reject(struct lgn_reception *rx, struct lgn_span reason)
{
    if (rx->rejection)
        return 0;
    rx->rejection = lgn_span_dup(reason);
    if (!rx->rejection)
        return lgn_fail_no_memory();
    lgn_station_post(&rx->driver->receiver, &rx->rejecting, turn_away);
    return 0;
}

void lgn_reception_stop(struct lgn_reception *rx)
{
    lgn_station_post(&rx->driver->receiver, &rx->stopping, halt);
}

void lgn_reception_free(struct lgn_reception *rx)
{
    struct lgn_gauge *const gauges[] = {&rx->highest_gauge, &rx->position_gauge, &rx->nak_gauge,
                                        &rx->rtt_gauge, &rx->window_gauge};
    for (size_t i = 0; i < LGN_COUNT_OF(gauges); i++)
        lgn_gauge_free(rx->driver, gauges[i]);
    free(rx->rejection);
}
