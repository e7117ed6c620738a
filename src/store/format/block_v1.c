#include "store/format/block_v1.h"

#include "base/clock.h"

enum { FLAGS = LGN_BLOCK_UNTIMED | LGN_BLOCK_DAMAGED };

struct lgn_block lgn_block_from_v1(const struct lgn_block_v1 *old)
{
    if (!lgn_record_is_intact(old, sizeof *old) || old->time_ms < 0)
        return (struct lgn_block){0};
    const int unchecked = old->flags & LGN_BLOCK_UNTIMED ? LGN_BLOCK_UNCHECKED : 0;
    struct lgn_block block = {
        .length = old->length,
        .position = old->position,
        .weighted_sum = old->weighted_sum,
        .sum = old->sum,
        .messages = old->messages,
        .checksum = old->checksum,
        .flags = (uint8_t)((old->flags & FLAGS) | unchecked | LGN_BLOCK_MILLISECONDS),
        .time.time_ns = lgn_min(old->time_ms, INT64_MAX / LGN_MS) * LGN_MS};
    lgn_record_stamp(&block, sizeof block);
    return block;
}

struct lgn_block_v1 lgn_block_to_v1(const struct lgn_block *block)
{
    if (!lgn_record_is_intact(block, sizeof *block))
        return (struct lgn_block_v1){0};
    struct lgn_block_v1 old = {.length = block->length,
                               .position = block->position,
                               .time_ms = block->time.time_ns / LGN_MS,
                               .weighted_sum = block->weighted_sum,
                               .sum = block->sum,
                               .messages = block->messages,
                               .checksum = block->checksum,
                               .flags = block->flags & FLAGS};
    lgn_record_stamp(&old, sizeof old);
    return old;
}
