/* `schema=`: the library's SBE decoder makes the arrays, of the messages of one type.
 *
 * A schema's capsule is itself the decoder of the types that it lacks, and the others hold it.
 */
#include "module.h"

#include <inttypes.h>

#include <longeron/schema.h>

#include "decoder.h"

struct table {
    struct lgn_py_decoder decoder;
    struct lgn_schema *schema;
    struct lgn_py_decoder *owner; /* Of the schema, unless this is. */
    int type;
    size_t field_count;
    int fields[];
};

struct pass {
    const struct table *table;
    struct lgn_decoder *decoder; /* NULL for LGN_UNKNOWN_TYPE. */
    bool has_warned;
};

static int check(int result)
{
    return result < 0 ? lgn_py_check(result == -EPROTO ? LGN_PY_MISFIT : result) : result;
}

static int warn_of_unknown(struct pass *pass, const struct lgn_recorded_message *message,
                           const struct lgn_schema_header *header)
{
    char text[LGN_PY_TEXT_MAX];
    (void)snprintf(text, sizeof text,
                   "the schema lacks template %" PRId64 " of version %" PRId64 ", first seen at "
                   "position %" PRId64 " of recording %" PRId64
                   "; such messages are in the tables' "
                   "`unknown`, or use the sender's schema",
                   header->template_id, header->version, message->position, message->recording_id);
    pass->has_warned = true;
    return lgn_py_warn_of_schema(text);
}

static int wants(void *rows, const struct lgn_recorded_message *message)
{
    struct pass *pass = rows;
    struct lgn_schema_header header;
    const int rc = lgn_schema_identify(pass->table->schema, message, &header);
    if (rc < 0)
        return check(rc);
    if (header.type == pass->table->type)
        return 1;
    return header.type == LGN_UNKNOWN_TYPE && !pass->has_warned
               ? warn_of_unknown(pass, message, &header)
               : 0;
}

static int open_pass(const struct lgn_py_decoder *decoder, void **rows)
{
    const struct table *table = (const struct table *)decoder;
    struct pass *pass = *rows = calloc(1, sizeof *pass);
    if (!pass)
        return lgn_py_no_memory();
    pass->table = table;
    return table->type == LGN_UNKNOWN_TYPE
               ? 0
               : check(lgn_decoder_open(&pass->decoder, table->schema, table->type, table->fields,
                                        table->field_count));
}

static int add(void *rows, const struct lgn_recorded_message *messages, int count)
{
    struct pass *pass = rows;
    return pass->decoder ? check(lgn_decoder_add(pass->decoder, messages, count)) : count;
}

static size_t size(const void *rows)
{
    const struct pass *pass = rows;
    return pass->decoder ? lgn_decoder_size(pass->decoder) : 0;
}

static int describe(const void *rows, struct ArrowSchema *type)
{
    const struct pass *pass = rows;
    return pass->decoder ? check(lgn_decoder_describe(pass->decoder, type)) : 0;
}

static int take(void *rows, struct ArrowArray *array)
{
    struct pass *pass = rows;
    return pass->decoder ? check(lgn_decoder_take(pass->decoder, array)) : 0;
}

static void close_pass(void *rows)
{
    lgn_decoder_close(((struct pass *)rows)->decoder);
    free(rows);
}

static void free_table(struct lgn_py_decoder *decoder)
{
    struct table *table = (struct table *)decoder;
    if (table->owner)
        lgn_py_decoder_release(table->owner);
    else
        lgn_schema_close(table->schema);
    free(table);
}

static struct table *new_table(int type, size_t field_count)
{
    struct table *table = malloc(sizeof *table + field_count * sizeof *table->fields);
    if (table)
        *table = (struct table){.decoder = {.wants = wants,
                                            .open = open_pass,
                                            .add = add,
                                            .size = size,
                                            .describe = describe,
                                            .take = take,
                                            .close = close_pass,
                                            .free = free_table,
                                            .keeps_rows = true},
                                .type = type,
                                .field_count = field_count};
    else
        PyErr_NoMemory();
    return table;
}

/* Takes over the reference to `item`. Gives the list, or NULL once anything has failed. */
static PyObject *with(PyObject *list, PyObject *item)
{
    if (list && (!item || PyList_Append(list, item) < 0))
        Py_CLEAR(list);
    Py_XDECREF(item);
    return list;
}

static PyObject *list_types(const struct lgn_schema *schema)
{
    PyObject *types = PyList_New(0);
    const char *name;
    for (int type = 0; types && (name = lgn_schema_type_name(schema, type)); type++) {
        PyObject *names = with(PyList_New(0), lgn_py_text(name));
        for (int field = 0; names && (name = lgn_schema_field_name(schema, type, field)); field++)
            names = with(names, lgn_py_text(name));
        types = with(types, names);
    }
    return types;
}

static PyObject *open_schema(PyObject *module, PyObject *arguments)
{
    (void)module;
    const char *path;
    struct table *table =
        PyArg_ParseTuple(arguments, "y", &path) ? new_table(LGN_UNKNOWN_TYPE, 0) : NULL;
    if (!table)
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    const int rc = lgn_py_check(lgn_schema_open(&table->schema, path));
    PyEval_RestoreThread(thread);
    PyObject *types =
        rc < 0 ? lgn_py_raise(rc == -ENOMEM ? rc : -EINVAL) : list_types(table->schema);
    if (types)
        return Py_BuildValue("(NN)", lgn_py_decoder_capsule(&table->decoder), types);
    free_table(&table->decoder);
    return NULL;
}

static PyObject *schema_decoder(PyObject *module, PyObject *arguments)
{
    (void)module;
    PyObject *schema;
    int type;
    const char *fields;
    Py_ssize_t length;
    if (!PyArg_ParseTuple(arguments, "Oiy#", &schema, &type, &fields, &length))
        return NULL;
    struct table *table = new_table(type, (size_t)length / sizeof(int));
    if (!table)
        return NULL;
    memcpy(table->fields, fields, table->field_count * sizeof(int));
    table->owner = lgn_py_decoder_retain(schema);
    if (!table->owner) {
        free(table);
        return NULL;
    }
    table->schema = ((struct table *)table->owner)->schema;
    return lgn_py_decoder_capsule(&table->decoder);
}

PyMethodDef lgn_py_schema_functions[] = {
    {"open_schema", open_schema, METH_VARARGS, NULL},
    {"schema_decoder", schema_decoder, METH_VARARGS, NULL},
    {0},
};
