/* An archive's compression and cold tier, as its counters show them. */
#pragma once

#include "monitor/snapshot.h"

enum { LGN_SEEN_TIER_JOBS = LGN_TIER_COUNTERS - LGN_TIER_COMPRESSION_ERROR };

struct lgn_seen_tier {
    struct lgn_archive_counters_key key;
    const char *url; /* In the snapshot, and unescaped; or "" if it only compresses. */
    int64_t values[LGN_TIER_COUNTERS];
    struct lgn_seen_tier_problem {
        const char *job; /* A stable name, such as "upload". */
        int error;       /* An errno value, or 0. */
        const char *text;
    } problems[LGN_SEEN_TIER_JOBS];
};

/* False for any counter but an archive's LGN_TYPE_TIER, and for one that has no value yet. */
bool lgn_seen_tier_read(const struct lgn_snapshot *snapshot, const struct lgn_seen_counter *counter,
                        struct lgn_seen_tier *tier);

/* That of the archive in this directory. False if it uses neither. */
bool lgn_seen_tier_find(const struct lgn_snapshot *snapshot, const char *archive_dir,
                        struct lgn_seen_tier *tier);

/* Whether uploads fail, or a request goes unanswered. */
bool lgn_seen_tier_is_held_up(const struct lgn_seen_tier *tier);

enum { LGN_TIER_TEXT_MAX = 160 };

/* Each writes part of a sentence: "1 plain, 2 compressed, 3 remote"; and "2 segments wait for
 * upload, and none has been sent for 12 s". */
const char *lgn_seen_forms_text(const struct lgn_seen_tier *tier, char text[LGN_TIER_TEXT_MAX]);
const char *lgn_seen_backlog_text(const struct lgn_seen_tier *tier, char text[LGN_TIER_TEXT_MAX]);
