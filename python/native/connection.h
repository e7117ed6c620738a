/* The way to an archive, for one operation.
 *
 * Each listing, read and publication connects for itself. So threads share nothing, a forked child
 * starts afresh, and there is no idle session for a server to end or a restart to break.
 */
#pragma once

#include "interpreter.h"

#include <longeron/reader.h>

struct lgn_py_connection {
    /* Copied from an Address in _address.py. What is not given is NULL or 0. */
    char *directory, *driver_dir, *control_channel, *response_channel;
    int32_t control_stream_id;
    int64_t timeout_ns;
    unsigned long long flags; /* enum lgn_archive_flags. */
    struct lgn_bytes credentials, challenge_answer;

    pid_t pid; /* Of the process that it belongs to. */
    struct lgn_client *client;
    struct lgn_archive *archive;
    struct lgn_source *source;
};

/* It needs the GIL, and gives false with an exception set. Free the connection either way. */
bool lgn_py_connection_init(struct lgn_py_connection *connection, PyObject *address);

/* They point into the connection. */
struct lgn_client_options lgn_py_client_options(const struct lgn_py_connection *connection);
struct lgn_archive_options lgn_py_archive_options(struct lgn_py_connection *connection);

/* The rest are called without the GIL. Each of these three first does the one before, as needed. */
int lgn_py_connect_driver(struct lgn_py_connection *connection);
int lgn_py_connect_archive(struct lgn_py_connection *connection);
int lgn_py_connect_source(struct lgn_py_connection *connection);

/* A forked child must neither use nor close its parent's handles. */
bool lgn_py_connection_is_inherited(const struct lgn_py_connection *connection);

/* Finishes a request that was begun with the result `begun`, unless a signal handler raises. */
int lgn_py_await(int begun, struct lgn_request *const *request);

/* It can connect again afterwards. */
void lgn_py_disconnect(struct lgn_py_connection *connection);
void lgn_py_connection_free(struct lgn_py_connection *connection);

/* Copies bytes, with a terminator. NULL stays NULL. Clears `*is_whole` for lack of memory. */
void *lgn_py_copy(const void *bytes, Py_ssize_t length, bool *is_whole);
