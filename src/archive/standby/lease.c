#include "archive/standby/lease.h"

bool lgn_lease_is_newcomer(const struct lgn_pair *pair)
{
    return pair->member.membership.epoch.number == 0;
}

/* Two empty directories each offer an archive of their own. The loser then sees only a problem,
 * and has to withdraw its own to see who has won. */
static bool offers_archive(struct lgn_pair *pair)
{
    struct lgn_lease *lease = &pair->lease;
    const int64_t now_ns = pair->archive->now.ns;
    if (!lgn_lease_is_newcomer(pair))
        return true;
    const bool was_offering = lease->founds_ns == 0;
    if (was_offering ? !lease->state.is_elected && *lease->state.problem : *lease->state.primary)
        lease->founds_ns = now_ns + LGN_SECOND;
    else if (now_ns >= lease->founds_ns)
        lease->founds_ns = 0;
    return lease->founds_ns == 0;
}

void lgn_lease_update(struct lgn_pair *pair)
{
    struct lgn_lease *lease = &pair->lease;
    if (!lease->election)
        return;
    const struct lgn_membership *own = &pair->member.membership;
    const struct lgn_feed_session *standby = pair->feeds.standby;
    const bool is_leaving = pair->state == LGN_PAIR_STEPPING_DOWN;
    const bool is_founder =
        own->part == LGN_PART_PRIMARY &&
        (own->flags & LGN_MEMBER_IS_PROMOTED || !lgn_is_set(pair->archive->config.standby_of));
    struct lgn_candidacy candidacy = {.archive_id = offers_archive(pair) ? own->archive_id : 0,
                                      .member_id = own->member_id,
                                      .epoch = own->epoch.number,
                                      .stands = pair->member.saved.member_id != 0 && !is_leaving &&
                                                pair->archive->now.ns >= lease->stands_ns,
                                      .may_found = is_founder,
                                      .is_forced = lease->is_forced,
                                      .standby_id = standby ? standby->follower.member_id : 0,
                                      .is_standby_complete = standby && standby->is_complete,
                                      .drops_standby = pair->state == LGN_PAIR_PRIMARY &&
                                                       !(own->flags & LGN_MEMBER_HAS_STANDBY)};
    memcpy(candidacy.address, pair->member.address, sizeof candidacy.address);
    lgn_election_set_candidacy(lease->election, &candidacy);
    if (lgn_election_poll(lease->election, &lease->state))
        pair->status_ns = 0;
}

bool lgn_lease_is_held(const struct lgn_pair *pair)
{
    return pair->lease.state.is_elected && pair->archive->now.ns < pair->lease.state.lease_until_ns;
}

bool lgn_lease_is_anothers(const struct lgn_pair *pair)
{
    const struct lgn_election_state *state = &pair->lease.state;
    const int64_t own = pair->member.membership.epoch.number;
    return !state->is_elected && (state->epoch > own || (*state->primary && state->epoch == own));
}

int64_t lgn_lease_confirms_until_ns(const struct lgn_pair *pair)
{
    const struct lgn_election_state *state = &pair->lease.state;
    const struct lgn_feed_session *standby = pair->feeds.standby;
    if (!standby || (pair->state != LGN_PAIR_PRIMARY && pair->state != LGN_PAIR_HANDING_OVER))
        return 0;
    if (!pair->lease.election)
        return INT64_MAX;
    return state->is_elected && state->epoch == pair->member.saved.epoch.number &&
                   state->confirms_with == standby->follower.member_id
               ? state->lease_until_ns
               : 0;
}
