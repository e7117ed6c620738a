/* A recording's rec-pos or rec-durable counter, in a driver that we share with the archive.
 *
 * Invariant: a value is never taken from a slot that has passed to another counter.
 */
#pragma once

#include "archive_client/session/session.h"
#include "shm/counter_types.h"

struct lgn_rec_counter {
    const struct lgn_archive *archive; /* NULL if there is no counter, or no longer one. */
    int32_t id;
    int64_t registration_id;
};

struct lgn_rec_counter lgn_rec_counter_find(const struct lgn_archive *archive, int32_t type_id,
                                            int64_t recording_id);

/* The position, or -1 without a counter. */
int64_t lgn_rec_counter_read(struct lgn_rec_counter *counter);

/* Wakes a sleeper when the counter moves, or has it poll if nothing would ring. */
void lgn_rec_counter_watch(const struct lgn_rec_counter *counter, struct lgn_sleeper *sleeper);
