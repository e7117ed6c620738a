/* Counts the health checks for which something has stood still while it should have moved. */
#pragma once

#include "base/bits.h"

struct lgn_stall {
    int64_t mark, looks;
};

static inline int64_t lgn_stall_count(struct lgn_stall *stall, int64_t mark, bool should_move)
{
    stall->looks = should_move && mark == stall->mark ? stall->looks + 1 : 0;
    stall->mark = mark;
    return stall->looks;
}
