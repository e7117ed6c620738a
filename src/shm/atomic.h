/* Positions and counters in shared memory have one writer: it releases, and readers acquire. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

static inline int64_t lgn_acquire(const _Atomic int64_t *value)
{
    return atomic_load_explicit(value, memory_order_acquire);
}

static inline void lgn_release(_Atomic int64_t *value, int64_t new_value)
{
    atomic_store_explicit(value, new_value, memory_order_release);
}

/* For a counter's only writer: no locked instruction is needed. */
static inline void lgn_increase(_Atomic int64_t *value, int64_t amount)
{
    lgn_release(value, atomic_load_explicit(value, memory_order_relaxed) + amount);
}

/* These order plain accesses against an earlier atomic store, or a later atomic load, for the sake
 * of other processes. ThreadSanitizer cannot model fences, and gcc refuses them under it. */
static inline void lgn_store_fence(void)
{
#ifdef __SANITIZE_THREAD__
    atomic_signal_fence(memory_order_release);
#else
    atomic_thread_fence(memory_order_release);
#endif
}

static inline void lgn_load_fence(void)
{
#ifdef __SANITIZE_THREAD__
    atomic_signal_fence(memory_order_acquire);
#else
    atomic_thread_fence(memory_order_acquire);
#endif
}
