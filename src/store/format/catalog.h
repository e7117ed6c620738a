/* archive.catalog: its layout, and its valid entries in memory.
 *
 * Thread: the conductor changes it, and only while no batch of changes is running.
 */
#pragma once

#include "base/list.h"
#include "store/entry.h"

enum { LGN_CATALOG_VERSION = 0x00030100, LGN_CATALOG_ALIGNMENT = 64 };
enum lgn_entry_state { LGN_ENTRY_INVALID, LGN_ENTRY_VALID, LGN_ENTRY_DELETED };

struct lgn_catalog_header {
    int32_t version, header_length;
    int64_t next_id;
    int32_t alignment, unused[3];
};
static_assert(sizeof(struct lgn_catalog_header) == 32, "catalog header layout");

/* It comes before each entry's body. */
struct lgn_entry_header {
    int32_t length, state, checksum, unused[5];
};
static_assert(sizeof(struct lgn_entry_header) == 32, "catalog entry layout");

struct lgn_catalog_header lgn_catalog_header_of(int64_t next_id, int32_t alignment);

/* Fails with -EINVAL and a message unless the lengths and positions can be a recording's. */
int lgn_entry_check(const struct lgn_catalog_entry *entry);

/* The least room that an entry needs, header included. */
int32_t lgn_entry_size(const struct lgn_catalog_entry *entry, int32_t alignment);

void lgn_entry_encode(const struct lgn_catalog_entry *entry, enum lgn_entry_state state,
                      enum lgn_checksum checksum, uint8_t *image, int32_t size);

/* Decodes the entry that `image` starts with, whose strings then point into it. Returns its size,
 * 0 if the list ends here, or -EBADMSG. Only a valid entry's body is checked. */
int32_t lgn_entry_decode(struct lgn_catalog_entry *entry, enum lgn_entry_state *state,
                         const uint8_t *image, int64_t available, int32_t alignment);

/* The lgn_checksum that a decoded entry's stored checksum is right for, or -1. */
int lgn_entry_checksum_kind(const uint8_t *image);

/* Memory has the stop position of an unsettled recording, but the disk does not yet. */
struct lgn_unsettled {
    bool is_so;
    bool has_crashed; /* Its tail is to be set aside, and its data synced. */
    bool has_failed;  /* A sync of that data may have, in this process. */
    int64_t synced_position;
};

struct lgn_catalog_slot {
    struct lgn_catalog_entry entry;
    bool had_stale_checksum; /* When the file was read. */
    /* The rest belongs to the running batch, if there is one. */
    int64_t offset;
    int32_t size;
    struct lgn_unsettled unsettled;
    char strings[];
};

/* Returns a slot to free(), with its own copy of the strings, or NULL. */
struct lgn_catalog_slot *lgn_catalog_slot_new(const struct lgn_catalog_entry *entry, int64_t offset,
                                              int32_t size);

/* When this many purged entries are in memory, the older half is forgotten. */
enum { LGN_CATALOG_PURGED_MAX = 65536 };

struct lgn_catalog {
    struct lgn_list slots;  /* By id. */
    struct lgn_list purged; /* Likewise. They tell a reader what it has missed. */
    int64_t next_id;
    int64_t last_id; /* Of any entry, valid or not, when the file was read; or -1. */
    int32_t alignment;
};

/* Returns the offset at which the next entry goes. Fails with -EBADMSG if the file is damaged, and
 * with -EPROTONOSUPPORT if it is of another version. The message does not name the file. */
int64_t lgn_catalog_parse(struct lgn_catalog *catalog, const uint8_t *bytes, int64_t length);
void lgn_catalog_free(struct lgn_catalog *catalog);

/* The index of the first slot with an id >= `id`. */
size_t lgn_catalog_lower_bound(const struct lgn_catalog *catalog, int64_t id);
struct lgn_catalog_slot *lgn_catalog_find(const struct lgn_catalog *catalog, int64_t id);
struct lgn_catalog_slot *lgn_catalog_purged_from(const struct lgn_catalog *catalog, int64_t id);

/* Replaces the slot of the same id, or appends one with the highest, into room already reserved. */
void lgn_catalog_put(struct lgn_catalog *catalog, struct lgn_catalog_slot *slot);

/* Moves a slot to the purged ones. */
void lgn_catalog_drop(struct lgn_catalog *catalog, int64_t id);
