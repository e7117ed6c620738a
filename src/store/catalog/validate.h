/* Decides what one stored entry stands for, by its checksum, its index's copy and its segments. */
#pragma once

#include "store/catalog/compare.h"
#include "store/catalog/cursor.h"
#include "store/catalog/inventory.h"

enum lgn_catalog_fault {
    LGN_CATALOG_DAMAGED, /* Nothing goes on until a repair. */
    LGN_CATALOG_BEHIND,  /* The other files tell for certain what is right, so a start mends it. */
    LGN_CATALOG_HIDES,   /* Stock may mean to hide these segments, so only a repair lists them. */
    LGN_CATALOG_FAULTS,
};

/* It is given the entries in order. */
struct lgn_entry_validator {
    const struct lgn_inventory *inventory;
    struct lgn_archive_files archive;
    bool compares_all; /* Entries whose checksum holds are compared with their indexes too. */
    bool trusts_copies;
    int64_t last_id;      /* Of the last entry that was taken for its recording's. */
    int64_t highest_id;   /* Of any entry that the file has. */
    int idle_corrections; /* Tried on entries that have no files. */
    uint8_t *corrected;   /* The caller frees it. */
    uint8_t copy[LGN_INDEX_BLOCKS_OFFSET];
};

struct lgn_entry_verdict {
    struct lgn_catalog_entry entry; /* Its strings last until the next entry is validated. */
    enum { LGN_IS_LIVE, LGN_IS_HIDDEN, LGN_IS_PURGED, LGN_IS_UNUSABLE } standing;
    const char *reason; /* NULL unless there is a fault. */
    enum lgn_catalog_fault fault;
    bool is_unsealed, has_old_copy;
};

int lgn_entry_validate(struct lgn_entry_validator *validator, const struct lgn_stored_entry *stored,
                       struct lgn_entry_verdict *verdict);

/* Returns 1 with the index's copy of an entry, in `validator->copy`; 0 if none can be read. */
int lgn_entry_read_copy(struct lgn_entry_validator *validator, int64_t id,
                        struct lgn_catalog_entry *copy);
