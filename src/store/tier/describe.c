#include "store/tier/describe.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/random.h"
#include "store/catalog/walk.h"
#include "store/change/rewrite.h"
#include "store/clock/history_file.h"
#include "store/clock/hold.h"
#include "store/format/damage.h"
#include "store/gaps/log.h"

struct description {
    struct lgn_memory_disk *files;
    struct lgn_disk *disk;
    struct lgn_tier_table table;
    struct lgn_catalog catalog;
    struct lgn_gap_records endings;
    const char *directory; /* That is being copied. */
    uint64_t digest;
};

static void add_to_digest(struct description *description, const void *bytes, size_t length)
{
    description->digest =
        lgn_random_next(&(struct lgn_random){description->digest ^ lgn_crc32c(bytes, length)});
}

/* ---- The catalog ---- */

/* When its last message before `end` came. */
static int date_end(struct lgn_disk *disk, const struct lgn_catalog_entry *entry, int64_t end,
                    int64_t *epoch_ms)
{
    struct lgn_index index;
    struct lgn_block block;
    int64_t slot = 0;
    int rc = lgn_index_open(&index, disk, entry, 0);
    if (rc >= 0 && (rc = lgn_index_seek(&index, end - 1, &slot)) >= 0 &&
        (rc = lgn_index_get(&index, slot, &block)) > 0)
        *epoch_ms = lgn_max(*epoch_ms, block.time.time_ns / LGN_MS);
    lgn_index_close(&index);
    return rc;
}

/* The bucket goes on having what it had of a segment that has been extended. Returns the new end.
 */
static int64_t take_extended(struct lgn_tier_table *table, const struct lgn_catalog_entry *entry,
                             int64_t end)
{
    const int64_t limit = lgn_segment_base(entry, end) + entry->segment_length;
    const struct lgn_extent *found = lgn_extents_find_extended(
        &table->set_aside, entry->id, end,
        lgn_entry_is_active(entry) ? limit : lgn_min(limit, entry->stop_position));
    if (!found)
        return end;
    struct lgn_extent extent = *found;
    end = extent.from + extent.extended_at;
    extent.extended_at = 0;
    int rc = lgn_extents_cut_extended(&table->set_aside, entry->id, end - 1, end, NULL);
    if (rc == 0)
        rc = lgn_extents_add(&table->uploaded, &extent);
    return rc < 0 ? rc : end;
}

static int end_with_objects(struct description *description, struct lgn_catalog_entry *entry)
{
    int64_t end = entry->start_position, epoch_ms = entry->start_timestamp;
    LGN_EXTENTS_EACH (extent, &description->table.uploaded, entry->id)
        end = lgn_max(end, extent->to);
    if ((end = take_extended(&description->table, entry, end)) < 0)
        return (int)end;
    if (!lgn_entry_is_active(entry) && end >= entry->stop_position)
        return 0;
    const int rc =
        end > entry->start_position ? date_end(description->disk, entry, end, &epoch_ms) : 0;
    lgn_gap_records_add(&description->endings,
                        &(struct lgn_gap_event){.kind = LGN_EVENT_ENDED,
                                                .ending = LGN_ENDED_NOT_COPIED,
                                                .epoch_ms = epoch_ms,
                                                .recording_id = entry->id,
                                                .position = end,
                                                .other = lgn_max(end, entry->stop_position)});
    entry->stop_position = end;
    entry->stop_timestamp = epoch_ms;
    return rc;
}

static int take_slot(void *context, const struct lgn_catalog_slot *found, bool is_live)
{
    struct description *description = context;
    struct lgn_catalog_slot *slot = lgn_catalog_slot_copy(found);
    if (slot && !is_live)
        return lgn_catalog_put_purged(&description->catalog, slot);
    const int rc = slot ? end_with_objects(description, &slot->entry) : 0;
    if (rc < 0)
        free(slot);
    return rc < 0 ? rc : lgn_catalog_append(&description->catalog, slot);
}

static int add_catalog(struct description *description)
{
    struct lgn_catalog_walk walk = {.disk = description->disk,
                                    .depth = LGN_WALK_BESIDE_SERVER,
                                    .was_longerons = true,
                                    .visit = take_slot,
                                    .visit_context = description};
    int rc = lgn_catalog_walk(&walk);
    description->catalog.alignment = walk.cursor.header.alignment;
    description->catalog.is_compressed = true;
    description->catalog.next_id = walk.next_id;
    struct lgn_changer changer = {.config.disk = &description->files->disk,
                                  .catalog = &description->catalog,
                                  .next_id = walk.next_id};
    lgn_catalog_walk_free(&walk);
    return rc < 0 ? rc : lgn_catalog_replace(&changer);
}

/* ---- The rest ---- */

/* An ending is written before its stop is, so this comes after the catalog. */
static int add_gaps(struct description *description, int64_t moment_ms)
{
    struct lgn_gap_log log = {.disk = description->disk},
                       copy = {.disk = &description->files->disk};
    struct lgn_gap_history history = {0};
    struct lgn_gap_records records = {0};
    int rc = lgn_gap_log_read(&log, &history, moment_ms);
    if (rc >= 0) {
        for (size_t i = 0; i < history.count; i++) /* That is news only to this archive's pair. */
            history.recordings[i].replicated = history.recordings[i].noted_replicated = 0;
        lgn_gap_history_each_outage(&history, lgn_gap_records_add, &records);
        add_to_digest(description, records.items, records.count * LGN_GAP_RECORD);
        lgn_gap_records_free(&records);
        lgn_gap_history_each(&history, lgn_gap_records_add, &records);
        lgn_gap_records_move(&description->endings, &records);
        lgn_gap_history_each_stop(&history, moment_ms, description->catalog.next_id,
                                  lgn_gap_records_add, &records);
        rc = lgn_gap_log_replace(&copy, &records);
    }
    lgn_gap_log_close(&copy);
    lgn_gap_log_close(&log);
    lgn_gap_records_free(&records);
    lgn_gap_history_free(&history);
    return rc;
}

static int copy_file(struct description *description, const char *name)
{
    uint8_t *bytes = NULL;
    const int64_t length = lgn_file_read_all(description->disk, name, &bytes);
    const int rc =
        length < 0 ? (int)length : lgn_memory_disk_put(description->files, name, bytes, length);
    free(bytes);
    return rc == -ENOENT ? 0 : rc;
}

static int copy_listed(void *context, const char *name)
{
    struct description *description = context;
    return *name == '.' || strstr(name, "..")
               ? 0
               : copy_file(description, lgn_disk_name("%s/%s", description->directory, name).text);
}

static int copy_directory(struct description *description, const char *directory)
{
    description->directory = directory;
    const int rc = lgn_disk_list(description->disk, directory, copy_listed, description);
    return rc == -ENOENT ? 0 : rc;
}

static int add_clock(struct description *description)
{
    struct lgn_clock_history history;
    const int rc = lgn_clock_history_load_to_now(&history, description->disk);
    return rc < 0 ? rc : lgn_clock_history_save(&history, &description->files->disk, 1);
}

/* One copy will do, under the object's checksum. */
static int add_table(struct description *description)
{
    struct lgn_tier_table *table = &description->table;
    struct lgn_disk *disk = &description->files->disk;
    /* These lie beyond the snapshot's ends, where whoever goes on from it may record other data. */
    for (size_t i = 0; i < table->set_aside.count; i++)
        table->set_aside.items[i].extended_at = 0;
    const int rc = lgn_tier_table_save(table, disk);
    return rc < 0 ? rc : lgn_disk_remove(disk, LGN_TIER_NAME);
}

int lgn_describe(struct lgn_memory_disk *files, struct lgn_disk *disk,
                 const struct lgn_tier_table *table, int64_t moment_ms, uint64_t *digest)
{
    struct description description = {.files = files, .disk = disk};
    int rc = lgn_tier_table_copy(&description.table, table);
    if (rc >= 0 && (rc = add_catalog(&description)) >= 0 &&
        (rc = copy_file(&description, LGN_HOLD_NAME)) >= 0 &&
        (rc = copy_directory(&description, LGN_STANDING_DIRECTORY)) >= 0)
        rc = copy_directory(&description, LGN_DAMAGE_DIRECTORY);
    const struct lgn_memory_file *file = NULL;
    LGN_LIST_EACH (file, &files->files) {
        add_to_digest(&description, file->name.text, strlen(file->name.text));
        add_to_digest(&description, file->bytes, (size_t)file->length);
    }
    if (rc >= 0 && (rc = add_gaps(&description, moment_ms)) >= 0 &&
        (rc = add_clock(&description)) >= 0)
        rc = add_table(&description);
    *digest = description.digest;
    lgn_tier_table_free(&description.table);
    lgn_gap_records_free(&description.endings);
    lgn_catalog_free(&description.catalog);
    return (int)lgn_min(rc, 0);
}
