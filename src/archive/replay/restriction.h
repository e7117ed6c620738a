/* The replays of users who may only read, which must stay out of the streams that others rely on.
 *
 * Invariant: such a replay is stopped when its stream comes into use, and is never recorded here.
 * Thread: the conductor.
 */
#pragma once

#include "archive/replay/session.h"

/* Whether a replay on one channel could reach another. In doubt, it could. */
bool lgn_replay_runs_into(const char *replay_channel, struct lgn_span channel);

/* Returns -EPERM. Here and below, `use` completes "that stream ...". */
int lgn_fail_stream_in_use(int64_t recording_id, int32_t stream_id, const char *use);

/* Stops those that run into a stream. Returns whether there were any, stopping or not. */
bool lgn_restricted_replays_stop(struct lgn_replays *replays, int32_t stream_id,
                                 struct lgn_span channel, const char *use);

/* Whether an image is of such a replay, which may have ended with its messages unread. */
bool lgn_is_restricted_image(const struct lgn_replays *replays, int64_t image_id);

/* Forgets the publications that the driver has let go of. */
void lgn_restricted_replays_prune(struct lgn_replays *replays);
