/* Enforces the retention rules, in rounds: choose the oldest recordings, plan, delete.
 *
 * Invariant: each verdict is checked again just before its change is submitted, so nothing goes
 * that has come into use since the plan. A round begins only after the last one's changes.
 * What goes before the standby has it is on record as a gap first.
 * Thread: the conductor. Deciding happens on a worker.
 */
#pragma once

#include "archive/replication/replications.h"

struct lgn_retention;

/* Gives NULL if the settings hold no rule. */
int lgn_retention_open(struct lgn_retention **retention, const struct lgn_archive_catalog *catalog,
                       const struct lgn_recording_subscriptions *subscriptions,
                       const struct lgn_replications *replications, struct lgn_wall_clock *clock,
                       struct lgn_worker *worker);

/* Call it once the store is idle and the worker has stopped. NULL is fine. */
void lgn_retention_close(struct lgn_retention *retention);
