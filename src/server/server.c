/* Starts and stops the driver and the archive.
 *
 * Invariant: the driver's threads run for the archive's whole life, since the archive is its
 * client. Thread: one starts and stops a server; any may ask for its status.
 */
#include "server/server.h"

#include <inttypes.h>
#include <stdlib.h>

#include "archive/archive.h"
#include "base/assert.h"
#include "base/error.h"
#include "base/log.h"
#include "base/log_writer.h"
#include "base/options.h"
#include "base/text.h"
#include "base/thread.h"
#include "driver/driver.h"
#include "monitor/http/http.h"
#include "server/runner.h"
#include "server/settings/settings.h"
#include "shm/counter_types.h"

static_assert((int)LGN_DRIVER_ROLES == LGN_RUNNER_AGENTS &&
                  (int)LGN_ARCHIVE_AGENTS == LGN_RUNNER_AGENTS,
              "runners take either half");

struct lgn_server {
    struct lgn_settings settings; /* Holds the config's text, when started through the API. */
    struct lgn_server_config config;
    char dir[PATH_MAX];
    struct lgn_network *lossy_network;
    struct lgn_driver *driver;
    struct lgn_archive_server *archive;
    struct lgn_runners driver_runners, archive_runners;
    struct lgn_http *http;
    bool has_log_writer;
    atomic_bool asked_to_stop;
};

static void on_terminate(void *context)
{
    struct lgn_server *server = context;
    atomic_store(&server->asked_to_stop, true);
}

static int open_network(struct lgn_server *server)
{
    struct lgn_server_config *config = &server->config;
    config->driver.network =
        config->udp_offload ? lgn_system_network() : lgn_system_network_without_offload();
    struct lgn_loss_config loss;
    int rc = lgn_server_config_loss(config, &loss);
    if (rc < 0 || !lgn_loss_is_enabled(&loss))
        return rc;
    rc = lgn_lossy_network_open(&server->lossy_network, config->driver.network, &loss);
    if (rc < 0)
        return rc;
    config->driver.network = server->lossy_network;
    lgn_log(LGN_LOG_WARNING, "loss injection is on: datagrams are dropped on purpose");
    return 0;
}

static const _Atomic int64_t *idle_control(const struct lgn_server *server)
{
    if (!server->driver)
        return NULL;
    return lgn_counters_value(&lgn_driver_cnc(server->driver)->counters, LGN_SYS_IDLE_STRATEGY);
}

static int start_driver(struct lgn_server *server)
{
    const struct lgn_layout layout = lgn_driver_layout(&server->config, lgn_available_cores());
    server->config.driver.threading_mode = layout.mode;
    lgn_layout_check_pin(&layout, "sender", server->config.sender.cpu);
    lgn_layout_check_pin(&layout, "receiver", server->config.receiver.cpu);
    struct lgn_clock *clock = lgn_system_clock();
    int rc = open_network(server);
    if (rc == 0)
        rc = lgn_driver_open(&server->driver, &server->config.driver, clock->now(clock));
    if (rc < 0)
        return rc;
    lgn_driver_on_terminate(server->driver, on_terminate, server);
    if (lgn_server_has_archive(&server->config) &&
        lgn_archive_has_standing(&server->config.archive))
        lgn_driver_close_gate(server->driver);

    struct lgn_agent agents[LGN_RUNNER_AGENTS];
    for (int role = 0; role < LGN_DRIVER_ROLES; role++)
        agents[role] = *lgn_driver_agent(server->driver, (enum lgn_driver_role)role);
    return lgn_runners_start(&server->driver_runners, &layout, agents,
                             lgn_driver_doorbell(server->driver), idle_control(server));
}

static int start_archive(struct lgn_server *server)
{
    LGN_ASSERT(!server->driver || server->driver_runners.count > 0);
    const struct lgn_layout layout = lgn_archive_layout(&server->config, lgn_available_cores());
    server->config.archive.threading_mode = layout.mode;
    server->config.archive.has_own_driver = server->driver != NULL;
    server->config.archive.first_start_ns =
        server->driver ? lgn_driver_first_start(server->driver) : 0;
    lgn_layout_check_pin(&layout, "recorder", server->config.recorder.cpu);
    lgn_layout_check_pin(&layout, "replayer", server->config.replayer.cpu);
    const int rc = lgn_archive_server_open(&server->archive, &server->config.archive);
    if (rc < 0)
        return rc;
    if (server->driver)
        lgn_driver_open_gate(server->driver);

    struct lgn_agent agents[LGN_RUNNER_AGENTS];
    for (int role = 0; role < LGN_ARCHIVE_AGENTS; role++)
        agents[role] = lgn_archive_server_agent(server->archive, (enum lgn_archive_agent)role);
    return lgn_runners_start(&server->archive_runners, &layout, agents,
                             lgn_archive_server_doorbell(server->archive), idle_control(server));
}

static int check_health(const void *server)
{
    return lgn_server_status(server);
}

static int start_http(struct lgn_server *server)
{
    const char *text = server->config.http;
    struct lgn_network *network = lgn_system_network();
    struct lgn_host_port name;
    struct lgn_address address;
    int rc = lgn_host_port_parse(&name, text);
    if (rc == 0)
        rc = network->ops->resolve(network, &name, &address);
    if (rc < 0)
        return lgn_fail(rc, "--http: %s", lgn_errmsg());
    const struct lgn_http_config config = {
        .address = &address.any,
        .address_text = text,
        .dir = server->dir,
        .archive_dir = server->archive ? server->config.archive.dir : NULL,
        .check_health = check_health,
        .context = server,
    };
    return lgn_http_start(&server->http, &config);
}

static int start(struct lgn_server *server)
{
    struct lgn_server_config *config = &server->config;
    char default_dir[PATH_MAX];
    int rc = lgn_path_absolute(server->dir, lgn_dir_or_default(config->driver.dir, default_dir));
    config->driver.dir = config->archive.aeron_dir = server->dir;
    if (rc == 0)
        rc = lgn_log_writer_start(lgn_log_dropped);
    server->has_log_writer = rc == 0;
    if (rc == 0 && lgn_server_has_driver(config))
        rc = start_driver(server);
    if (rc == 0 && lgn_server_has_archive(config))
        rc = start_archive(server);
    if (rc == 0 && config->http)
        rc = start_http(server);
    return rc;
}

int lgn_server_open(struct lgn_server **server, const struct lgn_server_config *config)
{
    *server = calloc(1, sizeof **server);
    if (!*server)
        return lgn_fail_no_memory();
    (*server)->config = *config;
    const int rc = start(*server);
    if (rc == 0)
        return 0;

    char cause[LGN_ERROR_TEXT_MAX];
    lgn_format(cause, sizeof cause, "%s", lgn_errmsg());
    lgn_server_stop(*server);
    *server = NULL;
    return lgn_fail(rc, "%s", cause);
}

/* A program's own settings are code, so a wrong name in them is a failure and not a warning. */
static int add_named(struct lgn_settings *settings, const char *assignment)
{
    const size_t length = strcspn(assignment, "=");
    if (!assignment[length])
        return lgn_fail(-EINVAL, "\"%s\" has no value; write name=value", assignment);
    const bool is_property = memchr(assignment, '.', length) != NULL;
    char name[LGN_SETTING_NAME_MAX], nearest[LGN_SETTING_NAME_MAX];
    lgn_format(name, sizeof name, "%s%.*s", is_property ? "" : "--", (int)length, assignment);
    if (!(is_property ? lgn_setting_by_name(name) : lgn_setting_by_flag(name + 2)))
        return lgn_fail(-EINVAL, "%.*s is not a setting; the nearest is %s", (int)length,
                        assignment, lgn_settings_nearest(name, nearest) + (is_property ? 0 : 2));
    return lgn_settings_add(settings, name, assignment + length + 1, LGN_FROM_FLAG, "options");
}

static int gather(struct lgn_settings *settings, const struct lgn_server_options *given)
{
    struct lgn_server_options options;
    int rc = lgn_options_copy(&options, sizeof options, given);
    if (rc == 0)
        rc = lgn_options_check_flags(options.flags, LGN_SERVER_ENVIRONMENT);
    if (rc == 0 && options.config_file)
        rc = lgn_settings_add_file(settings, options.config_file);
    if (rc == 0 && (options.flags & LGN_SERVER_ENVIRONMENT))
        rc = lgn_settings_add_environment(settings);
    for (size_t i = 0; rc == 0 && options.settings && options.settings[i]; i++)
        rc = add_named(settings, options.settings[i]);
    return rc;
}

int lgn_server_start(struct lgn_server **server, const struct lgn_server_options *options)
{
    *server = NULL;
    struct lgn_settings settings = {0};
    struct lgn_server_config config;
    int rc = gather(&settings, options);
    if (rc == 0)
        rc = lgn_settings_resolve(&settings, &config);
    if (rc == 0)
        rc = lgn_server_open(server, &config);
    if (*server)
        (*server)->settings = settings;
    else
        lgn_settings_free(&settings);
    return rc;
}

int lgn_server_stop(struct lgn_server *server)
{
    if (!server)
        return 0;
    lgn_http_stop(server->http);
    if (server->driver)
        lgn_driver_begin_stopping(server->driver);
    lgn_runners_stop(&server->archive_runners);
    const int rc = lgn_archive_server_close(server->archive);
    char cause[LGN_ERROR_TEXT_MAX];
    lgn_format(cause, sizeof cause, "%s", lgn_errmsg());

    lgn_runners_stop(&server->driver_runners);
    lgn_driver_close(server->driver);
    if (server->lossy_network)
        lgn_log(LGN_LOG_INFO, "loss injection dropped %" PRId64 " datagrams",
                lgn_lossy_network_dropped(server->lossy_network));
    free(server->lossy_network);
    if (server->has_log_writer)
        lgn_log_writer_stop();
    lgn_settings_free(&server->settings);
    free(server);
    return rc < 0 ? lgn_fail(rc, "%s", cause) : 0;
}

int lgn_server_status(const struct lgn_server *server)
{
    if (atomic_load(&server->asked_to_stop))
        return lgn_fail(-ESHUTDOWN, "a client asked the driver to stop");
    if (server->driver && lgn_driver_check_directory(server->driver) < 0)
        return -ENOENT;
    if (server->archive && lgn_archive_server_status(server->archive) < 0)
        return lgn_fail(-ECONNRESET,
                        "the archive has lost the driver in %s; start the driver, then the archive",
                        server->dir);
    return 0;
}

const char *lgn_server_dir(const struct lgn_server *server)
{
    return server->dir;
}

static void describe_driver(const struct lgn_server *server, char *text, size_t capacity)
{
    if (!server->driver) {
        lgn_format(text, capacity, "using the driver in %s", server->dir);
        return;
    }
    const struct lgn_driver_config *settings = lgn_driver_settings(server->driver);
    char shortage[128] = "";
    if (lgn_driver_is_short_of_space(server->driver))
        lgn_format(shortage, sizeof shortage,
                   "; shared memory is short, so terms are %" PRId64 "k, and %" PRId64 "k over IPC",
                   settings->term_length / LGN_KIB, settings->ipc_term_length / LGN_KIB);
    const int threads = server->driver_runners.count;
    lgn_format(text, capacity, "driver in %s (%d thread%s%s)", server->dir, threads,
               threads == 1 ? "" : "s", shortage);
}

static void describe_archive(const struct lgn_server *server, char *text, size_t capacity)
{
    const struct lgn_archive_config *config = &server->config.archive;
    char dir[PATH_MAX];
    if (lgn_path_absolute(dir, config->dir) < 0)
        lgn_format(dir, sizeof dir, "%s", config->dir);
    const char *by_level = config->file_sync_level > 0 ? "always" : "interval";
    const char *udp = lgn_archive_udp_channel(config);
    lgn_format(text, capacity, ", archive in %s (sync %s), control on %s", dir,
               config->sync ? config->sync : by_level, udp ? udp : config->local_control_channel);
}

void lgn_server_announce(const struct lgn_server *server)
{
    char driver[2 * PATH_MAX], archive[2 * PATH_MAX] = "";
    describe_driver(server, driver, sizeof driver);
    if (server->archive)
        describe_archive(server, archive, sizeof archive);
    char page[LGN_HOST_MAX + 32] = "";
    const char *http = server->config.http;
    if (server->http)
        lgn_format(page, sizeof page, ", status on http://%.*s:%d/",
                   (int)(strrchr(http, ':') - http), http, lgn_http_port(server->http));
    lgn_log(LGN_LOG_INFO, "Longeron %s is ready: %s%s%s", LGN_VERSION, driver, archive, page);
}
