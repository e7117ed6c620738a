#include "archive/catalog/query.h"

#include <inttypes.h>

#include "archive/recording/recording.h"
#include "archive/server.h"

/* Older C programs know this error by stock's words. */
int lgn_fail_unknown_id(int64_t recording_id)
{
    return lgn_fail(-ENOENT,
                    "unknown recording id: %" PRId64 "; list its recordings to see their ids",
                    recording_id);
}

const struct lgn_catalog_entry *lgn_call_entry(struct lgn_call *call, int64_t recording_id)
{
    const struct lgn_catalog_entry *entry = lgn_store_find(call->server->store, recording_id);
    if (!entry) {
        call->error = LGN_ARC_ERROR_UNKNOWN_RECORDING;
        (void)lgn_fail_unknown_id(recording_id);
    }
    return entry;
}

bool lgn_channel_contains(struct lgn_span channel, struct lgn_span text)
{
    return text.length == 0 || (channel.length >= text.length &&
                                memmem(channel.bytes, channel.length, text.bytes, text.length));
}

static int64_t durable_position(const struct lgn_archive_server *server,
                                const struct lgn_catalog_entry *entry)
{
    if (server->sync == LGN_SYNC_NEVER)
        return -1;
    const int64_t *synced = lgn_map_get(&server->unsynced, entry->id);
    if (!lgn_entry_is_active(entry))
        return synced ? lgn_min(*synced, entry->stop_position) : entry->stop_position;
    const struct lgn_recording_session *recording = lgn_activity_recording(server, entry->id);
    return recording ? lgn_recording_session_durable(recording) : entry->start_position;
}

static int64_t position_of(const struct lgn_archive_server *server,
                           const struct lgn_catalog_entry *entry, enum lgn_archive_template type)
{
    switch (type) {
    case LGN_ARC_START_POSITION:
        return entry->start_position;
    case LGN_ARC_STOP_POSITION:
        return entry->stop_position;
    case LGN_ARC_RECORDING_POSITION:
        return lgn_entry_is_active(entry) ? lgn_activity_reach(server, entry) : -1;
    case LGN_ARC_DURABLE_POSITION:
        return durable_position(server, entry);
    default:
        return lgn_activity_reach(server, entry);
    }
}

int lgn_on_position(struct lgn_call *call)
{
    const struct lgn_catalog_entry *entry = lgn_call_entry(call, call->request->recording_id);
    if (!entry)
        return -ENOENT;
    return lgn_reply_ok(&call->requester, position_of(call->server, entry, call->request->type));
}

int lgn_on_find_last(struct lgn_call *call)
{
    const struct lgn_archive_message *request = call->request;
    const struct lgn_store *store = call->server->store;
    if (request->recording_id < 0)
        return lgn_refuse(call, LGN_ARC_ERROR_UNKNOWN_RECORDING,
                          "the least recording id is %" PRId64 "; use 0 to search them all",
                          request->recording_id);
    const struct lgn_catalog_entry *entry = NULL;
    for (int64_t index = lgn_store_count(store) - 1;
         (entry = lgn_store_at(store, index)) && entry->id >= request->recording_id; index--)
        if (entry->session_id == request->session_id && entry->stream_id == request->stream_id &&
            lgn_channel_contains(entry->original_channel, request->channel))
            return lgn_reply_ok(&call->requester, entry->id);
    return lgn_reply_ok(&call->requester, -1);
}

int lgn_on_last_forgotten(struct lgn_call *call)
{
    return lgn_reply_ok(&call->requester,
                        lgn_store_last_forgotten(call->server->store, call->request->stream_id));
}
