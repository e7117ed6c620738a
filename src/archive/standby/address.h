/* The addresses by which the servers of a pair know each other. */
#pragma once

#include "archive/config.h"
#include "client/internal.h"
#include "store/membership.h"
#include "wire/uri.h"

/* Turns HOST:PORT into a control channel, and checks either. */
int lgn_peer_channel(char channel[LGN_URI_MAX + 1], const char *peer);

/* Where others reach this archive; empty if they cannot. `control` is its subscription for requests
 * over UDP, or NULL. */
void lgn_own_address(char address[LGN_PEER_MAX], const struct lgn_archive_config *config,
                     const struct lgn_subscription *control);
