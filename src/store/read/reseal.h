/* Makes blocks from frames that are already stored. Blocking. */
#pragma once

#include "store/index/index.h"

/* Appends untimed blocks for the intact frames in [from, to), from slot `*count` on, and advances
 * it. They take the time and the run of `before`. Damaged ranges stay unsealed. */
int lgn_reseal_range(struct lgn_index *index, int64_t *count, int64_t from, int64_t to,
                     const struct lgn_block *before);

/* Makes the block that holds the frames of `block` before `position`. */
int lgn_reseal_prefix(const struct lgn_index *index, const struct lgn_block *block,
                      int64_t position, struct lgn_block *prefix);
