/* Pages of objects, in a bounded amount of memory, and the threads that read ahead into them.
 *
 * Invariant: its lock is never held during a request, so a read that may not wait never does.
 * Thread: any.
 */
#pragma once

#include "store/segments/extent.h"

struct lgn_object_cache;

/* NULL if memory ran out. `objects` must outlast it. */
struct lgn_object_cache *lgn_object_cache_new(struct lgn_objects *objects);

/* Waits for the requests that are under way. NULL is fine. */
void lgn_object_cache_free(struct lgn_object_cache *cache);

/* From the object of the extent's segment at `base`. The count is short only at its end. Unless it
 * may wait, it fails with -EAGAIN where a page is not at hand. */
int64_t lgn_object_cache_read(struct lgn_object_cache *cache, const struct lgn_extent *extent,
                              int64_t base, void *bytes, int64_t length, int64_t offset,
                              bool may_wait);

/* Asks for up to `pages` pages after the one at `offset`, in an object of `object_length` bytes. It
 * goes on into the extent's next segments, as if they were as long. */
void lgn_object_cache_read_ahead(struct lgn_object_cache *cache, const struct lgn_extent *extent,
                                 int64_t base, int64_t object_length, int64_t offset, int pages);

/* Drops an object's pages, so that a read shows what the store has now. */
void lgn_object_cache_forget(struct lgn_object_cache *cache, const struct lgn_extent *extent,
                             int64_t base);

/* Frees the memory of the pages that have not been used lately. */
void lgn_object_cache_trim(struct lgn_object_cache *cache);
