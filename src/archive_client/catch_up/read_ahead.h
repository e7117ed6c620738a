/* Holds a recording's messages from its replay until their turn, so that the replay need not wait.
 *
 * Invariant: only what has been kept is taken, in order.
 */
#pragma once

#include "base/bits.h"
#include <longeron/archive.h>

struct lgn_held_message {
    struct lgn_message message; /* Its data follows this, and is not pointed to. */
    int64_t fingerprint, time_ns, order_ns;
    bool is_gap; /* The data is a struct lgn_gap. */
};

/* Zero is empty. */
struct lgn_read_ahead {
    uint8_t *bytes;
    size_t capacity;
    size_t taken, kept, staged; /* Offsets, each no greater than the next. */
};

/* Copies the message and its data. Fails only for want of memory. */
int lgn_read_ahead_stage(struct lgn_read_ahead *ahead, const struct lgn_held_message *held);

/* NULL if it is empty. */
static inline struct lgn_held_message *lgn_read_ahead_peek(const struct lgn_read_ahead *ahead)
{
    return ahead->taken < ahead->kept
               ? (struct lgn_held_message *)(void *)(ahead->bytes + ahead->taken)
               : NULL;
}

void lgn_read_ahead_take(struct lgn_read_ahead *ahead);
void lgn_read_ahead_free(struct lgn_read_ahead *ahead);
