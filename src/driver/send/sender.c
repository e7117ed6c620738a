#include "driver/send/sender.h"

#include <stdlib.h>

#include "driver/send/control_frames.h"
#include "driver/send/destinations.h"

/* While no publication is waiting for a status message, looking this often is soon enough. */
#define POLL_NS (20 * LGN_US)

static int do_work(void *state, struct lgn_time now)
{
    LGN_RUN_AS(LGN_SENDER_THREAD);
    struct lgn_agent_context *sender = state;
    int work = lgn_agent_begin(sender, now);
    if (sender->expects_packets)
        work += lgn_agent_poll(sender);
    const bool is_due = sender->scheduler.is_before_sleep || now.ns - sender->polled_ns >= POLL_NS;
    const int sent = lgn_scheduler_run(&sender->scheduler, now);
    /* The first message after a lull goes on its way without waiting for this system call. */
    if (is_due && (sent == 0 || sender->was_working))
        work += lgn_agent_poll(sender);
    return lgn_agent_end(sender, work + sent);
}

int lgn_sender_open(struct lgn_agent_context *sender)
{
    return lgn_agent_context_open(
        sender, (struct lgn_agent){"sender", sender, do_work, lgn_agent_watch}, LGN_SENDER_THREAD);
}

/* ---- On the sender ---- */

static void start_polling(struct lgn_agent_command *command)
{
    struct lgn_send_endpoint *endpoint =
        LGN_CONTAINER_OF(command, struct lgn_send_endpoint, opening);
    if (!lgn_agent_add_socket(endpoint->base.agent, endpoint->listening))
        lgn_release(endpoint->base.status.value, LGN_CHANNEL_ERRORED);
}

static void follow_name(struct lgn_watched_name *name, const struct lgn_address *address)
{
    struct lgn_send_endpoint *endpoint = LGN_CONTAINER_OF(name, struct lgn_send_endpoint, name);
    struct lgn_agent_context *sender = endpoint->base.agent;
    endpoint->target = *address;
    if (!endpoint->connected || endpoint->socket->ops->connect(endpoint->socket, address) == 0)
        return;
    /* Each send then names the target, and works once it has a route. */
    endpoint->connected = false;
    lgn_agent_report(sender);
}

static void finish_closing(struct lgn_agent_command *command);

static void close_socket(struct lgn_agent_command *command)
{
    struct lgn_send_endpoint *endpoint =
        LGN_CONTAINER_OF(command, struct lgn_send_endpoint, closing);
    struct lgn_agent_context *sender = endpoint->base.agent;
    if (endpoint->socket != endpoint->listening)
        endpoint->socket->ops->close(endpoint->socket);
    lgn_agent_close_socket(sender, endpoint->listening);
    lgn_list_free_all(&endpoint->destinations);
    lgn_map_free(&endpoint->publications);
    lgn_agent_post(sender->conductor, command, finish_closing);
}

/* ---- On the conductor ---- */

static void close_sockets(const struct lgn_send_endpoint *endpoint)
{
    if (endpoint->listening != endpoint->socket)
        endpoint->listening->ops->close(endpoint->listening);
    if (endpoint->socket)
        endpoint->socket->ops->close(endpoint->socket);
}

static void destroy(struct lgn_send_endpoint *endpoint)
{
    lgn_driver_counter_free(&endpoint->address_counter);
    lgn_driver_counter_free(&endpoint->destination_counter);
    lgn_endpoint_free(&endpoint->base);
    free(endpoint);
}

static void finish_closing(struct lgn_agent_command *command)
{
    struct lgn_send_endpoint *endpoint =
        LGN_CONTAINER_OF(command, struct lgn_send_endpoint, closing);
    endpoint->base.conductor->closing_sockets--;
    destroy(endpoint);
}

static int check_channel(const struct lgn_channel *channel)
{
    if (!channel->endpoint.given && !channel->control.given && channel->mode != LGN_CONTROL_MANUAL)
        return lgn_fail(-EINVAL, "there is no address, and no open channel has this tag; add "
                                 "endpoint, control or control-mode=manual");
    if (channel->mode != LGN_CONTROL_NONE)
        return 0;
    if (!channel->endpoint.given)
        return lgn_fail(LGN_REFUSED, "control alone gives nowhere to send; add endpoint or "
                                     "control-mode");
    if (channel->endpoint.name.port == 0)
        return lgn_fail(LGN_REFUSED, "a publication cannot send to port 0; name the port");
    return 0;
}

static int open_socket(struct lgn_send_endpoint *endpoint, const struct lgn_channel *channel)
{
    struct lgn_conductor_context *conductor = endpoint->base.conductor;
    struct lgn_socket_spec spec = {.bind = channel->interface.address};
    struct lgn_port_range *ports = NULL;
    if (channel->multicast) {
        spec.bind = lgn_address_wildcard(channel->endpoint.address.any.sa_family,
                                         channel->endpoint.name.port);
        spec.group = channel->control_group;
        spec.interface = channel->interface;
        spec.multicast_ttl = endpoint->base.params.ttl;
    } else if (channel->control.given) {
        spec.bind = channel->control.address;
        ports = &endpoint->base.table->ports;
    }
    endpoint->target = channel->endpoint.address;
    endpoint->connected = channel->mode == LGN_CONTROL_NONE && !channel->multicast &&
                          conductor->config->connect_sockets;
    if (endpoint->connected)
        spec.peer = endpoint->target;

    int rc = lgn_endpoint_open_socket(&endpoint->base, &spec, ports, &endpoint->listening);
    if (rc != 0)
        return rc;
    if (channel->multicast) { /* From a port of its own, which tells one host's senders apart. */
        lgn_address_set_port(&spec.bind, 0);
        spec.group = (struct lgn_address){0};
        rc = lgn_endpoint_open_socket(&endpoint->base, &spec, NULL, &endpoint->socket);
    } else {
        endpoint->socket = endpoint->listening;
    }
    if (rc != 0) {
        close_sockets(endpoint);
        return rc;
    }
    endpoint->base.granted_sndbuf = endpoint->socket->send_buffer;
    endpoint->base.granted_rcvbuf = endpoint->socket->receive_buffer;
    endpoint->listening->on_packets = lgn_control_frames_dispatch;
    endpoint->listening->context = endpoint;
    return 0;
}

static int add_counters(struct lgn_send_endpoint *endpoint, const struct lgn_counter_owner *owner)
{
    const struct lgn_address *bound = &endpoint->listening->bound;
    int rc = lgn_channel_counter_add(&endpoint->base.status, LGN_TYPE_SND_CHANNEL, "snd-channel",
                                     owner, bound, LGN_CHANNEL_ACTIVE);
    if (rc == 0)
        rc = lgn_socket_counter_add(&endpoint->address_counter, "snd-local-sockaddr", owner,
                                    endpoint->base.status.id, bound);
    if (rc == 0 && endpoint->has_destinations)
        rc = lgn_channel_counter_add(&endpoint->destination_counter, LGN_TYPE_DESTINATIONS,
                                     "mdc-num-dest", owner, NULL, 0);
    return rc;
}

static int set_up(struct lgn_send_endpoint *endpoint, const struct lgn_channel *channel,
                  const struct lgn_counter_owner *owner)
{
    struct lgn_endpoints *table = endpoint->base.table;
    endpoint->multicast = channel->multicast;
    endpoint->has_destinations = !channel->multicast && (channel->mode == LGN_CONTROL_MANUAL ||
                                                         channel->mode == LGN_CONTROL_DYNAMIC);
    int rc = lgn_list_reserve(&table->list, table->list.count + 1);
    if (rc == 0)
        rc = open_socket(endpoint, channel);
    if (rc != 0)
        return rc;
    rc = add_counters(endpoint, owner);
    if (rc == 0 && channel->mode == LGN_CONTROL_NONE && !channel->multicast)
        rc = lgn_name_watch(table->resolver, &endpoint->name, &endpoint->base.endpoint,
                            endpoint->base.agent, follow_name);
    if (rc < 0) {
        close_sockets(endpoint);
        return rc;
    }
    (void)lgn_list_push(&table->list, &endpoint->base);
    lgn_agent_post(endpoint->base.agent, &endpoint->opening, start_polling);
    return 0;
}

static int create(struct lgn_endpoints *table, const struct lgn_channel *channel,
                  const struct lgn_endpoint_params *params, const struct lgn_counter_owner *owner,
                  struct lgn_send_endpoint **created)
{
    int rc = check_channel(channel);
    if (rc < 0)
        return rc;
    struct lgn_send_endpoint *endpoint = calloc(1, sizeof *endpoint);
    if (!endpoint)
        return lgn_fail_no_memory();
    rc = lgn_endpoint_init(&endpoint->base, table, channel, params);
    if (rc == 0)
        rc = set_up(endpoint, channel, owner);
    if (rc == 0)
        *created = endpoint;
    else
        destroy(endpoint);
    return rc;
}

int lgn_send_endpoint_acquire(struct lgn_endpoints *table, const struct lgn_channel *channel,
                              const struct lgn_counter_owner *owner,
                              struct lgn_send_endpoint **endpoint)
{
    struct lgn_endpoint_params params;
    struct lgn_endpoint *found = NULL;
    const int rc = lgn_endpoint_share(table, channel, &params, &found);
    if (found)
        *endpoint = LGN_CONTAINER_OF(found, struct lgn_send_endpoint, base);
    return rc < 0 || found ? rc : create(table, channel, &params, owner, endpoint);
}

void lgn_send_endpoint_release(struct lgn_send_endpoint *endpoint)
{
    if (!lgn_endpoint_leave(&endpoint->base))
        return;
    lgn_name_unwatch(endpoint->base.table->resolver, &endpoint->name);
    lgn_destinations_forget(endpoint);
    lgn_agent_post(endpoint->base.agent, &endpoint->closing, close_socket);
}
