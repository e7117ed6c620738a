/* The server's log: one line an event, from any thread. The client library logs nothing. */
#pragma once

#include "base/bits.h"

enum lgn_log_level { LGN_LOG_DEBUG, LGN_LOG_INFO, LGN_LOG_WARNING, LGN_LOG_ERROR, LGN_LOG_OFF };

/* Gets one event with no newline. Its text may hold users' bytes, unescaped. It runs on the
 * caller's thread, so it must not block: lgn_log_write_line() does not while a server runs. */
typedef void lgn_log_sink(void *context, enum lgn_log_level level, const char *text);

/* Applies to the whole process; call it before starting threads. A NULL sink is standard error. */
void lgn_log_configure(enum lgn_log_level threshold, lgn_log_sink *sink, void *context);

bool lgn_log_is_on(enum lgn_log_level level);
void lgn_log(enum lgn_log_level level, const char *format, ...) LGN_PRINTF(2, 3);

/* For lgn_log_writer_start(): says that lines are missing. */
void lgn_log_dropped(int64_t count);
