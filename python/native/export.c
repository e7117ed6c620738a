#include "export.h"

#include <stdlib.h>
#include <string.h>

// NOLINTBEGIN(misc-no-recursion): types nest.

/* A child that a consumer has moved has no `release`. */
struct schema_parts {
    char *name, *format;
    size_t count;
    struct ArrowSchema **pointers;
    struct ArrowSchema replacement; /* Whose type it shows, if that has a `release`. */
    struct ArrowSchema children[];
};

struct array_parts {
    struct lgn_py_frozen *buffers[3];
    const void *addresses[3];
    struct ArrowArray **pointers;
    struct ArrowArray children[];
};

static void release_schema(struct ArrowSchema *schema)
{
    struct schema_parts *parts = schema->private_data;
    if (parts->replacement.release)
        parts->replacement.release(&parts->replacement);
    for (size_t i = 0; i < parts->count; i++)
        if (parts->children[i].release)
            parts->children[i].release(&parts->children[i]);
    free(parts->pointers);
    free(parts->name);
    free(parts->format);
    free(parts);
    schema->release = NULL;
}

int lgn_py_export_schema(const struct lgn_py_column *column, struct ArrowSchema *schema)
{
    const size_t count = column->child_count;
    struct schema_parts *parts = calloc(1, sizeof *parts + count * sizeof *parts->children);
    if (!parts)
        return lgn_py_no_memory();
    parts->count = count;
    parts->name = strdup(column->name);
    parts->format = strdup(column->format);
    parts->pointers = calloc(count + 1, sizeof *parts->pointers);
    *schema = (struct ArrowSchema){.format = parts->format,
                                   .name = parts->name,
                                   .flags = ARROW_FLAG_NULLABLE,
                                   .n_children = (int64_t)count,
                                   .children = parts->pointers,
                                   .release = release_schema,
                                   .private_data = parts};
    int rc = parts->name && parts->format && parts->pointers ? 0 : lgn_py_no_memory();
    for (size_t i = 0; rc == 0 && parts->pointers && i < count; i++) {
        parts->pointers[i] = &parts->children[i];
        rc = lgn_py_export_schema(column->children[i], &parts->children[i]);
    }
    if (rc < 0)
        release_schema(schema);
    return rc;
}

void lgn_py_replace_schema(struct ArrowSchema *child, struct ArrowSchema *other)
{
    struct schema_parts *parts = child->private_data;
    parts->replacement = *child = *other;
    other->release = NULL;
    child->name = parts->name;
    child->release = release_schema;
    child->private_data = parts;
}

static void release_array(struct ArrowArray *array)
{
    struct array_parts *parts = array->private_data;
    for (int64_t i = 0; i < array->n_children; i++)
        if (parts->children[i].release)
            parts->children[i].release(&parts->children[i]);
    for (int64_t i = 0; i < array->n_buffers; i++)
        lgn_py_frozen_release(parts->buffers[i]);
    free(parts->pointers);
    free(parts);
    array->release = NULL;
}

/* Pads it to a least length. Some consumers refuse a NULL buffer, even of no rows. */
static bool add_buffer(struct ArrowArray *array, struct lgn_py_buffer *buffer, size_t least,
                       int byte)
{
    const size_t more = least > buffer->used ? least - buffer->used : 0;
    void *room = lgn_py_buffer_extend(buffer, more);
    if (!room)
        return false;
    memset(room, byte, more);
    struct array_parts *parts = array->private_data;
    struct lgn_py_frozen *frozen = lgn_py_buffer_freeze(buffer);
    if (!frozen)
        return false;
    parts->addresses[array->n_buffers] = frozen->bytes;
    parts->buffers[array->n_buffers++] = frozen;
    return true;
}

static bool add_buffers(struct ArrowArray *array, struct lgn_py_column *column)
{
    if (column->null_count == 0)
        array->n_buffers++;
    else if (!add_buffer(array, &column->validity, (column->length + 7) / 8, 0xFF))
        return false;
    if (column->layout == LGN_PY_STRUCT || column->layout == LGN_PY_FIXED_LIST)
        return true;
    if (column->layout == LGN_PY_VARIABLE &&
        !add_buffer(array, &column->offsets, sizeof(int32_t), 0))
        return false;
    return add_buffer(array, &column->values, 0, 0);
}

int lgn_py_export_rows(struct lgn_py_column *column, struct ArrowArray *array)
{
    const size_t count = column->child_count;
    struct array_parts *parts = calloc(1, sizeof *parts + count * sizeof *parts->children);
    if (!parts)
        return lgn_py_no_memory();
    parts->pointers = calloc(count + 1, sizeof *parts->pointers);
    *array = (struct ArrowArray){.length = (int64_t)column->length,
                                 .null_count = (int64_t)column->null_count,
                                 .n_children = (int64_t)count,
                                 .buffers = parts->addresses,
                                 .children = parts->pointers,
                                 .release = release_array,
                                 .private_data = parts};
    int rc = parts->pointers && add_buffers(array, column) ? 0 : lgn_py_no_memory();
    for (size_t i = 0; rc == 0 && parts->pointers && i < count; i++) {
        parts->pointers[i] = &parts->children[i];
        rc = lgn_py_export_rows(column->children[i], &parts->children[i]);
    }
    column->length = column->null_count = 0;
    if (rc < 0)
        release_array(array);
    return rc;
}

void lgn_py_replace_array(struct ArrowArray *child, struct ArrowArray *other)
{
    child->release(child);
    *child = *other;
    other->release = NULL;
}

// NOLINTEND(misc-no-recursion)
