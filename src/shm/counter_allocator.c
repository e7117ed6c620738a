#include "shm/counter_allocator.h"

#include <stdlib.h>

#include "base/error.h"

int lgn_counter_allocator_init(struct lgn_counter_allocator *allocator,
                               const struct lgn_counters *counters, int64_t rest_ns)
{
    *allocator = (struct lgn_counter_allocator){.counters = *counters, .rest_ns = rest_ns};
    allocator->resting = calloc((size_t)counters->capacity, sizeof *allocator->resting);
    return allocator->resting ? 0 : lgn_fail_no_memory();
}

void lgn_counter_allocator_free(struct lgn_counter_allocator *allocator)
{
    free(allocator->resting);
    allocator->resting = NULL;
}

/* Rested slots come first, which keeps everybody's searches short. */
static int32_t take_slot(struct lgn_counter_allocator *allocator, int64_t now_ns)
{
    const struct lgn_resting_counter *oldest = &allocator->resting[allocator->resting_first];
    if (allocator->resting_count > 0 && now_ns >= oldest->until_ns) {
        allocator->resting_first = (allocator->resting_first + 1) % allocator->counters.capacity;
        allocator->resting_count--;
        return oldest->id;
    }
    return allocator->used < allocator->counters.capacity ? allocator->used++ : LGN_NO_COUNTER;
}

/* Returns the bytes copied. */
static size_t fill(void *field, size_t size, struct lgn_span content)
{
    const size_t length = content.length < size ? content.length : size;
    if (length > 0)
        memcpy(field, content.bytes, length);
    memset((char *)field + length, 0, size - length);
    return length;
}

int32_t lgn_counter_allocate(struct lgn_counter_allocator *allocator,
                             const struct lgn_counter_spec *spec, struct lgn_time now)
{
    const int32_t id = take_slot(allocator, now.ns);
    if (id == LGN_NO_COUNTER)
        return lgn_fail(-EMFILE, "all %d counters are in use; raise aeron.counters.buffer.length",
                        allocator->counters.capacity);

    struct lgn_counter_value *record = &allocator->counters.values[id];
    lgn_release(&record->value, spec->value);
    lgn_release(&record->registration_id, spec->registration_id);
    lgn_release(&record->owner_id, spec->owner_id);
    lgn_release(&record->reference_id, spec->reference_id);

    struct lgn_counter_meta *meta = &allocator->counters.meta[id];
    meta->type_id = spec->type_id;
    meta->reuse_epoch_ms = INT64_MAX;
    fill(meta->key, sizeof meta->key, spec->key);
    const size_t label_length = fill(meta->label, sizeof meta->label, spec->label);
    atomic_store_explicit(&meta->label_length, (int32_t)label_length, memory_order_relaxed);
    /* Pairs with the acquire in counters.c: an allocated counter is complete. */
    atomic_store_explicit(&meta->state, LGN_COUNTER_ALLOCATED, memory_order_release);
    return id;
}

void lgn_counter_reclaim(struct lgn_counter_allocator *allocator, int32_t id, struct lgn_time now)
{
    if (id < 0)
        return;
    /* The key stays until reuse, so a reader that has just seen the counter still reads it whole.
     */
    struct lgn_counter_meta *meta = &allocator->counters.meta[id];
    atomic_store_explicit(&meta->state, LGN_COUNTER_RECLAIMED, memory_order_release);
    meta->reuse_epoch_ms = lgn_epoch_ms(now) + allocator->rest_ns / LGN_MS;

    const int32_t last =
        (allocator->resting_first + allocator->resting_count++) % allocator->counters.capacity;
    allocator->resting[last] = (struct lgn_resting_counter){id, now.ns + allocator->rest_ns};
}
