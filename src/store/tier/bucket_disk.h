/* A bucket, shown as an archive directory that can only be read: the files of its newest snapshot,
 * and an index for each recording. Its registry leads to the segments. It is a backup as of then.
 *
 * Thread: any. Every call blocks, whatever its flags.
 */
#pragma once

#include "store/disk/memory.h"
#include "store/objects/objects.h"

int lgn_bucket_disk_open(struct lgn_disk **disk, const char *url,
                         const struct lgn_objects_options *options);

/* NULL is fine. */
void lgn_bucket_disk_close(struct lgn_disk *disk);

/* All but the indexes. */
const struct lgn_memory_disk *lgn_bucket_disk_files(struct lgn_disk *disk);
