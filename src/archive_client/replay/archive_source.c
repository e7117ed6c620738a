/* A replay's source that is an archive: it subscribes, asks for the range to be sent, reads the
 * image, and finds out why that ended.
 *
 * Thread: the one that holds the archive handle.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "archive_client/replay/replay.h"
#include "archive_client/replay/request.h"
#include "archive_client/session/channels.h"
#include "base/text.h"
#include "client/image.h"

/* Far from the ids that programs use, or their IPC subscribers would take replays for live data. */
enum { DEFAULT_REPLAY_STREAM = 0x4C470001 };

struct archive_source {
    struct lgn_replay_source source;
    struct lgn_archive *archive;
    struct lgn_replay *replay; /* That reads it. */
    struct lgn_replay_options options;
    char channel[LGN_URI_MAX + 1];       /* With the session and port that it was given. */
    char given_channel[LGN_URI_MAX + 1]; /* Without. */
    struct lgn_replay_extent extent;
    struct lgn_replay_range range;
    struct lgn_archive_call query; /* For the extent, a seek, or why the stream ended. */
    struct lgn_request *fetch;     /* Of any answer from the driver. */
    struct lgn_request *listing;   /* Of arrival times, from `listed_position` on. */
    int64_t listed_position;

    struct lgn_request opening;
    struct lgn_replay **result;
    /* Returns -EINPROGRESS, a failure, or 0 having set the next stage, which is NULL at the end. */
    int (*stage)(struct archive_source *from);
    struct lgn_pending_subscription subscribing;
    int64_t deadline_ns;
    int32_t unused_session_id;

    struct lgn_replay_request asked;
    struct lgn_subscription *subscription;
    struct lgn_image *image; /* Retained. */
    const struct lgn_frame *block;
    struct lgn_frame padding;
    bool has_broken_off;
};

static struct archive_source *archive_source_of(struct lgn_replay_source *source)
{
    return LGN_CONTAINER_OF(source, struct archive_source, source);
}

/* Sends the question unless one is out. Returns -EINPROGRESS, a failure, or 0 with the answer. */
static int ask(struct archive_source *from, struct lgn_archive_message question, int64_t *answer)
{
    question.recording_id = from->source.recording_id;
    int rc =
        from->query.archive ? 0 : lgn_archive_call_begin(&from->query, from->archive, question);
    if (rc == 0 && (rc = lgn_archive_call_step(&from->query)) == 0) {
        *answer = from->query.value;
        lgn_archive_call_end(&from->query);
    }
    return rc;
}

/* Whatever an archive answers, a poll's -ENODATA must mean that nothing is missing. */
static int as_failure(int rc)
{
    return rc == -ENODATA ? -EREMOTEIO : rc;
}

/* ---- Questions ---- */

/* Three queries rather than a listing, of which a session may have only one at a time. */
static int find_extent(struct lgn_replay_source *source, struct lgn_replay_extent *extent)
{
    struct archive_source *from = archive_source_of(source);
    struct lgn_replay_extent *known = &from->extent;
    int rc = known->start >= 0
                 ? 0
                 : ask(from, (struct lgn_archive_message){.type = LGN_ARC_START_POSITION},
                       &known->start);
    while (rc == 0 && known->recorded < 0) {
        const enum lgn_archive_template type =
            known->is_active ? LGN_ARC_RECORDING_POSITION : LGN_ARC_STOP_POSITION;
        rc = ask(from, (struct lgn_archive_message){.type = type}, &known->recorded);
        if (rc == 0 && known->recorded < 0) /* It is active, or it stopped between two queries. */
            known->is_active = !known->is_active;
    }
    *extent = *known;
    return rc == -ENOENT ? lgn_archive_fail_unknown_recording(source->recording_id) : rc;
}

static int64_t seek(struct lgn_replay_source *source, const struct lgn_seek *seek)
{
    struct archive_source *from = archive_source_of(source);
    if (!from->archive->is_longeron)
        return lgn_archive_fail_no_index();
    const bool is_since = seek->kind == LGN_SEEK_SINCE;
    const struct lgn_archive_message by_count = {
        .type = LGN_ARC_SEEK_LAST, .position = seek->before, .length = seek->count};
    const struct lgn_archive_message by_time = {
        .type = is_since ? LGN_ARC_SEEK_SINCE : LGN_ARC_SEEK_UNTIL,
        .epoch_ms = is_since ? seek->since_epoch_ms : seek->until_epoch_ms,
        .other_epoch_ms = is_since ? seek->until_epoch_ms : seek->since_epoch_ms};
    int64_t position = 0;
    const int rc = ask(from, seek->kind == LGN_SEEK_LAST ? by_count : by_time, &position);
    if (rc < 0 || position >= 0)
        return rc < 0 ? rc : position;
    /* An empty recording has no times, and needs none. */
    return from->extent.recorded > from->extent.start
               ? lgn_archive_fail_no_times(source->recording_id)
               : from->extent.start;
}

static int ask_for_arrivals(struct archive_source *from, int64_t position,
                            struct lgn_arrival_page *page)
{
    if (!lgn_archive_has_room_for_arrivals(from->archive))
        return -EINPROGRESS;
    from->listed_position = position;
    return lgn_archive_list_arrivals_async(from->archive, from->source.recording_id, position, page,
                                           &from->listing);
}

/* The frames were sent, so if the archive no longer knows of them, they have been deleted since. */
static int fail_without_times(const struct lgn_replay_source *source, int64_t position, int rc)
{
    if (rc == -ENOENT || rc == -ERANGE)
        return lgn_fail(-ERANGE,
                        "position %" PRId64 " of recording %" PRId64 " was purged or truncated "
                        "before its time could be read; `longeron list` shows what is left",
                        position, source->recording_id);
    return lgn_fail(rc == -ETIMEDOUT ? -ECONNRESET : as_failure(rc),
                    "the replay of recording %" PRId64 " broke off at position %" PRId64 ": %s",
                    source->recording_id, position, lgn_errmsg());
}

static int list_arrivals(struct lgn_replay_source *source, int64_t position,
                         struct lgn_arrival_page *page)
{
    struct archive_source *from = archive_source_of(source);
    if (!from->archive->is_longeron) {
        page->next_position = INT64_MAX;
        return 0;
    }
    if (from->listing && from->listed_position != position) {
        lgn_request_cancel(from->listing);
        from->listing = NULL;
    }
    int rc = from->listing ? 0 : ask_for_arrivals(from, position, page);
    if (rc == 0)
        rc = lgn_request_poll_in_place(&from->listing);
    /* That is how an archive answers at a recording's end. Pacing can do without the rest. */
    if (rc == 0 && page->next_position == INT64_MAX && from->options.flags & LGN_REPLAY_TIMES)
        rc = -ERANGE;
    if (rc < 0)
        return rc == -EINPROGRESS ? rc : fail_without_times(source, position, rc);
    /* The next page is on its way while this one is used. If asking fails, it will again. */
    if (page->has_more && page->next_position > position && page->next_position < from->range.end)
        (void)ask_for_arrivals(from, page->next_position, page);
    return 0;
}

static void watch_arrivals(struct lgn_replay_source *source, struct lgn_sleeper *sleeper)
{
    const struct archive_source *from = archive_source_of(source);
    if (from->listing)
        from->listing->ops->watch(from->listing, sleeper);
    else if (lgn_archive_has_room_for_arrivals(from->archive))
        lgn_sleeper_keep_polling(sleeper);
}

/* ---- Starting ---- */

static void take_image(void *context, struct lgn_image *image)
{
    struct archive_source *from = context;
    if (from->image)
        return;
    lgn_image_retain(image);
    from->image = image;
}

static int check_image(struct archive_source *from)
{
    const struct lgn_image_info *info = lgn_image_info(from->image);
    from->stage = NULL;
    from->source.session_id = info->session_id;
    from->source.stream_id = info->stream_id;
    from->source.term_length = info->term_length;
    if (info->join_position == from->range.start)
        return 0;
    return lgn_fail(-EPIPE,
                    "the replay on %s began without us; use a channel that nobody else "
                    "subscribes to",
                    from->channel);
}

static int await_round_trip(struct archive_source *from)
{
    if (lgn_request_poll_in_place(&from->fetch) == -EINPROGRESS)
        return -EINPROGRESS;
    lgn_next_image(from->subscription, NULL);
    return from->image ? check_image(from) : lgn_archive_call_error(&from->asked.call);
}

/* The archive's word of a failure can overtake the driver's word of the image, which holds all
 * that came before the failure. The driver's answer to any command comes after that word. */
static int look_once_more(struct archive_source *from)
{
    from->stage = await_round_trip;
    return lgn_next_session_id_async(from->archive->client, from->options.stream_id,
                                     &from->unused_session_id, &from->fetch);
}

static int await_image(struct archive_source *from)
{
    const int rc = lgn_archive_drain(from->archive);
    lgn_next_image(from->subscription, NULL);
    if (from->image)
        return check_image(from);
    if (from->asked.call.error < 0)
        return look_once_more(from);
    if (rc < 0)
        return rc;
    if (lgn_monotonic_ns() < from->deadline_ns)
        return -EINPROGRESS;
    return lgn_fail(-ETIMEDOUT, "the replay did not arrive; check that the archive can send to %s",
                    from->channel);
}

static int await_agreement(struct archive_source *from)
{
    const int rc = lgn_replay_request_step(&from->asked);
    if (rc < 0 && !from->asked.call.is_granted)
        return rc;
    from->deadline_ns = lgn_add_saturating(lgn_monotonic_ns(), from->archive->options.timeout_ns);
    from->stage = await_image;
    return 0;
}

static int await_subscription(struct archive_source *from)
{
    const int rc = lgn_pending_subscription_step(&from->subscribing, from->channel);
    if (rc < 0)
        return rc;
    from->subscription = from->options.subscription = from->subscribing.subscription;
    from->subscribing.subscription = NULL;
    from->stage = await_agreement;
    return lgn_replay_request_begin(&from->asked, from->archive, from->source.recording_id,
                                    &from->options);
}

static int subscribe(struct archive_source *from)
{
    from->options.position = from->range.start;
    from->options.length = from->range.end - from->range.start;
    from->stage = await_subscription;
    return lgn_pending_subscription_open(
        &from->subscribing, from->archive->client, from->given_channel, from->options.stream_id,
        LGN_SUBSCRIPTION_OPTIONS(.context = from, .on_image_available = take_image));
}

static int start(struct lgn_replay_source *source, struct lgn_replay_range range)
{
    struct archive_source *from = archive_source_of(source);
    from->range = range;
    int rc = 0;
    while (rc >= 0 && from->stage)
        rc = from->stage(from);
    return rc;
}

/* ---- Reading ---- */

/* The stream alone cannot tell an end from a shutdown or a failure, and the archive's word of one
 * may still be on its way. The answer to a question comes after any such word. */
static int inquire(struct archive_source *from)
{
    int64_t stop_position = -1;
    int rc = ask(from, (struct lgn_archive_message){.type = LGN_ARC_STOP_POSITION}, &stop_position);
    if (rc == -EINPROGRESS)
        return 0;

    const int64_t position = lgn_image_position(from->image);
    const bool is_orderly = lgn_image_is_at_end(from->image) && !lgn_image_is_revoked(from->image);
    if (from->asked.call.error < 0)
        rc = lgn_archive_call_error(&from->asked.call);
    else if (rc == 0 && from->range.may_end_early &&
             (is_orderly || (stop_position >= 0 && position >= stop_position)))
        return -ENODATA;
    else if (rc == 0)
        rc = lgn_fail(-EPIPE, "it was stopped, or the network failed; replay again from the last "
                              "message's position");
    from->has_broken_off = true;
    rc = rc == -ETIMEDOUT ? -ECONNRESET : as_failure(rc);
    return lgn_fail(rc, "the replay of recording %" PRId64 " broke off at position %" PRId64 ": %s",
                    from->source.recording_id, position, lgn_errmsg());
}

/* Only padding is longer than the longest frame. That is not copied, and the log may be reused. */
static void take_block(void *context, const void *frames, size_t length, int64_t position)
{
    (void)position;
    struct archive_source *from = context;
    from->padding = (struct lgn_frame){.length = (int32_t)length,
                                       .type = LGN_FRAME_PAD,
                                       .reserved_value = from->image->copy->reserved_value};
    from->block = length > LGN_MTU_MAX ? &from->padding : frames;
}

static int32_t read_block(struct lgn_replay_source *source, const struct lgn_frame **frames)
{
    struct archive_source *from = archive_source_of(source);
    LGN_ASSERT(from->image && !from->stage);
    const int32_t extent = lgn_image_poll_block(from->image, take_block, from, LGN_MTU_MAX);
    *frames = from->block;
    if (extent > 0)
        return extent;
    lgn_next_image(from->subscription, NULL);
    const int rc = lgn_client_status(source->client);
    if (rc < 0)
        return rc;
    const bool has_ended = lgn_image_is_closed(from->image) || lgn_image_is_at_end(from->image) ||
                           lgn_image_is_revoked(from->image);
    int32_t remaining = 0;
    const struct lgn_frame *next = lgn_image_peek(from->image, &remaining);
    const int32_t length = next ? lgn_frame_length(next) : 0;
    if (length <= 0)
        return has_ended ? inquire(from) : 0;
    const int32_t longest =
        next->type == LGN_FRAME_PAD ? remaining : (int32_t)lgn_min(remaining, LGN_MTU_MAX);
    return length < LGN_FRAME_HEADER || length > longest ? lgn_fail(-EBADMSG, LGN_MALFORMED_REPLAY)
                                                         : 0;
}

/* The replay outlives its session, but an unread session would be ended. */
static int keep_alive(struct lgn_replay_source *source)
{
    lgn_archive_drain(archive_source_of(source)->archive);
    return lgn_client_status(source->client);
}

static void watch(struct lgn_replay_source *source, struct lgn_sleeper *sleeper)
{
    const struct archive_source *from = archive_source_of(source);
    lgn_archive_watch(from->archive, sleeper);
    if (from->subscription)
        lgn_subscription_watch(from->subscription, sleeper);
    if (from->query.answered) /* Keeping the session alive has read the answer. */
        lgn_sleeper_keep_polling(sleeper);
}

static void end_stream(struct archive_source *from)
{
    const struct lgn_archive_call *call = &from->asked.call;
    const bool is_running =
        call->answered && call->error == 0 && call->type != LGN_ARC_REPLAY_TOKEN;
    /* A reader can reach the end before the archive has let go, which would refuse a purge. */
    if (is_running && !from->has_broken_off)
        lgn_archive_notify(from->archive, (struct lgn_archive_message){.type = LGN_ARC_STOP_REPLAY,
                                                                       .replay_id = call->value});
    lgn_request_cancel(from->fetch);
    lgn_request_cancel(from->listing);
    lgn_archive_call_end(&from->query);
    lgn_replay_request_end(&from->asked);
    if (from->image)
        lgn_image_release(from->image);
    lgn_pending_subscription_close(&from->subscribing);
    lgn_subscription_close(from->subscription);
    from->fetch = from->listing = NULL;
    from->asked = (struct lgn_replay_request){0};
    from->image = NULL;
    from->subscription = NULL;
    from->has_broken_off = false;
    from->stage = subscribe;
}

static int64_t pass_damage(struct lgn_replay_source *source, int64_t position)
{
    struct archive_source *from = archive_source_of(source);
    if (from->archive->extensions < LGN_ARCHIVE_EXTENSIONS_WITH_GAPS)
        return position;
    if (from->subscription)
        end_stream(from);
    const struct lgn_archive_message question = {.type = LGN_ARC_SEEK_INTACT, .position = position};
    const int rc = ask(from, question, &position);
    return rc < 0 ? as_failure(rc) : position;
}

static void close_source(struct lgn_replay_source *source)
{
    struct archive_source *from = archive_source_of(source);
    end_stream(from);
    lgn_list_remove(&from->archive->replays, from->replay);
    free(from);
}

static const struct lgn_replay_source_ops source_ops = {
    find_extent,  seek,       start, read_block,     list_arrivals,
    close_source, keep_alive, watch, watch_arrivals, pass_damage};

/* ---- The request that opens it ---- */

static int step_opening(struct lgn_request *request)
{
    struct archive_source *from = LGN_CONTAINER_OF(request, struct archive_source, opening);
    const int rc = lgn_replay_open_step(from->replay);
    if (rc < 0)
        return rc;
    *from->result = from->replay;
    from->result = NULL;
    return 0;
}

static void watch_opening(struct lgn_request *request, struct lgn_sleeper *sleeper)
{
    lgn_archive_watch(LGN_CONTAINER_OF(request, struct archive_source, opening)->archive, sleeper);
    lgn_sleeper_keep_polling(sleeper); /* The next stage may wait for something else. */
}

static void end_opening(struct lgn_request *request)
{
    const struct archive_source *from = LGN_CONTAINER_OF(request, struct archive_source, opening);
    if (from->result)
        lgn_replay_close(from->replay);
}

static const struct lgn_request_ops opening_ops = {step_opening, watch_opening, end_opening};

/* Like the session's responses, but at a port of its own. */
static int default_channel(struct lgn_uri *uri, const struct lgn_archive *archive)
{
    if (lgn_archive_shares_driver(archive))
        return lgn_uri_parse(uri, lgn_span_of("aeron:ipc"));
    const int rc = lgn_uri_parse(uri, lgn_span_of(archive->response_channel));
    if (rc < 0)
        return rc;
    lgn_uri_remove(uri, "session-id");
    lgn_uri_remove(uri, "tags");
    const char *endpoint = lgn_uri_get(uri, "endpoint");
    const char *port = endpoint ? strrchr(endpoint, ':') : NULL;
    if (!port || lgn_uri_is_response_mode(uri))
        return 0;
    char any_port[LGN_URI_MAX + 1];
    lgn_format(any_port, sizeof any_port, "%.*s:0", (int)(port - endpoint), endpoint);
    return lgn_uri_set(uri, "endpoint", any_port);
}

int lgn_replay_sparse_channel(const struct lgn_archive *archive, char channel[LGN_URI_MAX + 1])
{
    struct lgn_uri uri;
    int rc = default_channel(&uri, archive);
    if (rc >= 0)
        rc = lgn_uri_set(&uri, "sparse", "true");
    return (int)lgn_min(rc < 0 ? rc : lgn_uri_format(&uri, channel), 0);
}

static int take_options(struct archive_source *from, const struct lgn_replay_options *options)
{
    struct lgn_uri uri;
    int rc = lgn_replay_options_take(&from->options, options);
    if (rc >= 0)
        rc = from->options.channel ? lgn_uri_parse(&uri, lgn_span_of(from->options.channel))
                                   : default_channel(&uri, from->archive);
    from->options.channel = from->channel;
    if (from->options.stream_id == 0)
        from->options.stream_id = DEFAULT_REPLAY_STREAM;
    return rc < 0 ? rc : lgn_uri_format(&uri, from->given_channel);
}

int lgn_archive_replay_async(struct lgn_archive *archive, int64_t recording_id,
                             const struct lgn_replay_options *options, struct lgn_replay **replay,
                             struct lgn_request **request)
{
    struct archive_source *from = malloc(sizeof *from);
    if (!from)
        return lgn_fail_no_memory();
    *from = (struct archive_source){
        .source = {.ops = &source_ops, .recording_id = recording_id, .client = archive->client},
        .archive = archive,
        .extent = {.start = -1, .recorded = -1},
        .opening = {.ops = &opening_ops, .client = archive->client},
        .result = replay,
        .stage = subscribe,
    };
    int rc = take_options(from, options);
    if (rc < 0) {
        free(from);
        return rc;
    }
    if ((rc = lgn_replay_new(&from->replay, &from->source, &from->options)) < 0)
        return rc;
    if ((rc = lgn_list_push(&archive->replays, from->replay)) < 0)
        lgn_replay_close(from->replay);
    else
        *request = &from->opening;
    return rc;
}
