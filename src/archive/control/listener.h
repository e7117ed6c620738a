/* Reads the two control subscriptions, and passes each request to its handler.
 *
 * Invariant: a handler sees only a well-formed request that its session may make.
 * Thread: the conductor.
 */
#pragma once

#include "archive/archive.h"
#include "base/map.h"
#include "client/internal.h"

enum lgn_control_channel { LGN_CONTROL_LOCAL, LGN_CONTROL_NETWORK, LGN_CONTROL_CHANNELS };

struct lgn_listener {
    struct lgn_subscription *subscriptions[LGN_CONTROL_CHANNELS]; /* NULL if disabled. */
    struct lgn_map held; /* What control/settling.c knows of each waiting request, by its image. */
};

/* Starts subscribing. The subscription is freed with the client. */
int lgn_listener_add(struct lgn_archive_server *server, enum lgn_control_channel channel,
                     struct lgn_request **request);

int lgn_listener_poll(struct lgn_archive_server *server);
void lgn_listener_watch(struct lgn_archive_server *server, struct lgn_sleeper *sleeper);
