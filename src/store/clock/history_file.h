/* longeron/clock, which keeps the clock's history. docs/storage.md has the layout. Blocking. */
#pragma once

#include "store/clock/history.h"
#include "store/disk/file.h"

/* The host's clocks, now. */
struct lgn_clock_reading lgn_clock_read(const struct lgn_disk *disk);

/* Returns the number of the last save, or 0 with an empty history if there has been none. Fails
 * with -EBADMSG, and an empty history too, if the file holds nothing intact. */
int64_t lgn_clock_history_load(struct lgn_clock_history *history, struct lgn_disk *disk);

/* For a program that keeps none: what has been saved, if it is intact, and a reading of now. */
int lgn_clock_history_load_to_now(struct lgn_clock_history *history, struct lgn_disk *disk);

/* `number` is one more than the last save's, which stays intact whatever happens to this one. */
int lgn_clock_history_save(const struct lgn_clock_history *history, struct lgn_disk *disk,
                           int64_t number);
