/* The trace: what the faults, the clients and the servers' logs say, in order. */
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/log.h"
#include "base/log_writer.h"
#include "sim/system/machine/machine.h"

enum { LINE_LENGTH_MAX = 2 * LGN_ERROR_TEXT_MAX };

static struct sim_trace *trace;
static const char *root;

LGN_PRINTF(2, 0)
static void format_line(char line[LINE_LENGTH_MAX], const char *format, va_list arguments)
{
    const struct sim_process *process = sim_is_running() ? sim_self() : NULL;
    const int length = snprintf(line, LINE_LENGTH_MAX, "%10.6f %c %-12s ", sim.now_ns / 1e9,
                                process && process->host ? '0' + process->host->number : '-',
                                process ? process->name : "");
    (void)vsnprintf(line + length, LINE_LENGTH_MAX - length, format, arguments);
    for (char *at = line; (at = strstr(at, root));)
        memmove(at, at + strlen(root), strlen(at + strlen(root)) + 1);
}

static void append(const char *line)
{
    const size_t length = strlen(line);
    if (trace->length + length + 1 > sizeof trace->text)
        return;
    memcpy(trace->text + trace->length, line, length);
    trace->length += length;
    trace->text[trace->length++] = '\n';
}

void sim_trace(const char *format, ...)
{
    char line[LINE_LENGTH_MAX];
    va_list arguments;
    va_start(arguments, format);
    format_line(line, format, arguments);
    va_end(arguments);
    append(line);
}

/* Only a build that measures coverage has it. */
void dump_coverage(void) __asm__("__gcov_dump") __attribute__((weak));

/* Killed processes leave their memory behind, so no check for leaks may run. */
void sim_pass(void)
{
    if (dump_coverage)
        dump_coverage();
    _exit(0);
}

void sim_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    format_line(trace->verdict, format, arguments);
    va_end(arguments);
    _exit(1);
}

static void trace_event(void *context, enum lgn_log_level level, const char *text)
{
    if (sim.is_log_muted)
        return;
    sim_trace("logs: %s", text);
    if (sim.on_log && level > LGN_LOG_DEBUG)
        sim.on_log(text);
}

/* The real sink reads the clock, so a longer log would change the run. */
REPLACE(lgn_log_configure);
void INSTEAD_OF(lgn_log_configure)(enum lgn_log_level threshold, lgn_log_sink *sink, void *context)
{
}

void sim_trace_to(struct sim_trace *shared, const char *directory)
{
    trace = shared;
    root = directory;
    REAL(lgn_log_configure)(trace->has_debug_log ? LGN_LOG_DEBUG : LGN_LOG_INFO, trace_event, NULL);
}

/* The writer's one thread would belong to whichever server began first, and die with it. */
REPLACE(lgn_log_writer_start);
int INSTEAD_OF(lgn_log_writer_start)(void (*log_dropped)(int64_t count))
{
    return 0;
}

REPLACE(lgn_log_writer_stop);
void INSTEAD_OF(lgn_log_writer_stop)(void)
{
}
