#include "driver/send/destinations.h"

#include <stdlib.h>

#define SILENCE_NS (5 * LGN_SECOND)
#define REST_AFTER_FAILURE_NS (10 * LGN_MS)

struct destination {
    struct lgn_send_endpoint *endpoint;
    int64_t id; /* -1 for a dynamic one. */
    struct lgn_uri_address place;
    struct lgn_watched_name name;
    struct lgn_agent_command adding, removing;

    /* The sender's. */
    struct lgn_socket *socket; /* A dynamic one has none. */
    struct lgn_address address;
    bool has_receiver;
    int64_t receiver_id, heard_ns, resting_until_ns;
};

/* ---- On the sender ---- */

static void publish_count(struct lgn_send_endpoint *endpoint)
{
    LGN_ASSERT_THREAD(LGN_SENDER_THREAD);
    lgn_release(endpoint->destination_counter.value, (int64_t)endpoint->destinations.count);
}

static void start_sending(struct lgn_agent_command *command)
{
    struct destination *destination = LGN_CONTAINER_OF(command, struct destination, adding);
    struct lgn_agent_context *sender = destination->endpoint->base.agent;
    if (lgn_agent_add_socket(sender, destination->socket) &&
        lgn_list_push(&destination->endpoint->destinations, destination) < 0)
        lgn_agent_report(sender);
    publish_count(destination->endpoint);
}

static void discard(struct destination *destination)
{
    lgn_list_remove(&destination->endpoint->destinations, destination);
    publish_count(destination->endpoint);
    free(destination);
}

static void stop_sending(struct lgn_agent_command *command)
{
    struct destination *destination = LGN_CONTAINER_OF(command, struct destination, removing);
    lgn_agent_close_socket(destination->endpoint->base.agent, destination->socket);
    discard(destination);
}

static void follow_name(struct lgn_watched_name *name, const struct lgn_address *address)
{
    struct destination *destination = LGN_CONTAINER_OF(name, struct destination, name);
    destination->address = *address;
    destination->has_receiver = false;
}

static bool has_expired(const struct destination *destination,
                        const struct lgn_agent_context *sender)
{
    return destination->endpoint->base.mode == LGN_CONTROL_DYNAMIC &&
           sender->now.ns - destination->heard_ns > SILENCE_NS && lgn_agent_may_time_out(sender);
}

/* What reached any destination that answers counts as sent. The others ask for it again, since one
 * that is unreachable must not hold up the rest. */
int lgn_destinations_send(struct lgn_send_endpoint *endpoint, struct lgn_burst burst)
{
    const struct lgn_agent_context *sender = endpoint->base.agent;
    int most = -1;
    struct destination *destination = NULL;
    LGN_LIST_EACH_REVERSE (destination, &endpoint->destinations) {
        if (has_expired(destination, sender)) {
            discard(destination);
            continue;
        }
        if (!lgn_is_address(&destination->address) ||
            sender->now.ns < destination->resting_until_ns)
            continue;
        struct lgn_socket *socket = destination->socket ? destination->socket : endpoint->socket;
        const int sent = lgn_send_endpoint_send(endpoint, socket, &destination->address, burst);
        const bool answers =
            destination->has_receiver && sender->now.ns - destination->heard_ns <= SILENCE_NS;
        if (sent < (answers ? 0 : burst.count))
            destination->resting_until_ns = sender->now.ns + REST_AFTER_FAILURE_NS;
        if (answers)
            most = (int)lgn_max(most, sent);
    }
    return most < 0 ? burst.count : most;
}

/* A receiver on a host with several addresses may answer from any of them. */
static bool leads_to(const struct destination *destination, int64_t receiver_id,
                     const struct lgn_address *from)
{
    return destination->has_receiver && destination->receiver_id == receiver_id &&
           lgn_address_port(&destination->address) == lgn_address_port(from);
}

static struct destination *find(const struct lgn_send_endpoint *endpoint, int64_t receiver_id,
                                const struct lgn_address *from)
{
    struct destination *same_address = NULL;
    struct destination *destination = NULL;
    LGN_LIST_EACH (destination, &endpoint->destinations) {
        if (leads_to(destination, receiver_id, from))
            return destination;
        if (!same_address && lgn_address_equals(&destination->address, from))
            same_address = destination;
    }
    return same_address;
}

static struct destination *add_dynamic(struct lgn_send_endpoint *endpoint,
                                       const struct lgn_address *from)
{
    struct lgn_agent_context *sender = endpoint->base.agent;
    if (endpoint->destinations.count >= LGN_DYNAMIC_DESTINATIONS_MAX) {
        lgn_agent_error(sender,
                        "%s has its limit of %d receivers, so another is refused; use multicast",
                        endpoint->base.text, LGN_DYNAMIC_DESTINATIONS_MAX);
        return NULL;
    }
    struct destination *destination =
        lgn_list_push_new(&endpoint->destinations, sizeof *destination);
    if (!destination)
        return NULL;
    destination->endpoint = endpoint;
    destination->id = -1;
    destination->address = *from;
    publish_count(endpoint);
    return destination;
}

void lgn_destinations_on_status(struct lgn_send_endpoint *endpoint, int64_t receiver_id,
                                const struct lgn_address *from)
{
    struct destination *destination = find(endpoint, receiver_id, from);
    if (!destination && endpoint->base.mode == LGN_CONTROL_DYNAMIC)
        destination = add_dynamic(endpoint, from);
    if (!destination)
        return;
    destination->has_receiver = true;
    destination->receiver_id = receiver_id;
    destination->heard_ns = endpoint->base.agent->now.ns;
    lgn_name_heard(&destination->name, destination->heard_ns);
}

int64_t lgn_destinations_find_id(const struct lgn_send_endpoint *endpoint, int64_t receiver_id,
                                 const struct lgn_address *from)
{
    const struct destination *destination = find(endpoint, receiver_id, from);
    return destination ? destination->id : -1;
}

/* ---- On the conductor ---- */

static int check(const struct lgn_send_endpoint *endpoint, const struct lgn_channel *channel)
{
    LGN_ASSERT_THREAD(LGN_DRIVER_CONDUCTOR_THREAD);
    if (endpoint->base.mode != LGN_CONTROL_MANUAL || !endpoint->has_destinations)
        return lgn_fail(-EINVAL,
                        "%s takes no destinations; add the publication with "
                        "control-mode=manual",
                        endpoint->base.text);
    if (!channel)
        return 0;
    if (channel->uri.spy || !channel->endpoint.given || channel->endpoint.name.port == 0)
        return lgn_fail(-EINVAL,
                        "a publication's destination must be aeron:udp?endpoint=HOST:PORT, "
                        "with a port above 0");
    return lgn_destination_params_check(channel);
}

static int open_socket(struct destination *destination)
{
    struct lgn_send_endpoint *endpoint = destination->endpoint;
    struct lgn_socket_spec spec = {.bind = endpoint->socket->bound, .shares = endpoint->socket};
    if (lgn_endpoint_open_socket(&endpoint->base, &spec, NULL, &destination->socket) != 0)
        return LGN_REFUSED;
    destination->socket->on_packets = endpoint->socket->on_packets;
    destination->socket->context = endpoint;
    return 0;
}

int lgn_destination_add(struct lgn_send_endpoint *endpoint, const struct lgn_channel *channel,
                        int64_t id)
{
    int rc = check(endpoint, channel);
    if (rc == 0)
        rc = lgn_list_reserve(&endpoint->added, endpoint->added.count + 1);
    if (rc < 0)
        return rc;
    struct destination *destination = calloc(1, sizeof *destination);
    if (!destination)
        return lgn_fail_no_memory();
    destination->endpoint = endpoint;
    destination->id = id;
    destination->place = channel->endpoint;
    destination->address = channel->endpoint.address;
    rc = open_socket(destination);
    if (rc == 0)
        rc = lgn_name_watch(endpoint->base.table->resolver, &destination->name, &destination->place,
                            endpoint->base.agent, follow_name);
    if (rc < 0) {
        if (destination->socket)
            destination->socket->ops->close(destination->socket);
        free(destination);
        return rc;
    }
    (void)lgn_list_push(&endpoint->added, destination);
    lgn_agent_post(endpoint->base.agent, &destination->adding, start_sending);
    return 0;
}

static void withdraw(struct destination *destination)
{
    struct lgn_send_endpoint *endpoint = destination->endpoint;
    lgn_list_remove(&endpoint->added, destination);
    lgn_name_unwatch(endpoint->base.table->resolver, &destination->name);
    lgn_agent_post(endpoint->base.agent, &destination->removing, stop_sending);
}

/* The spelling comes first, since a name may have moved to where another destination was. */
static struct destination *find_added(const struct lgn_send_endpoint *endpoint,
                                      const struct lgn_channel *channel, int64_t id)
{
    struct destination *same_address = NULL;
    struct destination *destination = NULL;
    LGN_LIST_EACH (destination, &endpoint->added) {
        const struct lgn_uri_address *place = &destination->place;
        if (channel ? lgn_uri_address_is_spelled_as(place, &channel->endpoint)
                    : destination->id == id)
            return destination;
        if (channel && !same_address && lgn_uri_address_is_same(place, &channel->endpoint))
            same_address = destination;
    }
    return same_address;
}

int lgn_destination_remove(struct lgn_send_endpoint *endpoint, const struct lgn_channel *channel,
                           int64_t id)
{
    const int rc = check(endpoint, channel);
    struct destination *destination = rc < 0 ? NULL : find_added(endpoint, channel, id);
    if (destination)
        withdraw(destination);
    return rc;
}

void lgn_destinations_forget(struct lgn_send_endpoint *endpoint)
{
    struct destination *destination = NULL;
    LGN_LIST_EACH_REVERSE (destination, &endpoint->added)
        withdraw(destination);
    lgn_list_free(&endpoint->added);
}
