/* Checks an archive directory, and rebuilds what can be rebuilt. It blocks.
 *
 * Invariant: without `repair` nothing changes; with it, no byte is destroyed. Whatever is replaced
 * or cut off goes to longeron/set-aside/.
 */
#pragma once

#include "store/check/options.h"

/* Returns 0 if the check ran to its end, whatever it found; -ENOENT for an unknown id. */
int lgn_store_verify(const struct lgn_verify_options *options, struct lgn_verify_totals *totals);
