/* Values as Aeron spells them in URIs and settings. Each parser takes the whole text or fails with
 * -EINVAL or -ERANGE and a message that shows the right form; the caller adds which value it was.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

int lgn_parse_integer(const char *text, int64_t *value); /* Signed decimal. */
int lgn_parse_size(const char *text, int64_t *bytes);    /* 64k, 16m, 1g. */
int lgn_parse_duration(const char *text, int64_t *ns);   /* 5s, 100ms, 1us; bare is ns. */
int lgn_parse_bool(const char *text, bool *value);       /* true, on, 1; false, off, 0. */

/* As people type one on a command line: 0.5s, 2m, 1h. Only 0 may go without a unit. */
int lgn_parse_flag_duration(const char *text, int64_t *ns);

/* An age of recorded data, above zero: 30s, 15m, 12h, 7d, 4w, 7y. So many years have as many leap
 * days as they can, so they are never short of the calendar's. */
int lgn_parse_age(const char *text, int64_t *ms);

/* Moves past one of the decimal `marks` and its digits, if they are there. Returns billionths. */
int64_t lgn_take_fraction(const char **at, const char *marks);
