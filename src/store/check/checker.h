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
    int64_t sequence;                    /* The intent's, when the check began. */
    struct lgn_examination *examination; /* Of one recording, while there is one. */
};

static inline bool lgn_checker_wants(const struct lgn_checker *checker, int64_t id)
{
    return checker->options->id < 0 || checker->options->id == id;
}

/* It passes over what a server's work has caused. */
void lgn_checker_report(struct lgn_checker *checker, struct lgn_finding finding);

/* Reports something that concerns no range. A repairing check says that it is repaired. */
void lgn_checker_note(struct lgn_checker *checker, enum lgn_finding_kind kind, int64_t id,
                      const char *file, const char *reason);

/* Checks the catalog against the indexes and segments, and counts the bytes to check. Returns
 * whether there is a recording to check. */
int lgn_check_catalog(struct lgn_checker *checker);

/* Makes the catalog the best that can be made of it, the indexes and the segments. */
int lgn_repair_catalog(struct lgn_checker *checker);

/* Runs the checks below. `is_mended`: the slot is not what the catalog's file has, or nothing can
 * be changing the directory. */
int lgn_examine(struct lgn_checker *checker, const struct lgn_catalog_slot *slot, bool is_mended);
bool lgn_examination_confirms(struct lgn_checker *checker, const struct lgn_finding *finding);

/* Each of these checks one recording. */
int lgn_check_frames(struct lgn_checker *checker, const struct lgn_catalog_entry *entry,
                     int64_t end);
int lgn_check_files(struct lgn_checker *checker, const struct lgn_catalog_entry *entry);
int lgn_check_index(struct lgn_checker *checker, const struct lgn_catalog_slot *slot);
