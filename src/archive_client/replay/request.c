#include "archive_client/replay/request.h"

#include <stdlib.h>

#include "archive_client/session/channels.h"
#include "base/options.h"

enum { FROM_START = -1, LENGTH_FOLLOW = -1, LENGTH_TO_CURRENT_END = -2 };

int lgn_replay_options_take(struct lgn_replay_options *taken,
                            const struct lgn_replay_options *options)
{
    int rc = lgn_options_copy(taken, sizeof *taken, options);
    if (rc == 0)
        rc = lgn_options_check_flags(taken->flags, LGN_REPLAY_FOLLOW | LGN_REPLAY_BOUNDED |
                                                       LGN_REPLAY_SKIP_GAPS | LGN_REPLAY_TIMES |
                                                       LGN_REPLAY_AT_FRAME);
    if (rc < 0)
        return rc;
    if (taken->position < 0 || taken->length < 0 || taken->max_read_length < 0 || taken->last < 0 ||
        !(taken->speed >= 0))
        return lgn_fail(-EINVAL,
                        "a replay's position, lengths and speed cannot be negative; use 0 for "
                        "the default");
    return 0;
}

static int64_t length_to_ask(const struct lgn_archive *archive,
                             const struct lgn_replay_options *options)
{
    if (options->length > 0)
        return options->length;
    const bool follows = options->flags & (LGN_REPLAY_FOLLOW | LGN_REPLAY_BOUNDED);
    return follows || archive->protocol < LGN_ARCHIVE_PROTOCOL ? LENGTH_FOLLOW
                                                               : LENGTH_TO_CURRENT_END;
}

static int take_channel(struct lgn_replay_request *asked, const struct lgn_replay_options *options)
{
    if (!options->channel)
        return lgn_fail(-EINVAL, "a replay needs somewhere to go; set `channel`");
    struct lgn_uri uri;
    const int rc = lgn_uri_parse(&uri, lgn_span_of(options->channel));
    if (rc < 0)
        return rc;
    if (lgn_uri_is_response_mode(&uri)) {
        if (!options->subscription)
            return lgn_fail(-EINVAL, "a replay to a response channel needs its `subscription`");
        asked->responses = options->subscription;
    }
    return lgn_uri_format(&uri, asked->channel);
}

int lgn_replay_request_begin(struct lgn_replay_request *asked, struct lgn_archive *archive,
                             int64_t recording_id, const struct lgn_replay_options *options)
{
    const int rc = take_channel(asked, options);
    if (rc < 0)
        return rc;
    asked->archive = archive;
    asked->message = (struct lgn_archive_message){
        .type = options->flags & LGN_REPLAY_BOUNDED ? LGN_ARC_BOUNDED_REPLAY : LGN_ARC_REPLAY,
        .recording_id = recording_id,
        .position = options->position ? options->position : FROM_START,
        .length = length_to_ask(archive, options),
        .limit_counter_id = options->limit_counter_id,
        .stream_id = options->stream_id,
        .file_io_max_length =
            options->max_read_length ? (int32_t)lgn_min(options->max_read_length, INT32_MAX) : -1,
        .replay_token = -1,
        .channel = lgn_span_of(asked->channel),
    };
    if (!asked->responses)
        return lgn_archive_call_begin(&asked->call, archive, asked->message);

    /* A token soon expires, so it is fetched only once the publication is ready. */
    asked->deadline_ns = lgn_add_saturating(lgn_monotonic_ns(), archive->options.timeout_ns);
    return lgn_archive_add_request_publication(archive, asked->responses, &asked->second,
                                               &asked->adding);
}

static int ask_for_token(struct lgn_replay_request *asked)
{
    const int rc = asked->adding ? lgn_request_poll_in_place(&asked->adding) : 0;
    if (rc < 0)
        return rc;
    if (!lgn_publication_is_connected(asked->second))
        return lgn_monotonic_ns() < asked->deadline_ns
                   ? -EINPROGRESS
                   : lgn_fail(-ETIMEDOUT, "the archive at %s no longer listens; check that it runs",
                              asked->archive->control_channel);
    struct lgn_archive_message message = asked->message;
    message.type = LGN_ARC_REPLAY_TOKEN;
    return lgn_archive_call_begin(&asked->call, asked->archive, message);
}

static int ask_with_token(struct lgn_replay_request *asked)
{
    const int rc = lgn_archive_call_step(&asked->call);
    if (rc < 0)
        return rc;
    asked->message.replay_token = asked->call.value;
    lgn_archive_call_end(&asked->call);
    asked->call.via = asked->second;
    return lgn_archive_call_begin(&asked->call, asked->archive, asked->message);
}

int lgn_replay_request_step(struct lgn_replay_request *asked)
{
    int rc = asked->call.archive ? 0 : ask_for_token(asked);
    if (rc == 0 && asked->call.type == LGN_ARC_REPLAY_TOKEN)
        rc = ask_with_token(asked);
    return rc < 0 ? rc : lgn_archive_call_step(&asked->call);
}

void lgn_replay_request_end(struct lgn_replay_request *asked)
{
    lgn_archive_call_end(&asked->call);
    lgn_request_cancel(asked->adding);
    lgn_publication_close(asked->second);
}

struct starting {
    struct lgn_request request;
    struct lgn_replay_request asked;
    int64_t *replay_id;
};

static int step_starting(struct lgn_request *request)
{
    struct starting *starting = LGN_CONTAINER_OF(request, struct starting, request);
    const int rc = lgn_replay_request_step(&starting->asked);
    if (rc == 0 && starting->replay_id)
        *starting->replay_id = starting->asked.call.value;
    return rc;
}

static void watch_starting(struct lgn_request *request, struct lgn_sleeper *sleeper)
{
    const struct starting *starting = LGN_CONTAINER_OF(request, struct starting, request);
    if (starting->asked.call.archive)
        lgn_archive_call_watch(&starting->asked.call, sleeper);
    if (starting->asked.responses)
        lgn_sleeper_keep_polling(sleeper);
}

static void destroy_starting(struct lgn_request *request)
{
    struct starting *starting = LGN_CONTAINER_OF(request, struct starting, request);
    lgn_replay_request_end(&starting->asked);
    free(starting);
}

static const struct lgn_request_ops starting_ops = {step_starting, watch_starting,
                                                    destroy_starting};

int lgn_archive_start_replay_async(struct lgn_archive *archive, int64_t recording_id,
                                   const struct lgn_replay_options *options, int64_t *replay_id,
                                   struct lgn_request **request)
{
    struct lgn_replay_options given;
    int rc = lgn_replay_options_take(&given, options);
    if (rc < 0)
        return rc;
    if (given.since_epoch_ms || given.until_epoch_ms || given.last || given.speed > 0)
        return lgn_fail(-EINVAL, "only lgn_archive_replay() takes times, `last` and `speed`; find "
                                 "positions with lgn_archive_seek()");
    if (given.flags & LGN_REPLAY_SKIP_GAPS)
        return lgn_fail(-EINVAL, "only lgn_archive_replay() takes LGN_REPLAY_SKIP_GAPS; find the "
                                 "gaps with lgn_archive_list_gaps()");
    if (given.flags & LGN_REPLAY_TIMES)
        return lgn_fail(-EINVAL, "only lgn_archive_replay() takes LGN_REPLAY_TIMES, since frames "
                                 "do not carry their times");
    struct starting *starting = calloc(1, sizeof *starting);
    if (!starting)
        return lgn_fail_no_memory();
    starting->request = (struct lgn_request){.ops = &starting_ops, .client = archive->client};
    starting->replay_id = replay_id;
    rc = lgn_replay_request_begin(&starting->asked, archive, recording_id, &given);
    if (rc < 0) {
        destroy_starting(&starting->request);
        return rc;
    }
    *request = &starting->request;
    return 0;
}
