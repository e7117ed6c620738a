/* The decoded values of one field, laid out as Arrow has them. Columns form the tree that fields
 * do.
 *
 * Invariant: `offsets`, where a column has them, holds length + 1 once it holds any.
 */
#pragma once

#include <iconv.h>

#include "sbe/field.h"

struct lgn_sbe_buffer {
    uint8_t *bytes;
    size_t length, capacity;
    size_t expected; /* What the last batch came to, which saves the next from growing. */
};

/* Where one value's bytes are: a block, or variable data. For a group, `length` counts entries. */
struct lgn_sbe_row {
    const uint8_t *bytes;
    uint32_t length;
    int32_t version; /* Of its message, or -1 if it is not there. */
};
#define LGN_SBE_ABSENT ((struct lgn_sbe_row){.version = -1})

struct lgn_sbe_column {
    const struct lgn_sbe_field *field;
    size_t length;
    struct lgn_sbe_buffer validity; /* It reaches only as far as the last null. */
    struct lgn_sbe_buffer offsets, values;
    struct lgn_sbe_column *children; /* As many as the field has. */

    struct lgn_sbe_buffer rows;  /* Those found in the messages at hand, and not decoded yet. */
    struct lgn_sbe_row accepted; /* The last short block that was found to fit its version. */
    iconv_t converter;
};

/* Free the column whatever the result. */
int lgn_sbe_column_init(struct lgn_sbe_column *column, const struct lgn_sbe_field *field);
void lgn_sbe_column_free(struct lgn_sbe_column *column);

/* Drops the values from `length` on, even if some are half made, and the rows. */
void lgn_sbe_column_truncate(struct lgn_sbe_column *column, size_t length);

size_t lgn_sbe_column_size(const struct lgn_sbe_column *column);

int lgn_sbe_buffer_grow(struct lgn_sbe_buffer *buffer, size_t more);

static inline int lgn_sbe_reserve(struct lgn_sbe_buffer *buffer, size_t more)
{
    return LGN_LIKELY(buffer->capacity - buffer->length > more) ? 0
                                                                : lgn_sbe_buffer_grow(buffer, more);
}

/* Makes `validity` reach so many values. */
int lgn_sbe_extend_validity(struct lgn_sbe_column *column, size_t length);

static inline int lgn_sbe_set_null(struct lgn_sbe_column *column, size_t index)
{
    if (index / 8 >= column->validity.length && lgn_sbe_extend_validity(column, index + 1) < 0)
        return -ENOMEM;
    column->validity.bytes[index / 8] &= (uint8_t) ~(1U << index % 8);
    return 0;
}

static inline bool lgn_sbe_is_valid(const struct lgn_sbe_column *column, size_t index)
{
    return index / 8 >= column->validity.length ||
           column->validity.bytes[index / 8] >> index % 8 & 1;
}

static inline bool lgn_sbe_has_offsets(const struct lgn_sbe_field *field)
{
    return field->kind != LGN_SBE_NUMBER && !lgn_sbe_is_struct(field);
}

/* Where a value starts in `values`, or a list in its child. */
static inline size_t lgn_sbe_offset(const struct lgn_sbe_column *column, size_t index)
{
    return index == 0 ? 0 : (size_t)lgn_get_i64(column->offsets.bytes + index * sizeof(int64_t));
}

static inline int lgn_sbe_push_row(struct lgn_sbe_column *column, struct lgn_sbe_row row)
{
    if (lgn_sbe_reserve(&column->rows, sizeof row) < 0)
        return -ENOMEM;
    *(struct lgn_sbe_row *)(column->rows.bytes + column->rows.length) = row;
    column->rows.length += sizeof row;
    return 0;
}
