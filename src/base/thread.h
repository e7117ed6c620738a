/* Threads and the processors that they may use. */
#pragma once

#include <pthread.h>

/* Starts a named thread that takes no signals, so that they reach the program's own threads. */
int lgn_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);

/* Cores that this process can use, by its affinity and its cgroup's quota. At least 1. */
int lgn_available_cores(void);

static inline void lgn_cpu_pause(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}
