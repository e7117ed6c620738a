/* Failures are negated errno values, with a thread-local text that names cause and remedy. */
#pragma once

#include <errno.h>

#include "base/bits.h"
#include <longeron/longeron.h>

#define LGN_ERROR_TEXT_MAX 1024

/* Sets the text behind lgn_errmsg(), which may itself be an argument. Keeps errno. */
void lgn_set_errmsg(const char *format, ...) LGN_PRINTF(1, 2);

/* Sets the text and yields `code`. A macro, so that analysers can see that a failure is one. */
#define lgn_fail(code, ...) (lgn_set_errmsg(__VA_ARGS__), (code))

/* The failure that errno holds. It is never zero. */
static inline int lgn_errno(void)
{
    const int code = -errno;
    return code < 0 ? code : -EIO;
}

#define lgn_fail_no_memory() lgn_fail(-ENOMEM, "out of memory; free some or raise the limit")
