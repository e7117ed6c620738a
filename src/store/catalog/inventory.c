#include "store/catalog/inventory.h"

#include <stdlib.h>

#include "store/format/names.h"
#include "store/index/index.h"
#include "store/segments/list.h"

static int by_id(const void *left, const void *right)
{
    const uint64_t a = *(const uint64_t *)left >> 2, b = *(const uint64_t *)right >> 2;
    return (a > b) - (a < b);
}

/* Leaves one item for each id. */
static void merge(struct lgn_inventory *inventory)
{
    if (inventory->count < 2)
        return;
    qsort(inventory->items, inventory->count, sizeof *inventory->items, by_id);
    size_t last = 0;
    for (size_t i = 1; i < inventory->count; i++) {
        if (lgn_inventory_id(inventory, i) == lgn_inventory_id(inventory, last))
            inventory->items[last] |= inventory->items[i];
        else
            inventory->items[++last] = inventory->items[i];
    }
    inventory->count = last + 1;
}

static int add(struct lgn_inventory *inventory, int64_t id, int flag)
{
    if (inventory->count == inventory->capacity) {
        merge(inventory);
        const size_t capacity = 2 * inventory->count + 256;
        uint64_t *items = realloc(inventory->items, capacity * sizeof *items);
        if (!items)
            return -ENOMEM;
        inventory->items = items;
        inventory->capacity = capacity;
    }
    inventory->items[inventory->count++] = (uint64_t)id << 2 | (uint64_t)flag;
    return 0;
}

static int add_segment(void *inventory, const struct lgn_listed_segment *segment)
{
    return segment->is_leftover ? 0 : add(inventory, segment->id, LGN_HAS_SEGMENTS);
}

static int add_if_index(void *context, const char *name)
{
    struct lgn_inventory *inventory = context;
    const int64_t id = lgn_name_number(&name);
    if (id < 0 || strcmp(name, ".index") != 0)
        return 0;
    inventory->indexes++;
    return add(inventory, id, LGN_HAS_INDEX);
}

int lgn_inventory_make(struct lgn_inventory *inventory, struct lgn_disk *disk)
{
    *inventory = (struct lgn_inventory){0};
    int rc = lgn_segments_visit(disk, add_segment, inventory);
    if (rc >= 0 &&
        (rc = lgn_disk_list(disk, LGN_OWN_DIRECTORY, add_if_index, inventory)) == -ENOENT)
        rc = 0;
    merge(inventory);
    return rc;
}

void lgn_inventory_free(struct lgn_inventory *inventory)
{
    free(inventory->items);
    *inventory = (struct lgn_inventory){0};
}

static uint64_t *item_of(const struct lgn_inventory *inventory, int64_t id)
{
    const uint64_t key = (uint64_t)id << 2;
    return inventory->count ? bsearch(&key, inventory->items, inventory->count, sizeof key, by_id)
                            : NULL;
}

int lgn_inventory_find(const struct lgn_inventory *inventory, int64_t id)
{
    const uint64_t *item = item_of(inventory, id);
    return item ? (int)(*item & 3) : 0;
}

void lgn_inventory_note_leftover(struct lgn_inventory *inventory, int64_t id)
{
    uint64_t *item = item_of(inventory, id);
    if (item && !(*item & LGN_HAS_SEGMENTS))
        *item &= ~(uint64_t)LGN_HAS_INDEX;
}

int64_t lgn_inventory_delete_leftovers(const struct lgn_inventory *inventory, struct lgn_disk *disk)
{
    int64_t count = 0;
    for (size_t i = 0; i < inventory->count; i++) {
        const int64_t id = lgn_inventory_id(inventory, i);
        count += lgn_inventory_flags(inventory, i) == 0 &&
                 lgn_disk_remove(disk, lgn_index_earlier_name(id).text) >= 0 &&
                 lgn_disk_remove(disk, lgn_index_name(id).text) > 0;
    }
    return count;
}
