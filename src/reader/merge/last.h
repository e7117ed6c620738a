/* Finds where the last messages of a merge begin, a batch at a time, since that can take long. */
#pragma once

#include "reader/merge/crossing.h"

struct lgn_last_search;

/* The parts have not been read, and are the search's until it is closed, which it must be
 * whatever the result. */
int lgn_last_search_open(struct lgn_last_search **search, struct lgn_parts *parts,
                         struct lgn_crossings *crossings, int64_t count);

/* NULL is fine. */
void lgn_last_search_close(struct lgn_last_search *search);

/* Returns -EINPROGRESS, a failure, or 0 once it has moved the parts past all but the last `count`
 * messages of the range, and past the gaps that precede those. It may block, as a merge does. */
int lgn_last_search_step(struct lgn_last_search *search);
