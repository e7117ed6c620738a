/* Rewrites a version 1 index in the present version. Blocking.
 *
 * Invariant: the new file says all that the old ones do, and takes their place by one rename. So a
 * crash or a failure may leave either.
 */
#pragma once

#include "store/change/plan.h"

/* As lgn_index_open(), for an index that is to take new blocks: it is never of version 1. */
int lgn_index_open_upgraded(struct lgn_index *index, struct lgn_planning *planning,
                            const struct lgn_catalog_slot *slot, int flags);
