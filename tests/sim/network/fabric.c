#include "sim/network/fabric.h"

#include <stdlib.h>

#include "base/text.h"
#include "support/test.h"

enum { FIRST_FREE_PORT = 50000, DEFAULT_BUFFER = 256 * 1024, POLL_BATCH = 16, RUN_MAX = 64 };

#define NEIGHBOUR_WAIT_NS (3 * LGN_SECOND)

struct flight {
    struct flight *next; /* In a socket's queue. */
    int64_t arrival_ns;
    int host;
    struct lgn_address from, to;
    int64_t burst_bytes; /* Of all that was sent with it. */
    size_t length;
    _Alignas(32) uint8_t bytes[];
};

struct fabric_socket {
    struct lgn_socket base;
    struct fabric_host *host;
    struct lgn_address peer, group;
    struct flight *oldest, **queue_end;
    int64_t queued_bytes, drops;
    int64_t stuck_bytes, stuck_until_ns; /* Of its send buffer. */
    bool is_plain;
};

struct fabric_poller {
    struct lgn_poller base;
    struct fabric *fabric;
    int descriptor;
    struct lgn_list sockets;
};

struct lgn_address fabric_address(int host, sa_family_t family, uint16_t port)
{
    struct lgn_host_port name = {.port = port};
    lgn_format(name.host, sizeof name.host, family == AF_INET6 ? "2001:db8::%d" : "192.0.2.%d",
               host);
    struct lgn_address address = {0};
    lgn_address_from_literal(&address, &name);
    return address;
}

static bool is_address_of(const struct fabric_host *host, const struct lgn_address *address)
{
    const uint8_t last = address->any.sa_family == AF_INET6 ? address->v6.sin6_addr.s6_addr[15]
                                                            : ntohl(address->v4.sin_addr.s_addr);
    return last == host->number;
}

/* The allocation ends with the datagram, so that a sanitizer sees any read past it. */
static struct flight *copy_flight(const struct flight *header, const void *bytes)
{
    void *memory = NULL;
    assert_int_equal(posix_memalign(&memory, 32, sizeof *header + header->length), 0);
    struct flight *flight = memory;
    *flight = *header;
    memcpy(flight->bytes, bytes, header->length);
    return flight;
}

static bool strikes(struct fabric *fabric, double share, int64_t *count)
{
    const bool struck = lgn_random_fraction(&fabric->random) < share;
    *count += struck;
    return struck;
}

static void launch(struct fabric *fabric, const struct flight *header, const void *bytes, bool late)
{
    struct flight *flight = copy_flight(header, bytes);
    flight->arrival_ns = header->arrival_ns + fabric->faults.delay_ns;
    if (late)
        flight->arrival_ns += lgn_random_below(&fabric->random, fabric->faults.jitter_ns + 1);

    struct lgn_list *flights = &fabric->flights;
    assert_ok(lgn_list_push(flights, flight));
    size_t place = flights->count - 1;
    for (;
         place > 0 && ((struct flight *)flights->items[place - 1])->arrival_ns > flight->arrival_ns;
         place--)
        flights->items[place] = flights->items[place - 1];
    flights->items[place] = flight;
}

static void carry(struct fabric_host *source, const struct flight *header, const void *bytes)
{
    struct fabric *fabric = source->fabric;
    const struct fabric_faults *faults = &fabric->faults;
    const struct fabric_host *target = &fabric->hosts[header->host];
    if (source->isolated != target->isolated || source->is_mute || target->is_off) {
        fabric->cut_off++;
    } else if (!strikes(fabric, faults->loss, &fabric->lost)) {
        launch(fabric, header, bytes, strikes(fabric, faults->reordering, &fabric->reordered));
        if (strikes(fabric, faults->duplication, &fabric->duplicated))
            launch(fabric, header, bytes, true);
    }
}

static bool listens_to(const struct fabric_socket *socket, const struct flight *flight)
{
    if (socket->host->number != flight->host ||
        lgn_address_port(&socket->base.bound) != lgn_address_port(&flight->to) ||
        socket->base.bound.any.sa_family != flight->to.any.sa_family)
        return false;
    if (socket->peer.any.sa_family && !lgn_address_equals(&socket->peer, &flight->from))
        return false;
    return !lgn_address_is_multicast(&flight->to) ||
           lgn_address_equals(&socket->group, &flight->to);
}

static bool has_listener(const struct fabric *fabric, const struct flight *flight)
{
    const struct fabric_socket *socket = NULL;
    LGN_LIST_EACH (socket, &fabric->sockets)
        if (listens_to(socket, flight))
            return true;
    return false;
}

static void add_to_digest(struct fabric *fabric, const struct lgn_datagram *datagram)
{
    fabric->digest = (fabric->digest ^ (uint64_t)fabric->now_ns) * 31 + datagram->length;
    for (size_t i = 0; i < datagram->length && i < 48; i++)
        fabric->digest = fabric->digest * 31 + ((const uint8_t *)datagram->bytes)[i];
}

/* How many of the leading datagrams go as one packet, and their bytes. */
static int run_of(const struct lgn_datagram *datagrams, int count, int64_t run_bytes,
                  int64_t *bytes)
{
    int run = 1;
    *bytes = datagrams[0].length;
    while (run < count && run < RUN_MAX && datagrams[run - 1].length == datagrams[0].length &&
           datagrams[run].length <= datagrams[0].length &&
           *bytes + (int64_t)datagrams[run].length <= run_bytes)
        *bytes += datagrams[run++].length;
    return run;
}

/* When the packet has left the host's link, or -1 if it is dropped on the way. */
static int64_t departure_of(struct fabric_host *host, int64_t bytes)
{
    struct fabric *fabric = host->fabric;
    const struct fabric_faults *faults = &fabric->faults;
    if (faults->largest_packet && bytes > faults->largest_packet) {
        fabric->oversized++;
        return -1;
    }
    const int64_t rate = faults->bytes_per_second;
    const int64_t start_ns = lgn_max(host->link_free_ns, fabric->now_ns);
    if (rate && (start_ns - fabric->now_ns) * rate / LGN_SECOND + bytes > faults->queue_bytes) {
        fabric->overflowed++;
        return -1;
    }
    fabric->longest_run = lgn_max(fabric->longest_run, bytes);
    return host->link_free_ns = rate ? start_ns + bytes * LGN_SECOND / rate : fabric->now_ns;
}

/* Whether the send buffer takes it. */
static bool has_room(struct fabric_socket *socket, const struct lgn_address *to, int64_t bytes)
{
    const struct fabric *fabric = socket->host->fabric;
    if (fabric->now_ns >= socket->stuck_until_ns) {
        socket->stuck_bytes = 0;
        socket->stuck_until_ns = fabric->now_ns + NEIGHBOUR_WAIT_NS;
    }
    if (socket->stuck_bytes >= socket->base.send_buffer)
        return false;
    for (int host = 1; host < FABRIC_HOSTS_MAX; host++)
        if (fabric->hosts[host].is_off && is_address_of(&fabric->hosts[host], to))
            socket->stuck_bytes += bytes;
    return true;
}

static void spread(struct fabric_socket *socket, struct flight *header,
                   const struct lgn_datagram *datagram)
{
    struct fabric *fabric = socket->host->fabric;
    const bool multicast = lgn_address_is_multicast(&header->to);
    header->length = datagram->length;
    for (header->host = 1; header->host < FABRIC_HOSTS_MAX; header->host++)
        if (multicast ? has_listener(fabric, header)
                      : is_address_of(&fabric->hosts[header->host], &header->to))
            carry(socket->host, header, datagram->bytes);
}

static int send_datagrams(struct lgn_socket *base, const struct lgn_address *to,
                          const struct lgn_datagram *datagrams, int count, int32_t run_bytes)
{
    struct fabric_socket *socket = (struct fabric_socket *)base;
    struct fabric *fabric = socket->host->fabric;
    assert_in_range(count, 0, LGN_SEND_BATCH_MAX);
    if (count > 0 && lgn_random_fraction(&fabric->random) < fabric->faults.short_sends)
        count = lgn_random_below(&fabric->random, count);

    struct flight header = {.to = to ? *to : socket->peer};
    if (!header.to.any.sa_family)
        fail_msg("a socket with no peer was given no destination");
    header.from = fabric_address(socket->host->number, header.to.any.sa_family,
                                 lgn_address_port(&base->bound));
    for (int i = 0; i < count; i++)
        header.burst_bytes += datagrams[i].length;
    for (int first = 0, run; first < count; first += run) {
        int64_t bytes;
        run = run_of(datagrams + first, count - first, run_bytes, &bytes);
        if (!has_room(socket, &header.to, bytes))
            return first;
        header.arrival_ns = departure_of(socket->host, bytes);
        for (int i = first; i < first + run; i++) {
            add_to_digest(fabric, &datagrams[i]);
            if (header.arrival_ns >= 0)
                spread(socket, &header, &datagrams[i]);
        }
    }
    return count;
}

static void arrive(struct fabric *fabric, const struct flight *flight)
{
    struct fabric_socket *socket = NULL;
    LGN_LIST_EACH (socket, &fabric->sockets) {
        if (!listens_to(socket, flight))
            continue;
        const int64_t largest = socket->host->largest_joined;
        if (largest && !socket->is_plain && flight->burst_bytes > largest) {
            fabric->oversized++;
        } else if (socket->queued_bytes > socket->base.receive_buffer) {
            socket->drops++;
        } else {
            *socket->queue_end = copy_flight(flight, flight->bytes);
            socket->queue_end = &(*socket->queue_end)->next;
            socket->queued_bytes += flight->length;
        }
        if (!lgn_address_is_multicast(&flight->to))
            return;
    }
}

int64_t fabric_next_arrival_ns(const struct fabric *fabric)
{
    const struct flight *next = lgn_list_at(&fabric->flights, 0);
    return next ? next->arrival_ns : INT64_MAX;
}

void fabric_advance(struct fabric *fabric, int64_t now_ns)
{
    fabric->now_ns = now_ns;
    while (fabric_next_arrival_ns(fabric) <= now_ns) {
        struct flight *flight = fabric->flights.items[0];
        lgn_list_remove_at(&fabric->flights, 0);
        arrive(fabric, flight);
        free(flight);
    }
}

static struct flight *dequeue(struct fabric_socket *socket)
{
    struct flight *flight = socket->oldest;
    socket->oldest = flight->next;
    if (!socket->oldest)
        socket->queue_end = &socket->oldest;
    socket->queued_bytes -= flight->length;
    return flight;
}

static int connect_socket(struct lgn_socket *socket, const struct lgn_address *peer)
{
    ((struct fabric_socket *)socket)->peer = *peer;
    return 0;
}

static void coalesce(struct lgn_socket *socket, bool is_wanted)
{
    ((struct fabric_socket *)socket)->is_plain = !is_wanted;
}

static int64_t count_drops(struct lgn_socket *socket)
{
    return ((struct fabric_socket *)socket)->drops;
}

static void close_socket(struct lgn_socket *base)
{
    struct fabric_socket *socket = (struct fabric_socket *)base;
    while (socket->oldest)
        free(dequeue(socket));
    lgn_list_remove(&socket->host->fabric->sockets, socket);
    free(socket);
}

void fabric_close_sockets(struct fabric_host *host)
{
    struct fabric_socket *socket = NULL;
    LGN_LIST_EACH_REVERSE (socket, &host->fabric->sockets)
        if (socket->host == host)
            close_socket(&socket->base);
}

static bool is_taken(const struct fabric_host *host, const struct lgn_socket_spec *spec)
{
    const struct fabric_socket *other = NULL;
    LGN_LIST_EACH (other, &host->fabric->sockets)
        if (other->host == host &&
            lgn_address_port(&other->base.bound) == lgn_address_port(&spec->bind) &&
            !(other->group.any.sa_family && spec->group.any.sa_family))
            return true;
    return false;
}

static int open_socket(struct lgn_network *network, const struct lgn_socket_spec *spec,
                       struct lgn_socket **opened)
{
    static const struct lgn_socket_ops ops = {send_datagrams, connect_socket, coalesce, count_drops,
                                              close_socket};
    struct fabric_host *host = (struct fabric_host *)network;
    if (!lgn_address_is_wildcard(&spec->bind) && !is_address_of(host, &spec->bind))
        return lgn_fail(-EADDRNOTAVAIL, "host %d cannot bind another's address", host->number);
    if (!spec->shares && is_taken(host, spec))
        return lgn_fail(-EADDRINUSE, "host %d already uses that port", host->number);

    struct fabric_socket *socket = malloc(sizeof *socket);
    assert_non_null(socket);
    *socket = (struct fabric_socket){
        .base = {.ops = &ops,
                 .bound = spec->bind,
                 .send_buffer = spec->send_buffer ? spec->send_buffer : DEFAULT_BUFFER,
                 .receive_buffer = spec->receive_buffer ? spec->receive_buffer : DEFAULT_BUFFER,
                 .offloads = true},
        .host = host,
        .peer = spec->peer,
        .group = spec->group,
        .queue_end = &socket->oldest,
    };
    if (lgn_address_port(&spec->bind) == 0)
        lgn_address_set_port(&socket->base.bound, host->next_port++);
    *opened = &socket->base;
    return lgn_list_push(&host->fabric->sockets, socket);
}

static int read_socket(struct fabric_socket *socket)
{
    struct flight *flights[POLL_BATCH];
    struct lgn_packet packets[POLL_BATCH];
    int count = 0;
    for (; count < POLL_BATCH && socket->oldest; count++) {
        struct flight *flight = flights[count] = dequeue(socket);
        packets[count] = (struct lgn_packet){flight->bytes, flight->length, &flight->from, 0};
    }
    if (count > 0)
        socket->base.on_packets(&socket->base, packets, count);
    for (int i = 0; i < count; i++)
        free(flights[i]);
    return count;
}

static struct lgn_list *sockets_of(struct lgn_poller *poller)
{
    return &((struct fabric_poller *)poller)->sockets;
}

static int poll_sockets(struct lgn_poller *poller)
{
    int count = 0;
    struct fabric_socket *socket = NULL;
    LGN_LIST_EACH (socket, sockets_of(poller))
        count += read_socket(socket);
    return count;
}

static int add_socket(struct lgn_poller *poller, struct lgn_socket *socket)
{
    return lgn_list_push(sockets_of(poller), socket);
}

static void remove_socket(struct lgn_poller *poller, struct lgn_socket *socket)
{
    lgn_list_remove(sockets_of(poller), socket);
}

bool fabric_poller_is_ready(struct lgn_poller *poller)
{
    const struct fabric_socket *socket = NULL;
    LGN_LIST_EACH (socket, sockets_of(poller))
        if (socket->oldest)
            return true;
    return false;
}

static int descriptor(struct lgn_poller *poller)
{
    return ((struct fabric_poller *)poller)->descriptor;
}

static void close_poller(struct lgn_poller *poller)
{
    if (descriptor(poller) >= 0)
        ((struct fabric_poller *)poller)->fabric->close_descriptor(descriptor(poller));
    lgn_list_free(sockets_of(poller));
    free(poller);
}

static int open_poller(struct lgn_network *network, struct lgn_poller **opened)
{
    static const struct lgn_poller_ops ops = {add_socket, remove_socket, poll_sockets, descriptor,
                                              close_poller};
    struct fabric_poller *poller = calloc(1, sizeof *poller);
    assert_non_null(poller);
    struct fabric *fabric = ((struct fabric_host *)network)->fabric;
    poller->base.ops = &ops;
    poller->fabric = fabric;
    poller->descriptor = fabric->open_descriptor ? fabric->open_descriptor(&poller->base) : -1;
    *opened = &poller->base;
    return 0;
}

static int resolve(struct lgn_network *network, const struct lgn_host_port *name,
                   struct lgn_address *address)
{
    struct fabric *fabric = ((struct fabric_host *)network)->fabric;
    if (lgn_address_from_literal(address, name))
        return 0;
    fabric->stalled_lookups += fabric->lookups_stall;
    while (fabric->lookups_stall)
        lgn_sleep_ns(LGN_MS);
    const int host = fabric->named_host;
    if (host == 0 || strcmp(name->host, FABRIC_NAME) != 0)
        return lgn_fail(-EHOSTUNREACH, "cannot resolve host \"%s\"", name->host);
    *address = fabric_address(host, AF_INET, name->port);
    return 0;
}

/* A host has one interface. */
static int find_interface(struct lgn_network *network, const char *text, sa_family_t family,
                          struct lgn_interface *interface)
{
    const int number = ((struct fabric_host *)network)->number;
    *interface = (struct lgn_interface){fabric_address(number, family, 0), .index = 1};
    return 0;
}

void fabric_init(struct fabric *fabric, uint64_t seed, int64_t now_ns)
{
    static const struct lgn_network_ops ops = {open_socket, open_poller, resolve, find_interface};
    *fabric = (struct fabric){.now_ns = now_ns, .random = {seed}};
    for (int number = 1; number < FABRIC_HOSTS_MAX; number++)
        fabric->hosts[number] = (struct fabric_host){
            {&ops, &fabric->hosts[number].network}, fabric, number, .next_port = FIRST_FREE_PORT};
}

void fabric_free(struct fabric *fabric)
{
    struct flight *flight = NULL;
    LGN_LIST_EACH (flight, &fabric->flights)
        free(flight);
    lgn_list_free(&fabric->flights);
    lgn_list_free(&fabric->sockets);
}
