/* Who made an entry differ from an earlier or later copy of it: stock, a restore, or damage.
 *
 * Stock leaves an entry's checksum stale when it recovers it, and when it changes it with checksums
 * off. So a change is damage only if the files show that stock cannot have made it.
 * Thread: any, blocking.
 */
#pragma once

#include "store/segments/list.h"
#include "store/segments/segment.h"

/* The files that entries are compared with. */
struct lgn_archive_files {
    struct lgn_disk *disk;
    struct lgn_segment_list segments; /* Made if it is needed. The caller frees it. */
    bool is_undisturbed;              /* No stock server has run since the entries were sealed. */
};

/* How many bytes differ, counting strings of different lengths as two. */
int64_t lgn_entry_distance(const struct lgn_catalog_entry *a, const struct lgn_catalog_entry *b);

/* Whether only the start or the channels differ, if anything does. */
bool lgn_entry_has_same_end(const struct lgn_catalog_entry *a, const struct lgn_catalog_entry *b);

/* Each of the rest returns 1 for yes, 0 for no, or a failure. */

/* Whether stock can have turned `before` into `entry`. */
int lgn_could_be_stocks_change(struct lgn_archive_files *archive,
                               const struct lgn_catalog_entry *entry,
                               const struct lgn_catalog_entry *before);

/* Whether the index's copy is the later, and the segments hold what it adds. */
int lgn_is_copy_later(struct lgn_archive_files *archive, const struct lgn_catalog_entry *entry,
                      const struct lgn_catalog_entry *copy);

/* Whether there is each segment from the one with `from` to the one with the byte before `to`. */
int lgn_has_segments(struct lgn_archive_files *archive, const struct lgn_catalog_entry *entry,
                     int64_t from, int64_t to);

/* Works out an entry, with no channels, from a recording's segments, if they hold a frame. */
int lgn_infer_entry(struct lgn_archive_files *archive, int64_t id, struct lgn_catalog_entry *entry);
