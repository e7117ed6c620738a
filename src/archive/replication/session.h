/* A replication session: its state, and what its stages have in common.
 *
 * Thread: the conductor.
 */
#pragma once

#include "archive/recording/subscription.h"
#include "archive/replication/arrival_times.h"
#include "archive/replication/channels.h"
#include "archive_client/internal.h"
#include "base/lookups.h"
#include "store/entry.h"

struct lgn_replications {
    struct lgn_archive_context *archive;
    struct lgn_archive_catalog *catalog;
    struct lgn_recording_subscriptions *subscriptions;
    struct lgn_map by_id;        /* struct lgn_replication_session. */
    struct lgn_lookups *lookups; /* It is opened when first needed. */
};

struct lgn_replication_session;

/* Returns the work done, LGN_REPLICATION_OVER, or a failure for the requester to hear of. */
typedef int lgn_replication_stage(struct lgn_replication_session *session);
enum { LGN_REPLICATION_OVER = INT32_MAX };

struct lgn_replication_session {
    struct lgn_archive_context *archive;
    struct lgn_replications *replications;
    struct lgn_requester requester; /* Its correlation id is the replication's id. */
    struct lgn_task task;

    /* What was asked for. */
    struct lgn_replication_channels channels;
    int64_t source_id, destination_id, stop_position;
    int32_t source_stream_id, session_id, max_read_length;
    struct lgn_bytes credentials;

    lgn_replication_stage *stage, *when_answered;
    int64_t deadline_ns; /* Of the stage. */
    int64_t ask_at_ns;   /* When a merge may next ask for the source's position, or INT64_MAX. */
    struct lgn_request *request;
    enum lgn_archive_error error; /* For a stage's failure. */
    bool stop_wanted;
    struct lgn_lookup *lookup;
    bool awaits_job; /* Of the store or a worker: no stage runs until that is done. */
    int failure;     /* Set by lgn_replication_fail_later(), with `failure_text`. */
    char failure_text[LGN_ERROR_TEXT_MAX];

    struct lgn_archive *source;
    struct lgn_catalog_entry described; /* Its strings lie in `strings`. */
    char *strings;
    struct lgn_archive_runs runs; /* The source's latest answer. */
    uint64_t run_id;              /* The source's last, which what is copied will carry; or 0. */
    struct lgn_comparison *comparison;
    bool resumes, is_ordering;
    int64_t position;        /* From which it copies. */
    int64_t source_position; /* The source's latest answer, in a comparison or a merge. */
    int64_t replay_id;       /* The source's, or -1. */
    struct lgn_recording_subscription *subscription;
    struct lgn_arrival_times times;
    bool has_live, merged;
};

/* For stages: goes on to `next`, which has the message timeout if `timed`. Returns 1. */
int lgn_replication_enter(struct lgn_replication_session *session, lgn_replication_stage *next,
                          bool timed);

/* For stages: goes on to `next` once `request` has succeeded, unless `started` is a failure.
 * Requests time themselves out, with a better message than a deadline here could give. */
int lgn_replication_wait_for(struct lgn_replication_session *session, int started,
                             lgn_replication_stage *next);

/* For stages that look at a failure: polls `request`, and returns 1, 0 for now, or that. */
int lgn_replication_await(struct lgn_replication_session *session);

/* For callbacks: keeps the first failure for the next stage. */
void lgn_replication_fail_later(struct lgn_replication_session *session, int code,
                                const char *text);

/* The session that is recording the copy, or NULL once the recorder has finished with it. */
const struct lgn_recording_session *
lgn_replication_recording(const struct lgn_replication_session *session);

/* For a stage that finds the recording gone: LGN_REPLICATION_OVER, or a failure if it broke off. */
int lgn_replication_check_end(const struct lgn_replication_session *session);
