#include "column.h"

#include <stdlib.h>
#include <string.h>

// NOLINTBEGIN(misc-no-recursion): types nest.

static size_t fixed_width(const char *format)
{
    static const struct {
        const char *prefix;
        size_t width;
    } widths[] = {{"c", 1}, {"C", 1}, {"s", 2}, {"S", 2}, {"e", 2},   {"i", 4},  {"I", 4},
                  {"f", 4}, {"l", 8}, {"L", 8}, {"g", 8}, {"tdD", 4}, {"ts", 8}, {"tD", 8}};
    for (size_t i = 0; i < sizeof widths / sizeof *widths; i++)
        if (strncmp(format, widths[i].prefix, strlen(widths[i].prefix)) == 0)
            return widths[i].width;
    return 0;
}

static bool set_layout(struct lgn_py_column *column, const char *format)
{
    if (strcmp(format, "+s") == 0) {
        column->layout = LGN_PY_STRUCT;
    } else if (strcmp(format, "b") == 0) {
        column->layout = LGN_PY_BITS;
    } else if (strcmp(format, "z") == 0 || strcmp(format, "u") == 0) {
        column->layout = LGN_PY_VARIABLE;
    } else if (strncmp(format, "+w:", 3) == 0 || strncmp(format, "w:", 2) == 0) {
        column->layout = *format == '+' ? LGN_PY_FIXED_LIST : LGN_PY_FIXED;
        column->width = strtoul(strchr(format, ':') + 1, NULL, 10);
    } else {
        column->layout = LGN_PY_FIXED;
        column->width = fixed_width(format);
        return column->width > 0;
    }
    return true;
}

struct lgn_py_column *lgn_py_column_new(const char *name, const char *format)
{
    struct lgn_py_column *column = calloc(1, sizeof *column);
    if (!column || !(column->name = strdup(name)) || !(column->format = strdup(format)))
        lgn_py_no_memory();
    else if (!set_layout(column, format))
        lgn_py_fail(-EINVAL, "column %s has the unknown Arrow format %s", name, format);
    else
        return column;
    lgn_py_column_free(column);
    return NULL;
}

struct lgn_py_column *lgn_py_column_add(struct lgn_py_column *parent, const char *name,
                                        const char *format)
{
    struct lgn_py_column **children =
        realloc(parent->children, (parent->child_count + 1) * sizeof *children);
    if (!children) {
        lgn_py_no_memory();
        return NULL;
    }
    parent->children = children;
    struct lgn_py_column *child = lgn_py_column_new(name, format);
    if (child)
        children[parent->child_count++] = child;
    return child;
}

void lgn_py_column_free(struct lgn_py_column *column)
{
    if (!column)
        return;
    for (size_t i = 0; i < column->child_count; i++)
        lgn_py_column_free(column->children[i]);
    lgn_py_buffer_free(&column->validity);
    lgn_py_buffer_free(&column->offsets);
    lgn_py_buffer_free(&column->values);
    free(column->children);
    free(column->name);
    free(column->format);
    free(column);
}

int lgn_py_column_append_bool(struct lgn_py_column *column, bool value)
{
    const size_t row = column->length;
    if (row % 8 == 0) {
        uint8_t *byte = lgn_py_buffer_extend(&column->values, 1);
        if (!byte)
            return lgn_py_no_memory();
        *byte = 0;
    }
    column->values.bytes[row / 8] |= (uint8_t)(value << row % 8);
    column->length++;
    return 0;
}

int32_t *lgn_py_column_extend_variable(struct lgn_py_column *column, size_t count, size_t bytes)
{
    const bool is_first = column->offsets.used == 0;
    /* Batches are far smaller than offsets can count. */
    const bool fits =
        column->values.used + bytes <= INT32_MAX && lgn_py_buffer_reserve(&column->values, bytes);
    int32_t *ends =
        fits ? lgn_py_buffer_extend(&column->offsets, (count + is_first) * sizeof *ends) : NULL;
    if (!ends) {
        lgn_py_no_memory();
        return NULL;
    }
    if (is_first)
        *ends++ = 0;
    column->length += count;
    return ends;
}

int lgn_py_column_append_bytes(struct lgn_py_column *column, const void *bytes, size_t length)
{
    int32_t *end = lgn_py_column_extend_variable(column, 1, length);
    if (!end)
        return -ENOMEM;
    if (length > 0)
        memcpy(column->values.bytes + column->values.used, bytes, length);
    column->values.used += length;
    *end = (int32_t)column->values.used;
    return 0;
}

int lgn_py_column_set_null(struct lgn_py_column *column, size_t row)
{
    struct lgn_py_buffer *validity = &column->validity;
    if (row / 8 >= validity->used) {
        const size_t more = row / 8 + 1 - validity->used;
        void *bits = lgn_py_buffer_extend(validity, more);
        if (!bits)
            return lgn_py_no_memory();
        memset(bits, 0xFF, more);
    }
    validity->bytes[row / 8] &= (uint8_t) ~(1U << row % 8);
    column->null_count++;
    return 0;
}

size_t lgn_py_column_size(const struct lgn_py_column *column)
{
    size_t size = column->validity.used + column->offsets.used + column->values.used;
    for (size_t i = 0; i < column->child_count; i++)
        size += lgn_py_column_size(column->children[i]);
    return size;
}

// NOLINTEND(misc-no-recursion)
