/* A recording's rec-pos or rec-durable counter, in a driver that we share with the archive.
 *
 * Invariant: a value is never taken from a slot that has passed to another counter.
 */
#pragma once

#include "archive_client/session.h"
#include "shm/counter_types.h"

struct lgn_gauge {
    const struct lgn_archive *archive; /* NULL if there is no counter, or no longer one. */
    int32_t id;
    int64_t registration_id;
};

struct lgn_gauge lgn_gauge_find(const struct lgn_archive *archive, int32_t type_id,
                                int64_t recording_id);

/* The position, or -1 without a counter. */
int64_t lgn_gauge_read(struct lgn_gauge *gauge);

/* Wakes a sleeper when the counter moves, or has it poll if nothing would ring. */
void lgn_gauge_watch(const struct lgn_gauge *gauge, struct lgn_sleeper *sleeper);
