/* Takes the reader out of recordings and into others: finds where a session goes on, and what is
 * missing on the way.
 *
 * Invariant: a recording is entered or passed only once the gaps there have been accepted, so a
 * reader that fails at one, and resumes, fails there again.
 */
#pragma once

#include "archive_client/catch_up/current.h"
#include "archive_client/catch_up/listing.h"
#include "archive_client/replay/gaps.h"

/* Zero, with the first set, has crossed nothing. */
struct lgn_crossing {
    struct lgn_stream_listing *listing;

    struct lgn_gap_list listed;
    int64_t listed_below_id; /* The recordings that were known by then. */
    bool has_listed;
    int64_t mentioned_ms; /* Gaps of no session that began by then have been dealt with. */

    /* For the reader, before and after it is told of places. */
    struct lgn_gap_list leaving, entering;
};

/* Returns 1 once `current` is set to an upcoming recording, 0 if it is too early to tell what lies
 * before that, or a failure. */
int lgn_crossing_enter(struct lgn_crossing *crossing, const struct lgn_known_recording *next,
                       struct lgn_current_recording *current);

/* For a recording that has been read to its stop: puts the gaps beyond it in `leaving`, and gives
 * the first known one, or NULL. Then either the recording is passed, or that list is cleared. */
int lgn_crossing_look_beyond(struct lgn_crossing *crossing,
                             const struct lgn_current_recording *current,
                             const struct lgn_gap **known);
int lgn_crossing_pass(struct lgn_crossing *crossing, struct lgn_current_recording *current);

/* Returns 1 if an unfinished recording reaches beyond where the reader is in it. */
int lgn_crossing_has_unread(struct lgn_crossing *crossing,
                            const struct lgn_known_recording *recording, int64_t finished_at);

/* Adds the times when nothing listened to `leaving`. A recording can span many of them. */
int lgn_crossing_note_outages(struct lgn_crossing *crossing);

int lgn_crossing_list_gaps(struct lgn_crossing *crossing);

/* Both are for the next known outage that has been listed. The first lowers `order_ns` to that of
 * this recording's first message since it began. The second fails at it, or if gaps are skipped
 * adds it to `leaving`. */
int lgn_crossing_find_outage(struct lgn_crossing *crossing, int64_t recording_id,
                             int64_t *order_ns);
int lgn_crossing_meet_outage(struct lgn_crossing *crossing);

void lgn_crossing_free(struct lgn_crossing *crossing);
