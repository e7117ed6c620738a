/* Replacing and saving whole files, for recovery and repair. Blocking. */
#pragma once

#include "store/disk/file.h"

/* Puts a new catalog in place of any old one, at once. The caller syncs the directory. */
int lgn_catalog_replace(struct lgn_disk *disk, const void *bytes, int64_t length, bool syncs);

/* Copies a file's bytes from `offset` on, but for trailing zeros, to a new file named
 * longeron/set-aside/NAME@OFFSET.N. Returns how many there were; 0 if there is no such file. */
int64_t lgn_set_aside_copy(struct lgn_disk *disk, const char *name, int64_t offset, bool syncs);
