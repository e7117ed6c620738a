#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

static _Thread_local char message[LGN_ERROR_TEXT_MAX];

void lgn_set_errmsg(const char *format, ...)
{
    const int saved_errno = errno;
    char text[LGN_ERROR_TEXT_MAX]; /* The old message may be one of the arguments. */
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(message, text, strlen(text) + 1);
    errno = saved_errno;
}

const char *lgn_errmsg(void)
{
    return message;
}

const char *lgn_version(void)
{
    return LGN_VERSION;
}
