/* The one reader of a recording: it pulls frames from a source, and delivers whole messages at the
 * pace asked for. The public lgn_replay_* calls work on it, whatever the source.
 *
 * Invariant: the normal end is reported only when all that was asked for has been delivered, and a
 * failure only after all that came before it has.
 * Thread: one at a time; with an archive, the one that holds its handle.
 */
#pragma once

#include "archive_client/replay/times.h"
#include "wire/assembler.h"

/* Takes the source over, whatever the result. The options have been checked. */
int lgn_replay_new(struct lgn_replay **replay, struct lgn_replay_source *source,
                   const struct lgn_replay_options *options);

/* Chooses the range and starts the source. Returns -EINPROGRESS, a failure, or 0 once the replay
 * can be polled. */
int lgn_replay_open_step(struct lgn_replay *replay);

struct lgn_replay_range lgn_replay_range(const struct lgn_replay *replay);

/* ---- For merging. Each needs LGN_REPLAY_TIMES. ----
 *
 * A message's `order_ns` is its time by a clock that never steps, and that all the recordings of an
 * archive share. It never falls within a recording. It is LGN_NO_TIME only if none so far had one:
 * a message with no time has the order of the last before it that has. Until the archive's clock
 * first steps, it equals the time.
 *
 * The first and last order of many recordings, or of what they hold of a range of time, come
 * without a replay from lgn_catalog_view_order_bounds() in reader/replay.h, or from
 * lgn_archive_order_bounds_async() in archive_client/internal.h.
 */

/* In a handler: that of the message in hand. */
int64_t lgn_replay_order(const struct lgn_replay *replay);

/* Takes up to `capacity` messages, from frames that begin before `end`, without blocking, and
 * without copying any but a fragmented one. They last until the next call on the replay. Returns
 * how many, or as lgn_replay_poll(). A gap is told only by a call that takes nothing. */
int lgn_replay_take(struct lgn_replay *replay, struct lgn_recorded_message *messages,
                    int64_t *order_ns, int capacity, int64_t end);

/* An archive sends a replay under ids of its own. This gives the messages others. */
void lgn_replay_set_ids(struct lgn_replay *replay, int32_t session_id, int32_t stream_id);

/* For comparing recordings: padding for lost data then counts as any padding does. */
void lgn_replay_ignore_loss(struct lgn_replay *replay);

/* Whether it has met a gap or damage that it has yet to tell of, or to start again after. */
bool lgn_replay_is_passing_gap(const struct lgn_replay *replay);

/* After -ENOLINK: that gap. */
const struct lgn_gap *lgn_replay_gap(const struct lgn_replay *replay);

/* The default channel for an archive's replays, with a log that takes memory only as it fills. */
int lgn_replay_sparse_channel(const struct lgn_archive *archive, char channel[LGN_URI_MAX + 1]);

/* Hand a message that is split between two recordings from one replay, which has ended, to the one
 * that goes on from that position, before it is polled. `fragments` is zeroed while it holds none.
 */
void lgn_replay_take_fragments(struct lgn_replay *replay, struct lgn_assembler *fragments);
void lgn_replay_give_fragments(struct lgn_replay *replay, struct lgn_assembler *fragments);

/* A replay that is given another's before it is polled keeps the pause between the two. */
struct lgn_replay_clock *lgn_replay_clock(struct lgn_replay *replay);
