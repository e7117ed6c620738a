/* What retention remembers and tells of its wait for a standby: that it waits, and what it has
 * deleted all the same.
 *
 * Thread: the conductor.
 */
#pragma once

#include "archive/catalog/catalog.h"
#include "archive/retention/plan.h"

/* Set the first, and zero the rest. */
struct lgn_standby_wait {
    const struct lgn_archive_catalog *catalog;
    /* By rule: the oldest recording that waited in the last round, and its segment's true time. */
    struct lgn_waiting_recording {
        bool is_set;
        int64_t id, written_ms;
    } oldest[LGN_RETENTION_POOLS];
    int64_t log_due_ns, recent_until_ns;
};

/* Whether an item that has just joined a plan is sure to wait, so that the younger ones under its
 * rule need not be looked at. */
bool lgn_standby_wait_goes_on(const struct lgn_standby_wait *wait,
                              const struct lgn_retention_item *item,
                              const struct lgn_retention_plan_scope *scope);

/* Call it before submitting any deletion. What the standby lacks of that becomes a gap. */
void lgn_standby_wait_overtake(struct lgn_standby_wait *wait,
                               const struct lgn_retention_item *item);

void lgn_standby_wait_end_round(struct lgn_standby_wait *wait,
                                const struct lgn_retention_plan *plan);

/* For a server that is no longer the primary. */
void lgn_standby_wait_clear(struct lgn_standby_wait *wait);
