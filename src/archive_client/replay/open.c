/* Works out a replay's range, subscribes, orders the replay and waits for its image. */
#include <inttypes.h>
#include <stdlib.h>

#include "archive_client/inbox.h"
#include "archive_client/replay/replay.h"
#include "base/text.h"

/* Far from the ids that programs use, or their IPC subscribers would take replays for live data. */
enum { DEFAULT_REPLAY_STREAM = 0x4C470001 };

struct opening {
    struct lgn_request request;
    /* Returns -EINPROGRESS, a failure, or 0 having set the next stage, which is NULL at the end. */
    int (*stage)(struct opening *opening);
    struct lgn_replay *replay, **result;
    struct lgn_replay_options options;
    char channel[LGN_URI_MAX + 1];
    int64_t recording_start, recording_stop, recorded, deadline_ns;
    int64_t until_epoch_ms; /* Once it has been struck off. */
    bool has_times;
    struct lgn_archive_call query;
    struct lgn_inbox inbox;
    struct lgn_request *round_trip;
    int32_t unused_session_id;
};

static void take_image(void *context, struct lgn_image *image)
{
    struct lgn_replay *replay = context;
    if (replay->image)
        return;
    lgn_image_retain(image);
    replay->image = image;
}

static int check_image(struct opening *opening)
{
    const struct lgn_replay *replay = opening->replay;
    opening->stage = NULL;
    if (lgn_image_info(replay->image)->join_position == replay->start_position)
        return 0;
    return lgn_fail(-EPIPE,
                    "the replay on %s began without us; use a channel that nobody else "
                    "subscribes to",
                    opening->channel);
}

static int await_round_trip(struct opening *opening)
{
    struct lgn_replay *replay = opening->replay;
    if (lgn_request_poll_in_place(&opening->round_trip) == -EINPROGRESS)
        return -EINPROGRESS;
    lgn_next_image(replay->subscription, NULL);
    return replay->image ? check_image(opening) : lgn_archive_call_error(&replay->order.call);
}

/* The archive's word of a failure can overtake the driver's word of the image, which holds all
 * that came before the failure. The driver's answer to any command comes after that word. */
static int look_once_more(struct opening *opening)
{
    opening->stage = await_round_trip;
    return lgn_next_session_id_async(opening->replay->archive->client, opening->options.stream_id,
                                     &opening->unused_session_id, &opening->round_trip);
}

static int await_image(struct opening *opening)
{
    struct lgn_replay *replay = opening->replay;
    const int rc = lgn_archive_drain(replay->archive);
    lgn_next_image(replay->subscription, NULL);
    if (replay->image)
        return check_image(opening);
    if (replay->order.call.error < 0)
        return look_once_more(opening);
    if (rc < 0)
        return rc;
    if (lgn_monotonic_ns() < opening->deadline_ns)
        return -EINPROGRESS;
    return lgn_fail(-ETIMEDOUT, "the replay did not arrive; check that the archive can send to %s",
                    opening->channel);
}

static int await_agreement(struct opening *opening)
{
    struct lgn_replay *replay = opening->replay;
    const int rc = lgn_replay_order_step(&replay->order);
    if (rc < 0 && !replay->order.call.is_granted)
        return rc;
    opening->deadline_ns =
        lgn_add_saturating(lgn_monotonic_ns(), replay->archive->options.timeout_ns);
    opening->stage = await_image;
    return 0;
}

static int await_subscription(struct opening *opening)
{
    struct lgn_replay *replay = opening->replay;
    const int rc = lgn_inbox_step(&opening->inbox, opening->channel);
    if (rc < 0)
        return rc;
    replay->subscription = opening->options.subscription = opening->inbox.subscription;
    opening->inbox.subscription = NULL;
    opening->stage = await_agreement;
    return lgn_replay_order_begin(&replay->order, replay->archive, replay->recording_id,
                                  &opening->options);
}

static int subscribe(struct opening *opening)
{
    struct lgn_replay *replay = opening->replay;
    struct lgn_replay_options *options = &opening->options;
    if (replay->end_position <= replay->start_position) {
        opening->stage = NULL;
        return 0;
    }
    if (options->speed > 0 &&
        !(replay->pace = lgn_pace_new(replay->archive, replay->recording_id, options->speed)))
        return lgn_fail_no_memory();
    options->position = replay->start_position;
    options->length = replay->end_position - replay->start_position;
    opening->stage = await_subscription;
    return lgn_inbox_open(
        &opening->inbox, replay->archive->client, opening->channel, options->stream_id,
        LGN_SUBSCRIPTION_OPTIONS(.context = replay, .on_image_available = take_image));
}

/* Makes the next seek that the options ask for, and strikes it off. */
static int narrow(struct opening *opening)
{
    const struct lgn_replay *replay = opening->replay;
    struct lgn_replay_options *options = &opening->options;
    struct lgn_archive_message seek = {.recording_id = replay->recording_id};
    if (options->until_epoch_ms) {
        seek.type = LGN_ARC_SEEK_UNTIL;
        seek.epoch_ms = opening->until_epoch_ms = options->until_epoch_ms;
        seek.other_epoch_ms = options->since_epoch_ms;
        options->until_epoch_ms = 0;
    } else if (options->since_epoch_ms || (options->speed > 0 && !opening->has_times)) {
        seek.type = LGN_ARC_SEEK_SINCE; /* Since 0 only shows that there are times to go by. */
        seek.epoch_ms = options->since_epoch_ms;
        seek.other_epoch_ms = opening->until_epoch_ms;
        options->since_epoch_ms = 0;
    } else if (options->last) {
        seek.type = LGN_ARC_SEEK_LAST;
        seek.position = lgn_min(replay->end_position, opening->recorded);
        seek.length = options->last;
        options->last = 0;
    } else {
        return subscribe(opening);
    }
    if (!replay->archive->is_longeron)
        return lgn_archive_fail_no_index();
    lgn_archive_call_end(&opening->query);
    return lgn_archive_call_begin(&opening->query, replay->archive, seek);
}

static int await_seek(struct opening *opening)
{
    struct lgn_replay *replay = opening->replay;
    const struct lgn_archive_call *seek = &opening->query;
    const int rc = lgn_archive_call_step(&opening->query);
    if (rc < 0)
        return rc;
    /* An empty recording has no times, and needs none. */
    if (seek->value < 0 && opening->recorded > opening->recording_start)
        return lgn_archive_fail_no_times(replay->recording_id);
    if (seek->type == LGN_ARC_SEEK_UNTIL)
        replay->end_position = lgn_min(replay->end_position, seek->value);
    else
        replay->start_position = lgn_max(replay->start_position, seek->value);
    opening->has_times = true;
    return narrow(opening);
}

static int choose_range(struct opening *opening)
{
    struct lgn_replay *replay = opening->replay;
    const struct lgn_replay_options *options = &opening->options;
    const int64_t start = options->position ? options->position : opening->recording_start;
    if (start < opening->recording_start || start > opening->recorded ||
        start % LGN_FRAME_HEADER != 0)
        return lgn_fail(-ERANGE,
                        "recording %" PRId64 " has no message at position %" PRId64
                        "; it runs from "
                        "%" PRId64 " to %" PRId64 ", in multiples of 32",
                        replay->recording_id, start, opening->recording_start, opening->recorded);

    const bool is_bounded = options->flags & LGN_REPLAY_BOUNDED;
    const bool grows = opening->recording_stop < 0 && !options->until_epoch_ms &&
                       (is_bounded || options->length > 0 || options->flags & LGN_REPLAY_FOLLOW);
    const int64_t asked_end =
        options->length ? lgn_add_saturating(start, options->length) : INT64_MAX;
    replay->start_position = start;
    replay->end_position = grows ? asked_end : lgn_min(asked_end, opening->recorded);
    replay->may_end_early = grows || is_bounded;
    opening->stage = await_seek;
    return narrow(opening);
}

static int ask_about_recording(struct opening *opening, enum lgn_archive_template type)
{
    lgn_archive_call_end(&opening->query);
    return lgn_archive_call_begin(
        &opening->query, opening->replay->archive,
        (struct lgn_archive_message){.type = type, .recording_id = opening->replay->recording_id});
}

/* Three queries rather than a listing, of which a session may have only one at a time. */
static int await_extent(struct opening *opening)
{
    const int rc = lgn_archive_call_step(&opening->query);
    if (rc < 0)
        return rc == -ENOENT ? lgn_archive_fail_unknown_recording(opening->replay->recording_id)
                             : rc;
    const int64_t position = opening->query.value;
    if (opening->query.type == LGN_ARC_START_POSITION) {
        opening->recording_start = position;
        return ask_about_recording(opening, LGN_ARC_STOP_POSITION);
    }
    const bool is_stop = opening->query.type == LGN_ARC_STOP_POSITION;
    if (position < 0) /* It is active, or it stopped between two queries. */
        return ask_about_recording(opening,
                                   is_stop ? LGN_ARC_RECORDING_POSITION : LGN_ARC_STOP_POSITION);
    opening->recording_stop = is_stop ? position : -1;
    opening->recorded = position;
    return choose_range(opening);
}

static int step_opening(struct lgn_request *request)
{
    struct opening *opening = LGN_CONTAINER_OF(request, struct opening, request);
    int rc = 0;
    while (rc >= 0 && opening->stage)
        rc = opening->stage(opening);
    if (rc < 0)
        return rc;
    *opening->result = opening->replay;
    opening->replay = NULL;
    return 0;
}

static void watch_opening(struct lgn_request *request, struct lgn_sleeper *sleeper)
{
    lgn_archive_watch(LGN_CONTAINER_OF(request, struct opening, request)->replay->archive, sleeper);
    lgn_sleeper_keep_polling(sleeper); /* The next stage may wait for something else. */
}

static void destroy_opening(struct lgn_request *request)
{
    struct opening *opening = LGN_CONTAINER_OF(request, struct opening, request);
    lgn_archive_call_end(&opening->query);
    lgn_request_cancel(opening->round_trip);
    lgn_inbox_close(&opening->inbox);
    lgn_replay_close(opening->replay);
    free(opening);
}

static const struct lgn_request_ops opening_ops = {step_opening, watch_opening, destroy_opening};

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

static int take_options(struct opening *opening, const struct lgn_replay_options *options)
{
    struct lgn_uri uri;
    int rc = lgn_replay_options_take(&opening->options, options);
    if (rc >= 0)
        rc = opening->options.channel ? lgn_uri_parse(&uri, lgn_span_of(opening->options.channel))
                                      : default_channel(&uri, opening->replay->archive);
    opening->options.channel = opening->channel;
    if (opening->options.stream_id == 0)
        opening->options.stream_id = DEFAULT_REPLAY_STREAM;
    return rc < 0 ? rc : lgn_uri_format(&uri, opening->channel);
}

int lgn_archive_replay_async(struct lgn_archive *archive, int64_t recording_id,
                             const struct lgn_replay_options *options, struct lgn_replay **replay,
                             struct lgn_request **request)
{
    struct opening *opening = calloc(1, sizeof *opening);
    struct lgn_replay *made = calloc(1, sizeof *made);
    if (!opening || !made || lgn_list_push(&archive->replays, made) < 0) {
        free(opening);
        free(made);
        return lgn_fail_no_memory();
    }
    made->archive = archive;
    made->recording_id = recording_id;
    opening->request = (struct lgn_request){.ops = &opening_ops, .client = archive->client};
    opening->stage = await_extent;
    opening->replay = made;
    opening->result = replay;

    int rc = take_options(opening, options);
    if (rc >= 0)
        rc = ask_about_recording(opening, LGN_ARC_START_POSITION);
    if (rc < 0) {
        destroy_opening(&opening->request);
        return rc;
    }
    *request = &opening->request;
    return 0;
}
