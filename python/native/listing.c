/* Short questions to an archive, each on a connection of its own, and the reading of times. */
#include "module.h"

#include "connection.h"

/* The library calls its handlers while we have let go of the GIL. */
struct listing {
    struct lgn_py_connection connection;
    PyThreadState *thread;
    PyObject *rows; /* NULL once an exception is set. */
};

static int begin(struct listing *listing, PyObject *address)
{
    listing->rows = lgn_py_connection_init(&listing->connection, address) ? PyList_New(0) : NULL;
    listing->thread = PyEval_SaveThread();
    return listing->rows ? lgn_py_connect_source(&listing->connection) : LGN_PY_RAISED;
}

static PyObject *finish(struct listing *listing, int rc)
{
    lgn_py_connection_free(&listing->connection);
    PyEval_RestoreThread(listing->thread);
    if (rc >= 0)
        return listing->rows;
    Py_XDECREF(listing->rows);
    return lgn_py_raise(rc);
}

static void add_row(struct listing *listing, PyObject *row)
{
    if (!row || PyList_Append(listing->rows, row) < 0)
        Py_CLEAR(listing->rows);
    Py_XDECREF(row);
}

static void add_recording(void *context, const struct lgn_recording_info *info, int64_t end)
{
    struct listing *listing = context;
    PyEval_RestoreThread(listing->thread);
    if (listing->rows)
        add_row(listing,
                Py_BuildValue("(LiiNNLLLLL)", info->recording_id, info->stream_id, info->session_id,
                              lgn_py_text(info->channel), lgn_py_text(info->source),
                              info->start_position, info->stop_position, end, info->start_epoch_ms,
                              info->stop_epoch_ms));
    listing->thread = PyEval_SaveThread();
}

static void add_gap(void *context, const struct lgn_gap *gap)
{
    struct listing *listing = context;
    PyEval_RestoreThread(listing->thread);
    if (listing->rows)
        add_row(listing, lgn_py_gap_fields(gap));
    listing->thread = PyEval_SaveThread();
}

static PyObject *check_archive(PyObject *module, PyObject *address)
{
    (void)module;
    struct listing listing;
    const int rc = begin(&listing, address);
    return finish(&listing, rc);
}

static PyObject *list_recordings(PyObject *module, PyObject *arguments)
{
    (void)module;
    PyObject *address;
    int stream_id;
    if (!PyArg_ParseTuple(arguments, "Oi", &address, &stream_id))
        return NULL;
    struct listing listing;
    int rc = begin(&listing, address);
    if (rc == 0) {
        const int64_t count =
            lgn_source_list(listing.connection.source, stream_id, add_recording, &listing);
        rc = count < 0 ? lgn_py_check((int)count) : 0;
    }
    return finish(&listing, rc);
}

static PyObject *list_gaps(PyObject *module, PyObject *arguments)
{
    (void)module;
    PyObject *address;
    struct lgn_gap_options options = {.size = sizeof options};
    if (!PyArg_ParseTuple(arguments, "OLLL", &address, &options.stream_id, &options.since_epoch_ms,
                          &options.until_epoch_ms))
        return NULL;
    struct listing listing;
    int rc = begin(&listing, address);
    if (rc == 0)
        rc = lgn_py_check(
            lgn_source_list_gaps(listing.connection.source, &options, add_gap, &listing));
    return finish(&listing, rc);
}

static PyObject *parse_range(PyObject *module, PyObject *arguments)
{
    (void)module;
    const char *since, *until;
    if (!PyArg_ParseTuple(arguments, "zz", &since, &until))
        return NULL;
    int64_t since_ns = 0, until_ns = 0;
    const int rc = lgn_py_check(lgn_parse_range(since, until, &since_ns, &until_ns));
    return rc < 0 ? lgn_py_raise(rc) : Py_BuildValue("(LL)", since_ns, until_ns);
}

PyMethodDef lgn_py_listing_functions[] = {
    {"check_archive", check_archive, METH_O, NULL},
    {"list_recordings", list_recordings, METH_VARARGS, NULL},
    {"list_gaps", list_gaps, METH_VARARGS, NULL},
    {"parse_range", parse_range, METH_VARARGS, NULL},
    {0},
};
