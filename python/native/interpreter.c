#include "interpreter.h"

#include <time.h>

#include <longeron/reader.h>

int64_t lgn_py_monotonic_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

struct lgn_py_gap *lgn_py_gap_copy(const struct lgn_gap *gap)
{
    const char *channel = gap->channel ? gap->channel : "";
    struct lgn_py_gap *copy = malloc(sizeof *copy + strlen(channel) + 1);
    if (!copy)
        return NULL;
    *copy = (struct lgn_py_gap){.gap = *gap};
    copy->gap.channel = memcpy(copy->channel, channel, strlen(channel) + 1);
    return copy;
}

void lgn_py_gaps_free(struct lgn_py_gap *gaps)
{
    for (struct lgn_py_gap *next; gaps; gaps = next) {
        next = gaps->next;
        free(gaps);
    }
}

void lgn_py_gaps_push(_Atomic(struct lgn_py_gap *) *stack, struct lgn_py_gap *gap)
{
    gap->next = atomic_load(stack);
    while (!atomic_compare_exchange_weak(stack, &gap->next, gap))
        continue;
}

struct lgn_py_gap *lgn_py_gaps_take(_Atomic(struct lgn_py_gap *) *stack)
{
    struct lgn_py_gap *gaps = NULL;
    for (struct lgn_py_gap *each = atomic_exchange(stack, NULL), *next; each; each = next) {
        next = each->next;
        each->next = gaps;
        gaps = each;
    }
    return gaps;
}

/* Calls a function of _errors.py, and takes over the reference to its arguments. */
static PyObject *call(const char *name, PyObject *arguments)
{
    PyObject *module = arguments ? PyImport_ImportModule("longeron._errors") : NULL;
    PyObject *function = module ? PyObject_GetAttrString(module, name) : NULL;
    PyObject *result = function ? PyObject_CallObject(function, arguments) : NULL;
    Py_XDECREF(function);
    Py_XDECREF(module);
    Py_XDECREF(arguments);
    return result;
}

PyObject *lgn_py_text(const char *text)
{
    return PyUnicode_DecodeUTF8(text ? text : "", text ? (Py_ssize_t)strlen(text) : 0,
                                "backslashreplace");
}

PyObject *lgn_py_gap_fields(const struct lgn_gap *gap)
{
    char description[LGN_PY_TEXT_MAX];
    lgn_gap_describe(gap, description, sizeof description);
    return Py_BuildValue("(iiiiLLLLLLNN)", (int)gap->cause, gap->is_known, gap->stream_id,
                         gap->session_id, gap->recording_id, gap->next_recording_id,
                         gap->from_position, gap->to_position, gap->since_epoch_ms,
                         gap->until_epoch_ms, lgn_py_text(gap->channel), lgn_py_text(description));
}

PyObject *lgn_py_raise_with_gap(int code, const struct lgn_gap *gap)
{
    if (PyErr_Occurred())
        return NULL;
    PyObject *text = lgn_py_text(lgn_py_errmsg());
    PyObject *fields = gap ? lgn_py_gap_fields(gap) : Py_NewRef(Py_None);
    PyObject *error = call("error_for", Py_BuildValue("(iNN)", -code, text, fields));
    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    return NULL;
}

PyObject *lgn_py_raise(int code)
{
    return lgn_py_raise_with_gap(code, NULL);
}

bool lgn_py_is_python_thread(void)
{
    return Py_IsInitialized() && PyGILState_GetThisThreadState();
}

int lgn_py_check_signals(void)
{
    if (!lgn_py_is_python_thread())
        return 0;
    const PyGILState_STATE state = PyGILState_Ensure();
    const int rc = PyErr_CheckSignals();
    PyGILState_Release(state);
    return rc < 0 ? LGN_PY_RAISED : 0;
}

static int warn_of(struct lgn_py_gap *gaps)
{
    int rc = 0;
    for (const struct lgn_py_gap *each = gaps; each && rc == 0; each = each->next) {
        PyObject *cause =
            each->is_of_schema ? lgn_py_text(each->channel) : lgn_py_gap_fields(&each->gap);
        PyObject *result = call("warn_of", Py_BuildValue("(N)", cause));
        rc = result ? 0 : LGN_PY_RAISED;
        Py_XDECREF(result);
    }
    lgn_py_gaps_free(gaps);
    return rc;
}

/* What other threads have left for the main one. One call takes them all, since
 * Python has room for few. */
static _Atomic(struct lgn_py_gap *) left_gaps;
static atomic_bool is_call_pending;

static int warn_of_left_gaps(void *unused)
{
    (void)unused;
    atomic_store(&is_call_pending, false);
    return warn_of(lgn_py_gaps_take(&left_gaps)) < 0 ? -1 : 0;
}

static void leave_for_main_thread(struct lgn_py_gap *gaps)
{
    for (struct lgn_py_gap *next; gaps; gaps = next) {
        next = gaps->next;
        lgn_py_gaps_push(&left_gaps, gaps);
    }
    if (Py_IsInitialized() && !atomic_exchange(&is_call_pending, true) &&
        Py_AddPendingCall(warn_of_left_gaps, NULL) < 0)
        atomic_store(&is_call_pending, false);
}

int lgn_py_warn(struct lgn_py_gap *gaps)
{
    if (!gaps)
        return 0;
    if (!lgn_py_is_python_thread()) {
        leave_for_main_thread(gaps);
        return 0;
    }
    const PyGILState_STATE state = PyGILState_Ensure();
    const int rc = warn_of(gaps);
    PyGILState_Release(state);
    return rc;
}

int lgn_py_warn_of_schema(const char *text)
{
    struct lgn_py_gap *warning = lgn_py_gap_copy(&(struct lgn_gap){.channel = text});
    if (!warning)
        return lgn_py_no_memory();
    warning->is_of_schema = true;
    return lgn_py_warn(warning);
}

void lgn_py_raise_after_consumer(void)
{
    const PyGILState_STATE state = PyGILState_Ensure();
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    PyObject *text = call("raise_after_consumer", Py_BuildValue("(O)", error));
    const char *bytes = text ? PyUnicode_AsUTF8AndSize(text, NULL) : NULL;
    lgn_py_fail(LGN_PY_RAISED, "%s", bytes ? bytes : "the read was interrupted");
    PyErr_Clear();
    Py_XDECREF(text);
    Py_XDECREF(type);
    Py_XDECREF(error);
    Py_XDECREF(traceback);
    PyGILState_Release(state);
}
