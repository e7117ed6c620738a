/* Lists the recordings of a channel and stream as they come, and keeps those that are yet to be
 * read. Noting them early shows if one is purged before its turn. One that has been passed is taken
 * up again once it has changed.
 *
 * Invariant: every recording of the channel below `unlisted_id` has been noted once, purged or not.
 */
#pragma once

#include "archive_client/catch_up/connection.h"
#include "archive_client/catch_up/passed.h"

struct lgn_stream_listing {
    struct lgn_catch_up_connection *connection;
    struct lgn_uri channel;   /* If the options have one. */
    int64_t resumed_start_ms; /* When the recording of the cursor that it resumes from began. */

    int64_t read_below_id; /* That cursor covers the recordings below this that have no place. */

    struct lgn_known_recording first; /* Of those that the reader wants, if it has a start time. */

    struct lgn_list upcoming; /* Of struct lgn_known_recording. */
    bool has_changed;         /* That has, since this was last cleared. */
    bool is_summed_up;        /* By lgn_order_sum_up(). */
    struct lgn_passed passed;
    int64_t *round; /* Their ids in order, as of when they began to be revisited. */
    size_t round_count, revisited;

    int64_t unlisted_id;
    struct lgn_cursor last_listed; /* Its id and start time, or zero. */
    int64_t unaccounted_id;        /* A listing has stepped over ids from here on; or INT64_MAX. */
    bool has_listed;
    int failure; /* Of a handler. */
};

void lgn_stream_listing_free(struct lgn_stream_listing *listing);

bool lgn_stream_listing_wants(const struct lgn_stream_listing *listing,
                              const struct lgn_recording_info *info,
                              const struct lgn_uri *recorded);

/* For each recording that the reader wants. */
void lgn_stream_listing_note_first(struct lgn_stream_listing *listing,
                                   const struct lgn_known_recording *recording);

/* Looks for new recordings, and waits for the answer. */
int lgn_stream_listing_update(struct lgn_stream_listing *listing);

/* Each looks whether passed recordings have changed: the next few, or all. */
int lgn_stream_listing_revisit(struct lgn_stream_listing *listing);
int lgn_stream_listing_revisit_all(struct lgn_stream_listing *listing);

/* Returns 1 if a passed recording of this one's session has changed. That is then to go first. */
int lgn_stream_listing_keep_order(struct lgn_stream_listing *listing,
                                  const struct lgn_known_recording *next);

/* Frees an upcoming recording. */
void lgn_stream_listing_drop(struct lgn_stream_listing *listing,
                             struct lgn_known_recording *recording);
