/* The archive's side of compression and the tier: it tells their threads the time and its role, and
 * shows what they report.
 *
 * Thread: the conductor.
 */
#pragma once

#include "archive/standby/member.h"
#include "archive/tier/counters.h"

struct lgn_tiering {
    struct lgn_archive_catalog *catalog;
    const struct lgn_member *member;
    struct lgn_tier *tier; /* NULL if neither is in use. */
    struct lgn_tier_status status;
    struct lgn_tier_counters counters;
};

/* Once the store is loaded, and before anything else reads a segment. */
int lgn_tiering_open(struct lgn_tiering *tiering, struct lgn_archive_catalog *catalog,
                     const struct lgn_member *member);

/* A few times a second. */
void lgn_tiering_tick(struct lgn_tiering *tiering);
