/* Takes the reader from one recording to the next: finds where it goes on, and what is missing on
 * the way.
 *
 * Invariant: a recording is passed only once the gaps around it have been accepted, so a reader
 * that fails at one, and resumes, fails there again.
 */
#pragma once

#include "archive_client/catch_up/current.h"
#include "archive_client/catch_up/listing.h"
#include "archive_client/replay/gaps.h"

/* Zero, with the first two set, has crossed nothing. */
struct lgn_crossing {
    struct lgn_current_recording *current;
    struct lgn_stream_listing *listing;

    struct lgn_gap_list listed;
    int64_t listed_below_id; /* The recordings that were known by then. */
    bool has_listed;
    int64_t mentioned_ms; /* Gaps of no session that began by then have been dealt with. */

    /* For the reader, before and after it is told of the recording that it has passed. */
    struct lgn_gap_list leaving, entering;
    struct lgn_cursor entered; /* Its place after the last of those, or zero. */
};

/* The current recording, if any, has been read to its stop, and another is upcoming. Returns 1 once
 * that is the current one, 0 if it is too early to tell what lies between, or a failure. */
int lgn_crossing_take_next(struct lgn_crossing *crossing);

/* Adds the times when nothing listened to `leaving`. A recording can span many of them. */
int lgn_crossing_note_outages(struct lgn_crossing *crossing);

void lgn_crossing_free(struct lgn_crossing *crossing);
