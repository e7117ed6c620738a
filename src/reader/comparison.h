/* Checks a copy against its source, for a destination that does not do so itself. */
#pragma once

#include <stdatomic.h>

#include "reader/catalog_view.h"

/* Compares the last LGN_COMPARED_TAIL or more that both hold. Fails with -EILSEQ if they differ. */
int lgn_compare_copy(struct lgn_archive *source, const struct lgn_listed_recording *original,
                     struct lgn_archive *destination, const struct lgn_listed_recording *copy,
                     const atomic_bool *is_cancelled);
