/* Each blocking call is its `_async` twin, awaited. */
#include "archive_client/internal.h"

/* After its parameters come their names. */
#define BLOCKING(call, parameters, ...)                                                            \
    int call parameters                                                                            \
    {                                                                                              \
        struct lgn_request *request = NULL;                                                        \
        return lgn_request_finish(call##_async(__VA_ARGS__, &request), &request);                  \
    }

/* clang-format off */
BLOCKING(lgn_archive_connect, (struct lgn_client *client, const struct lgn_archive_options *options,
         struct lgn_archive **archive),
         client, options, archive)
BLOCKING(lgn_archive_record, (struct lgn_archive *archive,
         const struct lgn_publication *publication, const struct lgn_record_options *options,
         struct lgn_recording **recording),
         archive, publication, options, recording)
BLOCKING(lgn_recording_stop, (struct lgn_recording *recording, int64_t *stop_position),
         recording, stop_position)
BLOCKING(lgn_archive_start_recording, (struct lgn_archive *archive, const char *channel,
         int32_t stream_id, const struct lgn_record_options *options, int64_t *subscription_id),
         archive, channel, stream_id, options, subscription_id)
BLOCKING(lgn_archive_stop_channel, (struct lgn_archive *archive, const char *channel,
         int32_t stream_id),
         archive, channel, stream_id)
BLOCKING(lgn_archive_start_standing, (struct lgn_archive *archive, const char *channel,
         int32_t stream_id, const struct lgn_record_options *options, int64_t *subscription_id),
         archive, channel, stream_id, options, subscription_id)
BLOCKING(lgn_archive_stop_standing, (struct lgn_archive *archive, const char *channel,
         int32_t stream_id, int64_t *shared),
         archive, channel, stream_id, shared)
BLOCKING(lgn_archive_list_standing, (struct lgn_archive *archive, lgn_standing_handler *handler,
         void *context),
         archive, handler, context)
BLOCKING(lgn_archive_stop_subscription, (struct lgn_archive *archive, int64_t subscription_id),
         archive, subscription_id)
BLOCKING(lgn_archive_stop_recording, (struct lgn_archive *archive, int64_t recording_id),
         archive, recording_id)
BLOCKING(lgn_archive_list, (struct lgn_archive *archive, const struct lgn_list_options *options,
         lgn_recording_handler *handler, void *context),
         archive, options, handler, context)
BLOCKING(lgn_archive_list_gaps, (struct lgn_archive *archive,
         const struct lgn_gap_options *options, lgn_gap_handler *handler, void *context),
         archive, options, handler, context)
BLOCKING(lgn_archive_describe, (struct lgn_archive *archive, int64_t recording_id,
         lgn_recording_handler *handler, void *context),
         archive, recording_id, handler, context)
BLOCKING(lgn_archive_find, (struct lgn_archive *archive, int64_t min_id, const char *channel,
         int32_t stream_id, int32_t session_id, int64_t *recording_id),
         archive, min_id, channel, stream_id, session_id, recording_id)
BLOCKING(lgn_archive_list_subscriptions, (struct lgn_archive *archive,
         const struct lgn_list_options *options, lgn_subscription_handler *handler, void *context),
         archive, options, handler, context)
BLOCKING(lgn_archive_position, (struct lgn_archive *archive, int64_t recording_id,
         enum lgn_position_kind kind, int64_t *position),
         archive, recording_id, kind, position)
BLOCKING(lgn_archive_seek, (struct lgn_archive *archive, int64_t recording_id,
         enum lgn_seek_kind kind, int64_t value, int64_t *position),
         archive, recording_id, kind, value, position)
BLOCKING(lgn_archive_role, (struct lgn_archive *archive, struct lgn_archive_role *role),
         archive, role)
BLOCKING(lgn_archive_promote, (struct lgn_archive *archive, uint64_t flags, int64_t *epoch),
         archive, flags, epoch)
BLOCKING(lgn_archive_drop_standby, (struct lgn_archive *archive),
         archive)
BLOCKING(lgn_archive_replay, (struct lgn_archive *archive, int64_t recording_id,
         const struct lgn_replay_options *options, struct lgn_replay **replay),
         archive, recording_id, options, replay)
BLOCKING(lgn_archive_start_replay, (struct lgn_archive *archive, int64_t recording_id,
         const struct lgn_replay_options *options, int64_t *replay_id),
         archive, recording_id, options, replay_id)
BLOCKING(lgn_archive_stop_replay, (struct lgn_archive *archive, int64_t replay_id),
         archive, replay_id)
BLOCKING(lgn_archive_stop_replays, (struct lgn_archive *archive, int64_t recording_id),
         archive, recording_id)
BLOCKING(lgn_archive_truncate, (struct lgn_archive *archive, int64_t recording_id,
         int64_t position),
         archive, recording_id, position)
BLOCKING(lgn_archive_purge, (struct lgn_archive *archive, int64_t recording_id),
         archive, recording_id)
BLOCKING(lgn_archive_purge_segments, (struct lgn_archive *archive, int64_t recording_id,
         int64_t new_start),
         archive, recording_id, new_start)
BLOCKING(lgn_archive_detach_segments, (struct lgn_archive *archive, int64_t recording_id,
         int64_t new_start),
         archive, recording_id, new_start)
BLOCKING(lgn_archive_delete_detached, (struct lgn_archive *archive, int64_t recording_id),
         archive, recording_id)
BLOCKING(lgn_archive_attach_segments, (struct lgn_archive *archive, int64_t recording_id),
         archive, recording_id)
BLOCKING(lgn_archive_migrate_segments, (struct lgn_archive *archive, int64_t source_id,
         int64_t destination_id),
         archive, source_id, destination_id)
BLOCKING(lgn_archive_update_channel, (struct lgn_archive *archive, int64_t recording_id,
         const char *channel),
         archive, recording_id, channel)
BLOCKING(lgn_archive_replicate, (struct lgn_archive *archive, const char *source,
         int64_t source_recording_id, const struct lgn_replicate_options *options,
         int64_t *replication_id),
         archive, source, source_recording_id, options, replication_id)
BLOCKING(lgn_archive_stop_replication, (struct lgn_archive *archive, int64_t replication_id),
         archive, replication_id)
/* clang-format on */
