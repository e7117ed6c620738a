/* Decides what a member does, from its candidacy and from what etcd holds. It does no I/O.
 *
 * Invariants: only a holder wins, unless it founds the record or is forced; and no standby but
 * `confirms_with` is a holder, or can become one by a write that is still on its way. Nothing is
 * confirmed while the record is blank.
 * Thread: the election's.
 */
#pragma once

#include "archive/election/keys.h"

struct lgn_campaign {
    bool is_known;
    struct lgn_election_keys keys; /* As last read. */

    int64_t lease_id; /* 0 if it has none. */
    int64_t lease_until_ns;
    bool is_resigning; /* Its lease may have been revoked, and is never used again. */
    bool has_won;

    /* A write that got no answer can land for as long as the record keeps this revision. */
    int64_t unanswered_revision;
    uint64_t unanswered_standby_id; /* The holder that it would add, or 0. */
};

enum lgn_campaign_action {
    LGN_CAMPAIGN_WAIT,
    LGN_CAMPAIGN_GRANT, /* Get a lease. */
    LGN_CAMPAIGN_WRITE, /* Write `wanted`, if the keys are still as they were read. */
    LGN_CAMPAIGN_REVOKE,
};

/* Says what to do next, and takes it that this is tried. */
enum lgn_campaign_action lgn_campaign_step(struct lgn_campaign *campaign,
                                           const struct lgn_candidacy *candidacy,
                                           struct lgn_election_keys *wanted);

void lgn_campaign_on_keys(struct lgn_campaign *campaign, const struct lgn_election_keys *keys);
void lgn_campaign_on_lease_ended(struct lgn_campaign *campaign);

/* `prefix` is for the problem's text. */
void lgn_campaign_describe(const struct lgn_campaign *campaign,
                           const struct lgn_candidacy *candidacy, const char *prefix,
                           struct lgn_election_state *state);
