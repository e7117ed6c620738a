/* The decoder for `dtype=`: payloads of one fixed layout, which _dtype.py describes.
 *
 * It fills one column at a time from a run of messages, so each loop is tight and knows its width.
 */
#include "module.h"

#include "decoder.h"
#include "export.h"

// NOLINTBEGIN(misc-no-recursion): types nest.

#define INLINE static inline __attribute__((always_inline))

/* As Conversion in _dtype.py. */
enum conversion { NESTED, COPY, BOOL, TIME, BYTES, TEXT };

/* A field gives `repeat` adjacent values at each of its offsets, so more than one in a subarray. */
struct field {
    char *name, *format;
    enum conversion conversion;
    size_t width;
    bool is_swapped;
    int64_t scale; /* From a time's unit to the column's. */
    size_t repeat;
    uint32_t *offsets;
    size_t offset_count;
    struct field *children;
    size_t child_count;
};

struct dtype {
    struct lgn_py_decoder decoder;
    size_t length;
    struct field record;
};

struct rows {
    const struct dtype *dtype;
    struct lgn_py_column *record;
};

/* The messages in hand. */
struct run {
    const struct lgn_recorded_message *messages;
    const uint8_t *payloads[LGN_PY_RUN_MAX];
    size_t count;
};

INLINE uint64_t load(const uint8_t *from, size_t width, bool is_swapped)
{
    uint64_t value = 0;
    memcpy(&value, from, width);
    return is_swapped ? __builtin_bswap64(value) >> (64 - 8 * width) : value;
}

INLINE void gather(uint8_t *restrict to, const struct run *run, size_t offset, size_t width,
                   bool is_swapped)
{
    const size_t count = run->count;
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        const uint64_t value = load(run->payloads[i] + offset, width, is_swapped);
        memcpy(to + i * width, &value, width);
    }
}

static bool gather_numbers(uint8_t *to, const struct field *field, const struct run *run)
{
    const size_t offset = field->offsets[0];
    switch (field->is_swapped ? -(int)field->width : (int)field->width) {
    // clang-format off
    case 1:  gather(to, run, offset, 1, false); return true;
    case 2:  gather(to, run, offset, 2, false); return true;
    case 4:  gather(to, run, offset, 4, false); return true;
    case 8:  gather(to, run, offset, 8, false); return true;
    case -2: gather(to, run, offset, 2, true);  return true;
    case -4: gather(to, run, offset, 4, true);  return true;
    case -8: gather(to, run, offset, 8, true);  return true;
    default: return false;
        // clang-format on
    }
}

static size_t values_per_message(const struct field *field)
{
    return field->offset_count * field->repeat;
}

static int append_copies(struct lgn_py_column *column, const struct field *field,
                         const struct run *run)
{
    const size_t count = run->count * values_per_message(field), width = field->width;
    uint8_t *values = lgn_py_column_extend(column, count);
    if (!values)
        return lgn_py_no_memory();
    if (count == run->count && gather_numbers(values, field, run))
        return 0;
    uint8_t *to = values;
    for (size_t i = 0; i < run->count; i++)
        for (size_t k = 0; k < field->offset_count; k++, to += field->repeat * width)
            memcpy(to, run->payloads[i] + field->offsets[k], field->repeat * width);
    for (size_t i = 0; field->is_swapped && i < count; i++) {
        const uint64_t value = load(values + i * width, width, true);
        memcpy(values + i * width, &value, width);
    }
    return 0;
}

/* NumPy pads bytes and text with zeros, which are no part of the value. */
static size_t trimmed_length(const uint8_t *bytes, size_t length)
{
    while (length > 0 && bytes[length - 1] == 0)
        length--;
    return length;
}

static int append_characters(struct lgn_py_column *column, const struct field *field,
                             const struct run *run)
{
    const size_t count = run->count, offset = field->offsets[0];
    int32_t *restrict ends = lgn_py_column_extend_variable(column, count, count);
    if (!ends)
        return -ENOMEM;
    uint8_t *restrict values = column->values.bytes;
    size_t used = column->values.used;
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        const uint8_t character = run->payloads[i][offset];
        values[used] = character;
        used += character != 0;
        ends[i] = (int32_t)used;
    }
    column->values.used = used;
    return 0;
}

static size_t encode_utf8(uint8_t *to, uint32_t code)
{
    if (code < 0x80) {
        *to = (uint8_t)code;
        return 1;
    }
    const size_t length = 2U + (code >= 0x800) + (code >= 0x10000);
    for (size_t i = length; --i > 0; code >>= 6)
        to[i] = (uint8_t)(0x80 | (code & 0x3F));
    to[0] = (uint8_t)(0xFF00 >> length | code);
    return length;
}

static int append_text(struct lgn_py_column *column, const struct field *field,
                       const struct lgn_recorded_message *message, const uint8_t *from)
{
    const size_t length = trimmed_length(from, field->width);
    int32_t *end = lgn_py_column_extend_variable(column, 1, field->width);
    if (!end)
        return -ENOMEM;
    for (size_t i = 0; i < length; i += 4) {
        const uint32_t code = (uint32_t)load(from + i, 4, field->is_swapped);
        if (code > 0x10FFFF || (code >= 0xD800 && code < 0xE000))
            return lgn_py_misfit(message,
                                 "field %s holds 0x%X, which is no character; NumPy's U is UTF-32, "
                                 "and S is bytes",
                                 field->name, code);
        column->values.used += encode_utf8(column->values.bytes + column->values.used, code);
    }
    *end = (int32_t)column->values.used;
    return 0;
}

static int append_time(struct lgn_py_column *column, const struct field *field,
                       const struct lgn_recorded_message *message, const uint8_t *from)
{
    int64_t time = (int64_t)load(from, 8, field->is_swapped);
    const bool is_null = time == INT64_MIN;
    if (is_null)
        time = 0;
    if (__builtin_mul_overflow(time, field->scale, &time) ||
        (column->width == 4 && time != (int32_t)time))
        return lgn_py_misfit(message, "field %s holds a time out of Arrow's range; check its unit",
                             field->name);
    void *value = lgn_py_column_extend(column, 1);
    if (!value)
        return lgn_py_no_memory();
    memcpy(value, &time, column->width);
    return is_null ? lgn_py_column_set_null(column, column->length - 1) : 0;
}

/* Times in a unit that Arrow has are numbers, but for NumPy's "not a time". */
static int append_plain_times(struct lgn_py_column *column, const struct field *field,
                              const struct run *run)
{
    const size_t first = column->length;
    int rc = append_copies(column, field, run);
    const int64_t *times = (const int64_t *)column->values.bytes;
    for (size_t row = first, end = column->length; row < end; row++)
        if (times[row] == INT64_MIN && rc == 0)
            rc = lgn_py_column_set_null(column, row);
    return rc;
}

static int append_value(struct lgn_py_column *column, const struct field *field,
                        const struct lgn_recorded_message *message, const uint8_t *from)
{
    switch (field->conversion) {
    case BOOL:
        return lgn_py_column_append_bool(column, *from != 0);
    case TIME:
        return append_time(column, field, message, from);
    case TEXT:
        return append_text(column, field, message, from);
    default:
        return lgn_py_column_append_bytes(column, from, trimmed_length(from, field->width));
    }
}

static int append_values(struct lgn_py_column *column, const struct field *field,
                         const struct run *run)
{
    int rc = 0;
    for (size_t i = 0; i < run->count; i++)
        for (size_t k = 0; k < field->offset_count; k++)
            for (size_t item = 0; rc == 0 && item < field->repeat; item++)
                rc = append_value(column, field, &run->messages[i],
                                  run->payloads[i] + field->offsets[k] + item * field->width);
    return rc;
}

static int append_field(struct lgn_py_column *column, const struct field *field,
                        const struct run *run)
{
    if (field->conversion == COPY)
        return append_copies(column, field, run);
    if (field->conversion == TIME && field->scale == 1 && column->width == 8)
        return append_plain_times(column, field, run);
    if (field->conversion == BYTES && field->width == 1 && values_per_message(field) == 1)
        return append_characters(column, field, run);
    if (field->conversion != NESTED)
        return append_values(column, field, run);
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < field->child_count; i++)
        rc = append_field(column->children[i], &field->children[i], run);
    lgn_py_column_end_rows(column, run->count * values_per_message(field));
    return rc;
}

static int add(void *context, const struct lgn_recorded_message *messages, int count)
{
    const struct rows *rows = context;
    const struct dtype *dtype = rows->dtype;
    struct run run;
    run.messages = messages;
    run.count = (size_t)count;
    for (size_t i = 0; i < run.count; i++) {
        if (messages[i].length != dtype->length)
            return lgn_py_misfit(&messages[i],
                                 "its payload has %zu bytes, and the dtype has %zu; check the "
                                 "dtype's itemsize, or read without dtype=",
                                 messages[i].length, dtype->length);
        run.payloads[i] = messages[i].data;
    }
    const int rc = append_field(rows->record, &dtype->record, &run);
    return rc < 0 ? rc : count;
}

static int add_children(const struct field *parent, struct lgn_py_column *to)
{
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < parent->child_count; i++) {
        const struct field *field = &parent->children[i];
        struct lgn_py_column *column = lgn_py_column_add(to, field->name, field->format);
        rc = column ? add_children(field, column) : -ENOMEM;
    }
    return rc;
}

static int open_rows(const struct lgn_py_decoder *decoder, void **context)
{
    struct rows *rows = *context = malloc(sizeof *rows);
    if (!rows)
        return lgn_py_no_memory();
    *rows = (struct rows){(const struct dtype *)decoder, lgn_py_column_new("", "+s")};
    return rows->record ? add_children(&rows->dtype->record, rows->record) : -ENOMEM;
}

static size_t size(const void *rows)
{
    return lgn_py_column_size(((const struct rows *)rows)->record);
}

static int describe(const void *rows, struct ArrowSchema *type)
{
    return lgn_py_export_schema(((const struct rows *)rows)->record, type);
}

static int take(void *rows, struct ArrowArray *array)
{
    return lgn_py_export_rows(((struct rows *)rows)->record, array);
}

static void close_rows(void *rows)
{
    lgn_py_column_free(((struct rows *)rows)->record);
    free(rows);
}

static void free_field(struct field *field)
{
    for (size_t i = 0; i < field->child_count; i++)
        free_field(&field->children[i]);
    free(field->children);
    free(field->offsets);
    free(field->name);
    free(field->format);
}

static void free_dtype(struct lgn_py_decoder *decoder)
{
    free_field(&((struct dtype *)decoder)->record);
    free(decoder);
}

static bool read_children(struct field *parent, PyObject *fields);

static bool read_field(struct field *field, PyObject *tuple)
{
    const char *name, *format, *offsets;
    int conversion, is_swapped;
    Py_ssize_t width, repeat, offsets_length;
    PyObject *children;
    if (!PyArg_ParseTuple(tuple, "ssiy#nnpLO", &name, &format, &conversion, &offsets,
                          &offsets_length, &repeat, &width, &is_swapped, &field->scale, &children))
        return false;
    field->name = strdup(name);
    field->format = strdup(format);
    field->conversion = (enum conversion)conversion;
    field->width = (size_t)width;
    field->is_swapped = is_swapped;
    field->repeat = (size_t)repeat;
    field->offset_count = (size_t)offsets_length / sizeof *field->offsets;
    field->offsets = calloc(field->offset_count + 1, sizeof *field->offsets);
    if (!field->name || !field->format || !field->offsets)
        return PyErr_NoMemory();
    memcpy(field->offsets, offsets, (size_t)offsets_length);
    return read_children(field, children);
}

static bool read_children(struct field *parent, PyObject *fields)
{
    const Py_ssize_t count = PyTuple_Size(fields);
    if (count <= 0)
        return count == 0;
    parent->children = calloc((size_t)count, sizeof *parent->children);
    if (!parent->children)
        return PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < count; i++)
        if (!read_field(&parent->children[parent->child_count++], PyTuple_GetItem(fields, i)))
            return false;
    return true;
}

static PyObject *dtype_decoder(PyObject *module, PyObject *arguments)
{
    (void)module;
    Py_ssize_t length;
    PyObject *fields;
    if (!PyArg_ParseTuple(arguments, "nO", &length, &fields))
        return NULL;
    struct dtype *dtype = malloc(sizeof *dtype);
    if (!dtype)
        return PyErr_NoMemory();
    *dtype = (struct dtype){.decoder = {.open = open_rows,
                                        .add = add,
                                        .size = size,
                                        .describe = describe,
                                        .take = take,
                                        .close = close_rows,
                                        .free = free_dtype},
                            .record = {.conversion = NESTED, .offset_count = 1, .repeat = 1},
                            .length = (size_t)length};
    if (read_children(&dtype->record, fields))
        return lgn_py_decoder_capsule(&dtype->decoder);
    free_dtype(&dtype->decoder);
    return NULL;
}

PyMethodDef lgn_py_dtype_functions[] = {
    {"dtype_decoder", dtype_decoder, METH_VARARGS, NULL},
    {0},
};

// NOLINTEND(misc-no-recursion)
