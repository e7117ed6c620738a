/* A bounded queue of fixed-size items, from one thread to one other. It never blocks. */
#pragma once

#include <stdatomic.h>

#include "base/bits.h"

struct lgn_queue {
    uint8_t *items;
    size_t item_size, capacity;
    /* Padding, not alignment, keeps the two ends on their own cache lines inside any malloc. */
    char before_tail[LGN_CACHE_LINE];
    _Atomic size_t tail;
    char before_head[LGN_CACHE_LINE];
    _Atomic size_t head;
    char after_head[LGN_CACHE_LINE];
};

/* `capacity` is a power of two. */
int lgn_queue_init(struct lgn_queue *queue, size_t item_size, size_t capacity);
void lgn_queue_free(struct lgn_queue *queue);

/* Each copies one item, and returns false if the queue is full, or empty. */
bool lgn_queue_push(struct lgn_queue *queue, const void *item);
bool lgn_queue_pop(struct lgn_queue *queue, void *item);

/* For the producer: how many pushes are sure to succeed. */
size_t lgn_queue_room(const struct lgn_queue *queue);
