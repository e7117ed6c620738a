/* Compression and the cold tier, as a server runs them: in the background, on two threads that work
 * from the directory's files and never hold up its catalog. docs/tier.md says what they do.
 *
 * Thread: the archive's conductor. Only opening and closing block.
 */
#pragma once

#include "store/tier/reach.h"
#include "store/tier/status.h"

struct lgn_tier;

/* Before the store is loaded, which would take remote segments for missing ones: makes a lost table
 * anew from the bucket at `config->url`. A bucket that cannot be read is left for the uploader. */
int lgn_tier_find_table(struct lgn_disk *disk, const struct lgn_tier_config *config);

/* For the disk of a store that has been loaded, and before any other thread reads a segment. Gives
 * NULL if there is nothing to do. It contacts the store only if the URL is not the directory's. */
int lgn_tier_open(struct lgn_tier **tier, struct lgn_disk *disk,
                  const struct lgn_tier_config *config);

/* Empty if it only compresses. */
const char *lgn_tier_url(const struct lgn_tier *tier);

/* Work begins with the first. */
void lgn_tier_update(struct lgn_tier *tier, const struct lgn_tier_situation *situation,
                     struct lgn_tier_status *status);

/* Breaks off the work, and makes every read of a remote segment fail. NULL is fine, as for the
 * next. */
void lgn_tier_stop(struct lgn_tier *tier);
void lgn_tier_close(struct lgn_tier *tier);

/* Whether the directory has a tier, whatever the settings. For any program. Returns 1 or 0. */
int lgn_tier_is_kept(struct lgn_disk *disk);
