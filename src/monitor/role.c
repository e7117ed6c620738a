#include "monitor/role.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "base/clock.h"
#include <longeron/archive.h>

/* ---- Reading ---- */

static const struct lgn_counter_snapshot *sibling(const struct lgn_snapshot *snapshot,
                                                  const struct lgn_counter_snapshot *role,
                                                  int32_t type_id)
{
    static const struct lgn_counter_snapshot none;
    const struct lgn_seen_counter *counter;
    LGN_LIST_EACH (counter, &snapshot->counters)
        if (counter->is.type_id == type_id && counter->is.owner_id == role->owner_id)
            return &counter->is;
    return &none;
}

static const char *text_of(const struct lgn_counter_snapshot *counter)
{
    const char *mark = strstr(counter->label, ": ");
    return mark ? mark + strlen(": ") : "";
}

static void take_flags(struct lgn_seen_role *role, int64_t flags)
{
    role->is_paired = flags & LGN_ROLE_IS_PAIRED;
    role->is_connected = flags & LGN_ROLE_IS_CONNECTED;
    role->is_caught_up = role->is_connected && flags & LGN_ROLE_IS_COMPLETE;
    role->uses_etcd = flags & LGN_ROLE_USES_ETCD;
    role->has_lease = flags & LGN_ROLE_HAS_LEASE;
    /* The flag is only what etcd last said, of a standby that may since have gone. */
    role->can_fail_over = flags & LGN_ROLE_CAN_FAIL_OVER &&
                          role->problem_kind != LGN_PROBLEM_ETCD &&
                          (role->is_connected || !role->is_primary);
}

bool lgn_seen_role_read(const struct lgn_snapshot *snapshot, const struct lgn_seen_counter *counter,
                        struct lgn_seen_role *role)
{
    const struct lgn_counter_snapshot *own = &counter->is;
    if (own->type_id != LGN_TYPE_ROLE || own->value <= 0)
        return false;
    const struct lgn_counter_snapshot *peer = sibling(snapshot, own, LGN_TYPE_PEER);
    const struct lgn_counter_snapshot *problem = sibling(snapshot, own, LGN_TYPE_PAIR_PROBLEM);
    const int64_t wait = sibling(snapshot, own, LGN_TYPE_STANDBY_WAIT)->value;
    const bool has_problem = problem->value > 0 && problem->value <= LGN_PROBLEM_FOLLOWING;
    *role = (struct lgn_seen_role){
        .epoch = sibling(snapshot, own, LGN_TYPE_EPOCH)->value,
        .is_primary = own->value % LGN_ROLE_KINDS == LGN_ARCHIVE_PRIMARY,
        .lag_bytes = LGN_SEEN_NONE,
        .lag_ns = LGN_SEEN_NONE,
        .peer_heard_ms = peer->value > 0 ? peer->value : LGN_SEEN_NONE,
        .peer = text_of(peer),
        .problem = has_problem ? text_of(problem) : "",
        .problem_kind = has_problem ? (enum lgn_pair_problem)problem->value : LGN_PROBLEM_NONE,
        .retention_waits = wait & LGN_RETENTION_WAITS,
        .retention_has_overtaken = wait & LGN_RETENTION_HAS_OVERTAKEN,
        .overtaken_bytes = sibling(snapshot, own, LGN_TYPE_OVERTAKEN_BYTES)->value};
    memcpy(&role->key, own->key, sizeof role->key);
    take_flags(role, own->value / LGN_ROLE_KINDS);
    if (role->is_primary ? role->is_paired : role->is_connected) {
        role->lag_bytes = lgn_max(sibling(snapshot, own, LGN_TYPE_LAG_BYTES)->value, 0);
        role->lag_ns = lgn_max(sibling(snapshot, own, LGN_TYPE_LAG_NS)->value, 0);
    }
    return true;
}

bool lgn_seen_role_find(const struct lgn_snapshot *snapshot, const char *archive_dir,
                        struct lgn_seen_role *role)
{
    struct stat directory;
    if (stat(archive_dir, &directory) < 0)
        return false;
    const struct lgn_seen_counter *counter;
    LGN_LIST_EACH (counter, &snapshot->counters)
        if (lgn_seen_role_read(snapshot, counter, role) && role->key.device == directory.st_dev &&
            role->key.inode == directory.st_ino)
            return true;
    return false;
}

const char *lgn_seen_role_doubt(const struct lgn_seen_role *role)
{
    if (!role->is_primary)
        return "This archive is a standby.";
    if (role->problem_kind == LGN_PROBLEM_TWO_PRIMARIES)
        return "The other server is a primary too.";
    /* A standby that still follows it has not taken over, so etcd alone may be away. */
    if (role->uses_etcd && role->is_paired && !role->has_lease && !role->is_connected)
        return "This primary has neither etcd's lease nor its standby, which may have taken over.";
    return NULL;
}

/* ---- Words ---- */

const char *lgn_seen_role_name(const struct lgn_seen_role *role)
{
    return role->is_primary ? "primary" : "standby";
}

const char *lgn_pair_problem_name(enum lgn_pair_problem kind)
{
    static const char *const names[] = {[LGN_PROBLEM_NONE] = "none",
                                        [LGN_PROBLEM_MEMBERSHIP] = "membership",
                                        [LGN_PROBLEM_ETCD] = "etcd",
                                        [LGN_PROBLEM_TWO_PRIMARIES] = "two-primaries",
                                        [LGN_PROBLEM_FOLLOWING] = "not-following"};
    return names[kind];
}

struct lgn_words lgn_seen_lag_text(const struct lgn_seen_role *role)
{
    struct lgn_words words;
    lgn_format(words.text, sizeof words.text, "%s and %.1f s", lgn_bytes_text(role->lag_bytes).text,
               (double)role->lag_ns / LGN_SECOND);
    return words;
}

const char *lgn_seen_peer_text(const struct lgn_seen_role *role, char text[LGN_ROLE_TEXT_MAX])
{
    lgn_format(text, LGN_ROLE_TEXT_MAX, "its %s%s%s", role->is_primary ? "standby" : "primary",
               *role->peer ? " at " : "", role->peer);
    return text;
}

const char *lgn_seen_link_text(const struct lgn_seen_role *role, char text[LGN_ROLE_TEXT_MAX])
{
    const bool is_behind = role->lag_bytes > 0;
    char state[64] = "";
    if (!role->is_connected && role->peer_heard_ms != LGN_SEEN_NONE)
        lgn_format(state, sizeof state, "not heard since %s",
                   lgn_time_text(role->peer_heard_ms).text);
    else if (!role->is_caught_up)
        lgn_format(state, sizeof state, role->is_connected ? "catching up" : "not heard yet");
    else if (!is_behind)
        lgn_format(state, sizeof state, "up to date");
    lgn_format(text, LGN_ROLE_TEXT_MAX, "%s%s%s%s", state, *state && is_behind ? ", " : "",
               is_behind ? lgn_seen_lag_text(role).text : "", is_behind ? " behind" : "");
    return text;
}

const char *lgn_seen_failover_text(const struct lgn_seen_role *role)
{
    if (!role->uses_etcd)
        return "";
    if (role->is_primary && !role->has_lease)
        return "etcd's lease is not held";
    if (role->is_primary)
        return role->can_fail_over ? "lease held, can fail over" : "lease held, cannot fail over";
    return role->can_fail_over ? "can take over" : "cannot take over";
}

const char *lgn_seen_role_text(const struct lgn_seen_role *role, char text[LGN_ROLE_TEXT_MAX])
{
    char link[LGN_ROLE_TEXT_MAX], peer[LGN_ROLE_TEXT_MAX] = "no standby";
    if (role->is_paired)
        lgn_format(peer, sizeof peer, "%s%s%s: %s", role->is_primary ? "standby" : "following",
                   *role->peer ? " " : "", role->peer, lgn_seen_link_text(role, link));
    lgn_format(text, LGN_ROLE_TEXT_MAX, "%s at epoch %" PRId64 "; %s%s%s",
               role->is_primary ? "Primary" : "Standby", role->epoch, peer,
               role->uses_etcd ? "; " : "", lgn_seen_failover_text(role));
    return text;
}
