/* The client and the session that a catch-up subscription's thread has to itself, and how it waits.
 *
 * Invariant: while it waits for an answer, it goes on reading, so that no publisher waits with it.
 * Thread: that one, for all but `state` and `stopping`.
 */
#pragma once

#include "archive_client/session/session.h"

enum { LGN_GAP_TEXT_MAX = 400 };

/* Something more for which a pause is to end. */
struct lgn_awaited {
    struct lgn_request *request;
    struct lgn_replay *replay;
};

/* The reading that goes on meanwhile. */
struct lgn_background {
    /* Makes one pass, and pauses if neither that nor the caller did any work. */
    int (*work)(struct lgn_background *background, int work_count, struct lgn_awaited awaited);
    /* Lets go of every replay and live stream, before something that makes no passes. */
    void (*stop)(struct lgn_background *background);
};

struct lgn_catch_up_connection {
    struct lgn_catch_up_options
        *options; /* Only the loss of its cursor's recording changes them. */
    _Atomic enum lgn_catch_up_state state;
    atomic_bool stopping;
    struct lgn_client *client;
    struct lgn_archive *archive;
    struct lgn_request *request;
    struct lgn_background *background;
    struct lgn_sleeper sleeper;
    bool has_read_any;

    /* See role.h. */
    struct lgn_archive_role role; /* Its kind is 0 if the archive cannot be one of a pair. */
    bool has_several;             /* Addresses. */
    bool is_ahead;                /* That of a standby was the last failure. */
    int64_t connected_ns, role_asked_ns, ahead_since_ns, ahead_ns;

    int failures;      /* In a row, with no message between them. */
    int64_t failed_id; /* The recording that the last of them came from, or -1. */
};

/* Another publisher's messages do not show that a recording's obstacle has passed. */
static inline void lgn_catch_up_note_progress(struct lgn_catch_up_connection *connection,
                                              int64_t recording_id)
{
    if (connection->failed_id < 0 || connection->failed_id == recording_id) {
        connection->failures = 0;
        connection->failed_id = -1;
    }
}

/* Waits for `request`, unless `started` is a failure. */
int lgn_catch_up_finish(struct lgn_catch_up_connection *connection, int started);

/* Makes an `_async` call of the archive and waits for it, or fails with -ECANCELED once stopping.
 */
#define LGN_CATCH_UP_ASK(connection, call, ...)                                                    \
    lgn_catch_up_finish(connection,                                                                \
                        atomic_load(&(connection)->stopping)                                       \
                            ? -ECANCELED                                                           \
                            : call((connection)->archive, __VA_ARGS__, &(connection)->request))

/* Of messages that are gone. Returns 0 if the reader may go on past them, having told it. */
int lgn_catch_up_report_purge(const struct lgn_catch_up_connection *connection, bool is_owed,
                              const char *gap);

/* Opens a replay of part of a recording, to look at it. It is an lgn_overlap_opener. */
int lgn_catch_up_open_part(void *connection, int64_t recording_id, int64_t position, int64_t length,
                           struct lgn_replay **replay);
