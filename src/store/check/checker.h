/* What the parts of verify share. */
#pragma once

#include "store/store_internal.h"
#include "store/verify.h"

struct lgn_checker {
    const struct lgn_verify_options *options;
    struct lgn_verify_totals *totals;
    struct lgn_store *store;
    struct lgn_disk *disk;
    struct lgn_segment_list segments;
};

void lgn_checker_report(struct lgn_checker *checker, struct lgn_finding finding);

/* Reports something that concerns no range. A repairing check says that it is repaired. */
void lgn_checker_note(struct lgn_checker *checker, enum lgn_finding_kind kind, int64_t id,
                      const char *file, const char *reason);

/* Checks the catalog against the indexes and segments, and repairs it if asked. Either way, the
 * store's catalog in memory is then the best that can be made of them. */
int lgn_check_catalog(struct lgn_checker *checker);

/* Stock leaves an entry's checksum stale when it recovers it, and when it changes it with checksums
 * off. So one that fails is damage only if the files show that stock cannot have made the change.
 */
int lgn_entry_is_disproved(struct lgn_checker *checker, const struct lgn_catalog_entry *entry);

/* Works out an entry, with no channels, from a recording's segments alone. Returns 1, or 0 if they
 * hold no frame. */
int lgn_infer_entry(struct lgn_checker *checker, int64_t id, struct lgn_catalog_entry *entry);

/* Each of these checks one recording. */
int lgn_check_frames(struct lgn_checker *checker, const struct lgn_catalog_entry *entry,
                     int64_t end);
int lgn_check_files(struct lgn_checker *checker, const struct lgn_catalog_entry *entry);
int lgn_check_index(struct lgn_checker *checker, const struct lgn_catalog_slot *slot);
