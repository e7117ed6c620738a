/* Loss injection: a network that wraps another and drops single datagrams, repeatably.
 *
 * Invariant: each socket draws from its own seeded sequence, so threads do not disturb one another.
 * Thread: as network.h.
 */
#pragma once

#include "driver/net/network.h"

/* Java's aeron.debug.<receive or send>.<data or control>.loss settings name the same four. */
enum lgn_loss_path {
    LGN_LOSS_RECEIVE_DATA,    /* Into a subscription's socket. */
    LGN_LOSS_RECEIVE_CONTROL, /* Out of it. */
    LGN_LOSS_SEND_DATA,       /* Out of a publication's socket. */
    LGN_LOSS_SEND_CONTROL,    /* Into it. */
    LGN_LOSS_PATH_COUNT
};

struct lgn_random_loss {
    double rate; /* 0 to 1. */
    uint64_t seed;
    uint32_t spared_types; /* With bit n set, a datagram whose first frame has type n is kept. */
};

/* Drops the first arrival of data in one term, for each stream and session, where it touches one of
 * `count` ranges of `length` bytes that begin at `offset` and lie `stride` apart. */
struct lgn_placed_loss {
    int32_t term_id;
    int64_t offset, length, stride, count;
};

/* Zero drops nothing. */
struct lgn_loss_config {
    struct lgn_random_loss random[LGN_LOSS_PATH_COUNT];
    struct lgn_placed_loss fixed, multi_gap;
};

bool lgn_loss_is_enabled(const struct lgn_loss_config *config);

/* A fraction from 0 to 1, such as Java's loss.rate settings hold. */
int lgn_loss_parse_rate(const char *text, double *rate);

/* The C driver's spelling. Each may be NULL. */
struct lgn_loss_interceptors {
    const char *names;     /* AERON_UDP_CHANNEL_INCOMING_INTERCEPTORS */
    const char *loss;      /* AERON_UDP_CHANNEL_TRANSPORT_BINDINGS_LOSS_ARGS */
    const char *fixed;     /* AERON_UDP_CHANNEL_TRANSPORT_BINDINGS_FIXED_LOSS_ARGS */
    const char *multi_gap; /* AERON_UDP_CHANNEL_TRANSPORT_BINDINGS_MULTI_GAP_LOSS_ARGS */
};

/* Adds what the named interceptors ask for to `config`. */
int lgn_loss_parse_interceptors(struct lgn_loss_config *config,
                                const struct lgn_loss_interceptors *interceptors);

/* The network is the caller's to free(), once its sockets are closed. */
int lgn_lossy_network_open(struct lgn_network **network, struct lgn_network *inner,
                           const struct lgn_loss_config *config);

/* Datagrams dropped so far. Any thread may ask. */
int64_t lgn_lossy_network_dropped(const struct lgn_network *network);
