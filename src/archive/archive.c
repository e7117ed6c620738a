#include "archive/archive.h"

#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>

#include "archive/conductor.h"
#include "archive/config_values.h"
#include "archive/control/settling.h"
#include "archive/control/token.h"
#include "archive/recording/intake.h"
#include "archive/replay/replay.h"
#include "archive/replication/replication.h"
#include "archive/retention/retention.h"
#include "archive/runtime/clock_watch.h"
#include "archive/runtime/keepalive.h"
#include "archive/server.h"
#include "base/log.h"
#include "base/random.h"
#include "store/directory.h"
#include "wire/uri.h"

#define WAIT_NS (50 * LGN_US)

static struct lgn_time read_clock(void)
{
    struct lgn_clock *clock = lgn_system_clock();
    return clock->now(clock);
}

static int await(struct lgn_request *request)
{
    int rc;
    while ((rc = lgn_request_poll(request)) == -EINPROGRESS)
        lgn_sleep_ns(WAIT_NS);
    return rc;
}

/* ---- Opening ---- */

static const char *null_if_unset(const char *setting)
{
    return lgn_is_set(setting) ? setting : NULL;
}

static int open_auth(struct lgn_archive_server *server)
{
    const struct lgn_auth_config config = {
        .credentials_file = null_if_unset(server->config.credentials_file),
        .authenticator = null_if_unset(server->config.authenticator),
        .authorisation = null_if_unset(server->config.authoriser),
    };
    return lgn_auth_open(&server->auth, &config, lgn_server_wake, server);
}

static int lock_directory(struct lgn_archive_server *server)
{
    const struct lgn_archive_config *config = &server->config;
    struct lgn_store_config store = {
        .directory = config->dir,
        .sync_interval_ns = config->sync_interval_ns,
    };
    int rc = lgn_archive_config_sync(config, &store.sync);
    if (rc < 0 || (rc = lgn_archive_config_checksum(config, &store.checksum)) < 0 ||
        (rc = lgn_store_open(&server->store, &store)) < 0)
        return rc;
    server->sync = store.sync;
    lgn_mark_file_follow(&server->mark, server->store);
    return lgn_mark_file_check(config, lgn_epoch_ms(server->now));
}

static int add_meters(struct lgn_archive_server *server)
{
    struct stat directory;
    if (stat(server->config.dir, &directory) < 0)
        return lgn_fail(lgn_errno(), "cannot examine %s: %s", server->config.dir, strerror(errno));
    const struct lgn_meters_key key = {server->id, directory.st_dev, directory.st_ino};
    int rc = lgn_meters_dismiss_predecessors(server->client, &key);

    struct lgn_request *requests[LGN_METERS] = {0};
    for (unsigned i = 0; i < LGN_METERS && rc == 0; i++)
        rc =
            lgn_meters_add(&server->meters, i, server->client, &key, &server->config, &requests[i]);
    for (unsigned i = 0; i < LGN_METERS; i++) {
        if (rc == 0)
            rc = await(requests[i]);
        else
            lgn_request_cancel(requests[i]);
    }
    return rc;
}

/* Until the archive is open, failures reach the caller instead. */
static void on_client_error(void *context, int code, const char *text)
{
    (void)code;
    struct lgn_archive_server *server = context;
    if (server->is_open)
        lgn_server_report(server, "%s", text);
}

static int join_driver(struct lgn_archive_server *server)
{
    const struct lgn_archive_config *config = &server->config;
    const int rc = lgn_connect(&server->client,
                               LGN_CLIENT_OPTIONS(.dir = null_if_unset(config->aeron_dir),
                                                  .name = "archive", .flags = LGN_CLIENT_MANUAL,
                                                  .timeout_ns = config->driver_timeout_ns,
                                                  .context = server, .on_error = on_client_error));
    if (rc < 0)
        return rc;
    server->doorbell = lgn_client_doorbell(server->client);
    server->id = config->archive_id != -1 ? config->archive_id : lgn_next_id(server->client);
    return add_meters(server);
}

static int add_channels(struct lgn_archive_server *server)
{
    const struct lgn_archive_config *config = &server->config;
    struct lgn_request *request;
    int rc = lgn_listener_add(server, LGN_CONTROL_LOCAL, &request);
    if (rc < 0 || (rc = await(request)) < 0)
        return lgn_fail(rc, "cannot listen on aeron.archive.local.control.channel: %s",
                        lgn_errmsg());
    if (lgn_archive_udp_channel(config) &&
        ((rc = lgn_listener_add(server, LGN_CONTROL_NETWORK, &request)) < 0 ||
         (rc = await(request)) < 0))
        return lgn_fail(rc, "cannot listen on aeron.archive.control.channel: %s", lgn_errmsg());
    if (config->events_enabled &&
        ((rc = lgn_events_add(server, &request)) < 0 || (rc = await(request)) < 0))
        return lgn_fail(rc, "cannot publish on aeron.archive.recording.events.channel: %s",
                        lgn_errmsg());
    return 0;
}

static int open_files(struct lgn_archive_server *server)
{
    const struct lgn_archive_config *config = &server->config;
    const bool dedicated =
        !lgn_is_set(config->threading_mode) || strcasecmp(config->threading_mode, "DEDICATED") == 0;
    const enum lgn_store_io_mode mode = dedicated ? LGN_IO_DEDICATED : LGN_IO_SHARED;
    if (config->delete_dir_on_start)
        lgn_log(LGN_LOG_INFO,
                "archive: deletion of all recordings in %s, each from its start to its stop, "
                "asked by the setting aeron.archive.dir.delete.on.start",
                config->dir);
    int rc = config->delete_dir_on_start ? lgn_store_delete_all(server->store) : 0;
    server->now = read_clock();
    const bool was_longerons = lgn_mark_file_is_longerons(config->dir);
    if (rc < 0 || (rc = lgn_store_note_last_server(server->store, was_longerons)) < 0 ||
        (rc = lgn_mark_file_claim(&server->mark, config, lgn_client_dir(server->client), server->id,
                                  lgn_epoch_ms(server->now))) < 0 ||
        (rc = lgn_scribe_start(&server->scribe, &server->mark)) < 0 ||
        (rc = lgn_store_load(server->store, server->now)) < 0 ||
        (rc = lgn_recorder_open(&server->recorder, server->store, mode, server->doorbell,
                                &server->meters)) < 0)
        return rc;
    return lgn_replayer_open(&server->replayer, server->store, mode, server->doorbell,
                             &server->meters);
}

/* All of this takes as long as the disk does, which may be longer than a driver lets a client be
 * silent. */
static int open_directory(struct lgn_archive_server *server)
{
    struct lgn_keepalive keepalive;
    int rc = lgn_keepalive_start(&keepalive, server);
    if (rc < 0)
        return rc;
    rc = open_files(server);
    server->now = read_clock();
    if (rc == 0)
        rc = lgn_clock_watch_open(&server->clock_watch, server);
    if (rc == 0)
        rc = lgn_retention_open(&server->retention, server);
    lgn_keepalive_stop(&keepalive);
    return rc < 0 ? rc : lgn_client_status(server->client);
}

static void warn_if_open_to_all(const struct lgn_archive_server *server)
{
    const struct lgn_subscription *network = server->listener.subscriptions[LGN_CONTROL_NETWORK];
    char address[128];
    if (!network || lgn_auth_is_enabled(server->auth) ||
        lgn_subscription_address(network, address, sizeof address) < 0 ||
        strncmp(address, "127.", 4) == 0 || strncmp(address, "[::1]", 5) == 0 ||
        strncmp(address, "[0:0:0:0:0:0:0:1]", 17) == 0)
        return;
    lgn_log(LGN_LOG_WARNING,
            "the archive listens on %s with no authentication, so whoever can reach it can read "
            "and delete recordings; set longeron.credentials.file",
            address);
}

static void release(struct lgn_archive_server *server)
{
    lgn_retention_close(server->retention);
    lgn_clock_watch_close(server->clock_watch);
    lgn_worker_stop(server->seeks);
    lgn_settling_close(server);
    lgn_sessions_close(server);
    lgn_tokens_close(server);
    lgn_health_close(&server->health);
    int64_t *synced;
    LGN_MAP_EACH (synced, &server->unsynced)
        free(synced);
    lgn_map_free(&server->unsynced);
    lgn_guard_close(&server->guard);
    lgn_audit_summarise(server);
    lgn_lookups_close(server->lookups);
    lgn_auth_close(server->auth);
    lgn_recorder_close(&server->recorder);
    lgn_replayer_close(&server->replayer);
    lgn_store_close(server->store);
    lgn_scribe_stop(&server->scribe);
    lgn_mark_file_close(&server->mark);
    lgn_disconnect(server->client);
    lgn_list_free(&server->intakes);
    lgn_map_free(&server->activities);
    lgn_map_free(&server->replays);
    lgn_map_free(&server->replications);
    free(server);
}

int lgn_archive_server_open(struct lgn_archive_server **result,
                            const struct lgn_archive_config *config)
{
    int rc = lgn_archive_config_check(config);
    if (rc < 0)
        return rc;
    struct lgn_archive_server *server = calloc(1, sizeof *server);
    if (!server)
        return lgn_fail_no_memory();
    server->config = *config;
    server->now = read_clock();
    server->sessions.next_id = (int64_t)(lgn_random_seed() & INT32_MAX);
    lgn_tasks_init(&server->tasks);
    lgn_link_init(&server->starting);

    /* Whatever can refuse the start comes before the first change to the directory. */
    if ((rc = open_auth(server)) < 0 || (rc = lock_directory(server)) < 0 ||
        (rc = join_driver(server)) < 0 || (rc = add_channels(server)) < 0 ||
        (rc = open_directory(server)) < 0) {
        char cause[LGN_ERROR_TEXT_MAX];
        lgn_span_copy(lgn_span_of(lgn_errmsg()), cause, sizeof cause);
        release(server);
        return lgn_fail(rc, "%s", cause);
    }
    server->is_open = true;
    lgn_health_look(server);
    warn_if_open_to_all(server);
    *result = server;
    return 0;
}

/* ---- Closing ---- */

static bool has_wound_down(const struct lgn_archive_server *server)
{
    return server->intakes.count == 0 && server->replays.count == 0 &&
           server->replications.count == 0 && lgn_store_is_idle(server->store);
}

static int run_agents(struct lgn_archive_server *server)
{
    int work = 0;
    for (unsigned i = 0; i < LGN_ARCHIVE_AGENTS; i++) {
        const struct lgn_agent agent = lgn_archive_server_agent(server, i);
        work += agent.work(agent.state, read_clock());
    }
    return work;
}

int lgn_archive_server_close(struct lgn_archive_server *server)
{
    if (!server)
        return 0;
    server->closing = true;
    server->now = read_clock();
    lgn_replications_stop(server);
    lgn_replays_stop(server, -1);
    lgn_intakes_drain(server);
    while (!has_wound_down(server))
        if (run_agents(server) == 0)
            lgn_sleep_ns(WAIT_NS);

    const int rc = server->close_error;
    release(server);
    if (rc < 0)
        return lgn_fail(rc, "the archive's last writes failed: %s; see its log for what was kept",
                        strerror(-rc));
    return 0;
}

/* ---- Running ---- */

struct lgn_agent lgn_archive_server_agent(struct lgn_archive_server *server,
                                          enum lgn_archive_agent agent)
{
    switch (agent) {
    case LGN_ARCHIVE_RECORDER:
        return lgn_recorder_agent(&server->recorder);
    case LGN_ARCHIVE_REPLAYER:
        return lgn_replayer_agent(&server->replayer);
    default:
        return lgn_archive_conductor_agent(server);
    }
}

struct lgn_doorbell *lgn_archive_server_doorbell(struct lgn_archive_server *server)
{
    return server->doorbell;
}

int lgn_archive_server_status(const struct lgn_archive_server *server)
{
    const int rc = atomic_load(&server->status);
    return rc < 0 ? lgn_fail(rc, "the archive has lost its media driver; start both again") : 0;
}

int64_t lgn_archive_server_id(const struct lgn_archive_server *server)
{
    return server->id;
}
