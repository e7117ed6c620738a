/* Gathers the heartbeats and status messages of one pass, so that the many streams of one channel
 * share a system call. Such frames are repeated anyway, so a failure to send them is ignored.
 *
 * Invariant: frames go in the order added. It is flushed after each pass, and before a socket
 * closes.
 * Thread: the agent's.
 */
#pragma once

#include "driver/net/network.h"

enum { LGN_CONTROL_BATCH_FRAMES = 64, LGN_CONTROL_FRAME_MAX = 44 };

/* Zero is empty. */
struct lgn_control_batch {
    struct lgn_socket *socket;
    struct lgn_address to;
    int count;
    struct lgn_datagram datagrams[LGN_CONTROL_BATCH_FRAMES];
    uint8_t frames[LGN_CONTROL_BATCH_FRAMES][LGN_CONTROL_FRAME_MAX];
};

/* `to` is NULL for the socket's peer. */
void lgn_control_batch_add(struct lgn_control_batch *batch, struct lgn_socket *socket,
                           const struct lgn_address *to, const void *frame, size_t length);
void lgn_control_batch_flush(struct lgn_control_batch *batch);
