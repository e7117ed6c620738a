/* longeron/tier: the archive's object store, and which segments are there. docs/storage.md has the
 * layout.
 *
 * Invariant: two files hold it, and a save writes one after the other in place. So a crash or
 * damage leaves one intact, and a full disk does not stop a save that is only a little longer.
 * Thread: any, blocking.
 */
#pragma once

#include "store/format/names.h"
#include "store/segments/extent.h"

#define LGN_TIER_NAME LGN_OWN_DIRECTORY "/tier"

/* Zero is that of an archive with no tier. */
struct lgn_tier_table {
    uint64_t stamp;   /* Each save has another. */
    int64_t sequence; /* The bucket has no later catalog from this directory. */
    int64_t rewrites; /* Not stored. How often positions have been freed for other segments. */
    char url[LGN_OBJECT_URL_MAX];
    struct lgn_extents uploaded;
    /* What an earlier owner of the bucket had there, and this archive has not been found to have;
     * and the objects of segments that have since been extended, until those are uploaded again. */
    struct lgn_extents set_aside;
};

/* Does nothing, and returns 0, if the file has the table's stamp. Else returns 1. A failure leaves
 * the table alone. */
int lgn_tier_table_load(struct lgn_tier_table *table, struct lgn_disk *disk);

int lgn_tier_table_save(struct lgn_tier_table *table, struct lgn_disk *disk);
int lgn_tier_table_remove(struct lgn_disk *disk);

/* The copy is to be freed whatever the result. */
int lgn_tier_table_copy(struct lgn_tier_table *copy, const struct lgn_tier_table *table);
void lgn_tier_table_free(struct lgn_tier_table *table);
