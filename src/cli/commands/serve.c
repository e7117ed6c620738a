#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/log.h"
#include "base/log_writer.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/io/report.h"
#include "cli/io/signals.h"
#include "server/config.h"
#include "server/server.h"

static const char *shown_value(const struct lgn_setting *row, const struct lgn_given_setting *given,
                               const struct lgn_server_config *config,
                               char text[LGN_SETTING_VALUE_MAX])
{
    if (given && row->kind == LGN_SETTING_LIST)
        return given->value;
    return !given && row->automatic ? row->automatic : lgn_setting_format(row, config, text);
}

/* A row is shown once, or if it is a list, once for each value. Begin with `*index` at 0. */
static bool next_shown(const struct lgn_settings *settings, const struct lgn_setting *row,
                       size_t *index, const struct lgn_given_setting **given)
{
    const bool is_first = *index == 0;
    while ((*given = lgn_list_at(&settings->given, (*index)++)))
        if ((*given)->row == row && *(*given)->value)
            break;
    return *given || is_first;
}

/* A list's property has a name of the user's. */
static const char *shown_property(const struct lgn_setting *row,
                                  const struct lgn_given_setting *given)
{
    return given && row->kind == LGN_SETTING_LIST && strchr(given->name, '.') ? given->name
                                                                              : row->property;
}

static json_t *setting_to_json(const struct lgn_setting *row, const struct lgn_given_setting *given,
                               const struct lgn_server_config *config)
{
    char value[LGN_SETTING_VALUE_MAX], variable[LGN_SETTING_NAME_MAX], form[LGN_SETTING_NAME_MAX];
    return json_pack("{ss so ss so so ss ss}", "flag", row->flag, "property",
                     lgn_cli_json_text(shown_property(row, given)), "variable",
                     lgn_setting_variable(row, variable), "value",
                     lgn_cli_json_text(shown_value(row, given, config, value)), "source",
                     lgn_cli_json_text(given ? given->origin : "default"), "takes",
                     lgn_setting_placeholder(row, form), "help", row->help);
}

static int print_config_json(const struct lgn_settings *settings,
                             const struct lgn_server_config *config)
{
    json_t *array = json_array();
    const struct lgn_setting_group *group;
    for (size_t i = 0; (group = lgn_setting_group_at(i)); i++) {
        for (const struct lgn_setting *row = group->rows; row < group->rows + group->count; row++) {
            const struct lgn_given_setting *given;
            for (size_t index = 0; next_shown(settings, row, &index, &given);) {
                json_t *object = setting_to_json(row, given, config);
                const int named = json_object_set_new(object, "group", json_string(group->title));
                if (json_array_append_new(array, object) < 0 || named < 0) {
                    json_decref(array);
                    return lgn_fail_no_memory();
                }
            }
        }
    }
    return lgn_cli_print_json(array);
}

static int print_config(const struct lgn_settings *settings, const struct lgn_server_config *config)
{
    struct lgn_cli_table table = {.alignment = "lll"};
    LGN_CLI_ROW(&table, "SETTING", "FROM", "VALUE");
    const struct lgn_setting *row;
    for (size_t i = 0; (row = lgn_setting_at(i)); i++) {
        const struct lgn_given_setting *given;
        for (size_t index = 0; next_shown(settings, row, &index, &given);) {
            char text[LGN_SETTING_VALUE_MAX];
            const char *value = shown_value(row, given, config, text);
            LGN_CLI_ROW(&table, shown_property(row, given), given ? given->origin : "default",
                        *value ? value : "none");
        }
    }
    const int rc = lgn_cli_table_print(&table, NULL);
    (void)fflush(stdout);
    return rc;
}

/* Each recording, replay and socket holds descriptors, and the usual soft limit is only 1024. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

/* systemd's readiness protocol: one datagram to a socket whose name may be abstract. */
static void tell_service_manager(const char *state)
{
    const char *name = getenv("NOTIFY_SOCKET");
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (!name || (*name != '/' && *name != '@') || strlen(name) > sizeof address.sun_path)
        return;
    memcpy(address.sun_path, name, strlen(name));
    if (*name == '@')
        address.sun_path[0] = '\0';
    const socklen_t length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(name));
    const int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || sendto(fd, state, strlen(state), 0, (struct sockaddr *)&address, length) < 0)
        lgn_log(LGN_LOG_WARNING, "cannot notify %s: %s", name, strerror(errno));
    if (fd >= 0)
        close(fd);
}

static int serve(const struct lgn_server_config *config)
{
    raise_descriptor_limit();
    struct lgn_server *server;
    int rc = lgn_server_open(&server, config);
    if (rc < 0)
        return rc;
    lgn_server_announce(server);
    tell_service_manager("READY=1");

    while (rc == 0 && lgn_cli_pause(LGN_CLI_NAP_NS) == 0)
        rc = lgn_server_status(server);
    char cause[LGN_ERROR_TEXT_MAX];
    lgn_format(cause, sizeof cause, "%s", rc < 0 ? lgn_errmsg() : "a signal came");
    lgn_log(LGN_LOG_INFO, "stopping: %s", cause);
    tell_service_manager("STOPPING=1");

    const int stopped = lgn_server_stop(server);
    if (rc < 0 && rc != -ESHUTDOWN)
        return lgn_fail(rc, "%s", cause);
    return stopped;
}

static int resolve(struct lgn_settings *settings, const struct lgn_cli_arguments *arguments,
                   struct lgn_server_config *config)
{
    int rc = lgn_settings_add_environment(settings);
    const struct lgn_given_setting *given;
    LGN_LIST_EACH (given, &arguments->settings.given)
        if (rc == 0)
            rc =
                lgn_settings_add(settings, given->name, given->value, given->source, given->origin);
    if (rc == 0)
        rc = lgn_settings_resolve(settings, config);
    return rc == -EINVAL ? LGN_CLI_USAGE : rc;
}

/* Through the log, so that a stalled reader of standard error cannot keep the process alive. */
static int report_failure(void)
{
    char escaped[4 * LGN_ERROR_TEXT_MAX], line[sizeof escaped + 32];
    if (lgn_logging_is_json()) { /* Whatever collects a JSON log expects nothing else in it. */
        lgn_log(LGN_LOG_ERROR, "%s", lgn_errmsg());
    } else {
        lgn_format(line, sizeof line, "longeron serve: %s",
                   lgn_escape(lgn_span_of(lgn_errmsg()), escaped, sizeof escaped));
        lgn_log_write_line(line, true);
    }
    return LGN_CLI_FAILED;
}

static int run(const struct lgn_cli_arguments *arguments)
{
    const bool only_print = lgn_cli_option(arguments, "print-config");
    const bool as_json = lgn_cli_option(arguments, "json");
    if (as_json && !only_print)
        return lgn_fail(LGN_CLI_USAGE, "--json goes with --print-config");

    int rc = lgn_log_writer_start(lgn_log_dropped);
    if (rc < 0)
        return rc;
    struct lgn_settings settings = {.is_aeronmd = arguments->settings.is_aeronmd};
    struct lgn_server_config config;
    rc = resolve(&settings, arguments, &config);
    if (rc == 0 && (only_print || config.print_config))
        rc = as_json ? print_config_json(&settings, &config) : print_config(&settings, &config);
    if (rc == 0 && !only_print)
        rc = serve(&config);
    if (rc < 0 && rc != LGN_CLI_USAGE)
        rc = report_failure();
    lgn_log_writer_stop();
    lgn_settings_free(&settings);
    return rc;
}

const struct lgn_cli_command lgn_serve_command = {
    .name = "serve",
    .operands = "[-Dname=value]... [FILE.properties]...",
    .summary = "Run the media driver and the archive.",
    .details = "It needs no settings. Each one is a flag, a property and an environment variable: "
               "--term-length, aeron.term.buffer.length and AERON_TERM_BUFFER_LENGTH. Flags and -D "
               "beat the environment, which beats files. On SIGTERM or Ctrl-C it records what has "
               "been published, syncs and exits.",
    .example = "longeron serve --archive-dir /var/lib/longeron --sync always",
    .options =
        {
            {"config", "FILE", "Read settings from a .properties file. Later files win."},
            {"print-config", NULL, "Show each setting's value and where it came from, and exit."},
            {"json", NULL, "Show them as one JSON value."},
        },
    .takes_settings = true,
    .run = run,
};
