/* Makes the files of a snapshot: the archive as the bucket has it.
 *
 * Invariant: each recording ends where its objects do, and what lies beyond is on record as a gap.
 * Thread: any, blocking. It only reads the directory, beside its server.
 */
#pragma once

#include "store/disk/memory.h"
#include "store/segments/table.h"

/* `table` is to be from before the call. `digest` differs if anything but the time has changed. */
int lgn_describe(struct lgn_memory_disk *files, struct lgn_disk *disk,
                 const struct lgn_tier_table *table, int64_t moment_ms, uint64_t *digest);
