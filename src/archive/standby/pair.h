/* This server's place in a pair: what its role stands on. role.h moves it from state to state.
 *
 * Thread: the conductor.
 */
#pragma once

#include "archive/election/election.h"
#include "archive/replication/replications.h"
#include "archive/standby/feeds.h"
#include "archive/standby/lag.h"
#include "archive/standby/upstream.h"

enum lgn_pair_state {
    LGN_PAIR_UNDECIDED, /* It has just started, and asks the other server or etcd who is primary. */
    LGN_PAIR_PRIMARY,
    LGN_PAIR_HANDING_OVER,  /* It ends its recordings, and its standby takes the last of them. */
    LGN_PAIR_RELEASING,     /* It saves that it is a standby, and then says so. */
    LGN_PAIR_STEPPING_DOWN, /* Another has taken over, so it ends its recordings. */
    LGN_PAIR_STANDBY,
    LGN_PAIR_PROMOTING, /* It stops following, and saves its new epoch. */
};

/* Its dealings with etcd. */
struct lgn_lease {
    struct lgn_election *election; /* NULL without etcd. */
    struct lgn_election_state state;
    bool is_forced;
    int64_t stands_ns; /* It does not stand before then. */
    /* A standby leaves a free lease to the last primary until these times: after its own start, and
     * after etcd was out of reach. */
    int64_t started_ns, outage_ns;
    int64_t until_ns; /* When the lease that it holds ends, by the conductor's clock; or 0. */
};

/* Set the first six, and zero the rest. */
struct lgn_pair {
    struct lgn_archive_context *archive;
    struct lgn_archive_catalog *catalog;
    struct lgn_recording_subscriptions *subscriptions;
    struct lgn_replications *replications;
    struct lgn_standings *standings;
    struct lgn_control_sessions *sessions;

    struct lgn_member member;
    struct lgn_confirmation confirmation;
    struct lgn_lag lag;
    struct lgn_feeds feeds;
    struct lgn_upstream upstream;
    struct lgn_lease lease;

    enum lgn_pair_state state;
    int64_t deadline_ns;        /* Of the state, or INT64_MAX. */
    bool has_sent_last;         /* The state's message to the standby. */
    bool has_noted_takeover;    /* In the gap log, while it is being promoted. */
    int64_t final_ns;           /* When it had the last of a primary that was ending; or 0. */
    char primary[LGN_PEER_MAX]; /* Whom it follows, or would. */
    bool has_rival;             /* The other server is a primary too, at the same epoch. */
    bool was_released;          /* By the primary that it last followed. */
    int64_t status_ns;          /* When the role's status is next worked out. */
};

static inline struct lgn_membership *lgn_pair_membership(struct lgn_pair *pair)
{
    return &pair->member.membership;
}
