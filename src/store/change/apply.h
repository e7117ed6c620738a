/* Does what steps say to the catalog, the segments and the indexes. Blocking. */
#pragma once

#include "store/catalog/intent.h"

/* Applies the steps and syncs what they changed. Each one's `outcome` tells how it went. */
void lgn_steps_apply(const struct lgn_list *steps, struct lgn_disk *disk, bool syncs,
                     struct lgn_catalog_header header);
