/* What the walk shares with the judging of its entries. */
#pragma once

#include "store/catalog/evidence.h"
#include "store/catalog/walk.h"
#include "store/index/index.h"

struct lgn_walker {
    struct lgn_catalog_walk *walk;
    struct lgn_evidence evidence;
    struct lgn_outcome refusal;
    bool compares_all; /* Entries whose checksum holds are compared with their indexes too. */
    bool trusts_copies;
    int64_t last_id;      /* Of the last entry that was taken for its recording's. */
    int64_t highest_id;   /* Of any entry that the file has. */
    size_t next_item;     /* The first of the inventory that has not been passed. */
    int idle_corrections; /* Tried on entries that have no files. */
    uint8_t *corrected;
    uint8_t copy[LGN_INDEX_BLOCKS_OFFSET];
};

struct lgn_entry_verdict {
    struct lgn_catalog_entry entry; /* Its strings last until the next entry is judged. */
    enum { LGN_IS_LIVE, LGN_IS_HIDDEN, LGN_IS_PURGED, LGN_IS_UNUSABLE } standing;
    const char *reason; /* NULL unless there is a fault. */
    enum lgn_catalog_fault fault;
    bool is_unsealed, has_old_copy;
};

int lgn_judge_entry(struct lgn_walker *walker, const struct lgn_stored_entry *stored,
                    struct lgn_entry_verdict *verdict);

/* Returns 1 with the index's copy of an entry, in `walker->copy`; 0 if none can be read. */
int lgn_walker_read_copy(struct lgn_walker *walker, int64_t id, struct lgn_catalog_entry *copy);
