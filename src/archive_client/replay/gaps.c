#include "archive_client/replay/gaps.h"

#include <string.h>

#include "base/error.h"
#include "wire/gap_text.h"

void lgn_gap_list_add(void *context, const struct lgn_gap *gap)
{
    struct lgn_gap_list *list = context;
    const size_t channel_size = strlen(gap->channel) + 1;
    struct lgn_gap *copy = lgn_list_push_new(&list->gaps, sizeof *copy + channel_size);
    if (!copy) {
        list->ran_out_of_memory = true;
        return;
    }
    *copy = *gap;
    copy->channel = memcpy(copy + 1, gap->channel, channel_size);
}

void lgn_gap_list_clear(struct lgn_gap_list *list)
{
    lgn_list_free_all(&list->gaps);
    *list = (struct lgn_gap_list){0};
}

/* Of two recordings that begin at one position, the gap names either. */
bool lgn_gap_precedes(const struct lgn_gap *gap, int64_t recording_id, int32_t session_id,
                      int64_t start_position)
{
    if (gap->next_recording_id < 0 || gap->next_recording_id == gap->recording_id)
        return false;
    return gap->next_recording_id == recording_id
               ? gap->to_position <= start_position
               : gap->session_id == session_id && gap->to_position == start_position;
}

bool lgn_gap_follows(const struct lgn_gap *gap, int64_t recording_id, int64_t stop_position)
{
    return gap->recording_id == recording_id &&
           (gap->from_position < 0 || gap->from_position >= stop_position);
}

int lgn_fail_missing(const char *what)
{
    return lgn_fail(-ENOLINK,
                    "%s; `longeron gaps` lists what is missing, and --skip-gaps, or the library's "
                    "SKIP_GAPS flags, go on past it",
                    what);
}

int lgn_fail_at_gap(const struct lgn_gap *gap)
{
    char text[LGN_GAP_WORDS_MAX];
    return lgn_fail_missing(lgn_gap_words(gap, text));
}
