/* Which recordings have files in the directory, in eight bytes each. Blocking; any thread. */
#pragma once

#include "store/disk/file.h"

enum lgn_inventory_flags { LGN_HAS_SEGMENTS = 1, LGN_HAS_INDEX = 2 };

struct lgn_inventory {
    uint64_t *items; /* In order: an id, above its two flags. */
    size_t count, capacity;
    int64_t indexes;
};

/* Free it whatever the result. */
int lgn_inventory_make(struct lgn_inventory *inventory, struct lgn_disk *disk);
void lgn_inventory_free(struct lgn_inventory *inventory);

static inline int64_t lgn_inventory_id(const struct lgn_inventory *inventory, size_t index)
{
    return (int64_t)(inventory->items[index] >> 2);
}

static inline int lgn_inventory_flags(const struct lgn_inventory *inventory, size_t index)
{
    return (int)(inventory->items[index] & 3);
}

/* The flags of a recording; 0 if it has no files. */
int lgn_inventory_find(const struct lgn_inventory *inventory, int64_t id);

/* Notes that all that is left of a purged recording is its index. Its flags are then 0. */
void lgn_inventory_note_leftover(struct lgn_inventory *inventory, int64_t id);

/* Deletes the indexes so noted, and returns how many recordings' it could. */
int64_t lgn_inventory_delete_leftovers(const struct lgn_inventory *inventory,
                                       struct lgn_disk *disk);
