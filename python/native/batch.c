#include "batch.h"

#include "export.h"

/* A batch ends at either bound, which a run of messages may pass by RUN_BYTES and one message. */
enum { ROWS_MAX = 65536, BYTES_MAX = 16 << 20, RUN_BYTES = 64 << 10 };

static const struct {
    const char *format;
    size_t offset;
} own_columns[LGN_PY_OWN_COLUMNS] = {
    [LGN_PY_TIME] = {"tsn:UTC", offsetof(struct lgn_recorded_message, time_ns)},
    [LGN_PY_STREAM_ID] = {"i", offsetof(struct lgn_recorded_message, stream_id)},
    [LGN_PY_SESSION_ID] = {"i", offsetof(struct lgn_recorded_message, session_id)},
    [LGN_PY_RECORDING_ID] = {"l", offsetof(struct lgn_recorded_message, recording_id)},
    [LGN_PY_POSITION] = {"l", offsetof(struct lgn_recorded_message, position)},
    [LGN_PY_RESERVED_VALUE] = {"l", offsetof(struct lgn_recorded_message, reserved_value)},
    [LGN_PY_PAYLOAD] = {"z", 0},
};

static int add_columns(struct lgn_py_batch *batch, PyObject *columns)
{
    const Py_ssize_t count = PyTuple_Size(columns);
    if (count < 0)
        return LGN_PY_RAISED;
    batch->table = lgn_py_column_new("", "+s");
    batch->numbers = calloc((size_t)count + 1, sizeof *batch->numbers);
    if (!batch->table || !batch->numbers)
        return lgn_py_no_memory();
    for (Py_ssize_t i = 0; i < count; i++) {
        const char *name;
        unsigned int number;
        if (!PyArg_ParseTuple(PyTuple_GetItem(columns, i), "sI", &name, &number))
            return LGN_PY_RAISED;
        const bool is_own = number < LGN_PY_OWN_COLUMNS;
        struct lgn_py_column *column =
            lgn_py_column_add(batch->table, name, is_own ? own_columns[number].format : "+s");
        if (!column)
            return -ENOMEM;
        if (is_own)
            batch->own[number] = column;
        batch->numbers[i] = number;
    }
    return 0;
}

bool lgn_py_batch_open(struct lgn_py_batch *batch, PyObject *columns, PyObject *decoder)
{
    *batch = (struct lgn_py_batch){0};
    if (decoder != Py_None)
        batch->decoder = lgn_py_decoder_retain(decoder);
    int rc = decoder == Py_None || batch->decoder ? add_columns(batch, columns) : LGN_PY_RAISED;
    if (rc == 0 && batch->decoder)
        rc = batch->decoder->open(batch->decoder, &batch->decoded);
    if (rc < 0)
        lgn_py_raise(rc);
    return rc >= 0;
}

void lgn_py_batch_close(struct lgn_py_batch *batch)
{
    if (batch->decoded)
        batch->decoder->close(batch->decoded);
    lgn_py_decoder_release(batch->decoder);
    lgn_py_column_free(batch->table);
    free(batch->numbers);
    *batch = (struct lgn_py_batch){0};
}

int lgn_py_batch_describe(const struct lgn_py_batch *batch, struct ArrowSchema *schema)
{
    struct ArrowSchema decoded = {0};
    int rc = batch->decoder ? batch->decoder->describe(batch->decoded, &decoded) : 0;
    if (rc < 0)
        return rc;
    rc = lgn_py_export_schema(batch->table, schema);
    for (size_t i = 0; rc == 0 && decoded.children && i < batch->table->child_count; i++)
        if (batch->numbers[i] >= LGN_PY_OWN_COLUMNS)
            lgn_py_replace_schema(schema->children[i],
                                  decoded.children[batch->numbers[i] - LGN_PY_OWN_COLUMNS]);
    if (decoded.release)
        decoded.release(&decoded);
    return rc;
}

int lgn_py_batch_take(struct lgn_py_batch *batch, struct ArrowArray *array)
{
    struct ArrowArray decoded = {0};
    int rc = batch->decoder ? batch->decoder->take(batch->decoded, &decoded) : 0;
    if (rc < 0)
        return rc;
    rc = lgn_py_export_rows(batch->table, array);
    for (size_t i = 0; rc == 0 && decoded.children && i < batch->table->child_count; i++)
        if (batch->numbers[i] >= LGN_PY_OWN_COLUMNS)
            lgn_py_replace_array(array->children[i],
                                 decoded.children[batch->numbers[i] - LGN_PY_OWN_COLUMNS]);
    if (decoded.release)
        decoded.release(&decoded);
    return rc;
}

bool lgn_py_batch_is_full(const struct lgn_py_batch *batch)
{
    const size_t length = batch->table->length;
    if (length == 0 || length >= ROWS_MAX)
        return length > 0;
    const size_t decoded_size = batch->decoder ? batch->decoder->size(batch->decoded) : 0;
    return lgn_py_column_size(batch->table) + decoded_size >= BYTES_MAX;
}

static int append_member(struct lgn_py_column *column, size_t offset,
                         const struct lgn_recorded_message *messages, size_t count)
{
    uint8_t *restrict values = lgn_py_column_extend(column, count);
    if (!values)
        return lgn_py_no_memory();
    const uint8_t *restrict members = (const uint8_t *)messages + offset;
    if (column->width == 8) {
#pragma GCC unroll 4
        for (size_t i = 0; i < count; i++)
            memcpy(values + 8 * i, members + i * sizeof *messages, 8);
    } else {
#pragma GCC unroll 4
        for (size_t i = 0; i < count; i++)
            memcpy(values + 4 * i, members + i * sizeof *messages, 4);
    }
    return 0;
}

static int mark_missing_times(struct lgn_py_column *column,
                              const struct lgn_recorded_message *messages, size_t count)
{
    int rc = 0;
    for (size_t i = 0; i < count; i++)
        if (messages[i].time_ns == LGN_NO_TIME && rc == 0)
            rc = lgn_py_column_set_null(column, column->length - count + i);
    return rc;
}

static int append_payloads(struct lgn_py_column *column,
                           const struct lgn_recorded_message *messages, size_t count)
{
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += messages[i].length;
    int32_t *ends = lgn_py_column_extend_variable(column, count, bytes);
    if (!ends)
        return -ENOMEM;
    uint8_t *values = column->values.bytes;
    size_t used = column->values.used;
    for (size_t i = 0; i < count; i++) {
        memcpy(values + used, messages[i].data, messages[i].length);
        used += messages[i].length;
        ends[i] = (int32_t)used;
    }
    column->values.used = used;
    return 0;
}

/* Returns how many it took. */
static int append_rows(struct lgn_py_batch *batch, const struct lgn_recorded_message *messages,
                       size_t count)
{
    if (batch->decoder) {
        const int added = batch->decoder->add(batch->decoded, messages, (int)count);
        if (added < 0)
            return added;
        count = (size_t)added;
    }
    int rc = 0;
    for (int i = 0; rc == 0 && i < LGN_PY_PAYLOAD; i++)
        if (batch->own[i])
            rc = append_member(batch->own[i], own_columns[i].offset, messages, count);
    if (rc == 0 && batch->own[LGN_PY_TIME])
        rc = mark_missing_times(batch->own[LGN_PY_TIME], messages, count);
    if (rc == 0 && batch->own[LGN_PY_PAYLOAD])
        rc = append_payloads(batch->own[LGN_PY_PAYLOAD], messages, count);
    lgn_py_column_end_rows(batch->table, count);
    return rc < 0 ? rc : (int)count;
}

static int append_wanted(struct lgn_py_batch *batch, const struct lgn_recorded_message *messages,
                         size_t count)
{
    struct lgn_recorded_message wanted[LGN_PY_RUN_MAX];
    int places[LGN_PY_RUN_MAX];
    int wanted_count = 0;
    for (size_t i = 0; i < count; i++) {
        const int rc = batch->decoder->wants(batch->decoded, &messages[i]);
        if (rc == LGN_PY_MISFIT && i > 0)
            count = i; /* It fails again, once those before it are in. */
        else if (rc < 0)
            return rc;
        if (rc > 0) {
            places[wanted_count] = (int)i;
            wanted[wanted_count++] = messages[i];
        }
    }
    const int added = wanted_count > 0 ? append_rows(batch, wanted, (size_t)wanted_count) : 0;
    if (added < 0)
        return added;
    return added < wanted_count ? places[added] : (int)count;
}

int lgn_py_batch_append(struct lgn_py_batch *batch, const struct lgn_recorded_message *messages,
                        size_t count)
{
    if (count > LGN_PY_RUN_MAX)
        count = LGN_PY_RUN_MAX;
    if (count > ROWS_MAX - batch->table->length)
        count = ROWS_MAX - batch->table->length;
    size_t run = 0;
    for (size_t bytes = 0; run < count && bytes < RUN_BYTES; run++)
        bytes += messages[run].length;
    return batch->decoder && batch->decoder->wants ? append_wanted(batch, messages, run)
                                                   : append_rows(batch, messages, run);
}
