/* Goes through the recordings of a directory in order of id. Each is as the catalog has it, checked
 * against its checksum, its index's copy and its segments, or else the best that those give. The
 * server, verify and every reader of a directory come this way, so they agree.
 *
 * Thread: any, blocking. It changes nothing, and a server may be at work in the directory.
 */
#pragma once

#include "store/catalog/seal.h"
#include "store/catalog/validate.h"

enum lgn_walk_depth {
    LGN_WALK_AS_A_START,    /* It reads each index, unless they are many and the seal fits. */
    LGN_WALK_BESIDE_SERVER, /* That has read them, so it reads only those of suspect entries. */
    LGN_WALK_AS_A_REPAIR,   /* It reads each index, and what the catalog hides counts as live. */
};

struct lgn_catalog_walk {
    struct lgn_disk *disk;
    enum lgn_walk_depth depth;
    bool was_longerons; /* The last server here was not stock. */
    bool is_locked;     /* So nothing changes meanwhile. */
    /* The slot has no strings of its own and lasts for the call. Its offset is 0 unless it is in
     * the file. A failure ends the walk. Both are optional. */
    int (*visit)(void *context, const struct lgn_catalog_slot *slot, bool is_live);
    void (*found)(void *context, enum lgn_catalog_fault fault, int64_t id, const char *reason);
    void *visit_context, *found_context;

    /* What it leaves. */
    struct lgn_catalog_cursor cursor;
    struct lgn_inventory inventory;
    int64_t next_id;
    int64_t faults[LGN_CATALOG_FAULTS];
    int64_t unsealed; /* Entries with files whose checksum another program left stale or unset. */
    bool has_old_copies;
};

/* But for a repair's, it fails with -EBADMSG at damage, and -ENOENT if there is no catalog. */
int lgn_catalog_walk(struct lgn_catalog_walk *walk);
void lgn_catalog_walk_free(struct lgn_catalog_walk *walk);
