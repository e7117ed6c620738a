/* An exclusive publication, perhaps with its recording. _publication.py does the long waits.
 *
 * Thread: one at a time, which that file sees to.
 */
#include "module.h"

#include "connection.h"

/* How long a receiver that is already listening gets to join. */
#define JOIN_NS INT64_C(200000000)

static const char capsule_name[] = "longeron.publication";

struct publisher {
    struct lgn_py_connection connection;
    struct lgn_publication *publication;
    struct lgn_recording *recording;
    int64_t registration_id;
    int64_t position; /* Past the last message. The publication's may be past padding too. */
};

static void free_publisher(struct publisher *publisher)
{
    lgn_py_connection_free(&publisher->connection); /* With the handles that were made from it. */
    free(publisher);
}

static void destroy(PyObject *capsule)
{
    free_publisher(PyCapsule_GetPointer(capsule, capsule_name));
}

static int start(struct publisher *publisher, const char *channel, int32_t stream_id, bool records)
{
    struct lgn_py_connection *connection = &publisher->connection;
    struct lgn_request *request = NULL;
    int rc = records ? lgn_py_connect_archive(connection) : lgn_py_connect_driver(connection);
    if (rc == 0)
        rc =
            lgn_py_await(lgn_add_exclusive_publication_async(connection->client, channel, stream_id,
                                                             &publisher->publication, &request),
                         &request);
    if (rc < 0 || !records)
        return rc;
    /* Once the archive's spy connects the publication, a receiver that joins misses what went
     * before. */
    if (!connection->control_channel && strncmp(channel, "aeron:udp", 9) == 0)
        (void)lgn_publication_wait(publisher->publication, JOIN_NS);
    return lgn_py_await(lgn_archive_record_async(connection->archive, publisher->publication, NULL,
                                                 &publisher->recording, &request),
                        &request);
}

static PyObject *add_publication(PyObject *module, PyObject *arguments)
{
    (void)module;
    PyObject *address;
    const char *channel;
    int stream_id, records;
    if (!PyArg_ParseTuple(arguments, "Osip", &address, &channel, &stream_id, &records))
        return NULL;
    struct publisher *publisher = calloc(1, sizeof *publisher);
    if (!publisher)
        return PyErr_NoMemory();
    int rc = lgn_py_connection_init(&publisher->connection, address) ? 0 : LGN_PY_RAISED;
    PyThreadState *thread = PyEval_SaveThread();
    if (rc == 0)
        rc = start(publisher, channel, stream_id, records);
    PyEval_RestoreThread(thread);
    PyObject *capsule = rc < 0 ? lgn_py_raise(rc) : PyCapsule_New(publisher, capsule_name, destroy);
    if (!capsule) {
        free_publisher(publisher);
        return NULL;
    }
    const struct lgn_publication_info *info = lgn_publication_info(publisher->publication);
    publisher->registration_id = info->stream_registration_id;
    return Py_BuildValue("(NiLn)", capsule, info->session_id,
                         records ? lgn_recording_id(publisher->recording) : INT64_C(-1),
                         (Py_ssize_t)lgn_max_message_length(publisher->publication));
}

static int to_publisher(PyObject *capsule, struct publisher **publisher)
{
    *publisher = PyCapsule_GetPointer(capsule, capsule_name);
    /* A signal handler may have closed it since Python looked. */
    if (*publisher && !(*publisher)->connection.client)
        lgn_py_raise(lgn_py_fail(-EINVAL, "the publication is closed; publish again"));
    return *publisher && (*publisher)->connection.client;
}

static int check(struct publisher *publisher)
{
    int rc = lgn_client_status(publisher->connection.client);
    if (rc == 0 && publisher->connection.archive)
        rc = lgn_archive_poll(publisher->connection.archive);
    /* A recording that has stopped would never reach the next message. */
    if (rc >= 0 && publisher->recording && publisher->publication)
        rc = lgn_recording_await(publisher->recording,
                                 lgn_publication_position(publisher->publication) + 32,
                                 LGN_RECORDED, 0);
    return rc >= 0 || rc == -ETIMEDOUT ? 0 : lgn_py_check(rc);
}

static PyObject *offer(PyObject *module, PyObject *arguments)
{
    (void)module;
    struct publisher *publisher;
    Py_buffer message;
    long long reserved_value;
    if (!PyArg_ParseTuple(arguments, "O&y*L", to_publisher, &publisher, &message, &reserved_value))
        return NULL;
    const int64_t position =
        lgn_offerv(publisher->publication, &(struct iovec){message.buf, (size_t)message.len}, 1,
                   reserved_value);
    PyBuffer_Release(&message);
    if (position >= 0) {
        publisher->position = position;
        return PyLong_FromLongLong(position);
    }
    if (position == -EAGAIN || position == -ENOTCONN || position == -EPIPE)
        return PyLong_FromLong(position == -ENOTCONN ? -2 : -1);
    return lgn_py_raise(lgn_py_check((int)position));
}

static PyObject *await_room(PyObject *module, PyObject *arguments)
{
    (void)module;
    struct publisher *publisher;
    long long timeout_ns;
    if (!PyArg_ParseTuple(arguments, "O&L", to_publisher, &publisher, &timeout_ns))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    const int waited = lgn_publication_wait(publisher->publication, timeout_ns);
    int rc = waited == 0 ? 0 : check(publisher);
    if (rc == 0 && waited == -EPIPE)
        rc = lgn_py_fail(-ECONNRESET, "the publication has ended; see `longeron errors`");
    PyEval_RestoreThread(thread);
    return rc < 0 ? lgn_py_raise(rc) : Py_NewRef(Py_None);
}

static PyObject *await_recorded(PyObject *module, PyObject *arguments)
{
    (void)module;
    struct publisher *publisher;
    long long position, timeout_ns;
    int promise;
    if (!PyArg_ParseTuple(arguments, "O&LiL", to_publisher, &publisher, &position, &promise,
                          &timeout_ns))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    const int rc = lgn_py_check(
        lgn_recording_await(publisher->recording, position, (enum lgn_promise)promise, timeout_ns));
    PyEval_RestoreThread(thread);
    if (rc == 0 || rc == -ETIMEDOUT)
        return PyBool_FromLong(rc == 0);
    return lgn_py_raise(rc == -ERANGE ? -EINVAL : rc == -ENOLINK ? -EUNATCH : rc);
}

static PyObject *check_publication(PyObject *module, PyObject *capsule)
{
    (void)module;
    struct publisher *publisher;
    if (!to_publisher(capsule, &publisher))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    const int rc = check(publisher);
    PyEval_RestoreThread(thread);
    if (rc < 0)
        return lgn_py_raise(rc);
    return PyBool_FromLong(publisher->publication &&
                           lgn_publication_is_connected(publisher->publication));
}

static PyObject *publication_counter(PyObject *module, PyObject *arguments)
{
    (void)module;
    struct publisher *publisher;
    int type_id, rc;
    if (!PyArg_ParseTuple(arguments, "O&i", to_publisher, &publisher, &type_id))
        return NULL;
    struct lgn_client *client = publisher->connection.client;
    struct lgn_counter_snapshot counter;
    for (int32_t id = 0; (rc = lgn_read_counter(client, id, &counter)) == 0 || rc == -ENOENT; id++)
        if (rc == 0 && counter.type_id == type_id &&
            counter.registration_id == publisher->registration_id)
            return PyLong_FromLongLong(counter.value);
    return Py_NewRef(Py_None);
}

/* Until a recording has stopped, a failed sync can take back what it had. */
static int stop_recording(struct publisher *publisher)
{
    const int rc = lgn_recording_stop(publisher->recording, NULL);
    if (rc < 0)
        return lgn_py_check(rc);
    if (publisher->position > 0 && lgn_recording_await(publisher->recording, publisher->position,
                                                       LGN_DURABLE, LGN_PY_NAP_NS) == -EPIPE)
        return lgn_py_check(-EPIPE);
    return 0;
}

static PyObject *end_publication(PyObject *module, PyObject *capsule)
{
    (void)module;
    struct publisher *publisher;
    if (!to_publisher(capsule, &publisher))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    const int rc = publisher->recording ? stop_recording(publisher) : 0;
    lgn_publication_close(publisher->publication);
    publisher->publication = NULL;
    PyEval_RestoreThread(thread);
    return rc < 0 ? lgn_py_raise(rc) : Py_NewRef(Py_None);
}

static PyObject *disconnect_publication(PyObject *module, PyObject *capsule)
{
    (void)module;
    struct publisher *publisher;
    if (!to_publisher(capsule, &publisher))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    lgn_py_disconnect(&publisher->connection);
    PyEval_RestoreThread(thread);
    return Py_NewRef(Py_None);
}

PyMethodDef lgn_py_publication_functions[] = {
    {"add_publication", add_publication, METH_VARARGS, NULL},
    {"offer", offer, METH_VARARGS, NULL},
    {"await_room", await_room, METH_VARARGS, NULL},
    {"await_recorded", await_recorded, METH_VARARGS, NULL},
    {"check_publication", check_publication, METH_O, NULL},
    {"publication_counter", publication_counter, METH_VARARGS, NULL},
    {"end_publication", end_publication, METH_O, NULL},
    {"disconnect_publication", disconnect_publication, METH_O, NULL},
    {0},
};
