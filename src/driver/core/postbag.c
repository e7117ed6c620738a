#include "driver/core/postbag.h"

#include <string.h>

void lgn_postbag_add(struct lgn_postbag *postbag, struct lgn_socket *socket,
                     const struct lgn_address *to, const void *frame, size_t length)
{
    const struct lgn_address address = to ? *to : (struct lgn_address){0};
    if (postbag->count == LGN_POSTBAG_FRAMES || socket != postbag->socket ||
        !lgn_address_equals(&address, &postbag->to))
        lgn_postbag_flush(postbag);
    postbag->socket = socket;
    postbag->to = address;
    uint8_t *copy = memcpy(postbag->frames[postbag->count], frame, length);
    postbag->datagrams[postbag->count++] = (struct lgn_datagram){copy, length};
}

void lgn_postbag_flush(struct lgn_postbag *postbag)
{
    if (postbag->count == 0)
        return;
    const struct lgn_address *to = postbag->to.any.sa_family != AF_UNSPEC ? &postbag->to : NULL;
    (void)postbag->socket->ops->send(postbag->socket, to, postbag->datagrams, postbag->count,
                                     LGN_RUN_CONTROL);
    postbag->count = 0;
}
