/* A small archive directory on a fake disk, for the targets that replace one of its files.
 *
 * Recording 0 is stopped, and has blocks that were migrated in front. Recording 2 was active at a
 * kill, with commits in the journal, in the middle of a truncation of recording 3.
 */
#pragma once

#include "fuzz/fuzz.h"
#include "sim/disk/fake_disk.h"

/* Each call gives a new copy. */
struct fake_disk *archive_image(void);

/* Returns the length, without trailing zeros, and bytes to free(). */
size_t archive_image_read(const char *name, uint8_t **bytes);

/* With `is_whole`, the file then ends where the bytes do. */
void archive_image_write(struct fake_disk *fake, const char *name, int64_t offset,
                         struct lgn_span bytes, bool is_whole);

/* Verifies, serves and repairs the directory, then frees it. Any of that may refuse; none of it may
 * crash, hang or leak, and what has been repaired must open. */
void archive_image_exercise(struct fake_disk *fake);

/* Whatever recording 0 delivers is what was recorded. */
void archive_image_check_frames(struct fake_disk *fake);
