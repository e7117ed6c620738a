#include "archive/standby/status.h"

#include "archive/standby/lease.h"
#include "base/text.h"

static bool serves(const struct lgn_pair *pair)
{
    return pair->state == LGN_PAIR_PRIMARY || pair->state == LGN_PAIR_HANDING_OVER;
}

static uint32_t flags_of(const struct lgn_pair *pair)
{
    const uint32_t own = pair->member.membership.flags;
    const struct lgn_feed_session *standby = pair->feeds.standby;
    const struct lgn_election_state *etcd = &pair->lease.state;
    const bool is_primary = serves(pair);
    const bool is_connected =
        is_primary ? standby != NULL : pair->upstream.state == LGN_UPSTREAM_RUNNING;
    const bool is_complete =
        is_primary ? standby && standby->is_complete : own & LGN_MEMBER_IS_COMPLETE;
    return (!is_primary || own & LGN_MEMBER_HAS_STANDBY ? LGN_ROLE_IS_PAIRED : 0) |
           (is_connected ? LGN_ROLE_IS_CONNECTED : 0) | (is_complete ? LGN_ROLE_IS_COMPLETE : 0) |
           (is_primary && pair->was_released ? LGN_ROLE_WAS_HANDED_OVER : 0) |
           (pair->lease.election ? LGN_ROLE_USES_ETCD : 0) |
           (lgn_lease_is_held(pair) ? LGN_ROLE_HAS_LEASE : 0) |
           (etcd->has_standby && etcd->is_holder ? LGN_ROLE_CAN_FAIL_OVER : 0);
}

struct problem {
    enum lgn_pair_problem kind;
    const char *text;
};

static struct problem problem_of(const struct lgn_pair *pair)
{
    const struct lgn_upstream *upstream = &pair->upstream;
    const bool is_running = upstream->state == LGN_UPSTREAM_RUNNING;
    const struct lgn_outcome *following =
        is_running ? &upstream->follower.problem : &upstream->problem;
    if (pair->member.failure.error)
        return (struct problem){LGN_PROBLEM_MEMBERSHIP, pair->member.failure.message};
    if (pair->has_rival)
        return (struct problem){
            LGN_PROBLEM_TWO_PRIMARIES,
            "the other server is a primary too, at the same epoch; stop one, and start it with "
            "--standby-of on an empty directory"};
    if (*pair->lease.state.problem)
        return (struct problem){LGN_PROBLEM_ETCD, pair->lease.state.problem};
    if (!serves(pair) && !is_running && !*pair->primary && !pair->lease.election)
        return (struct problem){
            LGN_PROBLEM_FOLLOWING,
            "it does not know where its primary is; start it with --standby-of"};
    return !serves(pair) && following->error
               ? (struct problem){LGN_PROBLEM_FOLLOWING, following->message}
               : (struct problem){LGN_PROBLEM_NONE, ""};
}

static void measure(struct lgn_pair *pair, struct lgn_role_status *status)
{
    const struct lgn_upstream *upstream = &pair->upstream;
    const int64_t now_ms = lgn_epoch_ms(pair->archive->now);
    if (status->flags & LGN_ROLE_IS_CONNECTED)
        status->peer_heard_ms = now_ms;
    else if (status->peer_heard_ms == 0)
        status->peer_heard_ms = pair->member.membership.heard_ms;
    if (serves(pair) && status->flags & LGN_ROLE_IS_PAIRED)
        lgn_lag_measure(&pair->lag);
    else
        lgn_lag_reset(&pair->lag);
    status->lag_bytes = serves(pair) ? pair->lag.bytes : upstream->lag_bytes;
    status->lag_ns = serves(pair) ? pair->lag.ns : upstream->lag_ns;
}

void lgn_pair_show_status(struct lgn_pair *pair)
{
    struct lgn_role_status *status = &pair->archive->role;
    const struct lgn_membership *own = &pair->member.membership;
    pair->status_ns = lgn_archive_deadline(pair->archive, LGN_COPY_BEAT_NS);
    status->kind = pair->archive->is_primary ? LGN_ARCHIVE_PRIMARY : LGN_ARCHIVE_STANDBY;
    status->epoch = own->epoch.number;
    status->flags = flags_of(pair);
    measure(pair, status);
    lgn_format(status->peer, sizeof status->peer, "%s", serves(pair) ? own->peer : pair->primary);
    const struct problem problem = problem_of(pair);
    status->problem_kind = problem.kind;
    lgn_format(status->problem, sizeof status->problem, "%s", problem.text);
    lgn_archive_show_role(pair->archive);
}

void lgn_pair_send_role(struct lgn_pair *pair, const struct lgn_requester *to)
{
    const struct lgn_role_status *status = &pair->archive->role;
    lgn_reply(to, &(struct lgn_archive_message){
                      .type = LGN_ARC_ROLE,
                      .code = (int32_t)status->kind,
                      .relevant_id = status->epoch,
                      .count = (int32_t)status->flags,
                      .length = status->lag_bytes,
                      .shift_ns = status->lag_ns,
                      .epoch_ms = status->peer_heard_ms ? status->peer_heard_ms : -1,
                      .source = lgn_span_of(status->peer),
                      .text = lgn_span_of(status->problem)});
}

int lgn_pair_fail_not_primary(const struct lgn_pair *pair, enum lgn_archive_error *error)
{
    const char *primary = pair->archive->role.peer;
    *error = LGN_ARC_ERROR_NOT_PRIMARY;
    return *primary ? lgn_fail(-EROFS,
                               "this archive is a standby, and takes no changes; use its primary, "
                               "at %s",
                               primary)
                    : lgn_fail(-EROFS, "this archive is a standby, and takes no changes; it knows "
                                       "of no primary, so start one, or run `longeron promote`");
}
