#include "sbe/column.h"

#include <stdlib.h>

// NOLINTBEGIN(misc-no-recursion): no deeper than LGN_SBE_DEPTH_MAX.

int lgn_sbe_column_init(struct lgn_sbe_column *column, const struct lgn_sbe_field *field)
{
    *column = (struct lgn_sbe_column){.field = field, .accepted = LGN_SBE_ABSENT};
    if (field->encoding) {
        iconv_t converter = iconv_open("UTF-8", field->encoding);
        if ((intptr_t)converter == -1)
            return lgn_fail(lgn_errno(), "cannot convert from %s: %s", field->encoding,
                            strerror(errno));
        column->converter = converter;
    }
    if (field->children.count == 0)
        return 0;
    column->children = calloc(field->children.count, sizeof *column);
    int rc = column->children ? 0 : lgn_fail_no_memory();
    for (size_t i = 0; rc == 0 && i < field->children.count; i++)
        rc = lgn_sbe_column_init(&column->children[i], field->children.items[i]);
    return rc;
}

void lgn_sbe_column_free(struct lgn_sbe_column *column)
{
    for (size_t i = 0; column->children && i < column->field->children.count; i++)
        lgn_sbe_column_free(&column->children[i]);
    free(column->children);
    free(column->validity.bytes);
    free(column->offsets.bytes);
    free(column->values.bytes);
    free(column->rows.bytes);
    if (column->converter)
        iconv_close(column->converter);
}

void lgn_sbe_column_truncate(struct lgn_sbe_column *column, size_t length)
{
    const struct lgn_sbe_field *field = column->field;
    /* A column that was not asked for has no values. */
    column->length = length = length < column->length ? length : column->length;
    column->rows.length = 0;
    if (length / 8 < column->validity.length) {
        column->validity.bytes[length / 8] |= (uint8_t)(0xFF << length % 8);
        column->validity.length = (length + 7) / 8;
    }
    size_t inner = length;
    if (lgn_sbe_has_offsets(field)) {
        inner = lgn_sbe_offset(column, length);
        column->offsets.length = length == 0 ? 0 : (length + 1) * sizeof(int64_t);
        column->values.length = lgn_sbe_is_list(field) ? 0 : inner;
    } else if (field->kind == LGN_SBE_NUMBER) {
        column->values.length = length * field->primitive->width;
    }
    for (size_t i = 0; i < field->children.count; i++)
        lgn_sbe_column_truncate(&column->children[i], inner);
}

size_t lgn_sbe_column_size(const struct lgn_sbe_column *column)
{
    size_t size = column->validity.length + column->offsets.length + column->values.length;
    for (size_t i = 0; i < column->field->children.count; i++)
        size += lgn_sbe_column_size(&column->children[i]);
    return size;
}

// NOLINTEND(misc-no-recursion)

int lgn_sbe_buffer_grow(struct lgn_sbe_buffer *buffer, size_t more)
{
    const size_t usual = (size_t)lgn_max((int64_t)(2 * buffer->capacity),
                                         (int64_t)(buffer->expected + buffer->expected / 8));
    const size_t capacity = (size_t)lgn_max((int64_t)usual, (int64_t)(buffer->length + more + 64));
    uint8_t *bytes = realloc(buffer->bytes, capacity);
    if (!bytes)
        return lgn_fail_no_memory();
    buffer->bytes = bytes;
    buffer->capacity = capacity;
    return 0;
}

int lgn_sbe_extend_validity(struct lgn_sbe_column *column, size_t length)
{
    struct lgn_sbe_buffer *validity = &column->validity;
    if ((length + 7) / 8 <= validity->length)
        return 0;
    const size_t more = (length + 7) / 8 - validity->length;
    if (lgn_sbe_reserve(validity, more) < 0)
        return -ENOMEM;
    memset(validity->bytes + validity->length, 0xFF, more);
    validity->length += more;
    return 0;
}
