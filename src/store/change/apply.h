/* Does what steps say to the catalog, the segments and the indexes. Blocking. */
#pragma once

#include "store/catalog/intent.h"
#include "store/segments/removal.h"

/* Of a step that deletes. */
enum lgn_deletion lgn_step_deletion(const struct lgn_step *step);

/* Applies the steps and syncs what they changed. Each one's `outcome` tells how it went. */
void lgn_steps_apply(const struct lgn_list *steps, struct lgn_disk *disk, bool syncs,
                     struct lgn_catalog_header header);
