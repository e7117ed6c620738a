/* The conductor's state, for it and for the module that mends that after a failover. */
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
