#include "archive/catalog/activity.h"

#include <stdlib.h>

#include "archive/recording/recording.h"
#include "archive/replay/replay.h"
#include "archive/replication/copy.h"
#include "archive/server.h"

struct lgn_activity *lgn_activity_find(const struct lgn_archive_server *server,
                                       int64_t recording_id)
{
    return lgn_map_get(&server->activities, recording_id);
}

struct lgn_activity *lgn_activity_obtain(struct lgn_archive_server *server, int64_t recording_id)
{
    struct lgn_activity *activity = lgn_activity_find(server, recording_id);
    if (activity)
        return activity;
    activity = calloc(1, sizeof *activity);
    if (!activity || lgn_map_put(&server->activities, recording_id, activity) < 0) {
        free(activity);
        return NULL;
    }
    activity->recording_id = recording_id;
    return activity;
}

void lgn_activity_release(struct lgn_archive_server *server, struct lgn_activity *activity)
{
    if (activity->recording || activity->replays.count > 0)
        return;
    lgn_map_remove(&server->activities, activity->recording_id);
    lgn_list_free(&activity->replays);
    free(activity);
}

struct lgn_recording_session *lgn_activity_recording(const struct lgn_archive_server *server,
                                                     int64_t recording_id)
{
    const struct lgn_activity *activity = lgn_activity_find(server, recording_id);
    return activity ? activity->recording : NULL;
}

int64_t lgn_activity_reach(const struct lgn_archive_server *server,
                           const struct lgn_catalog_entry *entry)
{
    if (!lgn_entry_is_active(entry))
        return entry->stop_position;
    const struct lgn_activity *activity = lgn_activity_find(server, entry->id);
    return activity && activity->recording ? lgn_acquire(&activity->recorded)
                                           : entry->start_position;
}

bool lgn_activity_is_ending(const struct lgn_archive_server *server, int64_t recording_id)
{
    const struct lgn_recording_session *recording = lgn_activity_recording(server, recording_id);
    if (recording && lgn_recording_session_is_stopping(recording))
        return true;
    const struct lgn_copy *copy;
    LGN_MAP_EACH (copy, &server->replications)
        if (copy->stop_wanted && copy->destination_id == recording_id)
            return true;
    return false;
}

bool lgn_activity_is_settling(const struct lgn_archive_server *server, int64_t recording_id)
{
    if (lgn_store_is_changing(server->store, recording_id) ||
        lgn_activity_is_ending(server, recording_id))
        return true;
    const struct lgn_activity *activity = lgn_activity_find(server, recording_id);
    if (!activity)
        return false;
    const struct lgn_replay_session *replay;
    LGN_LIST_EACH (replay, &activity->replays)
        if (lgn_replay_session_is_over(replay))
            return true;
    return false;
}
