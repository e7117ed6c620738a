/* One session can be recorded twice over. But a publisher that sets its own session and term ids
 * can also start again, and put other messages at the same positions. Only the frames tell which it
 * is.
 */
#pragma once

#include "archive_client/replay/replay.h"

/* Opens a replay for the comparison. */
typedef int lgn_overlap_opener(void *context, int64_t recording_id, int64_t position,
                               int64_t length, struct lgn_replay **replay);

struct lgn_overlap {
    int64_t earlier_id, later_id;
    int64_t from, to;    /* Both recordings hold these positions. */
    bool starts_further; /* The later one began beyond the earlier one's start. */
    lgn_overlap_opener *open;
    void *context;
    const atomic_bool *is_cancelled; /* May be NULL. */
};

/* Returns 1 if both have the same frames there, 0 if not, or a failure. It blocks. */
int lgn_overlap_agrees(const struct lgn_overlap *overlap);
