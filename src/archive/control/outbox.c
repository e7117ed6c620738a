#include "archive/control/outbox.h"

#include <stdlib.h>

#include "base/error.h"

enum { LENGTH_PREFIX = sizeof(int32_t), KEPT_CAPACITY = 4096 };

static int make_room(struct lgn_outbox *outbox, size_t length)
{
    if (outbox->tail + length <= outbox->capacity)
        return 0;
    const size_t waiting = lgn_outbox_length(outbox);
    const size_t capacity = 2 * (waiting + length);
    uint8_t *bytes = malloc(capacity);
    if (!bytes)
        return lgn_fail_no_memory();
    if (waiting > 0)
        memcpy(bytes, outbox->bytes + outbox->head, waiting);
    free(outbox->bytes);
    *outbox = (struct lgn_outbox){.bytes = bytes, .tail = waiting, .capacity = capacity};
    return 0;
}

int lgn_outbox_add(struct lgn_outbox *outbox, const struct lgn_archive_message *message)
{
    const size_t room = lgn_archive_encoded_length(message);
    const int rc = make_room(outbox, LENGTH_PREFIX + room);
    if (rc < 0)
        return rc;
    uint8_t *record = outbox->bytes + outbox->tail;
    const ssize_t length = lgn_archive_encode(message, record + LENGTH_PREFIX, room);
    if (length < 0)
        return (int)length;
    lgn_put_i32(record, (int32_t)length);
    outbox->tail += LENGTH_PREFIX + (size_t)length;
    return 0;
}

int lgn_outbox_flush(struct lgn_outbox *outbox, struct lgn_publication *publication)
{
    int sent = 0;
    for (; outbox->head < outbox->tail; sent++) {
        const uint8_t *record = outbox->bytes + outbox->head;
        const size_t length = (size_t)lgn_get_i32(record);
        const int64_t result = lgn_offer(publication, record + LENGTH_PREFIX, length);
        if (result < 0)
            return result == -EAGAIN ? sent : (int)result;
        outbox->head += LENGTH_PREFIX + length;
    }
    outbox->head = outbox->tail = 0;
    if (outbox->capacity > KEPT_CAPACITY)
        lgn_outbox_free(outbox);
    return sent;
}

void lgn_outbox_free(struct lgn_outbox *outbox)
{
    free(outbox->bytes);
    *outbox = (struct lgn_outbox){0};
}
