/* Syncs many files together, so that the file system can commit them as one. Blocking. */
#pragma once

#include "base/list.h"
#include "store/disk/file.h"

struct lgn_sync_set {
    struct lgn_disk *disk;
    bool disabled; /* Files are only closed. */
    struct lgn_list members;
};

/* Takes over `file`. A failure reaches `outcome` by the end of the next flush. */
void lgn_sync_set_add(struct lgn_sync_set *set, struct lgn_file *file,
                      enum lgn_sync_purpose purpose, struct lgn_outcome *outcome);

/* Leaves the set empty, and holding no memory. */
void lgn_sync_set_flush(struct lgn_sync_set *set);
