/* Replication: this archive copies a recording from another, as an ordinary client of it.
 *
 * Invariant: every replication that was accepted ends with exactly one REPLICATE_END, and keeps
 * what it has copied.
 * Thread: the conductor.
 */
#pragma once

#include "archive/replication/session.h"

/* For a replicate request. The requester's correlation id becomes the replication's id. A refusal
 * sets `*error`. */
int lgn_replication_start(struct lgn_replications *replications,
                          const struct lgn_requester *requester,
                          const struct lgn_archive_message *request, enum lgn_archive_error *error);

/* Whether one has this recording as its destination: any one, or one that was told to stop. */
bool lgn_replications_fill(const struct lgn_replications *replications, int64_t recording_id,
                           bool only_stopping);

/* Tells them all to stop. */
void lgn_replications_stop(struct lgn_replications *replications);
