#include "archive/standby/lag.h"

#include <stdlib.h>

#include "store/copying.h"

struct behind {
    int64_t id;
    int64_t reach, seen_ns; /* How far it had got, and when; until that much is replicated. */
};

void lgn_lag_note_change(struct lgn_lag *lag, int64_t id)
{
    if (!lag->is_tracking || lgn_map_get(&lag->by_id, id))
        return;
    struct behind *behind = lgn_list_push_new(&lag->behind, sizeof *behind);
    lag->is_tracking = behind && lgn_map_put(&lag->by_id, id, behind) == 0;
    if (behind)
        behind->id = id;
}

static void track_all(struct lgn_lag *lag)
{
    const struct lgn_store *store = lag->catalog->store;
    lgn_lag_reset(lag);
    lag->is_tracking = true;
    const struct lgn_catalog_entry *entry = NULL;
    for (int64_t i = 0; (entry = lgn_store_at(store, i)); i++)
        if (lgn_store_replicated(store, entry) != entry->stop_position)
            lgn_lag_note_change(lag, entry->id);
}

/* Returns false once it needs no more looking at. */
static bool add_up(struct lgn_lag *lag, struct behind *behind)
{
    const struct lgn_archive_catalog *catalog = lag->catalog;
    const struct lgn_catalog_entry *entry = lgn_store_find(catalog->store, behind->id);
    if (!entry)
        return false;
    /* What a failed sync has left in doubt here is never confirmed, however well it is copied. */
    const int64_t reach = lgn_entry_is_active(entry) ? lgn_recording_reach(catalog, entry)
                                                     : lgn_durable_stop_position(catalog, entry);
    const int64_t now_ns = catalog->archive->now.ns;
    const int64_t replicated = lgn_store_replicated(catalog->store, entry);
    if (replicated >= behind->reach || reach < behind->reach)
        *behind = (struct behind){behind->id, reach, now_ns};
    lag->bytes += lgn_max(reach - replicated, 0);
    lag->ns = lgn_max(lag->ns, now_ns - behind->seen_ns);
    return replicated != entry->stop_position;
}

void lgn_lag_measure(struct lgn_lag *lag)
{
    if (!lag->is_tracking)
        track_all(lag);
    lag->bytes = lag->ns = 0;
    size_t kept = 0;
    for (size_t i = 0; i < lag->behind.count; i++) {
        struct behind *behind = lag->behind.items[i];
        if (add_up(lag, behind)) {
            lag->behind.items[kept++] = behind;
        } else {
            lgn_map_remove(&lag->by_id, behind->id);
            free(behind);
        }
    }
    lag->behind.count = kept;
}

void lgn_lag_reset(struct lgn_lag *lag)
{
    lgn_map_free(&lag->by_id);
    lgn_list_free_all(&lag->behind);
    *lag = (struct lgn_lag){.catalog = lag->catalog};
}
