/* Questions that are answered at once, with one number. */
#include "archive/requests/handlers.h"

#include <inttypes.h>

#include "archive/catalog/view.h"

bool lgn_channel_contains(struct lgn_span channel, struct lgn_span text)
{
    return text.length == 0 || (channel.length >= text.length &&
                                memmem(channel.bytes, channel.length, text.bytes, text.length));
}

static int64_t durable_position(const struct lgn_archive_catalog *catalog,
                                const struct lgn_catalog_entry *entry)
{
    if (catalog->sync == LGN_SYNC_NEVER)
        return -1;
    if (!lgn_entry_is_active(entry))
        return lgn_durable_stop_position(catalog, entry);
    const struct lgn_recording_session *recording = lgn_writing_session(catalog, entry->id);
    return recording ? lgn_recording_session_durable(recording) : entry->start_position;
}

static int64_t position_of(const struct lgn_archive_catalog *catalog,
                           const struct lgn_catalog_entry *entry, enum lgn_archive_template type,
                           bool replicated_only)
{
    const int64_t stop = lgn_seen_stop(catalog->store, entry, replicated_only);
    const int64_t reach = lgn_seen_reach(catalog, entry, replicated_only);
    switch (type) {
    case LGN_ARC_START_POSITION:
        return entry->start_position;
    case LGN_ARC_STOP_POSITION:
        return stop;
    case LGN_ARC_RECORDING_POSITION:
        return stop < 0 ? reach : -1;
    case LGN_ARC_DURABLE_POSITION:
        return lgn_min(durable_position(catalog, entry), replicated_only ? reach : INT64_MAX);
    default:
        return reach;
    }
}

int lgn_on_position(struct lgn_archive_catalog *catalog, struct lgn_control_request *request)
{
    const struct lgn_catalog_entry *entry =
        lgn_require_entry(catalog, request->message->recording_id, &request->error);
    if (!entry)
        return -ENOENT;
    return lgn_reply_ok(&request->requester, position_of(catalog, entry, request->message->type,
                                                         request->session->replicated_only));
}

int lgn_on_find_last(struct lgn_archive_catalog *catalog, struct lgn_control_request *request)
{
    const struct lgn_archive_message *message = request->message;
    const struct lgn_store *store = catalog->store;
    if (message->recording_id < 0)
        return lgn_refuse(request, LGN_ARC_ERROR_UNKNOWN_RECORDING,
                          "the least recording id is %" PRId64 "; use 0 to search them all",
                          message->recording_id);
    const struct lgn_catalog_entry *entry = NULL;
    for (int64_t index = lgn_store_count(store) - 1;
         (entry = lgn_store_at(store, index)) && entry->id >= message->recording_id; index--)
        if (entry->session_id == message->session_id && entry->stream_id == message->stream_id &&
            lgn_channel_contains(entry->original_channel, message->channel))
            return lgn_reply_ok(&request->requester, entry->id);
    return lgn_reply_ok(&request->requester, -1);
}

int lgn_on_last_forgotten(struct lgn_archive_catalog *catalog, struct lgn_control_request *request)
{
    return lgn_reply_ok(&request->requester,
                        lgn_store_last_forgotten(catalog->store, request->message->stream_id));
}

int lgn_on_archive_id(struct lgn_archive_catalog *catalog, struct lgn_control_request *request)
{
    if (request->session->knows_extensions)
        lgn_session_send(request->session, &(struct lgn_archive_message){
                                               .type = LGN_ARC_HELLO,
                                               .version = LGN_ARCHIVE_EXTENSIONS,
                                           });
    return lgn_reply_ok(&request->requester, catalog->archive->id);
}
