/* Decides which recording to read next, and from where.
 *
 * Invariant: a recording is left only once it has been read to its stop, and bytes that have gone
 * since we first saw it are reported, never stepped over.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "archive_client/catch_up/catch_up.h"

#define SURVEY_INTERVAL_NS (250 * LGN_MS)

static struct lgn_chapter chapter_of(const struct lgn_recording_info *info)
{
    return (struct lgn_chapter){.id = info->recording_id,
                                .start_position = info->start_position,
                                .start_epoch_ms = info->start_epoch_ms,
                                .session_id = info->session_id,
                                .initial_term_id = info->initial_term_id};
}

static int keep(struct lgn_list *chapters, struct lgn_chapter chapter)
{
    struct lgn_chapter *kept = malloc(sizeof *kept);
    if (!kept || lgn_list_push(chapters, kept) < 0) {
        free(kept);
        return lgn_fail_no_memory();
    }
    *kept = chapter;
    return 0;
}

static void forget(struct lgn_list *chapters, size_t index)
{
    free(chapters->items[index]);
    lgn_list_remove_at(chapters, index);
}

static bool same_value(const struct lgn_uri *a, const struct lgn_uri *b, const char *key)
{
    return lgn_span_equals(lgn_span_of(lgn_uri_get(a, key)), lgn_span_of(lgn_uri_get(b, key)));
}

static bool is_of_channel(const struct lgn_catch_up *catch_up,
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

static void note_recording(void *context, const struct lgn_recording_info *info)
{
    struct lgn_catch_up *catch_up = context;
    const bool is_too_old =
        info->stop_epoch_ms >= 0 && info->stop_epoch_ms < catch_up->options.since_epoch_ms;
    struct lgn_chapter chapter = chapter_of(info);
    if (is_too_old)
        chapter.left_at = info->stop_position;
    if (!catch_up->survey_failed && is_of_channel(catch_up, info))
        catch_up->survey_failed =
            keep(is_too_old ? &catch_up->passed : &catch_up->upcoming, chapter) < 0;
    if (!catch_up->survey_failed)
        catch_up->unlisted_id = info->recording_id + 1;
}

static int begin_survey(struct lgn_catch_up *catch_up)
{
    /* After the first, seeing every stream's recordings saves the archive searching them again. */
    const int32_t stream_id = catch_up->has_surveyed ? 0 : (int32_t)catch_up->options.stream_id;
    catch_up->survey_failed = false;
    return lgn_archive_list_async(
        catch_up->archive, LGN_LIST_OPTIONS(.from = catch_up->unlisted_id, .stream_id = stream_id),
        note_recording, catch_up, &catch_up->survey);
}

static int conclude_survey(struct lgn_catch_up *catch_up, int rc)
{
    catch_up->has_surveyed = true;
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

/* A session has one listing at a time, so this also comes before each description. */
static int finish_survey(struct lgn_catch_up *catch_up)
{
    return catch_up->survey
               ? conclude_survey(catch_up, lgn_catch_up_finish(catch_up, 0, &catch_up->survey))
               : 0;
}

static void take_description(void *context, const struct lgn_recording_info *info)
{
    struct lgn_catch_up *catch_up = context;
    catch_up->now = *info;
    catch_up->now.channel = catch_up->now.stripped_channel = catch_up->now.source = NULL;
    catch_up->was_recorded_locally = strcmp(info->source, "aeron:ipc") == 0;
    if (lgn_uri_parse(&catch_up->recorded_channel, lgn_span_of(info->stripped_channel)) < 0)
        lgn_uri_parse(&catch_up->recorded_channel, lgn_span_of("aeron:udp")); /* Leads nowhere. */
    if (!catch_up->has_chapter && catch_up->options.channel && !is_of_channel(catch_up, info))
        catch_up->now.recording_id = -1;
}

static int describe(struct lgn_catch_up *catch_up, int64_t recording_id)
{
    struct lgn_request *request = NULL;
    int rc = finish_survey(catch_up);
    if (rc == 0)
        rc = lgn_archive_describe_async(catch_up->archive, recording_id, take_description, catch_up,
                                        &request);
    return lgn_catch_up_finish(catch_up, rc, &request);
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

static void open_chapter(struct lgn_catch_up *catch_up, struct lgn_chapter chapter,
                         int64_t position)
{
    catch_up->has_chapter = true;
    catch_up->chapter = chapter;
    catch_up->position = position;
    catch_up->finished_at = -1;
}

static int fail_purged(int64_t recording_id)
{
    return lgn_fail(-ERANGE,
                    "recording %" PRId64 " has been purged or replaced, and with it what was to be "
                    "read next; begin again from the start",
                    recording_id);
}

/* Takes the recording that the options name. */
static int open_named(struct lgn_catch_up *catch_up)
{
    const struct lgn_catch_up_options *options = &catch_up->options;
    int64_t recorded = INT64_MAX;
    int rc = describe(catch_up, options->recording_id);
    if (rc == -ENOENT && options->channel)
        return fail_purged(options->recording_id);
    if (rc == 0 && catch_up->now.recording_id < 0)
        return lgn_fail(-ERANGE,
                        "recording %" PRId64 " is not of this channel and stream; check the cursor",
                        options->recording_id);
    /* A channel's cursor can be past the end, where a power cut took what was not yet durable. */
    if (rc == 0 && !options->channel)
        rc = ask_recorded(catch_up, catch_up->now.recording_id, &recorded);
    if (rc < 0)
        return rc;
    if (recorded >= 0 && options->position > recorded)
        return lgn_fail(-ERANGE,
                        "recording %" PRId64 " ends at position %" PRId64 ", before %" PRId64
                        "; check the position",
                        options->recording_id, recorded, options->position);
    open_chapter(catch_up, chapter_of(&catch_up->now),
                 options->position ? options->position : catch_up->now.start_position);
    catch_up->unlisted_id = options->recording_id + 1;
    return 0;
}

/* One session can be recorded twice over, and what the two share is delivered once. */
static int64_t first_unread(const struct lgn_catch_up *catch_up, const struct lgn_chapter *next)
{
    int64_t position = lgn_max(next->start_position, next->left_at);
    const struct lgn_chapter *passed = NULL;
    LGN_LIST_EACH (passed, &catch_up->passed)
        if (next->session_id == passed->session_id &&
            next->initial_term_id == passed->initial_term_id &&
            next->start_epoch_ms < passed->stop_epoch_ms)
            position = lgn_max(position, passed->left_at);
    return position;
}

static int open_upcoming(struct lgn_catch_up *catch_up)
{
    struct lgn_chapter last = catch_up->chapter;
    last.left_at = lgn_max(catch_up->position, catch_up->finished_at);
    last.stop_epoch_ms = catch_up->now.stop_epoch_ms;
    const int rc = catch_up->has_chapter ? keep(&catch_up->passed, last) : 0;
    if (rc < 0)
        return rc;
    const struct lgn_chapter *next = catch_up->upcoming.items[0];
    open_chapter(catch_up, *next, first_unread(catch_up, next));
    forget(&catch_up->upcoming, 0);
    return 0;
}

/* Looks at one passed recording each time, the latest first, and takes it up again if it has grown.
 */
static int revisit(struct lgn_catch_up *catch_up)
{
    struct lgn_list *passed = &catch_up->passed;
    const size_t index = passed->count - 1 - catch_up->revisits++ % passed->count;
    const struct lgn_chapter *chapter = passed->items[index];
    int64_t recorded = 0;
    int rc = ask_recorded(catch_up, chapter->id, &recorded);
    if (rc == 0 && recorded <= chapter->left_at)
        return 0;
    if (rc == 0)
        rc = keep(&catch_up->upcoming, *chapter);
    if (rc < 0 && rc != -ENOENT)
        return rc;
    forget(passed, index);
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
        catch_up->position = lgn_max(catch_up->position, position);
    return rc;
}

/* Returns 1 if the chapter has more to read, 0 if it has not, or a failure. */
static int examine_chapter(struct lgn_catch_up *catch_up)
{
    const struct lgn_recording_info *now = &catch_up->now;
    int rc = describe(catch_up, catch_up->chapter.id);
    if (rc == -ENOENT)
        return catch_up->finished_at >= 0 ? 0 : fail_purged(catch_up->chapter.id);
    if (rc < 0)
        return rc;
    if (now->start_epoch_ms != catch_up->chapter.start_epoch_ms ||
        now->initial_term_id != catch_up->chapter.initial_term_id)
        return fail_purged(catch_up->chapter.id);
    if (catch_up->position == catch_up->chapter.start_position && (rc = skip_to_time(catch_up)) < 0)
        return rc;

    if (now->stop_position >= 0 &&
        now->stop_position <= lgn_max(catch_up->position, catch_up->finished_at)) {
        catch_up->finished_at = now->stop_position;
        return 0;
    }
    catch_up->finished_at = -1;
    if (catch_up->position < now->start_position)
        return lgn_fail(-ERANGE,
                        "positions %" PRId64 " to %" PRId64 " of recording %" PRId64
                        " have been purged; begin again from the start",
                        catch_up->position, now->start_position, now->recording_id);
    /* A remote archive can trail the live stream that we have just left. */
    int64_t recorded = 0;
    rc = ask_recorded(catch_up, catch_up->now.recording_id, &recorded);
    return rc < 0 ? rc : recorded < 0 || recorded >= catch_up->position;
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
    if (catch_up->upcoming.count > 0)
        return open_upcoming(catch_up);
    int rc = begin_survey(catch_up);
    if (rc == 0)
        rc = finish_survey(catch_up);
    if (rc == 0 && catch_up->passed.count > 0)
        rc = revisit(catch_up);
    return rc < 0 || catch_up->upcoming.count > 0 ? rc : pause_for_news(catch_up);
}

int lgn_catch_up_locate(struct lgn_catch_up *catch_up)
{
    const bool is_named = !catch_up->options.channel || catch_up->options.position > 0;
    int rc = !catch_up->has_chapter && is_named ? open_named(catch_up) : 0;
    while (rc >= 0) {
        rc = catch_up->has_chapter ? examine_chapter(catch_up) : 0;
        if (rc > 0)
            return 0;
        if (rc == 0)
            rc = move_on(catch_up);
    }
    return rc;
}

/* Whether any number of subscribers can take the stream without taking it from another. */
static bool is_open_to_all(const struct lgn_uri *uri)
{
    const char *endpoint = lgn_uri_get(uri, "endpoint");
    if (lgn_uri_get(uri, "control"))
        return !lgn_uri_has_value(uri, "control-mode", "manual");
    if (!endpoint)
        return false;
    char *end = NULL;
    const long first_byte = strtol(endpoint, &end, 10);
    return (*end == '.' && first_byte >= 224 && first_byte <= 239) ||
           strncasecmp(endpoint, "[ff", 3) == 0;
}

bool lgn_catch_up_live_channel(const struct lgn_catch_up *catch_up, char channel[LGN_URI_MAX + 1])
{
    const bool is_near = lgn_archive_shares_driver(catch_up->archive);
    struct lgn_uri uri = catch_up->recorded_channel;
    if (catch_up->options.flags & LGN_CATCH_UP_REPLAY_ONLY ||
        (!is_near && uri.media == LGN_MEDIA_IPC))
        return false;
    if (is_near) { /* Read what the recorder reads. */
        uri.spy = catch_up->was_recorded_locally && uri.media == LGN_MEDIA_UDP;
    } else if (catch_up->options.channel) {
        uri = catch_up->channel;
    } else if (!is_open_to_all(&uri)) {
        return false;
    } else if (lgn_uri_get(&uri, "control")) {
        lgn_uri_remove(&uri, "endpoint");
    }
    lgn_uri_remove(&uri, "tags");     /* A spy that matches by tag ignores the session id. */
    lgn_uri_remove(&uri, "reliable"); /* Gaps must be repaired, never padded over. */
    return lgn_uri_set_integer(&uri, "session-id", catch_up->now.session_id) >= 0 &&
           lgn_uri_set(&uri, "tether", "false") >= 0 && lgn_uri_format(&uri, channel) >= 0;
}
