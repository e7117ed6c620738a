/* Finds what leaves a pair with one copy of some data, or with no way to fail over. */
#include "base/clock.h"
#include "monitor/diagnosis/checks.h"
#include "monitor/role.h"

/* ---- What the archive itself complains of ---- */

static void check_problem(struct lgn_diagnosis *diagnosis, const struct lgn_seen_role *role)
{
    const char *kind = lgn_pair_problem_name(role->problem_kind);
    if (role->problem_kind == LGN_PROBLEM_MEMBERSHIP)
        lgn_diagnosis_add(diagnosis, kind,
                          "Check the archive's disk. It tries again every second, and cannot "
                          "change its role until that works.",
                          "The archive cannot save its role and epoch: %s.", role->problem);
    else if (role->problem_kind == LGN_PROBLEM_ETCD)
        lgn_diagnosis_add(diagnosis, kind,
                          "Do what it says, or check that etcd runs, and --etcd and its login. "
                          "Until then there is no automatic failover.",
                          "The archive has trouble with etcd: %s.", role->problem);
    else if (role->problem_kind == LGN_PROBLEM_TWO_PRIMARIES)
        lgn_diagnosis_add(diagnosis, kind,
                          "Stop the one that publishers do not use, and keep its directory for "
                          "what only it has. Start it with --standby-of on an empty one.",
                          "This archive and the one at %s are both primaries, at the same epoch, "
                          "so their recordings are drifting apart.",
                          *role->peer ? role->peer : "the other server");
    else if (role->problem_kind == LGN_PROBLEM_FOLLOWING && role->is_connected)
        lgn_diagnosis_add(diagnosis, kind, "Do what it says. The standby tries again by itself.",
                          "This standby cannot copy all that its primary has: %s.", role->problem);
}

/* ---- The other server ---- */

static void blame_absence(struct lgn_diagnosis *diagnosis, const struct lgn_seen_role *role)
{
    char peer[LGN_ROLE_TEXT_MAX], link[LGN_ROLE_TEXT_MAX];
    const bool has_cause = role->problem_kind == LGN_PROBLEM_FOLLOWING;
    lgn_seen_peer_text(role, peer);
    lgn_seen_link_text(role, link);
    if (role->is_primary)
        lgn_diagnosis_add(diagnosis, "no-standby",
                          "Nothing is confirmed as replicated until it is back. Start it with "
                          "--standby-of this server, or run `longeron doctor` there. If it has "
                          "gone for good, run `longeron drop-standby`.",
                          "This primary is without %s: %s.", peer, link);
    else
        lgn_diagnosis_add(diagnosis, "no-primary",
                          "Check that the primary runs, and that UDP passes both ways. If it is "
                          "lost, run `longeron promote` here.",
                          "This standby is not following %s: %s%s%s.", peer, link,
                          has_cause ? "; " : "", has_cause ? role->problem : "");
}

static void check_link(struct lgn_diagnosis *diagnosis, const struct lgn_seen_role *role)
{
    const char *who = role->is_primary ? "The standby" : "This standby";
    if (!role->is_connected)
        blame_absence(diagnosis, role);
    else if (!role->is_caught_up)
        lgn_diagnosis_add(diagnosis, "catching-up",
                          "Wait for it, and keep the primary until then. If the lag does not "
                          "shrink, run `longeron doctor` on both, and check the network and the "
                          "standby's disk.",
                          "%s is still catching up, and is %s behind.", who,
                          lgn_seen_lag_text(role).text);
    else if (role->lag_ns >= LGN_BEHIND_SECONDS * LGN_SECOND)
        lgn_diagnosis_add(diagnosis, "standby-behind",
                          "The loss of the primary would lose that much of what is not confirmed. "
                          "Run `longeron doctor` on both, and check the network and both disks.",
                          "%s is %s behind.", who, lgn_seen_lag_text(role).text);
}

/* ---- etcd ---- */

static void check_failover(struct lgn_diagnosis *diagnosis, const struct lgn_seen_role *role)
{
    if (role->is_primary && !role->has_lease)
        lgn_diagnosis_add(diagnosis, "no-lease",
                          "It takes the lease again once etcd allows, or steps down if the other "
                          "server has it. Check etcd, and the network to it.",
                          "This primary does not hold etcd's lease, so it confirms nothing as "
                          "replicated.");
    else if (role->is_caught_up && !role->can_fail_over && role->problem_kind != LGN_PROBLEM_ETCD)
        lgn_diagnosis_add(diagnosis, "no-failover",
                          "The primary tells etcd as soon as it can. If this lasts, check that "
                          "both servers have the same --etcd, and reach it.",
                          "etcd does not know that the standby holds all that was confirmed, so "
                          "it would not take over.");
}

/* ---- Retention ---- */

static void check_retention(struct lgn_diagnosis *diagnosis, const struct lgn_seen_role *role)
{
    if (role->retention_has_overtaken)
        lgn_diagnosis_add(
            diagnosis, "retention-overtook",
            "`longeron gaps` lists it, as not-copied. To give a standby longer, "
            "raise --standby-extra-bytes or --standby-extra-age, or enlarge the disk.",
            "In the last %d minutes retention has deleted data that the standby "
            "never got: %s since this server started.",
            LGN_RECENT_GAP_MINUTES, lgn_bytes_text(role->overtaken_bytes).text);
    if (role->retention_waits)
        lgn_diagnosis_add(diagnosis, "retention-waits",
                          "Let the standby catch up, or run `longeron drop-standby`. Past "
                          "--standby-extra-bytes or --standby-extra-age, or when the disk is "
                          "nearly full, the data goes all the same.",
                          "Retention keeps data beyond its limits, because the standby lacks it.");
}

void lgn_diagnose_pairs(struct lgn_diagnosis *diagnosis)
{
    const struct lgn_snapshot *snapshot = &diagnosis->watch->now;
    const struct lgn_seen_counter *counter;
    struct lgn_seen_role role;
    LGN_LIST_EACH (counter, &snapshot->counters) {
        if (!lgn_seen_role_read(snapshot, counter, &role))
            continue;
        check_problem(diagnosis, &role);
        if (role.is_paired && role.problem_kind != LGN_PROBLEM_TWO_PRIMARIES)
            check_link(diagnosis, &role);
        if (role.uses_etcd)
            check_failover(diagnosis, &role);
        check_retention(diagnosis, &role);
    }
}
