/* Replication: this archive copies a recording from another, as an ordinary client of it.
 *
 * Invariant: every replication that was accepted ends with exactly one REPLICATE_END, and keeps
 * what it has copied.
 * Thread: the conductor.
 */
#pragma once

#include "archive/control/call.h"

int lgn_on_replicate(struct lgn_call *call);
int lgn_on_stop_replication(struct lgn_call *call);

/* Whether one has this recording as its destination. */
bool lgn_replications_fill(const struct lgn_archive_server *server, int64_t recording_id);

/* Tells them all to stop. */
void lgn_replications_stop(struct lgn_archive_server *server);
