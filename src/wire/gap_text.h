/* Says what a gap is, in the same words wherever it shows. */
#pragma once

#include <stdbool.h>

#include <longeron/archive.h>

enum { LGN_GAP_WORDS_MAX = 400 };

/* It stands for a part of the record of gaps that is itself lost, or that was never copied. */
static inline bool lgn_gap_is_of_any_stream(const struct lgn_gap *gap)
{
    return (gap->cause == LGN_GAP_DAMAGE || gap->cause == LGN_GAP_NOT_COPIED) &&
           gap->recording_id < 0;
}

static inline bool lgn_gap_names_session(const struct lgn_gap *gap)
{
    return gap->recording_id >= 0 || gap->next_recording_id >= 0 || gap->from_position >= 0;
}

/* Such as "late-join". */
const char *lgn_gap_cause_name(enum lgn_gap_cause cause);

/* One clause on what is or may be missing, and why. Returns `text`. */
const char *lgn_gap_words(const struct lgn_gap *gap, char text[LGN_GAP_WORDS_MAX]);
