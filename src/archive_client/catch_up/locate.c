/* Decides which recording to read next, and from where.
 *
 * Invariant: a recording is left only once it has been read to its stop, and bytes that have been
 * purged are reported, never stepped over.
 */
#include <inttypes.h>

#include "archive_client/catch_up/catch_up.h"
#include "archive_client/catch_up/fingerprint.h"
#include "archive_client/internal.h"
#include "base/text.h"

static void take_description(void *context, const struct lgn_recording_info *info)
{
    struct lgn_catch_up *catch_up = context;
    catch_up->now = *info;
    catch_up->now.channel = catch_up->now.stripped_channel = catch_up->now.source = NULL;
    catch_up->was_recorded_locally = strcmp(info->source, "aeron:ipc") == 0;
    if (lgn_uri_parse(&catch_up->recorded_channel, lgn_span_of(info->stripped_channel)) < 0)
        lgn_uri_parse(&catch_up->recorded_channel, lgn_span_of("aeron:udp")); /* Leads nowhere. */
    if (!catch_up->has_chapter && catch_up->options.channel &&
        !lgn_catch_up_is_of_channel(catch_up, info))
        catch_up->now.recording_id = -1;
}

static int describe(struct lgn_catch_up *catch_up, int64_t recording_id)
{
    struct lgn_request *request = NULL;
    int rc = lgn_catch_up_finish_survey(catch_up);
    if (rc == 0)
        rc = lgn_archive_describe_async(catch_up->archive, recording_id, take_description, catch_up,
                                        &request);
    return lgn_catch_up_finish(catch_up, rc, &request);
}

static int fail_foreign(int64_t recording_id)
{
    return lgn_fail(-ERANGE,
                    "the recording %" PRId64 " that was being read is not in this archive; use the "
                    "archive that the cursor came from, or begin again with no cursor",
                    recording_id);
}

struct search {
    struct lgn_catch_up *catch_up;
    int64_t recording_id;
    int64_t stop_position; /* -1 unless it is found. */
};

static void take_purged(void *context, const struct lgn_recording_info *info)
{
    struct search *search = context;
    if (info->recording_id != search->recording_id)
        return;
    search->stop_position = info->stop_position;
    take_description(search->catch_up, info);
}

/* Returns 1 if the archive has had that recording or a later one, and 0 if it has not. */
static int search_purged(struct search *search)
{
    struct lgn_request *request = NULL;
    search->stop_position = -1;
    const int rc = lgn_archive_list_with_purged_async(
        search->catch_up->archive, LGN_LIST_OPTIONS(.from = search->recording_id, .count = 1), NULL,
        take_purged, search, &request);
    return lgn_catch_up_finish(search->catch_up, rc, &request);
}

/* Also describes a purged recording, and sets `is_purged`, if the archive remembers it. Fails with
 * -ENOENT if it has forgotten it. */
static int describe_even_if_purged(struct lgn_catch_up *catch_up, int64_t recording_id)
{
    catch_up->is_purged = false;
    int rc = describe(catch_up, recording_id);
    if (rc != -ENOENT)
        return rc;
    struct search search = {.catch_up = catch_up, .recording_id = recording_id};
    rc = search_purged(&search);
    catch_up->is_purged = search.stop_position >= 0;
    if (rc < 0 || catch_up->is_purged)
        return (int)lgn_min(rc, 0);
    return rc == 0 && catch_up->archive->is_longeron ? fail_foreign(recording_id) : -ENOENT;
}

static int ask_recorded(struct lgn_catch_up *catch_up, int64_t recording_id, int64_t *recorded)
{
    struct lgn_request *request = NULL;
    return lgn_catch_up_finish(catch_up,
                               lgn_archive_position_async(catch_up->archive, recording_id,
                                                          LGN_POSITION_RECORDED, recorded,
                                                          &request),
                               &request);
}

static void open_chapter(struct lgn_catch_up *catch_up, const struct lgn_chapter *chapter)
{
    const struct lgn_cursor *place = &chapter->left.cursor;
    catch_up->has_chapter = true;
    catch_up->chapter = *chapter;
    catch_up->position = place->position;
    catch_up->fingerprint = lgn_is_fingerprint(place->start_epoch_ms) ? place->start_epoch_ms : 0;
    catch_up->finished_at = -1;
}

/* Takes the recording that the options name. */
static int open_named(struct lgn_catch_up *catch_up)
{
    const struct lgn_catch_up_options *options = &catch_up->options;
    int64_t recorded = INT64_MAX;
    int rc = options->channel ? describe_even_if_purged(catch_up, options->recording_id)
                              : describe(catch_up, options->recording_id);
    if (rc == -ENOENT && options->channel) { /* Its turn will report the gap. */
        catch_up->now = (struct lgn_recording_info){.recording_id = options->recording_id,
                                                    .start_epoch_ms = options->start_epoch_ms};
        rc = 0;
    }
    if (rc == 0 && catch_up->now.recording_id < 0)
        return lgn_fail(-ERANGE,
                        "recording %" PRId64 " is not of this channel and stream; check the cursor",
                        options->recording_id);
    if (rc == 0 && options->position &&
        !lgn_fingerprint_has_start(options->start_epoch_ms, catch_up->now.start_epoch_ms))
        return fail_foreign(options->recording_id);
    /* A cursor can be past the end, where a power cut took what was not yet durable. */
    if (rc == 0 && !options->channel && !lgn_is_fingerprint(options->start_epoch_ms))
        rc = ask_recorded(catch_up, catch_up->now.recording_id, &recorded);
    if (rc < 0)
        return rc;
    if (recorded >= 0 && options->position > recorded)
        return lgn_fail(-ERANGE,
                        "recording %" PRId64 " ends at position %" PRId64 ", before %" PRId64
                        "; check the position",
                        options->recording_id, recorded, options->position);
    struct lgn_chapter chapter = lgn_chapter_of(&catch_up->now);
    chapter.wants_beginning = options->position == 0 && options->since_epoch_ms > 0;
    chapter.left.cursor =
        options->position
            ? (struct lgn_cursor){chapter.id, options->position, options->start_epoch_ms}
            : (struct lgn_cursor){.position = chapter.start_position};
    open_chapter(catch_up, &chapter);
    lgn_passed_remove(&catch_up->passed, chapter.id);
    /* A position with no more to it is where to begin, not a place that a reader has come to. */
    catch_up->unlisted_id = options->position && options->start_epoch_ms ? 0 : chapter.id + 1;
    catch_up->unaccounted_id = lgn_max(chapter.id, catch_up->passed.highest_id) + 1;
    catch_up->resumed_start_ms = chapter.start_epoch_ms;
    return 0;
}

static int open_upcoming(struct lgn_catch_up *catch_up)
{
    struct lgn_chapter *last = &catch_up->chapter;
    last->left = (struct lgn_passed_recording){
        {last->id, catch_up->position,
         catch_up->fingerprint ? catch_up->fingerprint : last->start_epoch_ms},
        catch_up->finished_at,
        catch_up->now.stop_epoch_ms};
    const int rc = catch_up->has_chapter ? lgn_catch_up_pass(catch_up, last) : 0;
    if (rc < 0)
        return rc;
    const struct lgn_chapter *next = &catch_up->upcoming.chapters[catch_up->upcoming.first++];
    open_chapter(catch_up, next);
    if (catch_up->position == 0)
        catch_up->position = next->start_position;
    lgn_catch_up_move_to(catch_up,
                         lgn_max(catch_up->position, lgn_passed_overlap(&catch_up->passed, next)));
    return 0;
}

static int skip_to_time(struct lgn_catch_up *catch_up)
{
    const int64_t since_epoch_ms = catch_up->options.since_epoch_ms;
    if (since_epoch_ms <= catch_up->now.start_epoch_ms)
        return 0;
    int64_t position = 0;
    int rc = ask_recorded(catch_up, catch_up->now.recording_id, &position);
    if (rc < 0 || position == catch_up->now.start_position)
        return rc; /* An empty recording has no times, and needs none. */
    struct lgn_request *request = NULL;
    rc = lgn_catch_up_finish(catch_up,
                             lgn_archive_seek_async(catch_up->archive, catch_up->chapter.id,
                                                    LGN_SEEK_SINCE, since_epoch_ms, &position,
                                                    &request),
                             &request);
    /* Landing on a start that has moved says nothing of what was purged, so that is still told. */
    if (rc == 0 && position > catch_up->now.start_position)
        lgn_catch_up_move_to(catch_up, lgn_max(catch_up->position, position));
    return rc;
}

static int skip_to(struct lgn_catch_up *catch_up, int64_t position)
{
    const struct lgn_chapter *chapter = &catch_up->chapter;
    char gap[LGN_GAP_TEXT_MAX];
    lgn_format(gap, sizeof gap,
               "positions %" PRId64 " to %" PRId64 " of recording %" PRId64 " have been purged",
               catch_up->position, position, chapter->id);
    const int rc = lgn_catch_up_report_gap(catch_up, chapter->is_owed || !chapter->was_purged, gap);
    if (rc == 0)
        lgn_catch_up_move_to(catch_up, position);
    return rc;
}

/* The recording has gone without trace, so there is no telling how far it went. */
static int skip_forgotten(struct lgn_catch_up *catch_up)
{
    char gap[LGN_GAP_TEXT_MAX];
    lgn_format(gap, sizeof gap,
               "recording %" PRId64
               " has been purged, with whatever it held after position %" PRId64,
               catch_up->chapter.id, catch_up->position);
    const int rc = catch_up->finished_at >= 0 ? 0 : lgn_catch_up_report_gap(catch_up, true, gap);
    if (rc == 0)
        catch_up->finished_at = lgn_max(catch_up->finished_at, catch_up->position);
    return rc;
}

/* Reports a start that had moved before the recording was first seen. It moves by whole segments.
 */
static int check_beginning(struct lgn_catch_up *catch_up)
{
    const struct lgn_recording_info *now = &catch_up->now;
    if (!catch_up->chapter.wants_beginning || !catch_up->archive->is_longeron ||
        catch_up->position != now->start_position || now->start_position == 0 ||
        now->start_position % now->term_length != 0)
        return 0;
    /* A purged recording has no index to ask. Unless it is empty, its gap is reported anyway. */
    int64_t trimming =
        now->stop_position == now->start_position ? LGN_MAYBE_TRIMMED : LGN_NOT_TRIMMED;
    struct lgn_request *request = NULL;
    int rc = 0;
    if (!catch_up->is_purged)
        rc = lgn_catch_up_finish(
            catch_up,
            lgn_archive_is_trimmed_async(catch_up->archive, now->recording_id, &trimming, &request),
            &request);
    if (rc < 0 || trimming == LGN_NOT_TRIMMED)
        return rc;
    char gap[LGN_GAP_TEXT_MAX];
    lgn_format(gap, sizeof gap, "recording %" PRId64 " %s been purged up to position %" PRId64,
               now->recording_id, trimming == LGN_TRIMMED ? "has" : "may have",
               now->start_position);
    return lgn_catch_up_report_gap(catch_up, catch_up->chapter.is_owed, gap);
}

/* The archive forgets the oldest of very many purged recordings, but for their highest id. */
static int check_for_forgotten(struct lgn_catch_up *catch_up)
{
    const int64_t from = catch_up->unaccounted_id;
    if (from == INT64_MAX || !lgn_archive_knows_runs(catch_up->archive))
        return 0;
    int64_t id = -1;
    struct lgn_request *request = NULL;
    int rc = lgn_catch_up_finish(
        catch_up,
        lgn_archive_last_forgotten_async(catch_up->archive, (int32_t)catch_up->options.stream_id,
                                         &id, &request),
        &request);
    char gap[LGN_GAP_TEXT_MAX];
    lgn_format(gap, sizeof gap,
               "some of the recordings %" PRId64 " to %" PRId64
               " have been purged, and may have been of this channel",
               from, id);
    if (rc >= 0 && id >= from)
        rc = lgn_catch_up_report_gap(catch_up, true, gap);
    if (rc >= 0)
        catch_up->unaccounted_id = INT64_MAX;
    return (int)lgn_min(rc, 0);
}

/* Moves the position over whatever is not to be read, and reports what cannot be. */
static int settle_position(struct lgn_catch_up *catch_up)
{
    const struct lgn_recording_info *now = &catch_up->now;
    struct lgn_chapter *chapter = &catch_up->chapter;
    int rc = chapter->was_left_somewhere && !catch_up->is_purged
                 ? lgn_catch_up_infer_place(catch_up)
                 : 0;
    if (rc < 0)
        return rc;
    chapter->was_left_somewhere = false;
    const bool is_unread = catch_up->position == chapter->start_position;
    if (is_unread && !catch_up->is_purged)
        rc = skip_to_time(catch_up);
    if (is_unread && rc == 0)
        rc = check_beginning(catch_up);
    const int64_t first_kept = catch_up->is_purged ? now->stop_position : now->start_position;
    const int64_t read_to = lgn_max(catch_up->finished_at, chapter->left.stop_position);
    if (rc == 0 && lgn_max(catch_up->position, read_to) < first_kept)
        rc = skip_to(catch_up, first_kept);
    if (rc == 0 && catch_up->position < first_kept) /* Only padding lies between. */
        lgn_catch_up_move_to(catch_up, first_kept);
    return rc;
}

/* Returns 1 if the chapter has more to read, 0 if it has not, or a failure. */
static int examine_chapter(struct lgn_catch_up *catch_up)
{
    const struct lgn_recording_info *now = &catch_up->now;
    int rc = describe_even_if_purged(catch_up, catch_up->chapter.id);
    if (rc < 0)
        return rc == -ENOENT ? skip_forgotten(catch_up) : rc;
    if (now->start_epoch_ms != catch_up->chapter.start_epoch_ms ||
        now->initial_term_id != catch_up->chapter.initial_term_id ||
        !lgn_fingerprint_has_start(catch_up->fingerprint, now->start_epoch_ms))
        return fail_foreign(catch_up->chapter.id);
    if ((rc = settle_position(catch_up)) < 0)
        return rc;

    /* A remote archive can trail the live stream that we have just left. */
    int64_t end = now->stop_position;
    if (end < 0 && (rc = ask_recorded(catch_up, now->recording_id, &end)) < 0)
        return rc;
    const bool has_stopped = now->stop_position >= 0;
    const bool is_as_it_was = has_stopped && now->stop_position == catch_up->finished_at &&
                              now->stop_epoch_ms == catch_up->checked_stop_ms;
    if (!is_as_it_was && (rc = lgn_catch_up_check_place(catch_up, end < 0 ? INT64_MAX : end)) < 0)
        return rc;
    catch_up->checked_stop_ms = now->stop_epoch_ms;

    const bool is_read =
        has_stopped && now->stop_position <= lgn_max(catch_up->position, catch_up->finished_at);
    catch_up->finished_at = is_read ? now->stop_position : -1;
    return !is_read && (end < 0 || end >= catch_up->position);
}

static int pause_for_news(struct lgn_catch_up *catch_up)
{
    atomic_store(&catch_up->state, LGN_CATCH_UP_WAITING);
    lgn_sleep_ns(LGN_CATCH_UP_NAP_NS);
    catch_up->failures = 0;
    return lgn_client_poll(catch_up->client);
}

/* The chapter, if there is one, has nothing to read. */
static int move_on(struct lgn_catch_up *catch_up)
{
    const bool is_finished = !catch_up->has_chapter || catch_up->finished_at >= 0;
    if (!is_finished)
        return pause_for_news(catch_up);
    if (!catch_up->options.channel)
        return lgn_fail(-ENODATA, "recording %" PRId64 " has stopped, and has been read to its end",
                        catch_up->chapter.id);
    const struct lgn_upcoming *upcoming = &catch_up->upcoming;
    int rc = upcoming->first == upcoming->end ? lgn_catch_up_survey_now(catch_up) : 0;
    if (rc == 0)
        rc = check_for_forgotten(catch_up);
    if (rc == 0 && upcoming->first == upcoming->end)
        rc = lgn_catch_up_revisit(catch_up);
    if (rc < 0)
        return rc;
    return upcoming->first == upcoming->end ? pause_for_news(catch_up) : open_upcoming(catch_up);
}

int lgn_catch_up_locate(struct lgn_catch_up *catch_up)
{
    const bool is_named = !catch_up->options.channel || catch_up->options.position > 0;
    int rc = !catch_up->has_chapter && is_named ? open_named(catch_up) : 0;
    while (rc >= 0) {
        rc = lgn_catch_up_tell_passed(catch_up);
        if (rc == 0 && catch_up->has_chapter)
            rc = examine_chapter(catch_up);
        if (rc > 0)
            return 0;
        if (rc == 0)
            rc = move_on(catch_up);
    }
    return rc;
}
