#include "buffer.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    ALIGNMENT = 64,
    LARGE = 64 << 10, /* A smaller buffer comes from malloc. */
    HUGE_PAGE = 2 << 20,
    SLAB = 16 << 20,
    SPARE_COUNT_MAX = 256,
    SPARE_BYTES_MAX = 64 << 20,
};

struct block {
    uint8_t *bytes;
    size_t length;
};

/* Each buffer is unmapped by itself, so one batch that is kept does not keep its whole slab. */
static struct {
    pthread_mutex_t lock;
    int reads;
    struct block slab; /* What is left of it. */
    struct block spares[SPARE_COUNT_MAX];
    size_t spare_count, spare_bytes;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void lock(void)
{
    pthread_mutex_lock(&pool.lock);
}

static void unlock(void)
{
    pthread_mutex_unlock(&pool.lock);
}

__attribute__((constructor)) static void keep_the_lock_whole_across_fork(void)
{
    pthread_atfork(lock, unlock, unlock);
}

static size_t round_up(size_t value, size_t step)
{
    return (value + step - 1) / step * step;
}

static void unmap(struct block block)
{
    if (block.length > 0)
        munmap(block.bytes, block.length);
}

static struct block map_huge(size_t length)
{
    uint8_t *mapped =
        mmap(NULL, length + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED)
        return (struct block){0};
    const size_t before = round_up((uintptr_t)mapped, HUGE_PAGE) - (uintptr_t)mapped;
    unmap((struct block){mapped, before});
    unmap((struct block){mapped + before + length, HUGE_PAGE - before});
    madvise(mapped + before, length, MADV_HUGEPAGE); /* Small pages work too, more slowly. */
    return (struct block){mapped + before, length};
}

static uint8_t *take_spare(size_t length)
{
    for (size_t i = pool.spare_count; i-- > 0;) {
        const struct block spare = pool.spares[i];
        if (spare.length == length) {
            pool.spares[i] = pool.spares[--pool.spare_count];
            pool.spare_bytes -= length;
            return spare.bytes;
        }
    }
    return NULL;
}

static uint8_t *cut_from_slab(size_t length)
{
    if (pool.slab.length < length) {
        unmap(pool.slab);
        pool.slab = map_huge(length > SLAB ? length : SLAB);
    }
    uint8_t *bytes = pool.slab.bytes;
    if (bytes)
        pool.slab = (struct block){bytes + length, pool.slab.length - length};
    return bytes;
}

static struct block allocate(size_t least)
{
    if (least <= LARGE - ALIGNMENT) {
        const size_t length = least ? round_up(least, ALIGNMENT) : ALIGNMENT;
        return (struct block){aligned_alloc(ALIGNMENT, length), length};
    }
    /* Lengths go in steps of about an eighth, so that one batch's buffers fit the next. */
    size_t step = (size_t)sysconf(_SC_PAGESIZE);
    while (step < least / 16)
        step *= 2;
    const size_t length = round_up(least, step);
    lock();
    uint8_t *bytes = take_spare(length);
    if (!bytes)
        bytes = cut_from_slab(length);
    unlock();
    return (struct block){bytes, length};
}

static void deallocate(struct block block)
{
    if (block.length < LARGE) {
        free(block.bytes);
        return;
    }
    lock();
    const bool keeps = pool.reads > 0 && pool.spare_count < SPARE_COUNT_MAX &&
                       pool.spare_bytes + block.length <= SPARE_BYTES_MAX;
    if (keeps) {
        pool.spares[pool.spare_count++] = block;
        pool.spare_bytes += block.length;
    }
    unlock();
    if (!keeps)
        unmap(block);
}

bool lgn_py_buffer_grow(struct lgn_py_buffer *buffer, size_t more)
{
    if (more > SIZE_MAX / 4)
        return false;
    const size_t expected = buffer->previous ? buffer->previous->used : 0;
    size_t wanted = buffer->bytes ? buffer->capacity + buffer->capacity / 2 : expected;
    if (wanted < buffer->used + more)
        wanted = buffer->used + more;
    const struct block block = allocate(wanted);
    if (!block.bytes)
        return false;
    if (buffer->bytes)
        memcpy(block.bytes, buffer->bytes, buffer->used);
    deallocate((struct block){buffer->bytes, buffer->capacity});
    buffer->bytes = block.bytes;
    buffer->capacity = block.length;
    return true;
}

struct lgn_py_frozen *lgn_py_buffer_freeze(struct lgn_py_buffer *buffer)
{
    struct lgn_py_frozen *frozen = buffer->previous;
    if (!frozen || frozen->used < buffer->used ||
        memcmp(frozen->bytes, buffer->bytes, buffer->used) != 0) {
        frozen = malloc(sizeof *frozen);
        if (!frozen)
            return NULL;
        *frozen = (struct lgn_py_frozen){buffer->bytes, buffer->used, buffer->capacity, 1};
        lgn_py_frozen_release(buffer->previous);
        *buffer = (struct lgn_py_buffer){.previous = frozen};
    }
    buffer->used = 0;
    atomic_fetch_add(&frozen->references, 1);
    return frozen;
}

void lgn_py_frozen_release(struct lgn_py_frozen *frozen)
{
    if (!frozen || atomic_fetch_sub(&frozen->references, 1) > 1)
        return;
    deallocate((struct block){frozen->bytes, frozen->capacity});
    free(frozen);
}

void lgn_py_buffer_free(struct lgn_py_buffer *buffer)
{
    lgn_py_frozen_release(buffer->previous);
    deallocate((struct block){buffer->bytes, buffer->capacity});
    *buffer = (struct lgn_py_buffer){0};
}

void lgn_py_buffers_begin_read(void)
{
    lock();
    pool.reads++;
    unlock();
}

void lgn_py_buffers_end_read(void)
{
    lock();
    if (--pool.reads == 0) {
        while (pool.spare_count > 0)
            unmap(pool.spares[--pool.spare_count]);
        unmap(pool.slab);
        pool.slab = (struct block){0};
        pool.spare_bytes = 0;
    }
    unlock();
}
