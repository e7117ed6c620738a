#include "archive_client/catch_up/examine.h"

#include <inttypes.h>

#include "archive_client/catch_up/fingerprint.h"
#include "archive_client/catch_up/role.h"
#include "archive_client/catch_up/short_copy.h"
#include "archive_client/replay/gaps.h"
#include "base/text.h"

/* Returns 1 if the recording is to be looked at again later, as if it were still active. */
static int check_end(struct lgn_current_recording *current, int64_t end)
{
    int rc = lgn_current_check_last_message(current, end < 0 ? INT64_MAX : end);
    if (rc == 0)
        rc = lgn_current_check_unproved_cursor(current);
    if (rc == 0)
        rc = lgn_current_check_stopped_short(current);
    const int64_t stop = current->now.stop_position;
    return rc == 0 && stop >= 0 && stop <= lgn_max(current->position, current->finished_at)
               ? lgn_current_awaits_copy(current)
               : rc;
}

/* ---- How far a recording had been read ---- */

/* An id and a position alone do not say how far another publisher had been read. It was past what
 * came before that recording began, which ends at the position, but for how far a live reader lags.
 */
static int step_back_a_term(struct lgn_current_recording *current)
{
    const struct lgn_recording_info *now = &current->now;
    const int64_t reached = current->position;
    const int64_t back = lgn_align_down(reached, now->term_length) - now->term_length;
    lgn_current_move_to(current, lgn_max(back, now->start_position));
    struct lgn_archive_runs runs = {0};
    const int rc = lgn_current_ask_runs(current, &runs);
    for (size_t i = 0; rc == 0 && i < runs.count && runs.items[i].end <= reached; i++)
        lgn_current_move_to(current, runs.items[i].end);
    return rc;
}

/* A whole cursor passes a recording only at a stop. So it has read every run that was over before
 * the cursor's recording began, the one under way just then, and the first in any case. */
static int infer_position(struct lgn_current_recording *current, int64_t resumed_start_ms)
{
    const struct lgn_recording_info *now = &current->now;
    struct lgn_archive_runs runs = {0};
    int64_t position = now->start_position;
    int rc = LGN_CATCH_UP_ASK(current->connection, lgn_archive_seek_async, now->recording_id,
                              LGN_SEEK_SINCE, resumed_start_ms, &position);
    lgn_current_move_to(current, position);
    if (rc < 0 && rc != -ENOTSUP)
        return rc;
    if (current->connection->options->start_epoch_ms == 0)
        return step_back_a_term(current);
    if ((rc = lgn_current_ask_runs(current, &runs)) < 0 || runs.count == 0)
        return rc;
    if (position == now->start_position && lgn_run_is_extension(runs.items[0].id))
        return 0; /* It was empty, or cut to nothing, when it was passed. */
    if (runs.items[0].end != INT64_MAX)
        lgn_current_move_to(current, runs.items[0].end);
    else if (now->stop_position >= 0)
        lgn_current_move_to(current, now->stop_position);
    return 0;
}

/* ---- Where reading goes on ---- */

static int skip_to_time(struct lgn_current_recording *current)
{
    const int64_t since_epoch_ms = current->connection->options->since_epoch_ms;
    if (since_epoch_ms <= current->now.start_epoch_ms)
        return 0;
    int64_t position = 0;
    int rc = lgn_current_ask_recorded(current, current->now.recording_id, &position);
    if (rc < 0 || position == current->now.start_position)
        return rc; /* An empty recording has no times, and needs none. */
    rc = LGN_CATCH_UP_ASK(current->connection, lgn_archive_seek_async, current->recording.id,
                          LGN_SEEK_SINCE, since_epoch_ms, &position);
    /* Landing on a start that has moved says nothing of what was purged, so that is still told. */
    if (rc == 0 && position > current->now.start_position)
        lgn_current_move_to(current, lgn_max(current->position, position));
    return rc;
}

static int skip_to(struct lgn_current_recording *current, int64_t position)
{
    const struct lgn_known_recording *recording = &current->recording;
    char gap[LGN_GAP_TEXT_MAX];
    lgn_format(gap, sizeof gap,
               "positions %" PRId64 " to %" PRId64 " of recording %" PRId64 " have been purged",
               current->position, position, recording->id);
    const int rc =
        lgn_current_report_gap(current, recording->is_owed || !recording->was_purged, gap);
    if (rc == 0)
        lgn_current_move_to(current, position);
    return rc;
}

/* The recording has gone without trace, so there is no telling how far it went. */
static int skip_forgotten(struct lgn_current_recording *current)
{
    char gap[LGN_GAP_TEXT_MAX];
    lgn_format(gap, sizeof gap,
               "recording %" PRId64
               " has been purged, with whatever it held after position %" PRId64,
               current->recording.id, current->position);
    const int rc = current->finished_at >= 0 ? 0 : lgn_current_report_gap(current, true, gap);
    if (rc == 0)
        current->finished_at = lgn_max(current->finished_at, current->position);
    return rc;
}

/* Reports a start that had moved before the recording was first seen. It moves by whole segments.
 */
static int check_beginning(struct lgn_current_recording *current)
{
    const struct lgn_recording_info *now = &current->now;
    if (!current->recording.wants_beginning || !current->connection->archive->is_longeron ||
        current->position != now->start_position || now->start_position == 0 ||
        now->start_position % now->term_length != 0)
        return 0;
    /* A purged recording has no index to ask. Unless it is empty, its gap is reported anyway. */
    int64_t trimming =
        now->stop_position == now->start_position ? LGN_MAYBE_TRIMMED : LGN_NOT_TRIMMED;
    int rc = 0;
    if (!current->is_purged)
        rc = LGN_CATCH_UP_ASK(current->connection, lgn_archive_is_trimmed_async, now->recording_id,
                              &trimming);
    if (rc < 0 || trimming == LGN_NOT_TRIMMED)
        return rc;
    char gap[LGN_GAP_TEXT_MAX];
    lgn_format(gap, sizeof gap, "recording %" PRId64 " %s been purged up to position %" PRId64,
               now->recording_id, trimming == LGN_TRIMMED ? "has" : "may have",
               now->start_position);
    return lgn_current_report_gap(current, current->recording.is_owed, gap);
}

/* Moves the position over whatever is not to be read, and reports what cannot be. */
static int settle_position(struct lgn_current_recording *current, int64_t resumed_start_ms)
{
    const struct lgn_recording_info *now = &current->now;
    struct lgn_known_recording *recording = &current->recording;
    int rc = recording->was_left_somewhere && !current->is_purged
                 ? infer_position(current, resumed_start_ms)
                 : 0;
    if (rc < 0)
        return rc;
    recording->was_left_somewhere = false;
    const bool is_unread = current->position == recording->start_position;
    if (is_unread && !current->is_purged)
        rc = skip_to_time(current);
    if (is_unread && rc == 0)
        rc = check_beginning(current);
    const int64_t first_kept = current->is_purged ? now->stop_position : now->start_position;
    const int64_t read_to = lgn_max(current->finished_at, recording->left.stop_position);
    if (rc == 0 && lgn_max(current->position, read_to) < first_kept)
        rc = skip_to(current, first_kept);
    if (rc == 0 && current->position < first_kept) /* Only padding lies between. */
        lgn_current_move_to(current, first_kept);
    return rc;
}

/* A cut keeps the time of the stop, so a later one at an earlier position is an extension's. */
static int check_purged_replacement(struct lgn_current_recording *current)
{
    const struct lgn_recording_info *now = &current->now;
    const struct lgn_passed_recording *left = &current->recording.left;
    const int64_t stop_ms =
        current->checked_stop_ms ? current->checked_stop_ms : left->stop_epoch_ms;
    if (!current->is_purged || stop_ms <= 0 || now->stop_epoch_ms == stop_ms ||
        now->stop_position >= current->position || now->stop_position == left->stop_position ||
        now->stop_position == current->finished_at)
        return 0;
    char gap[LGN_GAP_TEXT_MAX];
    lgn_format(gap, sizeof gap,
               "recording %" PRId64 " has been cut back since it was read to position %" PRId64
               ", and extended, and has been purged with whatever it then held",
               current->recording.id, current->position);
    return lgn_current_report_gap(current, true, gap);
}

int lgn_current_examine(struct lgn_current_recording *current, int64_t resumed_start_ms)
{
    const struct lgn_recording_info *now = &current->now;
    int rc = lgn_current_describe_even_if_purged(current, current->recording.id);
    if (rc < 0)
        return rc == -ENOENT ? skip_forgotten(current) : rc;
    if (now->start_epoch_ms != current->recording.start_epoch_ms ||
        now->initial_term_id != current->recording.initial_term_id ||
        !lgn_fingerprint_has_start(current->fingerprint, now->start_epoch_ms))
        return lgn_current_fail_foreign(current->recording.id);
    if ((rc = settle_position(current, resumed_start_ms)) < 0 ||
        (rc = check_purged_replacement(current)) < 0)
        return rc;

    /* A remote archive can trail the live stream that we have just left. */
    int64_t end = now->stop_position;
    if (end < 0 && (rc = lgn_current_ask_recorded(current, now->recording_id, &end)) < 0)
        return rc;
    const bool has_stopped = now->stop_position >= 0;
    const bool is_as_it_was = has_stopped && now->stop_position == current->finished_at &&
                              now->stop_epoch_ms == current->checked_stop_ms;
    if (!is_as_it_was && (rc = check_end(current, end)) != 0) {
        current->finished_at = rc > 0 ? -1 : current->finished_at;
        return (int)lgn_min(rc, 0);
    }
    current->lost_end_ns = 0;
    current->checked_stop_ms = now->stop_epoch_ms;
    current->end = end < 0 ? current->position + 1 : end; /* Only a replay can tell, then. */

    const bool is_read =
        has_stopped && now->stop_position <= lgn_max(current->position, current->finished_at);
    current->finished_at = is_read ? now->stop_position : -1;
    return !is_read && (end < 0 || end >= current->position);
}
