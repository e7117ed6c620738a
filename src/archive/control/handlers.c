#include "archive/control/handlers.h"

#include "archive/catalog/listing.h"
#include "archive/catalog/maintenance.h"
#include "archive/catalog/query.h"
#include "archive/catalog/runs.h"
#include "archive/catalog/seek.h"
#include "archive/control/token.h"
#include "archive/recording/intake.h"
#include "archive/replay/replay.h"
#include "archive/replication/replication.h"
#include "archive/server.h"

static int on_keep_alive(struct lgn_call *call)
{
    (void)call;
    return 0;
}

static int on_archive_id(struct lgn_call *call)
{
    if (call->session->knows_extensions)
        lgn_session_send(call->session, &(struct lgn_archive_message){
                                            .type = LGN_ARC_HELLO,
                                            .version = LGN_ARCHIVE_EXTENSIONS,
                                        });
    return lgn_reply_ok(&call->requester, call->server->id);
}

static int on_unknown(struct lgn_call *call)
{
    return lgn_fail(-ENOTSUP, "this archive does not serve %s",
                    lgn_archive_template_name((int)call->request->type));
}

static const struct {
    enum lgn_archive_template type;
    lgn_call_handler *handler;
} handlers[] = {
    {LGN_ARC_KEEP_ALIVE, on_keep_alive},
    {LGN_ARC_ARCHIVE_ID, on_archive_id},

    {LGN_ARC_START_POSITION, lgn_on_position},
    {LGN_ARC_RECORDING_POSITION, lgn_on_position},
    {LGN_ARC_STOP_POSITION, lgn_on_position},
    {LGN_ARC_MAX_RECORDED_POSITION, lgn_on_position},
    {LGN_ARC_DURABLE_POSITION, lgn_on_position},
    {LGN_ARC_FIND_LAST, lgn_on_find_last},
    {LGN_ARC_LIST_RECORDING, lgn_on_list_recording},
    {LGN_ARC_LIST_RECORDINGS, lgn_on_list},
    {LGN_ARC_LIST_MATCHING, lgn_on_list},
    {LGN_ARC_LIST_WITH_PURGED, lgn_on_list},
    {LGN_ARC_LIST_SUBSCRIPTIONS, lgn_on_list},
    {LGN_ARC_SEEK_SINCE, lgn_on_seek},
    {LGN_ARC_SEEK_UNTIL, lgn_on_seek},
    {LGN_ARC_SEEK_LAST, lgn_on_seek},
    {LGN_ARC_LIST_ARRIVALS, lgn_on_seek},
    {LGN_ARC_IS_TRIMMED, lgn_on_seek},
    {LGN_ARC_LAST_FORGOTTEN, lgn_on_last_forgotten},
    {LGN_ARC_LIST_RUNS, lgn_on_list_runs},

    {LGN_ARC_OLD_START_RECORDING, lgn_on_start_recording},
    {LGN_ARC_START_RECORDING, lgn_on_start_recording},
    {LGN_ARC_OLD_EXTEND_RECORDING, lgn_on_extend_recording},
    {LGN_ARC_EXTEND_RECORDING, lgn_on_extend_recording},
    {LGN_ARC_STOP_CHANNEL, lgn_on_stop_channel},
    {LGN_ARC_STOP_SUBSCRIPTION, lgn_on_stop_subscription},
    {LGN_ARC_STOP_RECORDING, lgn_on_stop_recording},

    {LGN_ARC_REPLAY, lgn_on_replay},
    {LGN_ARC_BOUNDED_REPLAY, lgn_on_replay},
    {LGN_ARC_STOP_REPLAY, lgn_on_stop_replay},
    {LGN_ARC_STOP_ALL_REPLAYS, lgn_on_stop_all_replays},
    {LGN_ARC_REPLAY_TOKEN, lgn_on_replay_token},

    {LGN_ARC_TRUNCATE, lgn_on_maintenance},
    {LGN_ARC_PURGE_RECORDING, lgn_on_maintenance},
    {LGN_ARC_DETACH_SEGMENTS, lgn_on_maintenance},
    {LGN_ARC_DELETE_DETACHED, lgn_on_maintenance},
    {LGN_ARC_PURGE_SEGMENTS, lgn_on_maintenance},
    {LGN_ARC_ATTACH_SEGMENTS, lgn_on_maintenance},
    {LGN_ARC_MIGRATE_SEGMENTS, lgn_on_maintenance},
    {LGN_ARC_UPDATE_CHANNEL, lgn_on_update_channel},

    {LGN_ARC_OLD_REPLICATE, lgn_on_replicate},
    {LGN_ARC_TAGGED_REPLICATE, lgn_on_replicate},
    {LGN_ARC_REPLICATE, lgn_on_replicate},
    {LGN_ARC_STOP_REPLICATION, lgn_on_stop_replication},
};

lgn_call_handler *lgn_handler_for(enum lgn_archive_template type)
{
    for (size_t i = 0; i < LGN_COUNT_OF(handlers); i++)
        if (handlers[i].type == type)
            return handlers[i].handler;
    return on_unknown;
}
