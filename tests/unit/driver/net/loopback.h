/* Two sockets on loopback, and a record of what one of them has received. */
#pragma once

#include "driver/net/network.h"

enum { LOOPBACK_DATAGRAMS_MAX = 2048 };

struct loopback_datagram {
    uint8_t *bytes;
    size_t length;
    uintptr_t place; /* Where the handler saw it. */
    struct lgn_address from;
    int64_t received_epoch_ns;
};

struct loopback {
    struct lgn_socket *sender, *receiver; /* The sender is connected to the receiver. */
    struct lgn_poller *poller;
    int count;
    struct loopback_datagram received[LOOPBACK_DATAGRAMS_MAX];
};

/* `text` holds a numeric host. */
struct lgn_address test_address(const char *text);

/* Both sockets bind `local`, whose port is 0. */
void loopback_open(struct loopback *loopback, struct lgn_network *network, const char *local);
void loopback_close(struct loopback *loopback);

/* Makes the poller read one more socket into the same record. */
void loopback_listen(struct loopback *loopback, struct lgn_socket *socket);

/* Polls once, and returns how many datagrams the record holds. */
int loopback_poll(struct loopback *loopback);
