/* The gaps that a reader of a stream meets between its recordings. Those inside a recording show in
 * its frames, where the replay finds them.
 */
#pragma once

#include "base/clock.h"
#include "base/list.h"
#include <longeron/archive.h>

/* How often a follower lists them, since a session can be lost with no change to any recording. */
#define LGN_GAP_LISTING_NS LGN_SECOND

/* Zero is empty. */
struct lgn_gap_list {
    struct lgn_list gaps; /* Of struct lgn_gap, oldest first. */
    bool ran_out_of_memory;
};

/* An lgn_gap_handler, whose context is the list. */
void lgn_gap_list_add(void *list, const struct lgn_gap *gap);
void lgn_gap_list_clear(struct lgn_gap_list *list);

/* Whether the gap ends where this recording begins. */
bool lgn_gap_precedes(const struct lgn_gap *gap, int64_t recording_id, int32_t session_id,
                      int64_t start_position);

/* Whether it lies beyond where this recording stops. */
bool lgn_gap_follows(const struct lgn_gap *gap, int64_t recording_id, int64_t stop_position);

/* Such a gap has its place by its time. */
static inline bool lgn_gap_has_no_recording(const struct lgn_gap *gap)
{
    return gap->recording_id < 0 && gap->next_recording_id < 0;
}

/* Whether a reader that has read nothing yet crosses a gap before its first recording, rather than
 * beginning after it. It does if it asked for a time at which the stream should have been recorded.
 */
static inline bool lgn_gap_cuts_start(const struct lgn_gap *gap, int64_t since_epoch_ms)
{
    return since_epoch_ms > 0 && gap->cause != LGN_GAP_LATE_JOIN;
}

/* Whether a recording that began at `start_ms` was joined along with the reader's first. */
static inline bool lgn_began_together(int64_t first_start_ms, int64_t first_stop_ms,
                                      int64_t start_ms)
{
    /* Publishers that are running when a recorder subscribes are all joined within this. */
    enum { JOINED_TOGETHER_MS = 2000 };
    return start_ms - JOINED_TOGETHER_MS < first_start_ms &&
           (first_stop_ms < 0 || first_stop_ms > start_ms);
}

/* Each fails with -ENOLINK, and says what is missing and how to go on. */
int lgn_fail_missing(const char *what);
int lgn_fail_at_gap(const struct lgn_gap *gap);
