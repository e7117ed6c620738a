/* What the real disk's queue needs of it, for the operations that go to the kernel directly. */
#pragma once

#include "store/disk/disk.h"

/* Whether the operation may start, and be confirmed, without a wait for the disk. */
bool lgn_real_disk_can_skip_threads(struct lgn_disk *disk, const struct lgn_disk_op *op);

/* Returns `result`, unless the operation succeeded on a pinned file that is no longer in place. */
int64_t lgn_real_disk_confirm(struct lgn_disk *disk, const struct lgn_disk_op *op, int64_t result);
