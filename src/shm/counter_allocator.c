#include "shm/counter_allocator.h"

#include <stdlib.h>

#include "base/assert.h"
#include "base/error.h"

/* Every search passes over these, so they are few. */
enum { REVOKED_KEPT = 512 };

int lgn_counter_allocator_init(struct lgn_counter_allocator *allocator,
                               const struct lgn_counters *counters, int64_t rest_ns)
{
    *allocator = (struct lgn_counter_allocator){.counters = *counters, .rest_ns = rest_ns};
    const size_t capacity = (size_t)counters->capacity;
    allocator->released.slots = calloc(capacity, sizeof *allocator->released.slots);
    allocator->revoked.slots = calloc(capacity, sizeof *allocator->revoked.slots);
    return allocator->released.slots && allocator->revoked.slots ? 0 : lgn_fail_no_memory();
}

void lgn_counter_allocator_free(struct lgn_counter_allocator *allocator)
{
    free(allocator->released.slots);
    free(allocator->revoked.slots);
    allocator->released.slots = allocator->revoked.slots = NULL;
}

static int32_t take_rested(struct lgn_resting_counters *resting, int32_t capacity, int64_t now_ns)
{
    const struct lgn_resting_counter *oldest = &resting->slots[resting->first];
    if (resting->count == 0 || now_ns < oldest->until_ns)
        return LGN_NO_COUNTER;
    resting->first = (resting->first + 1) % capacity;
    resting->count--;
    return oldest->id;
}

/* Rested slots come first, which keeps everybody's searches short. */
static int32_t take_slot(struct lgn_counter_allocator *allocator, int64_t now_ns)
{
    const int32_t capacity = allocator->counters.capacity;
    int32_t id = take_rested(&allocator->released, capacity, now_ns);
    if (id == LGN_NO_COUNTER &&
        (allocator->revoked.count > REVOKED_KEPT || allocator->used == capacity))
        id = take_rested(&allocator->revoked, capacity, now_ns);
    return id == LGN_NO_COUNTER && allocator->used < capacity ? allocator->used++ : id;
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

void lgn_counter_reclaim(struct lgn_counter_allocator *allocator, int32_t id, struct lgn_time now,
                         bool may_be_in_use)
{
    LGN_ASSERT(0 <= id && id < allocator->used);
    LGN_ASSERT(allocator->released.count + allocator->revoked.count < allocator->used);
    /* The key stays until reuse, so a reader that has just seen the counter still reads it whole.
     */
    struct lgn_counter_meta *meta = &allocator->counters.meta[id];
    meta->reuse_epoch_ms = lgn_epoch_ms(now) + allocator->rest_ns / LGN_MS;
    /* Pairs with any reader's acquire: a reclaimed counter has its reuse time. */
    atomic_store_explicit(&meta->state, LGN_COUNTER_RECLAIMED, memory_order_release);

    struct lgn_resting_counters *resting =
        may_be_in_use ? &allocator->revoked : &allocator->released;
    const int32_t last = (resting->first + resting->count++) % allocator->counters.capacity;
    resting->slots[last] = (struct lgn_resting_counter){id, now.ns + allocator->rest_ns};
}
