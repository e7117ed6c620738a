#include "archive/standby/lease.h"

#include "archive/copy/identity.h"
#include "base/log.h"

bool lgn_lease_is_newcomer(const struct lgn_pair *pair)
{
    return pair->member.membership.epoch.number == 0 && lgn_store_is_blank(pair->catalog->store);
}

static void take_state(struct lgn_pair *pair)
{
    struct lgn_lease *lease = &pair->lease;
    struct lgn_election_state state;
    if (!lgn_election_poll(lease->election, &state))
        return;
    if (*state.problem && strcmp(state.problem, lease->state.problem) != 0)
        lgn_log(LGN_LOG_WARNING, "archive: %s", state.problem);
    lease->state = state;
    /* The one that it stood back for has been elected. */
    if (*state.primary)
        lease->stands_ns = lease->started_ns = 0;
    pair->status_ns = 0;
}

static void time_lease(struct lgn_pair *pair)
{
    struct lgn_lease *lease = &pair->lease;
    /* The conductor's clock stands still while its host is suspended, and etcd's does not. */
    const int64_t left_ns =
        lease->state.is_elected ? lease->state.lease_until_ns - lgn_time_since_boot().ns : 0;
    const bool was_held = lease->until_ns != 0;
    lease->until_ns = left_ns > 0 ? pair->archive->now.ns + left_ns : 0;
    if (was_held == (left_ns > 0) || pair->state != LGN_PAIR_PRIMARY)
        return;
    pair->status_ns = 0;
    if (was_held)
        lgn_log(LGN_LOG_WARNING,
                "archive: its lease from etcd has run out, so it confirms nothing as replicated");
    else if (lease->state.epoch == pair->member.membership.epoch.number)
        lgn_log(LGN_LOG_INFO, "archive: etcd has renewed its lease");
}

/* A failover sets aside what only the primary has, so none should come of a mere race: when both
 * servers start, or both find etcd again. */
static bool defers(struct lgn_pair *pair)
{
    struct lgn_lease *lease = &pair->lease;
    const struct lgn_archive_context *archive = pair->archive;
    const int64_t deadline_ns = lgn_archive_deadline(archive, archive->config.etcd_lease_ns);
    if (!lease->state.is_known)
        lease->started_ns = deadline_ns;
    if (lease->state.is_out_of_reach)
        lease->outage_ns = deadline_ns;
    return archive->now.ns < lease->started_ns ||
           (archive->now.ns < lease->outage_ns && pair->upstream.state == LGN_UPSTREAM_RUNNING);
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
    struct lgn_candidacy candidacy = {.archive_id = own->archive_id,
                                      .member_id = own->member_id,
                                      .epoch = own->epoch.number,
                                      .is_blank = lgn_store_is_blank(pair->catalog->store),
                                      .stands = pair->member.saved.member_id != 0 && !is_leaving &&
                                                pair->archive->now.ns >= lease->stands_ns,
                                      .defers = !is_founder && defers(pair),
                                      .may_found = is_founder,
                                      .is_forced = lease->is_forced,
                                      .standby_id = standby ? standby->follower.member_id : 0,
                                      .is_standby_complete = standby && standby->is_complete,
                                      .drops_standby = pair->state == LGN_PAIR_PRIMARY &&
                                                       !(own->flags & LGN_MEMBER_HAS_STANDBY)};
    memcpy(candidacy.address, pair->member.address, sizeof candidacy.address);
    lgn_election_set_candidacy(lease->election, &candidacy);
    take_state(pair);
    time_lease(pair);
}

bool lgn_lease_is_held(const struct lgn_pair *pair)
{
    return pair->archive->now.ns < pair->lease.until_ns;
}

bool lgn_lease_is_anothers(const struct lgn_pair *pair)
{
    const struct lgn_election_state *state = &pair->lease.state;
    const int64_t own = pair->member.membership.epoch.number;
    return !state->is_elected &&
           (state->gives_way || state->epoch > own || (*state->primary && state->epoch == own));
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
               ? pair->lease.until_ns
               : 0;
}
