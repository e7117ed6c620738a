/* An Arrow column under construction: its type, and the rows of the batch in hand.
 *
 * A column's Arrow format string says how to append a row:
 *
 *   c C s S i I l L e f g, w:N, tdD ts* tD*       lgn_py_column_extend(), then write the values
 *   b                                             lgn_py_column_append_bool()
 *   z u                                           lgn_py_column_append_bytes()
 *   +w:N                                          append N to the child, lgn_py_column_end_rows()
 *   +s                                            append to each child, lgn_py_column_end_rows()
 *
 * Calls return 0, or fail as in failure.h. Nothing here needs the GIL.
 */
#pragma once

#include "buffer.h"
#include "failure.h"

enum lgn_py_layout {
    LGN_PY_STRUCT,
    LGN_PY_FIXED,
    LGN_PY_BITS,
    LGN_PY_VARIABLE,
    LGN_PY_FIXED_LIST,
};

struct lgn_py_column {
    char *name, *format;
    enum lgn_py_layout layout;
    size_t width; /* A fixed value's bytes, or a fixed list's items. */
    struct lgn_py_column **children;
    size_t child_count;

    size_t length, null_count;
    struct lgn_py_buffer validity; /* It reaches only as far as the last null. */
    struct lgn_py_buffer offsets, values;
};

/* The strings are copied. Both give NULL on failure, with the text set. */
struct lgn_py_column *lgn_py_column_new(const char *name, const char *format);
struct lgn_py_column *lgn_py_column_add(struct lgn_py_column *parent, const char *name,
                                        const char *format);

/* Frees its children too. NULL is fine. */
void lgn_py_column_free(struct lgn_py_column *column);

/* Adds rows, and returns where their values go, or NULL for lack of memory. */
static inline void *lgn_py_column_extend(struct lgn_py_column *column, size_t count)
{
    void *values = lgn_py_buffer_extend(&column->values, count * column->width);
    column->length += values ? count : 0;
    return values;
}

int lgn_py_column_append_bool(struct lgn_py_column *column, bool value);

/* For "u" the bytes must be valid UTF-8: consumers do not check. */
int lgn_py_column_append_bytes(struct lgn_py_column *column, const void *bytes, size_t length);

/* To append many such rows at once: makes room for that many bytes in `values`, and returns where
 * the rows' end offsets go, or NULL on failure. The caller fills both, and moves `values.used`. */
int32_t *lgn_py_column_extend_variable(struct lgn_py_column *column, size_t count, size_t bytes);

static inline void lgn_py_column_end_rows(struct lgn_py_column *column, size_t count)
{
    column->length += count;
}

/* Turns a row that has been appended, and is not null yet, into a null. */
int lgn_py_column_set_null(struct lgn_py_column *column, size_t row);

/* The bytes of the rows in hand, with the children's. */
size_t lgn_py_column_size(const struct lgn_py_column *column);
