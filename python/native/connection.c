#include "connection.h"

#include <time.h>
#include <unistd.h>

#define SECOND_NS INT64_C(1000000000)

static const char name[] = "longeron python";

enum { CONTROL_SESSIONS_COUNTER = 102 }; /* The type id that every archive has one of. */

void *lgn_py_copy(const void *bytes, Py_ssize_t length, bool *is_whole)
{
    char *copy = bytes ? calloc(1, (size_t)length + 1) : NULL;
    if (copy)
        memcpy(copy, bytes, (size_t)length);
    else if (bytes)
        *is_whole = false;
    return copy;
}

bool lgn_py_connection_init(struct lgn_py_connection *connection, PyObject *address)
{
    *connection = (struct lgn_py_connection){.pid = getpid()};
    const char *texts[6];
    Py_ssize_t lengths[6];
    if (!PyArg_ParseTuple(address, "z#z#z#z#z#z#iLK", &texts[0], &lengths[0], &texts[1],
                          &lengths[1], &texts[2], &lengths[2], &texts[3], &lengths[3], &texts[4],
                          &lengths[4], &texts[5], &lengths[5], &connection->control_stream_id,
                          &connection->timeout_ns, &connection->flags))
        return false;
    bool is_whole = true;
    connection->directory = lgn_py_copy(texts[0], lengths[0], &is_whole);
    connection->driver_dir = lgn_py_copy(texts[1], lengths[1], &is_whole);
    connection->control_channel = lgn_py_copy(texts[2], lengths[2], &is_whole);
    connection->response_channel = lgn_py_copy(texts[3], lengths[3], &is_whole);
    connection->credentials =
        (struct lgn_bytes){lgn_py_copy(texts[4], lengths[4], &is_whole), (size_t)lengths[4]};
    connection->challenge_answer =
        (struct lgn_bytes){lgn_py_copy(texts[5], lengths[5], &is_whole), (size_t)lengths[5]};
    if (!is_whole)
        PyErr_NoMemory();
    return is_whole;
}

bool lgn_py_connection_is_inherited(const struct lgn_py_connection *connection)
{
    return connection->pid != getpid();
}

static void sleep_for(int64_t duration_ns)
{
    nanosleep(&(struct timespec){.tv_nsec = duration_ns}, NULL);
}

int lgn_py_await(int begun, struct lgn_request *const *request)
{
    if (begun < 0)
        return lgn_py_check(begun);
    const int64_t began_ns = lgn_py_monotonic_ns();
    int rc;
    while ((rc = lgn_request_poll(*request)) == -EINPROGRESS) {
        const bool is_slow = lgn_py_monotonic_ns() - began_ns > LGN_PY_NAP_NS;
        if (is_slow && lgn_py_check_signals() < 0) {
            lgn_request_cancel(*request);
            return LGN_PY_RAISED;
        }
        sleep_for(is_slow ? SECOND_NS / 500 : SECOND_NS / 10000);
    }
    return lgn_py_check(rc);
}

struct lgn_client_options lgn_py_client_options(const struct lgn_py_connection *connection)
{
    /* It also judges the driver's heartbeat by its timeout, and that beats once a second. */
    const int64_t timeout_ns =
        connection->timeout_ns > 2 * SECOND_NS ? connection->timeout_ns : 2 * SECOND_NS;
    return *LGN_CLIENT_OPTIONS(.dir = connection->driver_dir, .name = name,
                               .timeout_ns = timeout_ns);
}

int lgn_py_connect_driver(struct lgn_py_connection *connection)
{
    const struct lgn_client_options options = lgn_py_client_options(connection);
    const int rc = lgn_py_check(lgn_connect(&connection->client, &options));
    return rc == -ENOENT ? -ECONNREFUSED : rc;
}

static bool has_local_archive(struct lgn_client *client)
{
    struct lgn_counter_snapshot counter;
    int rc;
    for (int32_t id = 0; (rc = lgn_read_counter(client, id, &counter)) == 0 || rc == -ENOENT; id++)
        if (rc == 0 && counter.type_id == CONTROL_SESSIONS_COUNTER)
            return true;
    return false;
}

/* An archive shows in its driver's counters, so its absence need not cost the whole timeout. */
static int await_local_archive(const struct lgn_py_connection *connection)
{
    const int64_t deadline_ns = lgn_py_monotonic_ns() + SECOND_NS;
    int rc = 0;
    while (rc == 0 && !has_local_archive(connection->client)) {
        if (lgn_py_monotonic_ns() > deadline_ns)
            return lgn_py_fail(-ENODEV, "no archive uses this host's driver; start one with "
                                        "`longeron serve --only archive`, or open HOST:PORT");
        sleep_for(SECOND_NS / 100);
        rc = lgn_py_check_signals();
    }
    return rc;
}

static struct lgn_bytes answer_challenge(void *context, struct lgn_bytes challenge)
{
    (void)challenge;
    const struct lgn_py_connection *connection = context;
    return connection->challenge_answer;
}

struct lgn_archive_options lgn_py_archive_options(struct lgn_py_connection *connection)
{
    return *LGN_ARCHIVE_OPTIONS(.control_channel = connection->control_channel,
                                .response_channel = connection->response_channel,
                                .control_stream_id = connection->control_stream_id,
                                .timeout_ns = connection->timeout_ns, .name = name,
                                .credentials = connection->credentials, .flags = connection->flags,
                                .context = connection,
                                .on_challenge =
                                    connection->challenge_answer.length ? answer_challenge : NULL);
}

int lgn_py_connect_archive(struct lgn_py_connection *connection)
{
    int rc = lgn_py_connect_driver(connection);
    if (rc == 0 && !connection->control_channel)
        rc = await_local_archive(connection);
    if (rc < 0)
        return rc;
    const struct lgn_archive_options options = lgn_py_archive_options(connection);
    struct lgn_request *request = NULL;
    rc = lgn_archive_connect_async(connection->client, &options, &connection->archive, &request);
    rc = lgn_py_await(rc, &request);
    if (rc == -EACCES && connection->credentials.length == 0)
        return lgn_py_fail(rc, "the archive wants credentials; give credentials=\"user:secret\", "
                               "or set LONGERON_LOGIN");
    return rc;
}

int lgn_py_connect_source(struct lgn_py_connection *connection)
{
    if (connection->directory) {
        const int rc = lgn_source_open_directory(&connection->source, connection->directory);
        return lgn_py_check(rc == -ENOENT ? -ENOTDIR : rc);
    }
    connection->flags |= LGN_ARCHIVE_ALLOW_STANDBY;
    const int rc = lgn_py_connect_archive(connection);
    return rc < 0 ? rc
                  : lgn_py_check(lgn_source_open_archive(&connection->source, connection->archive));
}

void lgn_py_disconnect(struct lgn_py_connection *connection)
{
    if (!lgn_py_connection_is_inherited(connection)) {
        lgn_source_close(connection->source);
        lgn_archive_close(connection->archive);
        lgn_disconnect(connection->client);
    }
    connection->source = NULL;
    connection->archive = NULL;
    connection->client = NULL;
}

void lgn_py_connection_free(struct lgn_py_connection *connection)
{
    lgn_py_disconnect(connection);
    free(connection->directory);
    free(connection->driver_dir);
    free(connection->control_channel);
    free(connection->response_channel);
    free((void *)connection->credentials.data);
    free((void *)connection->challenge_answer.data);
    *connection = (struct lgn_py_connection){0};
}
