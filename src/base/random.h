/* Seeded random numbers (SplitMix64), so that a simulation can be replayed. Not for secrets. */
#pragma once

#include <stdint.h>

struct lgn_random {
    uint64_t state; /* Any seed. */
};

/* Different in every call and process. */
uint64_t lgn_random_seed(void);

static inline uint64_t lgn_random_next(struct lgn_random *random)
{
    uint64_t z = random->state += UINT64_C(0x9E3779B97F4A7C15);
    z = (z ^ (z >> 30)) * UINT64_C(0xBF58476D1CE4E5B9);
    z = (z ^ (z >> 27)) * UINT64_C(0x94D049BB133111EB);
    return z ^ (z >> 31);
}

/* In [0, bound); `bound` is positive. */
static inline int64_t lgn_random_below(struct lgn_random *random, int64_t bound)
{
    return (int64_t)(lgn_random_next(random) % (uint64_t)bound);
}

/* In [0, 1). */
static inline double lgn_random_fraction(struct lgn_random *random)
{
    return (double)(lgn_random_next(random) >> 11) * 0x1p-53;
}
