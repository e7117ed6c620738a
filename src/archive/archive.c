#include "archive/archive.h"

#include <stdlib.h>
#include <strings.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "archive/conductor.h"
#include "archive/config_check.h"
#include "archive/standing/file.h"
#include "base/log.h"
#include "store/directory.h"

#define WAIT_NS (50 * LGN_US)

/* Often enough not to fall behind the responses of a busy driver. */
#define KEEPALIVE_NS LGN_MS

struct lgn_archive_server {
    struct lgn_archive_conductor conductor;
    struct lgn_mark_file mark;
    struct lgn_recorder recorder;
    struct lgn_replayer replayer;
};

static struct lgn_time read_clock(void)
{
    struct lgn_clock *clock = lgn_system_clock();
    return clock->now(clock);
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

static int await(struct lgn_request *request)
{
    int rc;
    while ((rc = lgn_request_poll(request)) == -EINPROGRESS)
        lgn_sleep_ns(WAIT_NS);
    return rc;
}

/* ---- Opening ---- */

static int lock_directory(struct lgn_archive_catalog *catalog, struct lgn_mark_file *mark)
{
    const struct lgn_archive_config *config = &catalog->archive->config;
    struct lgn_store_config store = {
        .directory = config->dir,
        .sync_interval_ns = config->sync_interval_ns,
        .compresses = lgn_is_set(config->compress_after) || lgn_is_set(config->tier),
        .uses_metadata = config->tier_uses_metadata,
    };
    int rc = lgn_archive_config_sync(config, &store.sync);
    if (rc < 0 || (rc = lgn_archive_config_checksum(config, &store.checksum)) < 0 ||
        (rc = lgn_store_open(&catalog->store, &store)) < 0)
        return rc;
    catalog->sync = store.sync;
    lgn_mark_file_follow(mark, catalog->store);
    return lgn_mark_file_check(config, lgn_epoch_ms(catalog->archive->now));
}

static int add_counters(struct lgn_archive_context *archive)
{
    struct stat directory;
    if (stat(archive->config.dir, &directory) < 0)
        return lgn_fail(lgn_errno(), "cannot examine %s: %s", archive->config.dir, strerror(errno));
    const struct lgn_archive_counters_key key = {archive->id, directory.st_dev, directory.st_ino};
    int rc = lgn_archive_counters_dismiss_predecessors(archive->client, &key);

    struct lgn_request *requests[LGN_ARC_COUNTERS] = {0};
    for (unsigned i = 0; i < LGN_ARC_COUNTERS && rc == 0; i++)
        rc = lgn_archive_counters_add(&archive->counters, i, archive->client, &key,
                                      &archive->config, &requests[i]);
    for (unsigned i = 0; i < LGN_ARC_COUNTERS; i++) {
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
    lgn_archive_report(context, "%s", text);
}

/* Each takes two descriptors, and some must be left for next segments, logs and sockets. */
static int64_t usual_max_recordings(void)
{
    enum { LEAST = 4096, MOST = 16384, SPARE_DESCRIPTORS = 256 };
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    const int64_t descriptors = limit.rlim_cur > INT32_MAX ? INT32_MAX : (int64_t)limit.rlim_cur;
    return lgn_min(lgn_max((descriptors - SPARE_DESCRIPTORS) / 2, LEAST), MOST);
}

static int join_driver(struct lgn_archive_context *archive)
{
    const struct lgn_archive_config *config = &archive->config;
    int rc = lgn_connect(
        &archive->client,
        LGN_CLIENT_OPTIONS(.dir = lgn_is_set(config->aeron_dir) ? config->aeron_dir : NULL,
                           .name = "archive", .flags = LGN_CLIENT_MANUAL,
                           .timeout_ns = config->driver_timeout_ns, .context = archive,
                           .on_error = on_client_error));
    if (rc < 0 || (rc = lgn_client_share_copy(archive->client)) < 0)
        return rc;
    archive->doorbell = lgn_client_doorbell(archive->client);
    archive->id = config->archive_id != -1 ? config->archive_id : lgn_next_id(archive->client);
    return add_counters(archive);
}

static int add_channels(struct lgn_archive_conductor *conductor)
{
    const struct lgn_archive_config *config = &conductor->archive.config;
    struct lgn_request *request;
    int rc = lgn_dispatcher_add(&conductor->dispatcher, LGN_CONTROL_LOCAL, &request);
    if (rc < 0 || (rc = await(request)) < 0)
        return lgn_fail(rc, "cannot listen on aeron.archive.local.control.channel: %s",
                        lgn_errmsg());
    if (lgn_archive_udp_channel(config) &&
        ((rc = lgn_dispatcher_add(&conductor->dispatcher, LGN_CONTROL_NETWORK, &request)) < 0 ||
         (rc = await(request)) < 0))
        return lgn_fail(rc, "cannot listen on aeron.archive.control.channel: %s", lgn_errmsg());
    conductor->streams.network_control = conductor->dispatcher.controls[LGN_CONTROL_NETWORK];
    if (config->events_enabled &&
        ((rc = lgn_recording_events_add(&conductor->subscriptions.events, &request)) < 0 ||
         (rc = await(request)) < 0))
        return lgn_fail(rc, "cannot publish on aeron.archive.recording.events.channel: %s",
                        lgn_errmsg());
    return 0;
}

static int delete_all(struct lgn_store *store, const struct lgn_hold *hold)
{
    const char *path = lgn_store_disk(store)->path;
    const int rc = lgn_store_delete_all(store, hold);
    if (rc < 0)
        return lgn_fail(rc,
                        "aeron.archive.dir.delete.on.start cannot empty %s: %s; start without it",
                        path, lgn_errmsg());
    lgn_log(LGN_LOG_INFO,
            "archive: deletion of all recordings in %s, each from its start to its stop, "
            "asked by the setting aeron.archive.dir.delete.on.start",
            path);
    return 0;
}

static int open_files(struct lgn_archive_server *server)
{
    struct lgn_archive_context *archive = &server->conductor.archive;
    struct lgn_store *store = server->conductor.catalog.store;
    const struct lgn_archive_config *config = &archive->config;
    struct lgn_disk *disk = lgn_store_disk(store);
    const bool dedicated = strcasecmp(lgn_archive_threading_mode(config), "DEDICATED") == 0;
    const enum lgn_store_io_mode mode = dedicated ? LGN_IO_DEDICATED : LGN_IO_SHARED;
    struct lgn_hold_keeper *keeper = &server->conductor.catalog.hold;
    struct lgn_tier_config tier;
    int64_t hold_ms = 0;
    int rc = lgn_archive_config_hold(config, &hold_ms);
    archive->now = read_clock();
    if (rc >= 0 && (rc = lgn_hold_keeper_load(keeper, archive, disk, hold_ms)) >= 0 &&
        config->delete_dir_on_start)
        rc = delete_all(store, &keeper->hold);
    archive->now = read_clock();
    lgn_store_note_last_alive(store, lgn_mark_file_last_alive_ms(config->dir));
    const bool was_longerons = lgn_mark_file_is_longerons(config->dir);
    if (rc < 0 || (rc = lgn_store_note_last_server(store, was_longerons)) < 0 ||
        (rc = lgn_mark_file_claim(&server->mark, config, lgn_client_dir(archive->client),
                                  archive->id, lgn_epoch_ms(archive->now))) < 0 ||
        (rc = lgn_archive_config_tier(config, &tier)) < 0 ||
        (rc = lgn_tier_find_table(disk, &tier)) < 0 ||
        (rc = lgn_store_load(store, archive->now)) < 0 ||
        (rc = lgn_tiering_open(&server->conductor.tiering, &server->conductor.catalog,
                               &server->conductor.pair.member)) < 0 ||
        (rc = lgn_session_worker_open(&server->recorder.worker, LGN_ARCHIVE_RECORDER, archive, disk,
                                      mode)) < 0)
        return rc;
    return lgn_replayer_open(&server->replayer, archive, disk, mode);
}

static int start_upkeep(struct lgn_archive_conductor *conductor, struct lgn_recorder *recorder)
{
    struct lgn_archive_context *archive = &conductor->archive;
    archive->now = read_clock();
    int rc = lgn_worker_start(&conductor->worker, "archive-upkeep", 1, lgn_archive_wake, archive);
    if (rc == 0)
        rc = lgn_wall_clock_open(&conductor->clock, archive,
                                 lgn_store_disk(conductor->catalog.store), conductor->worker);
    if (rc == 0)
        lgn_hold_keeper_start(&conductor->catalog.hold, conductor->worker);
    if (rc == 0)
        rc = lgn_retention_open(&conductor->retention, &conductor->catalog,
                                &conductor->subscriptions, &conductor->replications,
                                &conductor->clock, conductor->worker);
    if (rc == 0)
        rc = lgn_rescue_open(&conductor->rescue);
    if (rc == 0)
        rc = lgn_pair_open(&conductor->pair, conductor->worker);
    if (conductor->retention)
        recorder->ring_stride = archive->config.segment_length;
    return rc;
}

static void keep_alive(void *client)
{
    (void)lgn_client_poll(client); /* A failure lasts, so the opener meets it too. */
}

/* All of this takes as long as the disk does, which may be longer than a driver lets a client be
 * silent. So meanwhile another thread has the client, and this one leaves it alone. */
static int open_directory(struct lgn_archive_server *server)
{
    struct lgn_client *client = server->conductor.archive.client;
    struct lgn_ticker *keepalive;
    int rc = lgn_ticker_start(&keepalive, "archive-opening", KEEPALIVE_NS, keep_alive, client);
    if (rc < 0)
        return rc;
    if ((rc = open_files(server)) >= 0)
        rc = start_upkeep(&server->conductor, &server->recorder);
    lgn_ticker_stop(keepalive);
    return rc < 0 ? rc : lgn_client_status(client);
}

static void warn_if_open_to_all(const struct lgn_dispatcher *dispatcher)
{
    const struct lgn_subscription *network = dispatcher->controls[LGN_CONTROL_NETWORK];
    char address[128];
    if (!network || lgn_auth_is_enabled(dispatcher->sessions->auth) ||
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
    struct lgn_archive_conductor *conductor = &server->conductor;
    lgn_archive_conductor_close(conductor);
    lgn_session_worker_close(&server->recorder.worker);
    lgn_replayer_close(&server->replayer);
    lgn_store_close(conductor->catalog.store);
    conductor->archive.error_log = NULL;
    lgn_mark_file_close(&server->mark);
    lgn_disconnect(conductor->archive.client);
    free(server);
}

bool lgn_archive_has_standing(const struct lgn_archive_config *config)
{
    struct lgn_disk *disk = NULL;
    struct lgn_list names = {0};
    if (config->declared_count == 0 && lgn_real_disk_open(&disk, config->dir, 0) >= 0)
        (void)lgn_standing_files_list(disk, &names); /* Opening meets any failure again. */
    const bool has_any = config->declared_count > 0 || names.count > 0;
    lgn_list_free_all(&names);
    lgn_real_disk_close(disk);
    return has_any;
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
    struct lgn_archive_conductor *conductor = &server->conductor;
    lgn_archive_conductor_init(conductor, &server->recorder, &server->replayer);
    conductor->archive.config = *config;
    if (config->max_recordings < 0)
        conductor->archive.config.max_recordings = usual_max_recordings();
    conductor->archive.now = read_clock();

    /* Whatever can refuse the start comes before the first change to the directory. */
    if ((rc = lgn_auth_open(&conductor->sessions.auth, config, lgn_archive_wake,
                            &conductor->archive)) < 0 ||
        (rc = lock_directory(&conductor->catalog, &server->mark)) < 0 ||
        (rc = join_driver(&conductor->archive)) < 0 || (rc = add_channels(conductor)) < 0 ||
        (rc = lgn_pair_prepare(&conductor->pair, conductor->streams.network_control)) < 0 ||
        (rc = open_directory(server)) < 0) {
        char cause[LGN_ERROR_TEXT_MAX];
        lgn_span_copy(lgn_span_of(lgn_errmsg()), cause, sizeof cause);
        release(server);
        return lgn_fail(rc, "%s", cause);
    }
    conductor->archive.error_log = &server->mark;
    lgn_health_look(&conductor->health);
    /* Until then, a reader of the files would take a crashed recording for a sound, active one. */
    struct lgn_store *store = conductor->catalog.store;
    const bool has_recovered = lgn_store_has_recovered(store);
    while (
        (conductor->pair.state == LGN_PAIR_UNDECIDED ||
         (conductor->pair.state == LGN_PAIR_PROMOTING && !conductor->pair.member.failure.error) ||
         !lgn_standings_are_in_place(&conductor->standings) ||
         (has_recovered && !lgn_store_has_synced_events(store))) &&
        conductor->status == 0)
        if (run_agents(server) == 0)
            lgn_sleep_ns(WAIT_NS);
    warn_if_open_to_all(&conductor->dispatcher);
    *result = server;
    return 0;
}

/* ---- Closing ---- */

/* Once our driver has answered, no more can be offered, so the drain gets all. It also keeps what
 * is then left unread. If it does not answer, it has gone, and its successor keeps the logs. */
static void hold_publishers(struct lgn_archive_conductor *conductor)
{
    struct lgn_client *client = conductor->archive.client;
    struct lgn_counter *counter;
    struct lgn_request *request;
    if (conductor->subscriptions.list.count > 0 && lgn_client_cnc(client)->is_longeron &&
        lgn_add_counter_async(
            client,
            LGN_COUNTER_OPTIONS(.type_id = LGN_TYPE_ARCHIVE_STOPPING, .label = "archive-stopping"),
            &counter, &request) == 0)
        (void)await(request);
}

int lgn_archive_server_close(struct lgn_archive_server *server)
{
    if (!server)
        return 0;
    hold_publishers(&server->conductor);
    server->conductor.archive.now = read_clock();
    lgn_archive_conductor_stop(&server->conductor);
    while (!lgn_archive_conductor_is_idle(&server->conductor))
        if (run_agents(server) == 0)
            lgn_sleep_ns(WAIT_NS);

    const int rc = server->conductor.subscriptions.close_error;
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
        return lgn_archive_conductor_agent(&server->conductor);
    }
}

struct lgn_doorbell *lgn_archive_server_doorbell(struct lgn_archive_server *server)
{
    return server->conductor.archive.doorbell;
}

int lgn_archive_server_status(const struct lgn_archive_server *server)
{
    const int rc = atomic_load(&server->conductor.status);
    return rc < 0 ? lgn_fail(rc, "the archive has lost its media driver; start both again") : 0;
}

int64_t lgn_archive_server_id(const struct lgn_archive_server *server)
{
    return server->conductor.archive.id;
}
