#include "driver/receive/paths.h"

#define PATH_TIMEOUT_NS (5 * LGN_SECOND)

static bool is_active(const struct lgn_reception *rx, const struct lgn_path *path)
{
    return lgn_is_address(&path->reply_to) &&
           lgn_reception_now(rx) - path->active_ns < PATH_TIMEOUT_NS;
}

void lgn_paths_publish_count(const struct lgn_reception *rx)
{
    int32_t count = 0;
    for (int slot = 0; slot < rx->endpoint->slot_limit; slot++)
        count += rx->paths[slot].has_fed && lgn_reception_now(rx) - rx->paths[slot].fed_ns <
                                                rx->driver->config.image_liveness_ns;
    if (count != atomic_load_explicit(&rx->log->meta->active_transport_count, memory_order_relaxed))
        atomic_store(&rx->log->meta->active_transport_count, count);
}

void lgn_paths_open(struct lgn_reception *rx, const struct lgn_transport *transport,
                    const struct lgn_address *from)
{
    struct lgn_path *path = &rx->paths[transport->slot];
    if (!is_active(rx, path)) {
        path->reply_to = *lgn_transport_reply_to(transport, from);
        rx->status_due_ns = lgn_reception_now(rx); /* That sender is waiting to hear from us. */
    }
    path->active_ns = lgn_reception_now(rx);
}

void lgn_paths_on_packet(struct lgn_reception *rx, const struct lgn_transport *transport,
                         const struct lgn_address *from)
{
    struct lgn_path *path = &rx->paths[transport->slot];
    lgn_paths_open(rx, transport, from);
    path->fed_ns = rx->symptoms.packet_ns = lgn_reception_now(rx);
    if (!path->has_fed) {
        path->has_fed = true;
        lgn_paths_publish_count(rx);
    }
}

void lgn_paths_on_transport_added(struct lgn_reception *rx, const struct lgn_transport *transport)
{
    if (lgn_is_address(&transport->control) && rx->state == LGN_RECEPTION_ACTIVE)
        lgn_paths_open(rx, transport, &transport->control);
}

void lgn_paths_on_transport_removed(struct lgn_reception *rx, int slot)
{
    rx->paths[slot] = (struct lgn_path){0};
    lgn_paths_publish_count(rx);
}

/* One transport's end is not enough: a replay that is merging into a live stream has one. */
int64_t lgn_paths_end_position(const struct lgn_reception *rx)
{
    int64_t position = 0;
    for (int slot = 0; slot < rx->endpoint->slot_limit; slot++) {
        const struct lgn_path *path = &rx->paths[slot];
        if (rx->endpoint->transports[slot])
            position = lgn_max(position, path->has_ended ? path->end_position : INT64_MAX);
    }
    return position;
}

bool lgn_paths_have_overflowed(const struct lgn_reception *rx)
{
    for (int slot = 0; slot < rx->endpoint->slot_limit; slot++)
        if (rx->paths[slot].has_fed && lgn_transport_has_overflowed(rx->endpoint->transports[slot]))
            return true;
    return false;
}

void lgn_paths_stop_coalescing(const struct lgn_reception *rx)
{
    for (int slot = 0; slot < rx->endpoint->slot_limit; slot++)
        if (rx->paths[slot].has_fed)
            lgn_transport_stop_coalescing(rx->endpoint->transports[slot]);
}

/* Returns the number of datagrams that went, over all paths. */
static int send_back(struct lgn_reception *rx, const struct lgn_datagram *datagrams, int count)
{
    int sent = 0;
    for (int slot = 0; slot < rx->endpoint->slot_limit; slot++) {
        struct lgn_transport *transport = rx->endpoint->transports[slot];
        if (transport && is_active(rx, &rx->paths[slot]))
            sent += lgn_transport_send(transport, &rx->paths[slot].reply_to, datagrams, count);
    }
    return sent;
}

static int send_frame(struct lgn_reception *rx, const void *frame)
{
    return send_back(rx, &(struct lgn_datagram){frame, (size_t)lgn_get_i32(frame)}, 1);
}

void lgn_paths_send_status(struct lgn_reception *rx)
{
    const uint8_t flags = rx->state == LGN_RECEPTION_ACTIVE ? 0 : LGN_STATUS_END_OF_STREAM;
    struct lgn_status_frame status =
        lgn_status_from(rx->endpoint, rx->setup.stream_id, rx->setup.session_id, flags);
    rx->reported_position = lgn_acquire(&rx->consumed);
    rx->reported_window = rx->congestion.window;
    status.term_id = lgn_term_id(rx->log->terms, rx->reported_position);
    status.term_offset = lgn_term_offset(rx->log->terms, rx->reported_position);
    status.window = rx->reported_window;
    static_assert(sizeof status <= LGN_POSTBAG_FRAME_MAX, "a status message fits the postbag");
    for (int slot = 0; slot < rx->endpoint->slot_limit; slot++) {
        const struct lgn_transport *transport = rx->endpoint->transports[slot];
        if (!transport || !is_active(rx, &rx->paths[slot]))
            continue;
        lgn_postbag_add(&rx->driver->receiver.postbag, transport->socket, &rx->paths[slot].reply_to,
                        &status, (size_t)status.header.length);
        lgn_tally(rx->driver, LGN_SYS_STATUS_SENT, 1);
    }
}

void lgn_paths_send_rejection(struct lgn_reception *rx)
{
    lgn_postbag_flush(&rx->driver->receiver.postbag); /* A later status message would undo it. */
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
    lgn_tally(rx->driver, LGN_SYS_ERROR_FRAMES_SENT, send_frame(rx, &error));
}

void lgn_paths_send_response_setup(struct lgn_reception *rx)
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

void lgn_paths_send_rtt_probe(struct lgn_reception *rx)
{
    const struct lgn_rttm_frame probe =
        lgn_rtt_probe_from(rx->endpoint, rx->setup.stream_id, rx->setup.session_id);
    send_frame(rx, &probe);
}

static struct lgn_nak_frame nak_of(const struct lgn_reception *rx, int64_t position, int32_t length)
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

void lgn_paths_send_loss_hint(struct lgn_reception *rx, int64_t position)
{
    const struct lgn_nak_frame nak = nak_of(rx, position, 0);
    send_frame(rx, &nak);
}

void lgn_paths_send_naks(struct lgn_reception *rx, const struct lgn_missing *missing, int count)
{
    struct lgn_nak_frame naks[LGN_NAK_BATCH];
    struct lgn_datagram datagrams[LGN_NAK_BATCH];
    for (int i = 0; i < count; i++) {
        naks[i] = nak_of(rx, missing[i].position, missing[i].length);
        datagrams[i] = (struct lgn_datagram){&naks[i], sizeof naks[i]};
    }
    const int sent = count > 0 ? send_back(rx, datagrams, count) : 0;
    lgn_increase(rx->nak_gauge.value, sent);
    lgn_tally(rx->driver, LGN_SYS_NAKS_SENT, sent);
}
