#include "driver/core/control_batch.h"

#include <string.h>

#include "base/assert.h"

void lgn_control_batch_add(struct lgn_control_batch *batch, struct lgn_socket *socket,
                           const struct lgn_address *to, const void *frame, size_t length)
{
    LGN_ASSERT(length <= LGN_CONTROL_FRAME_MAX);
    const struct lgn_address address = to ? *to : (struct lgn_address){0};
    if (batch->count == LGN_CONTROL_BATCH_FRAMES || socket != batch->socket ||
        !lgn_address_equals(&address, &batch->to))
        lgn_control_batch_flush(batch);
    batch->socket = socket;
    batch->to = address;
    uint8_t *copy = memcpy(batch->frames[batch->count], frame, length);
    batch->datagrams[batch->count++] = (struct lgn_datagram){copy, length};
}

void lgn_control_batch_flush(struct lgn_control_batch *batch)
{
    if (batch->count == 0)
        return;
    const struct lgn_address *to = lgn_is_address(&batch->to) ? &batch->to : NULL;
    (void)batch->socket->ops->send(batch->socket, to, batch->datagrams, batch->count,
                                   LGN_RUN_CONTROL);
    batch->count = 0;
}
