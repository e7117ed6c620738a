/* longeron/catalog-seal: what the catalog was when Longeron last had it. docs/storage.md has the
 * layout. It is a hint: one that is missing, damaged or old costs time, and finds less.
 *
 * Thread: any, blocking; only the holder of the directory's lock writes it.
 */
#pragma once

#include "store/disk/file.h"

/* Stored: the values never change. */
enum lgn_seal_flags {
    /* Each entry that has files was given a right checksum, and no stock server has run since. */
    LGN_SEAL_UNBROKEN = 1,
    /* Stock has changed a start or a channel, so an index's copy of one may be the older. */
    LGN_SEAL_HAS_OLD_COPIES = 2,
};

struct lgn_catalog_seal {
    int64_t next_id;
    uint64_t digest;
    uint32_t flags, unused;
};

/* Returns 1, or 0 with a zeroed seal if there is no intact one. */
int lgn_catalog_seal_read(struct lgn_disk *disk, struct lgn_catalog_seal *seal);
int lgn_catalog_seal_write(struct lgn_disk *disk, const struct lgn_catalog_seal *seal, bool syncs);

/* Durably takes LGN_SEAL_UNBROKEN away, if it is there. */
int lgn_catalog_seal_break(struct lgn_disk *disk);
