/* The one reader of a recording: it pulls frames from a source, and delivers whole messages at the
 * pace asked for. The public lgn_replay_* calls work on it, whatever the source.
 *
 * Invariant: the normal end is reported only when all that was asked for has been delivered, and a
 * failure only after all that came before it has.
 * Thread: one at a time; with an archive, the one that holds its handle.
 */
#pragma once

#include "archive_client/replay/source.h"

/* Takes the source over, whatever the result. The options have been checked. */
int lgn_replay_new(struct lgn_replay **replay, struct lgn_replay_source *source,
                   const struct lgn_replay_options *options);

/* Chooses the range and starts the source. Returns -EINPROGRESS, a failure, or 0 once the replay
 * can be polled. */
int lgn_replay_open_step(struct lgn_replay *replay);

struct lgn_replay_range lgn_replay_range(const struct lgn_replay *replay);

/* An archive sends a replay under ids of its own. This gives the messages others. */
void lgn_replay_set_ids(struct lgn_replay *replay, int32_t session_id, int32_t stream_id);
