/* Moves a position that lies inside a fragmented message to its beginning. Blocking. */
#pragma once

#include "store/store.h"

int64_t lgn_seek_first_fragment(const struct lgn_store *store,
                                const struct lgn_catalog_entry *entry, int64_t position,
                                int64_t limit);
