/* An archive's place in a pair, as its counters show it. */
#pragma once

#include "base/text.h"
#include "monitor/snapshot.h"

/* A standby is behind once it lacks data that is this old. */
enum { LGN_BEHIND_SECONDS = 5 };

struct lgn_seen_role {
    struct lgn_archive_counters_key key;
    int64_t epoch;
    bool is_primary;
    bool is_paired;    /* It is a standby, or waits for one. */
    bool is_connected; /* To the other server. */
    bool is_caught_up; /* The standby is connected, and has had all history. */
    bool uses_etcd, has_lease;
    bool can_fail_over; /* The standby would take over by itself. */

    int64_t lag_bytes, lag_ns;  /* LGN_SEEN_NONE with no standby, and on one that is cut off. */
    int64_t peer_heard_ms;      /* Or LGN_SEEN_NONE. */
    const char *peer, *problem; /* In the snapshot, and unescaped; or "". */
    enum lgn_pair_problem problem_kind;

    bool retention_waits, retention_has_overtaken;
    int64_t overtaken_bytes;
};

/* False for any counter but an archive's role, and for one that has no value yet. */
bool lgn_seen_role_read(const struct lgn_snapshot *snapshot, const struct lgn_seen_counter *counter,
                        struct lgn_seen_role *role);

/* That of the archive in this directory. False if the driver has none such. */
bool lgn_seen_role_find(const struct lgn_snapshot *snapshot, const char *archive_dir,
                        struct lgn_seen_role *role);

/* A server that is on its own has no role worth showing. */
static inline bool lgn_seen_role_is_shown(const struct lgn_seen_role *role)
{
    return role->is_paired || role->uses_etcd || role->problem_kind != LGN_PROBLEM_NONE;
}

/* NULL if it is the primary and can tell that no other is. Otherwise why not, as a sentence. */
const char *lgn_seen_role_doubt(const struct lgn_seen_role *role);

const char *lgn_seen_role_name(const struct lgn_seen_role *role); /* "primary" or "standby". */
const char *lgn_pair_problem_name(enum lgn_pair_problem kind);    /* Such as "two-primaries". */

/* Such as "1.5 MiB and 2.0 s". */
struct lgn_words lgn_seen_lag_text(const struct lgn_seen_role *role);

enum { LGN_ROLE_TEXT_MAX = 640 };

/* Each writes part of a sentence, with the address unescaped: "its standby at HOST:PORT"; how the
 * standby is doing, such as "up to date"; and what etcd allows, or nothing without etcd. */
const char *lgn_seen_peer_text(const struct lgn_seen_role *role, char text[LGN_ROLE_TEXT_MAX]);
const char *lgn_seen_link_text(const struct lgn_seen_role *role, char text[LGN_ROLE_TEXT_MAX]);
const char *lgn_seen_failover_text(const struct lgn_seen_role *role);

/* All of those, as one line. */
const char *lgn_seen_role_text(const struct lgn_seen_role *role, char text[LGN_ROLE_TEXT_MAX]);
