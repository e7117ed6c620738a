/* The broadcast buffer: the driver's conductor writes, and every client reads at its own pace.
 *
 * Invariant: the bytes at position p are intact while tail_intent < p + capacity. Nothing holds
 * the writer back, so a reader checks that after copying.
 */
#pragma once

#include <assert.h>

#include "base/bits.h"
#include "shm/atomic.h"

struct lgn_broadcast_trailer {
    _Atomic int64_t tail_intent, tail, latest;
    uint8_t unused_24[104];
};
static_assert(sizeof(struct lgn_broadcast_trailer) == 128, "broadcast trailer layout");

struct lgn_broadcast {
    uint8_t *records;
    int64_t capacity;
    struct lgn_broadcast_trailer *trailer;
};

/* `length` is a power of two plus the trailer. */
int lgn_broadcast_init(struct lgn_broadcast *broadcast, void *bytes, int64_t length);

/* Returns 0 or -EMSGSIZE. Sets no text. */
int lgn_broadcast_write(const struct lgn_broadcast *broadcast, int32_t type, const void *message,
                        size_t length);

/* Copies the message at `*cursor` out and moves past it. A new reader starts at the tail. Returns
 * its length, -EAGAIN if there is none, -EMSGSIZE after skipping one too long for `capacity`, or
 * -EOVERFLOW if the reader has been lapped. Sets no text. */
int lgn_broadcast_read(const struct lgn_broadcast *broadcast, int64_t *cursor, int32_t *type,
                       void *message, size_t capacity);
