/* Opens and configures the kernel's UDP sockets.
 *
 * Invariant: a socket never blocks, and hears no multicast group that it did not join.
 * Thread: as network.h.
 */
#include <linux/sock_diag.h>
#include <netinet/udp.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/fork.h"
#include "driver/net/kernel.h"

static bool set_option(int fd, int level, int option, int value)
{
    return setsockopt(fd, level, option, &value, sizeof value) == 0;
}

static int fail_on(const char *action, const struct lgn_address *address, const char *remedy)
{
    const int code = lgn_errno();
    char text[LGN_ADDRESS_TEXT_MAX];
    return lgn_fail(code, "cannot %s %s: %s; %s", action, lgn_address_format(address, text),
                    strerror(-code), remedy);
}

/* The kernel silently caps the request, and reports it doubled to cover its own bookkeeping. */
static bool size_buffer(int fd, int option, int wanted, int *granted)
{
    int doubled = 0;
    socklen_t length = sizeof doubled;
    if ((wanted > 0 && !set_option(fd, SOL_SOCKET, option, wanted)) ||
        getsockopt(fd, SOL_SOCKET, option, &doubled, &length) < 0)
        return false;
    *granted = doubled / 2;
    return true;
}

static void enable_offload(struct lgn_kernel_socket *socket)
{
    /* A kernel without the option would ignore it in a send, and make one long datagram. */
    if (set_option(socket->fd, SOL_UDP, UDP_SEGMENT, 0))
        socket->max_segment = UINT16_MAX;
    socket->base.offloads = socket->max_segment > 0;
    socket->may_coalesce = set_option(socket->fd, SOL_UDP, UDP_GRO, 1);
}

static void coalesce(struct lgn_socket *base, bool is_wanted)
{
    const struct lgn_kernel_socket *socket = lgn_kernel_socket_of(base);
    if (socket->may_coalesce)
        set_option(socket->fd, SOL_UDP, UDP_GRO, is_wanted);
}

static int64_t count_drops(struct lgn_socket *socket)
{
    uint32_t figures[SK_MEMINFO_VARS] = {0};
    socklen_t length = sizeof figures;
    (void)getsockopt(lgn_kernel_socket_of(socket)->fd, SOL_SOCKET, SO_MEMINFO, figures, &length);
    return figures[SK_MEMINFO_DROPS];
}

static struct ip_mreqn ipv4_request(const struct lgn_socket_spec *spec)
{
    const struct lgn_address *local = &spec->interface.address;
    struct ip_mreqn request = {.imr_multiaddr = spec->group.v4.sin_addr,
                               .imr_ifindex = (int)spec->interface.index};
    if (local->any.sa_family == AF_INET)
        request.imr_address = local->v4.sin_addr;
    return request;
}

static bool aim_multicast(int fd, sa_family_t family, const struct lgn_socket_spec *spec)
{
    const int ttl = spec->multicast_ttl;
    const int index = (int)spec->interface.index;
    if (family == AF_INET6)
        return (!ttl || set_option(fd, IPPROTO_IPV6, IPV6_MULTICAST_HOPS, ttl)) &&
               (!index || set_option(fd, IPPROTO_IPV6, IPV6_MULTICAST_IF, index));
    const struct ip_mreqn request = ipv4_request(spec);
    return (!ttl || set_option(fd, IPPROTO_IP, IP_MULTICAST_TTL, ttl)) &&
           (!index || setsockopt(fd, IPPROTO_IP, IP_MULTICAST_IF, &request, sizeof request) == 0);
}

static bool join_group(int fd, const struct lgn_socket_spec *spec)
{
    if (spec->group.any.sa_family == AF_INET6) {
        const struct ipv6_mreq request = {spec->group.v6.sin6_addr, spec->interface.index};
        return setsockopt(fd, IPPROTO_IPV6, IPV6_JOIN_GROUP, &request, sizeof request) == 0;
    }
    const struct ip_mreqn request = ipv4_request(spec);
    return setsockopt(fd, IPPROTO_IP, IP_ADD_MEMBERSHIP, &request, sizeof request) == 0;
}

/* Shares the port, but not the traffic of other groups on it. Returns the address to bind. */
static struct lgn_address isolate_group(int fd, const struct lgn_socket_spec *spec)
{
    set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    const bool is_ipv6 = spec->group.any.sa_family == AF_INET6;
    if (is_ipv6 ? set_option(fd, IPPROTO_IPV6, IPV6_MULTICAST_ALL, 0)
                : set_option(fd, IPPROTO_IP, IP_MULTICAST_ALL, 0))
        return spec->bind;

    struct lgn_address group = spec->group; /* Binding the group itself filters as well. */
    if (is_ipv6)
        group.v6.sin6_scope_id = spec->interface.index;
    return group;
}

static int bind_socket(struct lgn_kernel_socket *socket, const struct lgn_address *address)
{
    if (bind(socket->fd, &address->any, lgn_address_length(address)) < 0)
        return fail_on("bind", address,
                       errno == EADDRINUSE ? "choose another port, or stop what uses this one"
                                           : "use an address of this host and a port it allows");
    return 0;
}

/* The first socket lets others in only for this moment, so that the port stays the driver's own. */
static int bind_beside(struct lgn_kernel_socket *socket, struct lgn_socket *first)
{
    const int first_fd = lgn_kernel_socket_of(first)->fd;
    set_option(socket->fd, SOL_SOCKET, SO_REUSEADDR, 1);
    set_option(first_fd, SOL_SOCKET, SO_REUSEADDR, 1);
    const int rc = bind_socket(socket, &first->bound);
    set_option(first_fd, SOL_SOCKET, SO_REUSEADDR, 0);
    return rc;
}

/* Connecting fixed the source address, from which the next peer may be out of reach. Undoing it
 * also gives up a port that the system chose, so that is bound again. */
static void disconnect(struct lgn_kernel_socket *socket)
{
    (void)connect(socket->fd, &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(struct sockaddr));
    struct lgn_address local = socket->asked;
    lgn_address_set_port(&local, lgn_address_port(&socket->base.bound));
    (void)bind(socket->fd, &local.any, lgn_address_length(&local));
}

static int connect_socket(struct lgn_socket *base, const struct lgn_address *peer)
{
    struct lgn_kernel_socket *socket = lgn_kernel_socket_of(base);
    if (lgn_is_address(&socket->peer))
        disconnect(socket);
    if (connect(socket->fd, &peer->any, lgn_address_length(peer)) < 0)
        return fail_on("reach", peer, "check the address, the interface and this host's routes");
    socket->peer = *peer;
    return 0;
}

static void close_socket(struct lgn_socket *base)
{
    lgn_close_marked(lgn_kernel_socket_of(base)->fd);
    free(base);
}

static int configure(struct lgn_kernel_socket *socket, const struct lgn_socket_spec *spec)
{
    const int fd = socket->fd;
    if (!size_buffer(fd, SO_SNDBUF, spec->send_buffer, &socket->base.send_buffer) ||
        !size_buffer(fd, SO_RCVBUF, spec->receive_buffer, &socket->base.receive_buffer))
        return fail_on("size the buffers of", &spec->bind, "lower so-sndbuf and so-rcvbuf");
    if (spec->timestamps && !set_option(fd, SOL_SOCKET, SO_TIMESTAMPNS, 1))
        return fail_on("take timestamps on", &spec->bind, "remove media-rcv-ts-offset");
    if (!aim_multicast(fd, spec->bind.any.sa_family, spec))
        return fail_on("send multicast from", &spec->interface.address, "check interface and ttl");

    const struct lgn_address local =
        lgn_is_address(&spec->group) ? isolate_group(fd, spec) : spec->bind;
    socket->asked = local;
    int rc = spec->shares ? bind_beside(socket, spec->shares) : bind_socket(socket, &local);
    if (rc == 0 && lgn_is_address(&spec->group) && !join_group(fd, spec))
        rc = fail_on("join", &spec->group, "name a multicast interface with interface=");
    if (rc == 0 && lgn_is_address(&spec->peer))
        rc = connect_socket(&socket->base, &spec->peer);

    socklen_t length = sizeof socket->base.bound;
    if (rc == 0 && getsockname(fd, &socket->base.bound.any, &length) < 0)
        rc = fail_on("find the port of", &spec->bind, "name one");
    return rc;
}

int lgn_kernel_open_socket(const struct lgn_socket_spec *spec, bool offload,
                           struct lgn_socket **opened)
{
    static const struct lgn_socket_ops ops = {lgn_kernel_send, connect_socket, coalesce,
                                              count_drops, close_socket};

    const int fd = LGN_CLOSE_ON_FORK(
        socket(spec->bind.any.sa_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (fd < 0)
        return fail_on("open a socket for", &spec->bind,
                       errno == EAFNOSUPPORT ? "use an address family that this host has"
                                             : "raise the limit on open files");
    struct lgn_kernel_socket *made = malloc(sizeof *made);
    if (!made) {
        lgn_close_marked(fd);
        return lgn_fail_no_memory();
    }
    *made = (struct lgn_kernel_socket){.base.ops = &ops, .fd = fd};
    if (offload)
        enable_offload(made);

    const int rc = configure(made, spec);
    if (rc < 0) {
        close_socket(&made->base);
        return rc;
    }
    *opened = &made->base;
    return 0;
}
