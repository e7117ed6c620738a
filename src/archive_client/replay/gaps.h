/* The gaps that a reader of a stream meets between its recordings. Those inside a recording show in
 * its frames, where the replay finds them.
 */
#pragma once

#include "base/list.h"
#include <longeron/archive.h>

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

/* Each fails with -ENOLINK, and says what is missing and how to go on. */
int lgn_fail_missing(const char *what);
int lgn_fail_at_gap(const struct lgn_gap *gap);
