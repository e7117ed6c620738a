/* The socket interface: all that the driver knows of the network, one call a batch. The kernel, the
 * loss injector and the simulator each implement it, by embedding these structs.
 *
 * Thread: a socket or a poller belongs to one thread at a time; the network's own calls suit any.
 */
#pragma once

#include <stddef.h>

#include "driver/net/address.h"

enum { LGN_SEND_BATCH_MAX = 256 };

/* The most bytes in a run: equal datagrams that the kernel takes, and queues and firewalls may
 * drop, as one packet. */
enum {
    LGN_RUN_NONE = 0,
    LGN_RUN_CONTROL = 512, /* Nothing tells of their loss, so they must fit any path. */
    LGN_RUN_MAX = 65507,
};

struct lgn_datagram {
    const void *bytes;
    size_t length;
};

struct lgn_packet {
    /* Aligned to 32 if the length is a multiple of 32, as a data datagram's is, and the handler's
     * to change. */
    uint8_t *bytes;
    size_t length;
    const struct lgn_address *from;
    int64_t received_epoch_ns; /* The kernel's timestamp if the socket asked for it, or 0. */
};

struct lgn_socket;

/* Gets a batch of single datagrams from one socket, in order. They are valid during the call. It
 * may send, but must not add, remove or close sockets. */
typedef void lgn_packet_handler(struct lgn_socket *socket, struct lgn_packet *packets, int count);

struct lgn_interface {
    struct lgn_address address; /* With the port given in the text, or 0. */
    unsigned index;
};

struct lgn_socket_spec {
    struct lgn_address bind;        /* Port 0 lets the system choose. */
    struct lgn_address peer;        /* If set, the only address to send to and hear from. */
    struct lgn_address group;       /* If set, a group to join. The port is shared with others. */
    struct lgn_interface interface; /* For joining and sending multicast. */
    int multicast_ttl;              /* Each of these three is the system's default if 0. */
    int send_buffer, receive_buffer;
    bool timestamps;
    bool receives_data; /* A subscription's socket rather than a publication's. */
    /* If set, the socket that has `bind`. Each has its own buffers, and either may get what comes.
     */
    struct lgn_socket *shares;
};

struct lgn_socket {
    const struct lgn_socket_ops *ops;
    struct lgn_address bound; /* With the port really bound. */
    struct lgn_socket *inner; /* The one that it wraps, if it does. Pollers take that one. */
    /* What the kernel really granted, in bytes of payload. */
    int send_buffer, receive_buffer;
    bool offloads; /* A run of equal datagrams costs little more to send than one. */
    /* The owner sets these before adding the socket to a poller. */
    lgn_packet_handler *on_packets;
    void *context;
    bool is_polled; /* For the owner's use. */
};

struct lgn_socket_ops {
    /* Sends up to LGN_SEND_BATCH_MAX datagrams, to the peer if `to` is NULL. Returns how many of
     * the leading ones went: fewer if the buffer is full. An unreachable port is routine, and
     * counts as sent. Other failures are negative, with a text. Offload is applied wherever lengths
     * and `run_bytes` allow. */
    int (*send)(struct lgn_socket *socket, const struct lgn_address *to,
                const struct lgn_datagram *datagrams, int count, int32_t run_bytes);
    int (*connect)(struct lgn_socket *socket, const struct lgn_address *peer);
    /* Whether the kernel may join incoming datagrams into runs, as it may at first. */
    void (*coalesce)(struct lgn_socket *socket, bool is_wanted);
    /* How many packets have found its receive buffer full. */
    int64_t (*drops)(struct lgn_socket *socket);
    /* The socket must be in no poller. */
    void (*close)(struct lgn_socket *socket);
};

static inline struct lgn_socket *lgn_socket_to_poll(struct lgn_socket *socket)
{
    return socket->inner ? socket->inner : socket;
}

/* A set of sockets that one thread reads, and the buffers that it reads into. */
struct lgn_poller {
    const struct lgn_poller_ops *ops;
};

struct lgn_poller_ops {
    int (*add)(struct lgn_poller *poller, struct lgn_socket *socket);
    void (*remove)(struct lgn_poller *poller, struct lgn_socket *socket);
    /* Reads a bounded batch from each ready socket, without blocking. Returns the datagrams read.
     */
    int (*poll)(struct lgn_poller *poller);
    /* Called before sleeping: a descriptor that is readable when `poll` has work, or -1. */
    int (*descriptor)(struct lgn_poller *poller);
    void (*close)(struct lgn_poller *poller);
};

struct lgn_network {
    const struct lgn_network_ops *ops;
    /* The network whose `resolve` and `find_interface` serve this one: itself, or one that outlives
     * it, since a lookup that the name server leaves unanswered may outlast the driver. */
    struct lgn_network *resolver;
};

struct lgn_network_ops {
    /* Fails with -EADDRINUSE if the port is taken. */
    int (*open_socket)(struct lgn_network *network, const struct lgn_socket_spec *spec,
                       struct lgn_socket **socket);
    int (*open_poller)(struct lgn_network *network, struct lgn_poller **poller);
    /* Can take seconds, so call it on a thread of its own. Fails with -EHOSTUNREACH for an unknown
     * name. */
    int (*resolve)(struct lgn_network *network, const struct lgn_host_port *name,
                   struct lgn_address *address);
    /* Finds what a URI's `interface` names: `host[:port][/prefix]`, `[v6][:port][/prefix]` or
     * `{name}[:port]`. NULL picks the best for multicast in `family`. It may be as slow. */
    int (*find_interface)(struct lgn_network *network, const char *text, sa_family_t family,
                          struct lgn_interface *interface);
};

/* The kernel's network. It needs no closing. */
struct lgn_network *lgn_system_network(void);

/* The same, with neither segmentation nor receive offload. */
struct lgn_network *lgn_system_network_without_offload(void);
