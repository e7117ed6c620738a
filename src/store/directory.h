/* What a store needs doing to its directory, beside the changes that are asked of it.
 *
 * Thread: the store's.
 */
#pragma once

#include "store/clock/hold.h"
#include "store/store.h"

/* Call it about once a second. In the background it looks whether the directory and the catalog are
 * still in place, and tries again to write the stops and changes that the disk refused.
 * Returns what the last look found: 0, or a failure that keeps any recording from starting. */
int lgn_store_check_directory(struct lgn_store *store);

/* As lgn_free_space(). Where asking could wait for a network, it is what the last look found. */
int64_t lgn_store_free_space(const struct lgn_store *store);

/* As lgn_real_disk_share(), for a store on a directory. Returns the disk, to close. */
struct lgn_disk *lgn_store_share_disk(struct lgn_store *store, bool (*is_ours)(void *context),
                                      void *context);

/* Deletes everything in the directory but what makes it ours, and the hold's file; or nothing, if
 * `hold` keeps any of it. Blocks. Only before loading. */
int lgn_store_delete_all(struct lgn_store *store, const struct lgn_hold *hold);
