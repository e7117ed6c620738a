/* Descriptors. Those that a thread can sleep on are simulated, as are sockets. Files in the
 * driver's directory are real, and are closed when their process ends, which frees their locks. */
#include <fcntl.h>
#include <poll.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/fork.h"
#include "sim/system/machine/machine.h"

enum { FIRST_SIMULATED = 1024, DESCRIPTORS = 2048, BELLS = 64, RINGS_MAX = 16 };

/* An event descriptor, or a doorbell's FIFO. */
struct pipe {
    uint64_t values[RINGS_MAX];
    int count;
    const struct descriptor *lock;
    const void *waiter;
};

struct descriptor {
    const struct sim_process *owner; /* NULL if it is closed. */
    struct pipe own, *pipe;
    struct lgn_poller *poller;
};

static struct descriptor descriptors[DESCRIPTORS];
static struct pipe bells[SIM_HOSTS_MAX][BELLS];
static struct lgn_list pollers; /* struct descriptor */

static struct descriptor *simulated(int number)
{
    if (number < FIRST_SIMULATED || !sim_is_running())
        return NULL;
    sim_require(descriptors[number].owner == sim_self(), "descriptor %d is not open", number);
    return &descriptors[number];
}

static int open_simulated(struct pipe *pipe)
{
    int number = FIRST_SIMULATED;
    while (descriptors[number].owner)
        sim_require(++number < DESCRIPTORS, "descriptors are leaking");
    descriptors[number] =
        (struct descriptor){.owner = sim_self(), .pipe = pipe ? pipe : &descriptors[number].own};
    return number;
}

static int own_real(int number)
{
    sim_require(number < FIRST_SIMULATED, "files are leaking");
    if (number >= 0 && sim_is_running())
        descriptors[number].owner = sim_self();
    return number;
}

static int fail_with(int code)
{
    errno = code;
    return -1;
}

/* ---- Opening and closing ---- */

REPLACE(openat);
int INSTEAD_OF(openat)(int directory, const char *name, int flags, ...)
{
    return own_real(REAL(openat)(directory, name, flags, 0666));
}

REPLACE(open);
int INSTEAD_OF(open)(const char *path, int flags, ...)
{
    static const char prefix[] = "/longeron-bell-";
    const char *bell = strstr(path, prefix);
    return bell ? open_simulated(
                      &bells[sim_here()->number - 1][strtol(bell + sizeof prefix - 1, NULL, 10)])
                : own_real(REAL(open)(path, flags, 0666));
}

REPLACE(mkfifo);
int INSTEAD_OF(mkfifo)(const char *path, mode_t mode)
{
    return 0;
}

REPLACE(eventfd);
int INSTEAD_OF(eventfd)(unsigned count, int flags)
{
    return open_simulated(NULL);
}

REPLACE(flock);
int INSTEAD_OF(flock)(int number, int operation)
{
    const struct descriptor *descriptor = simulated(number);
    if (!descriptor)
        return REAL(flock)(number, operation);
    if (descriptor->pipe->lock)
        return fail_with(EWOULDBLOCK);
    descriptor->pipe->lock = descriptor;
    return 0;
}

REPLACE(close);
static int close_any(int number)
{
    struct descriptor *descriptor = &descriptors[number];
    descriptor->owner = NULL;
    if (number < FIRST_SIMULATED)
        return REAL(close)(number);
    if (descriptor->pipe->lock == descriptor)
        descriptor->pipe->lock = NULL;
    lgn_list_remove(&pollers, descriptor);
    return 0;
}

int INSTEAD_OF(close)(int number)
{
    sim_require(number < 0 || !sim_is_running() || descriptors[number].owner == sim_self(),
                "descriptor %d is closed twice", number);
    return number < 0 ? fail_with(EBADF) : close_any(number);
}

void sim_close_descriptors(const struct sim_process *process)
{
    for (int number = 0; number < DESCRIPTORS; number++)
        if (descriptors[number].owner == process)
            close_any(number);
    if (process->has_sockets)
        fabric_close_sockets(&sim.fabric.hosts[process->host->number]);
}

/* No simulated process forks, and the real list of these would be shared by them all. */
REPLACE(lgn_fork_hold);
void INSTEAD_OF(lgn_fork_hold)(void)
{
}

REPLACE(lgn_fork_mark);
int INSTEAD_OF(lgn_fork_mark)(int number)
{
    return number;
}

REPLACE(lgn_close_marked);
void INSTEAD_OF(lgn_close_marked)(int number)
{
    const int code = errno;
    INSTEAD_OF(close)(number);
    errno = code;
}

/* ---- Waking ---- */

static void wake_waiter(struct pipe *pipe)
{
    if (pipe->waiter)
        sim_wake_all(pipe->waiter);
    pipe->waiter = NULL;
}

REPLACE(eventfd_write);
int INSTEAD_OF(eventfd_write)(int number, eventfd_t value)
{
    struct pipe *pipe = simulated(number)->pipe;
    if (pipe->count < RINGS_MAX)
        pipe->values[pipe->count++] = value;
    wake_waiter(pipe);
    sim_preempt();
    return 0;
}

REPLACE(eventfd_read);
int INSTEAD_OF(eventfd_read)(int number, eventfd_t *value)
{
    struct pipe *pipe = simulated(number)->pipe;
    *value = pipe->count;
    pipe->count = 0;
    return *value > 0 ? 0 : fail_with(EAGAIN);
}

REPLACE(read);
ssize_t INSTEAD_OF(read)(int number, void *bytes, size_t capacity)
{
    const struct descriptor *descriptor = simulated(number);
    if (!descriptor)
        return REAL(read)(number, bytes, capacity);
    struct pipe *pipe = descriptor->pipe;
    const size_t length = lgn_min(pipe->count * sizeof *pipe->values, capacity);
    memcpy(bytes, pipe->values, length);
    pipe->count = 0;
    return length > 0 ? (ssize_t)length : fail_with(EAGAIN);
}

static int look(struct pollfd *polled, nfds_t count, const void *waiter)
{
    int ready = 0;
    for (nfds_t i = 0; i < count; i++) {
        const struct descriptor *descriptor = simulated(polled[i].fd);
        sim_require(descriptor, "a wait for descriptor %d is not simulated", polled[i].fd);
        const bool is_ready = descriptor->poller ? fabric_poller_is_ready(descriptor->poller)
                                                 : descriptor->pipe->count > 0;
        polled[i].revents = is_ready ? POLLIN : 0;
        descriptor->pipe->waiter = waiter;
        ready += is_ready;
    }
    return ready;
}

REPLACE(ppoll);
int INSTEAD_OF(ppoll)(struct pollfd *polled, nfds_t count, const struct timespec *timeout,
                      const sigset_t *signals)
{
    const char event = 0;
    if (look(polled, count, &event) == 0)
        sim_wait(&event, sim.now_ns + timeout->tv_sec * LGN_SECOND + timeout->tv_nsec);
    return look(polled, count, NULL);
}

/* ---- The network ---- */

void sim_notice_arrivals(void)
{
    struct descriptor *descriptor = NULL;
    LGN_LIST_EACH (descriptor, &pollers)
        if (descriptor->pipe->waiter && fabric_poller_is_ready(descriptor->poller))
            wake_waiter(descriptor->pipe);
}

static int open_for_poller(struct lgn_poller *poller)
{
    const int number = open_simulated(NULL);
    sim_self()->has_sockets = true;
    descriptors[number].poller = poller;
    lgn_list_push(&pollers, &descriptors[number]);
    return number;
}

REPLACE(lgn_system_network);
struct lgn_network *INSTEAD_OF(lgn_system_network)(void)
{
    sim.fabric.open_descriptor = open_for_poller;
    sim.fabric.close_descriptor = close_any;
    return &sim.fabric.hosts[sim_here()->number].network;
}

REPLACE(lgn_kernel_buffer_setting);
int32_t INSTEAD_OF(lgn_kernel_buffer_setting)(const char *name)
{
    return 4 * LGN_MIB;
}

/* Outside the driver, a socket only serves to ask which addresses are this host's. */
REPLACE(socket);
int INSTEAD_OF(socket)(int family, int type, int protocol)
{
    return open_simulated(NULL);
}

REPLACE(connect);
int INSTEAD_OF(connect)(int number, __CONST_SOCKADDR_ARG peer, socklen_t length)
{
    return 0;
}

REPLACE(getsockname);
int INSTEAD_OF(getsockname)(int number, __SOCKADDR_ARG address, socklen_t *length)
{
    *address.__sockaddr_in__ = fabric_address(sim_here()->number, AF_INET, 0).v4;
    *length = sizeof(struct sockaddr_in);
    return 0;
}

REPLACE(bind);
int INSTEAD_OF(bind)(int number, __CONST_SOCKADDR_ARG address, socklen_t length)
{
    const struct lgn_address own = fabric_address(sim_here()->number, AF_INET, 0);
    return address.__sockaddr_in__->sin_addr.s_addr == own.v4.sin_addr.s_addr
               ? 0
               : fail_with(EADDRNOTAVAIL);
}
