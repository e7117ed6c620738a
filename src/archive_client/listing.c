/* Listings of recordings and of subscriptions, and recording events.
 *
 * Invariant: a listing ends only with the archive's last message for it, so the next may begin.
 * Thread: the one that holds the archive handle.
 */
#include <stdlib.h>

#include "archive_client/session/session.h"
#include "base/options.h"

struct listing {
    struct lgn_archive_query query;
    lgn_recording_handler *on_recording, *on_purged;
    lgn_subscription_handler *on_subscription;
    void *context;
    int32_t expected; /* Descriptors that the archive may yet send. */
    int32_t wanted, delivered;
    char channel_filter[]; /* The archive can match a channel only together with a stream. */
};

static int deliver_recording(struct listing *listing, const struct lgn_archive_message *message,
                             const char *channel)
{
    char *stripped_channel = lgn_span_dup(message->stripped_channel);
    char *source = lgn_span_dup(message->source);
    const struct lgn_recording_info info = {
        .recording_id = message->recording_id,
        .start_position = message->start_position,
        .stop_position = message->stop_position,
        .start_epoch_ms = message->start_epoch_ms,
        .stop_epoch_ms = message->stop_epoch_ms,
        .session_id = message->session_id,
        .stream_id = message->stream_id,
        .initial_term_id = message->initial_term_id,
        .term_length = message->term_length,
        .mtu = message->mtu,
        .segment_length = message->segment_length,
        .channel = channel,
        .stripped_channel = stripped_channel,
        .source = source,
    };
    const int rc = stripped_channel && source ? 0 : lgn_fail_no_memory();
    lgn_recording_handler *handler =
        message->type == LGN_ARC_DESCRIPTOR ? listing->on_recording : listing->on_purged;
    if (rc == 0 && handler)
        handler(listing->context, &info);
    free(stripped_channel);
    free(source);
    return rc;
}

static int deliver(struct listing *listing, const struct lgn_archive_message *message)
{
    char *channel = lgn_span_dup(message->channel);
    if (!channel)
        return lgn_fail_no_memory();
    int rc = 0;
    if (listing->delivered < listing->wanted && strstr(channel, listing->channel_filter)) {
        listing->delivered++;
        if (message->type != LGN_ARC_SUBSCRIPTION_DESCRIPTOR)
            rc = deliver_recording(listing, message, channel);
        else if (listing->on_subscription)
            listing->on_subscription(listing->context, message->subscription_id, channel,
                                     message->stream_id);
    }
    free(channel);
    return rc;
}

static bool hear_listing(struct lgn_archive_call *call, const struct lgn_archive_message *message)
{
    struct listing *listing = LGN_CONTAINER_OF(call, struct listing, query.call);
    if (call->answered)
        return false;
    if (message->type == LGN_ARC_DESCRIPTOR || message->type == LGN_ARC_PURGED_DESCRIPTOR ||
        message->type == LGN_ARC_SUBSCRIPTION_DESCRIPTOR) {
        const int rc = deliver(listing, message);
        if (rc < 0)
            lgn_archive_call_set_error(call, rc);
        if (--listing->expected == 0) /* No terminator follows a full count. */
            call->answered = true;
        lgn_archive_call_extend(call);
        return true;
    }
    /* Running out is a failure only when one recording was asked for. */
    if (message->type == LGN_ARC_RESPONSE && message->code != LGN_RESPONSE_ERROR &&
        call->type != LGN_ARC_LIST_RECORDING)
        call->answered = true;
    return call->answered;
}

static int conclude(struct lgn_archive_query *query)
{
    const struct listing *listing = LGN_CONTAINER_OF(query, struct listing, query);
    LGN_ASSERT(listing->expected >= 0 && listing->delivered <= listing->wanted);
    return query->call.type == LGN_ARC_LIST_RECORDING ? 0 : listing->delivered;
}

/* `handlers` has the handlers and their context. */
static int begin_listing(struct lgn_archive *archive, struct lgn_archive_message message,
                         const struct listing *handlers, struct lgn_request **request)
{
    const struct lgn_span filter =
        message.type == LGN_ARC_LIST_RECORDINGS ? message.channel : lgn_span_of("");
    struct listing *listing = malloc(sizeof *listing + filter.length + 1);
    if (!listing)
        return lgn_fail_no_memory();
    *listing = *handlers;
    listing->query = (struct lgn_archive_query){.call.hear = hear_listing, .conclude = conclude};
    listing->wanted = message.count;
    lgn_span_copy(filter, listing->channel_filter, filter.length + 1);
    if (filter.length > 0)
        message.count = INT32_MAX;
    listing->expected = message.count;
    return lgn_archive_query_begin(&listing->query, archive, &message, request);
}

/* A listing of recordings that names a stream is of another type. */
static int list(struct lgn_archive *archive, enum lgn_archive_template type,
                const struct lgn_list_options *options, const struct listing *handlers,
                struct lgn_request **request)
{
    struct lgn_list_options given;
    const int rc = lgn_options_copy(&given, sizeof given, options);
    if (rc < 0)
        return rc;
    if (given.from < 0 || given.count < 0)
        return lgn_fail(-EINVAL,
                        "a listing's `from` and `count` cannot be negative; use 0 for all");
    const struct lgn_archive_message query = {
        .type = type == LGN_ARC_LIST_RECORDINGS && given.stream_id ? LGN_ARC_LIST_MATCHING : type,
        .recording_id = given.from,
        .index = (int32_t)lgn_min(given.from, INT32_MAX),
        .count = given.count ? given.count : INT32_MAX,
        .match_stream = given.stream_id != 0,
        .stream_id = given.stream_id,
        .channel = lgn_span_of(given.channel),
    };
    return begin_listing(archive, query, handlers, request);
}

int lgn_archive_list_async(struct lgn_archive *archive, const struct lgn_list_options *options,
                           lgn_recording_handler *handler, void *context,
                           struct lgn_request **request)
{
    return list(archive, LGN_ARC_LIST_RECORDINGS, options,
                &(struct listing){.on_recording = handler, .context = context}, request);
}

int lgn_archive_list_with_purged_async(struct lgn_archive *archive,
                                       const struct lgn_list_options *options,
                                       lgn_recording_handler *on_recording,
                                       lgn_recording_handler *on_purged, void *context,
                                       struct lgn_request **request)
{
    if (!archive->is_longeron)
        return lgn_archive_list_async(archive, options, on_recording, context, request);
    const struct listing handlers = {
        .on_recording = on_recording, .on_purged = on_purged, .context = context};
    return list(archive, LGN_ARC_LIST_WITH_PURGED, options, &handlers, request);
}

int lgn_archive_describe_async(struct lgn_archive *archive, int64_t recording_id,
                               lgn_recording_handler *handler, void *context,
                               struct lgn_request **request)
{
    const struct lgn_archive_message query = {
        .type = LGN_ARC_LIST_RECORDING, .recording_id = recording_id, .count = 1};
    return begin_listing(archive, query,
                         &(struct listing){.on_recording = handler, .context = context}, request);
}

int lgn_archive_list_subscriptions_async(struct lgn_archive *archive,
                                         const struct lgn_list_options *options,
                                         lgn_subscription_handler *handler, void *context,
                                         struct lgn_request **request)
{
    return list(archive, LGN_ARC_LIST_SUBSCRIPTIONS, options,
                &(struct listing){.on_subscription = handler, .context = context}, request);
}

/* A recording's runs, which only a Longeron archive keeps. */

struct runs_query {
    struct lgn_archive_query query;
    struct lgn_archive_runs runs, *result;
};

static bool hear_runs(struct lgn_archive_call *call, const struct lgn_archive_message *message)
{
    struct lgn_archive_runs *runs = &LGN_CONTAINER_OF(call, struct runs_query, query.call)->runs;
    if (message->type != LGN_ARC_RUNS || call->answered)
        return false;
    const struct lgn_span bytes = message->runs;
    if (bytes.length > sizeof runs->items || bytes.length % sizeof *runs->items) {
        lgn_archive_call_set_error(
            call,
            lgn_fail(-EBADMSG, "the archive sent a malformed list of runs; check its version"));
        return true;
    }
    memcpy(runs->items, bytes.bytes, bytes.length);
    runs->count = bytes.length / sizeof *runs->items;
    runs->reach = message->position;
    call->answered = true;
    return true;
}

static int give_runs(struct lgn_archive_query *query)
{
    const struct runs_query *asked = LGN_CONTAINER_OF(query, struct runs_query, query);
    *asked->result = asked->runs;
    return 0;
}

int lgn_archive_runs_async(struct lgn_archive *archive, int64_t recording_id, int64_t position,
                           uint64_t wanted, struct lgn_archive_runs *runs,
                           struct lgn_request **request)
{
    struct runs_query *asked = malloc(sizeof *asked);
    if (!asked)
        return lgn_fail_no_memory();
    *asked = (struct runs_query){.query = {.call.hear = hear_runs, .conclude = give_runs},
                                 .runs = {.reach = -1, .count = 1, .items = {{0, INT64_MAX}}},
                                 .result = runs};
    const struct lgn_archive_message message = {.type = LGN_ARC_LIST_RUNS,
                                                .recording_id = recording_id,
                                                .position = position,
                                                .run_id = (int64_t)wanted};
    return lgn_archive_query_begin(&asked->query, archive,
                                   lgn_archive_knows_runs(archive) ? &message : NULL, request);
}

bool lgn_archive_knows_runs(const struct lgn_archive *archive)
{
    return archive->extensions >= LGN_ARCHIVE_EXTENSIONS_WITH_RUNS;
}

int64_t lgn_recording_segment_start(const struct lgn_recording_info *info, int64_t position)
{
    /* Segments count from the term in which the recording starts, not from position 0. */
    const int64_t origin = lgn_align_down(info->start_position, info->term_length);
    return origin + lgn_align_down(position - origin, info->segment_length);
}

int lgn_recording_event_decode(const struct lgn_message *message, struct lgn_recording_event *event)
{
    struct lgn_archive_message decoded;
    if (lgn_archive_decode(&decoded, message->data, message->length) < 0)
        return -EBADMSG;
    if (decoded.type < LGN_ARC_EVENT_STARTED || decoded.type > LGN_ARC_EVENT_STOPPED)
        return lgn_fail(-EBADMSG, "a %s is no recording event; check the channel and stream",
                        lgn_archive_template_name((int)decoded.type));
    const bool is_start = decoded.type == LGN_ARC_EVENT_STARTED;
    *event = (struct lgn_recording_event){
        .type = LGN_EVENT_STARTED + (decoded.type - LGN_ARC_EVENT_STARTED),
        .recording_id = decoded.recording_id,
        .start_position = decoded.start_position,
        .position = is_start ? decoded.start_position : decoded.position,
        .session_id = decoded.session_id,
        .stream_id = decoded.stream_id,
        .channel = {decoded.channel.bytes, decoded.channel.length},
        .source = {decoded.source.bytes, decoded.source.length},
    };
    return 0;
}
