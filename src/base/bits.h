/* Arithmetic and byte access that every layer shares. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define LGN_CACHE_LINE 64
#define LGN_KIB INT64_C(1024)
#define LGN_MIB (1024 * LGN_KIB)
#define LGN_GIB (1024 * LGN_MIB)

#define LGN_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define LGN_CONTAINER_OF(pointer, type, member)                                                    \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define LGN_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define LGN_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define LGN_PRINTF(format_index, first_argument)                                                   \
    __attribute__((format(printf, format_index, first_argument)))

static inline int64_t lgn_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t lgn_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t lgn_add_saturating(int64_t a, int64_t b)
{
    int64_t sum = 0;
    if (__builtin_add_overflow(a, b, &sum))
        return b > 0 ? INT64_MAX : INT64_MIN;
    return sum;
}

static inline bool lgn_is_power_of_two(int64_t value)
{
    return value > 0 && (value & (value - 1)) == 0;
}

/* `alignment` is a power of two. */
static inline int64_t lgn_align_up(int64_t value, int64_t alignment)
{
    return (value + alignment - 1) & ~(alignment - 1);
}

static inline int64_t lgn_align_down(int64_t value, int64_t alignment)
{
    return value & ~(alignment - 1);
}

static inline int lgn_log2(int64_t power_of_two)
{
    return __builtin_ctzll((unsigned long long)power_of_two);
}

/* Unaligned and little-endian, like every host we build for. */
static inline int32_t lgn_get_i32(const void *bytes)
{
    int32_t value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

static inline int64_t lgn_get_i64(const void *bytes)
{
    int64_t value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

static inline void lgn_put_i32(void *bytes, int32_t value)
{
    memcpy(bytes, &value, sizeof value);
}

static inline void lgn_put_i64(void *bytes, int64_t value)
{
    memcpy(bytes, &value, sizeof value);
}
