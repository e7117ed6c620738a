/* Blocking ways to read a recording, for tools and worker threads. They change nothing, and use
 * only the store's directory, so any thread may call them with its own copy of an entry.
 */
#pragma once

#include "store/clock/history.h"
#include "store/store.h"
#include "wire/arrival.h"

/* The stop position; for an active recording, the end of its last intact frame at this moment. */
int64_t lgn_store_find_end(const struct lgn_store *store, const struct lgn_catalog_entry *entry);

/* Gives the id of the run that wrote the byte before `position`, which is at most the recording's
 * end. While the id stays the same, so does that byte. It is 0 if no run is known: at the
 * recording's first position, in what stock recorded, or without an index. */
int lgn_store_run_at(const struct lgn_store *store, const struct lgn_catalog_entry *entry,
                     int64_t position, uint64_t *run);

/* Gets each verified data frame, with the entry's session id, and the position at which it starts.
 * Any result but 0 ends the scan. */
typedef int lgn_scan_handler(void *context, const struct lgn_frame *frame, int64_t position);

/* Reads from `*position` up to `limit`, which is at most the recording's end, and moves `*position`
 * past each frame that the handler was given. Returns 0, the handler's result, or a failure as
 * lgn_store_reader_read() does. */
int lgn_store_scan(const struct lgn_store *store, const struct lgn_catalog_entry *entry,
                   int64_t *position, int64_t limit, lgn_scan_handler *handler, void *context);

/* Gives the stretch of a recording, which reaches to `limit`, outside which nothing can have
 * arrived within `range`, by the clock as it read or as a step corrected it. It splits no message.
 * If there is none, `*from` is `limit` and `*to` the start. Fails with -ENODATA if there are no
 * times. */
int lgn_store_seek_range(const struct lgn_store *store, const struct lgn_catalog_entry *entry,
                         int64_t limit, struct lgn_time_range range, int64_t *from, int64_t *to);

/* Where the last `count` whole messages before `limit` begin; the start if there are fewer.
 * Damage does not fail it, and lies after that place only if it may have taken some of them. */
int64_t lgn_store_seek_last(const struct lgn_store *store, const struct lgn_catalog_entry *entry,
                            int64_t limit, int64_t count);

/* The first position from `position` on at which a sound frame begins, or else `limit`. */
int64_t lgn_store_seek_intact(const struct lgn_store *store, const struct lgn_catalog_entry *entry,
                              int64_t position, int64_t limit);

/* Returns an enum lgn_trimming: whether the recording once began before its present start. */
int lgn_store_is_trimmed(const struct lgn_store *store, const struct lgn_catalog_entry *entry);

/* Gives the arrivals below `limit`, one for each of the recorder's passes, from the one that covers
 * `*position`, and returns how many. `*position` becomes that of the next, or else how far times
 * are known: `limit`, but for an active recording, whose index is written just after its data. */
int lgn_store_arrivals(const struct lgn_store *store, const struct lgn_catalog_entry *entry,
                       int64_t limit, int64_t *position, struct lgn_arrival *arrivals,
                       int capacity);

/* For what a recording that reaches to `limit` holds of a range of time, whose ends are 0 for any.
 * If its files cannot be read, the bounds are the widest, and a replay will say why. */
void lgn_store_order_bounds(const struct lgn_store *store, const struct lgn_catalog_entry *entry,
                            int64_t limit, int64_t since_ms, int64_t until_ms,
                            struct lgn_order_bounds *bounds);
