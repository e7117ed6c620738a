/* Borrowed bytes with no terminator. Print one with "%.*s" and LGN_SPAN_ARGS. */
#pragma once

#include "base/bits.h"

struct lgn_span {
    const char *bytes;
    size_t length;
};

#define LGN_SPAN_ARGS(span) (int)(span).length, ((span).bytes ? (span).bytes : "")

/* NULL is the empty span. */
static inline struct lgn_span lgn_span_of(const char *text)
{
    return (struct lgn_span){text, text ? strlen(text) : 0};
}

static inline bool lgn_span_equals(struct lgn_span a, struct lgn_span b)
{
    return a.length == b.length && (a.length == 0 || memcmp(a.bytes, b.bytes, a.length) == 0);
}

static inline bool lgn_span_is(struct lgn_span span, const char *text)
{
    return lgn_span_equals(span, lgn_span_of(text));
}

/* Returns a terminated copy to free(), or NULL. */
char *lgn_span_dup(struct lgn_span span);

/* Copies as much as fits and terminates it. Returns false if it was cut. */
bool lgn_span_copy(struct lgn_span span, char *text, size_t capacity);

/* Without the white space at its ends. */
struct lgn_span lgn_span_trim(struct lgn_span span);

/* Moves `rest` past its first line, and returns that without its line feed. */
struct lgn_span lgn_span_take_line(struct lgn_span *rest);
