#include "cli/client/control_streams.h"

#include "archive_client/internal.h"
#include "client/internal.h"
#include "shm/counter_types.h"

/* An archive subscribes to its requests before it can be asked to record, so that is its oldest
 * IPC subscription. A stock driver does not show subscriptions, which leaves the default. */
static int32_t request_stream_of(const struct lgn_counters *counters, int64_t archive_client_id)
{
    struct lgn_stream_key oldest = {.registration_id = INT64_MAX,
                                    .stream_id = LGN_DEFAULT_CONTROL_STREAM};
    for (int32_t id = 0;
         (id = lgn_counters_next(counters, LGN_TYPE_SUBSCRIPTION, id)) != LGN_NO_COUNTER; id++) {
        struct lgn_counter_snapshot counter;
        struct lgn_stream_key key;
        if (lgn_counters_read(counters, id, &counter) < 0 ||
            counter.owner_id != archive_client_id || !strstr(counter.label, " aeron:ipc"))
            continue;
        memcpy(&key, counter.key, sizeof key);
        if (key.registration_id < oldest.registration_id)
            oldest = key;
    }
    return oldest.stream_id;
}

int lgn_cli_check_not_control(const struct lgn_cli_link *link, const struct lgn_uri *channel,
                              int32_t stream_id)
{
    if (channel->media != LGN_MEDIA_IPC)
        return 0;
    const struct lgn_counters *counters = &lgn_client_cnc(link->client)->counters;
    for (int32_t id = 0; (id = lgn_counters_next(counters, LGN_TYPE_ARCHIVE_CONTROL_SESSIONS,
                                                 id)) != LGN_NO_COUNTER;
         id++) {
        struct lgn_counter_snapshot archive;
        if (lgn_counters_read(counters, id, &archive) < 0)
            continue;
        const bool is_requests = stream_id == request_stream_of(counters, archive.owner_id);
        if (is_requests || stream_id == LGN_DEFAULT_RESPONSE_STREAM)
            return lgn_fail(-EADDRINUSE,
                            "stream %d on aeron:ipc carries the archive's %s, so your messages "
                            "would be dropped; use another stream id, such as 1001",
                            stream_id, is_requests ? "requests" : "answers");
    }
    return 0;
}
