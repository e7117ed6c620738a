/* Hands a decoder's columns over to Arrow.
 *
 * Invariant: each node owns its memory alone, since a consumer may move a child out of its parent.
 */
#include "sbe/arrow.h"

#include <stdlib.h>

#include "base/assert.h"
#include "sbe/decoder.h"

// NOLINTBEGIN(misc-no-recursion): no deeper than LGN_SBE_DEPTH_MAX.

/* `chosen` is only given for a message's own block. */
static size_t child_count(const struct lgn_sbe_column *column, const struct lgn_list *chosen)
{
    return chosen ? chosen->count : column->field->children.count;
}

static struct lgn_sbe_column *child_at(const struct lgn_sbe_column *column,
                                       const struct lgn_list *chosen, size_t index)
{
    return chosen ? chosen->items[index] : &column->children[index];
}

/* Parquet and DuckDB have no struct without members, so such a one is a null. */
static bool is_void(const struct lgn_sbe_column *column, const struct lgn_list *chosen)
{
    return !chosen && lgn_sbe_is_struct(column->field) && column->field->children.count == 0;
}

static const char *format_of(const struct lgn_sbe_field *field)
{
    if (field->kind == LGN_SBE_NUMBER)
        return field->primitive->arrow_format;
    if (lgn_sbe_is_struct(field))
        return "+s";
    if (lgn_sbe_is_list(field))
        return "+L";
    return field->kind == LGN_SBE_BYTES ? "Z" : "U";
}

static void release_type(struct ArrowSchema *type)
{
    for (int64_t i = 0; i < type->n_children; i++)
        if (type->children[i]->release)
            type->children[i]->release(type->children[i]);
    free(type->private_data);
    type->release = NULL;
}

static int describe(const struct lgn_sbe_column *column, const struct lgn_list *chosen,
                    const char *name, struct ArrowSchema *type)
{
    const size_t count = child_count(column, chosen), name_size = strlen(name) + 1;
    struct ArrowSchema **pointers = calloc(1, count * (sizeof type + sizeof *type) + name_size);
    if (!pointers)
        return lgn_fail_no_memory();
    struct ArrowSchema *children = (struct ArrowSchema *)(pointers + count);
    *type = (struct ArrowSchema){.format = is_void(column, chosen) ? "n" : format_of(column->field),
                                 .name = memcpy(children + count, name, name_size),
                                 .flags = chosen ? 0 : LGN_ARROW_NULLABLE,
                                 .children = pointers,
                                 .release = release_type,
                                 .private_data = pointers};
    for (size_t i = 0; i < count; i++, type->n_children++) {
        const struct lgn_sbe_column *child = child_at(column, chosen, i);
        pointers[i] = &children[i];
        if (describe(child, NULL, lgn_sbe_is_list(column->field) ? "item" : child->field->name,
                     &children[i]) < 0) {
            release_type(type);
            return -ENOMEM;
        }
    }
    return 0;
}

enum { BUFFERS_MAX = 3 };

static void release_array(struct ArrowArray *array)
{
    for (int64_t i = 0; i < array->n_children; i++)
        if (array->children[i]->release)
            array->children[i]->release(array->children[i]);
    for (int64_t i = 0; i < array->n_buffers; i++)
        free((void *)array->buffers[i]);
    free(array->private_data);
    array->release = NULL;
}

static const void *give_up(struct lgn_sbe_buffer *buffer)
{
    /* The last batch of a read may be far shorter than the one that it was sized by. */
    void *bytes =
        buffer->length < buffer->capacity / 4 ? realloc(buffer->bytes, buffer->length + 8) : NULL;
    bytes = bytes ? bytes : buffer->bytes;
    *buffer = (struct lgn_sbe_buffer){.expected = buffer->length};
    return bytes;
}

static int64_t count_nulls(const struct lgn_sbe_column *column)
{
    int64_t count = 0;
    for (size_t i = 0; i < column->validity.length; i++)
        count += __builtin_popcount((uint8_t)~column->validity.bytes[i]);
    return count;
}

static int give_up_buffers(struct lgn_sbe_column *column, struct ArrowArray *array)
{
    const bool has_offsets = lgn_sbe_has_offsets(column->field);
    const bool has_values = !lgn_sbe_is_struct(column->field) && !lgn_sbe_is_list(column->field);
    array->null_count = count_nulls(column);
    /* Even an empty array has its buffers, and its first offset. */
    if ((array->null_count > 0 && lgn_sbe_extend_validity(column, column->length) < 0) ||
        (has_offsets && !column->offsets.bytes && lgn_sbe_buffer_grow(&column->offsets, 0) < 0) ||
        (has_values && !column->values.bytes && lgn_sbe_buffer_grow(&column->values, 0) < 0))
        return -ENOMEM;
    array->buffers[array->n_buffers++] = array->null_count > 0 ? give_up(&column->validity) : NULL;
    if (has_offsets) {
        lgn_put_i64(column->offsets.bytes, 0);
        array->buffers[array->n_buffers++] = give_up(&column->offsets);
    }
    if (has_values)
        array->buffers[array->n_buffers++] = give_up(&column->values);
    return 0;
}

static int take(struct lgn_sbe_column *column, const struct lgn_list *chosen,
                struct ArrowArray *array)
{
    const size_t count = child_count(column, chosen);
    const void **buffers =
        calloc(1, BUFFERS_MAX * sizeof *buffers + count * (sizeof array + sizeof *array));
    if (!buffers)
        return lgn_fail_no_memory();
    struct ArrowArray **pointers = (struct ArrowArray **)(buffers + BUFFERS_MAX);
    struct ArrowArray *children = (struct ArrowArray *)(pointers + count);
    *array = (struct ArrowArray){.length = (int64_t)column->length,
                                 .null_count = (int64_t)column->length,
                                 .buffers = buffers,
                                 .children = pointers,
                                 .release = release_array,
                                 .private_data = buffers};
    int rc = is_void(column, chosen) ? 0 : give_up_buffers(column, array);
    for (size_t i = 0; rc == 0 && i < count; i++, array->n_children++) {
        pointers[i] = &children[i];
        rc = take(child_at(column, chosen, i), NULL, &children[i]);
    }
    if (rc < 0)
        release_array(array);
    return rc;
}

// NOLINTEND(misc-no-recursion)

int lgn_decoder_describe(const struct lgn_decoder *decoder, struct ArrowSchema *type)
{
    return describe(&decoder->block, &decoder->chosen, decoder->block.field->name, type);
}

int lgn_decoder_take(struct lgn_decoder *decoder, struct ArrowArray *array)
{
    LGN_ASSERT(decoder->block.field);
    const int rc = take(&decoder->block, &decoder->chosen, array);
    lgn_sbe_column_truncate(&decoder->block, 0);
    return rc;
}
