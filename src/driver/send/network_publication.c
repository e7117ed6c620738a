#include "driver/send/network_publication.h"

#include <stdlib.h>

#include "driver/send/backlog.h"
#include "driver/send/destinations.h"
#include "shm/sleeper.h"

#define NEVER INT64_MAX
#define HEARTBEAT_NS (100 * LGN_MS)

/* Setup frames slow down from the first to the second, since a receiver is often just starting. */
#define FIRST_SETUP_INTERVAL_NS (4 * LGN_MS)
#define SETUP_INTERVAL_NS (100 * LGN_MS)

/* A blocked sender may have lost its last datagram or the status message that would free it. Early
 * heartbeats reveal the first, and make a Longeron receiver repeat the second. */
#define FIRST_PROBE_NS (500 * LGN_US)

/* How long a receiver that asked to join has, before spies may run away from it again. */
#define JOIN_HOLD_NS (250 * LGN_MS)

#define REST_WHEN_FULL_NS (20 * LGN_US)
#define REST_AFTER_FAILURE_NS (10 * LGN_MS)

static int64_t now_of(const struct lgn_network_pub *tx)
{
    return tx->sender->now.ns;
}

static int send_burst(struct lgn_network_pub *tx, struct lgn_burst burst)
{
    struct lgn_send_endpoint *endpoint = tx->endpoint;
    if (tx->is_response)
        return lgn_is_address(&tx->peer)
                   ? lgn_send_endpoint_send(endpoint, endpoint->socket, &tx->peer, burst)
                   : -ENOTCONN;
    return endpoint->has_destinations
               ? lgn_destinations_send(endpoint, burst)
               : lgn_send_endpoint_send(endpoint, endpoint->socket,
                                        lgn_send_endpoint_target(endpoint), burst);
}

int lgn_network_pub_send_frame(struct lgn_network_pub *tx, const void *frame, size_t length)
{
    const int sent =
        send_burst(tx, (struct lgn_burst){&(struct lgn_datagram){frame, length}, 1, LGN_RUN_NONE});
    if (sent > 0)
        lgn_system_add(tx->sender, LGN_SYS_BYTES_SENT, (int64_t)length);
    return sent;
}

/* Shortens the batch to what went. */
static void send_batch(struct lgn_network_pub *tx, struct lgn_batch *batch, int32_t run_bytes)
{
    const int32_t stamp = tx->endpoint->base.params.send_stamp;
    for (int i = 0; stamp != LGN_TIMESTAMP_OFF && i < batch->count; i++)
        lgn_udp_stamp((uint8_t *)batch->datagrams[i].bytes, batch->datagrams[i].length, stamp,
                      tx->sender->now.epoch_ns);

    const struct lgn_datagram *datagrams =
        run_bytes > tx->log->mtu ? lgn_datagram_fill_apply(&tx->fill, batch, now_of(tx))
                                 : batch->datagrams;
    const int sent = send_burst(tx, (struct lgn_burst){datagrams, batch->count, run_bytes});
    if (sent < batch->count)
        tx->resume_ns = now_of(tx) + (sent < 0 ? REST_AFTER_FAILURE_NS : REST_WHEN_FULL_NS);
    lgn_batch_shorten(batch, (int)lgn_max(sent, 0));
    int64_t bytes = 0;
    for (int i = 0; i < sent; i++)
        bytes += (int64_t)datagrams[i].length;
    lgn_system_add(tx->sender, LGN_SYS_BYTES_SENT, bytes);
}

/* ---- Data ---- */

static void move_to(struct lgn_network_pub *tx, int64_t position)
{
    LGN_ASSERT_THREAD(LGN_SENDER_THREAD);
    LGN_ASSERT(position > tx->position);
    tx->position = position;
    tx->blocked = false;
    atomic_store_explicit(&tx->is_at_bad_frame, false, memory_order_relaxed);
    lgn_release(&tx->sent_position, position);
    lgn_release(tx->position_counter.value, position);
}

static void advance(struct lgn_network_pub *tx, int64_t position)
{
    move_to(tx, position);
    lgn_scheduler_promote(&tx->sender->scheduler, &tx->scheduled, now_of(tx));
    if (position - tx->reported_position >= tx->report_step) {
        tx->reported_position = position;
        lgn_agent_wake(tx->sender->conductor);
    }
}

static void note_blocked(struct lgn_network_pub *tx)
{
    const bool is_news = !tx->blocked;
    tx->blocked = true;
    if (tx->flow.live_count == 0)
        return;
    tx->sender->expects_packets = true;
    if (!is_news)
        return;
    lgn_increase(tx->blocked_counter.value, 1);
    lgn_system_add(tx->sender, LGN_SYS_SENDER_LIMITS, 1);
    tx->probe_interval_ns = FIRST_PROBE_NS;
    tx->heartbeat_due_ns = lgn_min(tx->heartbeat_due_ns, now_of(tx) + FIRST_PROBE_NS);
}

static void note_bad_frame(struct lgn_network_pub *tx)
{
    tx->resume_ns = now_of(tx) + LGN_SECOND;
    tx->is_at_bad_frame = true;
    lgn_agent_error(tx->sender,
                    "stream %d, session %d of %s is stuck at a frame that is malformed or "
                    "longer than the MTU; fix its publisher",
                    tx->log->stream_id, tx->log->session_id, tx->endpoint->base.text);
}

static int send_data(struct lgn_network_pub *tx)
{
    if (lgn_frame_length(lgn_log_frame(tx->log, tx->position)) <= 0 || tx->revoked ||
        now_of(tx) < tx->resume_ns)
        return 0;
    struct lgn_batch batch;
    lgn_batch_cut(&batch, tx->log, tx->position, tx->flow.limit);
    if (batch.count > 0)
        send_batch(tx, &batch, tx->runs.bytes);
    if (batch.count > 0) {
        advance(tx, batch.end);
        tx->data_sent_ns = now_of(tx);
        lgn_runs_on_sent(&tx->runs, batch.end, now_of(tx));
        lgn_datagram_fill_on_sent(&tx->fill, batch.end, now_of(tx));
        tx->probe_interval_ns = HEARTBEAT_NS;
        tx->heartbeat_due_ns = now_of(tx) + HEARTBEAT_NS;
    }
    if (batch.stop == LGN_BATCH_AT_LIMIT)
        note_blocked(tx);
    else if (batch.stop == LGN_BATCH_BAD_FRAME)
        note_bad_frame(tx);
    return batch.count;
}

/* Only clients write the spies' positions, so they are believed only as far as the log goes. */
static int64_t spied_position(const struct lgn_network_pub *tx)
{
    int64_t fastest = 0;
    for (size_t i = 0; i < LGN_COUNT_OF(tx->spies) && tx->spies[i]; i++) {
        const _Atomic int64_t *spy = tx->spies[i];
        fastest = lgn_max(fastest, spy ? lgn_acquire(spy) : 0);
    }
    if (fastest > tx->position)
        fastest = lgn_min(fastest, lgn_log_checked_producer_position(tx->log));
    return lgn_max(lgn_align_down(fastest, LGN_FRAME_HEADER), lgn_acquire(&tx->spied_position));
}

/* A small gain is not work, or the sender would spin beside each spy. */
static int follow_spies(struct lgn_network_pub *tx)
{
    const int64_t spied = spied_position(tx);
    if (spied <= tx->position || now_of(tx) < tx->hold_skipping_until_ns)
        return 0;
    lgn_flow_skip_to(&tx->flow, spied);
    lgn_network_pub_publish_flow(tx);
    if (spied - tx->reported_position < tx->report_step) {
        move_to(tx, spied);
        return 0;
    }
    advance(tx, spied);
    return 1;
}

static void resend(struct lgn_network_pub *tx, struct lgn_resend range, int32_t run_bytes)
{
    if (!lgn_backlog_has_frame_at(tx->log, range.position)) {
        lgn_system_add(tx->sender, LGN_SYS_INVALID_PACKETS, 1);
        return;
    }
    lgn_system_add(tx->sender, LGN_SYS_RETRANSMITS, 1);
    const int64_t end = range.position + range.length;
    struct lgn_batch batch;
    for (int64_t position = range.position; position < end; position = batch.end) {
        lgn_batch_cut(&batch, tx->log, position, end);
        if (batch.count > 0)
            send_batch(tx, &batch, run_bytes);
        if (batch.count == 0)
            return;
        lgn_system_add(tx->sender, LGN_SYS_RETRANSMITTED_BYTES, batch.bytes);
    }
}

int lgn_network_pub_resend_due(struct lgn_network_pub *tx)
{
    int count = 0;
    struct lgn_resend range;
    for (; lgn_retransmits_take_due(&tx->retransmits, tx->position, now_of(tx), &range); count++)
        resend(tx, range, LGN_RUN_NONE); /* Runs may be what was lost, and would be again. */
    return count;
}

void lgn_network_pub_on_pull(struct lgn_network_pub *tx, int64_t position, int32_t length)
{
    const int64_t most = lgn_min(lgn_longest_pull(lgn_send_endpoint_is_group(tx->endpoint)),
                                 tx->position - position);
    resend(tx, (struct lgn_resend){position, (int32_t)lgn_min(length, most)}, tx->runs.bytes);
}

/* ---- Setup frames and heartbeats ---- */

struct lgn_setup_frame lgn_network_pub_setup(const struct lgn_network_pub *tx)
{
    const struct lgn_log_buffer *log = tx->log;
    const bool wants_response = tx->response_subscription_id != LGN_NO_RESPONSE;
    const uint8_t flags = (wants_response ? LGN_SETUP_WANTS_RESPONSE : 0) |
                          (lgn_send_endpoint_is_group(tx->endpoint) ? LGN_SETUP_GROUP : 0);
    return (struct lgn_setup_frame){
        .header = lgn_udp_header_of(LGN_FRAME_SETUP, flags, sizeof(struct lgn_setup_frame)),
        .term_offset = lgn_term_offset(log->terms, tx->position),
        .session_id = log->session_id,
        .stream_id = log->stream_id,
        .initial_term_id = log->terms.initial_id,
        .term_id = lgn_term_id(log->terms, tx->position),
        .term_length = log->terms.length,
        .mtu = log->mtu,
        .ttl = tx->endpoint->multicast ? tx->endpoint->base.params.ttl : 0,
    };
}

struct lgn_backlog lgn_network_pub_backlog(const struct lgn_network_pub *tx)
{
    /* A group does not wait for a recorder that is making its image, so cleaning goes on. */
    const int64_t headroom =
        tx->flow.live_count > 0 ? lgn_align_down(lgn_acquire(&tx->headroom), LGN_FRAME_HEADER) : 0;
    const int64_t lasting = lgn_retransmits_oldest(&tx->retransmits, tx->position + headroom);
    return (struct lgn_backlog){.magic = LGN_BACKLOG_MAGIC,
                                .origin = tx->origin,
                                .oldest = lgn_network_pub_oldest(tx),
                                .start = lgn_backlog_first_frame(tx->log, lasting, tx->position),
                                .refused = LGN_NO_POSITION};
}

static void send_setup(struct lgn_network_pub *tx)
{
    const struct lgn_setup_datagram setup = {lgn_network_pub_setup(tx),
                                             lgn_network_pub_backlog(tx)};
    lgn_network_pub_send_frame(tx, &setup, sizeof setup);

    tx->owes_setup = false;
    tx->setup_sent_ns = now_of(tx);
    if (tx->flow.live_count > 0)
        tx->setup_due_ns = NEVER;
    else if (tx->setup_interval_ns < SETUP_INTERVAL_NS)
        tx->setup_due_ns = now_of(tx) + tx->setup_interval_ns;
    else
        tx->setup_due_ns = lgn_scheduled_next_due(&tx->scheduled, now_of(tx), SETUP_INTERVAL_NS);
    tx->setup_interval_ns = lgn_min(2 * tx->setup_interval_ns, SETUP_INTERVAL_NS);
}

static bool post_heartbeat(struct lgn_network_pub *tx, const struct lgn_frame *heartbeat)
{
    const struct lgn_send_endpoint *endpoint = tx->endpoint;
    if (tx->is_response || endpoint->has_destinations)
        return lgn_network_pub_send_frame(tx, heartbeat, sizeof *heartbeat) > 0;
    lgn_control_batch_add(&tx->sender->control_batch, endpoint->socket,
                          lgn_send_endpoint_target(endpoint), heartbeat, sizeof *heartbeat);
    lgn_system_add(tx->sender, LGN_SYS_BYTES_SENT, sizeof *heartbeat);
    return true;
}

static void send_heartbeat(struct lgn_network_pub *tx)
{
    uint8_t flags = LGN_FRAME_WHOLE;
    if (tx->revoked)
        flags |= LGN_FRAME_END_OF_STREAM | LGN_FRAME_REVOKED;
    else if (tx->ended && tx->signal_eos && now_of(tx) >= tx->signal_eos_ns)
        flags |= LGN_FRAME_END_OF_STREAM;
    const struct lgn_frame heartbeat = {.flags = flags,
                                        .type = LGN_FRAME_DATA,
                                        .term_offset =
                                            lgn_term_offset(tx->log->terms, tx->position),
                                        .session_id = tx->log->session_id,
                                        .stream_id = tx->log->stream_id,
                                        .term_id = lgn_term_id(tx->log->terms, tx->position)};
    if (post_heartbeat(tx, &heartbeat))
        lgn_system_add(tx->sender, LGN_SYS_HEARTBEATS_SENT, 1);

    tx->probe_interval_ns = lgn_min(2 * tx->probe_interval_ns, HEARTBEAT_NS);
    tx->heartbeat_due_ns = tx->probe_interval_ns < HEARTBEAT_NS
                               ? now_of(tx) + tx->probe_interval_ns
                               : lgn_scheduled_next_due(&tx->scheduled, now_of(tx), HEARTBEAT_NS);
    if (tx->signal_eos_ns > now_of(tx))
        tx->heartbeat_due_ns = lgn_min(tx->heartbeat_due_ns, tx->signal_eos_ns);
}

void lgn_network_pub_await_newcomer(struct lgn_network_pub *tx)
{
    if (tx->flow.live_count > 0)
        return;
    follow_spies(tx);
    tx->hold_skipping_until_ns = now_of(tx) + JOIN_HOLD_NS;
}

void lgn_network_pub_on_elicit(struct lgn_network_pub *tx)
{
    if (tx->ended)
        return;
    const int64_t soonest_ns = lgn_max(now_of(tx), tx->setup_sent_ns + FIRST_SETUP_INTERVAL_NS);
    tx->setup_due_ns = lgn_min(tx->setup_due_ns, soonest_ns);
    tx->owes_setup = true;
    tx->fill.is_understood = false; /* Another driver may have taken the port. */
    lgn_network_pub_await_newcomer(tx);
}

void lgn_network_pub_on_receiver(struct lgn_network_pub *tx, int64_t receiver_id)
{
    tx->fill.is_understood = tx->sender->config->fill_datagrams && tx->endpoint->socket->offloads &&
                             !lgn_send_endpoint_is_group(tx->endpoint) &&
                             lgn_receiver_is_longeron(receiver_id);
    /* In a group, it may be another receiver that asked. */
    if (!tx->owes_setup || !lgn_send_endpoint_is_group(tx->endpoint))
        tx->setup_due_ns = NEVER;
    tx->has_been_heard = true;
    tx->hold_skipping_until_ns = 0;
}

/* A stock archive that replicates misses its SYNC signal if the end follows the data at once. So
 * only Longeron hears of it before the next ordinary heartbeat. Others get the early ones, which
 * reveal a lost tail, without the flag. */
static void note_end(struct lgn_network_pub *tx)
{
    tx->ended = true;
    if (!lgn_flow_all_live(&tx->flow, lgn_receiver_is_longeron))
        tx->signal_eos_ns = lgn_max(tx->heartbeat_due_ns, tx->data_sent_ns + HEARTBEAT_NS);
    tx->has_been_heard |= tx->expects_recorder; /* Only heartbeats can tell it of the stream now. */
    tx->setup_due_ns = NEVER;
    tx->heartbeat_due_ns = now_of(tx);
    tx->probe_interval_ns = HEARTBEAT_NS / 8;
}

/* ---- The duty cycle ---- */

void lgn_network_pub_publish_flow(struct lgn_network_pub *tx)
{
    LGN_ASSERT_THREAD(LGN_SENDER_THREAD);
    lgn_release(tx->limit_counter.value, tx->flow.limit);
    if (tx->receiver_counter.value)
        lgn_release(tx->receiver_counter.value, tx->flow.tracked_count);
    const bool has_receivers = tx->flow.live_count > 0;
    const bool is_connected = lgn_flow_is_connected(&tx->flow);
    if (has_receivers == tx->has_receivers && is_connected == tx->is_connected)
        return;
    tx->has_receivers = has_receivers;
    tx->is_connected = is_connected;
    lgn_agent_wake(tx->sender->conductor);
}

/* Timers are not work, so an idle publication lets its thread go straight back to sleep. */
static int step(struct lgn_scheduled *scheduled, struct lgn_time now)
{
    struct lgn_network_pub *tx = LGN_CONTAINER_OF(scheduled, struct lgn_network_pub, scheduled);
    const int64_t now_ns = now.ns;
    if (now_ns >= tx->flow.next_expiry_ns && lgn_agent_may_time_out(tx->sender)) {
        lgn_flow_expire(&tx->flow, now_ns);
        lgn_network_pub_publish_flow(tx);
    }
    int work = now_ns >= tx->retransmits.next_due_ns ? lgn_network_pub_resend_due(tx) : 0;
    if (tx->flow.live_count == 0)
        work += follow_spies(tx);
    if (now_ns >= tx->setup_due_ns)
        send_setup(tx);
    work += send_data(tx);

    tx->revoked |= atomic_load_explicit(&tx->is_cut_off, memory_order_relaxed);
    if (!tx->ended && (tx->position >= tx->end_position || tx->revoked))
        note_end(tx);
    if (tx->has_been_heard && now_ns >= tx->heartbeat_due_ns)
        send_heartbeat(tx);
    return work;
}

static void watch(struct lgn_scheduled *scheduled, struct lgn_sleeper *sleeper)
{
    struct lgn_network_pub *tx = LGN_CONTAINER_OF(scheduled, struct lgn_network_pub, scheduled);
    const struct lgn_agent_context *sender = tx->sender;
    if (tx->resume_ns > sender->now.ns)
        lgn_sleeper_wake_by(sleeper, tx->resume_ns);
    else if (!tx->blocked && tx->flow.live_count > 0)
        lgn_sleeper_watch(sleeper, lgn_log_topic(sender->doorbell, tx->id));
    if (tx->hold_skipping_until_ns > sender->now.ns)
        lgn_sleeper_wake_by(sleeper, tx->hold_skipping_until_ns);
    if (tx->has_been_heard)
        lgn_sleeper_wake_by(sleeper, tx->heartbeat_due_ns);
    lgn_sleeper_wake_by(sleeper, lgn_max(tx->flow.next_expiry_ns, sender->grace_until_ns));
    lgn_sleeper_wake_by(sleeper, lgn_min(tx->setup_due_ns, tx->retransmits.next_due_ns));
}

/* ---- Hand-overs between the conductor and the sender ---- */

static int64_t key_of(const struct lgn_network_pub *tx)
{
    return lgn_map_key(tx->log->stream_id, tx->log->session_id);
}

static void begin(struct lgn_agent_command *command)
{
    struct lgn_network_pub *tx = LGN_CONTAINER_OF(command, struct lgn_network_pub, starting);
    struct lgn_agent_context *sender = tx->sender;
    tx->setup_sent_ns = sender->now.ns - SETUP_INTERVAL_NS;
    tx->setup_due_ns = tx->is_response ? NEVER : sender->now.ns;
    tx->heartbeat_due_ns = sender->now.ns + HEARTBEAT_NS;
    lgn_scheduler_add(&sender->scheduler, &tx->scheduled, sender->now.ns);
    if (lgn_map_put(&tx->endpoint->publications, key_of(tx), tx) < 0)
        lgn_agent_report(sender);
}

static void learn_end(struct lgn_agent_command *command)
{
    struct lgn_network_pub *tx = LGN_CONTAINER_OF(command, struct lgn_network_pub, finishing);
    tx->end_position = tx->final_position;
    tx->revoked |= tx->final_revoked;
    lgn_scheduler_promote(&tx->sender->scheduler, &tx->scheduled, now_of(tx));
}

static void halt(struct lgn_agent_command *command)
{
    struct lgn_network_pub *tx = LGN_CONTAINER_OF(command, struct lgn_network_pub, stopping);
    lgn_map_remove(&tx->endpoint->publications, key_of(tx));
    lgn_scheduler_remove(&tx->sender->scheduler, &tx->scheduled);
    lgn_agent_post(tx->sender->conductor, command, tx->on_stopped);
}

static int add_counters(struct lgn_network_pub *tx, const struct lgn_counter_owner *owner)
{
    const enum lgn_flow_strategy strategy = tx->flow.config.strategy;
    const bool tracks_receivers = strategy == LGN_FLOW_MIN || strategy == LGN_FLOW_TAGGED;
    const struct lgn_counter_row rows[] = {
        {&tx->position_counter, LGN_TYPE_SND_POSITION, "snd-pos", tx->position},
        {&tx->limit_counter, LGN_TYPE_SND_LIMIT, "snd-lmt", tx->position},
        {&tx->blocked_counter, LGN_TYPE_SND_BACK_PRESSURE, "snd-bpe", 0},
        {&tx->nak_counter, LGN_TYPE_SND_NAKS, "snd-naks-received", 0},
        {tracks_receivers ? &tx->receiver_counter : NULL, LGN_TYPE_FLOW_RECEIVERS, "fc-receivers",
         0},
    };
    return lgn_stream_counters_add(owner, rows, LGN_COUNT_OF(rows));
}

int lgn_network_pub_init(struct lgn_network_pub *tx, const struct lgn_flow_config *flow,
                         int32_t max_resend, const struct lgn_counter_owner *owner,
                         int64_t position)
{
    tx->scheduled = (struct lgn_scheduled){.step = step, .watch = watch};
    tx->sent_position = tx->position = tx->reported_position = position;
    tx->end_position = INT64_MAX;
    tx->setup_interval_ns = FIRST_SETUP_INTERVAL_NS;
    tx->probe_interval_ns = HEARTBEAT_NS;
    lgn_flow_init(&tx->flow, flow, position);
    lgn_runs_init(&tx->runs, tx->log->mtu, LGN_RUN_MAX);

    const struct lgn_retransmit_config config = {
        .group = lgn_send_endpoint_is_group(tx->endpoint),
        .delay_ns = tx->sender->config->retransmit_delay_ns,
        .linger_ns = tx->sender->config->retransmit_linger_ns,
        .max_resend = max_resend,
        .multiple = flow->retransmit_multiple,
        .term_length = tx->log->terms.length,
    };
    const int rc = lgn_retransmits_init(&tx->retransmits, &config);
    return rc < 0 ? rc : add_counters(tx, owner);
}

void lgn_network_pub_start(struct lgn_network_pub *tx)
{
    lgn_agent_post(tx->sender, &tx->starting, begin);
}

void lgn_network_pub_finish(struct lgn_network_pub *tx, int64_t position, bool revoked)
{
    tx->final_position = position;
    tx->final_revoked = revoked;
    lgn_agent_post(tx->sender, &tx->finishing, learn_end);
}

void lgn_network_pub_stop(struct lgn_network_pub *tx)
{
    lgn_agent_post(tx->sender, &tx->stopping, halt);
}

void lgn_network_pub_free(struct lgn_network_pub *tx)
{
    LGN_ASSERT(!lgn_link_is_linked(&tx->scheduled.link));
    lgn_driver_counter_free(&tx->position_counter);
    lgn_driver_counter_free(&tx->limit_counter);
    lgn_driver_counter_free(&tx->blocked_counter);
    lgn_driver_counter_free(&tx->nak_counter);
    lgn_driver_counter_free(&tx->receiver_counter);
    lgn_retransmits_free(&tx->retransmits);
    lgn_flow_free(&tx->flow);
    free(tx->recorders);
    lgn_datagram_fill_free(&tx->fill);
}
