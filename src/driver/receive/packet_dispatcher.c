#include "driver/receive/packet_dispatcher.h"

#include "driver/receive/sessions.h"
#include "driver/receive/term_rebuilder.h"

/* Datagrams that follow one another in memory and in one term, and are yet to be stored. */
struct run {
    struct lgn_transport *transport;
    struct lgn_pub_image *rx;
    const struct lgn_address *from;
    const uint8_t *bytes;
    int64_t position;
    int32_t length, span;
};

static void store(struct run *run)
{
    struct lgn_pub_image *rx = run->rx;
    if (run->length > 0)
        lgn_rebuild_store(&rx->gaps, rx->log, run->position, run->bytes, run->length, run->span,
                          lgn_pub_image_now(rx));
    run->length = 0;
}

static void finish(struct run *run)
{
    struct lgn_pub_image *rx = run->rx;
    if (rx && run->from) {
        store(run);
        rx->heard_ns = rx->symptoms.data_ns = lgn_pub_image_now(rx);
        lgn_connections_on_packet(rx, run->transport, run->from);
        lgn_pub_image_on_progress(rx);
    }
    run->rx = NULL;
    run->from = NULL;
}

static void extend(struct run *run, const struct lgn_packet *packet, int64_t position, int32_t span)
{
    const bool follows = run->length > 0 && run->length == run->span &&
                         packet->bytes == run->bytes + run->length &&
                         position == run->position + run->length &&
                         lgn_term_offset(run->rx->log->terms, position) != 0;
    if (!follows) {
        store(run);
        run->bytes = packet->bytes;
        run->position = position;
        run->span = 0;
    }
    run->from = packet->from;
    run->length += (int32_t)packet->length;
    run->span += span;
}

static void stamp(const struct lgn_pub_image *rx, struct lgn_packet *packet)
{
    const struct lgn_endpoint_params *params = &rx->endpoint->base.params;
    const int64_t epoch_ns = rx->receiver->now.epoch_ns;
    /* The pass began before the read, so the kernel's time can be the later one. */
    if (params->receive_stamp != LGN_TIMESTAMP_OFF)
        lgn_udp_stamp(packet->bytes, packet->length, params->receive_stamp,
                      lgn_max(epoch_ns, packet->received_epoch_ns));
    if (params->media_stamp != LGN_TIMESTAMP_OFF)
        lgn_udp_stamp(packet->bytes, packet->length, params->media_stamp,
                      packet->received_epoch_ns ? packet->received_epoch_ns : epoch_ns);
}

static void accept_data(struct run *run, const struct lgn_frame *first, struct lgn_packet *packet,
                        int32_t span)
{
    struct lgn_pub_image *rx = run->rx;
    const struct lgn_terms terms = rx->log->terms;
    const int64_t position = lgn_position(terms, first->term_id, first->term_offset);
    if (position + (int64_t)packet->length > rx->reported_position + rx->reach) {
        lgn_pub_image_on_over_run(rx, run->transport, position + span, packet->from);
    } else if (position + span <= rx->reported_position) {
        lgn_system_add(rx->receiver, LGN_SYS_UNDER_RUNS, 1);
        if (position >= rx->reported_position - rx->congestion.max_window)
            lgn_connections_on_packet(rx, run->transport, packet->from); /* It is merely slower. */
    } else if (lgn_pub_image_has_room(rx, position + span)) {
        stamp(rx, packet);
        extend(run, packet, position, span);
    }
}

static void on_data(struct run *run, const struct lgn_frame *first, struct lgn_packet *packet)
{
    struct lgn_receive_endpoint *endpoint = run->transport->endpoint;
    struct lgn_pub_image *rx = run->rx;
    if (!rx || rx->setup.session_id != first->session_id ||
        rx->setup.stream_id != first->stream_id) {
        finish(run);
        rx = run->rx = lgn_sessions_find(endpoint, first->stream_id, first->session_id);
    }
    const int32_t span = lgn_udp_check_data(packet->bytes, packet->length,
                                            rx ? rx->setup.term_length : LGN_TERM_LENGTH_MAX);
    if (LGN_UNLIKELY(span < 0)) {
        lgn_system_add(endpoint->base.agent, LGN_SYS_INVALID_PACKETS, 1);
    } else if (LGN_UNLIKELY(!rx)) {
        lgn_sessions_on_data(run->transport, first, packet->from);
    } else if (LGN_UNLIKELY(rx->rejected)) {
        return;
    } else if (span == 0) {
        finish(run);
        lgn_pub_image_on_heartbeat(rx, run->transport, first, packet->from);
    } else {
        packet->length = (size_t)lgn_min((int64_t)packet->length, span); /* Drops any filler. */
        accept_data(run, first, packet, span);
    }
}

static void on_setup(struct lgn_transport *transport, const struct lgn_setup_frame *setup,
                     const struct lgn_backlog *backlog, const struct lgn_address *from)
{
    struct lgn_pub_image *rx =
        lgn_sessions_find(transport->endpoint, setup->stream_id, setup->session_id);
    if (!rx) {
        lgn_sessions_on_setup(transport, setup, backlog, from);
        return;
    }
    if (rx->rejected)
        return;
    if (setup->header.type == LGN_FRAME_SETUP) {
        lgn_connections_on_packet(rx, transport, from);
        if (!transport->multicast) /* The sender may have missed our first status message. */
            rx->status_due_ns = lgn_pub_image_now(rx);
    }
    if (backlog)
        lgn_pub_image_on_backlog(rx, setup, backlog);
}

/* `setup` is NULL for a type that only Longeron might know. */
static void on_setup_datagram(struct run *run, const struct lgn_setup_frame *setup,
                              const struct lgn_packet *packet)
{
    finish(run); /* What the backlog means depends on what the image has. */
    struct lgn_setup_datagram datagram;
    const int rc = lgn_setup_datagram_decode(&datagram, packet->bytes, packet->length);
    if (rc < 0)
        lgn_system_add(run->transport->endpoint->base.agent, LGN_SYS_INVALID_PACKETS, 1);
    else if (rc > 0)
        on_setup(run->transport, &datagram.setup, &datagram.backlog, packet->from);
    else if (setup)
        on_setup(run->transport, setup, NULL, packet->from);
}

static void on_rttm(struct lgn_transport *transport, const struct lgn_rttm_frame *rttm,
                    const struct lgn_address *from)
{
    struct lgn_pub_image *rx =
        lgn_sessions_find(transport->endpoint, rttm->stream_id, rttm->session_id);
    if (rx)
        lgn_pub_image_on_rttm(rx, transport, rttm, from);
}

void lgn_packets_dispatch(struct lgn_socket *socket, struct lgn_packet *packets, int count)
{
    LGN_ASSERT_THREAD(LGN_RECEIVER_THREAD);
    struct run run = {.transport = socket->context};
    struct lgn_agent_context *receiver = run.transport->endpoint->base.agent;
    int64_t bytes = 0;
    for (int i = 0; i < count; i++) {
        union lgn_udp_frame frame;
        const int type = lgn_udp_decode(&frame, packets[i].bytes, packets[i].length);
        bytes += (int64_t)packets[i].length;
        if (LGN_LIKELY(type == LGN_FRAME_DATA || type == LGN_FRAME_PAD))
            on_data(&run, &frame.data, &packets[i]);
        else if (type == LGN_FRAME_SETUP || type == -ENOTSUP)
            on_setup_datagram(&run, type == LGN_FRAME_SETUP ? &frame.setup : NULL, &packets[i]);
        else if (type == LGN_FRAME_RTTM)
            on_rttm(run.transport, &frame.rttm, packets[i].from);
        else if (type == -EBADMSG)
            lgn_system_add(receiver, LGN_SYS_INVALID_PACKETS, 1);
    }
    finish(&run);
    if (run.transport->name.place &&
        lgn_address_equals(packets[count - 1].from, &run.transport->control))
        lgn_name_heard(&run.transport->name, receiver->now.ns);
    lgn_system_add(receiver, LGN_SYS_BYTES_RECEIVED, bytes);
}
