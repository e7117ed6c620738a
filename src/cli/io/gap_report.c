#include "cli/io/gap_report.h"

json_t *lgn_cli_json_gap(const struct lgn_gap *gap)
{
    char text[LGN_GAP_WORDS_MAX];
    const bool has_session = lgn_gap_names_session(gap);
    return json_pack("{sb ss so so so so so so so so so ss}", "known", gap->is_known, "cause",
                     lgn_gap_cause_name(gap->cause), "stream_id",
                     lgn_gap_is_of_any_stream(gap) ? json_null() : json_integer(gap->stream_id),
                     "session_id", has_session ? json_integer(gap->session_id) : json_null(),
                     "recording_id", lgn_cli_json_position(gap->recording_id), "next_recording_id",
                     lgn_cli_json_position(gap->next_recording_id), "from_position",
                     lgn_cli_json_position(gap->from_position), "to_position",
                     lgn_cli_json_position(gap->to_position), "since",
                     lgn_cli_json_time(gap->since_epoch_ms), "until",
                     lgn_cli_json_time(gap->until_epoch_ms), "channel",
                     lgn_cli_json_text(gap->channel), "description", lgn_gap_words(gap, text));
}
