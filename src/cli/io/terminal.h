/* Talks to the person, on standard error. Users' text is escaped, so it cannot steer a terminal.
 *
 * Thread: the main one.
 */
#pragma once

#include "base/bits.h"
#include "base/text.h"

/* One line, always. */
void lgn_cli_say(const char *format, ...) LGN_PRINTF(1, 2);

/* One line, on a terminal only. */
void lgn_cli_hint(const char *format, ...) LGN_PRINTF(1, 2);

/* A line that the next one replaces: on a terminal only, and at most ten times a second. */
bool lgn_cli_is_progress_due(void);
void lgn_cli_progress(const char *format, ...) LGN_PRINTF(1, 2);
void lgn_cli_progress_bar(const char *what, int64_t done, int64_t total, const char *detail);
void lgn_cli_clear_progress(void);

/* An lgn_gap_handler for a reader that goes past the gap. It takes no context. */
struct lgn_gap;
void lgn_cli_say_gap(void *context, const struct lgn_gap *gap);

/* Returns a reader's result. If that is damage, it adds to the message how to go past it. */
int lgn_cli_advise_on_damage(int result);

/* Asks, if standard input is a terminal. Returns 0 to go on. */
int lgn_cli_confirm(const char *question);

/* Reads a line without showing it. */
int lgn_cli_ask_secret(const char *prompt, char *secret, size_t capacity);

struct lgn_words lgn_cli_count(int64_t count);       /* 1,500,000 */
struct lgn_words lgn_cli_integer(int64_t value);     /* 1500000 */
struct lgn_words lgn_cli_position(int64_t position); /* The same, or a dash if negative. */

static inline const char *lgn_cli_plural(int64_t count)
{
    return count == 1 ? "" : "s";
}
