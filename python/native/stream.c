/* A table as an Arrow stream.
 *
 * Invariant: it ends normally only after the last message. A failure comes after the rows before
 * it, and for good.
 * Thread: the consumer's, one at a time, with or without the GIL.
 */
#include "module.h"

#include "batch.h"
#include "scan.h"

/* Where we cannot look for Ctrl-C, the consumer gets a batch this often, so that it can. */
#define HAND_OVER_NS (5 * LGN_PY_NAP_NS)

static const char stream_name[] = "arrow_array_stream", schema_name[] = "arrow_schema";

struct stream {
    struct lgn_py_scan scan;
    struct lgn_py_batch batch;
    const struct lgn_recorded_message *messages; /* What is left of the reader's batch. */
    size_t count;
    bool is_reading;
    int end; /* -ENODATA or a failure, once there are no more messages. */
    char failure[LGN_PY_TEXT_MAX];
};

static void stop_reading(struct stream *stream)
{
    lgn_py_scan_close(&stream->scan);
    if (stream->is_reading)
        lgn_py_buffers_end_read();
    stream->is_reading = false;
}

static void end_with(struct stream *stream, int code)
{
    if (code == LGN_PY_RAISED)
        lgn_py_raise_after_consumer();
    stream->end = code;
    (void)snprintf(stream->failure, sizeof stream->failure, "%s", lgn_py_errmsg());
    /* Consumers take the text for UTF-8, and some lose it if it is not. */
    for (char *byte = stream->failure; *byte; byte++)
        if (*byte & 0x80)
            *byte = '?';
    stop_reading(stream);
}

static int take_messages(struct stream *stream)
{
    if (!stream->is_reading) {
        stream->is_reading = true;
        lgn_py_buffers_begin_read();
        return lgn_py_scan_open(&stream->scan);
    }
    struct lgn_py_gap *passed;
    const int count = lgn_py_scan_next(&stream->scan, &stream->messages, &passed, LGN_PY_NAP_NS);
    if (lgn_py_warn(passed) < 0)
        return LGN_PY_RAISED;
    stream->count = count > 0 ? (size_t)count : 0;
    return count;
}

/* Returns false if the rows in hand are not to be given. */
static bool fill(struct stream *stream)
{
    int64_t due_ns = lgn_py_monotonic_ns() + LGN_PY_NAP_NS;
    const int64_t hand_over_ns =
        lgn_py_is_python_thread() ? INT64_MAX : lgn_py_monotonic_ns() + HAND_OVER_NS;
    int rc = lgn_py_check_signals();
    while (rc >= 0 && !lgn_py_batch_is_full(&stream->batch)) {
        if (stream->count > 0) {
            rc = lgn_py_batch_append(&stream->batch, stream->messages, stream->count);
            if (rc < 0) {
                end_with(stream, rc);
                return rc == LGN_PY_MISFIT && stream->batch.decoder->keeps_rows &&
                       stream->batch.table->length > 0;
            }
            stream->messages += rc;
            stream->count -= (size_t)rc;
            continue;
        }
        const int64_t now_ns = lgn_py_monotonic_ns();
        if (now_ns >= hand_over_ns)
            return true;
        if (now_ns >= due_ns) {
            due_ns = now_ns + LGN_PY_NAP_NS;
            rc = lgn_py_check_signals();
        }
        if (rc >= 0)
            rc = take_messages(stream);
    }
    if (rc < 0)
        end_with(stream, rc);
    return rc != LGN_PY_RAISED && stream->batch.table->length > 0;
}

static int next_batch(struct stream *stream, struct ArrowArray *array)
{
    *array = (struct ArrowArray){0};
    if (stream->end == 0 && lgn_py_connection_is_inherited(&stream->scan.connection))
        end_with(stream, lgn_py_fail(-EBADF, "this stream was opened before the process forked; "
                                             "give the table to its consumer again"));
    if (stream->end == 0 && fill(stream)) {
        const int rc = lgn_py_batch_take(&stream->batch, array);
        if (rc == 0)
            return 0;
        end_with(stream, rc);
    }
    if (stream->end == -ENODATA)
        return 0;
    return stream->end == -ENOMEM ? ENOMEM : EIO;
}

static int get_next(struct ArrowArrayStream *arrow, struct ArrowArray *array)
{
    if (!lgn_py_is_python_thread())
        return next_batch(arrow->private_data, array);
    /* Some consumers call with the GIL held. This lets go of it either way. */
    const PyGILState_STATE state = PyGILState_Ensure();
    PyThreadState *thread = PyEval_SaveThread();
    const int rc = next_batch(arrow->private_data, array);
    PyEval_RestoreThread(thread);
    PyGILState_Release(state);
    return rc;
}

static int get_schema(struct ArrowArrayStream *arrow, struct ArrowSchema *schema)
{
    struct stream *stream = arrow->private_data;
    const int rc = lgn_py_batch_describe(&stream->batch, schema);
    if (rc < 0)
        end_with(stream, rc);
    return -rc;
}

static const char *get_last_error(struct ArrowArrayStream *arrow)
{
    const struct stream *stream = arrow->private_data;
    return stream->failure;
}

static void release(struct ArrowArrayStream *arrow)
{
    struct stream *stream = arrow->private_data;
    lgn_py_batch_close(&stream->batch);
    stop_reading(stream);
    lgn_py_scan_free(&stream->scan);
    free(stream);
    arrow->release = NULL;
}

static void free_stream(struct ArrowArrayStream *arrow)
{
    if (arrow->release)
        arrow->release(arrow);
    free(arrow);
}

static void destroy_stream_capsule(PyObject *capsule)
{
    free_stream(PyCapsule_GetPointer(capsule, stream_name));
}

static PyObject *arrow_stream(PyObject *module, PyObject *arguments)
{
    (void)module;
    PyObject *address, *query, *columns, *decoder;
    if (!PyArg_ParseTuple(arguments, "OOOO", &address, &query, &columns, &decoder))
        return NULL;
    struct ArrowArrayStream *arrow = malloc(sizeof *arrow);
    struct stream *stream = arrow ? calloc(1, sizeof *stream) : NULL;
    if (!stream) {
        free(arrow);
        return PyErr_NoMemory();
    }
    *arrow = (struct ArrowArrayStream){get_schema, get_next, get_last_error, release, stream};
    /* It connects only when asked for rows, since consumers open streams just for their schema. */
    PyObject *capsule = lgn_py_scan_init(&stream->scan, address, query) &&
                                lgn_py_batch_open(&stream->batch, columns, decoder)
                            ? PyCapsule_New(arrow, stream_name, destroy_stream_capsule)
                            : NULL;
    if (!capsule)
        free_stream(arrow);
    return capsule;
}

static void free_schema(struct ArrowSchema *schema)
{
    if (schema && schema->release)
        schema->release(schema);
    free(schema);
}

static void destroy_schema_capsule(PyObject *capsule)
{
    free_schema(PyCapsule_GetPointer(capsule, schema_name));
}

static PyObject *arrow_schema(PyObject *module, PyObject *arguments)
{
    (void)module;
    PyObject *columns, *decoder, *capsule = NULL;
    if (!PyArg_ParseTuple(arguments, "OO", &columns, &decoder))
        return NULL;
    struct lgn_py_batch batch;
    if (lgn_py_batch_open(&batch, columns, decoder)) {
        struct ArrowSchema *schema = calloc(1, sizeof *schema);
        const int rc = schema ? lgn_py_batch_describe(&batch, schema) : lgn_py_no_memory();
        capsule =
            rc < 0 ? lgn_py_raise(rc) : PyCapsule_New(schema, schema_name, destroy_schema_capsule);
        if (!capsule)
            free_schema(schema);
    }
    lgn_py_batch_close(&batch);
    return capsule;
}

static PyObject *take_snapshot(PyObject *module, PyObject *arguments)
{
    (void)module;
    PyObject *address, *query;
    if (!PyArg_ParseTuple(arguments, "OO", &address, &query))
        return NULL;
    struct lgn_py_scan scan;
    int rc = lgn_py_scan_init(&scan, address, query) ? 0 : LGN_PY_RAISED;
    PyThreadState *thread = PyEval_SaveThread();
    if (rc == 0)
        rc = lgn_py_scan_open(&scan);
    PyEval_RestoreThread(thread);
    PyObject *snapshot = rc < 0 ? lgn_py_raise(rc) : lgn_py_scan_snapshot(&scan);
    thread = PyEval_SaveThread();
    lgn_py_scan_free(&scan);
    PyEval_RestoreThread(thread);
    return snapshot;
}

PyMethodDef lgn_py_stream_functions[] = {
    {"arrow_stream", arrow_stream, METH_VARARGS, NULL},
    {"arrow_schema", arrow_schema, METH_VARARGS, NULL},
    {"take_snapshot", take_snapshot, METH_VARARGS, NULL},
    {0},
};
