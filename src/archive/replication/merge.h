/* A live merge: the copy catches up by replay, joins the live stream, and drops the replay.
 *
 * Invariant: the replay is dropped only while the live stream is feeding the same image, so the
 * copy has no gap.
 */
#pragma once

#include "archive/replication/session.h"

/* The first stage, once the replay is being recorded. */
int lgn_replication_begin_merge(struct lgn_replication_session *session);
