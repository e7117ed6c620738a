/* A replay session: a range of one recording on its way to one publication, as the conductor sees
 * it.
 *
 * Invariant: its request is answered at most once, with OK only after the position has proved good
 * and the publication exists, or once it is stopped. It holds a place under the limit from the
 * request until it ends or is stopped.
 * Thread: the conductor, but for `playback`.
 */
#pragma once

#include "archive/control/request.h"
#include "archive/replay/replayer.h"

enum lgn_replay_state {
    LGN_REPLAY_SESSION_CHECKING,   /* The replayer is checking the position. */
    LGN_REPLAY_SESSION_PUBLISHING, /* The driver is adding the publication. */
    LGN_REPLAY_SESSION_WAITING,    /* An earlier replay's publication still has what it needs. */
    LGN_REPLAY_SESSION_PLAYING,
};

struct lgn_replays {
    struct lgn_archive_context *archive;
    struct lgn_archive_catalog *catalog;
    struct lgn_replayer *replayer;
    struct lgn_map by_serial; /* struct lgn_replay_session. */
    int64_t last_serial;
    int64_t places; /* Taken under the limit. */

    struct lgn_list restricted;             /* See replay/restriction.h. */
    struct lgn_map restricted_publications; /* By registration id, until the driver has let go. */
};

struct lgn_replay_session {
    struct lgn_replays *replays;
    struct lgn_requester requester;
    struct lgn_open_recording *open;
    enum lgn_replay_state state;
    int32_t serial, stream_id;
    int64_t id; /* -1 until it has a publication. */
    char *channel;
    bool is_interrupted; /* It was stopped with all others, so its client may not know. */
    bool is_restricted;
    struct lgn_request *adding;
    bool waits_for_memory;
    int remains; /* How many closed publications had its session id, or memory, at the last try. */
    int64_t look_ns, give_up_ns; /* For those to go. Both are 0 before the first clash. */
    struct lgn_task task;
    struct lgn_playback playback;
};

struct lgn_replay_spec {
    struct lgn_requester requester; /* Gets the OK and the errors. */
    const struct lgn_catalog_entry *entry;
    int64_t position, end; /* The end is INT64_MAX for as far as it can go. */
    struct lgn_bound bound;
    const char *channel;
    int32_t stream_id, max_read_length;
    bool is_restricted, replicated_only;
};

int lgn_replay_session_begin(struct lgn_replays *replays, const struct lgn_replay_spec *spec);

/* Whether the limit on replays leaves no room for another. */
bool lgn_replays_are_full(const struct lgn_replays *replays);
int64_t lgn_replays_spare(const struct lgn_replays *replays);

void lgn_replay_session_stop(struct lgn_replay_session *replay);

/* Stops the replays of one recording, or of all for -1. */
void lgn_replays_stop(struct lgn_replays *replays, int64_t recording_id);

/* Tells a recording's followers where it has stopped. */
void lgn_replays_set_stop(struct lgn_replays *replays, struct lgn_open_recording *open,
                          int64_t stop_position);

/* A bounded replay, unlike any other, follows its recording into an extension. */
void lgn_replays_resume_bounded(struct lgn_replays *replays, struct lgn_open_recording *open);

/* Takes the sessions that the replayer has finished with to their next state. Returns how many. */
int lgn_replay_sessions_collect(struct lgn_replays *replays);

/* It has no sessions left. */
void lgn_replays_close(struct lgn_replays *replays);

static inline bool lgn_replay_session_is_stopping(const struct lgn_replay_session *replay)
{
    return atomic_load(&replay->playback.cancelled);
}

/* Whether it has been stopped, has sent everything or has lost its subscriber. Its client may know
 * that before the replayer has given it back. */
bool lgn_replay_session_is_over(const struct lgn_replay_session *replay);

/* It will read nothing below this. */
static inline int64_t lgn_replay_session_position(const struct lgn_replay_session *replay)
{
    return lgn_acquire(&replay->playback.position);
}
