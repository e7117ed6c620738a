#include "archive_client/requests.h"

#include <stdlib.h>

#include "base/options.h"

#define MESSAGE(...) ((struct lgn_archive_message){__VA_ARGS__})

struct asking {
    struct lgn_archive_query query;
    int64_t *value; /* Where the answer goes. Without it, the answer is the result. */
    bool awaits_deletion;
};

static bool deletes_files(enum lgn_archive_template type)
{
    return type == LGN_ARC_TRUNCATE || type == LGN_ARC_PURGE_RECORDING ||
           type == LGN_ARC_PURGE_SEGMENTS || type == LGN_ARC_DELETE_DETACHED;
}

static bool answers_with_count(enum lgn_archive_template type)
{
    return deletes_files(type) || type == LGN_ARC_ATTACH_SEGMENTS ||
           type == LGN_ARC_MIGRATE_SEGMENTS || type == LGN_ARC_STOP_RECORDING;
}

static bool hear_deletion(struct lgn_archive_call *call, const struct lgn_archive_message *message)
{
    if (message->type == LGN_ARC_SIGNAL && message->signal == LGN_SIGNAL_DELETE)
        LGN_CONTAINER_OF(call, struct asking, query.call)->awaits_deletion = false;
    return false;
}

static int await_deletion(struct asking *asking)
{
    const int rc = lgn_archive_drain(asking->query.call.archive);
    if (asking->query.call.error < 0)
        return lgn_archive_call_error(&asking->query.call);
    if (asking->awaits_deletion && rc == 0 && lgn_monotonic_ns() < asking->query.call.deadline_ns)
        return -EINPROGRESS;
    return 0; /* The catalog has changed already, whatever becomes of the files. */
}

static int conclude(struct lgn_archive_query *query)
{
    struct asking *asking = LGN_CONTAINER_OF(query, struct asking, query);
    const struct lgn_archive_call *call = &query->call;
    const int rc = asking->awaits_deletion ? await_deletion(asking) : 0;
    if (rc < 0)
        return rc;

    if (call->type == LGN_ARC_FIND_LAST && call->value < 0)
        return lgn_fail(-ENOENT, "no recording matches; list the recordings to see their "
                                 "sessions, streams and channels");
    if (call->type == LGN_ARC_DURABLE_POSITION && call->value < 0)
        return lgn_archive_fail_not_durable(call->archive->is_longeron);
    if ((call->type == LGN_ARC_SEEK_SINCE || call->type == LGN_ARC_SEEK_UNTIL) && call->value < 0)
        return lgn_archive_fail_no_times(call->recording_id);
    if (asking->value)
        *asking->value = call->value;
    return answers_with_count(call->type) ? (int)lgn_min(lgn_max(call->value, 0), INT32_MAX) : 0;
}

static int ask(struct lgn_archive *archive, struct lgn_archive_message message, int64_t *value,
               struct lgn_request **request)
{
    struct asking *asking = calloc(1, sizeof *asking);
    if (!asking)
        return lgn_fail_no_memory();
    asking->query = (struct lgn_archive_query){.call.hear = hear_deletion, .conclude = conclude};
    asking->value = value;
    asking->awaits_deletion = deletes_files(message.type);
    return lgn_archive_query_begin(&asking->query, archive, &message, request);
}

static int ask_about(struct lgn_archive *archive, enum lgn_archive_template type,
                     int64_t recording_id, int64_t position, struct lgn_request **request)
{
    return ask(archive, MESSAGE(.type = type, .recording_id = recording_id, .position = position),
               NULL, request);
}

/* A stock archive leaves some requests with a bad channel unanswered. */
static int check_channel(const char *channel)
{
    struct lgn_uri uri;
    return lgn_uri_parse(&uri, lgn_span_of(channel));
}

static int check_optional_channel(const char *channel)
{
    return channel && channel[0] ? check_channel(channel) : 0;
}

int lgn_record_options_take(struct lgn_record_options *taken,
                            const struct lgn_record_options *options)
{
    const int rc = lgn_options_copy(taken, sizeof *taken, options);
    return rc < 0
               ? rc
               : lgn_options_check_flags(taken->flags, LGN_RECORD_REMOTE | LGN_RECORD_AUTO_STOP |
                                                           LGN_RECORD_EXTEND | LGN_RECORD_SYNCED);
}

struct lgn_archive_message lgn_archive_record_message(const char *channel, int32_t stream_id,
                                                      const struct lgn_record_options *options)
{
    const bool extends = options->flags & LGN_RECORD_EXTEND;
    return MESSAGE(.type = extends ? LGN_ARC_EXTEND_RECORDING : LGN_ARC_START_RECORDING,
                   .recording_id = extends ? options->recording_id : -1, .stream_id = stream_id,
                   .remote = (options->flags & LGN_RECORD_REMOTE) != 0,
                   .auto_stop = (options->flags & LGN_RECORD_AUTO_STOP) != 0,
                   .channel = lgn_span_of(channel));
}

int lgn_archive_start_recording_async(struct lgn_archive *archive, const char *channel,
                                      int32_t stream_id, const struct lgn_record_options *options,
                                      int64_t *subscription_id, struct lgn_request **request)
{
    struct lgn_record_options given;
    int rc = lgn_record_options_take(&given, options);
    if (rc >= 0)
        rc = check_channel(channel);
    if (rc < 0)
        return rc;
    return ask(archive, lgn_archive_record_message(channel, stream_id, &given), subscription_id,
               request);
}

int lgn_archive_stop_channel_async(struct lgn_archive *archive, const char *channel,
                                   int32_t stream_id, struct lgn_request **request)
{
    const int rc = check_channel(channel);
    if (rc < 0)
        return rc;
    return ask(archive,
               MESSAGE(.type = LGN_ARC_STOP_CHANNEL, .stream_id = stream_id,
                       .channel = lgn_span_of(channel)),
               NULL, request);
}

int lgn_archive_check_pairs(const struct lgn_archive *archive)
{
    if (lgn_archive_knows_pairs(archive))
        return 0;
    return lgn_fail(-ENOTSUP, "this archive cannot have a standby, so nothing is replicated; %s",
                    archive->is_longeron ? "upgrade it" : "that needs a Longeron archive");
}

bool lgn_archive_knows_pairs(const struct lgn_archive *archive)
{
    return archive->extensions >= LGN_ARCHIVE_EXTENSIONS_WITH_PAIRS;
}

int lgn_archive_check_standing(const struct lgn_archive *archive)
{
    if (archive->extensions >= LGN_ARCHIVE_EXTENSIONS_WITH_STANDING)
        return 0;
    return lgn_fail(-ENOTSUP, "this archive has no standing recordings; %s",
                    archive->is_longeron ? "upgrade it" : "they need a Longeron archive");
}

int lgn_archive_start_standing_async(struct lgn_archive *archive, const char *channel,
                                     int32_t stream_id, const struct lgn_record_options *options,
                                     int64_t *subscription_id, struct lgn_request **request)
{
    struct lgn_record_options given;
    int rc = lgn_options_copy(&given, sizeof given, options);
    if (rc < 0 || (rc = lgn_options_check_flags(given.flags, LGN_RECORD_REMOTE)) < 0 ||
        (rc = check_channel(channel)) < 0 || (rc = lgn_archive_check_standing(archive)) < 0)
        return rc;
    struct lgn_archive_message message = lgn_archive_record_message(channel, stream_id, &given);
    message.type = LGN_ARC_START_STANDING;
    return ask(archive, message, subscription_id, request);
}

int lgn_archive_stop_standing_async(struct lgn_archive *archive, const char *channel,
                                    int32_t stream_id, int64_t *shared,
                                    struct lgn_request **request)
{
    int rc = check_channel(channel);
    if (rc < 0 || (rc = lgn_archive_check_standing(archive)) < 0)
        return rc;
    return ask(archive,
               MESSAGE(.type = LGN_ARC_STOP_STANDING, .stream_id = stream_id,
                       .channel = lgn_span_of(channel)),
               shared, request);
}

int lgn_archive_stop_subscription_async(struct lgn_archive *archive, int64_t subscription_id,
                                        struct lgn_request **request)
{
    return ask(archive,
               MESSAGE(.type = LGN_ARC_STOP_SUBSCRIPTION, .subscription_id = subscription_id), NULL,
               request);
}

int lgn_archive_stop_recording_async(struct lgn_archive *archive, int64_t recording_id,
                                     struct lgn_request **request)
{
    return ask_about(archive, LGN_ARC_STOP_RECORDING, recording_id, -1, request);
}

int lgn_archive_find_async(struct lgn_archive *archive, int64_t min_id, const char *channel,
                           int32_t stream_id, int32_t session_id, int64_t *recording_id,
                           struct lgn_request **request)
{
    return ask(archive,
               MESSAGE(.type = LGN_ARC_FIND_LAST, .recording_id = min_id, .session_id = session_id,
                       .stream_id = stream_id, .channel = lgn_span_of(channel)),
               recording_id, request);
}

int lgn_archive_position_async(struct lgn_archive *archive, int64_t recording_id,
                               enum lgn_position_kind kind, int64_t *position,
                               struct lgn_request **request)
{
    const enum lgn_archive_template queries[] = {
        [LGN_POSITION_START] = LGN_ARC_START_POSITION,
        [LGN_POSITION_STOP] = LGN_ARC_STOP_POSITION,
        [LGN_POSITION_ACTIVE] = LGN_ARC_RECORDING_POSITION,
        [LGN_POSITION_RECORDED] = lgn_archive_recorded_query(archive),
        [LGN_POSITION_DURABLE] = LGN_ARC_DURABLE_POSITION,
        [LGN_POSITION_REPLICATED] = LGN_ARC_REPLICATED_POSITION,
    };
    if (kind < LGN_POSITION_START || kind > LGN_POSITION_REPLICATED)
        return lgn_fail(-EINVAL, "%d is no kind of position; use enum lgn_position_kind",
                        (int)kind);
    if (kind == LGN_POSITION_DURABLE && !archive->is_longeron)
        return lgn_archive_fail_not_durable(archive->is_longeron);
    if (kind == LGN_POSITION_REPLICATED && !lgn_archive_knows_pairs(archive))
        return lgn_archive_check_pairs(archive);
    return ask(archive, MESSAGE(.type = queries[kind], .recording_id = recording_id), position,
               request);
}

int lgn_archive_seek_async(struct lgn_archive *archive, int64_t recording_id,
                           enum lgn_seek_kind kind, int64_t value, int64_t *position,
                           struct lgn_request **request)
{
    static const enum lgn_archive_template seeks[] = {
        [LGN_SEEK_SINCE] = LGN_ARC_SEEK_SINCE,
        [LGN_SEEK_UNTIL] = LGN_ARC_SEEK_UNTIL,
        [LGN_SEEK_LAST] = LGN_ARC_SEEK_LAST,
    };
    if (kind < LGN_SEEK_SINCE || kind > LGN_SEEK_LAST || value < 0)
        return lgn_fail(-EINVAL, "a seek needs an enum lgn_seek_kind and a value of 0 or more");
    if (!archive->is_longeron)
        return lgn_archive_fail_no_index();
    return ask(archive,
               MESSAGE(.type = seeks[kind], .recording_id = recording_id, .epoch_ms = value,
                       .position = -1, .length = value),
               position, request);
}

int lgn_archive_seek_last_async(struct lgn_archive *archive, int64_t recording_id, int64_t before,
                                int64_t count, int64_t *position, struct lgn_request **request)
{
    if (!archive->is_longeron)
        return lgn_archive_fail_no_index();
    return ask(archive,
               MESSAGE(.type = LGN_ARC_SEEK_LAST, .recording_id = recording_id, .position = before,
                       .length = count),
               position, request);
}

int lgn_archive_is_trimmed_async(struct lgn_archive *archive, int64_t recording_id,
                                 int64_t *is_trimmed, struct lgn_request **request)
{
    return ask(archive, MESSAGE(.type = LGN_ARC_IS_TRIMMED, .recording_id = recording_id),
               is_trimmed, request);
}

int lgn_archive_last_forgotten_async(struct lgn_archive *archive, int32_t stream_id,
                                     int64_t *recording_id, struct lgn_request **request)
{
    return ask(archive, MESSAGE(.type = LGN_ARC_LAST_FORGOTTEN, .stream_id = stream_id),
               recording_id, request);
}

int lgn_archive_spare_replays_async(struct lgn_archive *archive, int64_t *count,
                                    struct lgn_request **request)
{
    return ask(archive, MESSAGE(.type = LGN_ARC_SPARE_REPLAYS), count, request);
}

int lgn_archive_stop_replay_async(struct lgn_archive *archive, int64_t replay_id,
                                  struct lgn_request **request)
{
    return ask(archive, MESSAGE(.type = LGN_ARC_STOP_REPLAY, .replay_id = replay_id), NULL,
               request);
}

int lgn_archive_stop_replays_async(struct lgn_archive *archive, int64_t recording_id,
                                   struct lgn_request **request)
{
    return ask_about(archive, LGN_ARC_STOP_ALL_REPLAYS, recording_id, -1, request);
}

int lgn_archive_truncate_async(struct lgn_archive *archive, int64_t recording_id, int64_t position,
                               struct lgn_request **request)
{
    return ask_about(archive, LGN_ARC_TRUNCATE, recording_id, position, request);
}

int lgn_archive_purge_async(struct lgn_archive *archive, int64_t recording_id,
                            struct lgn_request **request)
{
    return ask_about(archive, LGN_ARC_PURGE_RECORDING, recording_id, -1, request);
}

int lgn_archive_purge_segments_async(struct lgn_archive *archive, int64_t recording_id,
                                     int64_t new_start, struct lgn_request **request)
{
    return ask_about(archive, LGN_ARC_PURGE_SEGMENTS, recording_id, new_start, request);
}

int lgn_archive_detach_segments_async(struct lgn_archive *archive, int64_t recording_id,
                                      int64_t new_start, struct lgn_request **request)
{
    return ask_about(archive, LGN_ARC_DETACH_SEGMENTS, recording_id, new_start, request);
}

int lgn_archive_delete_detached_async(struct lgn_archive *archive, int64_t recording_id,
                                      struct lgn_request **request)
{
    return ask_about(archive, LGN_ARC_DELETE_DETACHED, recording_id, -1, request);
}

int lgn_archive_attach_segments_async(struct lgn_archive *archive, int64_t recording_id,
                                      struct lgn_request **request)
{
    return ask_about(archive, LGN_ARC_ATTACH_SEGMENTS, recording_id, -1, request);
}

int lgn_archive_migrate_segments_async(struct lgn_archive *archive, int64_t source_id,
                                       int64_t destination_id, struct lgn_request **request)
{
    return ask(archive,
               MESSAGE(.type = LGN_ARC_MIGRATE_SEGMENTS, .recording_id = source_id,
                       .destination_id = destination_id),
               NULL, request);
}

int lgn_archive_update_channel_async(struct lgn_archive *archive, int64_t recording_id,
                                     const char *channel, struct lgn_request **request)
{
    if (archive->protocol < LGN_ARCHIVE_PROTOCOL)
        return lgn_fail(-ENOTSUP, "this archive cannot change a channel; that needs Aeron 1.49");
    const int rc = check_channel(channel);
    if (rc < 0)
        return rc;
    return ask(archive,
               MESSAGE(.type = LGN_ARC_UPDATE_CHANNEL, .recording_id = recording_id,
                       .channel = lgn_span_of(channel)),
               NULL, request);
}

/* Options leave a number out with 0, and the protocol with -1. */
static int64_t or_none(int64_t value)
{
    return value == 0 ? -1 : value;
}

int lgn_archive_replicate_async(struct lgn_archive *archive, const char *source,
                                int64_t source_recording_id,
                                const struct lgn_replicate_options *options,
                                int64_t *replication_id, struct lgn_request **request)
{
    struct lgn_replicate_options given;
    int rc = lgn_options_copy(&given, sizeof given, options);
    if (rc == 0)
        rc = lgn_options_check_flags(given.flags, LGN_REPLICATE_EXTEND);
    if (rc < 0)
        return rc;
    if (check_channel(source) < 0 || check_optional_channel(given.live_destination) < 0 ||
        check_optional_channel(given.channel) < 0 ||
        check_optional_channel(given.response_channel) < 0)
        return -EINVAL;

    const struct lgn_archive_message message = {
        .type = LGN_ARC_REPLICATE,
        .recording_id = source_recording_id,
        .destination_id = given.flags & LGN_REPLICATE_EXTEND ? given.destination_id : -1,
        .stop_position = or_none(given.stop_position),
        .channel_tag = or_none(given.channel_tag),
        .subscription_tag = or_none(given.subscription_tag),
        .stream_id = given.control_stream_id ? given.control_stream_id : LGN_DEFAULT_CONTROL_STREAM,
        .file_io_max_length = (int32_t)or_none(lgn_min(given.max_read_length, INT32_MAX)),
        .session_id = (int32_t)or_none(given.session_id),
        .channel = lgn_span_of(source),
        .live_destination = lgn_span_of(given.live_destination),
        .replication_channel = lgn_span_of(given.channel),
        .credentials = {given.credentials.data, given.credentials.length},
        .response_channel = lgn_span_of(given.response_channel),
    };
    return ask(archive, message, replication_id, request);
}

int lgn_archive_stop_replication_async(struct lgn_archive *archive, int64_t replication_id,
                                       struct lgn_request **request)
{
    return ask(archive, MESSAGE(.type = LGN_ARC_STOP_REPLICATION, .replication_id = replication_id),
               NULL, request);
}
