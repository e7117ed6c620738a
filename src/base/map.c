/* Linear probing, at most half full. Removal shifts entries back, so there are no tombstones. */
#include "base/map.h"

#include <stdlib.h>

#include "base/assert.h"
#include "base/error.h"

static size_t home_of(const struct lgn_map *map, int64_t key)
{
    const uint64_t mixed = (uint64_t)key * UINT64_C(0x9E3779B97F4A7C15);
    return mixed >> (64 - lgn_log2((int64_t)map->capacity));
}

/* The slot that holds the key, or the empty one where it would go. */
static struct lgn_map_slot *slot_of(const struct lgn_map *map, int64_t key)
{
    size_t index = home_of(map, key);
    while (map->slots[index].value && map->slots[index].key != key)
        index = (index + 1) & (map->capacity - 1);
    return &map->slots[index];
}

static int grow(struct lgn_map *map)
{
    struct lgn_map grown = {.count = map->count, .capacity = map->capacity ? 2 * map->capacity : 8};
    grown.slots = calloc(grown.capacity, sizeof *grown.slots);
    if (!grown.slots)
        return lgn_fail_no_memory();
    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].value)
            *slot_of(&grown, map->slots[i].key) = map->slots[i];
    free(map->slots);
    *map = grown;
    return 0;
}

void *lgn_map_get(const struct lgn_map *map, int64_t key)
{
    return map->count > 0 ? slot_of(map, key)->value : NULL;
}

int lgn_map_put(struct lgn_map *map, int64_t key, void *value)
{
    LGN_ASSERT(value);
    const bool is_new = !lgn_map_get(map, key);
    if (is_new && 2 * (map->count + 1) > map->capacity) {
        const int rc = grow(map);
        if (rc < 0)
            return rc;
    }
    *slot_of(map, key) = (struct lgn_map_slot){key, value};
    map->count += is_new;
    return 0;
}

void *lgn_map_remove(struct lgn_map *map, int64_t key)
{
    void *value = lgn_map_get(map, key);
    if (!value)
        return NULL;

    const size_t mask = map->capacity - 1;
    size_t hole = (size_t)(slot_of(map, key) - map->slots);
    for (size_t i = (hole + 1) & mask; map->slots[i].value; i = (i + 1) & mask) {
        const size_t displacement = (i - home_of(map, map->slots[i].key)) & mask;
        if (displacement >= ((i - hole) & mask)) {
            map->slots[hole] = map->slots[i];
            hole = i;
        }
    }
    map->slots[hole].value = NULL;
    map->count--;
    return value;
}

void *lgn_map_next(const struct lgn_map *map, size_t *cursor)
{
    while (*cursor < map->capacity) {
        void *value = map->slots[(*cursor)++].value;
        if (value)
            return value;
    }
    return NULL;
}

void lgn_map_free(struct lgn_map *map)
{
    free(map->slots);
    *map = (struct lgn_map){0};
}
