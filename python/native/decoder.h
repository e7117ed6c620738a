/* Turns payloads into columns. `dtype=` and `schema=` each have a kind of decoder.
 *
 * Its Python half is a `Decoder` in _table.py, which names the columns that it offers and makes one
 * of these for those that a user picked. Put this struct first in your own.
 *
 * Thread: streams share a decoder, and call it at once from any threads, without the GIL. So it
 * never changes, and holds no Python object. Each stream opens `rows` of its own, the batch in
 * hand. Calls fail as in failure.h, where lgn_py_check() takes over a text of the library's.
 */
#pragma once

#include "interpreter.h"

#include <stdatomic.h>

#include "arrow.h"

/* The most messages in one call: with their payloads, they stay in the first-level cache. */
enum { LGN_PY_RUN_MAX = 128 };

struct lgn_py_decoder {
    /* Optional. Returns 1 if the message makes a row, 0 to skip it, or a failure. */
    int (*wants)(void *rows, const struct lgn_recorded_message *message);
    int (*open)(const struct lgn_py_decoder *decoder, void **rows);
    /* Adds a row for each message, or for the first few, and returns how many: at least one. A
     * failure, such as LGN_PY_MISFIT, ends the stream. */
    int (*add)(void *rows, const struct lgn_recorded_message *messages, int count);
    /* About how many bytes the rows take. */
    size_t (*size)(const void *rows);
    /* Gives a struct type with a child, of any type, for each picked column. There may be none. */
    int (*describe)(const void *rows, struct ArrowSchema *type);
    /* Hands over the rows as an array of that type, and goes on with none. */
    int (*take)(void *rows, struct ArrowArray *array);
    void (*close)(void *rows);
    void (*free)(struct lgn_py_decoder *decoder);
    bool keeps_rows; /* After LGN_PY_MISFIT, the rows in hand are whole, and are still taken. */
    atomic_int references;
};

/* Gives the decoder to a capsule. On failure it is freed, and an exception is set. */
PyObject *lgn_py_decoder_capsule(struct lgn_py_decoder *decoder);

/* Takes a reference to a capsule's decoder, or gives NULL with an exception set. */
struct lgn_py_decoder *lgn_py_decoder_retain(PyObject *capsule);

/* It needs no GIL. NULL is fine. */
void lgn_py_decoder_release(struct lgn_py_decoder *decoder);
