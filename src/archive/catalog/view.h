/* A recording as one client sees it.
 *
 * Invariant: to a client that has asked for only what is replicated, a recording reaches no
 * further than that, and is active until all of it is. So it waits for the rest, as for any that
 * grows.
 * Thread: the conductor.
 */
#pragma once

#include "archive/catalog/catalog.h"
#include "store/copying.h"

static inline int64_t lgn_seen_reach(const struct lgn_archive_catalog *catalog,
                                     const struct lgn_catalog_entry *entry, bool replicated_only)
{
    const int64_t reach = lgn_recording_reach(catalog, entry);
    return replicated_only ? lgn_min(reach, lgn_store_replicated(catalog->store, entry)) : reach;
}

/* Its stop position, or -1. */
static inline int64_t lgn_seen_stop(const struct lgn_store *store,
                                    const struct lgn_catalog_entry *entry, bool replicated_only)
{
    return replicated_only && lgn_store_replicated(store, entry) < entry->stop_position
               ? -1
               : entry->stop_position;
}
