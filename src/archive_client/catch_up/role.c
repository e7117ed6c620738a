#include "archive_client/catch_up/role.h"

/* How long a standby that keeps up has to get something, before it is taken never to. */
#define COPYING_NS (3 * LGN_SECOND)
/* How long a reader with nothing to read stays on a standby that has no primary. */
#define SEARCH_INTERVAL_NS (3 * LGN_SECOND)

static int ask_role(struct lgn_catch_up_connection *connection)
{
    const struct lgn_archive_role was = connection->role;
    connection->role.size = sizeof connection->role;
    const int rc = LGN_CATCH_UP_ASK(connection, lgn_archive_role_async, &connection->role);
    connection->role_asked_ns = lgn_monotonic_ns();
    if (rc < 0 || !was.kind ||
        (was.kind == connection->role.kind && was.epoch == connection->role.epoch))
        return rc;
    return lgn_fail(-EAGAIN, "the archive has failed over");
}

int lgn_catch_up_learn_role(struct lgn_catch_up_connection *connection)
{
    connection->role = (struct lgn_archive_role){0};
    connection->connected_ns = lgn_monotonic_ns();
    return lgn_archive_knows_pairs(connection->archive) ? ask_role(connection) : 0;
}

static bool is_following(const struct lgn_archive_role *role)
{
    return role->flags & LGN_ROLE_IS_CONNECTED && role->flags & LGN_ROLE_IS_COMPLETE;
}

int lgn_catch_up_watch_role(struct lgn_catch_up_connection *connection, bool is_waiting)
{
    const int64_t now_ns = lgn_monotonic_ns();
    const bool is_paired = connection->role.flags & LGN_ROLE_IS_PAIRED;
    if (!connection->role.kind || (!is_paired && now_ns - connection->role_asked_ns < LGN_SECOND))
        return 0;
    const int rc = ask_role(connection);
    if (rc == 0 && connection->has_several && is_waiting &&
        lgn_catch_up_is_on_standby(connection) && !is_following(&connection->role) &&
        now_ns - connection->connected_ns >= SEARCH_INTERVAL_NS)
        return lgn_fail(-EAGAIN, "the standby has lost its primary");
    return rc;
}

int lgn_catch_up_is_cut_off(struct lgn_catch_up_connection *connection)
{
    const int rc = lgn_catch_up_is_on_standby(connection) ? ask_role(connection) : 0;
    return rc < 0 ? rc : lgn_catch_up_is_on_standby(connection) && !is_following(&connection->role);
}

int lgn_catch_up_rule_out_lag(struct lgn_catch_up_connection *connection)
{
    const int rc = connection->role.kind ? ask_role(connection) : 0;
    if (rc < 0 || !lgn_catch_up_is_on_standby(connection))
        return rc;
    const int64_t now_ns = lgn_monotonic_ns();
    const bool keeps_up = is_following(&connection->role) && connection->role.lag_ns < LGN_SECOND;
    if (!keeps_up || now_ns - connection->ahead_ns > COPYING_NS)
        connection->ahead_since_ns = now_ns;
    connection->ahead_ns = now_ns;
    if (now_ns - connection->ahead_since_ns >= COPYING_NS)
        return 0;
    connection->is_ahead = true;
    return lgn_fail(-EAGAIN, "the reader is ahead of this standby");
}
