/* A simulated network of numbered hosts. Host N is 192.0.2.N and [2001:db8::N].
 *
 * Invariant: the fate of every datagram depends only on the seed and on what was sent before it.
 * Thread: one, except that names may be resolved on any.
 */
#pragma once

#include <stdatomic.h>

#include "base/list.h"
#include "base/random.h"
#include "driver/net/network.h"

enum { FABRIC_HOSTS_MAX = 8 };

/* The one name that resolves. */
#define FABRIC_NAME "roaming.test"

/* Each share applies to single datagrams, on the way to each host. */
struct fabric_faults {
    double loss, duplication, reordering;
    double short_sends; /* Of calls that find the send buffer full part of the way. */
    int64_t delay_ns;
    int64_t jitter_ns; /* How much later a reordered or repeated datagram may come. */

    /* These see a run, which a sender offloads, as one packet, and drop it whole. 0 is no limit. */
    int64_t largest_packet;   /* A firewall, or a path that drops by size. */
    int64_t bytes_per_second; /* Of each host's link, behind a queue of `queue_bytes`. */
    int64_t queue_bytes;
};

struct fabric_host {
    struct lgn_network network;
    struct fabric *fabric;
    int number;
    bool isolated; /* It reaches only the other isolated hosts. */
    bool is_off; /* What is sent to it stays in the sender's buffer for seconds, as for want of ARP.
                  */
    bool is_mute; /* What it sends is dropped. */
    /* Its card joins what comes for a socket that allows it, and its firewall then drops what is
     * longer than this. 0 is neither. */
    int64_t largest_joined;
    int64_t link_free_ns;
    uint16_t next_port;
};

struct fabric {
    /* A test changes these at will. */
    struct fabric_faults faults;
    _Atomic int named_host;     /* Where FABRIC_NAME points, or 0 for nowhere. */
    _Atomic bool lookups_stall; /* Those of any other name too, while this is set. */

    /* If set, each poller has a descriptor for its thread to sleep on. */
    int (*open_descriptor)(struct lgn_poller *poller);
    int (*close_descriptor)(int descriptor);

    _Atomic int stalled_lookups;
    int64_t now_ns;
    int64_t lost, duplicated, reordered, cut_off, overflowed, oversized;
    int64_t longest_run; /* In bytes, of those that got through. */
    uint64_t digest;     /* Of every datagram sent, and when. */

    struct fabric_host hosts[FABRIC_HOSTS_MAX];
    struct lgn_random random;
    struct lgn_list sockets;
    struct lgn_list flights; /* In order of arrival. */
};

void fabric_init(struct fabric *fabric, uint64_t seed, int64_t now_ns);

/* Its sockets must be closed first. */
void fabric_free(struct fabric *fabric);

/* As the kernel does for a driver that was killed. */
void fabric_close_sockets(struct fabric_host *host);

bool fabric_poller_is_ready(struct lgn_poller *poller);

struct lgn_address fabric_address(int host, sa_family_t family, uint16_t port);

/* When the next datagram arrives, or INT64_MAX. */
int64_t fabric_next_arrival_ns(const struct fabric *fabric);

/* Moves time on, and puts what has arrived into sockets. */
void fabric_advance(struct fabric *fabric, int64_t now_ns);
