/* Works out what retention rules would delete from a snapshot of the catalog. It deletes nothing.
 *
 * Invariant: segments are chosen in the order in which they were last written, each recording's
 * from its start, and only while some rule still asks for more.
 * Thread: any. Judging blocks, since it reads the files' times.
 */
#pragma once

#include "archive/retention/rules.h"
#include "store/store.h"

/* The floor of a stopped recording that nobody is using, which may therefore go whole. */
#define LGN_SURVEY_NO_FLOOR INT64_MAX

struct lgn_holding {
    struct lgn_catalog_entry entry; /* Without its strings. */
    struct lgn_retention_terms terms;
    int64_t end;   /* How far it reaches. */
    int64_t floor; /* The segment that holds this position stays, and so do all later ones. */

    /* The verdict. `reason` is the flag of the last rule that took something, or NULL. */
    const char *reason;
    int64_t new_start; /* `end` if it goes whole. */
    bool whole;

    /* When the segment at `new_start` was last written; no later than that, until it is `dated`. */
    int64_t written_ms;
    bool dated;
};

/* Zero is an empty survey. */
struct lgn_survey {
    struct lgn_holding *holdings; /* By rising id. */
    size_t count, capacity;
};

/* Leaves out a recording that is exempt. */
int lgn_survey_add(struct lgn_survey *survey, const struct lgn_retention_rules *rules,
                   const struct lgn_catalog_entry *entry, int64_t end, int64_t floor);

/* Gives each holding its verdict. `shortfall` is how many more bytes must be free on the disk. */
int lgn_survey_judge(struct lgn_survey *survey, const char *directory, int64_t now_ms,
                     int64_t shortfall);

void lgn_survey_free(struct lgn_survey *survey);

/* For a dry run: surveys and judges a store that is open on `directory`, as a server would if
 * nothing were being replayed. Free the survey whatever the result. */
int lgn_survey_directory(struct lgn_survey *survey, const struct lgn_retention_rules *rules,
                         const struct lgn_store *store, const char *directory, int64_t now_ms);
