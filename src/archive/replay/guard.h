/* Keeps the replays of users who may only read out of the streams that others rely on.
 *
 * Invariant: such a replay does not start in one of replay/streams.h, is stopped when its stream
 * becomes one, and is never recorded here.
 * Thread: the conductor.
 */
#pragma once

#include "archive/control/call.h"
#include "base/agent.h"
#include "base/list.h"
#include "base/map.h"

struct lgn_replay_session;

struct lgn_guard {
    struct lgn_list replays;     /* struct lgn_replay_session. */
    struct lgn_map publications; /* Theirs, by registration id, until the driver has let go. */
    int64_t responses_seen, due_ns;
};

/* For a replay that is about to begin. Fails with -EPERM if it must not. */
int lgn_guard_admit(struct lgn_replay_session *replay, const struct lgn_control_session *session);

/* For a replay that has got its publication. */
int lgn_guard_note_publication(struct lgn_replay_session *replay);

void lgn_guard_release(struct lgn_replay_session *replay);

/* Stops the guarded replays into a stream that is about to be recorded. False until they have
 * gone. */
bool lgn_guard_make_way(struct lgn_archive_server *server, struct lgn_span channel,
                        int32_t stream_id);

/* Whether an image is of a guarded replay, which may have ended with its messages unread. */
bool lgn_guard_knows_image(const struct lgn_archive_server *server, int64_t image_id);

int lgn_guard_poll(struct lgn_archive_server *server);
void lgn_guard_watch(const struct lgn_archive_server *server, struct lgn_sleeper *sleeper);
void lgn_guard_close(struct lgn_guard *guard);
