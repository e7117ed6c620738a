/* Data frames and stream positions: the same bytes in log buffers, datagrams and segments. */
#pragma once

#include <assert.h>
#include <stdatomic.h>

#include "base/bits.h"

enum lgn_frame_type {
    LGN_FRAME_PAD = 0x00,
    LGN_FRAME_DATA = 0x01,
    LGN_FRAME_NAK = 0x02,
    LGN_FRAME_STATUS = 0x03,
    LGN_FRAME_ERROR = 0x04,
    LGN_FRAME_SETUP = 0x05,
    LGN_FRAME_RTTM = 0x06,
    LGN_FRAME_RESOLUTION = 0x07,
    LGN_FRAME_RESPONSE_SETUP = 0x0B,
};

enum lgn_frame_flags {
    LGN_FRAME_BEGIN = 0x80,
    LGN_FRAME_END = 0x40,
    LGN_FRAME_WHOLE = LGN_FRAME_BEGIN | LGN_FRAME_END,
    LGN_FRAME_END_OF_STREAM = 0x20, /* Heartbeats only. */
    LGN_FRAME_REVOKED = 0x10,       /* Heartbeats only. */
};

enum {
    LGN_FRAME_HEADER = 32, /* Also the alignment of frames and positions. */
    LGN_MTU_MIN = 64,
    LGN_MTU_MAX = 65504,
    LGN_TERM_LENGTH_MIN = 64 * 1024,
    LGN_TERM_LENGTH_MAX = 1024 * 1024 * 1024,
    LGN_MESSAGE_MAX = 16 * 1024 * 1024,
};

struct lgn_frame {
    int32_t length; /* With the header, without alignment. In a live log, see lgn_frame_length. */
    uint8_t version, flags;
    uint16_t type;
    int32_t term_offset, session_id, stream_id, term_id;
    int64_t reserved_value;
};
static_assert(offsetof(struct lgn_frame, term_offset) == 8, "data frame layout");
static_assert(offsetof(struct lgn_frame, term_id) == 20, "data frame layout");
static_assert(sizeof(struct lgn_frame) == LGN_FRAME_HEADER, "data frame layout");

/* Bytes that a frame of this length occupies. The length is at most a term's. */
static inline int32_t lgn_frame_extent(int32_t length)
{
    return (length + LGN_FRAME_HEADER - 1) & ~(LGN_FRAME_HEADER - 1);
}

static inline int32_t lgn_frame_length(const struct lgn_frame *frame)
{
    /* Pairs with the release in lgn_frame_commit. The frame is unreadable until this is > 0. */
    return atomic_load_explicit((const _Atomic int32_t *)&frame->length, memory_order_acquire);
}

static inline void lgn_frame_commit(struct lgn_frame *frame, int32_t length)
{
    /* Pairs with the acquire in lgn_frame_length: whoever sees the length sees the payload. */
    atomic_store_explicit((_Atomic int32_t *)&frame->length, length, memory_order_release);
}

static inline bool lgn_is_term_length(int64_t length)
{
    return lgn_is_power_of_two(length) && length >= LGN_TERM_LENGTH_MIN &&
           length <= LGN_TERM_LENGTH_MAX;
}

static inline bool lgn_is_mtu(int64_t mtu)
{
    return mtu >= LGN_MTU_MIN && mtu <= LGN_MTU_MAX && mtu % LGN_FRAME_HEADER == 0;
}

static inline int32_t lgn_max_message(int32_t term_length)
{
    return (int32_t)lgn_min(term_length / 8, LGN_MESSAGE_MAX);
}

/* What turns a stream's positions into term ids and offsets, and back. */
struct lgn_terms {
    int32_t initial_id;
    int32_t length;
    int shift; /* log2(length). */
};

static inline struct lgn_terms lgn_terms_of(int32_t initial_id, int32_t length)
{
    return (struct lgn_terms){initial_id, length, lgn_log2(length)};
}

/* Term ids wrap, so their sums and differences are taken modulo 2^32. */
static inline int32_t lgn_term_id_add(int32_t term_id, int32_t count)
{
    return (int32_t)((uint32_t)term_id + (uint32_t)count);
}

static inline int32_t lgn_term_count(struct lgn_terms terms, int32_t term_id)
{
    return (int32_t)((uint32_t)term_id - (uint32_t)terms.initial_id);
}

/* Negative for a term before the initial one. */
static inline int64_t lgn_position(struct lgn_terms terms, int32_t term_id, int32_t term_offset)
{
    return (int64_t)lgn_term_count(terms, term_id) * terms.length + term_offset;
}

static inline int32_t lgn_term_id(struct lgn_terms terms, int64_t position)
{
    return lgn_term_id_add(terms.initial_id, (int32_t)(position >> terms.shift));
}

static inline int32_t lgn_term_offset(struct lgn_terms terms, int64_t position)
{
    return (int32_t)(position & (terms.length - 1));
}

static inline int64_t lgn_max_position(struct lgn_terms terms)
{
    return (int64_t)terms.length << 31;
}
