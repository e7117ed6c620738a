/* Saves the bytes that recovery or a repair is about to replace. Blocking. */
#pragma once

#include "store/format/names.h"

/* Copies a file's bytes from `offset` on, but for trailing zeros, to a new file named
 * longeron/set-aside/NAME@OFFSET.N. Returns how many there were; 0 if there is no such file. */
int64_t lgn_set_aside_copy(struct lgn_disk *disk, const char *name, int64_t offset, bool syncs);
