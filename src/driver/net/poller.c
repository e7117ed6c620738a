/* Reads a thread's sockets in batches, and cuts up what the kernel has coalesced (UDP_GRO).
 *
 * Invariant: handlers see single datagrams, in order, with or without offload.
 * Thread: one. Its buffers become resident only as far as datagrams have filled them.
 */
#include <netinet/udp.h>
#include <stdalign.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/list.h"
#include "driver/net/kernel.h"
#include "wire/frame.h"

enum {
    DIRECT_SOCKETS_MAX = 2, /* Beyond this, asking epoll first is cheaper than trying each. */
    READY_SOCKETS_MAX = 64,
    PACKETS_MAX = 256,
    SLOTS = 32,
    SLOTS_MIN = 4,
    SLOT_CAPACITY = 65536,
    /* The excess leaves room to align a datagram, and puts slots in different cache sets. */
    SLOT_STRIDE = SLOT_CAPACITY + 1536,
    READ_BYTES_GOAL = 256 * 1024, /* So that a batch is still in the cache when it is handled. */
};

struct slot {
    struct iovec buffer;
    struct lgn_address from;
    alignas(
        struct cmsghdr) char control[CMSG_SPACE(sizeof(int)) + CMSG_SPACE(sizeof(struct timespec))];
};

struct kernel_poller {
    struct lgn_poller base;
    int epoll_fd;
    struct lgn_list sockets;
    uint8_t *buffers;
    struct mmsghdr messages[SLOTS];
    struct slot slots[SLOTS];
    int packet_count;
    struct lgn_packet packets[PACKETS_MAX];
};

struct message_facts {
    size_t segment_length;
    int64_t received_epoch_ns;
};

static struct kernel_poller *poller_of(struct lgn_poller *base)
{
    return (struct kernel_poller *)base;
}

static void arm_slot(struct kernel_poller *poller, int index)
{
    struct slot *slot = &poller->slots[index];
    poller->messages[index].msg_hdr = (struct msghdr){
        .msg_name = &slot->from,
        .msg_namelen = sizeof slot->from,
        .msg_iov = &slot->buffer,
        .msg_iovlen = 1,
        .msg_control = slot->control,
        .msg_controllen = sizeof slot->control,
    };
}

static struct message_facts read_facts(struct mmsghdr *message)
{
    struct message_facts facts = {.segment_length = message->msg_len};
    struct msghdr *header = &message->msg_hdr;
    for (struct cmsghdr *fact = CMSG_FIRSTHDR(header); fact; fact = CMSG_NXTHDR(header, fact)) {
        if (fact->cmsg_level == SOL_UDP && fact->cmsg_type == UDP_GRO) {
            facts.segment_length = (size_t)lgn_max(lgn_get_i32(CMSG_DATA(fact)), 1);
        } else if (fact->cmsg_level == SOL_SOCKET && fact->cmsg_type == SCM_TIMESTAMPNS) {
            struct timespec time;
            memcpy(&time, CMSG_DATA(fact), sizeof time);
            facts.received_epoch_ns = time.tv_sec * LGN_SECOND + time.tv_nsec;
        }
    }
    return facts;
}

static void deliver(struct kernel_poller *poller, struct lgn_socket *socket)
{
    if (poller->packet_count > 0)
        socket->on_packets(socket, poller->packets, poller->packet_count);
    poller->packet_count = 0;
}

/* A short data datagram can end a run of control frames, at any offset. Only the last datagram of a
 * message can be misplaced so, which leaves it free to move up. */
static uint8_t *align_datagram(uint8_t *buffer, size_t offset, size_t length)
{
    if (LGN_LIKELY(offset % LGN_FRAME_HEADER == 0) || length % LGN_FRAME_HEADER != 0)
        return buffer + offset;
    return memmove(buffer + lgn_align_up((int64_t)offset, LGN_FRAME_HEADER), buffer + offset,
                   length);
}

static int split_message(struct kernel_poller *poller, struct lgn_socket *socket, int index)
{
    const struct slot *slot = &poller->slots[index];
    const size_t total = poller->messages[index].msg_len;
    const struct message_facts facts = read_facts(&poller->messages[index]);

    int count = 0;
    size_t offset = 0;
    do {
        const size_t rest = total - offset;
        const size_t length = rest < facts.segment_length ? rest : facts.segment_length;
        if (poller->packet_count == PACKETS_MAX)
            deliver(poller, socket);
        poller->packets[poller->packet_count++] =
            (struct lgn_packet){align_datagram(slot->buffer.iov_base, offset, length), length,
                                &slot->from, facts.received_epoch_ns};
        offset += length;
        count++;
    } while (offset < total);
    return count;
}

/* A thousand streams send a thousand small frames at a beat. Taking one batch of them in a pass
 * would let a busy host's socket overflow until images time out, so a pass is limited by bytes. */
static int read_socket(struct kernel_poller *poller, struct lgn_kernel_socket *socket)
{
    int datagrams = 0;
    int64_t room = READ_BYTES_GOAL;
    for (bool is_more = true; is_more;) {
        /* A failure is an empty queue, or news of an unreachable peer, which timeouts deal with. */
        const int messages =
            recvmmsg(socket->fd, poller->messages, (unsigned)socket->read_batch, 0, NULL);
        if (messages <= 0)
            break;

        int64_t bytes = 0;
        for (int i = 0; i < messages; i++) {
            datagrams += split_message(poller, &socket->base, i);
            bytes += lgn_max(poller->messages[i].msg_len, LGN_FRAME_HEADER);
            arm_slot(poller, i);
        }
        deliver(poller, &socket->base);
        room -= bytes;
        is_more = messages == socket->read_batch && room >= bytes;
        const int64_t fitting = (int64_t)READ_BYTES_GOAL * messages / bytes;
        socket->read_batch = (int)lgn_min(lgn_max(fitting, SLOTS_MIN), SLOTS);
    }
    return datagrams;
}

static int poll_sockets(struct lgn_poller *base)
{
    struct kernel_poller *poller = poller_of(base);
    int datagrams = 0;
    if (poller->sockets.count <= DIRECT_SOCKETS_MAX) {
        for (size_t i = 0; i < poller->sockets.count; i++)
            datagrams += read_socket(poller, poller->sockets.items[i]);
        return datagrams;
    }

    struct epoll_event ready[READY_SOCKETS_MAX];
    const int count = epoll_wait(poller->epoll_fd, ready, READY_SOCKETS_MAX, 0);
    for (int i = 0; i < count; i++)
        datagrams += read_socket(poller, ready[i].data.ptr);
    return datagrams;
}

static int add_socket(struct lgn_poller *base, struct lgn_socket *added)
{
    struct kernel_poller *poller = poller_of(base);
    struct lgn_kernel_socket *socket = lgn_kernel_socket_of(added);
    const int rc = lgn_list_push(&poller->sockets, socket);
    if (rc < 0)
        return rc;

    socket->read_batch = SLOTS_MIN;
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = socket};
    if (epoll_ctl(poller->epoll_fd, EPOLL_CTL_ADD, socket->fd, &event) < 0) {
        lgn_list_remove(&poller->sockets, socket);
        return lgn_fail(lgn_errno(), "cannot watch a socket: %s; raise fs.epoll.max_user_watches",
                        strerror(errno));
    }
    return 0;
}

static void remove_socket(struct lgn_poller *base, struct lgn_socket *socket)
{
    struct kernel_poller *poller = poller_of(base);
    if (lgn_list_remove(&poller->sockets, socket))
        epoll_ctl(poller->epoll_fd, EPOLL_CTL_DEL, lgn_kernel_socket_of(socket)->fd, NULL);
}

static int descriptor(struct lgn_poller *base)
{
    const struct kernel_poller *poller = poller_of(base);
    return poller->sockets.count > 0 ? poller->epoll_fd : -1;
}

static void close_poller(struct lgn_poller *base)
{
    struct kernel_poller *poller = poller_of(base);
    if (poller->buffers != MAP_FAILED)
        munmap(poller->buffers, (size_t)SLOTS * SLOT_STRIDE);
    if (poller->epoll_fd >= 0)
        close(poller->epoll_fd);
    lgn_list_free(&poller->sockets);
    free(poller);
}

int lgn_kernel_open_poller(struct lgn_network *network, struct lgn_poller **opened)
{
    (void)network;
    static const struct lgn_poller_ops ops = {add_socket, remove_socket, poll_sockets, descriptor,
                                              close_poller};
    struct kernel_poller *poller = calloc(1, sizeof *poller);
    if (!poller)
        return lgn_fail_no_memory();

    const size_t length = (size_t)SLOTS * SLOT_STRIDE;
    poller->base.ops = &ops;
    poller->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    poller->buffers =
        mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (poller->epoll_fd < 0 || poller->buffers == MAP_FAILED) {
        const int rc = lgn_fail(lgn_errno(), "cannot make a socket poller: %s; raise the limit",
                                strerror(errno));
        close_poller(&poller->base);
        return rc;
    }
    madvise(poller->buffers, length, MADV_NOHUGEPAGE); /* One heartbeat would pin 2 MiB. */

    for (int i = 0; i < SLOTS; i++) {
        poller->slots[i].buffer =
            (struct iovec){poller->buffers + (size_t)i * SLOT_STRIDE, SLOT_CAPACITY};
        arm_slot(poller, i);
    }
    *opened = &poller->base;
    return 0;
}
