#include "store/catalog/slots.h"

#include <stdlib.h>

#include "base/assert.h"
#include "base/error.h"
#include "base/map.h"

enum { RECENT = LGN_CATALOG_PURGED_MAX / 2, STREAMS_MAX = LGN_CATALOG_PURGED_MAX / 4 };

/* Nothing reads the ids of a purged entry's last extension. With one of these for the first, the
 * second is the highest id that has been forgotten, of the entry's stream or of any. */
#define FORGOT_OF_STREAM INT64_C(0x31544F47524F464C) /* "LFORGOT1" */
#define FORGOT_OF_ANY INT64_C(0x2A544F47524F464C)    /* "LFORGOT*" */

size_t lgn_slots_lower_bound(const struct lgn_list *slots, int64_t id)
{
    size_t low = 0;
    for (size_t high = slots->count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        const struct lgn_catalog_slot *slot = slots->items[middle];
        if (slot->entry.id < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct lgn_catalog_slot *lgn_catalog_find(const struct lgn_catalog *catalog, int64_t id)
{
    struct lgn_catalog_slot *slot =
        lgn_list_at(&catalog->slots, lgn_slots_lower_bound(&catalog->slots, id));
    return slot && slot->entry.id == id ? slot : NULL;
}

struct lgn_catalog_slot *lgn_catalog_purged_from(const struct lgn_catalog *catalog, int64_t id)
{
    return lgn_list_at(&catalog->purged, lgn_slots_lower_bound(&catalog->purged, id));
}

static void free_slots(struct lgn_list *slots)
{
    for (size_t i = 0; i < slots->count; i++)
        free(slots->items[i]);
    lgn_list_free(slots);
}

void lgn_catalog_free(struct lgn_catalog *catalog)
{
    free_slots(&catalog->slots);
    free_slots(&catalog->purged);
    *catalog = (struct lgn_catalog){0};
}

void lgn_catalog_put(struct lgn_catalog *catalog, struct lgn_catalog_slot *slot)
{
    const size_t index = lgn_slots_lower_bound(&catalog->slots, slot->entry.id);
    struct lgn_catalog_slot *old = lgn_list_at(&catalog->slots, index);
    LGN_CHECK(old ? old->entry.id == slot->entry.id : index < catalog->slots.capacity);
    if (old)
        catalog->digest -= lgn_entry_digest(&old->entry);
    else
        catalog->slots.count++;
    free(old);
    catalog->slots.items[index] = slot;
    catalog->digest += lgn_entry_digest(&slot->entry);
    catalog->next_id = lgn_max(catalog->next_id, slot->entry.id + 1);
}

int lgn_catalog_append(struct lgn_catalog *catalog, struct lgn_catalog_slot *slot)
{
    if (slot && lgn_list_push(&catalog->slots, slot) >= 0)
        return 0;
    free(slot);
    return lgn_fail_no_memory();
}

static int64_t forgotten_by(const struct lgn_catalog_entry *entry)
{
    const int64_t tag = entry->control_session_id;
    return tag == FORGOT_OF_STREAM || tag == FORGOT_OF_ANY ? entry->correlation_id : -1;
}

int64_t lgn_catalog_last_forgotten(const struct lgn_catalog *catalog, int32_t stream_id)
{
    int64_t id = -1;
    const struct lgn_catalog_slot *slot = NULL;
    LGN_LIST_EACH (slot, &catalog->purged) {
        const struct lgn_catalog_entry *entry = &slot->entry;
        if (entry->id >= catalog->forgetful_below)
            break;
        if (entry->stream_id == stream_id || entry->control_session_id == FORGOT_OF_ANY)
            id = lgn_max(id, forgotten_by(entry));
    }
    return id;
}

static void forget_into(struct lgn_catalog *catalog, struct lgn_catalog_entry *kept,
                        const struct lgn_catalog_entry *entry)
{
    const bool is_empty = entry->stop_position == entry->start_position;
    const int64_t id = lgn_max(is_empty ? -1 : entry->id, forgotten_by(entry));
    if (id < 0)
        return;
    const bool is_of_any = kept->stream_id != entry->stream_id ||
                           kept->control_session_id == FORGOT_OF_ANY ||
                           entry->control_session_id == FORGOT_OF_ANY;
    kept->correlation_id = lgn_max(id, forgotten_by(kept));
    kept->control_session_id = is_of_any ? FORGOT_OF_ANY : FORGOT_OF_STREAM;
    catalog->forgetful_below = lgn_max(catalog->forgetful_below, kept->id + 1);
}

static void forget_older(struct lgn_catalog *catalog)
{
    struct lgn_list *purged = &catalog->purged;
    struct lgn_map seen = {0};
    struct lgn_catalog_slot *last_seen = NULL;
    size_t first_kept = purged->count - RECENT;
    for (size_t i = first_kept; i-- > 0;) {
        struct lgn_catalog_slot *slot = purged->items[i];
        struct lgn_catalog_slot *heir = lgn_map_get(&seen, slot->entry.stream_id);
        if (!heir && seen.count == STREAMS_MAX)
            heir = last_seen;
        if (heir && !slot->has_segments) {
            forget_into(catalog, &heir->entry, &slot->entry);
            catalog->dead_bytes += slot->size;
            free(slot);
            continue;
        }
        purged->items[--first_kept] = slot;
        if (!slot->has_segments && lgn_map_put(&seen, slot->entry.stream_id, slot) >= 0)
            last_seen = slot;
    }
    lgn_map_free(&seen);
    purged->count -= first_kept;
    memmove((void *)purged->items, (void *)(purged->items + first_kept),
            purged->count * sizeof *purged->items);
    catalog->purged_excess = purged->count - RECENT;
}

int lgn_catalog_put_purged(struct lgn_catalog *catalog, struct lgn_catalog_slot *slot)
{
    struct lgn_list *purged = &catalog->purged;
    if (purged->count >= LGN_CATALOG_PURGED_MAX + catalog->purged_excess)
        forget_older(catalog);
    const struct lgn_catalog_slot *last = lgn_list_at(purged, purged->count - 1);
    const size_t index = last && last->entry.id < slot->entry.id
                             ? purged->count
                             : lgn_slots_lower_bound(purged, slot->entry.id);
    if (lgn_list_push(purged, slot) < 0) {
        catalog->dead_bytes += slot->size;
        free(slot);
        return lgn_fail_no_memory();
    }
    memmove((void *)(purged->items + index + 1), (void *)(purged->items + index),
            (purged->count - 1 - index) * sizeof *purged->items);
    purged->items[index] = slot;
    if (forgotten_by(&slot->entry) >= 0)
        catalog->forgetful_below = lgn_max(catalog->forgetful_below, slot->entry.id + 1);
    return 0;
}

void lgn_catalog_bury(struct lgn_catalog *catalog, struct lgn_catalog_slot *slot)
{
    struct lgn_catalog_slot *live = lgn_catalog_find(catalog, slot->entry.id);
    if (live) {
        catalog->digest -= lgn_entry_digest(&live->entry);
        lgn_list_remove_at(&catalog->slots, lgn_slots_lower_bound(&catalog->slots, live->entry.id));
        free(live);
    }
    catalog->next_id = lgn_max(catalog->next_id, slot->entry.id + 1);
    (void)lgn_catalog_put_purged(catalog, slot);
}

void lgn_catalog_insert(struct lgn_catalog *catalog, struct lgn_catalog_slot *slot)
{
    struct lgn_list *slots = &catalog->slots;
    const int64_t id = slot->entry.id;
    struct lgn_catalog_slot *purged = lgn_catalog_purged_from(catalog, id);
    if (purged && purged->entry.id == id) {
        lgn_list_remove(&catalog->purged, purged);
        free(purged);
    }
    const size_t index = lgn_slots_lower_bound(slots, id);
    LGN_CHECK(slots->count < slots->capacity);
    memmove((void *)(slots->items + index + 1), (void *)(slots->items + index),
            (slots->count++ - index) * sizeof *slots->items);
    slots->items[index] = slot;
    catalog->digest += lgn_entry_digest(&slot->entry);
}

void lgn_catalog_rewind(struct lgn_catalog *catalog, int64_t next_id)
{
    const size_t kept = lgn_slots_lower_bound(&catalog->purged, next_id);
    while (catalog->purged.count > kept)
        free(catalog->purged.items[--catalog->purged.count]);
    catalog->next_id = next_id;
}

static int ascending(const void *left, const void *right)
{
    const int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

void lgn_catalog_drop(struct lgn_catalog *catalog, int64_t *ids, size_t count)
{
    struct lgn_list *slots = &catalog->slots;
    int64_t *indexes = ids;
    for (size_t i = 0; i < count; i++)
        indexes[i] = (int64_t)lgn_slots_lower_bound(slots, ids[i]);
    qsort(indexes, count, sizeof *indexes, ascending);
    for (size_t i = 0; i < count; i++) {
        const size_t index = (size_t)indexes[i];
        const size_t next = i + 1 < count ? (size_t)indexes[i + 1] : slots->count;
        struct lgn_catalog_slot *slot = slots->items[index];
        catalog->digest -= lgn_entry_digest(&slot->entry);
        (void)lgn_catalog_put_purged(catalog, slot);
        memmove((void *)(slots->items + index - i), (void *)(slots->items + index + 1),
                (next - index - 1) * sizeof *slots->items);
    }
    slots->count -= count;
}
