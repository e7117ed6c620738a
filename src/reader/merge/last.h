/* Finds where the last messages of a merge begin. It blocks. */
#pragma once

#include "reader/merge/crossing.h"

/* Moves the parts, which have not been read, past all but the last `count` messages of the range,
 * and past the gaps that precede those. */
int lgn_keep_last(struct lgn_parts *parts, struct lgn_crossings *crossings, int64_t count);
