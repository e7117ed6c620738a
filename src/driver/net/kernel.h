/* What the parts of the kernel's network share. The driver sees only network.h. */
#pragma once

#include <ifaddrs.h>

#include "driver/net/network.h"

struct lgn_kernel_socket {
    struct lgn_socket base;
    int fd;
    struct lgn_address asked, peer; /* The first is what it was told to bind. */
    bool may_coalesce;
    size_t max_segment; /* The longest datagram to offload. It falls when the kernel refuses. */
    int read_batch;     /* The poller's: how many messages to ask for. */
};

static inline struct lgn_kernel_socket *lgn_kernel_socket_of(struct lgn_socket *socket)
{
    return (struct lgn_kernel_socket *)socket;
}

static inline socklen_t lgn_address_length(const struct lgn_address *address)
{
    return address->any.sa_family == AF_INET6 ? sizeof address->v6 : sizeof address->v4;
}

int lgn_kernel_open_socket(const struct lgn_socket_spec *spec, bool offload,
                           struct lgn_socket **opened);
int lgn_kernel_send(struct lgn_socket *base, const struct lgn_address *to,
                    const struct lgn_datagram *datagrams, int count, int32_t run_bytes);
int lgn_kernel_open_poller(struct lgn_network *network, struct lgn_poller **opened);

/* What find_interface does, among the given interfaces. */
int lgn_interface_choose(const struct ifaddrs *candidates, const char *text, sa_family_t family,
                         struct lgn_interface *interface);
