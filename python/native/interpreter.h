/* Calls into Python: exceptions, warnings and signals. Include it before any system header.
 *
 * Invariant: a thread that Python does not know never takes the GIL. An Arrow consumer may hold it
 * while it waits for such a thread, and may keep one running while the interpreter ends.
 */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "failure.h"

/* The longest that a call waits before it looks for Ctrl-C. */
#define LGN_PY_NAP_NS INT64_C(50000000)

int64_t lgn_py_monotonic_ns(void);

/* A copy of a gap. Those that a reader went past wait in a list, until they can be warned of. */
struct lgn_py_gap {
    struct lgn_py_gap *next;
    struct lgn_gap gap;
    bool is_of_schema; /* No gap: `channel` is the text of a SchemaWarning. */
    char channel[];
};

/* NULL for lack of memory. */
struct lgn_py_gap *lgn_py_gap_copy(const struct lgn_gap *gap);
void lgn_py_gaps_free(struct lgn_py_gap *gaps);

/* Any threads may push onto a stack. To take gives all that it has, oldest first. */
void lgn_py_gaps_push(_Atomic(struct lgn_py_gap *) *stack, struct lgn_py_gap *gap);
struct lgn_py_gap *lgn_py_gaps_take(_Atomic(struct lgn_py_gap *) *stack);

/* ---- With the GIL ---- */

/* Each sets the exception for a failure, and returns NULL. `gap` may be NULL. */
PyObject *lgn_py_raise(int code);
PyObject *lgn_py_raise_with_gap(int code, const struct lgn_gap *gap);

/* Text from outside, whose bytes may not be UTF-8. NULL gives an empty string. */
PyObject *lgn_py_text(const char *text);

/* The tuple that _records.gap_of() takes. */
PyObject *lgn_py_gap_fields(const struct lgn_gap *gap);

/* ---- Without the GIL, on any thread ---- */

bool lgn_py_is_python_thread(void);

/* Runs Python's signal handlers, where this is its main thread. Returns 0 or LGN_PY_RAISED. */
int lgn_py_check_signals(void);

/* Warns of the gaps and frees them. Another thread leaves that to Python's main one. Returns 0 or
 * LGN_PY_RAISED. */
int lgn_py_warn(struct lgn_py_gap *gaps);
int lgn_py_warn_of_schema(const char *text);

/* After LGN_PY_RAISED in a call from an Arrow consumer, which cannot pass an exception on: makes it
 * the failure's text, and has it raised when the consumer returns. */
void lgn_py_raise_after_consumer(void);
