/* Lists an archive's gaps. One that keeps no record of them is asked for its recordings instead.
 *
 * Thread: the one that holds the archive handle.
 */
#include <stdlib.h>

#include "archive_client/session/session.h"
#include "wire/gap_finder.h"

struct listing {
    struct lgn_archive_query query;
    struct lgn_gap_options options;
    lgn_gap_handler *handler;
    void *context;
    int count;
    struct lgn_gap_finder finder;
};

static void deliver(struct listing *listing, const struct lgn_archive_message *message)
{
    char channel[LGN_URI_MAX + 1];
    lgn_span_copy(message->stripped_channel, channel, sizeof channel);
    const struct lgn_gap gap = {.cause = (enum lgn_gap_cause)message->cause,
                                .is_known = message->is_known,
                                .stream_id = message->stream_id,
                                .session_id = message->session_id,
                                .recording_id = message->recording_id,
                                .next_recording_id = message->destination_id,
                                .from_position = message->start_position,
                                .to_position = message->stop_position,
                                .since_epoch_ms = message->start_epoch_ms,
                                .until_epoch_ms = message->stop_epoch_ms,
                                .channel = channel};
    listing->count += listing->count < INT32_MAX;
    if (listing->handler)
        listing->handler(listing->context, &gap);
}

static void take(struct listing *listing, const struct lgn_archive_message *message)
{
    if (message->start_position < 0)
        return;
    const struct lgn_recording_summary recording = {
        .id = message->recording_id,
        .start = message->start_position,
        .stop = message->stop_position,
        .start_ms = message->start_epoch_ms,
        .stop_ms = message->stop_epoch_ms,
        .stream_id = message->stream_id,
        .session_id = message->session_id,
        .initial_term_id = message->initial_term_id,
        .term_length = message->term_length,
        .segment_length = (int32_t)lgn_max(message->segment_length, 0),
        .is_purged = message->type != LGN_ARC_DESCRIPTOR,
        .channel = message->stripped_channel};
    lgn_gap_finder_take(&listing->finder, &recording);
}

static bool hear(struct lgn_archive_call *call, const struct lgn_archive_message *message)
{
    struct listing *listing = LGN_CONTAINER_OF(call, struct listing, query.call);
    if (call->answered)
        return false;
    if (message->type == LGN_ARC_GAP)
        deliver(listing, message);
    else if (message->type == LGN_ARC_DESCRIPTOR || message->type == LGN_ARC_PURGED_DESCRIPTOR)
        take(listing, message);
    else
        return call->answered =
                   message->type == LGN_ARC_RESPONSE && message->code != LGN_RESPONSE_ERROR;
    lgn_archive_call_extend(call);
    return true;
}

static int conclude(struct lgn_archive_query *query)
{
    struct listing *listing = LGN_CONTAINER_OF(query, struct listing, query);
    if (!listing->finder.takes_all)
        return listing->count;
    const int rc = lgn_gap_finder_conclude(&listing->finder);
    return rc < 0 ? rc
                  : lgn_gap_finder_each(&listing->finder, &listing->options, listing->handler,
                                        listing->context);
}

static void release(struct lgn_archive_query *query)
{
    lgn_gap_finder_free(&LGN_CONTAINER_OF(query, struct listing, query)->finder);
}

int lgn_archive_list_gaps_async(struct lgn_archive *archive, const struct lgn_gap_options *options,
                                lgn_gap_handler *handler, void *context,
                                struct lgn_request **request)
{
    struct lgn_gap_options given;
    const int rc = lgn_gap_options_take(&given, options);
    if (rc < 0)
        return rc;
    struct listing *listing = malloc(sizeof *listing);
    if (!listing)
        return lgn_fail_no_memory();
    const bool has_record = archive->extensions >= LGN_ARCHIVE_EXTENSIONS_WITH_GAPS;
    *listing = (struct listing){
        .query = {.call.hear = hear, .conclude = conclude, .release = release},
        .options = given,
        .handler = handler,
        .context = context,
        .finder.takes_all = !has_record,
    };
    const struct lgn_archive_message message = {
        .type = has_record             ? LGN_ARC_LIST_GAPS
                : archive->is_longeron ? LGN_ARC_LIST_WITH_PURGED
                : given.stream_id      ? LGN_ARC_LIST_MATCHING
                                       : LGN_ARC_LIST_RECORDINGS,
        .count = INT32_MAX,
        .match_stream = given.stream_id != 0,
        .stream_id = (int32_t)given.stream_id,
        .epoch_ms = given.since_epoch_ms,
        .other_epoch_ms = given.until_epoch_ms,
    };
    return lgn_archive_query_begin(&listing->query, archive, &message, request);
}
