/* Finds where a recording's runs begin and end. These block, as the calls in store/scan.h do. */
#pragma once

#include "store/store.h"

/* The run that wrote the byte before `position`, which is above the recording's start. Returns the
 * position from which it wrote, or the recording's start. */
int64_t lgn_store_run_start(const struct lgn_store *store, const struct lgn_catalog_entry *entry,
                            int64_t position, uint64_t *run);

/* The same, but returns the position up to which it wrote, or `limit`. */
int64_t lgn_store_run_end(const struct lgn_store *store, const struct lgn_catalog_entry *entry,
                          int64_t position, int64_t limit, uint64_t *run);
