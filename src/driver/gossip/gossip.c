#include "driver/gossip/gossip.h"

#include <stdlib.h>

#include "base/text.h"
#include "driver/core/async_tasks.h"
#include "driver/core/counters.h"
#include "driver/gossip/peers.h"

#define POLL_NS (10 * LGN_MS)

enum { BOOTSTRAPS_MAX = 20, SOCKET_BUFFER = 1024 * 1024, ITEM_MAX = LGN_HOST_MAX + 8 };

/* Stock reads a hundred datagrams a second, so they are filled, but to no more than most paths
 * take.
 */
enum { FRAME_MAX = 1408 };

struct bootstrap {
    char item[ITEM_MAX];
    struct lgn_host_port name;
    struct lgn_address address;
    struct lgn_lookup *lookup;
    struct lgn_driver_counter counter;
};

struct lgn_gossip {
    struct lgn_conductor_context *conductor;
    struct lgn_socket *socket;
    struct lgn_poller *poller;
    struct lgn_peers peers;
    struct lgn_driver_counter neighbour_counter, name_counter;
    int64_t poll_due_ns, announce_due_ns, relay_due_ns, lookup_due_ns;
    int bootstrap_count;
    struct bootstrap bootstraps[BOOTSTRAPS_MAX];
};

static int64_t now_of(const struct lgn_gossip *gossip)
{
    return gossip->conductor->agent.now.ns;
}

bool lgn_gossip_find(const struct lgn_gossip *gossip, const struct lgn_host_port *name,
                     struct lgn_address *address)
{
    if (!gossip)
        return false;
    const struct lgn_span host = lgn_span_of(name->host);
    const struct lgn_peer *peer = lgn_peers_find_name(&gossip->peers, host, AF_INET);
    if (!peer)
        peer = lgn_peers_find_name(&gossip->peers, host, AF_INET6);
    if (!peer && !lgn_span_is(host, gossip->peers.own_name))
        return false;
    *address = peer ? peer->address : gossip->socket->bound;
    lgn_address_set_port(address, name->port);
    return true;
}

/* ---- Hearing ---- */

static void hear(struct lgn_gossip *gossip, const struct lgn_packet *packet)
{
    struct lgn_conductor_context *conductor = gossip->conductor;
    struct lgn_gossip_entry entry;
    size_t offset = LGN_GOSSIP_HEADER;
    int rc = lgn_gossip_is_frame(packet->bytes, packet->length) ? 1 : -EBADMSG;
    while (rc > 0 && (rc = lgn_gossip_decode(&entry, packet->bytes, packet->length, &offset)) > 0)
        if (!lgn_peers_hear(&gossip->peers, &entry, packet->from, now_of(gossip)))
            lgn_agent_warn_once(&conductor->agent,
                                "name gossip has its limit of %d drivers, and ignores others; give "
                                "them host names",
                                LGN_PEERS_MAX);
    if (rc < 0)
        lgn_system_add(&conductor->agent, LGN_SYS_INVALID_PACKETS, 1);
}

static void on_packets(struct lgn_socket *socket, struct lgn_packet *packets, int count)
{
    for (int i = 0; i < count; i++)
        hear(socket->context, &packets[i]);
}

/* ---- Telling ---- */

/* All of it is repeated, so a failure is only counted. */
static void send_to(struct lgn_gossip *gossip, const struct lgn_address *to, const uint8_t *frame,
                    size_t length)
{
    struct lgn_socket *socket = gossip->socket;
    if (socket->ops->send(socket, to, &(struct lgn_datagram){frame, length}, 1, LGN_RUN_NONE) < 1)
        lgn_system_add(&gossip->conductor->agent, LGN_SYS_SHORT_SENDS, 1);
}

static void send_to_neighbours(struct lgn_gossip *gossip, const uint8_t *frame, size_t length)
{
    const struct lgn_peer *neighbour = NULL;
    LGN_LIST_EACH (neighbour, &gossip->peers.neighbours)
        send_to(gossip, &neighbour->address, frame, length);
}

static bool is_neighbour(const struct lgn_gossip *gossip, const struct bootstrap *bootstrap)
{
    return lgn_peers_find_neighbour(&gossip->peers, &bootstrap->address) != NULL;
}

static void announce(struct lgn_gossip *gossip)
{
    uint8_t frame[LGN_GOSSIP_HEADER + LGN_GOSSIP_ENTRY_MAX];
    struct lgn_gossip_entry entry =
        lgn_peers_entry(lgn_span_of(gossip->peers.own_name), &gossip->socket->bound, 0);
    entry.is_self = true;
    const size_t length = lgn_gossip_append(frame, 0, &entry);
    send_to_neighbours(gossip, frame, length);
    for (int i = 0; i < gossip->bootstrap_count; i++) {
        const struct bootstrap *bootstrap = &gossip->bootstraps[i];
        const bool is_met = is_neighbour(gossip, bootstrap);
        lgn_release(bootstrap->counter.value, is_met);
        if (!is_met && lgn_is_address(&bootstrap->address))
            send_to(gossip, &bootstrap->address, frame, length);
    }
}

static void relay(struct lgn_gossip *gossip)
{
    const size_t most = (size_t)lgn_min(gossip->conductor->config->mtu, FRAME_MAX);
    uint8_t frame[FRAME_MAX];
    size_t length = 0;
    const struct lgn_peer *peer = NULL;
    LGN_LIST_EACH (peer, &gossip->peers.names) {
        const struct lgn_gossip_entry entry =
            lgn_peers_entry((struct lgn_span){peer->name, peer->name_length}, &peer->address,
                            now_of(gossip) - peer->active_ns);
        if (length > 0 && length + lgn_gossip_entry_length(&entry) > most) {
            send_to_neighbours(gossip, frame, length);
            length = 0;
        }
        length = lgn_gossip_append(frame, length, &entry);
    }
    if (length > 0)
        send_to_neighbours(gossip, frame, length);
}

/* ---- Bootstrap neighbours ---- */

/* Programs read the addresses out of these labels. */
static void write_labels(struct lgn_gossip *gossip)
{
    const struct lgn_counters *counters = &gossip->conductor->cnc->counters;
    char label[LGN_COUNTER_LABEL_MAX + 1], first[LGN_ADDRESS_TEXT_MAX] = "";
    char text[LGN_ADDRESS_TEXT_MAX];
    for (int i = gossip->bootstrap_count - 1; i >= 0; i--) {
        const struct bootstrap *bootstrap = &gossip->bootstraps[i];
        const bool is_known = lgn_is_address(&bootstrap->address);
        lgn_format(label, sizeof label, "Bootstrap neighbor: name=%s resolved=%s", bootstrap->item,
                   is_known ? lgn_address_format(&bootstrap->address, first) : "");
        lgn_counters_set_label(counters, bootstrap->counter.id, label);
    }
    lgn_format(label, sizeof label, "Resolver neighbors: bound %s%s%s",
               lgn_address_format(&gossip->socket->bound, text), *first ? " bootstrap " : "",
               first);
    lgn_counters_set_label(counters, gossip->neighbour_counter.id, label);
}

static void look_up(struct lgn_gossip *gossip, struct bootstrap *bootstrap, bool is_due)
{
    struct lgn_conductor_context *conductor = gossip->conductor;
    struct lgn_name_question question = {.address = bootstrap->address};
    int rc = 0;
    if (is_due && !bootstrap->lookup && !is_neighbour(gossip, bootstrap) &&
        !lgn_address_from_literal(&question.address, &bootstrap->name))
        rc = lgn_driver_look_up_name(conductor, &bootstrap->lookup, &bootstrap->name);
    if (bootstrap->lookup)
        rc = lgn_driver_finish_lookup(conductor, &bootstrap->lookup, &question);
    if (rc < 0) {
        lgn_set_errmsg("bootstrap neighbour %s: %s", bootstrap->item, lgn_errmsg());
        lgn_agent_report_warning(&conductor->agent);
    }
    if (rc != 0 || lgn_address_equals(&question.address, &bootstrap->address))
        return;
    bootstrap->address = question.address;
    gossip->announce_due_ns = now_of(gossip);
    write_labels(gossip);
}

/* ---- The duty cycle ---- */

static bool take_turn(const struct lgn_gossip *gossip, int64_t *due_ns, int64_t period_ns)
{
    if (now_of(gossip) < *due_ns)
        return false;
    *due_ns = lgn_add_saturating(now_of(gossip), period_ns);
    return true;
}

void lgn_gossip_run(struct lgn_gossip *gossip)
{
    LGN_ASSERT_THREAD(LGN_DRIVER_CONDUCTOR_THREAD);
    const struct lgn_driver_config *config = gossip->conductor->config;
    if (!take_turn(gossip, &gossip->poll_due_ns, POLL_NS))
        return;
    gossip->poller->ops->poll(gossip->poller);
    if (lgn_agent_may_time_out(&gossip->conductor->agent))
        lgn_peers_expire(&gossip->peers, now_of(gossip));
    lgn_release(gossip->neighbour_counter.value, (int64_t)gossip->peers.neighbours.count);
    lgn_release(gossip->name_counter.value, (int64_t)gossip->peers.names.count);

    const bool is_due = take_turn(gossip, &gossip->lookup_due_ns, config->bootstrap_interval_ns);
    for (int i = 0; i < gossip->bootstrap_count; i++)
        look_up(gossip, &gossip->bootstraps[i], is_due);
    if (take_turn(gossip, &gossip->announce_due_ns, config->self_resolution_interval_ns))
        announce(gossip);
    if (take_turn(gossip, &gossip->relay_due_ns, config->neighbour_resolution_interval_ns))
        relay(gossip);
}

/* ---- Opening and closing ---- */

static int parse_bootstraps(struct lgn_gossip *gossip, const char *list)
{
    static const char separators[] = ", \t";
    while (list && *(list += strspn(list, separators))) {
        const struct lgn_span item = {list, strcspn(list, separators)};
        if (gossip->bootstrap_count == BOOTSTRAPS_MAX)
            return lgn_fail(-EINVAL, "it has more than %d items; one or two are enough",
                            BOOTSTRAPS_MAX);
        struct bootstrap *bootstrap = &gossip->bootstraps[gossip->bootstrap_count++];
        lgn_span_copy(item, bootstrap->item, sizeof bootstrap->item);
        if (lgn_host_port_parse(&bootstrap->name, bootstrap->item) < 0)
            return -EINVAL;
        list += item.length;
    }
    return 0;
}

static int open_socket(struct lgn_gossip *gossip, const char *interface)
{
    struct lgn_network *network = gossip->conductor->config->network;
    char text[ITEM_MAX];
    lgn_span_copy((struct lgn_span){interface, strcspn(interface, "/")}, text, sizeof text);
    struct lgn_host_port name;
    struct lgn_socket_spec spec = {.send_buffer = SOCKET_BUFFER, .receive_buffer = SOCKET_BUFFER};
    int rc = lgn_host_port_parse(&name, text);
    if (rc == 0)
        rc = network->resolver->ops->resolve(network->resolver, &name, &spec.bind);
    if (rc == 0)
        rc = network->ops->open_socket(network, &spec, &gossip->socket);
    if (rc == 0)
        rc = network->ops->open_poller(network, &gossip->poller);
    if (rc != 0)
        return rc;
    gossip->socket->on_packets = on_packets;
    gossip->socket->context = gossip;
    gossip->peers.own_port = lgn_address_port(&gossip->socket->bound);
    return gossip->poller->ops->add(gossip->poller, lgn_socket_to_poll(gossip->socket));
}

static int add_counters(struct lgn_gossip *gossip)
{
    struct lgn_conductor_context *conductor = gossip->conductor;
    char label[LGN_COUNTER_LABEL_MAX + 1];
    lgn_format(label, sizeof label, "Resolver cache entries: name=%s", gossip->peers.own_name);
    int rc =
        lgn_driver_counter_add(conductor, &gossip->neighbour_counter,
                               &(struct lgn_counter_spec){.type_id = LGN_TYPE_RESOLVER_NEIGHBOURS});
    if (rc == 0)
        rc = lgn_driver_counter_add(conductor, &gossip->name_counter,
                                    &(struct lgn_counter_spec){.type_id = LGN_TYPE_RESOLVER_NAMES,
                                                               .label = lgn_span_of(label)});
    for (int32_t i = 0; rc == 0 && i < gossip->bootstrap_count; i++)
        rc = lgn_driver_counter_add(
            conductor, &gossip->bootstraps[i].counter,
            &(struct lgn_counter_spec){.type_id = LGN_TYPE_BOOTSTRAP_NEIGHBOUR,
                                       .key = {(const char *)&i, sizeof i}});
    if (rc == 0)
        write_labels(gossip);
    return rc;
}

int lgn_gossip_open(struct lgn_gossip **opened, struct lgn_conductor_context *conductor)
{
    const struct lgn_driver_config *config = conductor->config;
    struct lgn_gossip *gossip = *opened = calloc(1, sizeof *gossip);
    if (!gossip)
        return lgn_fail_no_memory();
    gossip->conductor = conductor;
    gossip->peers = (struct lgn_peers){.own_name = config->resolver_name,
                                       .timeout_ns = config->neighbour_timeout_ns};
    if (parse_bootstraps(gossip, config->bootstrap_neighbours) < 0)
        return lgn_fail(-EINVAL, "aeron.driver.resolver.bootstrap.neighbor: %s", lgn_errmsg());
    const int rc = open_socket(gossip, config->resolver_interface);
    return rc < 0 ? lgn_fail(rc, "aeron.driver.resolver.interface: %s", lgn_errmsg())
                  : add_counters(gossip);
}

void lgn_gossip_close(struct lgn_gossip *gossip)
{
    if (!gossip)
        return;
    for (int i = 0; i < gossip->bootstrap_count; i++)
        lgn_lookup_end(&gossip->bootstraps[i].lookup);
    if (gossip->poller) {
        gossip->poller->ops->remove(gossip->poller, lgn_socket_to_poll(gossip->socket));
        gossip->poller->ops->close(gossip->poller);
    }
    if (gossip->socket)
        gossip->socket->ops->close(gossip->socket);
    lgn_peers_free(&gossip->peers);
    free(gossip);
}
