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

/* The library's remedies are the command line's. */
static const struct {
    const char *theirs, *ours;
} remedies[] = {
    {"--skip-gaps, or the library's SKIP_GAPS flags, go on", "skip_gaps=True goes on"},
    {"sub --skip-purged or the library LGN_CATCH_UP_SKIP_PURGED", "skip_gaps=True"},
    {"use --yes", "give without_handover=True"},
    {"up with --force", "up with force=True"},
    {"--in-turn", "in_turn=True"},
    {"check --archive-dir", "check the path"},
    {"(--dir, ", "(dir=, "},
    {"wait for LGN_RECORDED", "wait without durable=True"},
    {", or run it at sync level 1 or 2 and record with LGN_RECORD_SYNCED", ""},
    {"the read was chosen; choose it again", "the read began; call read() or follow() again"},
};

int lgn_py_check(int result)
{
    if (result >= 0)
        return result;
    lgn_py_fail(result, "%s", lgn_errmsg());
    for (size_t i = 0; i < sizeof remedies / sizeof *remedies; i++) {
        const char *found = strstr(failure, remedies[i].theirs);
        if (found)
            lgn_py_fail(result, "%.*s%s%s", (int)(found - failure), failure, remedies[i].ours,
                        found + strlen(remedies[i].theirs));
    }
    /* A server reports damage as it does any other failure of its own. */
    if ((result == -EBADMSG || result == -EREMOTEIO) && strstr(failure, " is damaged at position "))
        return lgn_py_fail(-EBADMSG, "%s, and skip_gaps=True goes on from there", failure);
    return result;
}

const char *lgn_py_errmsg(void)
{
    return failure;
}
