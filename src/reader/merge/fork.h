/* Checks a snapshot against a server that may have taken over from the one that it was taken on.
 *
 * Invariant: a reader goes on only where this server has all that it has given. It blocks.
 */
#pragma once

#include "reader/catalog_view.h"
#include "reader/merge/snapshot.h"

/* Fails with -ERANGE if the snapshot is ahead of a failover, or with -EAGAIN if the server may yet
 * catch up. A follower forgets the recordings that are gone, of which it had given nothing. */
int lgn_merge_check_fork(struct lgn_merge_snapshot *snapshot,
                         const struct lgn_catalog_view *catalog, bool follows);
