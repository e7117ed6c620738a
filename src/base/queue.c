/* Each end releases its own index after copying and acquires the other's before, so an item's bytes
 * pass from producer to consumer and its slot passes back. */
#include "base/queue.h"

#include <stdlib.h>

#include "base/assert.h"
#include "base/error.h"

int lgn_queue_init(struct lgn_queue *queue, size_t item_size, size_t capacity)
{
    LGN_ASSERT(lgn_is_power_of_two((int64_t)capacity));
    *queue = (struct lgn_queue){.item_size = item_size, .capacity = capacity};
    queue->items = calloc(capacity, item_size);
    return queue->items ? 0 : lgn_fail_no_memory();
}

void lgn_queue_free(struct lgn_queue *queue)
{
    free(queue->items);
    queue->items = NULL;
}

static void *slot_at(const struct lgn_queue *queue, size_t index)
{
    return queue->items + (index & (queue->capacity - 1)) * queue->item_size;
}

size_t lgn_queue_room(const struct lgn_queue *queue)
{
    const size_t tail = atomic_load_explicit(&queue->tail, memory_order_relaxed);
    return queue->capacity - (tail - atomic_load_explicit(&queue->head, memory_order_acquire));
}

bool lgn_queue_push(struct lgn_queue *queue, const void *item)
{
    if (lgn_queue_room(queue) == 0)
        return false;
    const size_t tail = atomic_load_explicit(&queue->tail, memory_order_relaxed);
    memcpy(slot_at(queue, tail), item, queue->item_size);
    atomic_store_explicit(&queue->tail, tail + 1, memory_order_release);
    return true;
}

bool lgn_queue_pop(struct lgn_queue *queue, void *item)
{
    const size_t head = atomic_load_explicit(&queue->head, memory_order_relaxed);
    if (head == atomic_load_explicit(&queue->tail, memory_order_acquire))
        return false;
    memcpy(item, slot_at(queue, head), queue->item_size);
    atomic_store_explicit(&queue->head, head + 1, memory_order_release);
    return true;
}
