#include "driver/send/control_frames.h"

#include <stdlib.h>

#include "driver/core/client_proxy.h"
#include "driver/send/backlog.h"
#include "driver/send/destinations.h"
#include "driver/send/log_keeping.h"

#define RESPONSE_SETUP_INTERVAL_NS LGN_MS

/* News for the conductor. It holds no pointer to the publication, which may be gone by then. */
struct notice {
    struct lgn_agent_command command;
    const struct lgn_endpoints *endpoints;
    struct lgn_response response;
    char text[LGN_ERROR_FRAME_TEXT_MAX];
};

static struct notice *new_notice(const struct lgn_network_pub *tx)
{
    struct notice *notice = calloc(1, sizeof *notice);
    if (notice)
        notice->endpoints = tx->endpoint->base.table;
    return notice;
}

/* A receiver trails by its window and at most one padding frame. One that is fed by a second sender
 * as well may lead. A recorder may trail the whole backlog. */
static bool is_plausible(const struct lgn_network_pub *tx, int64_t position, bool is_recorder)
{
    const int32_t term_length = tx->log->terms.length;
    const int64_t next = is_recorder ? lgn_network_pub_oldest(tx) : tx->position;
    return position >= next - term_length / 2 - 2 * (int64_t)lgn_max_message(term_length) &&
           position <= tx->position + term_length / 2;
}

static void on_report(struct lgn_network_pub *tx, const struct lgn_flow_report *report,
                      bool is_farewell, enum lgn_recorder_mark mark, const struct lgn_address *from)
{
    if (mark == LGN_MARK_NONE)
        lgn_keeping_on_subscriber(tx);
    else
        lgn_keeping_on_recorder_status(
            tx, report->receiver_id, from,
            mark == LGN_MARK_RETIRED
                ? (struct lgn_recorder_progress){LGN_RECORDER_RETIRED, true}
                : (struct lgn_recorder_progress){report->position, mark == LGN_MARK_FINISHED});
    if (is_farewell) {
        lgn_flow_on_leave(&tx->flow, report, tx->sender->now.ns);
    } else {
        lgn_flow_on_status(&tx->flow, report, tx->sender->now.ns);
        lgn_network_pub_on_receiver(tx, report->receiver_id);
    }
    if (tx->receiver_has_left != is_farewell)
        tx->receiver_has_left = is_farewell;
}

static void on_status(struct lgn_network_pub *tx, const struct lgn_status_frame *status,
                      enum lgn_recorder_mark mark, const struct lgn_address *from)
{
    const bool is_recorder = mark != LGN_MARK_NONE;
    const int64_t now_ns = tx->sender->now.ns;
    const struct lgn_flow_report report = {
        .receiver_id = status->receiver_id,
        .position = lgn_position(tx->log->terms, status->term_id, status->term_offset),
        .window = status->window,
        .has_group_tag = lgn_status_has_group_tag(status),
        .group_tag = status->group_tag,
    };
    if (!lgn_status_fits(status, tx->log->terms.length)) {
        lgn_system_add(tx->sender, LGN_SYS_INVALID_PACKETS, 1);
    } else if (status->header.flags & LGN_STATUS_SEND_SETUP) {
        if (tx->is_response)
            tx->peer = *from;
        if (!tx->ended)
            lgn_flow_on_elicit(&tx->flow, &report, now_ns);
        if (is_recorder)
            lgn_keeping_on_recorder_elicit(tx);
        lgn_network_pub_on_elicit(tx);
    } else {
        if (is_plausible(tx, report.position, is_recorder))
            on_report(tx, &report, status->header.flags & LGN_STATUS_END_OF_STREAM, mark, from);
        else
            lgn_system_add(tx->sender, LGN_SYS_STATUS_REJECTED, 1);
        if (is_recorder && report.position < lgn_network_pub_oldest(tx))
            lgn_keeping_tell(tx, LGN_NO_POSITION);
    }
    lgn_network_pub_publish_flow(tx);
}

/* A recorder paces itself, and has lost nothing on the way. */
static void on_pull(struct lgn_network_pub *tx, int64_t position, int32_t length)
{
    if (position < lgn_network_pub_oldest(tx))
        lgn_keeping_tell(tx, LGN_NO_POSITION);
    else if (!lgn_backlog_has_frame_at(tx->log, position))
        lgn_keeping_tell(tx, position);
    else
        lgn_network_pub_on_pull(tx, position, length);
}

static void on_nak(struct lgn_network_pub *tx, const struct lgn_nak_frame *nak,
                   enum lgn_recorder_mark mark)
{
    if (!lgn_nak_fits(nak, tx->log->terms.length)) {
        lgn_system_add(tx->sender, LGN_SYS_INVALID_PACKETS, 1);
        return;
    }
    lgn_increase(tx->nak_counter.value, 1);
    const int64_t now_ns = tx->sender->now.ns;
    const int64_t position = lgn_position(tx->log->terms, nak->term_id, nak->term_offset);
    if (position < 0 || position >= tx->position || tx->revoked)
        return;
    if (mark != LGN_MARK_NONE) {
        on_pull(tx, position, nak->length);
        return;
    }
    if (tx->recorders && position >= lgn_network_pub_oldest(tx) &&
        !lgn_backlog_has_frame_at(tx->log, position))
        lgn_keeping_tell(tx, position);
    const enum lgn_nak_verdict verdict =
        lgn_retransmits_on_nak(&tx->retransmits, position, nak->length, tx->position, now_ns);
    if (verdict == LGN_NAK_OVERFLOW)
        lgn_system_add(tx->sender, LGN_SYS_RETRANSMIT_OVERFLOWS, 1);
    /* An empty one is from a receiver that wants no repair, but has lost several datagrams. */
    if (verdict == LGN_NAK_ACCEPTED || nak->length == 0)
        lgn_runs_on_loss(&tx->runs, position, nak->length > 0 ? nak->length : tx->runs.bytes,
                         tx->position, now_ns);
    if (verdict == LGN_NAK_ACCEPTED)
        lgn_release(&tx->repairs_fail_until_ns,
                    lgn_repeated_nak_note(&tx->repeated_nak, position, now_ns));
    lgn_network_pub_resend_due(tx);
}

static void tell_clients(struct lgn_agent_command *command)
{
    struct notice *notice = LGN_CONTAINER_OF(command, struct notice, command);
    lgn_respond_rejection(notice->endpoints->conductor, &notice->response);
    free(notice);
}

static void set_source(struct lgn_response *response, const struct lgn_address *from)
{
    response->port = lgn_address_port(from);
    if (from->any.sa_family == AF_INET6) {
        response->address_type = LGN_ADDRESS_TYPE_IPV6;
        memcpy(response->address, &from->v6.sin6_addr, sizeof from->v6.sin6_addr);
    } else {
        response->address_type = LGN_ADDRESS_TYPE_IPV4;
        memcpy(response->address, &from->v4.sin_addr, sizeof from->v4.sin_addr);
    }
}

static void on_error(struct lgn_network_pub *tx, const struct lgn_error_frame *error,
                     const struct lgn_address *from)
{
    const struct lgn_flow_report report = {
        .receiver_id = error->receiver_id,
        .has_group_tag = (error->header.flags & LGN_ERROR_HAS_GROUP_TAG) != 0,
        .group_tag = error->group_tag,
    };
    const bool was_live = lgn_flow_on_leave(&tx->flow, &report, tx->sender->now.ns);
    lgn_network_pub_publish_flow(tx);
    struct notice *notice = was_live ? new_notice(tx) : NULL;
    if (!notice)
        return;
    memcpy(notice->text, error->text, (size_t)error->text_length);
    notice->response = (struct lgn_response){
        .type = LGN_ON_PUBLICATION_ERROR,
        .correlation_id = tx->id,
        .registration_id = lgn_destinations_find_id(tx->endpoint, error->receiver_id, from),
        .session_id = error->session_id,
        .stream_id = error->stream_id,
        .receiver_id = error->receiver_id,
        .group_tag = report.has_group_tag ? error->group_tag : -1,
        .code = error->code,
        .text = {notice->text, (size_t)error->text_length},
    };
    set_source(&notice->response, from);
    lgn_agent_post(tx->sender->conductor, &notice->command, tell_clients);
}

static void on_rttm(struct lgn_network_pub *tx, const struct lgn_rttm_frame *request)
{
    if (!(request->header.flags & LGN_RTTM_WANTS_REPLY))
        return;
    lgn_network_pub_await_newcomer(tx);
    struct lgn_rttm_frame reply = *request;
    reply.header = lgn_udp_header_of(LGN_FRAME_RTTM, 0, sizeof reply);
    reply.delta_ns = 0;
    lgn_network_pub_send_frame(tx, &reply, sizeof reply);
}

static void tell_subscription(struct lgn_agent_command *command)
{
    struct notice *notice = LGN_CONTAINER_OF(command, struct notice, command);
    struct lgn_conductor_proxy *proxy = notice->endpoints->proxy;
    proxy->on_response_setup(proxy, notice->response.registration_id, notice->response.session_id);
    free(notice);
}

static void on_response_setup(struct lgn_network_pub *tx,
                              const struct lgn_response_setup_frame *setup)
{
    const int64_t now_ns = tx->sender->now.ns;
    if (tx->response_subscription_id == LGN_NO_RESPONSE || now_ns < tx->response_setup_ns)
        return;
    tx->response_setup_ns = now_ns + RESPONSE_SETUP_INTERVAL_NS;
    struct notice *notice = new_notice(tx);
    if (!notice)
        return;
    notice->response.registration_id = tx->response_subscription_id;
    notice->response.session_id = setup->response_session_id;
    lgn_agent_post(tx->sender->conductor, &notice->command, tell_subscription);
}

/* What counts whether or not the frame names a publication. False if it is not for a sender. */
static bool note_arrival(struct lgn_send_endpoint *endpoint, const union lgn_udp_frame *frame,
                         const struct lgn_address *from)
{
    struct lgn_agent_context *sender = endpoint->base.agent;
    switch (frame->header.type) {
    case LGN_FRAME_STATUS:
        lgn_system_add(sender, LGN_SYS_STATUS_RECEIVED, 1);
        if (endpoint->connected || lgn_address_equals(from, &endpoint->target))
            lgn_name_heard(&endpoint->name, sender->now.ns);
        if (endpoint->has_destinations)
            lgn_destinations_on_status(endpoint, frame->status.receiver_id, from);
        return true;
    case LGN_FRAME_NAK:
        lgn_system_add(sender, LGN_SYS_NAKS_RECEIVED, 1);
        return true;
    case LGN_FRAME_ERROR:
        lgn_system_add(sender, LGN_SYS_ERROR_FRAMES_RECEIVED, 1);
        return true;
    default:
        return frame->header.type == LGN_FRAME_RTTM ||
               frame->header.type == LGN_FRAME_RESPONSE_SETUP;
    }
}

static void on_packet(struct lgn_send_endpoint *endpoint, const struct lgn_packet *packet)
{
    union lgn_udp_frame frame;
    const int type = lgn_udp_decode(&frame, packet->bytes, packet->length);
    if (type == -EBADMSG)
        lgn_system_add(endpoint->base.agent, LGN_SYS_INVALID_PACKETS, 1);
    if (type < 0 || !note_arrival(endpoint, &frame, packet->from))
        return;
    struct lgn_network_pub *tx = lgn_map_get(
        &endpoint->publications, lgn_map_key(frame.control.stream_id, frame.control.session_id));
    if (!tx)
        return;

    if (type == LGN_FRAME_STATUS)
        on_status(tx, &frame.status, lgn_udp_mark_of(packet->bytes, packet->length), packet->from);
    else if (type == LGN_FRAME_NAK)
        on_nak(tx, &frame.nak, lgn_udp_mark_of(packet->bytes, packet->length));
    else if (type == LGN_FRAME_ERROR)
        on_error(tx, &frame.error, packet->from);
    else if (type == LGN_FRAME_RTTM)
        on_rttm(tx, &frame.rttm);
    else
        on_response_setup(tx, &frame.response_setup);

    struct lgn_agent_context *sender = tx->sender;
    if (tx->blocked || tx->owes_setup)
        lgn_scheduler_promote(&sender->scheduler, &tx->scheduled, sender->now.ns);
}

void lgn_control_frames_dispatch(struct lgn_socket *socket, struct lgn_packet *packets, int count)
{
    LGN_ASSERT_THREAD(LGN_SENDER_THREAD);
    for (int i = 0; i < count; i++)
        on_packet(socket->context, &packets[i]);
}
