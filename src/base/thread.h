/* Threads and the processors that they may use. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* Starts a named thread that takes no signals, so that they reach the program's own threads. */
int lgn_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);

/* Returns whether the thread now runs on that CPU alone. */
bool lgn_thread_pin(pthread_t thread, int64_t cpu);

/* Asks that the calling thread run in slices this long. See sched_setattr(2): it needs no
 * privilege, and kernels before 6.12 ignore it. */
void lgn_thread_ask_for_slice(int64_t slice_ns);

/* Cores that this process can use, by its affinity and its cgroup's quota. At least 1. */
int lgn_available_cores(void);

/* The quota's part of that, or INT_MAX, from a file like /proc/self/cgroup and cgroups' root. */
int lgn_cgroup_cores(const char *membership, const char *root);

/* The number of the CPU that comes at `index` among those that this thread may use, or a number
 * that no CPU has. A negative index is returned as it is. */
int64_t lgn_allowed_cpu(int64_t index);

static inline void lgn_cpu_pause(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}
