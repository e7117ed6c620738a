/* What a member tells its election, and what it learns from it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { LGN_MEMBER_ADDRESS_MAX = 272, LGN_ELECTION_PROBLEM_MAX = 320 };

/* What this member is, and wants. */
struct lgn_candidacy {
    uint64_t archive_id; /* 0 in a standby that has yet to meet a primary. */
    uint64_t member_id;  /* Never 0. The lease of an earlier process with this id is taken over. */
    int64_t epoch;       /* The highest that its directory knows. A win gives a higher one. */
    char address[LGN_MEMBER_ADDRESS_MAX]; /* HOST:PORT of its control channel. */

    bool is_blank;  /* It has never had a recording, so it can become any archive's. */
    bool stands;    /* It wants the lease. Once it no longer does, the lease is revoked. */
    bool defers;    /* For now it takes no free lease, unless it is forced. */
    bool may_found; /* Where etcd has no record, it makes one, as the only holder. */
    bool is_forced; /* It takes a free lease although it is no holder, and is then the only one. */

    /* For a primary. With 0, the holders stay as they are. Any other standby is first taken out of
     * them. This one is put in once it is complete, and then stays whatever that flag says. */
    uint64_t standby_id;
    bool is_standby_complete;
    bool drops_standby; /* The primary is to be the only holder. */
};

/* What etcd last showed. */
struct lgn_election_state {
    bool is_known;        /* etcd has answered at least once. */
    bool is_out_of_reach; /* The last call failed. */
    int64_t epoch;        /* The record's. While this member is elected, that of its win. */

    /* It has won, and has not learnt since of losing the lease. */
    bool is_elected;
    /* By CLOCK_BOOTTIME, counted from before a request that etcd granted, less a margin for the
     * clocks' rates. Until then nobody else can have the lease. */
    int64_t lease_until_ns;
    uint64_t confirms_with; /* A `standby_id` that the record allows, or 0. */

    bool gives_way; /* This member is blank, and the record is of an archive that it is to join. */
    bool is_holder;
    bool has_standby; /* The record has a second holder, so a failover is possible. */
    char primary[LGN_MEMBER_ADDRESS_MAX]; /* Of another member that has the lease, or empty. */

    /* Why etcd cannot be reached, or why this member cannot win a free lease. Or empty. */
    char problem[LGN_ELECTION_PROBLEM_MAX];
};
