/* How far a primary's standby is behind, in bytes and in time.
 *
 * Invariant: the time is no more than the age of the oldest frame that is not replicated.
 * Thread: the conductor.
 */
#pragma once

#include "archive/catalog/catalog.h"

/* Set the first, and zero the rest. */
struct lgn_lag {
    struct lgn_archive_catalog *catalog;
    bool is_tracking;
    struct lgn_map by_id; /* The recordings that are active, or behind. */
    struct lgn_list behind;
    int64_t bytes, ns; /* As last measured. */
};

/* The first time since a reset, it goes through the whole catalog. */
void lgn_lag_measure(struct lgn_lag *lag);

/* For the store's watcher. */
void lgn_lag_note_change(struct lgn_lag *lag, int64_t id);

/* It also frees it. */
void lgn_lag_reset(struct lgn_lag *lag);
