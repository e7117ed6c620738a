#include "shm/broadcast.h"

#include <inttypes.h>

#include "base/error.h"
#include "shm/record.h"

int lgn_broadcast_init(struct lgn_broadcast *broadcast, void *bytes, int64_t length)
{
    const int64_t capacity = length - (int64_t)sizeof *broadcast->trailer;
    if (!lgn_is_power_of_two(capacity) || capacity < LGN_CACHE_LINE)
        return lgn_fail(-EINVAL,
                        "a broadcast buffer of %" PRId64 " bytes is not a power of two plus 128",
                        length);
    *broadcast = (struct lgn_broadcast){bytes, capacity, (void *)((uint8_t *)bytes + capacity)};
    return 0;
}

static struct lgn_record *put_header(const struct lgn_broadcast *broadcast, int64_t position,
                                     int32_t type, int64_t length)
{
    struct lgn_record *record = lgn_record_at(broadcast->records, broadcast->capacity, position);
    atomic_store_explicit(&record->length, (int32_t)length, memory_order_relaxed);
    atomic_store_explicit(&record->type, type, memory_order_relaxed);
    return record;
}

int lgn_broadcast_write(const struct lgn_broadcast *broadcast, int32_t type, const void *message,
                        size_t length)
{
    if (!lgn_record_fits(broadcast->capacity, length))
        return -EMSGSIZE;
    struct lgn_broadcast_trailer *trailer = broadcast->trailer;
    const int64_t record_length = (int64_t)(sizeof(struct lgn_record) + length);
    const int64_t extent = lgn_record_extent(record_length);
    const int64_t tail = lgn_align_down(lgn_acquire(&trailer->tail), LGN_RECORD_ALIGNMENT);
    const int64_t to_wrap = lgn_bytes_to_wrap(broadcast->capacity, tail);
    const int64_t start = extent > to_wrap ? tail + to_wrap : tail;

    /* Pairs with the fence in is_intact: whoever sees overwritten bytes sees this intent. */
    lgn_release(&trailer->tail_intent, start + extent);
    lgn_store_fence();
    if (start > tail)
        put_header(broadcast, tail, LGN_RECORD_PADDING, to_wrap);
    memcpy(put_header(broadcast, start, type, record_length) + 1, message, length);
    lgn_release(&trailer->latest, start);
    lgn_release(&trailer->tail, start + extent);
    return 0;
}

static bool is_intact(const struct lgn_broadcast *broadcast, int64_t position)
{
    lgn_load_fence();
    return lgn_acquire(&broadcast->trailer->tail_intent) - position < broadcast->capacity;
}

int lgn_broadcast_read(const struct lgn_broadcast *broadcast, int64_t *cursor, int32_t *type,
                       void *message, size_t capacity)
{
    while (lgn_acquire(&broadcast->trailer->tail) > *cursor) {
        const struct lgn_record *record =
            lgn_record_at(broadcast->records, broadcast->capacity, *cursor);
        const int32_t record_length = atomic_load_explicit(&record->length, memory_order_relaxed);
        if (record_length < (int32_t)sizeof *record ||
            record_length > lgn_bytes_to_wrap(broadcast->capacity, *cursor))
            return -EOVERFLOW;

        const size_t length = (size_t)record_length - sizeof *record;
        *type = atomic_load_explicit(&record->type, memory_order_relaxed);
        if (*type != LGN_RECORD_PADDING && length <= capacity)
            memcpy(message, record + 1, length);
        if (!is_intact(broadcast, *cursor))
            return -EOVERFLOW;

        *cursor += lgn_record_extent(record_length);
        if (*type != LGN_RECORD_PADDING)
            return length <= capacity ? (int)length : -EMSGSIZE;
    }
    return -EAGAIN;
}
