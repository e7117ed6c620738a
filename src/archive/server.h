/* The archive's state, as its own modules see it.
 *
 * Thread: the conductor owns all of it but the recorder, the replayer and `status`.
 */
#pragma once

#include "archive/archive.h"
#include "archive/control/audit.h"
#include "archive/control/listener.h"
#include "archive/control/session.h"
#include "archive/recording/events.h"
#include "archive/recording/recorder.h"
#include "archive/replay/guard.h"
#include "archive/replay/replayer.h"
#include "archive/runtime/health.h"
#include "archive/runtime/meters.h"
#include "archive/runtime/scribe.h"
#include "base/list.h"
#include "base/lookups.h"
#include "base/worker.h"
#include "shm/error_log.h"
#include "store/store.h"

struct lgn_archive_server {
    struct lgn_archive_config config;
    int64_t id;
    struct lgn_client *client;
    struct lgn_doorbell *doorbell;
    struct lgn_store *store;
    enum lgn_sync_mode sync;
    struct lgn_auth *auth;
    struct lgn_mark_file mark;
    struct lgn_scribe scribe;
    struct lgn_meters meters;
    _Atomic int status;

    struct lgn_time now; /* Of the conductor's current pass. */
    struct lgn_tasks tasks;
    int64_t heartbeat_due_ns, ping_due_ns;
    int64_t responses_seen; /* The driver's broadcast position when images were last looked for. */
    bool images_may_wait;
    int32_t unused_session_id; /* What a round trip to the driver brings back. */
    bool is_open, closing;
    int close_error;

    struct lgn_listener listener;
    struct lgn_sessions sessions;
    struct lgn_list tokens;
    struct lgn_audit audit;
    struct lgn_guard guard;
    struct lgn_events events;
    struct lgn_retention *retention; /* NULL unless a rule is set. */
    struct lgn_clock_watch *clock_watch;
    struct lgn_health health;

    struct lgn_list intakes; /* struct lgn_intake, oldest first. */
    struct lgn_map
        unsynced; /* int64_t, by recording id: how far one is durable whose sync failed. */
    struct lgn_map activities; /* struct lgn_activity, by recording id. */
    struct lgn_map replays;    /* struct lgn_replay_session, by serial number. */
    struct lgn_map replications;
    struct lgn_link starting; /* Recording sessions that wait for their counters, oldest first. */
    int64_t intake_serial, replay_serial;
    /* Places taken under the two limits. What is being set up holds one. */
    int64_t recording_places, replay_places;

    struct lgn_lookups *lookups;
    struct lgn_worker *seeks; /* For searches of recordings. It is started when first needed. */
    int seek_count;
    int early_answers; /* Changes that have been answered, but that the catalog has yet to show. */

    struct lgn_recorder recorder;
    struct lgn_replayer replayer;
};

/* Counts an error, keeps it in the mark file, and logs it the first time that it is seen. */
void lgn_server_report(struct lgn_archive_server *server, const char *format, ...) LGN_PRINTF(2, 3);

/* The same, for what a client did to itself. It is marked as stock marks its warnings. */
#define lgn_server_warn(server, ...)                                                               \
    (lgn_set_errmsg(__VA_ARGS__), lgn_server_report(server, LGN_WARNING_MARK "%s", lgn_errmsg()))

/* Begins a request that ends once the driver has acted on every command given to it so far, by any
 * client, and has announced the images that follow from them. */
int lgn_server_round_trip(struct lgn_archive_server *server, struct lgn_request **request);

/* Wakes the conductor, from any thread. */
void lgn_server_wake(void *server);

static inline int64_t lgn_server_after(const struct lgn_archive_server *server, int64_t delay_ns)
{
    return lgn_add_saturating(server->now.ns, delay_ns);
}

/* As lgn_request_poll(), but forgets the request when it ends. With none, it returns 0. */
static inline int lgn_pending_poll(struct lgn_request **request)
{
    const int rc = *request ? lgn_request_poll(*request) : 0;
    if (rc != -EINPROGRESS)
        *request = NULL;
    return rc;
}
