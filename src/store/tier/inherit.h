/* Takes over the objects of a bucket's last owner.
 *
 * Invariant: only what this archive has itself deleted is given up. An object that has no local
 * segment to be compared with is taken as it is, and any other is set aside until it has been.
 * Thread: the uploader's. It blocks.
 */
#pragma once

#include "store/segments/registry.h"

int lgn_inherit(struct lgn_disk *disk, const struct lgn_tier_table *theirs);

/* Gives the parts of the extent whose very objects `table` lacks. They are the caller's to free. */
int lgn_extent_less(struct lgn_extents *rest, const struct lgn_extent *extent,
                    const struct lgn_tier_table *table);
