/* What the server's place in a pair means to a catch-up subscription.
 *
 * Invariant: what a standby lacks is never taken for lost while it may yet be copied.
 * Each call fails with -EAGAIN if the thread is to connect again, which finds the primary.
 */
#pragma once

#include "archive_client/catch_up/connection.h"

/* For a new session. */
int lgn_catch_up_learn_role(struct lgn_catch_up_connection *connection);

/* Notices a failover, and looks for the primary again from a standby that has lost it. */
int lgn_catch_up_watch_role(struct lgn_catch_up_connection *connection, bool is_waiting);

/* The server lacks something that has been read. Returns 0 if that is for good. */
int lgn_catch_up_rule_out_lag(struct lgn_catch_up_connection *connection);

/* Returns 1 for a standby that has lost its primary, or is still copying history. */
int lgn_catch_up_is_cut_off(struct lgn_catch_up_connection *connection);

static inline bool lgn_catch_up_is_on_standby(const struct lgn_catch_up_connection *connection)
{
    return connection->role.kind == LGN_ARCHIVE_STANDBY;
}

/* Whether what was read of this archive may have come from a server that had more. */
static inline bool lgn_catch_up_may_be_ahead(const struct lgn_catch_up_connection *connection)
{
    return lgn_catch_up_is_on_standby(connection) || connection->role.epoch > 1;
}
