/* What the parts of the store share of it. */
#pragma once

#include "store/change/batch.h"

struct lgn_store {
    struct lgn_store_config config; /* With every default filled in, and a disk. */
    struct lgn_disk *own_disk;
    struct lgn_catalog catalog;
    struct lgn_changer changer;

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

/* As that, but gives the bytes, to free(), without judging them. Returns their length. */
int64_t lgn_store_read_catalog_bytes(struct lgn_store *store, uint8_t **bytes);

/* A start reads or creates the catalog, recovers, and then has the file say what it found. */
int lgn_store_load_catalog(struct lgn_store *store, const struct lgn_segment_list *segments);
int lgn_store_mend_catalog(struct lgn_store *store);

/* Frees the catalog and the unfinished steps. */
void lgn_store_close_catalog(struct lgn_store *store);

/* Blocks until the store is idle. */
void lgn_store_drain(struct lgn_store *store);
