#include "archive/standby/promotion.h"

#include "archive/standby/lease.h"
#include "archive/standby/status.h"
#include "base/log.h"

/* For a primary that is up to be found, by a standby that was not connected when it was asked. */
#define SEARCH_NS LGN_SECOND
/* The primary records nothing during a handover, so it is asked only by a standby this close. */
#define HANDOVER_LAG_NS (2 * LGN_SECOND)
#define ELECTION_MARGIN_NS (2 * LGN_SECOND)

enum { WAITING = 0, DONE = 1 };

static int check_standby(const struct lgn_promotion *promotion, enum lgn_archive_error *error)
{
    const struct lgn_pair *pair = promotion->pair;
    const struct lgn_membership *own = &pair->member.membership;
    const char *problem = pair->archive->role.problem;
    *error = LGN_ARC_ERROR_INCOMPLETE;
    if (own->archive_id == 0)
        return lgn_fail(-ENODATA, "this standby has never reached its primary, and has nothing; to "
                                  "begin a new archive, start a server on an empty directory");
    const bool is_safe = pair->lease.election
                             ? pair->lease.state.is_holder || !pair->lease.state.is_known
                             : own->flags & LGN_MEMBER_IS_COMPLETE;
    if (!is_safe && !(promotion->flags & LGN_PROMOTE_FORCE))
        return lgn_fail(-ENODATA,
                        "this server has not caught up with the last primary, so it may "
                        "lack messages that were confirmed as replicated; start that one, "
                        "or give them up with --force");
    *error = LGN_ARC_ERROR_NO_HANDOVER;
    if (!(promotion->flags & (LGN_PROMOTE_WITHOUT_HANDOVER | LGN_PROMOTE_FORCE)))
        return lgn_fail(-EHOSTUNREACH,
                        "the primary does not hand over (%s); to go on without what only it has, "
                        "use --yes",
                        *problem ? problem : "it cannot be reached");
    return 0;
}

static int await_election(struct lgn_promotion *promotion)
{
    struct lgn_pair *pair = promotion->pair;
    const struct lgn_election_state *etcd = &pair->lease.state;
    pair->lease.is_forced = promotion->flags & LGN_PROMOTE_FORCE;
    if (promotion->election_ns == 0)
        promotion->election_ns = lgn_archive_deadline(
            pair->archive, pair->archive->config.etcd_lease_ns + ELECTION_MARGIN_NS);
    if (pair->archive->now.ns < promotion->election_ns)
        return WAITING;
    if (*etcd->primary && !*etcd->problem)
        return lgn_fail(-EBUSY,
                        "the server at %s has etcd's lease, and keeps renewing it; stop "
                        "that one first",
                        etcd->primary);
    return lgn_fail(-EHOSTUNREACH, "etcd has not elected this server: %s",
                    *etcd->problem ? etcd->problem : "it does not answer");
}

static int ask_for_handover(struct lgn_promotion *promotion)
{
    struct lgn_pair *pair = promotion->pair;
    struct lgn_upstream *upstream = &pair->upstream;
    const struct lgn_election_state *etcd = &pair->lease.state;
    if (promotion->asked_try == upstream->tries)
        return WAITING;
    if (pair->lease.election && *etcd->problem)
        return lgn_fail(-EHOSTUNREACH, "etcd cannot elect this server now: %s", etcd->problem);
    if (upstream->follower.problem.error)
        return lgn_fail(-EIO, "this standby cannot catch up: %s",
                        upstream->follower.problem.message);
    if (upstream->follower.is_complete && upstream->lag_ns < HANDOVER_LAG_NS &&
        (!pair->lease.election || etcd->is_holder)) {
        promotion->asked_try = upstream->tries;
        lgn_upstream_send(upstream, LGN_COPY_HAND_OVER);
    }
    return WAITING;
}

static int advance(struct lgn_promotion *promotion, enum lgn_archive_error *error)
{
    struct lgn_pair *pair = promotion->pair;
    const enum lgn_upstream_state link = pair->upstream.state;
    if (pair->archive->closing)
        return lgn_fail(-ESHUTDOWN, "the archive is shutting down");
    if (pair->state == LGN_PAIR_PROMOTING && pair->member.failure.error)
        return lgn_fail(pair->member.failure.error,
                        "the new epoch cannot be saved, and it takes over once it can: %s",
                        pair->member.failure.message);
    if (pair->state == LGN_PAIR_PRIMARY && pair->lease.election && !lgn_lease_is_held(pair))
        return await_election(promotion);
    if (pair->state == LGN_PAIR_PRIMARY)
        return lgn_member_is_saved(&pair->member) && lgn_standings_are_in_place(pair->standings);
    if (pair->state != LGN_PAIR_STANDBY)
        return WAITING;
    if (promotion->election_ns || (pair->lease.election && pair->upstream.is_released))
        return await_election(promotion);
    if (link == LGN_UPSTREAM_RUNNING)
        return ask_for_handover(promotion);
    if (link >= LGN_UPSTREAM_GREETING || pair->upstream.is_released ||
        pair->archive->now.ns - promotion->asked_ns < SEARCH_NS)
        return WAITING;
    const int rc = check_standby(promotion, error);
    if (rc < 0 || pair->lease.election)
        return rc < 0 ? rc : await_election(promotion);
    lgn_log(LGN_LOG_WARNING, "archive: it takes over from %s, which has not handed over",
            *pair->primary ? pair->primary : "its primary");
    lgn_pair_promote(pair);
    return WAITING;
}

static int step(struct lgn_task *task)
{
    struct lgn_promotion *promotion = LGN_CONTAINER_OF(task, struct lgn_promotion, task);
    struct lgn_pair *pair = promotion->pair;
    const struct lgn_requester *requester = &promotion->requester;
    enum lgn_archive_error error = LGN_ARC_ERROR_GENERIC;
    const int rc = lgn_session_find(requester->sessions, requester->session_id)
                       ? advance(promotion, &error)
                       : DONE;
    if (rc == WAITING && pair->archive->now.ns - promotion->told_ns >= LGN_COPY_BEAT_NS) {
        promotion->told_ns = pair->archive->now.ns;
        lgn_pair_send_role(pair, requester);
    }
    if (rc == WAITING)
        return 0;
    if (rc < 0)
        lgn_reply_error(requester, error);
    else
        lgn_reply_ok(requester, pair->member.membership.epoch.number);
    promotion->is_asked = pair->lease.is_forced = false;
    lgn_task_rest(&pair->archive->tasks, task);
    return 1;
}

int lgn_promotion_begin(struct lgn_promotion *promotion, struct lgn_control_request *request)
{
    struct lgn_pair *pair = promotion->pair;
    if (promotion->is_asked)
        return lgn_fail(-EALREADY, "this server is being promoted already; wait for that to end");
    char who[LGN_WHO_MAX];
    lgn_log(LGN_LOG_INFO, "archive: promotion asked by %s",
            lgn_audit_who(&request->session->identity, who));
    *promotion = (struct lgn_promotion){.pair = pair,
                                        .is_asked = true,
                                        .requester = request->requester,
                                        .flags = (uint32_t)request->message->count,
                                        .asked_ns = pair->archive->now.ns,
                                        .asked_try = -1,
                                        .task.step = step};
    lgn_task_wake(&pair->archive->tasks, &promotion->task);
    return 0;
}
