#include "archive/retention/cluster.h"

#include "wire/uri.h"

/* Aeron Cluster's default streams, and the types of its state counters. */
enum { LOG_STREAM = 100, SERVICE_SNAPSHOT_STREAM = 106, MODULE_SNAPSHOT_STREAM = 107 };
enum { MODULE_STATE = 200, BACKUP_STATE = 208 };

static bool mentions(struct lgn_span channel, const char *text)
{
    return channel.length > 0 && memmem(channel.bytes, channel.length, text, strlen(text));
}

/* Leader, follower and backup all reach the log by its tag and session, with no address. A user's
 * own multi-destination channel can look so too, but only a follower's is also a group's. */
static bool is_log(const struct lgn_uri *uri, int32_t stream_id)
{
    return uri->media == LGN_MEDIA_UDP && lgn_uri_get(uri, "tags") &&
           !lgn_uri_get(uri, "endpoint") && !lgn_uri_get(uri, "control") &&
           (stream_id == LOG_STREAM || !lgn_uri_get(uri, "control-mode") ||
            lgn_uri_get(uri, "group"));
}

enum lgn_cluster_part lgn_cluster_part_of(const struct lgn_catalog_entry *entry)
{
    const struct lgn_span channel = entry->original_channel;
    const bool has_snapshot_stream =
        entry->stream_id == SERVICE_SNAPSHOT_STREAM || entry->stream_id == MODULE_SNAPSHOT_STREAM;
    struct lgn_uri uri;
    if (!(has_snapshot_stream || mentions(channel, "tags=") || mentions(channel, "alias=snap")) ||
        lgn_uri_parse(&uri, channel) < 0 || !lgn_uri_get(&uri, "session-id"))
        return LGN_CLUSTER_NONE;
    if (is_log(&uri, entry->stream_id))
        return LGN_CLUSTER_LOG;
    const bool has_snapshot_alias = lgn_uri_has_value(&uri, "alias", "snapshot");
    if (has_snapshot_stream && has_snapshot_alias)
        return LGN_CLUSTER_SNAPSHOT;
    return has_snapshot_stream || has_snapshot_alias ? LGN_CLUSTER_MAYBE_SNAPSHOT
                                                     : LGN_CLUSTER_NONE;
}

bool lgn_cluster_is_running(const struct lgn_counters *counters)
{
    return lgn_counters_next(counters, MODULE_STATE, 0) != LGN_NO_COUNTER ||
           lgn_counters_next(counters, BACKUP_STATE, 0) != LGN_NO_COUNTER;
}
