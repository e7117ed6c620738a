#include "archive/standby/member.h"

#include "base/log.h"

static void save(struct lgn_job *job)
{
    struct lgn_member *member = LGN_CONTAINER_OF(job, struct lgn_member, job);
    member->outcome.error = 0;
    const int rc = lgn_membership_save(&member->saving, lgn_store_disk(member->catalog->store),
                                       member->saves + 1);
    member->saves += lgn_outcome_note(&member->outcome, rc) == 0;
}

static void take_outcome(struct lgn_member *member)
{
    if (member->outcome.error && !member->failure.error)
        lgn_log(LGN_LOG_WARNING, "archive: its membership is not saved, which is tried again: %s",
                member->outcome.message);
    member->failure = member->outcome;
    member->retry_ns =
        member->outcome.error ? lgn_archive_deadline(member->catalog->archive, LGN_SECOND) : 0;
    if (!member->outcome.error)
        member->saved = member->saving;
}

static void save_now(struct lgn_member *member)
{
    member->saving = member->membership;
    save(&member->job);
    take_outcome(member);
}

static void on_saved(struct lgn_job *job)
{
    struct lgn_member *member = LGN_CONTAINER_OF(job, struct lgn_member, job);
    member->is_saving = false;
    take_outcome(member);
}

bool lgn_member_is_saved(const struct lgn_member *member)
{
    const struct lgn_membership *a = &member->membership, *b = &member->saved;
    return !member->is_saving && a->archive_id == b->archive_id && a->member_id == b->member_id &&
           a->epoch.number == b->epoch.number && a->epoch.tag == b->epoch.tag &&
           a->part == b->part && a->flags == b->flags && a->heard_ms == b->heard_ms &&
           strcmp(a->peer, b->peer) == 0;
}

void lgn_member_save(struct lgn_member *member)
{
    if (member->is_saving || lgn_member_is_saved(member) ||
        member->catalog->archive->now.ns < member->retry_ns)
        return;
    member->saving = member->membership;
    member->is_saving = true;
    lgn_worker_submit(member->worker, &member->job);
}

int lgn_member_open(struct lgn_member *member, struct lgn_archive_catalog *catalog,
                    struct lgn_worker *worker)
{
    const int64_t saves = lgn_identity_load(&member->membership, catalog->store);
    if (saves < 0)
        return (int)saves;
    member->catalog = catalog;
    member->worker = worker;
    member->job = (struct lgn_job){.run = save, .done = on_saved};
    member->saves = saves;
    /* A killed server may not have synced it, and a moved directory has taken a new member id. */
    if (saves > 0)
        save_now(member);
    return 0;
}

void lgn_member_close(struct lgn_member *member)
{
    if (member->worker && !lgn_member_is_saved(member))
        save_now(member);
}
