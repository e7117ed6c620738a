/* Builds a table's rows from messages: our own columns, and a decoder's. It needs no GIL. */
#pragma once

#include "decoder.h"

#include "column.h"

/* Our columns, as in COLUMNS in _table.py. A decoder's are numbered on from these. */
enum lgn_py_own_column {
    LGN_PY_TIME,
    LGN_PY_STREAM_ID,
    LGN_PY_SESSION_ID,
    LGN_PY_RECORDING_ID,
    LGN_PY_POSITION,
    LGN_PY_RESERVED_VALUE,
    LGN_PY_PAYLOAD,
    LGN_PY_OWN_COLUMNS,
};

struct lgn_py_batch {
    /* All the columns, in the user's order. An empty struct stands in for each of the decoder's. */
    struct lgn_py_column *table;
    size_t *numbers;                               /* Of each. */
    struct lgn_py_column *own[LGN_PY_OWN_COLUMNS]; /* NULL for those that are left out. */
    struct lgn_py_decoder *decoder;                /* Or NULL. */
    void *decoded;                                 /* Its rows. */
};

/* `columns` is a tuple of (name, number), and `decoder` a capsule or None. It needs the GIL, and
 * gives false with an exception set. Close the batch either way. */
bool lgn_py_batch_open(struct lgn_py_batch *batch, PyObject *columns, PyObject *decoder);
void lgn_py_batch_close(struct lgn_py_batch *batch);

int lgn_py_batch_describe(const struct lgn_py_batch *batch, struct ArrowSchema *schema);

/* Hands over the rows in hand. */
int lgn_py_batch_take(struct lgn_py_batch *batch, struct ArrowArray *array);

bool lgn_py_batch_is_full(const struct lgn_py_batch *batch);

/* Takes some of the messages, at least one, into a batch that is not full. Returns how many. */
int lgn_py_batch_append(struct lgn_py_batch *batch, const struct lgn_recorded_message *messages,
                        size_t count);
