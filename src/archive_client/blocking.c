/* Each blocking call is its `_async` twin, awaited. */
#include "archive_client/internal.h"

#define RETURN_AWAITED(twin, ...)                                                                  \
    struct lgn_request *request = NULL;                                                            \
    return lgn_request_finish(twin(__VA_ARGS__, &request), &request)

int lgn_archive_connect(struct lgn_client *client, const struct lgn_archive_options *options,
                        struct lgn_archive **archive)
{
    RETURN_AWAITED(lgn_archive_connect_async, client, options, archive);
}

int lgn_archive_record(struct lgn_archive *archive, const struct lgn_publication *publication,
                       const struct lgn_record_options *options, struct lgn_recording **recording)
{
    RETURN_AWAITED(lgn_archive_record_async, archive, publication, options, recording);
}

int lgn_recording_stop(struct lgn_recording *recording, int64_t *stop_position)
{
    RETURN_AWAITED(lgn_recording_stop_async, recording, stop_position);
}

int lgn_archive_start_recording(struct lgn_archive *archive, const char *channel, int32_t stream_id,
                                const struct lgn_record_options *options, int64_t *subscription_id)
{
    RETURN_AWAITED(lgn_archive_start_recording_async, archive, channel, stream_id, options,
                   subscription_id);
}

int lgn_archive_stop_channel(struct lgn_archive *archive, const char *channel, int32_t stream_id)
{
    RETURN_AWAITED(lgn_archive_stop_channel_async, archive, channel, stream_id);
}

int lgn_archive_stop_subscription(struct lgn_archive *archive, int64_t subscription_id)
{
    RETURN_AWAITED(lgn_archive_stop_subscription_async, archive, subscription_id);
}

int lgn_archive_stop_recording(struct lgn_archive *archive, int64_t recording_id)
{
    RETURN_AWAITED(lgn_archive_stop_recording_async, archive, recording_id);
}

int lgn_archive_list(struct lgn_archive *archive, const struct lgn_list_options *options,
                     lgn_recording_handler *handler, void *context)
{
    RETURN_AWAITED(lgn_archive_list_async, archive, options, handler, context);
}

int lgn_archive_describe(struct lgn_archive *archive, int64_t recording_id,
                         lgn_recording_handler *handler, void *context)
{
    RETURN_AWAITED(lgn_archive_describe_async, archive, recording_id, handler, context);
}

int lgn_archive_find(struct lgn_archive *archive, int64_t min_id, const char *channel,
                     int32_t stream_id, int32_t session_id, int64_t *recording_id)
{
    RETURN_AWAITED(lgn_archive_find_async, archive, min_id, channel, stream_id, session_id,
                   recording_id);
}

int lgn_archive_list_subscriptions(struct lgn_archive *archive,
                                   const struct lgn_list_options *options,
                                   lgn_subscription_handler *handler, void *context)
{
    RETURN_AWAITED(lgn_archive_list_subscriptions_async, archive, options, handler, context);
}

int lgn_archive_position(struct lgn_archive *archive, int64_t recording_id,
                         enum lgn_position_kind kind, int64_t *position)
{
    RETURN_AWAITED(lgn_archive_position_async, archive, recording_id, kind, position);
}

int lgn_archive_seek(struct lgn_archive *archive, int64_t recording_id, enum lgn_seek_kind kind,
                     int64_t value, int64_t *position)
{
    RETURN_AWAITED(lgn_archive_seek_async, archive, recording_id, kind, value, position);
}

int lgn_archive_replay(struct lgn_archive *archive, int64_t recording_id,
                       const struct lgn_replay_options *options, struct lgn_replay **replay)
{
    RETURN_AWAITED(lgn_archive_replay_async, archive, recording_id, options, replay);
}

int lgn_archive_start_replay(struct lgn_archive *archive, int64_t recording_id,
                             const struct lgn_replay_options *options, int64_t *replay_id)
{
    RETURN_AWAITED(lgn_archive_start_replay_async, archive, recording_id, options, replay_id);
}

int lgn_archive_stop_replay(struct lgn_archive *archive, int64_t replay_id)
{
    RETURN_AWAITED(lgn_archive_stop_replay_async, archive, replay_id);
}

int lgn_archive_stop_replays(struct lgn_archive *archive, int64_t recording_id)
{
    RETURN_AWAITED(lgn_archive_stop_replays_async, archive, recording_id);
}

int lgn_archive_truncate(struct lgn_archive *archive, int64_t recording_id, int64_t position)
{
    RETURN_AWAITED(lgn_archive_truncate_async, archive, recording_id, position);
}

int lgn_archive_purge(struct lgn_archive *archive, int64_t recording_id)
{
    RETURN_AWAITED(lgn_archive_purge_async, archive, recording_id);
}

int lgn_archive_purge_segments(struct lgn_archive *archive, int64_t recording_id, int64_t new_start)
{
    RETURN_AWAITED(lgn_archive_purge_segments_async, archive, recording_id, new_start);
}

int lgn_archive_detach_segments(struct lgn_archive *archive, int64_t recording_id,
                                int64_t new_start)
{
    RETURN_AWAITED(lgn_archive_detach_segments_async, archive, recording_id, new_start);
}

int lgn_archive_delete_detached(struct lgn_archive *archive, int64_t recording_id)
{
    RETURN_AWAITED(lgn_archive_delete_detached_async, archive, recording_id);
}

int lgn_archive_attach_segments(struct lgn_archive *archive, int64_t recording_id)
{
    RETURN_AWAITED(lgn_archive_attach_segments_async, archive, recording_id);
}

int lgn_archive_migrate_segments(struct lgn_archive *archive, int64_t source_id,
                                 int64_t destination_id)
{
    RETURN_AWAITED(lgn_archive_migrate_segments_async, archive, source_id, destination_id);
}

int lgn_archive_update_channel(struct lgn_archive *archive, int64_t recording_id,
                               const char *channel)
{
    RETURN_AWAITED(lgn_archive_update_channel_async, archive, recording_id, channel);
}

int lgn_archive_replicate(struct lgn_archive *archive, const char *source,
                          int64_t source_recording_id, const struct lgn_replicate_options *options,
                          int64_t *replication_id)
{
    RETURN_AWAITED(lgn_archive_replicate_async, archive, source, source_recording_id, options,
                   replication_id);
}

int lgn_archive_stop_replication(struct lgn_archive *archive, int64_t replication_id)
{
    RETURN_AWAITED(lgn_archive_stop_replication_async, archive, replication_id);
}
