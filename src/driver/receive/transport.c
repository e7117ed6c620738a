#include "driver/receive/transport.h"

#include <stdlib.h>

#include "driver/receive/arrivals.h"
#include "driver/receive/paths.h"

#define OVERFLOW_RECENT_NS LGN_SECOND
#define SHORTEST_PLAIN_NS (10 * LGN_SECOND)
#define LONGEST_PLAIN_NS (640 * LGN_SECOND)

/* ---- On the receiver ---- */

static int64_t now_of(const struct lgn_transport *transport)
{
    return transport->endpoint->base.driver->receiver.now.ns;
}

int lgn_transport_send(struct lgn_transport *transport, const struct lgn_address *to,
                       const struct lgn_datagram *datagrams, int count)
{
    const int sent =
        transport->socket->ops->send(transport->socket, to, datagrams, count, LGN_RUN_CONTROL);
    if (sent < count)
        lgn_tally(transport->endpoint->base.driver, LGN_SYS_SHORT_SENDS, 1);
    return (int)lgn_max(sent, 0);
}

void lgn_transport_elicit(struct lgn_transport *transport, const struct lgn_address *to,
                          int32_t stream_id, int32_t session_id)
{
    const struct lgn_status_frame elicit =
        lgn_status_from(transport->endpoint, stream_id, session_id, LGN_STATUS_SEND_SETUP);
    lgn_transport_send(transport, to, &(struct lgn_datagram){&elicit, (size_t)elicit.header.length},
                       1);
}

void lgn_transport_call_publisher(struct lgn_transport *transport)
{
    if (lgn_transport_knows_publisher(transport) &&
        transport->endpoint->base.mode != LGN_CONTROL_RESPONSE)
        lgn_transport_elicit(transport, &transport->control, 0, 0);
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

static void start_listening(struct lgn_errand *errand)
{
    struct lgn_transport *transport = LGN_CONTAINER_OF(errand, struct lgn_transport, opening);
    struct lgn_receive_endpoint *endpoint = transport->endpoint;
    struct lgn_driver *driver = endpoint->base.driver;
    transport->polled = lgn_station_add_socket(&driver->receiver, transport->socket) == 0;
    if (!transport->polled) {
        lgn_release(transport->address_gauge.value, LGN_CHANNEL_ERRORED);
        lgn_driver_report(driver, &driver->receiver);
    }
    endpoint->transports[transport->slot] = transport;
    endpoint->slot_limit = (int)lgn_max(endpoint->slot_limit, transport->slot + 1);
    lgn_transport_call_publisher(transport);
    struct lgn_reception *reception = NULL;
    LGN_LIST_EACH (reception, &endpoint->receptions)
        lgn_paths_on_transport_added(reception, transport);
}

static void follow_name(struct lgn_watched_name *name, const struct lgn_address *address)
{
    struct lgn_transport *transport = LGN_CONTAINER_OF(name, struct lgn_transport, name);
    transport->control = *address;
    lgn_transport_call_publisher(transport);
}

static void destroy(struct lgn_errand *errand);

static void stop_listening(struct lgn_errand *errand)
{
    struct lgn_transport *transport = LGN_CONTAINER_OF(errand, struct lgn_transport, closing);
    struct lgn_receive_endpoint *endpoint = transport->endpoint;
    struct lgn_driver *driver = endpoint->base.driver;
    endpoint->transports[transport->slot] = NULL;
    struct lgn_reception *reception = NULL;
    LGN_LIST_EACH (reception, &endpoint->receptions)
        lgn_paths_on_transport_removed(reception, transport->slot);
    lgn_postbag_flush(&driver->receiver.postbag);
    if (transport->polled)
        lgn_station_remove_socket(&driver->receiver, transport->socket);
    transport->socket->ops->close(transport->socket);
    lgn_station_post(&driver->conductor, errand, destroy);
}

/* ---- On the conductor ---- */

/* The counter goes only now, because Aeron Cluster takes that as leave to bind the port again. */
static void destroy(struct lgn_errand *errand)
{
    struct lgn_transport *transport = LGN_CONTAINER_OF(errand, struct lgn_transport, closing);
    struct lgn_driver *driver = transport->endpoint->base.driver;
    driver->closing_sockets--;
    lgn_gauge_free(driver, &transport->address_gauge);
    free(transport);
}

static int open_socket(struct lgn_transport *transport, const struct lgn_channel *channel)
{
    struct lgn_endpoint *base = &transport->endpoint->base;
    if (channel->control.given && channel->control.name.port == 0)
        return lgn_fail(LGN_REFUSED, "a subscription's control is the publisher's address, so it "
                                     "cannot have port 0; name the port");
    const struct lgn_address *own = &channel->endpoint.address;
    struct lgn_socket_spec spec = {
        .bind = channel->endpoint.given
                    ? *own
                    : lgn_address_wildcard(channel->interface.address.any.sa_family, 0),
        .timestamps = base->params.media_stamp != LGN_TIMESTAMP_OFF,
        .receives_data = true};
    transport->control = channel->control.address;
    if (channel->multicast) {
        int64_t ttl = base->params.ttl;
        if (lgn_uri_get_integer(&channel->uri, "ttl", 0, 255, &ttl) < 0)
            return -EINVAL;
        spec.bind = lgn_address_wildcard(own->any.sa_family, lgn_address_port(own));
        spec.group = *own;
        spec.interface = channel->interface;
        spec.multicast_ttl = transport->ttl = (int32_t)ttl;
        transport->control = channel->control_group;
        transport->multicast = true;
    }
    const int rc =
        lgn_endpoint_open_socket(base, &spec, &base->driver->receiver_ports, &transport->socket);
    if (rc != 0)
        return rc;
    transport->socket->on_packets = lgn_arrivals_on_packets;
    transport->socket->context = transport;
    base->granted_sndbuf = transport->socket->send_buffer;
    base->granted_rcvbuf = transport->socket->receive_buffer;
    return 0;
}

static int announce(struct lgn_transport *transport, const struct lgn_channel *channel,
                    const struct lgn_gauge_owner *owner)
{
    struct lgn_receive_endpoint *endpoint = transport->endpoint;
    struct lgn_driver *driver = endpoint->base.driver;
    const struct lgn_address *bound = &transport->socket->bound;
    int rc = lgn_receive_endpoint_add_status(endpoint, owner, bound);
    if (rc == 0)
        rc = lgn_gauge_add_socket(driver, &transport->address_gauge, "rcv-local-sockaddr", owner,
                                  endpoint->base.status.id, bound);
    transport->control_place = channel->control;
    struct lgn_place *control = endpoint->base.mode == LGN_CONTROL_MANUAL
                                    ? &transport->control_place
                                    : &endpoint->base.control;
    if (rc == 0 && !channel->multicast)
        rc = lgn_name_watch(driver, &transport->name, control, &driver->receiver, follow_name);
    if (rc < 0) {
        lgn_gauge_free(driver, &transport->address_gauge);
        transport->socket->ops->close(transport->socket);
    }
    return rc;
}

int lgn_transport_add(struct lgn_receive_endpoint *endpoint, const struct lgn_channel *channel,
                      const struct lgn_gauge_owner *owner)
{
    int slot = 0;
    while (slot < LGN_TRANSPORTS_MAX && endpoint->added[slot])
        slot++;
    if (slot == LGN_TRANSPORTS_MAX)
        return lgn_fail(LGN_REFUSED, "a subscription has at most %d UDP destinations; remove one",
                        LGN_TRANSPORTS_MAX);
    struct lgn_transport *transport = calloc(1, sizeof *transport);
    if (!transport)
        return lgn_fail_no_memory();
    transport->endpoint = endpoint;
    transport->slot = slot;
    memcpy(transport->canonical, channel->canonical, sizeof transport->canonical);
    int rc = open_socket(transport, channel);
    if (rc == 0)
        rc = announce(transport, channel, owner);
    if (rc != 0) {
        free(transport);
        return rc;
    }
    endpoint->added[slot] = transport;
    lgn_station_post(&endpoint->base.driver->receiver, &transport->opening, start_listening);
    return 0;
}

void lgn_transport_remove(struct lgn_receive_endpoint *endpoint, const struct lgn_channel *channel)
{
    struct lgn_driver *driver = endpoint->base.driver;
    for (int slot = 0; slot < LGN_TRANSPORTS_MAX; slot++) {
        struct lgn_transport *transport = endpoint->added[slot];
        if (!transport || (channel && strcmp(transport->canonical, channel->canonical) != 0))
            continue;
        endpoint->added[slot] = NULL;
        lgn_name_unwatch(driver, &transport->name);
        lgn_release(transport->address_gauge.value, LGN_CHANNEL_CLOSING);
        driver->closing_sockets++;
        lgn_station_post(&driver->receiver, &transport->closing, stop_listening);
        if (channel)
            return;
    }
}
