#include "base/log.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/log_writer.h"
#include "base/text.h"

enum { EVENT_MAX = 2048 };

static void write_plain(void *context, enum lgn_log_level level, const char *text)
{
    (void)context;
    static const char *const names[] = {"debug", "info", "warning", "error"};
    char escaped[2 * EVENT_MAX], line[sizeof escaped + 64];
    lgn_format(line, sizeof line, "%s %s: %s", lgn_time_text(lgn_epoch_ns() / LGN_MS).text,
               names[level], lgn_escape(lgn_span_of(text), escaped, sizeof escaped));
    lgn_log_write_line(line, level == LGN_LOG_ERROR);
}

static struct {
    enum lgn_log_level threshold;
    lgn_log_sink *sink;
    void *context;
} settings = {LGN_LOG_INFO, write_plain, NULL};

void lgn_log_configure(enum lgn_log_level threshold, lgn_log_sink *sink, void *context)
{
    settings.threshold = threshold;
    settings.sink = sink ? sink : write_plain;
    settings.context = context;
}

bool lgn_log_is_on(enum lgn_log_level level)
{
    return level >= settings.threshold;
}

void lgn_log(enum lgn_log_level level, const char *format, ...)
{
    if (!lgn_log_is_on(level))
        return;
    char text[EVENT_MAX];
    LGN_FORMAT_ARGUMENTS(text, format);
    settings.sink(settings.context, level, text);
}

void lgn_log_dropped(int64_t count)
{
    /* Whatever was dropped had passed the threshold. */
    lgn_log(settings.threshold == LGN_LOG_ERROR ? LGN_LOG_ERROR : LGN_LOG_WARNING,
            "dropped %" PRId64 " log lines here, since standard error was not being read", count);
}
