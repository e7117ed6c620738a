/* Keeps retention's candidates in step with the catalog, and says what it exempts.
 *
 * Invariant: each entry is read once, and again only when it changes.
 * Thread: the conductor.
 */
#pragma once

#include "archive/catalog/catalog.h"
#include "archive/retention/candidates.h"
#include "store/clock/history.h"

struct lgn_inventory {
    const struct lgn_archive_catalog *catalog;
    const struct lgn_retention_rules *rules;
    const struct lgn_clock_history *history;
    struct lgn_candidates candidates;
    int64_t next_id; /* To read. */
    bool has_cluster, may_have_snapshots;
    int32_t exempt_streams[16]; /* Those that have been logged. */
    size_t exempt_count;
};

/* Each pointer must outlast it. */
void lgn_inventory_open(struct lgn_inventory *inventory, const struct lgn_archive_catalog *catalog,
                        const struct lgn_retention_rules *rules,
                        const struct lgn_clock_history *history);
void lgn_inventory_close(struct lgn_inventory *inventory);

/* Reads some of the entries that are new to it. Returns 1 once all is up to date, 0 if there is
 * more to do, or a failure for want of memory. */
int lgn_inventory_refresh(struct lgn_inventory *inventory);

/* Forgets them all, so that the next refresh begins anew. */
void lgn_inventory_clear(struct lgn_inventory *inventory);

/* Takes the result of a change to the candidates. After a failure all entries are read again. */
void lgn_inventory_check(struct lgn_inventory *inventory, int result);
