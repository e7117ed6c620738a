/* A recording session: one image on its way into one recording, as the conductor sees it.
 *
 * Invariant: clients see the catalog entry, then the counters, then START. At the end they see the
 * stop position, then STOP, and then the counters go.
 * Thread: the conductor, but for `feed`.
 */
#pragma once

#include "archive/catalog/activity.h"
#include "archive/recording/intake.h"
#include "archive/recording/recorder.h"
#include "archive/recording/stop.h"
#include "archive/runtime/health.h"

enum lgn_recording_state {
    LGN_RECORDING_CATALOGUING, /* The store is making the entry active. */
    LGN_RECORDING_COUNTING,    /* The driver is adding the counters. */
    LGN_RECORDING_RUNNING,     /* The recorder has the feed. */
    LGN_RECORDING_ENDING,      /* The store is giving the entry its stop position. */
};

struct lgn_recording_session {
    struct lgn_archive_server *server;
    struct lgn_intake *intake;
    struct lgn_activity *activity; /* NULL until a new recording has its id. */
    struct lgn_image *image;       /* NULL once nothing will read it again. */
    enum lgn_recording_state state;
    bool announced; /* START or EXTEND has been sent. */
    bool told_to_stop;
    struct lgn_stop stop; /* From then on. */
    int64_t stopping_ns;  /* When it was first seen to be stopping, or INT64_MAX. */
    struct lgn_stall writing, syncing;
    int64_t join_position;
    int64_t event_position; /* The last that a recording event has told of. */
    struct lgn_request *adding_position, *adding_durable;
    struct lgn_link turn; /* In the server's `starting`, while COUNTING. */
    struct lgn_task task;
    struct lgn_feed feed;
};

/* Starts to record an image, or tells the intake's requester why not. */
void lgn_recording_session_begin(struct lgn_intake *intake, struct lgn_image *image);

/* Ends it once it has what has been offered so far. */
void lgn_recording_session_stop(struct lgn_recording_session *recording);

/* Ends it where it stands. */
void lgn_recording_session_cut(struct lgn_recording_session *recording);

/* Whether it has been told to stop, or its stream has ended, or it has failed. */
bool lgn_recording_session_is_stopping(const struct lgn_recording_session *recording);

/* When that was first seen, or INT64_MAX while it is not so. */
int64_t lgn_recording_session_stopping_since(struct lgn_recording_session *recording);

/* How far its stream is known to have got, and so will be recorded unless it is stopped. With
 * `counts_flight`, also as far as a remote sender could have sent. */
int64_t lgn_recording_session_horizon(const struct lgn_recording_session *recording,
                                      bool counts_flight);

int64_t lgn_recording_session_durable(const struct lgn_recording_session *recording);

/* Ends the sessions that the recorder has finished with. Returns how many. */
int lgn_recording_sessions_collect(struct lgn_archive_server *server);
