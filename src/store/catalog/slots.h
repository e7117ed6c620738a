/* The catalog in memory: the live entries, and a bounded number of the purged ones.
 *
 * Thread: the conductor changes it, and only while no batch of changes is running.
 */
#pragma once

#include "base/list.h"
#include "store/format/catalog.h"

/* Of this many purged entries the older half is forgotten, but for those that still have segments
 * and the last of each stream, which notes the highest id of the rest. */
enum { LGN_CATALOG_PURGED_MAX = 65536 };

struct lgn_catalog {
    struct lgn_list slots;   /* By id. */
    struct lgn_list purged;  /* Likewise. They tell a reader what it has missed. */
    size_t purged_excess;    /* How many more than half were kept when some were last forgotten. */
    int64_t forgetful_below; /* The id below which purged entries may have such a note. */
    int64_t dead_bytes;      /* In the file, of entries that neither list has. */
    uint64_t digest;
    int64_t next_id;
    int32_t alignment;
    bool is_compressed; /* Its file's version says that segments may be. */
};

void lgn_catalog_free(struct lgn_catalog *catalog);

/* The index of the first slot with an id >= `id`. */
size_t lgn_slots_lower_bound(const struct lgn_list *slots, int64_t id);
struct lgn_catalog_slot *lgn_catalog_find(const struct lgn_catalog *catalog, int64_t id);
struct lgn_catalog_slot *lgn_catalog_purged_from(const struct lgn_catalog *catalog, int64_t id);
int64_t lgn_catalog_last_forgotten(const struct lgn_catalog *catalog, int32_t stream_id);

/* Replaces the slot of the same id, or appends one with the highest, into room already reserved. */
void lgn_catalog_put(struct lgn_catalog *catalog, struct lgn_catalog_slot *slot);

/* Takes the slot, which is forgotten if there is no memory to list it. */
int lgn_catalog_put_purged(struct lgn_catalog *catalog, struct lgn_catalog_slot *slot);

/* Takes the slot, as a purged one, in place of any live one with its id. */
void lgn_catalog_bury(struct lgn_catalog *catalog, struct lgn_catalog_slot *slot);

/* Takes a live slot with any id that no live one has, into room already reserved. */
void lgn_catalog_insert(struct lgn_catalog *catalog, struct lgn_catalog_slot *slot);

/* Forgets the purged slots from this id on, and makes it the next. */
void lgn_catalog_rewind(struct lgn_catalog *catalog, int64_t next_id);

/* Moves slots to the purged ones, all in one pass over the list. It overwrites `ids`. */
void lgn_catalog_drop(struct lgn_catalog *catalog, int64_t *ids, size_t count);

/* Takes the slot, which has the highest id, or is NULL for want of memory. */
int lgn_catalog_append(struct lgn_catalog *catalog, struct lgn_catalog_slot *slot);
