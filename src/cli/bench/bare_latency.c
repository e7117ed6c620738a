/* The floor under a message's delay: two threads that only pass a word to and fro. What that shows
 * is the host's, the kernel's and the disk's doing. */
#include <fcntl.h>
#include <sched.h>
#include <semaphore.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/thread.h"
#include "cli/bench/bench.h"

/* A paced message as it is stored. */
enum { FRAME = LGN_BENCH_PACED_LENGTH + 32 };
#define WRITE_INTERVAL_NS LGN_MS
#define SYNC_INTERVAL_NS (100 * LGN_MS)

struct loop {
    alignas(LGN_CACHE_LINE) _Atomic int64_t sent;
    alignas(LGN_CACHE_LINE) _Atomic int64_t echoed;
    alignas(LGN_CACHE_LINE) _Atomic bool stopping;
    _Atomic int write_error;
    struct lgn_bench *bench;
    int fd;
    bool syncs;
};

/* With one core there is no choice to make. */
static void pin(int64_t index)
{
    const int64_t cpu = lgn_allowed_cpu(index);
    if (cpu < CPU_SETSIZE)
        lgn_thread_pin(pthread_self(), cpu);
}

static void *echo(void *argument)
{
    struct loop *loop = argument;
    pin(1);
    for (int64_t echoed = 0; !atomic_load(&loop->stopping);) {
        const int64_t sent = atomic_load(&loop->sent);
        if (sent > echoed)
            atomic_store_explicit(&loop->echoed, echoed = sent, memory_order_release);
        else
            lgn_bench_idle(loop->bench);
    }
    return NULL;
}

static int64_t exchange(void *context, int64_t due)
{
    struct loop *loop = context;
    if (due > atomic_load(&loop->sent))
        atomic_store_explicit(&loop->sent, due, memory_order_release);
    return atomic_load(&loop->echoed);
}

/* Writes as many bytes as a recording of the messages would have. */
static void *write_along(void *argument)
{
    static const char bytes[256 * 1024] = {1};
    struct loop *loop = argument;
    int64_t written = 0, sync_ns = lgn_monotonic_ns() + SYNC_INTERVAL_NS;
    while (!atomic_load(&loop->stopping)) {
        const int64_t due = atomic_load(&loop->sent) * FRAME - written;
        const ssize_t count = pwrite(loop->fd, bytes, (size_t)lgn_min(due, sizeof bytes),
                                     written % loop->bench->max_bytes);
        const bool syncs = loop->syncs && lgn_monotonic_ns() >= sync_ns;
        sync_ns += syncs * SYNC_INTERVAL_NS;
        if (count < 0 || (syncs && fdatasync(loop->fd) < 0)) {
            loop->write_error = errno;
            break;
        }
        written += count;
        if (count == due)
            lgn_sleep_ns(WRITE_INTERVAL_NS);
    }
    return NULL;
}

/* This thread is pinned only once the others have started, since they would inherit that. */
static int run_loop(struct loop *loop, double *median_us)
{
    pthread_t threads[2];
    cpu_set_t allowed;
    int rc = lgn_thread_start(&threads[0], "bench-echo", echo, loop), count = rc == 0;
    if (rc == 0 && loop->fd >= 0)
        count += (rc = lgn_thread_start(&threads[1], "bench-write", write_along, loop)) == 0;
    const bool pins = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
    if (pins)
        pin(0);
    if (rc == 0)
        rc = lgn_bench_pace(loop->bench, exchange, loop, median_us);
    if (pins)
        sched_setaffinity(0, sizeof allowed, &allowed);
    atomic_store(&loop->stopping, true);
    while (count > 0)
        pthread_join(threads[--count], NULL);
    errno = loop->write_error;
    return rc == 0 && errno ? lgn_bench_fail_on_disk(loop->bench) : rc;
}

static int run_beside_writes(struct lgn_bench *bench, bool syncs, double *result)
{
    struct loop loop = {.bench = bench, .fd = lgn_bench_open_file(bench), .syncs = syncs};
    if (loop.fd < 0)
        return loop.fd;
    (void)fallocate(loop.fd, 0, 0, bench->max_bytes);
    const int rc = run_loop(&loop, result);
    close(loop.fd);
    return rc;
}

int lgn_bench_bare_paced(struct lgn_bench *bench, double *result)
{
    return run_loop(&(struct loop){.bench = bench, .fd = -1}, result);
}

int lgn_bench_bare_paced_writing(struct lgn_bench *bench, double *result)
{
    return run_beside_writes(bench, false, result);
}

int lgn_bench_bare_paced_syncing(struct lgn_bench *bench, double *result)
{
    return run_beside_writes(bench, true, result);
}

/* ---- Waking ---- */

struct sleeper {
    sem_t bell;
    _Atomic bool is_awake, stopping;
};

static void *answer_bell(void *argument)
{
    struct sleeper *sleeper = argument;
    while (sem_wait(&sleeper->bell) == 0 && !atomic_load(&sleeper->stopping))
        atomic_store(&sleeper->is_awake, true);
    return NULL;
}

static int wake_once(void *context)
{
    struct sleeper *sleeper = context;
    sem_post(&sleeper->bell);
    while (!atomic_exchange(&sleeper->is_awake, false))
        sched_yield();
    return 0;
}

int lgn_bench_bare_wake(struct lgn_bench *bench, double *result)
{
    struct sleeper sleeper = {0};
    pthread_t thread;
    sem_init(&sleeper.bell, 0, 0);
    int rc = lgn_thread_start(&thread, "bench-wake", answer_bell, &sleeper);
    if (rc == 0) {
        rc = lgn_bench_time(bench, wake_once, &sleeper, result);
        atomic_store(&sleeper.stopping, true);
        sem_post(&sleeper.bell);
        pthread_join(thread, NULL);
    }
    sem_destroy(&sleeper.bell);
    return rc;
}
