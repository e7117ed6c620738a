/* The C library's clocks, threads and locks, and what a host tells about itself. */
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/thread.h"
#include "sim/system/machine/machine.h"

static int64_t ns_of(const struct timespec *time)
{
    return time->tv_sec * LGN_SECOND + time->tv_nsec;
}

/* ---- Time ---- */

REPLACE(clock_gettime);
int INSTEAD_OF(clock_gettime)(clockid_t clock, struct timespec *time)
{
    if (!sim_is_running())
        return REAL(clock_gettime)(clock, time);
    const struct sim_host *host = sim_here();
    const int64_t offset_ns = clock == CLOCK_REALTIME ? host->epoch_offset_ns : -host->booted_ns;
    *time = lgn_timespec(clock == CLOCK_THREAD_CPUTIME_ID ? sim_thread_cpu_ns()
                                                          : sim.now_ns + offset_ns);
    sim_preempt(); /* A reading may be stale by the time that it is used. */
    return 0;
}

REPLACE(lgn_clock_is_synchronised);
bool INSTEAD_OF(lgn_clock_is_synchronised)(void)
{
    return sim_here()->is_clock_synchronised;
}

REPLACE(nanosleep);
int INSTEAD_OF(nanosleep)(const struct timespec *duration, struct timespec *left)
{
    sim_sleep(ns_of(duration));
    return 0;
}

REPLACE(sched_yield);
int INSTEAD_OF(sched_yield)(void)
{
    sim_sleep(sim_between(16 * LGN_US, 100 * LGN_US));
    return 0;
}

/* ---- Threads ---- */

REPLACE(lgn_thread_start);
int INSTEAD_OF(lgn_thread_start)(pthread_t *thread, const char *name, void *(*run)(void *),
                                 void *argument)
{
    if (sim_is_held()) /* Nobody could wait for its end. */
        return lgn_fail(-EAGAIN, "no thread can start now");
    const struct sim_thread *started = sim_start_thread(name, run, argument);
    memcpy(thread, &started, sizeof started);
    sim_preempt();
    return 0;
}

REPLACE(pthread_join);
int INSTEAD_OF(pthread_join)(pthread_t thread, void **result)
{
    struct sim_thread *started;
    memcpy(&started, &thread, sizeof started);
    sim_join(started);
    return 0;
}

REPLACE(pthread_detach);
int INSTEAD_OF(pthread_detach)(pthread_t thread)
{
    return 0;
}

REPLACE(getrusage);
int INSTEAD_OF(getrusage)(__rusage_who_t who, struct rusage *usage)
{
    *usage = (struct rusage){0};
    return sim_is_running() ? 0 : REAL(getrusage)(who, usage);
}

REPLACE(setpriority);
int INSTEAD_OF(setpriority)(__priority_which_t which, id_t who, int priority)
{
    return 0;
}

/* ---- Locks. A mutex's first word, which begins as zero, says whether it is held. ---- */

enum { FREE, HELD, CONTENDED };

REPLACE(pthread_mutex_lock);
int INSTEAD_OF(pthread_mutex_lock)(pthread_mutex_t *mutex)
{
    int *state = (int *)mutex;
    sim_preempt();
    while (*state != FREE) {
        *state = CONTENDED;
        sim_wait(mutex, INT64_MAX);
    }
    *state = HELD;
    return 0;
}

REPLACE(pthread_mutex_trylock);
int INSTEAD_OF(pthread_mutex_trylock)(pthread_mutex_t *mutex)
{
    int *state = (int *)mutex;
    if (*state != FREE)
        return EBUSY;
    *state = HELD;
    return 0;
}

static void unlock(pthread_mutex_t *mutex)
{
    int *state = (int *)mutex;
    if (*state == CONTENDED)
        sim_wake_all(mutex);
    *state = FREE;
}

REPLACE(pthread_mutex_unlock);
int INSTEAD_OF(pthread_mutex_unlock)(pthread_mutex_t *mutex)
{
    unlock(mutex);
    sim_preempt();
    return 0;
}

static int wait_unlocked(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t deadline_ns)
{
    unlock(mutex);
    const bool was_woken = sim_wait(condition, deadline_ns);
    INSTEAD_OF(pthread_mutex_lock)(mutex);
    return was_woken ? 0 : ETIMEDOUT;
}

REPLACE(pthread_cond_wait);
int INSTEAD_OF(pthread_cond_wait)(pthread_cond_t *condition, pthread_mutex_t *mutex)
{
    return wait_unlocked(condition, mutex, INT64_MAX);
}

/* Longeron's timed waits all go by the monotonic clock. */
REPLACE(pthread_cond_timedwait);
int INSTEAD_OF(pthread_cond_timedwait)(pthread_cond_t *condition, pthread_mutex_t *mutex,
                                       const struct timespec *due)
{
    const int64_t due_ns = due->tv_sec >= INT64_MAX / LGN_SECOND ? INT64_MAX : ns_of(due);
    return wait_unlocked(condition, mutex, lgn_add_saturating(due_ns, sim_here()->booted_ns));
}

REPLACE(pthread_cond_signal);
int INSTEAD_OF(pthread_cond_signal)(pthread_cond_t *condition)
{
    sim_wake_one(condition);
    return 0;
}

REPLACE(pthread_cond_broadcast);
int INSTEAD_OF(pthread_cond_broadcast)(pthread_cond_t *condition)
{
    sim_wake_all(condition);
    return 0;
}

REPLACE(sem_post);
int INSTEAD_OF(sem_post)(sem_t *semaphore)
{
    sim_wake_one(semaphore);
    return REAL(sem_post)(semaphore);
}

REPLACE(sem_clockwait);
int INSTEAD_OF(sem_clockwait)(sem_t *semaphore, clockid_t clock, const struct timespec *due)
{
    while (sem_trywait(semaphore) < 0)
        if (!sim_wait(semaphore, ns_of(due) + sim_here()->booted_ns)) {
            errno = ETIMEDOUT;
            return -1;
        }
    return 0;
}

/* Each process maps a shared word at an address of its own, so the key is what they agree on: the
 * host, and the place in the page. A futex may wake for no reason. */
REPLACE(syscall);
long INSTEAD_OF(syscall)(long number, ...)
{
    static const char keys[SIM_HOSTS_MAX][4096];
    if (number == SYS_sched_getattr) { /* The simulator does the scheduling. */
        errno = ENOSYS;
        return -1;
    }
    sim_require(number == SYS_futex, "system call %ld is not simulated", number);
    va_list arguments;
    va_start(arguments, number);
    const uint32_t *word = va_arg(arguments, uint32_t *);
    const int operation = va_arg(arguments, int);
    const uint32_t expected = va_arg(arguments, uint32_t);
    const struct timespec *timeout = va_arg(arguments, struct timespec *);
    va_end(arguments);
    const void *key = &keys[sim_here()->number - 1][(uintptr_t)word % sizeof *keys];
    if (operation == FUTEX_WAKE)
        sim_wake_all(key);
    else if (*word == expected)
        sim_wait(key, sim.now_ns + ns_of(timeout));
    return 0;
}

/* ---- Identity ---- */

REPLACE(getpid);
pid_t INSTEAD_OF(getpid)(void)
{
    return sim_is_running() ? sim_self()->id : REAL(getpid)();
}

REPLACE(gettid);
pid_t INSTEAD_OF(gettid)(void)
{
    return sim_thread_id();
}

REPLACE(kill);
int INSTEAD_OF(kill)(pid_t id, int signal)
{
    sim_require(signal == 0, "signals are not simulated");
    const struct sim_process *process = NULL;
    LGN_LIST_EACH (process, &sim.processes)
        if (process->id == id)
            return 0;
    errno = ESRCH;
    return -1;
}

REPLACE(getrandom);
ssize_t INSTEAD_OF(getrandom)(void *bytes, size_t length, unsigned flags)
{
    for (size_t i = 0; i < length; i++)
        ((uint8_t *)bytes)[i] = lgn_random_next(&sim.random);
    return length;
}

REPLACE(lgn_available_cores);
int INSTEAD_OF(lgn_available_cores)(void)
{
    return sim_here()->cores;
}
