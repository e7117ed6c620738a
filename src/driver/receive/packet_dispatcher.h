/* What arrives at a subscription's socket. Neighbouring datagrams of one stream are checked one by
 * one, but stored with one copy and announced once.
 *
 * Invariant: no byte of a datagram enters a log unless all of its frames are valid.
 * Thread: the receiver's.
 */
#pragma once

#include "driver/net/network.h"

/* The socket's context is its struct lgn_transport. */
void lgn_packets_dispatch(struct lgn_socket *socket, struct lgn_packet *packets, int count);
