/* Fences for memory that other processes share. */
#pragma once

#include <stdatomic.h>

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
