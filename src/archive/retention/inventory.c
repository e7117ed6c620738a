#include "archive/retention/inventory.h"

#include <inttypes.h>

#include "archive/retention/cluster.h"
#include "base/log.h"

enum { ENTRIES_PER_STEP = 512 };

static void log_exemption(struct lgn_inventory *inventory, const struct lgn_catalog_entry *entry,
                          enum lgn_cluster_part part)
{
    for (size_t i = 0; i < inventory->exempt_count; i++)
        if (inventory->exempt_streams[i] == entry->stream_id)
            return;
    if (inventory->exempt_count == LGN_COUNT_OF(inventory->exempt_streams))
        return;
    inventory->exempt_streams[inventory->exempt_count++] = entry->stream_id;
    lgn_log(LGN_LOG_INFO,
            "archive: retention exempts recording %" PRId64 " and its like on stream %" PRId32
            ", as an Aeron Cluster's %s; to apply the rules to them, name the stream in "
            "--retain-streams",
            entry->id, entry->stream_id, part == LGN_CLUSTER_LOG ? "log" : "snapshots");
}

static void find_cluster(struct lgn_inventory *inventory)
{
    if (!inventory->has_cluster && inventory->may_have_snapshots)
        inventory->next_id = 0;
    inventory->has_cluster = true;
}

static int note(struct lgn_inventory *inventory, const struct lgn_catalog_entry *entry)
{
    const enum lgn_cluster_part part = lgn_cluster_part_of(entry);
    if (part == LGN_CLUSTER_LOG)
        find_cluster(inventory);
    inventory->may_have_snapshots |= part == LGN_CLUSTER_MAYBE_SNAPSHOT;

    struct lgn_retention_terms terms;
    const enum lgn_retention_standing standing = lgn_retention_terms_of(
        inventory->rules, entry->stream_id, lgn_cluster_owns(part, inventory->has_cluster), &terms);
    if (standing == LGN_RETENTION_CLUSTERS)
        log_exemption(inventory, entry, part);
    return lgn_candidates_put(
        &inventory->candidates, entry->id, standing == LGN_RETENTION_APPLIES ? &terms : NULL,
        lgn_recording_reach(inventory->catalog, entry) - entry->start_position,
        lgn_clock_history_date(inventory->history, entry->start_timestamp));
}

void lgn_inventory_check(struct lgn_inventory *inventory, int result)
{
    if (result < 0)
        inventory->next_id = 0;
}

void lgn_inventory_clear(struct lgn_inventory *inventory)
{
    lgn_candidates_free(&inventory->candidates);
    inventory->next_id = 0;
}

static void on_changed(void *context, int64_t id)
{
    struct lgn_inventory *inventory = context;
    struct lgn_candidate *candidate = lgn_candidates_find(&inventory->candidates, id);
    const struct lgn_catalog_entry *entry = lgn_store_find(inventory->catalog->store, id);
    if (candidate && entry)
        lgn_inventory_check(inventory, note(inventory, entry));
    else if (candidate)
        lgn_candidates_remove(&inventory->candidates, candidate);
}

static int measure_active(struct lgn_inventory *inventory)
{
    const struct lgn_archive_catalog *catalog = inventory->catalog;
    const struct lgn_open_recording *open = NULL;
    int rc = 0;
    LGN_MAP_EACH (open, &catalog->open) {
        struct lgn_candidate *candidate =
            lgn_candidates_find(&inventory->candidates, open->recording_id);
        const struct lgn_catalog_entry *entry = lgn_store_find(catalog->store, open->recording_id);
        if (rc == 0 && candidate && entry && lgn_entry_is_active(entry))
            rc = lgn_candidates_update(&inventory->candidates, candidate,
                                       lgn_recording_reach(catalog, entry) - entry->start_position,
                                       candidate->written_ms);
    }
    return rc;
}

int lgn_inventory_refresh(struct lgn_inventory *inventory)
{
    const struct lgn_archive_catalog *catalog = inventory->catalog;
    int rc = 0;
    for (int i = 0; rc == 0 && i < ENTRIES_PER_STEP; i++) {
        const struct lgn_catalog_entry *entry =
            lgn_store_at_or_after(catalog->store, inventory->next_id);
        if (entry) {
            inventory->next_id = entry->id + 1;
            rc = note(inventory, entry);
        } else if (inventory->may_have_snapshots && !inventory->has_cluster &&
                   lgn_cluster_is_running(&lgn_client_cnc(catalog->archive->client)->counters)) {
            find_cluster(inventory); /* A new member gets its snapshots before any log. */
        } else if ((rc = measure_active(inventory)) == 0) {
            return 1;
        }
    }
    lgn_inventory_check(inventory, rc);
    return rc;
}

void lgn_inventory_open(struct lgn_inventory *inventory, const struct lgn_archive_catalog *catalog,
                        const struct lgn_retention_rules *rules,
                        const struct lgn_clock_history *history)
{
    *inventory = (struct lgn_inventory){.catalog = catalog, .rules = rules, .history = history};
    lgn_store_watch(catalog->store, LGN_WATCHER_RETENTION, on_changed, inventory);
    lgn_log(LGN_LOG_INFO,
            "archive: retention is on. It exempts an Aeron Cluster's log and snapshots, known by "
            "their channels whatever their streams, and logs each stream that has any");
}

void lgn_inventory_close(struct lgn_inventory *inventory)
{
    lgn_store_watch(inventory->catalog->store, LGN_WATCHER_RETENTION, NULL, NULL);
    lgn_candidates_free(&inventory->candidates);
}
