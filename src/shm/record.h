/* The record that the command ring and the broadcast buffer both hold. */
#pragma once

#include <stdatomic.h>

#include "base/bits.h"

enum { LGN_RECORD_ALIGNMENT = 8, LGN_RECORD_PADDING = -1 };

struct lgn_record {
    _Atomic int32_t length; /* With this header, without alignment. */
    _Atomic int32_t type;
};

static inline int64_t lgn_record_extent(int64_t length)
{
    return lgn_align_up(length, LGN_RECORD_ALIGNMENT);
}

static inline struct lgn_record *lgn_record_at(uint8_t *records, int64_t capacity, int64_t position)
{
    return (struct lgn_record *)(records + (position & (capacity - 1)));
}

static inline int64_t lgn_bytes_to_wrap(int64_t capacity, int64_t position)
{
    return capacity - (position & (capacity - 1));
}

/* An eighth of the buffer is the longest message that stock programs accept. */
static inline bool lgn_record_fits(int64_t capacity, size_t message_length)
{
    return message_length <= (size_t)capacity / 8;
}
