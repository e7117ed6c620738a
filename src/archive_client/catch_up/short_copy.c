#include "archive_client/catch_up/short_copy.h"

#include <inttypes.h>

#include "archive_client/catch_up/fingerprint.h"
#include "archive_client/catch_up/role.h"
#include "archive_client/replay/gaps.h"
#include "base/text.h"

/* For a new primary to rejoin a sender, and so get again what only the old one had. */
#define REJOINING_NS (2 * LGN_SECOND)

struct end_search {
    const struct lgn_recording_info *recording;
    int64_t position;
    bool is_unfinished, may_heal;
    bool is_past_gap; /* One ends at the position. */
};

static void look_at_gap(void *context, const struct lgn_gap *gap)
{
    struct end_search *search = context;
    search->is_past_gap |= gap->to_position == search->position &&
                           gap->next_recording_id == search->recording->recording_id;
    if (gap->cause != LGN_GAP_NOT_COPIED ||
        !lgn_gap_follows(gap, search->recording->recording_id, search->recording->stop_position))
        return;
    search->is_unfinished = true;
    search->may_heal = gap->next_recording_id < 0;
}

static int search_end(struct lgn_current_recording *current, struct end_search *search)
{
    *search = (struct end_search){.recording = &current->now, .position = current->position};
    const int rc =
        LGN_CATCH_UP_ASK(current->connection, lgn_archive_list_gaps_async,
                         LGN_GAP_OPTIONS(.stream_id = current->now.stream_id), look_at_gap, search);
    return (int)lgn_min(rc, 0);
}

/* Returns 1 if the run that wrote the last message is one that this server never had. */
static int lacks_run(struct lgn_current_recording *current)
{
    if (!current->fingerprint || lgn_fingerprint_author(current->fingerprint) & LGN_BY_SESSION)
        return 0;
    struct lgn_archive_runs runs = {0};
    const int rc = lgn_current_ask_runs(current, &runs);
    return rc < 0 ? rc : runs.reach < 0 && (runs.count == 0 || runs.items[0].id != 0);
}

int lgn_current_check_stopped_short(struct lgn_current_recording *current)
{
    const struct lgn_recording_info *now = &current->now;
    if (!lgn_catch_up_may_be_ahead(current->connection) || current->is_purged ||
        now->stop_position < 0 || now->stop_position >= current->position)
        return 0;
    struct end_search search;
    int rc = search_end(current, &search);
    if (rc == 0)
        rc = search.is_unfinished ? 1 : lacks_run(current);
    if (rc <= 0 || (rc = lgn_catch_up_rule_out_lag(current->connection)) < 0)
        return rc;
    if (current->lost_end_ns == 0)
        current->lost_end_ns = lgn_monotonic_ns();
    if (search.may_heal && current->recording.was_read &&
        lgn_monotonic_ns() - current->lost_end_ns < REJOINING_NS)
        return 1;
    char gap[LGN_GAP_TEXT_MAX];
    lgn_format(gap, sizeof gap,
               "the reader is ahead of a failover: it has read recording %" PRId64
               " to position %" PRId64 ", and this server has it only up to position %" PRId64,
               current->recording.id, current->position, now->stop_position);
    return lgn_current_report_gap(current, true, gap);
}

int lgn_current_awaits_copy(struct lgn_current_recording *current)
{
    struct end_search search = {0};
    int rc = current->is_purged ? 0 : lgn_catch_up_is_cut_off(current->connection);
    if (rc > 0)
        rc = search_end(current, &search);
    return rc < 0 ? rc : search.may_heal;
}

/* Gives where the last extension that begins below the position does, or -1. */
static int find_extension(struct lgn_current_recording *current, int64_t *found)
{
    struct lgn_archive_runs runs = {.count = LGN_ARCHIVE_RUNS_MAX};
    *found = -1;
    for (int64_t from = current->now.start_position;
         from < current->position && runs.count == LGN_ARCHIVE_RUNS_MAX;) {
        const int rc = LGN_CATCH_UP_ASK(current->connection, lgn_archive_runs_async,
                                        current->recording.id, from + LGN_FRAME_HEADER, 0, &runs);
        if (rc < 0)
            return rc;
        for (size_t i = 0; i < runs.count && from < current->position; from = runs.items[i++].end)
            *found = lgn_run_is_extension(runs.items[i].id) ? from : *found;
    }
    return 0;
}

int lgn_current_check_unproved_cursor(struct lgn_current_recording *current)
{
    const struct lgn_catch_up_options *options = current->connection->options;
    if (current->connection->role.epoch <= 1 || current->is_purged || current->recording.was_read ||
        current->recording.id != options->recording_id || current->position != options->position ||
        options->start_epoch_ms != current->now.start_epoch_ms)
        return 0;
    int64_t extended_at = -1;
    struct end_search search = {0};
    int rc = find_extension(current, &extended_at);
    if (rc == 0 && extended_at >= 0)
        rc = search_end(current, &search);
    if (rc < 0 || extended_at < 0 || search.is_past_gap)
        return rc;
    char gap[LGN_GAP_TEXT_MAX];
    lgn_format(gap, sizeof gap,
               "the reader may be ahead of a failover: it has read recording %" PRId64
               " to position %" PRId64 ", which this server has from an extension at position "
               "%" PRId64 ", and its cursor has no fingerprint to show that those are the same "
               "messages",
               current->recording.id, current->position, extended_at);
    if ((rc = lgn_current_report_gap(current, true, gap)) == 0)
        lgn_current_move_to(current, extended_at);
    return rc;
}
