/* Where even overwriting takes new blocks, a full disk cannot write down that something is to be
 * deleted. Then the segments go first. Blocking. */
#pragma once

#include "store/change/changer.h"

/* If this is a valid change that deletes segments, deletes them, and returns how many. */
int64_t lgn_make_room(struct lgn_changer *changer, const struct lgn_change *change);
