/* The command ring: many clients write, and the driver's conductor reads.
 *
 * Invariant: bytes outside [head, tail) are zero, so a zero length means "not written yet".
 */
#pragma once

#include <assert.h>

#include "base/bits.h"
#include "shm/atomic.h"

struct lgn_ring_trailer {
    uint8_t unused_0[128];
    _Atomic int64_t tail;
    uint8_t unused_136[120];
    _Atomic int64_t head_cache;
    uint8_t unused_264[120];
    _Atomic int64_t head;
    uint8_t unused_392[120];
    _Atomic int64_t next_id;
    uint8_t unused_520[120];
    _Atomic int64_t heartbeat_ms; /* The driver's, in epoch time; -1 after a clean stop. */
    uint8_t unused_648[120];
};
static_assert(offsetof(struct lgn_ring_trailer, heartbeat_ms) == 640, "ring trailer layout");
static_assert(sizeof(struct lgn_ring_trailer) == 768, "ring trailer layout");

struct lgn_ring {
    uint8_t *records;
    int64_t capacity;
    struct lgn_ring_trailer *trailer;
};

/* `length` is a power of two plus the trailer. */
int lgn_ring_init(struct lgn_ring *ring, void *bytes, int64_t length);

/* Returns 0, -EAGAIN if the ring is full or -EMSGSIZE. Sets no text. */
int lgn_ring_write(const struct lgn_ring *ring, int32_t type, const void *message, size_t length);

/* Copies the next message out and consumes it. `*head` is the reader's own, and starts at 0.
 * Returns its length, -EAGAIN if there is none, or -EBADMSG after discarding a record that is
 * corrupt or too long for `capacity`. Sets no text. */
int lgn_ring_read(const struct lgn_ring *ring, int64_t *head, int32_t *type, void *message,
                  size_t capacity);

/* Makes the trailer agree with the reader's `head`. Returns whether a writer had spoilt it. */
bool lgn_ring_restore(const struct lgn_ring *ring, int64_t head);

/* Turns the record that a dead writer left at the head into padding. Returns whether it did. */
bool lgn_ring_unblock(const struct lgn_ring *ring);

/* The one sequence of client, correlation and image ids. */
static inline int64_t lgn_ring_next_id(const struct lgn_ring *ring)
{
    return atomic_fetch_add(&ring->trailer->next_id, 1);
}
