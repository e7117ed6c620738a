/* Gathers the heartbeats and status messages of one pass, so that the many streams of one channel
 * share a system call. Such frames are repeated anyway, so a failure to send them is ignored.
 *
 * Invariant: frames go in the order added. It is flushed after each pass, and before a socket
 * closes. Thread: the agent's.
 */
#pragma once

#include "driver/net/network.h"

enum { LGN_POSTBAG_FRAMES = 64, LGN_POSTBAG_FRAME_MAX = 44 };

/* Zero is empty. */
struct lgn_postbag {
    struct lgn_socket *socket;
    struct lgn_address to;
    int count;
    struct lgn_datagram datagrams[LGN_POSTBAG_FRAMES];
    uint8_t frames[LGN_POSTBAG_FRAMES][LGN_POSTBAG_FRAME_MAX];
};

/* `to` is NULL for the socket's peer. */
void lgn_postbag_add(struct lgn_postbag *postbag, struct lgn_socket *socket,
                     const struct lgn_address *to, const void *frame, size_t length);
void lgn_postbag_flush(struct lgn_postbag *postbag);
