#include "wire/gap_text.h"

#include <inttypes.h>

#include "base/text.h"

static const struct {
    const char *name, *reason;
} causes[] = {
    [LGN_GAP_UNKNOWN] = {"unknown", "nothing on record says why"},
    [LGN_GAP_LATE_JOIN] = {"late-join", "the recording joined the stream after its start"},
    [LGN_GAP_REJOIN] = {"rejoin", "after an outage, the sender could no longer send it"},
    [LGN_GAP_NO_END] = {"no-end", "the recording ended with no end of stream"},
    [LGN_GAP_UNRELIABLE] = {"unreliable", "it was lost on a channel with reliable=false"},
    [LGN_GAP_POWER_CUT] = {"power-cut", "it was not yet durable when the host went down"},
    [LGN_GAP_DAMAGE] = {"damage", "the archive's files are damaged"},
    [LGN_GAP_NOT_LISTENING] = {"not-listening", "nothing was subscribed to record it"},
    [LGN_GAP_DISK] = {"disk", "the disk was full or failing"},
    [LGN_GAP_PURGED] = {"purged", "it was purged before it could be read"},
    [LGN_GAP_NOT_COPIED] = {"not-copied", "a standby or a backup did not get it from its source"},
};

/* A later archive may know more causes. */
static size_t row_of(enum lgn_gap_cause cause)
{
    return (size_t)cause < LGN_COUNT_OF(causes) ? (size_t)cause : LGN_GAP_UNKNOWN;
}

const char *lgn_gap_cause_name(enum lgn_gap_cause cause)
{
    return causes[row_of(cause)].name;
}

static void describe_range(const struct lgn_gap *gap, char *text, size_t capacity)
{
    if (gap->from_position >= 0 && gap->to_position >= 0)
        lgn_format(text, capacity, "positions %" PRId64 " to %" PRId64, gap->from_position,
                   gap->to_position);
    else if (gap->from_position >= 0)
        lgn_format(text, capacity, "data from position %" PRId64, gap->from_position);
    else if (gap->to_position >= 0)
        lgn_format(text, capacity, "data before position %" PRId64, gap->to_position);
    else
        lgn_format(text, capacity, "what was sent from %s to %s",
                   gap->since_epoch_ms < 0 ? "the start" : lgn_time_text(gap->since_epoch_ms).text,
                   gap->until_epoch_ms < 0 ? "now" : lgn_time_text(gap->until_epoch_ms).text);
}

static void describe_place(const struct lgn_gap *gap, char *text, size_t capacity)
{
    const int64_t id = gap->recording_id, next = gap->next_recording_id;
    const bool is_inside = gap->cause == LGN_GAP_UNRELIABLE || gap->cause == LGN_GAP_DAMAGE ||
                           gap->cause == LGN_GAP_PURGED ||
                           (gap->cause == LGN_GAP_NOT_COPIED && id == next);
    if (id >= 0 && next >= 0 && id != next)
        lgn_format(text, capacity, " of session %d, between recordings %" PRId64 " and %" PRId64,
                   gap->session_id, id, next);
    else if (id >= 0)
        lgn_format(text, capacity, " of session %d, %s recording %" PRId64, gap->session_id,
                   is_inside ? "in" : "after", id);
    else if (next >= 0)
        lgn_format(text, capacity, " of session %d, before recording %" PRId64, gap->session_id,
                   next);
    else if (lgn_gap_names_session(gap))
        lgn_format(text, capacity, " of session %d, which had no recording", gap->session_id);
}

const char *lgn_gap_words(const struct lgn_gap *gap, char text[LGN_GAP_WORDS_MAX])
{
    char stream[32] = "any stream", range[128], place[128] = "";
    if (!lgn_gap_is_of_any_stream(gap))
        lgn_format(stream, sizeof stream, "stream %d", gap->stream_id);
    describe_range(gap, range, sizeof range);
    describe_place(gap, place, sizeof place);
    lgn_format(text, LGN_GAP_WORDS_MAX, "%s %s %s%s: %s", stream,
               gap->is_known ? "lacks" : "may lack", range, place,
               lgn_gap_is_of_any_stream(gap) && gap->cause == LGN_GAP_DAMAGE
                   ? "that part of the record of gaps is lost"
                   : causes[row_of(gap->cause)].reason);
    return text;
}
