#include "archive/election/campaign.h"

#include <inttypes.h>

#include "base/assert.h"
#include "base/text.h"

enum obstacle {
    NONE,
    UNREADABLE,
    OTHER_ARCHIVE,
    SAME_ID,
    TAKEN,
    EMPTY,
    NO_RECORD,
    OLD_RECORD,
    NO_HOLDER
};

static bool is_holder(const struct lgn_archive_key *record, const struct lgn_candidacy *candidacy)
{
    return record->revision != 0 && record->archive_id == candidacy->archive_id &&
           (record->holders[0] == candidacy->member_id ||
            record->holders[1] == candidacy->member_id);
}

static uint64_t other_holder(const struct lgn_archive_key *record, uint64_t member_id)
{
    return record->holders[record->holders[0] == member_id];
}

static bool has_lease(const struct lgn_campaign *campaign)
{
    return campaign->lease_id != 0 && campaign->keys.primary.lease_id == campaign->lease_id;
}

/* A copy of a directory has its id too. It has another address, or at least comes after a win. */
static bool is_earlier_process(const struct lgn_campaign *campaign,
                               const struct lgn_candidacy *candidacy)
{
    const struct lgn_primary_key *primary = &campaign->keys.primary;
    return primary->member_id == candidacy->member_id && !campaign->has_won &&
           strcmp(primary->address, candidacy->address) == 0;
}

static bool is_of_another(const struct lgn_archive_key *record,
                          const struct lgn_candidacy *candidacy)
{
    return record->revision != 0 && record->archive_id != candidacy->archive_id;
}

/* An empty server that comes first must not keep out the one that has the data. */
static enum obstacle obstacle_to_replacing(const struct lgn_election_keys *keys,
                                           const struct lgn_candidacy *candidacy)
{
    const bool may_replace = keys->archive.is_blank && candidacy->archive_id != 0 &&
                             (candidacy->may_found || candidacy->is_forced);
    if (!candidacy->is_blank)
        return may_replace ? NONE : OTHER_ARCHIVE;
    if (keys->primary.revision)
        return TAKEN;
    return may_replace ? NONE : EMPTY;
}

static enum obstacle obstacle_to_winning(const struct lgn_campaign *campaign,
                                         const struct lgn_candidacy *candidacy)
{
    const struct lgn_archive_key *record = &campaign->keys.archive;
    const struct lgn_primary_key *primary = &campaign->keys.primary;
    if (record->is_unreadable || primary->is_unreadable)
        return UNREADABLE;
    if (is_of_another(record, candidacy))
        return obstacle_to_replacing(&campaign->keys, candidacy);
    if (primary->revision && !has_lease(campaign) && !is_earlier_process(campaign, candidacy))
        return primary->member_id == candidacy->member_id &&
                       strcmp(primary->address, candidacy->address) != 0
                   ? SAME_ID
                   : TAKEN;
    if (candidacy->archive_id == 0)
        return EMPTY;
    if (candidacy->is_forced)
        return NONE;
    if (record->revision == 0)
        return candidacy->may_found ? NONE : NO_RECORD;
    /* etcd has been restored, or was left out for a time, so its holders may have changed. */
    if (record->epoch < candidacy->epoch && !candidacy->may_found)
        return OLD_RECORD;
    return is_holder(record, candidacy) ? NONE : NO_HOLDER;
}

static bool is_elected(const struct lgn_campaign *campaign, const struct lgn_candidacy *candidacy)
{
    const struct lgn_archive_key *record = &campaign->keys.archive;
    return candidacy->stands && has_lease(campaign) && !campaign->is_resigning &&
           is_holder(record, candidacy) && record->epoch == campaign->keys.primary.epoch &&
           record->epoch >= candidacy->epoch;
}

/* The standby that the record names, or may come to name. */
static uint64_t possible_standby(const struct lgn_campaign *campaign, uint64_t member_id)
{
    const uint64_t named = other_holder(&campaign->keys.archive, member_id);
    return named ? named : campaign->unanswered_standby_id;
}

static enum lgn_campaign_action keep_holders(struct lgn_campaign *campaign,
                                             const struct lgn_candidacy *candidacy,
                                             struct lgn_election_keys *wanted)
{
    const uint64_t standby_id = candidacy->standby_id;
    const uint64_t possible = possible_standby(campaign, candidacy->member_id);
    *wanted = campaign->keys;
    if (wanted->archive.is_blank && !candidacy->is_blank) {
        wanted->archive.is_blank = false;
        return LGN_CAMPAIGN_WRITE;
    }
    wanted->archive.holders[0] = candidacy->member_id;
    wanted->archive.holders[1] = 0;
    /* Even where this changes no value, its new revision stops a write that is on its way. */
    if (possible && (candidacy->drops_standby || (standby_id && standby_id != possible)))
        return LGN_CAMPAIGN_WRITE;

    if (candidacy->drops_standby || !standby_id || standby_id == candidacy->member_id ||
        !candidacy->is_standby_complete || campaign->keys.archive.holders[1])
        return LGN_CAMPAIGN_WAIT;
    wanted->archive.holders[1] = standby_id;
    campaign->unanswered_revision = campaign->keys.archive.revision;
    campaign->unanswered_standby_id = standby_id;
    return LGN_CAMPAIGN_WRITE;
}

static void win(const struct lgn_campaign *campaign, const struct lgn_candidacy *candidacy,
                struct lgn_election_keys *wanted)
{
    const struct lgn_archive_key *record = &campaign->keys.archive;
    const uint64_t member_id = candidacy->member_id;
    const int64_t epoch = lgn_max(record->epoch, candidacy->epoch) + 1;
    /* The other holder still has all that was confirmed, until this one confirms with a third. */
    const uint64_t other = is_holder(record, candidacy) ? other_holder(record, member_id) : 0;
    *wanted = (struct lgn_election_keys){
        .archive = {.is_blank = candidacy->is_blank && (record->is_blank || !record->revision),
                    .archive_id = candidacy->archive_id,
                    .epoch = epoch,
                    .holders = {member_id, other}},
        .primary = {.lease_id = campaign->lease_id, .member_id = member_id, .epoch = epoch},
    };
    memcpy(wanted->primary.address, candidacy->address, sizeof wanted->primary.address);
}

enum lgn_campaign_action lgn_campaign_step(struct lgn_campaign *campaign,
                                           const struct lgn_candidacy *candidacy,
                                           struct lgn_election_keys *wanted)
{
    LGN_ASSERT(candidacy->member_id != 0);
    if (is_elected(campaign, candidacy))
        return keep_holders(campaign, candidacy, wanted);
    if (!campaign->is_known || !candidacy->stands || campaign->is_resigning ||
        (candidacy->defers && !candidacy->is_forced) ||
        obstacle_to_winning(campaign, candidacy) != NONE) {
        campaign->is_resigning = campaign->lease_id != 0;
        return campaign->is_resigning ? LGN_CAMPAIGN_REVOKE : LGN_CAMPAIGN_WAIT;
    }
    if (campaign->lease_id == 0)
        return LGN_CAMPAIGN_GRANT;
    win(campaign, candidacy, wanted);
    return LGN_CAMPAIGN_WRITE;
}

void lgn_campaign_on_keys(struct lgn_campaign *campaign, const struct lgn_election_keys *keys)
{
    campaign->is_known = true;
    campaign->keys = *keys;
    campaign->has_won |= has_lease(campaign);
    if (keys->archive.revision != campaign->unanswered_revision)
        campaign->unanswered_standby_id = 0;
}

void lgn_campaign_on_lease_ended(struct lgn_campaign *campaign)
{
    campaign->lease_id = campaign->lease_until_ns = 0;
    campaign->is_resigning = false;
}

static void explain(const struct lgn_campaign *campaign, const struct lgn_candidacy *candidacy,
                    const char *prefix, char problem[LGN_ELECTION_PROBLEM_MAX])
{
    const struct lgn_election_keys *keys = &campaign->keys;
    const size_t capacity = LGN_ELECTION_PROBLEM_MAX;
    const enum obstacle obstacle = obstacle_to_winning(campaign, candidacy);
    if (obstacle == UNREADABLE)
        lgn_format(problem, capacity,
                   "etcd's key %s/%s is not one that this release wrote; upgrade, or give --etcd "
                   "another path",
                   prefix, keys->archive.is_unreadable ? "archive" : "primary");
    else if (obstacle == OTHER_ARCHIVE)
        lgn_format(problem, capacity,
                   "etcd's key %s/archive is of archive %016" PRIx64 ", and this is %016" PRIx64
                   "; give each pair its own path in --etcd, or start a standby on an empty "
                   "directory",
                   prefix, keys->archive.archive_id, candidacy->archive_id);
    else if (obstacle == SAME_ID)
        lgn_format(problem, capacity,
                   "the primary at %s has this member's id; if one directory is a copy of the "
                   "other, make it with `longeron backup` instead",
                   keys->primary.address);
    else if (obstacle == EMPTY && candidacy->stands)
        lgn_format(problem, capacity,
                   "there is no primary, and this directory is empty; start the server that has "
                   "the archive");
    else if (obstacle == NO_RECORD && candidacy->stands)
        lgn_format(problem, capacity,
                   "etcd has no key %s/archive, so it is not known who has all that was confirmed; "
                   "start the last primary, or run `longeron promote --force` here",
                   prefix);
    else if (obstacle == OLD_RECORD && candidacy->stands)
        lgn_format(problem, capacity,
                   "etcd's key %s/archive is older than this directory, so it is not known who has "
                   "all that was confirmed; start the last primary, or run `longeron promote "
                   "--force` here",
                   prefix);
    else if (obstacle == NO_HOLDER && candidacy->stands)
        lgn_format(problem, capacity,
                   "there is no primary, and this member may lack messages that were confirmed; "
                   "start the last primary, or give them up with `longeron promote --force`");
}

void lgn_campaign_describe(const struct lgn_campaign *campaign,
                           const struct lgn_candidacy *candidacy, const char *prefix,
                           struct lgn_election_state *state)
{
    const struct lgn_election_keys *keys = &campaign->keys;
    memset(state, 0, sizeof *state); /* Padding too, so that states can be compared. */
    if (!campaign->is_known)
        return;
    state->is_known = true;
    explain(campaign, candidacy, prefix, state->problem);
    if (is_of_another(&keys->archive, candidacy) && !candidacy->is_blank)
        return; /* Its epoch and its primary are nothing to this one. */

    if (keys->primary.member_id != candidacy->member_id)
        lgn_format(state->primary, sizeof state->primary, "%s", keys->primary.address);
    if (is_of_another(&keys->archive, candidacy)) {
        state->gives_way =
            !keys->archive.is_unreadable && obstacle_to_winning(campaign, candidacy) != NONE;
        state->epoch = state->gives_way ? keys->archive.epoch : 0;
        return;
    }
    state->epoch = keys->archive.epoch;
    state->is_holder = is_holder(&keys->archive, candidacy);
    state->has_standby = keys->archive.holders[1] != 0;
    if (!is_elected(campaign, candidacy))
        return;
    state->is_elected = true;
    state->lease_until_ns = campaign->lease_until_ns;
    const uint64_t possible = possible_standby(campaign, candidacy->member_id);
    if (candidacy->standby_id != candidacy->member_id && !keys->archive.is_blank &&
        (possible == 0 || possible == candidacy->standby_id))
        state->confirms_with = candidacy->standby_id;
}
