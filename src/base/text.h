/* Formatting for people. */
#pragma once

#include <stdarg.h>
#include <stdio.h>

#include "base/span.h"

/* Like snprintf, but returns whether it all fitted. */
bool lgn_format(char *text, size_t capacity, const char *format, ...) LGN_PRINTF(3, 4);

/* In a function whose last named parameter is `format`: fills the array `text`, cut to fit. */
#define LGN_FORMAT_ARGUMENTS(text, format)                                                         \
    do {                                                                                           \
        va_list arguments_;                                                                        \
        va_start(arguments_, format);                                                              \
        (void)vsnprintf(text, sizeof(text), format, arguments_);                                   \
        va_end(arguments_);                                                                        \
    } while (0)

/* Copies users' text with control characters and broken UTF-8 as \xNN, so that it cannot steer a
 * terminal or forge a log line. Cuts it to fit, and returns `text`. */
const char *lgn_escape(struct lgn_span raw, char *text, size_t capacity);

/* Length of the well-formed UTF-8 character that `raw` starts with, or 0. */
size_t lgn_utf8_length(struct lgn_span raw);
bool lgn_is_utf8(struct lgn_span bytes);

/* Edits needed to turn one word into the other, ignoring case. For "did you mean". */
size_t lgn_edit_distance(const char *a, const char *b);

/* Short text that lasts to the end of the expression that made it. */
struct lgn_words {
    char text[40];
};

struct lgn_words lgn_bytes_text(int64_t bytes); /* 1.5 MiB */
struct lgn_words
lgn_time_text(int64_t epoch_ms); /* 2026-01-31T09:30:00.000Z; a dash if negative. */

/* Whether `word` is among `words`, which spaces part, in any letter case. */
bool lgn_is_one_of(const char *word, const char *words);
