/* Makes sure that a copy holds its source's messages, before anything is added to it.
 *
 * A copy's blocks carry its source's run, and a run that both have proves them equal up to there.
 * What no run proves is replayed and compared, frame by frame.
 *
 * Invariant: it changes neither recording.
 * Thread: the conductor, but the copy is read on a worker while no stage runs.
 */
#pragma once

#include "archive/replication/session.h"

/* The first stage, for a copy that is not empty. It goes on to `next` unless the two differ. */
int lgn_compare_begin(struct lgn_replication_session *session,
                      const struct lgn_catalog_entry *existing, lgn_replication_stage *next);

/* Frees any comparison. Its request must have been cancelled. */
void lgn_compare_end(struct lgn_replication_session *session);
