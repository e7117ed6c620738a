/* A catch-up subscription. Its thread has a client and a session of its own, and copies messages
 * from a replay or the live stream to the reader.
 *
 * Invariant: everything of a recording from where we began up to `position` has been handed off
 * once. Each source resumes from there, so changing sources neither skips nor repeats.
 * Thread: its own, for all but `handoff`, `state` and `stopping`.
 */
#pragma once

#include "archive_client/catch_up/handoff.h"
#include "archive_client/session/session.h"
#include "base/map.h"

/* The longest that the thread sleeps, and so takes to stop. */
#define LGN_CATCH_UP_NAP_NS (50 * LGN_MS)

enum { LGN_GAP_TEXT_MAX = 200 };

/* A recording to read, as it was first seen. */
struct lgn_chapter {
    int64_t id, start_position, start_epoch_ms;
    int32_t session_id, initial_term_id;
    struct lgn_passed_recording left; /* Once it has been passed. */
    bool was_left_somewhere;          /* By an earlier reader, whose options do not say where. */
    bool was_purged;                  /* When it was first seen. */
    bool wants_beginning;             /* The reader must be told of what had been purged by then. */
    bool is_owed;                     /* It began before that purge, so to be told is to fail. */
};

struct lgn_chapter lgn_chapter_of(const struct lgn_recording_info *info);

/* The chapters that are yet to be read, in order. */
struct lgn_upcoming {
    struct lgn_chapter *chapters;
    size_t first, end, capacity;
};

int lgn_upcoming_add(struct lgn_upcoming *upcoming, const struct lgn_chapter *chapter);

/* The chapters that have been left, which may yet be extended. */
struct lgn_passed {
    struct lgn_map by_id;
    struct lgn_map by_session; /* The one that got furthest. */
    int64_t highest_id;        /* That the options name. */
    int64_t *round;            /* Their ids in order, as of when they began to be revisited. */
    size_t round_count, revisited;
    struct lgn_list untold; /* Places for on_pass. */
    size_t told_count;
};

int lgn_passed_load(struct lgn_passed *passed, const struct lgn_passed_recording *places,
                    size_t count);
void lgn_passed_remove(struct lgn_passed *passed, int64_t id);
void lgn_passed_free(struct lgn_passed *passed);

/* One session can be recorded twice over. Returns how far `next` was read in another recording. */
int64_t lgn_passed_overlap(const struct lgn_passed *passed, const struct lgn_chapter *next);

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
    int64_t fingerprint;           /* Of the message that ends there, or 0. */
    bool is_proved_by_run;         /* At the last check, that message's run reached so far. */
    int64_t checked_stop_ms;       /* The recording's stop time then. */
    int64_t finished_at;           /* The stop position that was last read up to, or -1. */
    struct lgn_recording_info now; /* Its latest description. The strings are not kept. */
    struct lgn_uri recorded_channel;
    bool was_recorded_locally, is_purged;
    int64_t join_at_ns, rejoin_delay_ns; /* When to try the live stream next. */

    /* The channel's later recordings. Noting them early shows if one is purged before its turn. */
    struct lgn_upcoming upcoming;
    int64_t unlisted_id, survey_at_ns;
    int64_t unaccounted_id; /* A listing has stepped over ids from here on; or INT64_MAX. */
    bool has_surveyed, survey_failed;
    struct lgn_request *survey;

    struct lgn_passed passed;
    int64_t resumed_start_ms; /* When the recording of the cursor that it resumes from began. */
};

static inline void lgn_catch_up_move_to(struct lgn_catch_up *catch_up, int64_t position)
{
    if (position != catch_up->position)
        catch_up->fingerprint = 0;
    catch_up->position = position;
}

/* Waits until the handoff has room. */
int lgn_catch_up_await_reader(struct lgn_catch_up *catch_up);

/* Returns 0 if the reader may go on past the gap, having told it. */
int lgn_catch_up_report_gap(struct lgn_catch_up *catch_up, bool is_owed, const char *gap);

/* Reports a gap, and moves back, if the chapter now has other messages than those that were read.
 * `end` is how far it has been recorded. */
int lgn_catch_up_check_place(struct lgn_catch_up *catch_up, int64_t end);

/* Moves to where a chapter that `was_left_somewhere` was left, or earlier. */
int lgn_catch_up_infer_place(struct lgn_catch_up *catch_up);

/* The chapter's runs from the position on, and how far that of the last message reaches. */
int lgn_catch_up_ask_runs(struct lgn_catch_up *catch_up, struct lgn_archive_runs *runs);

/* Notes that a chapter has been left. The reader hears of it by lgn_catch_up_tell_passed(). */
int lgn_catch_up_pass(struct lgn_catch_up *catch_up, const struct lgn_chapter *chapter);
int lgn_catch_up_tell_passed(struct lgn_catch_up *catch_up);

/* Returns 1 if the recording had been passed. If it has changed since, it is now upcoming. */
int lgn_catch_up_review(struct lgn_catch_up *catch_up, const struct lgn_recording_info *info);

/* Reviews the next few of the passed recordings. */
int lgn_catch_up_revisit(struct lgn_catch_up *catch_up);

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
