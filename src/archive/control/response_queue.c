#include "archive/control/response_queue.h"

#include "base/assert.h"

#include <stdlib.h>

#include "base/error.h"

enum { LENGTH_PREFIX = sizeof(int32_t), KEPT_CAPACITY = 4096 };

static int make_room(struct lgn_response_queue *queue, size_t length)
{
    if (queue->tail + length <= queue->capacity)
        return 0;
    const size_t waiting = lgn_response_queue_length(queue);
    const size_t capacity = 2 * (waiting + length);
    uint8_t *bytes = malloc(capacity);
    if (!bytes)
        return lgn_fail_no_memory();
    if (waiting > 0)
        memcpy(bytes, queue->bytes + queue->head, waiting);
    free(queue->bytes);
    *queue = (struct lgn_response_queue){.bytes = bytes, .tail = waiting, .capacity = capacity};
    return 0;
}

int lgn_response_queue_add(struct lgn_response_queue *queue,
                           const struct lgn_archive_message *message)
{
    const size_t room = lgn_archive_encoded_length(message);
    const int rc = make_room(queue, LENGTH_PREFIX + room);
    if (rc < 0)
        return rc;
    uint8_t *record = queue->bytes + queue->tail;
    const ssize_t length = lgn_archive_encode(message, record + LENGTH_PREFIX, room);
    if (length < 0)
        return (int)length;
    lgn_put_i32(record, (int32_t)length);
    queue->tail += LENGTH_PREFIX + (size_t)length;
    return 0;
}

int lgn_response_queue_flush(struct lgn_response_queue *queue, struct lgn_publication *publication)
{
    int sent = 0;
    for (; queue->head < queue->tail; sent++) {
        const uint8_t *record = queue->bytes + queue->head;
        const size_t length = (size_t)lgn_get_i32(record);
        const int64_t result = lgn_offer(publication, record + LENGTH_PREFIX, length);
        if (result < 0)
            return result == -EAGAIN ? sent : (int)result;
        queue->head += LENGTH_PREFIX + length;
        LGN_ASSERT(queue->head <= queue->tail && queue->tail <= queue->capacity);
    }
    queue->head = queue->tail = 0;
    if (queue->capacity > KEPT_CAPACITY)
        lgn_response_queue_free(queue);
    return sent;
}

void lgn_response_queue_free(struct lgn_response_queue *queue)
{
    free(queue->bytes);
    *queue = (struct lgn_response_queue){0};
}
