#include "store/view.h"

#include <inttypes.h>
#include <stdlib.h>

#include "store/catalog/latest.h"
#include "store/segments/list.h"
#include "store/store_internal.h"

enum { MIGRATION_WAIT_MS = 10000 };

int lgn_store_open_view(struct lgn_store **store, const struct lgn_view_options *options)
{
    const int rc =
        lgn_store_new(store, &(struct lgn_store_config){.directory = options->directory}, 0);
    if (rc < 0)
        return rc;
    (*store)->catalog_file.was_longerons = options->was_longerons;
    (*store)->is_served = options->is_served;
    return 0;
}

int lgn_store_walk_slots(const struct lgn_store *store,
                         int (*visit)(void *context, const struct lgn_catalog_slot *slot,
                                      bool is_live),
                         void *context)
{
    struct lgn_catalog_walk walk = {.disk = store->config.disk,
                                    .depth = store->is_served ? LGN_WALK_BESIDE_SERVER
                                                              : LGN_WALK_AS_A_START,
                                    .was_longerons = store->catalog_file.was_longerons,
                                    .visit = visit,
                                    .visit_context = context};
    const int rc = lgn_catalog_walk(&walk);
    lgn_catalog_walk_free(&walk);
    return rc;
}

struct visiting {
    lgn_entry_visitor *visit, *visit_purged;
    void *context;
};

static int visit_entry(void *context, const struct lgn_catalog_slot *slot, bool is_live)
{
    const struct visiting *visiting = context;
    lgn_entry_visitor *visit = is_live ? visiting->visit : visiting->visit_purged;
    return visit ? visit(visiting->context, &slot->entry) : 0;
}

int lgn_store_walk_with_purged(const struct lgn_store *store, lgn_entry_visitor *visit,
                               lgn_entry_visitor *visit_purged, void *context)
{
    return lgn_store_walk_slots(store, visit ? visit_entry : NULL,
                                &(struct visiting){visit, visit_purged, context});
}

int lgn_store_walk(const struct lgn_store *store, lgn_entry_visitor *visit, void *context)
{
    return lgn_store_walk_with_purged(store, visit, NULL, context);
}

int64_t lgn_store_visited_offset(const struct lgn_catalog_entry *entry)
{
    const struct lgn_catalog_slot *slot = LGN_CONTAINER_OF(entry, struct lgn_catalog_slot, entry);
    return slot->is_mended ? 0 : slot->offset;
}

struct search {
    struct lgn_catalog *catalog;
    int64_t id;
};

static int hold_if_wanted(void *context, const struct lgn_catalog_slot *slot, bool is_live)
{
    const struct search *search = context;
    return is_live && slot->entry.id == search->id
               ? lgn_catalog_append(search->catalog, lgn_catalog_slot_copy(slot))
               : 0;
}

int64_t lgn_store_offset_of(const struct lgn_store *store, int64_t id)
{
    const struct lgn_catalog_slot *known = lgn_catalog_find(&store->catalog, id);
    return known ? known->offset : 0;
}

static int look_up(struct lgn_store *store, int64_t id, int64_t offset)
{
    struct lgn_catalog *catalog = &store->catalog;
    struct lgn_latest latest = {.id = id, .offset = offset};
    const int rc = latest.offset > 0 ? lgn_latest_read(&latest, store->config.disk) : 0;
    lgn_catalog_free(catalog);
    if (latest.is_live && latest.is_sound)
        return lgn_catalog_append(catalog, latest.slot);
    free(latest.slot);
    return rc < 0 ? rc : lgn_store_walk_slots(store, hold_if_wanted, &(struct search){catalog, id});
}

int lgn_store_look_up_at(struct lgn_store *store, int64_t id, int64_t *offset)
{
    const int64_t known = lgn_store_offset_of(store, id);
    const int rc = look_up(store, id, known ? known : *offset);
    *offset = lgn_store_offset_of(store, id);
    return rc;
}

int lgn_store_look_up(struct lgn_store *store, int64_t id)
{
    return lgn_store_look_up_at(store, id, &(int64_t){0});
}

int lgn_store_await_migration(const struct lgn_store *store, int64_t id)
{
    struct lgn_disk *disk = store->config.disk;
    struct lgn_step_record record = {0};
    int rc = lgn_intent_find(disk, id, LGN_STEP_TAKE, &record);
    for (int waited_ms = 0; rc > 0 && store->is_served && waited_ms < MIGRATION_WAIT_MS;
         waited_ms += 10) {
        disk->pause(disk, 10 * LGN_MS);
        rc = lgn_intent_find(disk, id, LGN_STEP_TAKE, &record);
    }
    if (rc <= 0)
        return rc;
    struct lgn_segment_list segments = {0};
    rc = lgn_segment_list_make(&segments, disk);
    LGN_SEGMENTS_EACH (listed, &segments, record.donor_id)
        if (rc >= 0 && lgn_listed_count(listed, record.from_base, record.to_base) > 0)
            rc = lgn_fail(-EBUSY,
                          "the migration of recording %" PRId64 " into %" PRId64 " is unfinished; "
                          "read it once a server on the directory has finished that",
                          record.donor_id, id);
    lgn_segment_list_free(&segments);
    return (int)lgn_min(rc, 0);
}

int64_t lgn_store_look_at_newest(struct lgn_store *store, size_t count)
{
    struct lgn_list *slots = &store->catalog.slots;
    struct lgn_catalog_cursor cursor = {.disk = store->config.disk};
    struct lgn_stored_entry stored;
    int64_t total = 0;
    lgn_catalog_free(&store->catalog);
    int rc = lgn_catalog_cursor_open(&cursor);
    while (rc >= 0 && (rc = lgn_catalog_cursor_next(&cursor, &stored)) > 0) {
        if (stored.state != LGN_ENTRY_VALID)
            continue;
        total++;
        rc = lgn_catalog_append(&store->catalog,
                                lgn_catalog_slot_new(&stored.entry, stored.offset, stored.size));
        if (slots->count > count) {
            free(slots->items[0]);
            lgn_list_remove_at(slots, 0);
        }
    }
    lgn_catalog_cursor_close(&cursor);
    return rc < 0 ? rc : total;
}
