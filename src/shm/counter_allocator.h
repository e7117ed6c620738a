/* Hands out and takes back counter slots.
 *
 * Invariant: a freed slot rests before reuse, because clients store to counters by address.
 * Thread: the driver's conductor.
 */
#pragma once

#include "base/clock.h"
#include "shm/counters.h"

struct lgn_counter_spec {
    int32_t type_id;
    int64_t value, registration_id, owner_id, reference_id;
    struct lgn_span key, label; /* Cut to fit. */
};

/* A ring of freed slots, oldest first. */
struct lgn_resting_counters {
    struct lgn_resting_counter {
        int32_t id;
        int64_t until_ns;
    } * slots;
    int32_t first, count;
};

struct lgn_counter_allocator {
    struct lgn_counters counters;
    int64_t rest_ns;
    int32_t used; /* Slots ever handed out. */
    struct lgn_resting_counters released, revoked;
};

int lgn_counter_allocator_init(struct lgn_counter_allocator *allocator,
                               const struct lgn_counters *counters, int64_t rest_ns);
void lgn_counter_allocator_free(struct lgn_counter_allocator *allocator);

/* Returns the id, or -EMFILE when every slot is taken. */
int32_t lgn_counter_allocate(struct lgn_counter_allocator *allocator,
                             const struct lgn_counter_spec *spec, struct lgn_time now);

/* A client that did not give the counter up may be paused, and use the slot once more when it
 * wakes. So the most recent slots that `may_be_in_use` are the last to be reused. */
void lgn_counter_reclaim(struct lgn_counter_allocator *allocator, int32_t id, struct lgn_time now,
                         bool may_be_in_use);
