/* The third number of a cursor that holds places in two recordings, for a reader that keeps nothing
 * else. Every other recording below the higher id has been read, and none above it has.
 *
 * From bit 0 up: 7 bits of the start time of the cursor's own recording; 4 that give the width of
 * the next field, less one; the other recording's id, as twice its distance less one, plus 1 if it
 * is the lower; its position, in what is left of 39 bits; a bit that makes the position's unit
 * 64 KiB rather than 32 bytes; and a 1 that no time or fingerprint ends with. Cursors store it, so
 * none of this may change.
 */
#pragma once

#include "base/bits.h"

#define LGN_PAIR_FLAG (INT64_C(1) << 51)
#define LGN_PAIR_COARSE (INT64_C(1) << 50)

enum { LGN_PAIR_START_MASK = 0x7F, LGN_PAIR_BITS = 39, LGN_PAIR_DISTANCE_MAX = 1 << 15 };

struct lgn_place {
    int64_t recording_id, position;
    int32_t term_length;
};

static inline bool lgn_is_pair(int64_t number)
{
    return number >> 51 == 1;
}

/* A position that does not fit is taken back to the base of a term, where a message begins. */
static inline int64_t lgn_pair_of(int64_t own_id, int64_t own_start_ms, struct lgn_place other)
{
    const int64_t id = other.recording_id;
    const int64_t code = id < own_id ? 2 * (own_id - id - 1) + 1 : 2 * (id - own_id - 1);
    const int width = 64 - __builtin_clzll((uint64_t)code | 1);
    const int64_t most = (INT64_C(1) << (LGN_PAIR_BITS - width)) - 1;
    const bool is_coarse = other.position >> 5 > most;
    const int64_t term_length = lgn_max(other.term_length, 64 * LGN_KIB);
    const int64_t units =
        is_coarse ? lgn_align_down(lgn_min(other.position, most << 16), term_length) >> 16
                  : other.position >> 5;
    return LGN_PAIR_FLAG | (is_coarse ? LGN_PAIR_COARSE : 0) | (units << width | code) << 11 |
           (width - 1) << 7 | (own_start_ms & LGN_PAIR_START_MASK);
}

static inline struct lgn_place lgn_pair_other(int64_t own_id, int64_t pair)
{
    const int width = (int)(pair >> 7 & 0xF) + 1;
    const int64_t fields = pair >> 11 & ((INT64_C(1) << LGN_PAIR_BITS) - 1);
    const int64_t distance = ((fields & ((1 << width) - 1)) >> 1) + 1;
    return (struct lgn_place){.recording_id = fields & 1 ? own_id - distance
                                                         : lgn_add_saturating(own_id, distance),
                              .position = fields >> width << (pair & LGN_PAIR_COARSE ? 16 : 5)};
}
