/* One replication's state, and the stages that it goes through.
 *
 * Thread: the conductor.
 */
#pragma once

#include "archive/recording/intake.h"
#include "archive/replication/route.h"
#include "archive/replication/times.h"
#include "archive_client/internal.h"
#include "base/lookups.h"
#include "store/entry.h"

struct lgn_copy;

/* Returns the work done, LGN_COPY_OVER, or a failure for the requester to hear of. */
typedef int lgn_copy_stage(struct lgn_copy *copy);
enum { LGN_COPY_OVER = INT32_MAX };

struct lgn_copy {
    struct lgn_archive_server *server;
    struct lgn_requester requester; /* Its correlation id is the replication's id. */
    struct lgn_task task;

    /* What was asked for. */
    struct lgn_route route;
    int64_t source_id, destination_id, stop_position;
    int32_t source_stream_id, session_id, max_read_length;
    struct lgn_bytes credentials;

    lgn_copy_stage *stage;
    int64_t deadline_ns; /* Of the stage. */
    int64_t ask_at_ns;   /* When a merge may next ask for the source's position, or INT64_MAX. */
    struct lgn_request *request;
    enum lgn_archive_error error; /* For a stage's failure. */
    bool stop_wanted;
    struct lgn_lookup *lookup;
    bool lent;   /* To the store, so no stage runs until that is done. */
    int failure; /* Set by lgn_copy_fail_later(), with `failure_text`. */
    char failure_text[LGN_ERROR_TEXT_MAX];

    struct lgn_archive *source;
    struct lgn_catalog_entry described; /* Its strings lie in `strings`. */
    char *strings;
    struct lgn_archive_runs runs; /* The source's latest answer. */
    uint64_t run_id;              /* The source's last, which what is copied will carry; or 0. */
    struct lgn_comparison *comparison;
    bool resumes, is_ordering;
    int64_t position;        /* From which it copies. */
    int64_t source_position; /* The source's latest answer, during a merge. */
    int64_t replay_id;       /* The source's, or -1. */
    struct lgn_intake *intake;
    struct lgn_times times;
    bool has_live, merged;
};

/* The first stage. */
int lgn_copy_begin(struct lgn_copy *copy);

/* The first stage of a live merge, once the replay is being recorded. */
int lgn_copy_begin_merge(struct lgn_copy *copy);

/* For stages: goes on to `next`, which has the message timeout if `timed`. Returns 1. */
int lgn_copy_enter(struct lgn_copy *copy, lgn_copy_stage *next, bool timed);

/* For stages: polls `request`. Returns 1 once it has succeeded, 0 until then, or its failure. */
int lgn_copy_await(struct lgn_copy *copy);

/* For callbacks: keeps the first failure for the next stage. */
void lgn_copy_fail_later(struct lgn_copy *copy, int code, const char *text);

/* The session that is recording the copy, or NULL once the recorder has finished with it. */
const struct lgn_recording_session *lgn_copy_recording(const struct lgn_copy *copy);

/* For a stage that finds the recording gone: LGN_COPY_OVER, or a failure if it broke off. */
int lgn_copy_judge_end(const struct lgn_copy *copy);
