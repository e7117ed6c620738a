/* A hash table from 64-bit keys to non-NULL pointers, for one thread. Zero is an empty map. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct lgn_map_slot {
    int64_t key;
    void *value;
};

struct lgn_map {
    struct lgn_map_slot *slots;
    size_t count, capacity;
};

static inline int64_t lgn_map_key(int32_t high, int32_t low)
{
    return (int64_t)((uint64_t)(uint32_t)high << 32 | (uint32_t)low);
}

void *lgn_map_get(const struct lgn_map *map, int64_t key);

/* Replaces any value already there. Fails only for want of memory. */
int lgn_map_put(struct lgn_map *map, int64_t key, void *value);

/* Returns the value that was there, or NULL. */
void *lgn_map_remove(struct lgn_map *map, int64_t key);

/* Frees the table, not the values. */
void lgn_map_free(struct lgn_map *map);

/* Returns the next value from slot `*cursor` on, or NULL. */
void *lgn_map_next(const struct lgn_map *map, size_t *cursor);

/* Sets `value`, a pointer that the caller declares. The body must not change the map. */
#define LGN_MAP_EACH(value, map)                                                                   \
    for (size_t value##_cursor = 0; ((value) = lgn_map_next(map, &value##_cursor));)
