/* Positions and counters in shared memory have one writer: it releases, and readers acquire. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "base/fence.h"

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
