/* The archive's gaps as last worked out, and the counters that show them.
 *
 * Invariant: they are worked out again only after a change that could alter them, a few thousand
 * recordings a pass, so asking costs next to nothing and a large catalog holds up nobody.
 * Thread: the conductor. A large search is concluded on a worker.
 */
#pragma once

#include "archive/catalog/catalog.h"
#include "store/gap_search.h"

struct lgn_archive_gaps {
    struct lgn_archive_catalog *catalog;
    struct lgn_gap_finder found;
    int64_t found_version; /* Of the store's gaps, when that search began; -1 before the first. */
    int64_t failures;      /* Searches that ran out of memory. */

    enum { LGN_GAPS_IDLE, LGN_GAPS_SEARCHING, LGN_GAPS_CONCLUDING } state;
    struct lgn_gap_search search;
    int64_t search_version;
    int result;
    struct lgn_task task;
    struct lgn_job job;
};

void lgn_archive_gaps_init(struct lgn_archive_gaps *gaps, struct lgn_archive_catalog *catalog);

/* After the catalog's searches have stopped. */
void lgn_archive_gaps_close(struct lgn_archive_gaps *gaps);

/* Whether `found` is as new as that version. If not, it sees to that. */
bool lgn_archive_gaps_reach(struct lgn_archive_gaps *gaps, int64_t version);

/* Brings the counters up to date. Call it about once a second. */
void lgn_archive_gaps_look(struct lgn_archive_gaps *gaps);
