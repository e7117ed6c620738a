/* The memory of Arrow columns.
 *
 * Faulting in fresh pages costs more than filling them. So large buffers are cut from huge pages,
 * and those that a consumer gives back are used again while any read is under way.
 * Thread: a buffer belongs to one at a time, and any may free it.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Zero is empty. The bytes are aligned to 64. */
struct lgn_py_buffer {
    uint8_t *bytes;
    size_t used, capacity;
    size_t expected; /* How much to take at first. */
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

/* Moves the contents out, and leaves a buffer that expects as much again. */
struct lgn_py_buffer lgn_py_buffer_take(struct lgn_py_buffer *buffer);

void lgn_py_buffer_free(struct lgn_py_buffer *buffer);

/* Freed buffers are kept between a read's two calls. */
void lgn_py_buffers_begin_read(void);
void lgn_py_buffers_end_read(void);
