/* The client and the session that a catch-up subscription's thread has to itself.
 *
 * Thread: that one, for all but `state` and `stopping`.
 */
#pragma once

#include "archive_client/session/session.h"

struct lgn_catch_up_connection {
    const struct lgn_catch_up_options *options;
    _Atomic enum lgn_catch_up_state state;
    atomic_bool stopping;
    struct lgn_client *client;
    struct lgn_archive *archive;
    struct lgn_request *request;
    int failures; /* In a row, with no message between them. */
};

/* Makes an `_async` call of the archive and waits for it, or fails with -ECANCELED once stopping.
 */
#define LGN_CATCH_UP_ASK(connection, call, ...)                                                    \
    lgn_request_finish_unless(&(connection)->stopping,                                             \
                              call((connection)->archive, __VA_ARGS__, &(connection)->request),    \
                              &(connection)->request)
