/* What each command does, in one table.
 *
 * Invariant: a handler that succeeds has sent the reply; after a failure the caller sends it.
 * Thread: the conductor's.
 */
#pragma once

#include "driver/control/clients.h"
#include "driver/stream/stream.h"

/* A command that is being carried out. */
struct lgn_driver_request {
    struct lgn_conductor_context *conductor;
    struct lgn_streams *streams;
    struct lgn_command command;
    struct lgn_driver_client *client; /* NULL for a stranger, unless the command registers it. */
    const struct lgn_channel *channel;
    struct lgn_pub *pub; /* The one being made. */
};

enum lgn_channel_use {
    LGN_CHANNEL_NONE,
    LGN_CHANNEL_RESOLVED,
    LGN_CHANNEL_NAME_MAY_WAIT, /* An unknown host is logged, and looked up again later. */
};

struct lgn_command_handler {
    const char *name;
    const char *fields; /* Which of a stream id (s), a registration id (r) and a text (t) it has. */
    int (*run)(struct lgn_driver_request *request); /* It is called again after LGN_NOT_YET. */
    enum lgn_channel_use channel;
    bool registers;
    bool is_gated;
    enum lgn_registration_kind subject; /* What its registration id names. */
    int32_t unknown_code;               /* For -ESRCH. */
};

/* `type` is one that lgn_command_decode() accepts. */
const struct lgn_command_handler *lgn_command_handler_for(int32_t type);

/* One line, at the debug level. */
void lgn_command_log(const struct lgn_command *command);
