/* The media driver that this process runs for itself, to reach remote archives. */
#include "module.h"

#include <longeron/server.h>

static const char capsule_name[] = "longeron.driver";

static PyObject *start_driver(PyObject *module, PyObject *arguments)
{
    (void)module;
    const char *dir_setting;
    if (!PyArg_ParseTuple(arguments, "y", &dir_setting))
        return NULL;
    const char *const *settings =
        LGN_SETTINGS(dir_setting, "only=driver", "log-level=error", "timer-interval=50ms",
                     "counters-buffer-length=256k", "low-space-threshold=16m");
    struct lgn_server *server;
    PyThreadState *thread = PyEval_SaveThread();
    const int rc =
        lgn_py_check(lgn_server_start(&server, LGN_SERVER_OPTIONS(.settings = settings)));
    PyEval_RestoreThread(thread);
    return rc < 0 ? lgn_py_raise(rc) : PyCapsule_New(server, capsule_name, NULL);
}

static PyObject *stop_driver(PyObject *module, PyObject *capsule)
{
    (void)module;
    struct lgn_server *server = PyCapsule_GetPointer(capsule, capsule_name);
    if (!server || PyCapsule_SetName(capsule, "longeron.stopped_driver") < 0)
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    (void)lgn_server_stop(server); /* Only an archive has last writes to fail. */
    PyEval_RestoreThread(thread);
    return Py_NewRef(Py_None);
}

static PyObject *check_driver(PyObject *module, PyObject *arguments)
{
    (void)module;
    const char *dir;
    if (!PyArg_ParseTuple(arguments, "y", &dir))
        return NULL;
    struct lgn_client *client = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    const int rc = lgn_connect(&client, LGN_CLIENT_OPTIONS(.dir = dir, .flags = LGN_CLIENT_MANUAL));
    lgn_disconnect(client);
    PyEval_RestoreThread(thread);
    return PyLong_FromLong(-rc);
}

PyMethodDef lgn_py_driver_functions[] = {
    {"start_driver", start_driver, METH_VARARGS, NULL},
    {"stop_driver", stop_driver, METH_O, NULL},
    {"check_driver", check_driver, METH_VARARGS, NULL},
    {0},
};
