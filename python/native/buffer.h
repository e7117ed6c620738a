/* The memory of Arrow columns.
 *
 * Faulting in fresh pages costs more than filling them. So large buffers are cut from huge pages,
 * and those that a consumer gives back are used again while any read is under way. A column with
 * the same bytes as in the batch before, as a stream's id has, takes no more memory at all. Thread:
 * a buffer belongs to one at a time, and any may free it.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Bytes that have been handed over, and never change again. */
struct lgn_py_frozen {
    uint8_t *bytes;
    size_t used, capacity;
    atomic_int references;
};

/* Zero is empty. The bytes are aligned to 64. */
struct lgn_py_buffer {
    uint8_t *bytes;
    size_t used, capacity;
    struct lgn_py_frozen *previous; /* It expects as much again. */
};

bool lgn_py_buffer_grow(struct lgn_py_buffer *buffer, size_t more);

/* Makes room for `more` bytes, and returns where they go, or NULL for lack of memory. */
static inline void *lgn_py_buffer_reserve(struct lgn_py_buffer *buffer, size_t more)
{
    const bool fits = buffer->capacity - buffer->used >= more && buffer->bytes;
    return fits || lgn_py_buffer_grow(buffer, more) ? buffer->bytes + buffer->used : NULL;
}

/* The same, and counts them as used. */
static inline void *lgn_py_buffer_extend(struct lgn_py_buffer *buffer, size_t more)
{
    void *room = lgn_py_buffer_reserve(buffer, more);
    buffer->used += room ? more : 0;
    return room;
}

/* Hands over the contents, and leaves the buffer empty. NULL for lack of memory. */
struct lgn_py_frozen *lgn_py_buffer_freeze(struct lgn_py_buffer *buffer);

/* NULL is fine. */
void lgn_py_frozen_release(struct lgn_py_frozen *frozen);

void lgn_py_buffer_free(struct lgn_py_buffer *buffer);

/* Freed buffers are kept between a read's two calls. */
void lgn_py_buffers_begin_read(void);
void lgn_py_buffers_end_read(void);
