/* Reads the catalog into memory, and keeps its file in step and in proportion. It blocks. */
#pragma once

#include "store/catalog/walk.h"
#include "store/change/changer.h"

struct lgn_catalog_file {
    struct lgn_changer *changer;
    bool was_longerons;   /* See lgn_store_note_last_server(). */
    bool is_on_real_disk; /* So its free space can be asked for. */

    bool is_behind;   /* It lacks what loading found in the other files. */
    int64_t unsealed; /* Entries in it whose checksum is not right. */
    uint32_t seal_flags;
    int batches_to_wait; /* After a compaction that could not be made. */
};

/* Reads the catalog as it will be once the intent is applied, and keeps the intent's steps as the
 * changer's unfinished ones. The caller sets the walk's depth and `is_locked`, and frees it. Fails
 * with -ENOENT if there is no catalog, or -EBADMSG. */
int lgn_catalog_file_read(struct lgn_catalog_file *file, struct lgn_catalog_walk *walk);

/* A start reads or creates the catalog, recovers, and then has the file say what it found. */
int lgn_catalog_file_load(struct lgn_catalog_file *file, const struct lgn_segment_list *segments);
int lgn_catalog_file_mend(struct lgn_catalog_file *file);

/* Renews the seal, and compacts the file if that is worth it. As a batch, but between two. */
void lgn_catalog_file_maintain(struct lgn_catalog_file *file);

/* Renews the seal for the last time. */
void lgn_catalog_file_close(struct lgn_catalog_file *file);

/* Gives the file the version that keeps stock out, or takes that away. No batch may be running. */
int lgn_catalog_file_mark(struct lgn_catalog_file *file, bool is_compressed);
