/* Decides which recordings a catch-up subscription has open, and starts the reading of each. All
 * that asks the archive a question, and waits for the answer, is done from here.
 *
 * Invariant: everything of a recording from where we began up to its position has been queued or
 * read ahead once, and a recording is passed only once it has been queued to its stop. A replay and
 * the live stream each resume from that position, so changing between them neither skips nor
 * repeats.
 */
#pragma once

#include "archive_client/catch_up/replay_share.h"
#include "archive_client/catch_up/telling.h"

struct lgn_catch_up_conductor {
    struct lgn_catch_up_connection *connection;
    struct lgn_stream_listing listing;
    struct lgn_crossing crossing;
    struct lgn_catch_up_merge merge;
    struct lgn_replay_share share;
    struct lgn_telling telling;

    bool has_named;                    /* The recording that the options name has been opened. */
    struct lgn_list unfinished;        /* Scratch: the open recordings, and then the upcoming. */
    struct lgn_known_recording *next;  /* Upcoming, or NULL. */
    struct lgn_open_recording *at_gap; /* Nothing is read until this one's lost end heals. */
    int64_t outage_ns; /* The order of the first message after a known outage, or INT64_MAX. */
    int64_t gaps_due_ns, listed_ns, enters_at_ns, paused_until_ns;
    size_t turn;
};

/* The connection has its options. It needs freeing whatever the result. */
int lgn_catch_up_conductor_init(struct lgn_catch_up_conductor *conductor,
                                struct lgn_catch_up_connection *connection,
                                struct lgn_message_queue *queue);
void lgn_catch_up_conductor_free(struct lgn_catch_up_conductor *conductor);

/* Reads until a failure, which it returns, holding nothing of the connection's any more. It can be
 * run again with a new one. */
int lgn_catch_up_conductor_run(struct lgn_catch_up_conductor *conductor);
