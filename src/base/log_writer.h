/* Writes the log's lines to standard error, on a thread of its own while a server runs.
 *
 * Invariant: while the thread runs, no caller waits for the log's reader. Lines keep their order,
 * and each is written or counted as dropped.
 * Thread: any.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Starts nest. Each that succeeds needs its stop. The thread calls `log_dropped` to have a line
 * written where others are missing. */
int lgn_log_writer_start(void (*log_dropped)(int64_t count));

/* Waits until what is queued has been written, or gives up on a reader that has stalled. */
void lgn_log_writer_stop(void);

/* From now on only failures go to standard error, where harnesses take any line for one. Call it
 * before starting threads. */
void lgn_log_writer_use_standard_output(void);

/* Adds the newline. With no thread, the caller writes it. */
void lgn_log_write_line(const char *line, bool is_failure);
