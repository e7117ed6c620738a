/* Checks a copy against its source, for a destination that does not do so itself. */
#pragma once

#include "cli/client/catalog.h"

/* Compares the last LGN_COMPARED_TAIL or more that both hold. Fails with -EILSEQ if they differ. */
int lgn_cli_compare(struct lgn_archive *source, const struct lgn_cli_recording *original,
                    struct lgn_archive *destination, const struct lgn_cli_recording *copy);
