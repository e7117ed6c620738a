/* Sends a batch of datagrams in one system call, with runs of equal ones as single messages that
 * the kernel or the device cuts up again (UDP_SEGMENT).
 *
 * Invariant: the peer sees the same datagrams in the same order, with or without offload.
 * Thread: the socket's owner. All working space is on the stack.
 */
#include <netinet/udp.h>
#include <stdalign.h>

#include "base/error.h"
#include "driver/net/kernel.h"

/* The least that any kernel allows. Those from before 2022 count the headers against it too. */
enum { RUN_DATAGRAMS_MAX = 64, HEADERS_MAX = 48 };

struct run_limits {
    size_t segment;
    int64_t bytes;
};

struct segment_option {
    alignas(struct cmsghdr) char bytes[CMSG_SPACE(sizeof(uint16_t))];
};

struct batch {
    int message_count, piece_count;
    struct mmsghdr messages[LGN_SEND_BATCH_MAX];
    struct iovec pieces[LGN_SEND_BATCH_MAX];
    struct segment_option options[LGN_SEND_BATCH_MAX];
    int datagram_counts[LGN_SEND_BATCH_MAX];
};

/* How many of the leading datagrams can share a message. The last of a run may be shorter. */
static int run_length(const struct lgn_datagram *datagrams, int count, struct run_limits limits)
{
    const size_t segment = datagrams[0].length;
    if (segment > limits.segment)
        return 1;
    const int64_t most = lgn_min(limits.bytes, RUN_DATAGRAMS_MAX * (int64_t)segment - HEADERS_MAX);
    size_t bytes = segment;
    int run = 1;
    while (run < count && datagrams[run - 1].length == segment) {
        const size_t next = datagrams[run].length;
        if (next == 0 || next > segment || (int64_t)(bytes + next) > most)
            break;
        bytes += next;
        run++;
    }
    return run;
}

/* Datagrams that lie end to end, as they do in a term, become one piece. */
static void gather(struct batch *batch, struct msghdr *message,
                   const struct lgn_datagram *datagrams, int count)
{
    struct iovec *piece = &batch->pieces[batch->piece_count];
    message->msg_iov = piece;
    *piece = (struct iovec){(void *)datagrams[0].bytes, datagrams[0].length};
    for (int i = 1; i < count; i++) {
        if ((const char *)piece->iov_base + piece->iov_len == datagrams[i].bytes)
            piece->iov_len += datagrams[i].length;
        else
            *++piece = (struct iovec){(void *)datagrams[i].bytes, datagrams[i].length};
    }
    message->msg_iovlen = (size_t)(piece - message->msg_iov) + 1;
    batch->piece_count += (int)message->msg_iovlen;
}

static void ask_for_segments(struct msghdr *message, struct segment_option *option, uint16_t length)
{
    *option = (struct segment_option){0};
    message->msg_control = option->bytes;
    message->msg_controllen = sizeof option->bytes;
    struct cmsghdr *header = (struct cmsghdr *)option->bytes;
    header->cmsg_level = SOL_UDP;
    header->cmsg_type = UDP_SEGMENT;
    header->cmsg_len = CMSG_LEN(sizeof length);
    memcpy(CMSG_DATA(header), &length, sizeof length);
}

static void plan(struct batch *batch, const struct lgn_address *to,
                 const struct lgn_datagram *datagrams, int count, struct run_limits limits)
{
    batch->message_count = batch->piece_count = 0;
    for (int first = 0; first < count;) {
        const int index = batch->message_count++;
        const int run = run_length(datagrams + first, count - first, limits);
        struct msghdr *message = &batch->messages[index].msg_hdr;
        *message =
            (struct msghdr){.msg_name = (void *)to, .msg_namelen = to ? lgn_address_length(to) : 0};
        gather(batch, message, datagrams + first, run);
        if (run > 1)
            ask_for_segments(message, &batch->options[index], (uint16_t)datagrams[first].length);
        batch->datagram_counts[index] = run;
        first += run;
    }
}

/* Returns how many messages went, or the failure of the first. */
static int send_messages(int fd, struct mmsghdr *messages, int count)
{
    int sent = sendmmsg(fd, messages, (unsigned)count, 0);
    /* That is news of an earlier datagram, and this one may find the port open. */
    if (sent < 0 && errno == ECONNREFUSED)
        sent = sendmmsg(fd, messages, (unsigned)count, 0);
    if (sent < 0 && errno == ECONNREFUSED)
        return 1;
    return sent < 0 ? lgn_errno() : sent;
}

struct outcome {
    int sent;
    int failure;     /* Of the next datagram, or 0 if all went. */
    bool was_in_run; /* That datagram was to be offloaded. */
};

static struct outcome transmit(int fd, const struct lgn_address *to,
                               const struct lgn_datagram *datagrams, int count,
                               struct run_limits limits)
{
    struct batch batch;
    plan(&batch, to, datagrams, count, limits);

    struct outcome outcome = {0};
    for (int next = 0; next < batch.message_count;) {
        const int sent = send_messages(fd, batch.messages + next, batch.message_count - next);
        if (sent < 0)
            return (struct outcome){outcome.sent, sent, batch.datagram_counts[next] > 1};
        for (const int end = next + sent; next < end; next++)
            outcome.sent += batch.datagram_counts[next];
    }
    return outcome;
}

/* The longest datagram still worth offloading after this failure, or -1 if offload is not at fault.
 */
static int64_t max_segment_after(int failure, size_t length)
{
    switch (-failure) {
    case EINVAL:
    case EMSGSIZE: /* Longer than the route's MTU: only a plain datagram can be fragmented. */
        return (int64_t)length - 1;
    case EIO:
    case EOPNOTSUPP:
    case ENOPROTOOPT: /* The device or the tunnel cannot do it. */
        return 0;
    default:
        return -1;
    }
}

static int report(const struct lgn_kernel_socket *socket, const struct lgn_address *to, int failure)
{
    char text[LGN_ADDRESS_TEXT_MAX];
    return lgn_fail(failure, "cannot send to %s: %s; check this host's routes and firewall",
                    lgn_address_format(to ? to : &socket->peer, text), strerror(-failure));
}

int lgn_kernel_send(struct lgn_socket *base, const struct lgn_address *to,
                    const struct lgn_datagram *datagrams, int count, int32_t run_bytes)
{
    struct lgn_kernel_socket *socket = lgn_kernel_socket_of(base);
    count = (int)lgn_min(count, LGN_SEND_BATCH_MAX);

    struct run_limits limits = {socket->max_segment, run_bytes};
    struct outcome outcome = transmit(socket->fd, to, datagrams, count, limits);
    int sent = outcome.sent;
    while (outcome.failure && outcome.was_in_run) {
        const int64_t lower = max_segment_after(outcome.failure, datagrams[sent].length);
        if (lower < 0)
            break;
        limits.segment = (size_t)lower;
        outcome = transmit(socket->fd, to, datagrams + sent, count - sent, limits);
        sent += outcome.sent;
        if (outcome.sent > 0) { /* Only then was offload the cause. */
            socket->max_segment = (size_t)lower;
            base->offloads = false;
        }
    }

    const bool is_full = outcome.failure == -EAGAIN || outcome.failure == -ENOBUFS;
    return sent > 0 || !outcome.failure || is_full ? sent : report(socket, to, outcome.failure);
}
