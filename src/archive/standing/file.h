/* The standing recordings of a directory, in longeron/standing/. Each has a file, whose name holds
 * the checksum of its text. So stopping one needs no room on the disk.
 *
 * Thread: any, blocking.
 */
#pragma once

#include "archive/config.h"
#include "archive/standing/definition.h"
#include "base/list.h"
#include "store/format/names.h"

/* One that the settings declare has a file too, to show at a later start that it has been taken out
 * of them. */
int lgn_standing_file_write(struct lgn_disk *disk, const struct lgn_standing_definition *definition,
                            bool is_declared);
int lgn_standing_file_remove(struct lgn_disk *disk,
                             const struct lgn_standing_definition *definition, bool is_declared);

/* Adds the files' names to a list, in order. They are the caller's to free. */
int lgn_standing_files_list(struct lgn_disk *disk, struct lgn_list *names);

/* Adds each one's text, with a zero after it, to `add`. A damaged file is left out. */
int lgn_standing_files_give(struct lgn_disk *disk,
                            int (*add)(void *context, const void *bytes, size_t length),
                            void *context);

/* Makes those in such `texts` the ones that have been asked for, but for what the settings declare.
 */
int lgn_standing_files_take(struct lgn_disk *disk, struct lgn_span texts,
                            const struct lgn_declared_recording *declared, size_t declared_count);

/* Fails with -EBADMSG if it is damaged, and -ENOTSUP if it is of a later version. */
int lgn_standing_file_read(struct lgn_disk *disk, const char *name,
                           struct lgn_standing_definition *definition, bool *is_declared);
