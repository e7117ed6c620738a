/* Finds out whether the recording still has the message that the reader stands after.
 *
 * A run that reaches that far proves it. Where runs are not known, the message is replayed.
 */
#include <inttypes.h>

#include "archive_client/catch_up/catch_up.h"
#include "archive_client/catch_up/fingerprint.h"
#include "base/text.h"

enum { BATCH = 1024 };

int lgn_catch_up_ask_runs(struct lgn_catch_up *catch_up, struct lgn_archive_runs *runs)
{
    const uint32_t author = lgn_fingerprint_author(catch_up->fingerprint);
    struct lgn_request *request = NULL;
    return lgn_catch_up_finish(
        catch_up,
        lgn_archive_runs_async(catch_up->archive, catch_up->chapter.id, catch_up->position,
                               author & LGN_BY_SESSION ? 0 : author, runs, &request),
        &request);
}

struct search {
    const struct lgn_catch_up *catch_up;
    bool is_over, is_found;
};

static void look_at(void *context, const struct lgn_message *message)
{
    struct search *search = context;
    const struct lgn_catch_up *catch_up = search->catch_up;
    search->is_over = message->position >= catch_up->position;
    if (message->position == catch_up->position)
        search->is_found = lgn_fingerprint_has_message(catch_up->fingerprint, message);
}

/* Returns 1 if it is there. A term's base is the one place where a message is sure to begin. */
static int has_last_message(struct lgn_catch_up *catch_up)
{
    const int64_t from = lgn_max(lgn_align_down(catch_up->position - 1, catch_up->now.term_length),
                                 catch_up->now.start_position);
    const struct lgn_replay_options *options =
        LGN_REPLAY_OPTIONS(.position = from, .length = catch_up->position - from,
                           .channel = catch_up->options.replay_channel);
    struct lgn_replay *replay = NULL;
    struct lgn_request *request = NULL;
    struct search search = {.catch_up = catch_up};
    int rc = lgn_catch_up_finish(catch_up,
                                 lgn_archive_replay_async(catch_up->archive, catch_up->chapter.id,
                                                          options, &replay, &request),
                                 &request);
    while (rc >= 0 && !search.is_over) {
        rc = atomic_load(&catch_up->stopping) ? -ECANCELED : lgn_client_poll(catch_up->client);
        if (rc >= 0 && (rc = lgn_replay_poll(replay, look_at, &search, BATCH)) == 0)
            lgn_replay_wait(replay, LGN_CATCH_UP_NAP_NS);
    }
    lgn_replay_close(replay);
    return rc >= 0 || rc == -ENODATA ? search.is_found : rc;
}

/* Everything below `agreed` is as it was read, or -1 if that is not known of anything. */
static int report_replacement(struct lgn_catch_up *catch_up, int64_t agreed)
{
    const int64_t position = lgn_max(agreed, catch_up->now.start_position);
    char gap[LGN_GAP_TEXT_MAX];
    lgn_format(gap, sizeof gap,
               "recording %" PRId64 " has been cut back since it was read to position %" PRId64
               ", and %s other messages from position %" PRId64 " on",
               catch_up->chapter.id, catch_up->position, agreed < 0 ? "may have" : "has", position);
    const int rc = lgn_catch_up_report_gap(catch_up, true, gap);
    if (rc == 0) {
        lgn_catch_up_move_to(catch_up, position);
        catch_up->finished_at = -1;
    }
    return rc;
}

int lgn_catch_up_check_place(struct lgn_catch_up *catch_up, int64_t end)
{
    const struct lgn_recording_info *now = &catch_up->now;
    catch_up->is_proved_by_run = false;
    if (!catch_up->fingerprint || catch_up->is_purged ||
        lgn_min(catch_up->position, end) <= now->start_position)
        return 0;
    const uint32_t author = lgn_fingerprint_author(catch_up->fingerprint);
    struct lgn_archive_runs runs = {.reach = -1};
    int rc = author & LGN_BY_SESSION ? 0 : lgn_catch_up_ask_runs(catch_up, &runs);
    catch_up->is_proved_by_run = runs.reach >= catch_up->position;
    if (rc < 0 || catch_up->is_proved_by_run)
        return rc;

    /* A reader can be past the end with nothing amiss: it took live messages that came after the
     * stop, or that a power cut took. That matters only once another run has written there. */
    const struct lgn_archive_run *there = runs.count > 0 ? runs.items : NULL;
    if (there && there->end <= runs.reach)
        return 0;
    if (there && there->id != 0)
        return report_replacement(catch_up, runs.reach);
    if (end < catch_up->position)
        return author == lgn_author_of(0, now->session_id)
                   ? 0
                   : report_replacement(catch_up, runs.reach);
    rc = has_last_message(catch_up);
    return rc == 0 ? report_replacement(catch_up, runs.reach) : (int)lgn_min(rc, 0);
}

/* A reader leaves a recording only at a stop. So it has read every run that was over before the
 * cursor's recording began, the one under way just then, and the first in any case. */
int lgn_catch_up_infer_place(struct lgn_catch_up *catch_up)
{
    const struct lgn_recording_info *now = &catch_up->now;
    struct lgn_archive_runs runs = {0};
    struct lgn_request *request = NULL;
    int64_t position = now->start_position;
    int rc = lgn_catch_up_finish(catch_up,
                                 lgn_archive_seek_async(catch_up->archive, now->recording_id,
                                                        LGN_SEEK_SINCE, catch_up->resumed_start_ms,
                                                        &position, &request),
                                 &request);
    lgn_catch_up_move_to(catch_up, position);
    if (rc == 0 || rc == -ENOTSUP)
        rc = lgn_catch_up_ask_runs(catch_up, &runs);
    if (rc < 0 || runs.count == 0)
        return rc;
    if (runs.items[0].end != INT64_MAX)
        lgn_catch_up_move_to(catch_up, runs.items[0].end);
    else if (now->stop_position >= 0)
        lgn_catch_up_move_to(catch_up, now->stop_position);
    return 0;
}
