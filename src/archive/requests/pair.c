/* Requests about a pair, and those of its standby and of backups. */
#include "archive/requests/handlers.h"

#include "archive/standby/status.h"
#include "base/log.h"

static int exchange_greetings(struct lgn_pair *pair, const struct lgn_control_request *request,
                              const struct lgn_greeting *other)
{
    lgn_pair_meet_primary(pair, other);
    const bool claims = pair->archive->is_primary || pair->state == LGN_PAIR_UNDECIDED;
    const struct lgn_greeting own =
        lgn_member_greeting(&pair->member, claims ? LGN_PART_PRIMARY : LGN_PART_STANDBY);
    struct lgn_copy_queue answer = {0};
    lgn_copy_queue_add(&answer, (struct lgn_copy_message){.type = LGN_COPY_GREETING},
                       (struct lgn_span){(const char *)&own, sizeof own});
    lgn_reply(&request->requester,
              &(struct lgn_archive_message){.type = LGN_ARC_FROM_SOURCE,
                                            .copy = lgn_copy_queue_bytes(&answer)});
    lgn_copy_queue_free(&answer);
    return lgn_reply_ok(&request->requester, 0);
}

/* The standby checks this too, but by then it would have taken the place of another. */
static int check_standby(const struct lgn_pair *pair, struct lgn_control_request *request,
                         const struct lgn_greeting *standby, const struct lgn_greeting *own)
{
    if (!pair->archive->is_primary)
        return lgn_pair_fail_not_primary(pair, &request->error);
    if (pair->catalog->sync == LGN_SYNC_NEVER)
        return lgn_fail(-ENOTSUP,
                        "it never syncs, so it cannot say what is replicated; run it with "
                        "another --sync");
    return lgn_greeting_check(
        own, &(struct lgn_membership){.archive_id = standby->archive_id, .epoch = standby->epoch},
        standby->is_blank);
}

int lgn_on_follow(struct lgn_pair *pair, struct lgn_control_request *request)
{
    struct lgn_greeting other;
    int rc = lgn_greeting_decode(&other, request->message->copy);
    if (rc < 0)
        return rc;
    if (other.part != LGN_PART_BACKUP &&
        lgn_login_role(request->session->identity.login) < LGN_ROLE_ADMIN)
        return lgn_refuse(request, LGN_ARC_ERROR_UNAUTHORISED_ACTION,
                          "the other server of a pair can end this one's recordings; give its "
                          "user the role admin");
    if (other.part == LGN_PART_PRIMARY)
        return exchange_greetings(pair, request, &other);
    if (lgn_pair_is_changing(pair) ||
        (!lgn_member_is_saved(&pair->member) && !pair->member.failure.error))
        return LGN_REQUEST_LATER;
    /* A crash would make it another archive than the one that had been copied. */
    if (pair->member.saved.archive_id != pair->member.membership.archive_id)
        return lgn_outcome_raise(&pair->member.failure);
    const struct lgn_greeting own = lgn_member_greeting(
        &pair->member, pair->archive->is_primary ? LGN_PART_PRIMARY : LGN_PART_STANDBY);
    if (other.part == LGN_PART_STANDBY && (rc = check_standby(pair, request, &other, &own)) < 0)
        return rc;
    if (own.part == LGN_PART_STANDBY && !(pair->member.membership.flags & LGN_MEMBER_IS_COMPLETE))
        return lgn_fail(-ENODATA, "this standby has yet to catch up; back up its primary");
    if ((rc = lgn_feeds_add(&pair->feeds, request, &other, &own)) == 0 &&
        other.part == LGN_PART_STANDBY)
        lgn_pair_meet_standby(pair, &other);
    return rc;
}

int lgn_on_to_source(struct lgn_pair *pair, struct lgn_control_request *request)
{
    return lgn_feeds_take(&pair->feeds, request);
}

int lgn_on_replicated_position(struct lgn_pair *pair, struct lgn_control_request *request)
{
    return lgn_confirmation_await(&pair->confirmation, request);
}

int lgn_on_get_role(struct lgn_pair *pair, struct lgn_control_request *request)
{
    lgn_pair_show_status(pair);
    lgn_pair_send_role(pair, &request->requester);
    return 0;
}

int lgn_on_drop_standby(struct lgn_pair *pair, struct lgn_control_request *request)
{
    if (pair->feeds.standby)
        return lgn_fail(-EINVAL, "%s is following this archive; stop it first",
                        pair->feeds.standby->name);
    if (pair->member.membership.flags & LGN_MEMBER_HAS_STANDBY) {
        char who[LGN_WHO_MAX];
        lgn_log(LGN_LOG_INFO, "archive: it no longer waits for a standby, asked by %s",
                lgn_audit_who(&request->session->identity, who));
        lgn_pair_drop_standby(pair);
    }
    if (lgn_member_is_saved(&pair->member))
        return lgn_reply_ok(&request->requester, 0);
    return pair->member.failure.error ? lgn_outcome_raise(&pair->member.failure)
                                      : LGN_REQUEST_LATER;
}

int lgn_pair_admit_change(const struct lgn_pair *pair, struct lgn_control_request *request)
{
    if (pair->archive->is_primary)
        return 0;
    return lgn_pair_is_changing(pair) && !pair->member.failure.error
               ? LGN_REQUEST_LATER
               : lgn_pair_fail_not_primary(pair, &request->error);
}
