/* Finds when a segment was last written, in the steady time of the clock's history.
 *
 * Invariant: where the evidence leaves a choice, it gives the later time.
 * Thread: any. It blocks.
 */
#pragma once

#include "store/clock/history.h"
#include "store/disk/disk.h"
#include "store/entry.h"

/* For the segment of `entry` that ends at `end`, or in which the recording does. It fails for
 * want of descriptors or memory, or if the segment is out of reach. Neither is a reason to go by
 * worse evidence. */
int lgn_segment_date(struct lgn_disk *disk, const struct lgn_clock_history *history,
                     const struct lgn_catalog_entry *entry, int64_t base, int64_t end,
                     int64_t *written_ms);

/* The earliest time that the index's block at `position` can bear. Without one it is
 * LGN_CLOCK_UNKNOWN, which is before every other. */
int64_t lgn_position_date_earliest(struct lgn_disk *disk, const struct lgn_clock_history *history,
                                   const struct lgn_catalog_entry *entry, int64_t position);
