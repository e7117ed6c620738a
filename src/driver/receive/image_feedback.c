#include "driver/receive/image_feedback.h"

#define CONNECTION_TIMEOUT_NS (5 * LGN_SECOND)

/* ---- Connections ---- */

static bool is_active(const struct lgn_pub_image *rx, const struct lgn_connection *connection)
{
    return lgn_is_address(&connection->reply_to) &&
           lgn_pub_image_now(rx) - connection->active_ns < CONNECTION_TIMEOUT_NS;
}

void lgn_connections_publish_count(const struct lgn_pub_image *rx)
{
    int32_t count = 0;
    for (int slot = 0; slot < rx->endpoint->slot_limit; slot++)
        count +=
            rx->connections[slot].has_fed && lgn_pub_image_now(rx) - rx->connections[slot].fed_ns <
                                                 rx->receiver->config->image_liveness_ns;
    if (count != atomic_load_explicit(&rx->log->meta->active_transport_count, memory_order_relaxed))
        atomic_store(&rx->log->meta->active_transport_count, count);
}

void lgn_connections_open(struct lgn_pub_image *rx, const struct lgn_transport *transport,
                          const struct lgn_address *from)
{
    struct lgn_connection *connection = &rx->connections[transport->slot];
    if (!is_active(rx, connection)) {
        connection->reply_to = *lgn_transport_reply_to(transport, from);
        rx->status_due_ns = lgn_pub_image_now(rx); /* That sender is waiting to hear from us. */
    }
    connection->active_ns = lgn_pub_image_now(rx);
}

void lgn_connections_on_packet(struct lgn_pub_image *rx, const struct lgn_transport *transport,
                               const struct lgn_address *from)
{
    struct lgn_connection *connection = &rx->connections[transport->slot];
    lgn_connections_open(rx, transport, from);
    connection->fed_ns = rx->symptoms.packet_ns = lgn_pub_image_now(rx);
    if (!connection->has_fed) {
        connection->has_fed = true;
        lgn_connections_publish_count(rx);
    }
}

void lgn_connections_on_transport_added(struct lgn_pub_image *rx,
                                        const struct lgn_transport *transport)
{
    if (lgn_is_address(&transport->control) && rx->state == LGN_PUB_IMAGE_ACTIVE)
        lgn_connections_open(rx, transport, &transport->control);
}

void lgn_connections_on_transport_removed(struct lgn_pub_image *rx, int slot)
{
    rx->connections[slot] = (struct lgn_connection){0};
    lgn_connections_publish_count(rx);
}

int64_t lgn_connections_end_position(const struct lgn_pub_image *rx)
{
    int64_t position = 0;
    for (int slot = 0; slot < rx->endpoint->slot_limit; slot++) {
        const struct lgn_connection *connection = &rx->connections[slot];
        if (rx->endpoint->transports[slot])
            position =
                lgn_max(position, connection->has_ended ? connection->end_position : INT64_MAX);
    }
    return position;
}

bool lgn_connections_have_overflowed(const struct lgn_pub_image *rx)
{
    for (int slot = 0; slot < rx->endpoint->slot_limit; slot++)
        if (rx->connections[slot].has_fed &&
            lgn_transport_has_overflowed(rx->endpoint->transports[slot]))
            return true;
    return false;
}

void lgn_connections_stop_coalescing(const struct lgn_pub_image *rx)
{
    for (int slot = 0; slot < rx->endpoint->slot_limit; slot++)
        if (rx->connections[slot].has_fed)
            lgn_transport_stop_coalescing(rx->endpoint->transports[slot]);
}

/* ---- Control frames ---- */

/* Returns the number of datagrams that went, over all connections. */
static int send_back(struct lgn_pub_image *rx, const struct lgn_datagram *datagrams, int count)
{
    int sent = 0;
    for (int slot = 0; slot < rx->endpoint->slot_limit; slot++) {
        struct lgn_transport *transport = rx->endpoint->transports[slot];
        if (transport && is_active(rx, &rx->connections[slot]))
            sent +=
                lgn_transport_send(transport, &rx->connections[slot].reply_to, datagrams, count);
    }
    return sent;
}

static int send_frame(struct lgn_pub_image *rx, const void *frame)
{
    return send_back(rx, &(struct lgn_datagram){frame, (size_t)lgn_get_i32(frame)}, 1);
}

static enum lgn_recorder_mark mark_of(const struct lgn_pub_image *rx)
{
    if (!rx->resumes)
        return LGN_MARK_NONE;
    if (rx->is_recorder_retired)
        return LGN_MARK_RETIRED;
    return rx->state == LGN_PUB_IMAGE_COMPLETE ? LGN_MARK_FINISHED : LGN_MARK_RECORDER;
}

void lgn_feedback_send_status(struct lgn_pub_image *rx)
{
    const uint8_t flags = rx->state == LGN_PUB_IMAGE_ACTIVE ? 0 : LGN_STATUS_END_OF_STREAM;
    struct lgn_status_frame status =
        lgn_status_from(rx->endpoint, rx->setup.stream_id, rx->setup.session_id, flags);
    rx->reported_position = lgn_acquire(&rx->consumed);
    LGN_ASSERT(rx->reported_position <= lgn_gaps_contiguous(&rx->gaps));
    rx->reported_window = rx->congestion.window;
    status.term_id = lgn_term_id(rx->log->terms, rx->reported_position);
    status.term_offset = lgn_term_offset(rx->log->terms, rx->reported_position);
    status.window = rx->reported_window;
    uint8_t bytes[LGN_MARKED_FRAME_MAX];
    const size_t length = lgn_udp_mark(bytes, &status, mark_of(rx));
    static_assert(sizeof bytes <= LGN_CONTROL_FRAME_MAX, "a status message fits the batch");
    for (int slot = 0; slot < rx->endpoint->slot_limit; slot++) {
        const struct lgn_transport *transport = rx->endpoint->transports[slot];
        if (!transport || !is_active(rx, &rx->connections[slot]))
            continue;
        lgn_control_batch_add(&rx->receiver->control_batch, transport->socket,
                              &rx->connections[slot].reply_to, bytes, length);
        lgn_system_add(rx->receiver, LGN_SYS_STATUS_SENT, 1);
    }
}

void lgn_feedback_send_rejection(struct lgn_pub_image *rx)
{
    lgn_control_batch_flush(
        &rx->receiver->control_batch); /* A later status message would undo it. */
    const int64_t group_tag = rx->endpoint->base.params.group_tag;
    const bool has_tag = group_tag != LGN_NO_GROUP_TAG;
    const size_t length = strlen(rx->rejection);
    struct lgn_error_frame error = {
        .header = lgn_udp_header_of(LGN_FRAME_ERROR, has_tag ? LGN_ERROR_HAS_GROUP_TAG : 0,
                                    offsetof(struct lgn_error_frame, text) + length),
        .session_id = rx->setup.session_id,
        .stream_id = rx->setup.stream_id,
        .receiver_id = rx->endpoint->receiver_id,
        .group_tag = has_tag ? group_tag : 0,
        .code = LGN_DRIVER_IMAGE_REJECTED,
        .text_length = (int32_t)length,
    };
    memcpy(error.text, rx->rejection, length);
    lgn_system_add(rx->receiver, LGN_SYS_ERROR_FRAMES_SENT, send_frame(rx, &error));
}

void lgn_feedback_send_response_setup(struct lgn_pub_image *rx)
{
    rx->announced_session = lgn_acquire(&rx->response_session);
    if (rx->announced_session == LGN_NO_RESPONSE_SESSION)
        return;
    const struct lgn_response_setup_frame setup = {
        .header = lgn_udp_header_of(LGN_FRAME_RESPONSE_SETUP, 0, sizeof setup),
        .session_id = rx->setup.session_id,
        .stream_id = rx->setup.stream_id,
        .response_session_id = (int32_t)rx->announced_session,
    };
    send_frame(rx, &setup);
}

void lgn_feedback_send_rtt_probe(struct lgn_pub_image *rx)
{
    const struct lgn_rttm_frame probe =
        lgn_rtt_probe_from(rx->endpoint, rx->setup.stream_id, rx->setup.session_id);
    send_frame(rx, &probe);
}

static struct lgn_nak_frame nak_of(const struct lgn_pub_image *rx, int64_t position, int32_t length)
{
    return (struct lgn_nak_frame){
        .header = lgn_udp_header_of(LGN_FRAME_NAK, 0, sizeof(struct lgn_nak_frame)),
        .session_id = rx->setup.session_id,
        .stream_id = rx->setup.stream_id,
        .term_id = lgn_term_id(rx->log->terms, position),
        .term_offset = lgn_term_offset(rx->log->terms, position),
        .length = length,
    };
}

void lgn_feedback_send_naks(struct lgn_pub_image *rx, const struct lgn_missing *missing, int count)
{
    struct lgn_nak_frame naks[LGN_NAK_BATCH];
    struct lgn_datagram datagrams[LGN_NAK_BATCH];
    for (int i = 0; i < count; i++) {
        naks[i] = nak_of(rx, missing[i].position, missing[i].length);
        datagrams[i] = (struct lgn_datagram){&naks[i], sizeof naks[i]};
    }
    const int sent = count > 0 ? send_back(rx, datagrams, count) : 0;
    lgn_increase(rx->nak_counter.value, sent);
    lgn_system_add(rx->receiver, LGN_SYS_NAKS_SENT, sent);
}

void lgn_feedback_send_pull(struct lgn_pub_image *rx, struct lgn_missing range)
{
    /* A repeat is an ordinary NAK, which is answered in plain datagrams. */
    const struct lgn_nak_frame nak = nak_of(rx, range.position, range.length);
    uint8_t bytes[LGN_MARKED_FRAME_MAX];
    const size_t length =
        lgn_udp_mark(bytes, &nak, range.is_new ? LGN_MARK_RECORDER : LGN_MARK_NONE);
    const int sent = send_back(rx, &(struct lgn_datagram){bytes, length}, 1);
    lgn_increase(rx->nak_counter.value, sent);
    lgn_system_add(rx->receiver, LGN_SYS_NAKS_SENT, sent);
}

/* An empty NAK asks for nothing, but makes a Longeron sender shorten its runs. */
void lgn_feedback_send_loss_hint(struct lgn_pub_image *rx, int64_t position)
{
    const struct lgn_nak_frame hint = nak_of(rx, position, 0);
    send_frame(rx, &hint);
}
