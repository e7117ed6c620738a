/* What receivers send back to a publication's socket: status messages, NAKs, errors and requests.
 *
 * Invariant: a frame changes a stream only after it has passed every check against that stream.
 * Thread: the sender's.
 */
#pragma once

#include "driver/net/network.h"

/* The socket's context is its struct lgn_send_endpoint. */
void lgn_control_frames_dispatch(struct lgn_socket *socket, struct lgn_packet *packets, int count);
