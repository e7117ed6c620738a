#include "failure.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char failure[LGN_PY_TEXT_MAX];

int lgn_py_fail(int code, const char *format, ...)
{
    char text[LGN_PY_TEXT_MAX]; /* An argument may be the last failure's text. */
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(failure, text, strlen(text) + 1);
    return code;
}

int lgn_py_no_memory(void)
{
    return lgn_py_fail(-ENOMEM, "out of memory; read a shorter range, or a batch at a time");
}

int lgn_py_misfit(const struct lgn_recorded_message *message, const char *format, ...)
{
    char text[LGN_PY_TEXT_MAX];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return lgn_py_fail(LGN_PY_MISFIT, "recording %" PRId64 ", message at position %" PRId64 ": %s",
                       message->recording_id, message->position, text);
}

int lgn_py_check(int result)
{
    return result < 0 ? lgn_py_fail(result, "%s", lgn_errmsg()) : result;
}

const char *lgn_py_errmsg(void)
{
    return failure;
}
