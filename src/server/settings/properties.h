/* Java's .properties syntax, as editors save it: in UTF-8, ISO 8859-1 or marked UTF-16, with or
 * without a byte order mark, and with any kind of line ending. */
#pragma once

#include "base/span.h"

/* Gets UTF-8 that is valid during the call. A failure ends the parsing. */
typedef int lgn_property_handler(void *context, const char *name, const char *value, int line);

/* `origin` is the file's name, for messages. */
int lgn_properties_parse(struct lgn_span bytes, const char *origin, lgn_property_handler *handler,
                         void *context);

int lgn_properties_read(const char *path, lgn_property_handler *handler, void *context);
