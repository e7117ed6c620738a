/* The blocks of a version 1 index. They are read where they lie, until the index has to grow.
 * Pure: no I/O. */
#pragma once

#include "store/format/block.h"

struct lgn_block_v1 {
    uint32_t crc;
    int32_t length;
    int64_t position, time_ms;
    uint64_t weighted_sum;
    uint32_t sum;
    uint16_t messages;
    uint8_t checksum, flags;
};
static_assert(sizeof(struct lgn_block_v1) == 40, "version 1 block layout");

/* Its run is unknown. A damaged block gives one that is not valid. */
struct lgn_block lgn_block_from_v1(const struct lgn_block_v1 *old);

struct lgn_block_v1 lgn_block_to_v1(const struct lgn_block *block);
