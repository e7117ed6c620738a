#include "driver/receive/receive_endpoint.h"

#define OVERFLOW_RECENT_NS LGN_SECOND
#define SHORTEST_PLAIN_NS (10 * LGN_SECOND)
#define LONGEST_PLAIN_NS (640 * LGN_SECOND)

struct lgn_status_frame lgn_status_from(const struct lgn_receive_endpoint *endpoint,
                                        int32_t stream_id, int32_t session_id, uint8_t flags)
{
    const int64_t group_tag = endpoint->base.params.group_tag;
    const size_t length = group_tag == LGN_NO_GROUP_TAG ? LGN_STATUS_UNTAGGED_LENGTH
                                                        : sizeof(struct lgn_status_frame);
    return (struct lgn_status_frame){.header = lgn_udp_header_of(LGN_FRAME_STATUS, flags, length),
                                     .session_id = session_id,
                                     .stream_id = stream_id,
                                     .receiver_id = endpoint->receiver_id,
                                     .group_tag = group_tag};
}

struct lgn_rttm_frame lgn_rtt_probe_from(const struct lgn_receive_endpoint *endpoint,
                                         int32_t stream_id, int32_t session_id)
{
    return (struct lgn_rttm_frame){
        .header =
            lgn_udp_header_of(LGN_FRAME_RTTM, LGN_RTTM_WANTS_REPLY, sizeof(struct lgn_rttm_frame)),
        .session_id = session_id,
        .stream_id = stream_id,
        .echo_ns = endpoint->base.agent->now.ns,
        .receiver_id = endpoint->receiver_id,
    };
}

static int64_t now_of(const struct lgn_transport *transport)
{
    return transport->endpoint->base.agent->now.ns;
}

int lgn_transport_send(struct lgn_transport *transport, const struct lgn_address *to,
                       const struct lgn_datagram *datagrams, int count)
{
    const int sent =
        transport->socket->ops->send(transport->socket, to, datagrams, count, LGN_RUN_CONTROL);
    if (sent < count)
        lgn_system_add(transport->endpoint->base.agent, LGN_SYS_SHORT_SENDS, 1);
    return (int)lgn_max(sent, 0);
}

void lgn_transport_send_status(struct lgn_transport *transport, const struct lgn_address *to,
                               const struct lgn_status_frame *status, enum lgn_recorder_mark mark)
{
    uint8_t bytes[LGN_MARKED_FRAME_MAX];
    lgn_transport_send(transport, to,
                       &(struct lgn_datagram){bytes, lgn_udp_mark(bytes, status, mark)}, 1);
}

void lgn_transport_elicit(struct lgn_transport *transport, const struct lgn_address *to,
                          int32_t stream_id, int32_t session_id, enum lgn_recorder_mark mark)
{
    const struct lgn_status_frame elicit =
        lgn_status_from(transport->endpoint, stream_id, session_id, LGN_STATUS_SEND_SETUP);
    lgn_transport_send_status(transport, to, &elicit, mark);
}

void lgn_transport_call_publisher(struct lgn_transport *transport)
{
    if (lgn_transport_knows_publisher(transport) &&
        transport->endpoint->base.mode != LGN_CONTROL_RESPONSE)
        lgn_transport_elicit(transport, &transport->control, 0, 0, LGN_MARK_NONE);
}

static void count_drops(struct lgn_transport *transport)
{
    const int64_t drops = transport->socket->ops->drops(transport->socket);
    if (drops != transport->drops)
        transport->overflowed_ns = now_of(transport);
    transport->drops = drops;
    transport->counted_ns = now_of(transport);
}

bool lgn_transport_has_overflowed(struct lgn_transport *transport)
{
    if (now_of(transport) != transport->counted_ns)
        count_drops(transport);
    return transport->drops > 0 &&
           now_of(transport) - transport->overflowed_ns < OVERFLOW_RECENT_NS;
}

void lgn_transport_stop_coalescing(struct lgn_transport *transport)
{
    if (transport->is_plain)
        return;
    const bool is_relapse = now_of(transport) - transport->plain_until_ns < transport->plain_for_ns;
    transport->plain_for_ns =
        is_relapse ? lgn_min(2 * transport->plain_for_ns, LONGEST_PLAIN_NS) : SHORTEST_PLAIN_NS;
    transport->plain_until_ns = now_of(transport) + transport->plain_for_ns;
    transport->is_plain = true;
    transport->socket->ops->coalesce(transport->socket, false);
}

void lgn_transport_sweep(struct lgn_transport *transport)
{
    lgn_transport_call_publisher(transport);
    count_drops(transport);
    if (transport->is_plain && now_of(transport) >= transport->plain_until_ns) {
        transport->is_plain = false;
        transport->socket->ops->coalesce(transport->socket, true);
    }
}
