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

    struct lgn_list upcoming; /* In order, from `next` on. */
    size_t next;
    struct lgn_passed passed;
    int64_t *round; /* Their ids in order, as of when they began to be revisited. */
    size_t round_count, revisited;

    struct lgn_request *request;
    int64_t unlisted_id, due_ns;
    int64_t unaccounted_id; /* A listing has stepped over ids from here on; or INT64_MAX. */
    bool has_listed;
    int failure; /* Of a handler. */
};

void lgn_stream_listing_free(struct lgn_stream_listing *listing);

bool lgn_stream_listing_wants(const struct lgn_stream_listing *listing,
                              const struct lgn_recording_info *info,
                              const struct lgn_uri *recorded);

/* Looks for new recordings now and then, without blocking. */
int lgn_stream_listing_poll(struct lgn_stream_listing *listing, int64_t now_ns);

/* Looks for them now, and waits for the answer. */
int lgn_stream_listing_update(struct lgn_stream_listing *listing);

/* A session has one listing at a time, so this comes before any other. */
int lgn_stream_listing_finish(struct lgn_stream_listing *listing);

/* Looks whether the next few of the passed recordings have changed. */
int lgn_stream_listing_revisit(struct lgn_stream_listing *listing);

static inline bool lgn_stream_listing_has_next(const struct lgn_stream_listing *listing)
{
    return listing->next < listing->upcoming.count;
}

static inline const struct lgn_known_recording *
lgn_stream_listing_peek(const struct lgn_stream_listing *listing)
{
    return lgn_list_at(&listing->upcoming, listing->next);
}

/* If a passed recording of the next one's session has changed, this makes that one the next. */
int lgn_stream_listing_keep_order(struct lgn_stream_listing *listing);

struct lgn_known_recording lgn_stream_listing_take(struct lgn_stream_listing *listing);
