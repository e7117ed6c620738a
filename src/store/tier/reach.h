/* How far a recording has been uploaded. Thread: any of the directory's owner. */
#pragma once

#include "store/disk/disk.h"
#include "store/entry.h"

/* The position below which the bucket has all of the recording, but for segments that are damaged.
 */
int64_t lgn_tier_reach(struct lgn_disk *disk, const struct lgn_catalog_entry *entry);
