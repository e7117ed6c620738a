#include "archive_client/replay/order.h"

#include <stdlib.h>

#include "archive_client/inbox.h"
#include "base/options.h"

enum { FROM_START = -1, LENGTH_FOLLOW = -1, LENGTH_TO_CURRENT_END = -2 };

int lgn_replay_options_take(struct lgn_replay_options *taken,
                            const struct lgn_replay_options *options)
{
    int rc = lgn_options_copy(taken, sizeof *taken, options);
    if (rc == 0)
        rc = lgn_options_check_flags(taken->flags, LGN_REPLAY_FOLLOW | LGN_REPLAY_BOUNDED);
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

static int take_channel(struct lgn_replay_order *order, const struct lgn_replay_options *options)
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
        order->responses = options->subscription;
    }
    return lgn_uri_format(&uri, order->channel);
}

int lgn_replay_order_begin(struct lgn_replay_order *order, struct lgn_archive *archive,
                           int64_t recording_id, const struct lgn_replay_options *options)
{
    const int rc = take_channel(order, options);
    if (rc < 0)
        return rc;
    order->archive = archive;
    order->message = (struct lgn_archive_message){
        .type = options->flags & LGN_REPLAY_BOUNDED ? LGN_ARC_BOUNDED_REPLAY : LGN_ARC_REPLAY,
        .recording_id = recording_id,
        .position = options->position ? options->position : FROM_START,
        .length = length_to_ask(archive, options),
        .limit_counter_id = options->limit_counter_id,
        .stream_id = options->stream_id,
        .file_io_max_length =
            options->max_read_length ? (int32_t)lgn_min(options->max_read_length, INT32_MAX) : -1,
        .replay_token = -1,
        .channel = lgn_span_of(order->channel),
    };
    if (!order->responses)
        return lgn_archive_call_begin(&order->call, archive, order->message);

    /* A token soon expires, so it is fetched only once the publication is ready. */
    order->deadline_ns = lgn_add_saturating(lgn_monotonic_ns(), archive->options.timeout_ns);
    return lgn_archive_add_request_publication(archive, order->responses, &order->second,
                                               &order->adding);
}

static int ask_for_token(struct lgn_replay_order *order)
{
    const int rc = order->adding ? lgn_request_poll_in_place(&order->adding) : 0;
    if (rc < 0)
        return rc;
    if (!lgn_publication_is_connected(order->second))
        return lgn_monotonic_ns() < order->deadline_ns
                   ? -EINPROGRESS
                   : lgn_fail(-ETIMEDOUT, "the archive at %s no longer listens; check that it runs",
                              order->archive->control_channel);
    struct lgn_archive_message message = order->message;
    message.type = LGN_ARC_REPLAY_TOKEN;
    return lgn_archive_call_begin(&order->call, order->archive, message);
}

static int ask_with_token(struct lgn_replay_order *order)
{
    const int rc = lgn_archive_call_step(&order->call);
    if (rc < 0)
        return rc;
    order->message.replay_token = order->call.value;
    lgn_archive_call_end(&order->call);
    order->call.via = order->second;
    return lgn_archive_call_begin(&order->call, order->archive, order->message);
}

int lgn_replay_order_step(struct lgn_replay_order *order)
{
    int rc = order->call.archive ? 0 : ask_for_token(order);
    if (rc == 0 && order->call.type == LGN_ARC_REPLAY_TOKEN)
        rc = ask_with_token(order);
    return rc < 0 ? rc : lgn_archive_call_step(&order->call);
}

void lgn_replay_order_end(struct lgn_replay_order *order)
{
    lgn_archive_call_end(&order->call);
    lgn_request_cancel(order->adding);
    lgn_publication_close(order->second);
}

struct ordering {
    struct lgn_request request;
    struct lgn_replay_order order;
    int64_t *replay_id;
};

static int step_ordering(struct lgn_request *request)
{
    struct ordering *ordering = LGN_CONTAINER_OF(request, struct ordering, request);
    const int rc = lgn_replay_order_step(&ordering->order);
    if (rc == 0 && ordering->replay_id)
        *ordering->replay_id = ordering->order.call.value;
    return rc;
}

static void watch_ordering(struct lgn_request *request, struct lgn_sleeper *sleeper)
{
    const struct ordering *ordering = LGN_CONTAINER_OF(request, struct ordering, request);
    if (ordering->order.call.archive)
        lgn_archive_call_watch(&ordering->order.call, sleeper);
    if (ordering->order.responses)
        lgn_sleeper_keep_polling(sleeper);
}

static void destroy_ordering(struct lgn_request *request)
{
    struct ordering *ordering = LGN_CONTAINER_OF(request, struct ordering, request);
    lgn_replay_order_end(&ordering->order);
    free(ordering);
}

static const struct lgn_request_ops ordering_ops = {step_ordering, watch_ordering,
                                                    destroy_ordering};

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
    struct ordering *ordering = calloc(1, sizeof *ordering);
    if (!ordering)
        return lgn_fail_no_memory();
    ordering->request = (struct lgn_request){.ops = &ordering_ops, .client = archive->client};
    ordering->replay_id = replay_id;
    rc = lgn_replay_order_begin(&ordering->order, archive, recording_id, &given);
    if (rc < 0) {
        destroy_ordering(&ordering->request);
        return rc;
    }
    *request = &ordering->request;
    return 0;
}
