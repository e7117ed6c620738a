/* A failure is a negated errno value and a thread-local text, as in the library. The text is our
 * own copy, so it outlasts the calls that clean up. Nothing here needs the GIL. */
#pragma once

#include <errno.h>

#include <longeron/archive.h>

enum { LGN_PY_TEXT_MAX = 2048 };

enum {
    /* A payload does not fit its decoder. It is raised as longeron.DecodeError. */
    LGN_PY_MISFIT = -EDOM,
    /* Python code raised, and its exception is set on this thread. */
    LGN_PY_RAISED = -EINTR,
};

/* Each sets the text, and returns the code. */
__attribute__((format(printf, 2, 3))) int lgn_py_fail(int code, const char *format, ...);
int lgn_py_no_memory(void);

/* Gives LGN_PY_MISFIT, with a text that names the message's recording and position first. */
__attribute__((format(printf, 2, 3))) int lgn_py_misfit(const struct lgn_recorded_message *message,
                                                        const char *format, ...);

/* Returns a result of the library's, and for a failure takes over its text, in Python's terms. */
int lgn_py_check(int result);

const char *lgn_py_errmsg(void);
