/* The counters in cnc.dat, as any process reads them. Only the driver allocates them.
 *
 * Invariant: slots in use are contiguous from 0, since searches stop at the first unused one.
 */
#pragma once

#include <assert.h>

#include "base/span.h"
#include "shm/atomic.h"
#include <longeron/longeron.h>

enum { LGN_COUNTER_KEY_MAX = 112, LGN_COUNTER_LABEL_MAX = 380, LGN_NO_COUNTER = -1 };
enum lgn_counter_state { LGN_COUNTER_RECLAIMED = -1, LGN_COUNTER_UNUSED, LGN_COUNTER_ALLOCATED };

struct lgn_counter_value {
    _Atomic int64_t value, registration_id, owner_id, reference_id;
    uint8_t unused_32[96];
};
static_assert(sizeof(struct lgn_counter_value) == 128, "counter value layout");

struct lgn_counter_meta {
    _Atomic int32_t state;
    int32_t type_id;
    int64_t reuse_epoch_ms;
    uint8_t key[LGN_COUNTER_KEY_MAX];
    _Atomic int32_t label_length;
    char label[LGN_COUNTER_LABEL_MAX];
};
static_assert(offsetof(struct lgn_counter_meta, label_length) == 128, "counter metadata layout");
static_assert(sizeof(struct lgn_counter_meta) == 512, "counter metadata layout");

struct lgn_counters {
    struct lgn_counter_meta *meta;
    struct lgn_counter_value *values;
    int32_t capacity;
};

static inline bool lgn_counters_has_slot(const struct lgn_counters *counters, int32_t id)
{
    return id >= 0 && id < counters->capacity;
}

static inline _Atomic int64_t *lgn_counters_value(const struct lgn_counters *counters, int32_t id)
{
    return &counters->values[id].value;
}

/* False for any id that is out of range or free. */
bool lgn_counters_is_allocated(const struct lgn_counters *counters, int32_t id);

/* The first allocated counter of a type from id `from` on, or LGN_NO_COUNTER. */
int32_t lgn_counters_next(const struct lgn_counters *counters, int32_t type_id, int32_t from);

/* The allocated counter of a type with this registration id, or LGN_NO_COUNTER. */
int32_t lgn_counters_find(const struct lgn_counters *counters, int32_t type_id,
                          int64_t registration_id);

/* As lgn_read_counter(), but sets no text. */
int lgn_counters_read(const struct lgn_counters *counters, int32_t id,
                      struct lgn_counter_snapshot *snapshot);

/* Appends as much as fits. Only the counter's owner may call it. */
void lgn_counters_append_label(const struct lgn_counters *counters, int32_t id, const char *text);
void lgn_counters_set_label(const struct lgn_counters *counters, int32_t id, const char *text);
