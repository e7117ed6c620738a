/* A recording session: one image on its way into one recording, as the conductor sees it. Its
 * subscription takes it from each state to the next.
 *
 * Invariant: clients see the catalog entry, then the counters, then START. At the end they see the
 * stop position, then STOP, and then the counters go.
 * Thread: the conductor, but for `input`.
 */
#pragma once

#include "archive/recording/recorder.h"
#include "archive/recording/stop.h"
#include "archive/replay/session.h"
#include "archive/runtime/stall.h"
#include "archive/runtime/wall_clock.h"
#include "store/gap_event.h"

enum lgn_recording_state {
    LGN_RECORDING_CATALOGUING, /* The store is making the entry active. */
    LGN_RECORDING_COUNTING,    /* The driver is adding the counters. */
    LGN_RECORDING_RUNNING,     /* The recorder has the input. */
    LGN_RECORDING_ENDING,      /* The store is giving the entry its stop position. */
};

/* What the sessions of one subscription have in common. */
struct lgn_recording_params {
    struct lgn_requester requester; /* Gets the OK, the signals and the errors. */
    int64_t subscription_id;
    int64_t extended_id; /* The recording to extend, or -1. */
    char *original_channel;
    const char *stripped_channel;
    struct lgn_timeline *timeline; /* If a replication has given it one. */
    uint64_t run_id;               /* Likewise: that of its source. */
    bool is_copy;                  /* It is a replication's. */
    /* A standing recording's, which is woken when one of its sessions has begun or is over. */
    struct lgn_task *standing;
};

/* How a standing recording's session is to begin, and how it has ended. */
struct lgn_recording_attempt {
    int64_t recording_id; /* To extend, or -1. Afterwards, the one that it wrote, if any. */
    bool takes_over;      /* Another recording has all that comes before. */
    int64_t waiting_ns;   /* Since when the image's frames may have been waiting. */

    struct lgn_recording_session *session; /* NULL once it is over. */
    int64_t ended_ns;                      /* What it left in the image came after this; or 0. */
    enum lgn_ending ending;                /* 0 if it never began. */
    struct lgn_outcome outcome;
};

struct lgn_recording_sessions {
    struct lgn_archive_context *archive;
    struct lgn_archive_catalog *catalog;
    struct lgn_recorder *recorder;
    struct lgn_replays *replays;
    struct lgn_wall_clock *clock;
    struct lgn_link starting; /* Those that wait for their counters, oldest first. */
    int64_t places;           /* Taken under the limit. What is being set up holds one. */
};

struct lgn_recording_session {
    struct lgn_archive_context *archive;
    struct lgn_recording_sessions *sessions;
    const struct lgn_recording_params *params;
    struct lgn_open_recording *open; /* NULL until a new recording has its id. */
    struct lgn_image *image;         /* NULL once nothing will read it again. */
    enum lgn_recording_state state;
    int64_t extended_id, recording_id;     /* Each may be -1. */
    struct lgn_recording_attempt *attempt; /* NULL, but for a standing recording's. */
    int64_t origin;                        /* Where its publisher began, or -1. */
    int64_t padding_due_ns;
    bool is_shut_down; /* It was told to stop only because the archive is leaving. */
    bool announced;    /* START or EXTEND has been sent. */
    bool told_to_stop;
    struct lgn_stop stop; /* From then on. */
    int64_t stopping_ns;  /* When it was first seen to be stopping, or INT64_MAX. */
    struct lgn_stall writing, syncing;
    int64_t join_position;
    int64_t event_position; /* The last that a recording event has told of. */
    struct lgn_request *adding_position, *adding_durable;
    struct lgn_link turn; /* In `starting`, while COUNTING. */
    struct lgn_task task;
    struct lgn_recorder_input input;
};

/* Neither IPC nor a spy's. */
static inline bool lgn_image_is_remote(const struct lgn_image *image)
{
    return strcmp(lgn_image_info(image)->source, "aeron:ipc") != 0;
}

typedef void lgn_change_handler(void *recording, const struct lgn_change *change, int64_t result);

/* It begins at the image's position. Retains the image and takes a place under the limit. NULL for
 * want of memory. */
struct lgn_recording_session *lgn_recording_session_new(struct lgn_recording_sessions *sessions,
                                                        const struct lgn_recording_params *params,
                                                        struct lgn_image *image,
                                                        struct lgn_recording_attempt *attempt);

/* Has the store make the entry active. */
int lgn_recording_session_catalogue(struct lgn_recording_session *recording,
                                    lgn_change_handler *done);

/* Takes that change's writer, and begins to add the counters. After a failure it must be ended. */
int lgn_recording_session_add_counters(struct lgn_recording_session *recording,
                                       const struct lgn_change *change);

/* Returns 1 once it has its counters, has signalled and has gone to the recorder; 0 until then. */
int lgn_recording_session_start(struct lgn_recording_session *recording);

/* For its task after a stop: tells the recorder when the time has come. Returns the work done. */
int lgn_recording_session_poll_stop(struct lgn_recording_session *recording);

/* For its task while it runs: puts what the recorder has found padded on record. */
int lgn_recording_session_note_padding(struct lgn_recording_session *recording);

/* Puts on record how it has ended, and has the store give the entry its stop position. The image
 * has been released. */
void lgn_recording_session_end(struct lgn_recording_session *recording, lgn_change_handler *done);

/* Tells replays and the requester what that change made of it. */
void lgn_recording_session_announce_stop(struct lgn_recording_session *recording,
                                         const struct lgn_change *change);

void lgn_recording_session_free(struct lgn_recording_session *recording);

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
