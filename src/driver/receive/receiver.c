#include "driver/receive/receiver.h"

#include <inttypes.h>
#include <stdlib.h>

#include "driver/receive/packet_dispatcher.h"
#include "driver/receive/sessions.h"
#include "shm/sleeper.h"

static int do_work(void *state, struct lgn_time now)
{
    LGN_RUN_AS(LGN_RECEIVER_THREAD);
    struct lgn_agent_context *receiver = state;
    int work = lgn_agent_begin(receiver, now);
    work += lgn_agent_poll(receiver);
    work += lgn_scheduler_run(&receiver->scheduler, now);
    return lgn_agent_end(receiver, work);
}

int lgn_receiver_open(struct lgn_agent_context *receiver)
{
    return lgn_agent_context_open(
        receiver, (struct lgn_agent){"receiver", receiver, do_work, lgn_agent_watch},
        LGN_RECEIVER_THREAD);
}

#define SWEEP_INTERVAL_NS LGN_SECOND

/* ---- On the receiver ---- */

static void start_listening(struct lgn_agent_command *command)
{
    struct lgn_transport *transport = LGN_CONTAINER_OF(command, struct lgn_transport, opening);
    struct lgn_receive_endpoint *endpoint = transport->endpoint;
    if (!lgn_agent_add_socket(endpoint->base.agent, transport->socket))
        lgn_release(transport->address_counter.value, LGN_CHANNEL_ERRORED);
    endpoint->transports[transport->slot] = transport;
    endpoint->slot_limit = (int)lgn_max(endpoint->slot_limit, transport->slot + 1);
    lgn_transport_call_publisher(transport);
    struct lgn_pub_image *rx = NULL;
    LGN_LIST_EACH (rx, &endpoint->images)
        lgn_connections_on_transport_added(rx, transport);
}

static void follow_name(struct lgn_watched_name *name, const struct lgn_address *address)
{
    struct lgn_transport *transport = LGN_CONTAINER_OF(name, struct lgn_transport, name);
    transport->control = *address;
    lgn_transport_call_publisher(transport);
}

static void destroy(struct lgn_agent_command *command);

static void stop_listening(struct lgn_agent_command *command)
{
    struct lgn_transport *transport = LGN_CONTAINER_OF(command, struct lgn_transport, closing);
    struct lgn_receive_endpoint *endpoint = transport->endpoint;
    struct lgn_agent_context *receiver = endpoint->base.agent;
    endpoint->transports[transport->slot] = NULL;
    struct lgn_pub_image *rx = NULL;
    LGN_LIST_EACH (rx, &endpoint->images)
        lgn_connections_on_transport_removed(rx, transport->slot);
    lgn_agent_close_socket(receiver, transport->socket);
    lgn_agent_post(receiver->conductor, command, destroy);
}

static int step(struct lgn_scheduled *scheduled, struct lgn_time now)
{
    struct lgn_receive_endpoint *endpoint =
        LGN_CONTAINER_OF(scheduled, struct lgn_receive_endpoint, scheduled);
    const struct lgn_agent_context *receiver = endpoint->base.agent;
    if (now.ns < endpoint->sweep_due_ns)
        return 0;
    endpoint->sweep_due_ns = lgn_agent_next_due(receiver, SWEEP_INTERVAL_NS);
    lgn_sessions_sweep(endpoint);
    for (int slot = 0; slot < endpoint->slot_limit; slot++)
        if (endpoint->transports[slot])
            lgn_transport_sweep(endpoint->transports[slot]);
    return 0;
}

static void watch(struct lgn_scheduled *scheduled, struct lgn_sleeper *sleeper)
{
    lgn_sleeper_wake_by(
        sleeper, LGN_CONTAINER_OF(scheduled, struct lgn_receive_endpoint, scheduled)->sweep_due_ns);
}

static void begin(struct lgn_agent_command *command)
{
    struct lgn_receive_endpoint *endpoint =
        LGN_CONTAINER_OF(command, struct lgn_receive_endpoint, opening);
    struct lgn_agent_context *receiver = endpoint->base.agent;
    endpoint->scheduled = (struct lgn_scheduled){.step = step, .watch = watch};
    endpoint->sweep_due_ns = lgn_agent_next_due(receiver, SWEEP_INTERVAL_NS);
    lgn_scheduler_add(&receiver->scheduler, &endpoint->scheduled, receiver->now.ns);
}

static void finish_closing(struct lgn_agent_command *command);

static void halt(struct lgn_agent_command *command)
{
    struct lgn_receive_endpoint *endpoint =
        LGN_CONTAINER_OF(command, struct lgn_receive_endpoint, closing);
    struct lgn_agent_context *receiver = endpoint->base.agent;
    lgn_scheduler_remove(&receiver->scheduler, &endpoint->scheduled);
    lgn_agent_post(receiver->conductor, command, finish_closing);
}

/* ---- On the conductor ---- */

/* Adds the channel status counter, unless it is there. `bound` may be NULL. */
static int add_status(struct lgn_receive_endpoint *endpoint, const struct lgn_counter_owner *owner,
                      const struct lgn_address *bound)
{
    if (endpoint->base.status.value)
        return 0;
    return lgn_channel_counter_add(&endpoint->base.status, LGN_TYPE_RCV_CHANNEL, "rcv-channel",
                                   owner, bound, LGN_CHANNEL_ACTIVE);
}

/* The counter goes only now, because Aeron Cluster takes that as leave to bind the port again. */
static void destroy(struct lgn_agent_command *command)
{
    struct lgn_transport *transport = LGN_CONTAINER_OF(command, struct lgn_transport, closing);
    struct lgn_conductor_context *conductor = transport->endpoint->base.conductor;
    conductor->closing_sockets--;
    lgn_driver_counter_free(&transport->address_counter);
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
    const int rc = lgn_endpoint_open_socket(base, &spec, &base->table->ports, &transport->socket);
    if (rc != 0)
        return rc;
    transport->socket->on_packets = lgn_packets_dispatch;
    transport->socket->context = transport;
    base->granted_sndbuf = transport->socket->send_buffer;
    base->granted_rcvbuf = transport->socket->receive_buffer;
    return 0;
}

static int announce(struct lgn_transport *transport, const struct lgn_channel *channel,
                    const struct lgn_counter_owner *owner)
{
    struct lgn_receive_endpoint *endpoint = transport->endpoint;
    const struct lgn_address *bound = &transport->socket->bound;
    int rc = add_status(endpoint, owner, bound);
    if (rc == 0)
        rc = lgn_socket_counter_add(&transport->address_counter, "rcv-local-sockaddr", owner,
                                    endpoint->base.status.id, bound);
    transport->control_place = channel->control;
    struct lgn_uri_address *control = endpoint->base.mode == LGN_CONTROL_MANUAL
                                          ? &transport->control_place
                                          : &endpoint->base.control;
    if (rc == 0 && !channel->multicast)
        rc = lgn_name_watch(endpoint->base.table->resolver, &transport->name, control,
                            endpoint->base.agent, follow_name);
    if (rc < 0) {
        lgn_driver_counter_free(&transport->address_counter);
        transport->socket->ops->close(transport->socket);
    }
    return rc;
}

int lgn_transport_add(struct lgn_receive_endpoint *endpoint, const struct lgn_channel *channel,
                      const struct lgn_counter_owner *owner)
{
    LGN_ASSERT_THREAD(LGN_DRIVER_CONDUCTOR_THREAD);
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
    lgn_agent_post(endpoint->base.agent, &transport->opening, start_listening);
    return 0;
}

void lgn_transport_remove(struct lgn_receive_endpoint *endpoint, const struct lgn_channel *channel)
{
    struct lgn_conductor_context *conductor = endpoint->base.conductor;
    for (int slot = 0; slot < LGN_TRANSPORTS_MAX; slot++) {
        struct lgn_transport *transport = endpoint->added[slot];
        if (!transport || (channel && strcmp(transport->canonical, channel->canonical) != 0))
            continue;
        endpoint->added[slot] = NULL;
        lgn_name_unwatch(endpoint->base.table->resolver, &transport->name);
        lgn_release(transport->address_counter.value, LGN_CHANNEL_CLOSING);
        conductor->closing_sockets++;
        lgn_agent_post(endpoint->base.agent, &transport->closing, stop_listening);
        if (channel)
            return;
    }
}

void lgn_receive_endpoint_drop(struct lgn_receive_endpoint *endpoint)
{
    LGN_ASSERT_THREAD(LGN_DRIVER_CONDUCTOR_THREAD);
    LGN_ASSERT(endpoint->references > 0);
    if (--endpoint->references > 0)
        return;
    lgn_sessions_free(endpoint);
    lgn_list_free(&endpoint->images);
    lgn_endpoint_free(&endpoint->base);
    free(endpoint);
}

static void finish_closing(struct lgn_agent_command *command)
{
    struct lgn_receive_endpoint *endpoint =
        LGN_CONTAINER_OF(command, struct lgn_receive_endpoint, closing);
    endpoint->base.conductor->closing_sockets--;
    lgn_driver_counter_free(&endpoint->base.status);
    lgn_receive_endpoint_drop(endpoint);
}

static int check_window(const struct lgn_driver_config *config,
                        const struct lgn_endpoint_params *params)
{
    if (params->rcvbuf > 0 && lgn_min(params->window, config->term_length / 2) > params->rcvbuf)
        return lgn_fail(LGN_REFUSED,
                        "a receiver window (rcv-wnd) of %" PRId64
                        " bytes overflows a socket buffer "
                        "of %" PRId64 "; raise so-rcvbuf",
                        params->window, params->rcvbuf);
    return 0;
}

static int create(struct lgn_endpoints *table, const struct lgn_channel *channel,
                  const struct lgn_endpoint_params *params, const struct lgn_counter_owner *owner,
                  struct lgn_receive_endpoint **created)
{
    int rc = check_window(table->conductor->config, params);
    if (rc == 0)
        rc = lgn_list_reserve(&table->list, table->list.count + 1);
    if (rc < 0)
        return rc;
    struct lgn_receive_endpoint *endpoint = calloc(1, sizeof *endpoint);
    if (!endpoint)
        return lgn_fail_no_memory();
    endpoint->references = 1;
    endpoint->receiver_id = lgn_receiver_id_of(table->next_receiver_number++);
    rc = lgn_endpoint_init(&endpoint->base, table, channel, params);
    if (rc == 0)
        rc = channel->mode == LGN_CONTROL_MANUAL ? add_status(endpoint, owner, NULL)
                                                 : lgn_transport_add(endpoint, channel, owner);
    if (rc != 0) {
        lgn_receive_endpoint_drop(endpoint);
        return rc;
    }
    (void)lgn_list_push(&table->list, &endpoint->base);
    lgn_agent_post(endpoint->base.agent, &endpoint->opening, begin);
    *created = endpoint;
    return 0;
}

int lgn_receive_endpoint_acquire(struct lgn_endpoints *table, const struct lgn_channel *channel,
                                 const struct lgn_counter_owner *owner,
                                 struct lgn_receive_endpoint **endpoint)
{
    struct lgn_endpoint_params params;
    struct lgn_endpoint *found = NULL;
    const int rc = lgn_endpoint_share(table, channel, &params, &found);
    if (found)
        *endpoint = LGN_CONTAINER_OF(found, struct lgn_receive_endpoint, base);
    return rc < 0 || found ? rc : create(table, channel, &params, owner, endpoint);
}

void lgn_receive_endpoint_release(struct lgn_receive_endpoint *endpoint)
{
    if (!lgn_endpoint_leave(&endpoint->base))
        return;
    lgn_transport_remove(endpoint, NULL);
    lgn_agent_post(endpoint->base.agent, &endpoint->closing, halt);
}
