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
