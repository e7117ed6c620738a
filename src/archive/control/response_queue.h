/* A session's messages that its publication has had no room for.
 *
 * Invariant: messages leave in the order in which they came, each once. Zero is an empty queue.
 */
#pragma once

#include "wire/archive_message.h"

struct lgn_response_queue {
    uint8_t *bytes; /* Each message follows its length, an int32_t. */
    size_t head, tail, capacity;
};

static inline size_t lgn_response_queue_length(const struct lgn_response_queue *queue)
{
    return queue->tail - queue->head;
}

int lgn_response_queue_add(struct lgn_response_queue *queue,
                           const struct lgn_archive_message *message);

/* Returns how many messages went, or fails as lgn_offer() does for anything but back pressure. */
int lgn_response_queue_flush(struct lgn_response_queue *queue, struct lgn_publication *publication);

void lgn_response_queue_free(struct lgn_response_queue *queue);
