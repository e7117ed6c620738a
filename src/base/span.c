#include "base/span.h"

#include <stdlib.h>

char *lgn_span_dup(struct lgn_span span)
{
    char *text = malloc(span.length + 1);
    if (text)
        lgn_span_copy(span, text, span.length + 1);
    return text;
}

bool lgn_span_copy(struct lgn_span span, char *text, size_t capacity)
{
    if (capacity == 0)
        return false;
    const size_t length = span.length < capacity ? span.length : capacity - 1;
    if (length > 0)
        memcpy(text, span.bytes, length);
    text[length] = '\0';
    return length == span.length;
}

static bool is_space(char character)
{
    return character == ' ' || (character >= '\t' && character <= '\r');
}

struct lgn_span lgn_span_trim(struct lgn_span span)
{
    while (span.length > 0 && is_space(span.bytes[span.length - 1]))
        span.length--;
    while (span.length > 0 && is_space(span.bytes[0]))
        span = (struct lgn_span){span.bytes + 1, span.length - 1};
    return span;
}

struct lgn_span lgn_span_take_line(struct lgn_span *rest)
{
    const char *end = rest->length > 0 ? memchr(rest->bytes, '\n', rest->length) : NULL;
    const struct lgn_span line = {rest->bytes, end ? (size_t)(end - rest->bytes) : rest->length};
    *rest = end ? (struct lgn_span){end + 1, rest->length - line.length - 1} : (struct lgn_span){0};
    return line;
}
