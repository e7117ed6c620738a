/* Writes the catalog afresh from memory: to create, widen, compact or mend it.
 *
 * Invariant: the new file says nothing that the old one and the other files did not, so a crash may
 * leave either; and no intent outlives the offsets that it names.
 */
#pragma once

#include "store/change/changer.h"

/* Puts a new catalog in place of any old one, at once. The caller syncs the directory. */
int lgn_catalog_replace(struct lgn_changer *changer);

/* As that, but it first finishes what the intent holds, and it syncs the directory. */
int lgn_catalog_rewrite(struct lgn_changer *changer);
