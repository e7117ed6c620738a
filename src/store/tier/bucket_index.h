/* A recording's index file, as it would be if it were put together from the recording's objects.
 * Only what is read of it is fetched.
 *
 * Thread: one at a time. It blocks.
 */
#pragma once

#include "store/segments/registry.h"

struct lgn_bucket_index;

/* `disk` has the registry, and `extents` are its table's. */
int lgn_bucket_index_open(struct lgn_bucket_index **index, struct lgn_disk *disk,
                          const struct lgn_catalog_entry *entry, const struct lgn_extents *extents);
void lgn_bucket_index_close(struct lgn_bucket_index *index);

int64_t lgn_bucket_index_length(const struct lgn_bucket_index *index);

/* The slots of an object that is damaged or missing read as zeros. */
int64_t lgn_bucket_index_read(struct lgn_bucket_index *index, void *bytes, int64_t length,
                              int64_t offset);
