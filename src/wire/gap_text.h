/* Says what a gap is, in the same words wherever it shows. */
#pragma once

#include <longeron/archive.h>

enum { LGN_GAP_WORDS_MAX = 400 };

/* Such as "late-join". */
const char *lgn_gap_cause_name(enum lgn_gap_cause cause);

/* One clause on what is or may be missing, and why. Returns `text`. */
const char *lgn_gap_describe(const struct lgn_gap *gap, char text[LGN_GAP_WORDS_MAX]);
