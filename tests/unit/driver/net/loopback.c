#include "unit/driver/net/loopback.h"

#include <stdlib.h>

#include "support/test.h"

struct lgn_address test_address(const char *text)
{
    struct lgn_host_port name;
    struct lgn_address address = {0};
    assert_ok(lgn_host_port_parse(&name, text));
    assert_true(lgn_address_from_literal(&address, &name));
    return address;
}

static void record(struct lgn_socket *socket, struct lgn_packet *packets, int count)
{
    struct loopback *loopback = socket->context;
    assert_in_range(count, 1, LOOPBACK_DATAGRAMS_MAX - loopback->count);
    for (const struct lgn_packet *packet = packets; packet < packets + count; packet++) {
        uint8_t *copy = malloc(packet->length + 1);
        assert_non_null(copy);
        memcpy(copy, packet->bytes, packet->length);
        loopback->received[loopback->count++] =
            (struct loopback_datagram){copy, packet->length, (uintptr_t)packet->bytes,
                                       *packet->from, packet->received_epoch_ns};
    }
}

void loopback_listen(struct loopback *loopback, struct lgn_socket *socket)
{
    socket->on_packets = record;
    socket->context = loopback;
    assert_ok(loopback->poller->ops->add(loopback->poller, lgn_socket_to_poll(socket)));
}

void loopback_open(struct loopback *loopback, struct lgn_network *network, const char *local)
{
    loopback->count = 0;
    const struct lgn_socket_spec receiving = {.bind = test_address(local),
                                              .receive_buffer = LGN_MIB,
                                              .timestamps = true,
                                              .receives_data = true};
    assert_ok(network->ops->open_socket(network, &receiving, &loopback->receiver));
    const struct lgn_socket_spec sending = {.bind = receiving.bind,
                                            .peer = loopback->receiver->bound};
    assert_ok(network->ops->open_socket(network, &sending, &loopback->sender));
    assert_ok(network->ops->open_poller(network, &loopback->poller));
    loopback_listen(loopback, loopback->receiver);
}

void loopback_close(struct loopback *loopback)
{
    loopback->poller->ops->remove(loopback->poller, lgn_socket_to_poll(loopback->receiver));
    loopback->poller->ops->close(loopback->poller);
    loopback->receiver->ops->close(loopback->receiver);
    loopback->sender->ops->close(loopback->sender);
    while (loopback->count > 0)
        free(loopback->received[--loopback->count].bytes);
}

int loopback_poll(struct loopback *loopback)
{
    loopback->poller->ops->poll(loopback->poller);
    return loopback->count;
}
