/* A catch-up subscription. Its thread has a client and a session of its own, and copies messages
 * from a replay or the live stream to the reader.
 *
 * Invariant: everything of a recording from where we began up to `position` has been handed off
 * once. Each source resumes from there, so changing sources neither skips nor repeats.
 * Thread: its own, for all but `handoff`, `state` and `stopping`.
 */
#pragma once

#include "archive_client/catch_up/handoff.h"
#include "archive_client/session.h"

/* The longest that the thread sleeps, and so takes to stop. */
#define LGN_CATCH_UP_NAP_NS (50 * LGN_MS)

/* A recording to read, as it was first seen. */
struct lgn_chapter {
    int64_t id, start_position, start_epoch_ms;
    int32_t session_id, initial_term_id;
    int64_t left_at, stop_epoch_ms; /* Once it has been passed: where, and when it had stopped. */
    bool was_purged;                /* Already then. */
    bool wants_beginning;           /* The reader must be told of what had been purged by then. */
    bool is_owed;                   /* It began before that purge, so to be told is to fail. */
};

struct lgn_chapter lgn_chapter_of(const struct lgn_recording_info *info);
int lgn_chapters_add(struct lgn_list *chapters, struct lgn_chapter chapter);
void lgn_chapters_remove(struct lgn_list *chapters, size_t index);

struct lgn_catch_up {
    struct lgn_handoff handoff;
    _Atomic enum lgn_catch_up_state state;
    _Atomic bool stopping;
    pthread_t thread;

    struct lgn_catch_up_options options; /* These three point only at copies. */
    struct lgn_client_options client_options;
    struct lgn_archive_options archive_options;
    struct lgn_list copies;
    struct lgn_uri channel; /* If the options have one. */

    struct lgn_client *client;
    struct lgn_archive *archive;
    struct lgn_sleeper sleeper;
    int failures; /* In a row, with no message between them. */

    /* Where we are. */
    bool has_chapter;
    struct lgn_chapter chapter;
    int64_t position;
    int64_t finished_at;           /* The stop position that was last read up to, or -1. */
    struct lgn_recording_info now; /* Its latest description. The strings are not kept. */
    struct lgn_uri recorded_channel;
    bool was_recorded_locally, is_purged;
    int64_t join_at_ns, rejoin_delay_ns; /* When to try the live stream next. */

    /* The channel's later recordings. Noting them early shows if one is purged before its turn. */
    struct lgn_list upcoming;
    int64_t unlisted_id, survey_at_ns;
    bool has_surveyed, survey_failed;
    struct lgn_request *survey;

    /* Its earlier ones, which may yet be extended. */
    struct lgn_list passed;
    size_t revisits;
};

/* Waits for a request that has just been started, or fails with -ECANCELED once stopping. */
int lgn_catch_up_finish(struct lgn_catch_up *catch_up, int started, struct lgn_request **request);

/* Waits until the current or a later recording has something to read, and makes it the chapter. */
int lgn_catch_up_locate(struct lgn_catch_up *catch_up);

/* Looks for the channel's new recordings now and then, without blocking. */
int lgn_catch_up_survey(struct lgn_catch_up *catch_up, int64_t now_ns);

/* Looks for them now, and waits for the answer. */
int lgn_catch_up_survey_now(struct lgn_catch_up *catch_up);

/* A session has one listing at a time, so this comes before any other. */
int lgn_catch_up_finish_survey(struct lgn_catch_up *catch_up);

bool lgn_catch_up_is_of_channel(const struct lgn_catch_up *catch_up,
                                const struct lgn_recording_info *info);

/* Hands off the chapter's messages. Returns 0 when it is time to locate again. */
int lgn_catch_up_follow(struct lgn_catch_up *catch_up);

/* The channel on which the chapter's session is live. False if it cannot be joined from here. */
bool lgn_catch_up_live_channel(const struct lgn_catch_up *catch_up, char channel[LGN_URI_MAX + 1]);
