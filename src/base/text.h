/* Formatting for people. */
#pragma once

#include "base/span.h"

/* Like snprintf, but returns whether it all fitted. */
bool lgn_format(char *text, size_t capacity, const char *format, ...) LGN_PRINTF(3, 4);

/* Copies users' text with control characters and broken UTF-8 as \xNN, so that it cannot steer a
 * terminal or forge a log line. Cuts it to fit, and returns `text`. */
const char *lgn_escape(struct lgn_span raw, char *text, size_t capacity);

/* Length of the well-formed UTF-8 character that `raw` starts with, or 0. */
size_t lgn_utf8_length(struct lgn_span raw);

/* Edits needed to turn one word into the other, ignoring case. For "did you mean". */
size_t lgn_edit_distance(const char *a, const char *b);
