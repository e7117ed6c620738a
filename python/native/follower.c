/* Follows streams, by a catch-up subscription or by a reader.
 *
 * Invariant: each message and gap goes to Python's queue once, in order, with no Python code run
 * between taking and queueing it. So Ctrl-C loses none.
 * Thread: one at a time, which _follower.py sees to.
 */
#include "module.h"

#include <stdatomic.h>

#include "scan.h"

enum { POLL_LIMIT = 256 };

static const char capsule_name[] = "longeron.follower";

struct follower {
    struct lgn_py_scan scan; /* With a subscription, only its address and query. */
    struct lgn_catch_up *catch_up;
    bool has_begun; /* It has given a message. */
    /* Texts from the subscription's thread, of what was purged. The latest is first. */
    _Atomic(struct lgn_py_gap *) purges;
    PyObject *append; /* The queue's, during a poll. NULL once an exception is set. */
};

static void stop(struct follower *follower)
{
    if (!lgn_py_connection_is_inherited(&follower->scan.connection))
        lgn_catch_up_close(follower->catch_up);
    follower->catch_up = NULL;
    lgn_py_scan_close(&follower->scan);
}

static void free_follower(struct follower *follower)
{
    stop(follower);
    lgn_py_scan_free(&follower->scan);
    lgn_py_gaps_free(follower->purges);
    free(follower);
}

static void destroy(PyObject *capsule)
{
    free_follower(PyCapsule_GetPointer(capsule, capsule_name));
}

/* ---- Queueing, with the GIL ---- */

static void queue(struct follower *follower, PyObject *item)
{
    PyObject *result = item ? PyObject_CallFunctionObjArgs(follower->append, item, NULL) : NULL;
    if (!result)
        follower->append = NULL;
    Py_XDECREF(result);
    Py_XDECREF(item);
}

static void queue_message(struct follower *follower, const struct lgn_recorded_message *message)
{
    if (!follower->append)
        return;
    PyObject *time = message->time_ns == LGN_NO_TIME ? Py_NewRef(Py_None)
                                                     : PyLong_FromLongLong(message->time_ns);
    queue(follower,
          Py_BuildValue("(NiiLLLN)", time, message->stream_id, message->session_id,
                        message->recording_id, message->position, message->reserved_value,
                        PyBytes_FromStringAndSize(message->data, (Py_ssize_t)message->length)));
}

static void queue_gap(void *context, const struct lgn_gap *gap)
{
    struct follower *follower = context;
    if (follower->append)
        queue(follower, lgn_py_gap_fields(gap));
}

/* ---- A catch-up subscription ---- */

static void note_purge(void *context, const char *text)
{
    struct follower *follower = context;
    struct lgn_py_gap *purge = lgn_py_gap_copy(&(struct lgn_gap){.channel = text});
    if (!purge) {
        (void)fprintf(stderr, "longeron: %s\n", text);
        return;
    }
    lgn_py_gaps_push(&follower->purges, purge);
}

static int open_catch_up(struct follower *follower)
{
    struct lgn_py_connection *connection = &follower->scan.connection;
    const struct lgn_reader_options *query = &follower->scan.options;
    const struct lgn_client_options client = lgn_py_client_options(connection);
    const struct lgn_archive_options archive = lgn_py_archive_options(connection);
    const uint64_t skips = LGN_CATCH_UP_SKIP_GAPS | LGN_CATCH_UP_SKIP_PURGED;
    return lgn_py_check(lgn_catch_up_open(
        &follower->catch_up,
        LGN_CATCH_UP_OPTIONS(.client = &client, .archive = &archive,
                             .channel = query->channel ? query->channel : "",
                             .stream_id = query->stream_ids[0],
                             .since_epoch_ms = query->since_epoch_ns / 1000000,
                             .flags = LGN_CATCH_UP_TIMES |
                                      (query->flags & LGN_READER_SKIP_GAPS ? skips : 0),
                             .on_gap = note_purge, .on_missing = queue_gap, .context = follower)));
}

static void take_message(void *context, const struct lgn_message *message)
{
    struct follower *follower = context;
    const int64_t time_ns = lgn_catch_up_time(follower->catch_up);
    const int64_t since_ns = follower->scan.options.since_epoch_ns;
    /* The subscription begins on a millisecond. Anything far earlier follows a step of the clock.
     */
    if (!follower->has_begun && time_ns < since_ns && time_ns > since_ns - LGN_PY_NAP_NS)
        return;
    follower->has_begun = true;
    queue_message(follower, &(struct lgn_recorded_message){
                                .data = message->data,
                                .length = message->length,
                                .time_ns = time_ns,
                                .recording_id = lgn_catch_up_recording_id(follower->catch_up),
                                .position = message->position,
                                .reserved_value = message->reserved_value,
                                .session_id = message->session_id,
                                .stream_id = message->stream_id});
}

static int poll_catch_up(struct follower *follower, int64_t timeout_ns)
{
    PyThreadState *thread = PyEval_SaveThread();
    (void)lgn_catch_up_wait(follower->catch_up, timeout_ns);
    PyEval_RestoreThread(thread);
    struct lgn_py_gap *purges = lgn_py_gaps_take(&follower->purges);
    for (const struct lgn_py_gap *each = purges; each && follower->append; each = each->next)
        queue(follower, lgn_py_text(each->channel));
    lgn_py_gaps_free(purges);
    return lgn_py_check(lgn_catch_up_poll(follower->catch_up, take_message, follower, POLL_LIMIT));
}

/* ---- A reader ---- */

static int poll_reader(struct follower *follower, int64_t timeout_ns)
{
    const struct lgn_recorded_message *messages;
    struct lgn_py_gap *passed;
    PyThreadState *thread = PyEval_SaveThread();
    const int count = lgn_py_scan_next(&follower->scan, &messages, &passed, timeout_ns);
    PyEval_RestoreThread(thread);
    for (const struct lgn_py_gap *each = passed; each; each = each->next)
        queue_gap(follower, &each->gap);
    lgn_py_gaps_free(passed);
    for (int i = 0; i < count; i++)
        queue_message(follower, &messages[i]);
    return count;
}

/* ---- The module's functions ---- */

static PyObject *open_follower(PyObject *module, PyObject *arguments)
{
    (void)module;
    PyObject *address, *query;
    int catches_up;
    if (!PyArg_ParseTuple(arguments, "OOp", &address, &query, &catches_up))
        return NULL;
    struct follower *follower = calloc(1, sizeof *follower);
    if (!follower)
        return PyErr_NoMemory();
    int rc = lgn_py_scan_init(&follower->scan, address, query) ? 0 : LGN_PY_RAISED;
    PyThreadState *thread = PyEval_SaveThread();
    if (rc == 0)
        rc = catches_up ? open_catch_up(follower) : lgn_py_scan_open(&follower->scan);
    PyEval_RestoreThread(thread);
    PyObject *capsule = rc < 0 ? lgn_py_raise(rc) : PyCapsule_New(follower, capsule_name, destroy);
    if (!capsule)
        free_follower(follower);
    return capsule;
}

static PyObject *poll_follower(PyObject *module, PyObject *arguments)
{
    (void)module;
    PyObject *capsule, *append;
    long long timeout_ns;
    if (!PyArg_ParseTuple(arguments, "OOL", &capsule, &append, &timeout_ns))
        return NULL;
    struct follower *follower = PyCapsule_GetPointer(capsule, capsule_name);
    if (!follower)
        return NULL;
    if (!follower->scan.reader && !follower->catch_up) /* A signal handler has closed it. */
        return Py_NewRef(Py_None);
    follower->append = append;
    const struct lgn_reader *reader = follower->scan.reader;
    const int rc = reader ? poll_reader(follower, timeout_ns) : poll_catch_up(follower, timeout_ns);
    if (rc >= 0 && follower->append)
        return Py_NewRef(Py_None);
    return lgn_py_raise_with_gap(rc, reader ? lgn_reader_gap(reader) : NULL);
}

static PyObject *follower_snapshot(PyObject *module, PyObject *capsule)
{
    (void)module;
    struct follower *follower = PyCapsule_GetPointer(capsule, capsule_name);
    if (!follower)
        return NULL;
    return follower->scan.reader ? lgn_py_scan_snapshot(&follower->scan) : Py_NewRef(Py_None);
}

static PyObject *close_follower(PyObject *module, PyObject *capsule)
{
    (void)module;
    struct follower *follower = PyCapsule_GetPointer(capsule, capsule_name);
    if (!follower)
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    stop(follower);
    PyEval_RestoreThread(thread);
    return Py_NewRef(Py_None);
}

PyMethodDef lgn_py_follower_functions[] = {
    {"open_follower", open_follower, METH_VARARGS, NULL},
    {"poll_follower", poll_follower, METH_VARARGS, NULL},
    {"follower_snapshot", follower_snapshot, METH_O, NULL},
    {"close_follower", close_follower, METH_O, NULL},
    {0},
};
