/* Keeps the list of the channel's recordings that are yet to be read.
 *
 * Invariant: every recording of the channel below `unlisted_id` has been noted once, purged or not.
 */
#include <stdlib.h>

#include "archive_client/catch_up/catch_up.h"
#include "archive_client/internal.h"

#define SURVEY_INTERVAL_NS (250 * LGN_MS)

struct lgn_chapter lgn_chapter_of(const struct lgn_recording_info *info)
{
    return (struct lgn_chapter){.id = info->recording_id,
                                .start_position = info->start_position,
                                .start_epoch_ms = info->start_epoch_ms,
                                .session_id = info->session_id,
                                .initial_term_id = info->initial_term_id};
}

int lgn_upcoming_add(struct lgn_upcoming *upcoming, const struct lgn_chapter *chapter)
{
    if (upcoming->first > 0 && upcoming->first >= upcoming->end / 2) {
        upcoming->end -= upcoming->first;
        memmove(upcoming->chapters, upcoming->chapters + upcoming->first,
                upcoming->end * sizeof *chapter);
        upcoming->first = 0;
    }
    if (upcoming->end == upcoming->capacity) {
        const size_t capacity = 2 * upcoming->capacity + 8;
        struct lgn_chapter *chapters = realloc(upcoming->chapters, capacity * sizeof *chapter);
        if (!chapters)
            return lgn_fail_no_memory();
        upcoming->chapters = chapters;
        upcoming->capacity = capacity;
    }
    upcoming->chapters[upcoming->end++] = *chapter;
    return 0;
}

static bool same_value(const struct lgn_uri *a, const struct lgn_uri *b, const char *key)
{
    return lgn_span_equals(lgn_span_of(lgn_uri_get(a, key)), lgn_span_of(lgn_uri_get(b, key)));
}

bool lgn_catch_up_is_of_channel(const struct lgn_catch_up *catch_up,
                                const struct lgn_recording_info *info)
{
    const struct lgn_uri *wanted = &catch_up->channel;
    struct lgn_uri recorded;
    int64_t session_id = info->session_id;
    if (info->stream_id != catch_up->options.stream_id ||
        lgn_uri_parse(&recorded, lgn_span_of(info->stripped_channel)) < 0 ||
        lgn_uri_get_integer(wanted, "session-id", INT32_MIN, INT32_MAX, &session_id) < 0)
        return false;
    /* A multi-destination stream is named by its control address; each receiver has an endpoint. */
    return session_id == info->session_id && recorded.media == wanted->media &&
           (wanted->media == LGN_MEDIA_IPC ||
            same_value(wanted, &recorded, lgn_uri_get(wanted, "control") ? "control" : "endpoint"));
}

/* A reader takes the archive as its first run finds it, and is owed all the rest. */
static bool is_owed(const struct lgn_catch_up *catch_up, const struct lgn_recording_info *info)
{
    const int64_t first_run_ms = catch_up->options.start_epoch_ms;
    return catch_up->has_surveyed || catch_up->options.position > 0 ||
           (first_run_ms > 0 && (info->stop_epoch_ms < 0 || info->stop_epoch_ms >= first_run_ms));
}

static int pass_whole(struct lgn_catch_up *catch_up, const struct lgn_recording_info *info)
{
    struct lgn_chapter chapter = lgn_chapter_of(info);
    chapter.left = (struct lgn_passed_recording){
        {info->recording_id, info->stop_position, info->start_epoch_ms},
        info->stop_position,
        info->stop_epoch_ms};
    return lgn_catch_up_pass(catch_up, &chapter);
}

/* It comes before the cursor's, so it was read as far as it went at some time since that began. */
static int note_earlier(struct lgn_catch_up *catch_up, const struct lgn_recording_info *info,
                        bool is_purged)
{
    if (is_purged ||
        (info->stop_epoch_ms >= 0 && info->stop_epoch_ms <= catch_up->resumed_start_ms))
        return pass_whole(catch_up, info);
    struct lgn_chapter chapter = lgn_chapter_of(info);
    chapter.was_left_somewhere = true;
    return lgn_upcoming_add(&catch_up->upcoming, &chapter);
}

/* A purged recording that the reader wanted takes its turn, at which the gap is reported. */
static int note_later(struct lgn_catch_up *catch_up, const struct lgn_recording_info *info,
                      bool is_purged)
{
    struct lgn_chapter chapter = lgn_chapter_of(info);
    chapter.was_purged = is_purged;
    chapter.is_owed = is_owed(catch_up, info);
    chapter.wants_beginning = chapter.is_owed || catch_up->options.since_epoch_ms > 0;
    const bool is_too_old =
        info->stop_epoch_ms >= 0 && info->stop_epoch_ms < catch_up->options.since_epoch_ms;
    return is_too_old || (is_purged && !chapter.wants_beginning)
               ? pass_whole(catch_up, info)
               : lgn_upcoming_add(&catch_up->upcoming, &chapter);
}

static void note(struct lgn_catch_up *catch_up, const struct lgn_recording_info *info,
                 bool is_purged)
{
    const struct lgn_catch_up_options *options = &catch_up->options;
    if (catch_up->survey_failed)
        return;
    const bool is_named = options->position > 0 && info->recording_id == options->recording_id;
    int rc = is_named || !lgn_catch_up_is_of_channel(catch_up, info)
                 ? 1
                 : lgn_catch_up_review(catch_up, info);
    if (rc == 0)
        rc = info->recording_id < options->recording_id ? note_earlier(catch_up, info, is_purged)
                                                        : note_later(catch_up, info, is_purged);
    catch_up->survey_failed = rc < 0;
    if (catch_up->has_surveyed && info->recording_id > catch_up->unlisted_id)
        catch_up->unaccounted_id = lgn_min(catch_up->unaccounted_id, catch_up->unlisted_id);
    if (rc >= 0)
        catch_up->unlisted_id = info->recording_id + 1;
}

static void note_recording(void *catch_up, const struct lgn_recording_info *info)
{
    note(catch_up, info, false);
}

static void note_purged(void *catch_up, const struct lgn_recording_info *info)
{
    note(catch_up, info, true);
}

static int begin_survey(struct lgn_catch_up *catch_up)
{
    /* After the first, seeing every stream's recordings saves the archive searching them again. */
    const int32_t stream_id = catch_up->has_surveyed ? 0 : (int32_t)catch_up->options.stream_id;
    catch_up->survey_failed = false;
    return lgn_archive_list_with_purged_async(
        catch_up->archive, LGN_LIST_OPTIONS(.from = catch_up->unlisted_id, .stream_id = stream_id),
        note_recording, note_purged, catch_up, &catch_up->survey);
}

static int conclude_survey(struct lgn_catch_up *catch_up, int rc)
{
    if (rc >= 0 && !catch_up->survey_failed) {
        catch_up->has_surveyed = true;
        if (catch_up->options.position > 0) /* Even if the archive has forgotten that recording. */
            catch_up->unlisted_id =
                lgn_max(catch_up->unlisted_id, catch_up->options.recording_id + 1);
    }
    catch_up->survey_at_ns = lgn_monotonic_ns() + SURVEY_INTERVAL_NS;
    if (catch_up->survey_failed)
        return lgn_fail_no_memory();
    return rc < 0 ? rc : 0;
}

int lgn_catch_up_survey(struct lgn_catch_up *catch_up, int64_t now_ns)
{
    if (!catch_up->survey)
        return catch_up->options.channel && now_ns >= catch_up->survey_at_ns
                   ? begin_survey(catch_up)
                   : 0;
    const int rc = lgn_request_poll_in_place(&catch_up->survey);
    return rc == -EINPROGRESS ? 0 : conclude_survey(catch_up, rc);
}

int lgn_catch_up_finish_survey(struct lgn_catch_up *catch_up)
{
    return catch_up->survey
               ? conclude_survey(catch_up, lgn_catch_up_finish(catch_up, 0, &catch_up->survey))
               : 0;
}

int lgn_catch_up_survey_now(struct lgn_catch_up *catch_up)
{
    const int rc = catch_up->survey ? 0 : begin_survey(catch_up);
    return rc < 0 ? rc : lgn_catch_up_finish_survey(catch_up);
}
