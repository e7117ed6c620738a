#include "shm/ring.h"

#include <inttypes.h>

#include "base/error.h"
#include "shm/record.h"

int lgn_ring_init(struct lgn_ring *ring, void *bytes, int64_t length)
{
    const int64_t capacity = length - (int64_t)sizeof *ring->trailer;
    if (!lgn_is_power_of_two(capacity) || capacity < LGN_CACHE_LINE)
        return lgn_fail(
            -EINVAL, "a command ring of %" PRId64 " bytes is not a power of two plus 768", length);
    *ring = (struct lgn_ring){bytes, capacity, (void *)((uint8_t *)bytes + capacity)};
    return 0;
}

static struct lgn_record *record_at(const struct lgn_ring *ring, int64_t position)
{
    return lgn_record_at(ring->records, ring->capacity, position);
}

static int32_t length_at(const struct lgn_ring *ring, int64_t position)
{
    /* Pairs with the release in commit: whoever sees the length sees the message. */
    return atomic_load_explicit(&record_at(ring, position)->length, memory_order_acquire);
}

static void commit(struct lgn_record *record, int32_t type, int64_t length)
{
    atomic_store_explicit(&record->type, type, memory_order_relaxed);
    atomic_store_explicit(&record->length, (int32_t)length, memory_order_release);
}

/* Returns where the record goes, having padded to the end of the buffer if need be, or -EAGAIN. */
static int64_t reserve(const struct lgn_ring *ring, int64_t extent)
{
    int64_t tail = lgn_acquire(&ring->trailer->tail), padding = 0;
    do {
        const int64_t to_wrap = lgn_bytes_to_wrap(ring->capacity, tail);
        padding = extent > to_wrap ? to_wrap : 0;
        /* Pairs with the release in consume: the space below head + capacity is zero. */
        if (tail + padding + extent - lgn_acquire(&ring->trailer->head) > ring->capacity)
            return -EAGAIN;
    } while (!atomic_compare_exchange_weak(&ring->trailer->tail, &tail, tail + padding + extent));

    if (padding > 0)
        commit(record_at(ring, tail), LGN_RECORD_PADDING, padding);
    return tail + padding;
}

int lgn_ring_write(const struct lgn_ring *ring, int32_t type, const void *message, size_t length)
{
    if (!lgn_record_fits(ring->capacity, length))
        return -EMSGSIZE;
    const int32_t record_length = (int32_t)(sizeof(struct lgn_record) + length);
    const int64_t position = reserve(ring, lgn_record_extent(record_length));
    if (position < 0)
        return -EAGAIN;

    /* Should this process die now, the negated length tells the driver how much to skip. */
    struct lgn_record *record = record_at(ring, position);
    atomic_store_explicit(&record->length, -record_length, memory_order_relaxed);
    lgn_store_fence();
    memcpy(record + 1, message, length);
    commit(record, type, record_length);
    return 0;
}

static void consume(const struct lgn_ring *ring, int64_t *head, int64_t extent)
{
    memset((void *)record_at(ring, *head), 0, (size_t)extent);
    *head += extent;
    lgn_release(&ring->trailer->head, *head);
}

/* Reserved bytes from `head` on that lie before the end of the buffer. */
static int64_t reserved_run(const struct lgn_ring *ring, int64_t head)
{
    const int64_t reserved = lgn_acquire(&ring->trailer->tail) - head;
    return lgn_max(0, lgn_min(reserved, lgn_bytes_to_wrap(ring->capacity, head)));
}

int lgn_ring_read(const struct lgn_ring *ring, int64_t *head, int32_t *type, void *message,
                  size_t capacity)
{
    for (;;) {
        const int32_t record_length = length_at(ring, *head);
        if (record_length <= 0)
            return -EAGAIN;

        struct lgn_record *record = record_at(ring, *head);
        const int64_t run = lgn_align_down(reserved_run(ring, *head), LGN_RECORD_ALIGNMENT);
        if (record_length < (int32_t)sizeof *record || record_length > run) {
            /* With no true length, nothing tells where the next record starts. */
            atomic_store_explicit(&record->length, 0, memory_order_relaxed);
            consume(ring, head, run);
            return -EBADMSG;
        }

        const size_t length = (size_t)record_length - sizeof *record;
        *type = atomic_load_explicit(&record->type, memory_order_relaxed);
        if (*type != LGN_RECORD_PADDING && length <= capacity)
            memcpy(message, record + 1, length);
        consume(ring, head, lgn_record_extent(record_length));
        if (*type != LGN_RECORD_PADDING)
            return length <= capacity ? (int)length : -EBADMSG;
    }
}

/* Keeps the committed records from `head` on, and returns where they end. */
static int64_t discard_uncommitted(const struct lgn_ring *ring, int64_t head)
{
    const int64_t end = head + ring->capacity;
    int64_t tail = head;
    for (int32_t length; tail < end; tail += lgn_record_extent(length)) {
        length = length_at(ring, tail);
        if (length < (int32_t)sizeof(struct lgn_record) ||
            length > lgn_min(end - tail, lgn_bytes_to_wrap(ring->capacity, tail)))
            break;
    }
    for (int64_t at = tail, run; at < end; at += run) {
        run = lgn_min(end - at, lgn_bytes_to_wrap(ring->capacity, at));
        memset((void *)record_at(ring, at), 0, (size_t)run);
    }
    return tail;
}

bool lgn_ring_restore(const struct lgn_ring *ring, int64_t head)
{
    struct lgn_ring_trailer *trailer = ring->trailer;
    const int64_t tail = lgn_acquire(&trailer->tail);
    const bool has_tail =
        tail >= head && tail - head <= ring->capacity && tail % LGN_RECORD_ALIGNMENT == 0;
    if (LGN_LIKELY(has_tail && lgn_acquire(&trailer->head) == head &&
                   lgn_acquire(&trailer->head_cache) <= head))
        return false;
    lgn_release(&trailer->head, head);
    lgn_release(&trailer->head_cache, head);
    if (!has_tail)
        lgn_release(&trailer->tail, discard_uncommitted(ring, head));
    return true;
}

/* Length of the unmarked reservation at `head`, or 0 if nothing yet shows where it ends. */
static int64_t unmarked_length(const struct lgn_ring *ring, int64_t head)
{
    const int64_t run = reserved_run(ring, head);
    int64_t length = 0;
    while (length < run && length_at(ring, head + length) == 0)
        length += LGN_RECORD_ALIGNMENT;
    if (length >= run && run < lgn_bytes_to_wrap(ring->capacity, head))
        return 0;

    /* The word that ended the scan may be the body of a record whose writer has just woken. */
    for (int64_t at = length - LGN_RECORD_ALIGNMENT; at >= 0; at -= LGN_RECORD_ALIGNMENT)
        if (length_at(ring, head + at) != 0)
            return 0;
    return length;
}

bool lgn_ring_unblock(const struct lgn_ring *ring)
{
    const int64_t head = lgn_align_down(lgn_acquire(&ring->trailer->head), LGN_RECORD_ALIGNMENT);
    const int64_t marked = length_at(ring, head);
    const int64_t length = marked == 0 ? unmarked_length(ring, head) : -marked;
    if (length <= 0)
        return false;
    commit(record_at(ring, head), LGN_RECORD_PADDING, lgn_min(length, ring->capacity));
    return true;
}
