#include "shm/counters.h"

#include <errno.h>

static int32_t state_of(const struct lgn_counters *counters, int32_t id)
{
    if (!lgn_counters_has_slot(counters, id))
        return LGN_COUNTER_UNUSED;
    /* Pairs with the release in lgn_counter_allocate: an allocated counter is complete. */
    return atomic_load_explicit(&counters->meta[id].state, memory_order_acquire);
}

static size_t label_length(const struct lgn_counter_meta *meta)
{
    /* Pairs with the release in lgn_counters_append_label. */
    const int32_t length = atomic_load_explicit(&meta->label_length, memory_order_acquire);
    return (size_t)lgn_max(0, lgn_min(length, LGN_COUNTER_LABEL_MAX));
}

bool lgn_counters_is_allocated(const struct lgn_counters *counters, int32_t id)
{
    return state_of(counters, id) == LGN_COUNTER_ALLOCATED;
}

int32_t lgn_counters_next(const struct lgn_counters *counters, int32_t type_id, int32_t from)
{
    for (int32_t id = from;; id++) {
        const int32_t state = state_of(counters, id);
        if (state == LGN_COUNTER_UNUSED)
            return LGN_NO_COUNTER;
        if (state == LGN_COUNTER_ALLOCATED && counters->meta[id].type_id == type_id)
            return id;
    }
}

int32_t lgn_counters_find(const struct lgn_counters *counters, int32_t type_id,
                          int64_t registration_id)
{
    int32_t id = lgn_counters_next(counters, type_id, 0);
    while (id != LGN_NO_COUNTER &&
           lgn_acquire(&counters->values[id].registration_id) != registration_id)
        id = lgn_counters_next(counters, type_id, id + 1);
    return id;
}

int lgn_counters_read(const struct lgn_counters *counters, int32_t id,
                      struct lgn_counter_snapshot *snapshot)
{
    const int32_t state = state_of(counters, id);
    if (state != LGN_COUNTER_ALLOCATED)
        return state == LGN_COUNTER_UNUSED ? -ERANGE : -ENOENT;

    const struct lgn_counter_meta *meta = &counters->meta[id];
    const struct lgn_counter_value *record = &counters->values[id];
    snapshot->value = lgn_acquire(&record->value);
    snapshot->registration_id = lgn_acquire(&record->registration_id);
    snapshot->owner_id = lgn_acquire(&record->owner_id);
    snapshot->reference_id = lgn_acquire(&record->reference_id);
    snapshot->type_id = meta->type_id;
    memcpy(snapshot->key, meta->key, sizeof snapshot->key);
    lgn_span_copy((struct lgn_span){meta->label, label_length(meta)}, snapshot->label,
                  sizeof snapshot->label);

    lgn_load_fence();
    return lgn_counters_is_allocated(counters, id) ? 0 : -ENOENT;
}

void lgn_counters_append_label(const struct lgn_counters *counters, int32_t id, const char *text)
{
    struct lgn_counter_meta *meta = &counters->meta[id];
    const size_t used = label_length(meta);
    const size_t added = strnlen(text, sizeof meta->label - used);
    memcpy(meta->label + used, text, added);
    atomic_store_explicit(&meta->label_length, (int32_t)(used + added), memory_order_release);
}

void lgn_counters_set_label(const struct lgn_counters *counters, int32_t id, const char *text)
{
    atomic_store(&counters->meta[id].label_length, 0);
    lgn_counters_append_label(counters, id, text);
}
