/* What loopback UDP can do, with no protocol on top. */
#include <netinet/in.h>
#include <netinet/udp.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/thread.h"
#include "cli/bench/bench.h"

/* A run is as many datagrams as fit one offloaded send. */
enum { DATAGRAM = 1408, RUN = 46, SOCKET_BUFFER = 4 * 1024 * 1024 };

struct pair {
    int from, to;
    bool has_offload;
    _Atomic bool stopping;
};

static int fail_loopback(void)
{
    return lgn_fail(lgn_errno(), "cannot use UDP on loopback: %s; is it up, and not blocked?",
                    strerror(errno));
}

static bool set_option(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof value) == 0;
}

/* Close the pair whatever the result. */
static int open_pair(struct pair *pair)
{
    pair->from = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    pair->to = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t length = sizeof address;
    const struct timeval patience = {.tv_sec = LGN_CLI_TIMEOUT_NS / LGN_SECOND};
    if (pair->from < 0 || pair->to < 0 || bind(pair->to, (struct sockaddr *)&address, length) < 0 ||
        getsockname(pair->to, (struct sockaddr *)&address, &length) < 0 ||
        connect(pair->from, (struct sockaddr *)&address, length) < 0 ||
        setsockopt(pair->to, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) < 0)
        return fail_loopback();
    set_option(pair->to, SOL_SOCKET, SO_RCVBUF, SOCKET_BUFFER);
    return 0;
}

static int close_pair(const struct pair *pair, int result)
{
    if (pair->from >= 0)
        close(pair->from);
    if (pair->to >= 0)
        close(pair->to);
    return result;
}

static void *send_flat_out(void *argument)
{
    struct pair *pair = argument;
    char run[RUN * DATAGRAM] = {0};
    struct iovec datagram = {run, DATAGRAM};
    struct mmsghdr batch[RUN];
    for (int i = 0; i < RUN; i++)
        batch[i] = (struct mmsghdr){.msg_hdr = {.msg_iov = &datagram, .msg_iovlen = 1}};
    while (!atomic_load(&pair->stopping))
        if (!pair->has_offload || send(pair->from, run, sizeof run, 0) < 0)
            sendmmsg(pair->from, batch, RUN, 0);
    return NULL;
}

static int receive_for(const struct pair *pair, int64_t duration_ns, double *result)
{
    char buffer[64 * 1024];
    int64_t bytes = 0;
    const int64_t began_ns = lgn_monotonic_ns();
    do {
        const ssize_t length = recv(pair->to, buffer, sizeof buffer, 0);
        if (length < 0 && errno != EINTR)
            return fail_loopback();
        bytes += lgn_max(length, 0);
    } while (lgn_monotonic_ns() - began_ns < duration_ns);
    *result = lgn_bench_rate(bytes, began_ns);
    return 0;
}

int lgn_bench_bare_udp(struct lgn_bench *bench, double *result)
{
    struct pair pair = {0};
    pthread_t sender;
    int rc = open_pair(&pair);
    if (rc < 0)
        return close_pair(&pair, rc);
    pair.has_offload = set_option(pair.from, SOL_UDP, UDP_SEGMENT, DATAGRAM);
    set_option(pair.to, SOL_UDP, UDP_GRO, 1);
    rc = lgn_thread_start(&sender, "bench-send", send_flat_out, &pair);
    if (rc < 0)
        return close_pair(&pair, rc);
    rc = receive_for(&pair, bench->duration_ns, result);
    atomic_store(&pair.stopping, true);
    pthread_join(sender, NULL);
    return close_pair(&pair, rc);
}

/* One thread does both ends, so this is the cost of the system calls with no waking. */
static int cross_twice(void *argument)
{
    const struct pair *pair = argument;
    char datagram[64] = {0};
    for (int i = 0; i < 2; i++)
        if (send(pair->from, datagram, sizeof datagram, 0) < 0 ||
            TEMP_FAILURE_RETRY(recv(pair->to, datagram, sizeof datagram, 0)) < 0)
            return fail_loopback();
    return 0;
}

int lgn_bench_bare_round_trip(struct lgn_bench *bench, double *result)
{
    struct pair pair = {0};
    const int rc = open_pair(&pair);
    return close_pair(&pair, rc < 0 ? rc : lgn_bench_time(bench, cross_twice, &pair, result));
}
