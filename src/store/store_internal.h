/* What the parts of the store share of it. */
#pragma once

#include "store/catalog/walk.h"
#include "store/change/batch.h"

/* What the catalog's file and its seal need, beyond the changes themselves. */
struct lgn_catalog_upkeep {
    bool is_due;      /* A batch has changed the catalog. */
    bool is_behind;   /* The file lacks what loading found in the other files. */
    int64_t unsealed; /* Entries in the file whose checksum is not right. */
    uint32_t seal_flags;
    int batches_to_wait; /* After a compaction that could not be made. */
};

struct lgn_store {
    struct lgn_store_config config; /* With every default filled in, and a disk. */
    struct lgn_disk *own_disk;
    struct lgn_catalog catalog;
    struct lgn_changer changer;
    struct lgn_catalog_upkeep upkeep;
    bool was_longerons, is_served; /* See lgn_store_note_last_server(), and store/view.h. */

    struct lgn_disk_queue *queue; /* Once it is loaded, unless it is read-only. */
    struct lgn_disk_op batch;
    bool is_running;
    struct lgn_change_request *running, *waiting, **waiting_end;

    void (*watcher)(void *context, int64_t id);
    void *watcher_context;
};

/* Makes a store on `config`'s disk or directory, with lgn_real_disk_flags, and reads nothing. */
int lgn_store_new(struct lgn_store **store, const struct lgn_store_config *config, int flags);

int lgn_store_lock(struct lgn_store *store);

/* Reads the catalog as it will be once the intent is applied, and keeps the intent's steps as the
 * changer's unfinished ones. Fails with -ENOENT if there is no catalog, or -EBADMSG. */
int lgn_store_read_catalog(struct lgn_store *store);

/* As that, by a walk whose depth and `is_locked` the caller sets. The caller frees it. */
int lgn_store_read_catalog_by(struct lgn_store *store, struct lgn_catalog_walk *walk);

/* A start reads or creates the catalog, recovers, and then has the file say what it found. */
int lgn_store_load_catalog(struct lgn_store *store, const struct lgn_segment_list *segments);
int lgn_store_mend_catalog(struct lgn_store *store);

/* Compacts the file if that is worth it, and renews the seal. As a batch, but between two. */
void lgn_store_keep_up_catalog(struct lgn_store *store);

/* Replaces the file with what memory has. It first finishes what the intent holds. A crash leaves
 * the old file or the new. As a batch. */
int lgn_store_rewrite_catalog(struct lgn_store *store);

/* Frees the catalog and the unfinished steps. */
void lgn_store_close_catalog(struct lgn_store *store);

/* Blocks until the store is idle. */
void lgn_store_drain(struct lgn_store *store);
