/* A server's role, promotion and backups, each on a connection of its own. */
#include "module.h"

#include <longeron/server.h>

#include "connection.h"

/* Lets go of the GIL, which finish() takes again. */
static int begin(struct lgn_py_connection *connection, PyObject *address, PyThreadState **thread)
{
    const bool is_read = lgn_py_connection_init(connection, address);
    *thread = PyEval_SaveThread();
    return is_read ? 0 : LGN_PY_RAISED;
}

static int finish(struct lgn_py_connection *connection, PyThreadState *thread, int rc)
{
    lgn_py_connection_free(connection);
    PyEval_RestoreThread(thread);
    return rc;
}

static PyObject *role(PyObject *module, PyObject *address)
{
    (void)module;
    struct lgn_py_connection connection;
    struct lgn_archive_role found = {.size = sizeof found};
    struct lgn_request *request = NULL;
    PyThreadState *thread;
    char channel[LGN_PY_TEXT_MAX] = "";
    int rc = begin(&connection, address, &thread);
    connection.flags |= LGN_ARCHIVE_ALLOW_STANDBY;
    if (rc == 0 && (rc = lgn_py_connect_archive(&connection)) == 0) {
        (void)snprintf(channel, sizeof channel, "%s", lgn_archive_channel(connection.archive));
        rc = lgn_py_await(lgn_archive_role_async(connection.archive, &found, &request), &request);
    }
    if (finish(&connection, thread, rc) < 0)
        return lgn_py_raise(rc);
    return Py_BuildValue("(iILLLLNNN)", found.kind, found.flags, found.epoch, found.lag_bytes,
                         found.lag_ns, found.peer_heard_epoch_ms, lgn_py_text(found.peer),
                         lgn_py_text(found.problem), lgn_py_text(channel));
}

static PyObject *promote(PyObject *module, PyObject *arguments)
{
    (void)module;
    PyObject *address;
    unsigned long long flags;
    if (!PyArg_ParseTuple(arguments, "OK", &address, &flags))
        return NULL;
    struct lgn_py_connection connection;
    struct lgn_request *request = NULL;
    PyThreadState *thread;
    int rc = begin(&connection, address, &thread);
    if (rc == 0 && (rc = lgn_py_connect_archive(&connection)) == 0)
        rc = lgn_py_await(lgn_archive_promote_async(connection.archive, flags, NULL, &request),
                          &request);
    return finish(&connection, thread, rc) < 0 ? lgn_py_raise(rc) : Py_NewRef(Py_None);
}

static PyObject *drop_standby(PyObject *module, PyObject *address)
{
    (void)module;
    struct lgn_py_connection connection;
    struct lgn_request *request = NULL;
    PyThreadState *thread;
    int rc = begin(&connection, address, &thread);
    if (rc == 0 && (rc = lgn_py_connect_archive(&connection)) == 0)
        rc = lgn_py_await(lgn_archive_drop_standby_async(connection.archive, &request), &request);
    return finish(&connection, thread, rc) < 0 ? lgn_py_raise(rc) : Py_NewRef(Py_None);
}

struct backup {
    struct lgn_backup_progress done;
    bool is_interrupted; /* A signal handler has raised. */
};

static int note_progress(void *context, const struct lgn_backup_progress *progress)
{
    struct backup *backup = context;
    backup->done = *progress;
    backup->is_interrupted = backup->is_interrupted || lgn_py_check_signals() < 0;
    return backup->is_interrupted;
}

static PyObject *backup(PyObject *module, PyObject *arguments)
{
    (void)module;
    PyObject *address;
    const char *directory;
    int prunes;
    if (!PyArg_ParseTuple(arguments, "Oyp", &address, &directory, &prunes))
        return NULL;
    struct lgn_py_connection connection;
    struct backup run = {0};
    PyThreadState *thread;
    int rc = begin(&connection, address, &thread);
    connection.flags |= LGN_ARCHIVE_ALLOW_STANDBY;
    if (rc == 0 && !connection.directory)
        rc = lgn_py_connect_archive(&connection);
    if (rc == 0) {
        rc = lgn_py_check(lgn_backup(
            directory,
            LGN_BACKUP_OPTIONS(.archive = connection.archive, .archive_dir = connection.directory,
                               .flags = prunes ? LGN_BACKUP_PRUNE : 0, .on_progress = note_progress,
                               .context = &run)));
        rc = rc == -EROFS ? -EIO : rc; /* It is the disk's, and no standby's refusal. */
    }
    if (finish(&connection, thread, rc) < 0 || run.is_interrupted)
        return lgn_py_raise(run.is_interrupted ? LGN_PY_RAISED : rc);
    const struct lgn_backup_progress *done = &run.done;
    return Py_BuildValue("(LLLLLLL)", done->epoch_ms, done->recordings, done->copied_bytes,
                         done->missed_bytes, done->set_aside_bytes, done->deleted_recordings,
                         done->changed_recordings);
}

PyMethodDef lgn_py_pair_functions[] = {
    {"role", role, METH_O, NULL},
    {"promote", promote, METH_VARARGS, NULL},
    {"drop_standby", drop_standby, METH_O, NULL},
    {"backup", backup, METH_VARARGS, NULL},
    {0},
};
