/* Reports what verify finds, but for what a server's work has caused.
 *
 * Invariant: a finding is reported only if the catalog, read after it was made, still says of that
 * place what it said before. A server changes the catalog first and the files second, so nothing
 * that it does is taken for damage. Any other finding is made again, or is not.
 */
#pragma once

#include "store/catalog/latest.h"
#include "store/check/options.h"
#include "store/segments/list.h"

/* Of one recording, which a server may be changing meanwhile. */
struct lgn_examination {
    const struct lgn_catalog_slot *slot; /* What the files are compared with. */
    struct lgn_catalog_slot *own;        /* That, once it has been read again. */
    struct lgn_latest latest;
    bool is_mended;  /* The file has a wrong entry, so it cannot be consulted. */
    bool is_settled; /* No change was under way when this attempt began. */
    bool must_retry; /* This attempt's findings are void from `retry_from` on. */
    int64_t retry_from;
    struct lgn_map told; /* So that no attempt repeats another. */
    struct lgn_outcome outcome;
};

struct lgn_checker {
    const struct lgn_verify_options *options;
    struct lgn_verify_totals *totals;
    struct lgn_disk *disk;
    struct lgn_segment_list segments;
    int64_t sequence;                    /* The intent's, when the check began. */
    bool has_chosen;                     /* The catalog has a recording to check. */
    struct lgn_examination *examination; /* Of one recording, while there is one. */
};

static inline bool lgn_checker_wants(const struct lgn_checker *checker, int64_t id)
{
    return checker->options->id < 0 || checker->options->id == id;
}

void lgn_checker_report(struct lgn_checker *checker, struct lgn_finding finding);

/* Reports something that concerns no range. A repairing check says that it is repaired. */
void lgn_checker_note(struct lgn_checker *checker, enum lgn_finding_kind kind, int64_t id,
                      const char *file, const char *reason);

bool lgn_checker_is_served(const struct lgn_checker *checker);

/* Whether a finding of the examination is to be reported. If not, `must_retry` may be set. */
bool lgn_examination_confirms(struct lgn_checker *checker, const struct lgn_finding *finding);
