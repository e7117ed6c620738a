#include "cli/client/connection.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "archive_client/addresses.h"
#include "base/error.h"
#include "base/file.h"
#include "base/login.h"
#include "base/text.h"
#include "cli/io/signals.h"
#include "cli/io/terminal.h"
#include "client/internal.h"
#include "driver/net/address.h"
#include "shm/counter_types.h"

static int make_directory(char path[PATH_MAX], const char *parent)
{
    int rc = lgn_path_join(path, parent, "longeron-scratch-XXXXXX");
    if (rc == 0 && !mkdtemp(path))
        rc = lgn_fail(lgn_errno(), "cannot make a scratch directory in %s: %s", parent,
                      strerror(errno));
    if (rc < 0)
        path[0] = '\0';
    return rc;
}

int lgn_cli_scratch_start(struct lgn_cli_scratch_server *scratch, bool with_archive)
{
    const char *temporary = scratch->disk ? scratch->disk : getenv("TMPDIR");
    int rc = make_directory(scratch->dir, "/dev/shm");
    if (rc == 0 && with_archive)
        rc = make_directory(scratch->archive_dir, temporary && *temporary ? temporary : "/tmp");
    if (rc < 0)
        return rc;

    char dir[PATH_MAX + 16], archive_dir[PATH_MAX + 16];
    lgn_format(dir, sizeof dir, "dir=%s", scratch->dir);
    lgn_format(archive_dir, sizeof archive_dir, "archive-dir=%s", scratch->archive_dir);
    /* The quick timer lets a command end soon after its last message is delivered. */
    const char *const *settings = LGN_SETTINGS(
        dir, archive_dir, with_archive ? "only=" : "only=driver", "log-level=error",
        "control-enabled=false", "timer-interval=10ms", "counters-buffer-length=128k",
        "low-space-threshold=16m", scratch->syncs_always ? "sync=always" : "sync=interval");
    return lgn_server_start(&scratch->server, LGN_SERVER_OPTIONS(.settings = settings));
}

void lgn_cli_scratch_stop(struct lgn_cli_scratch_server *scratch)
{
    lgn_server_stop(scratch->server);
    if (*scratch->dir)
        lgn_remove_tree(scratch->dir);
    if (*scratch->archive_dir)
        lgn_remove_tree(scratch->archive_dir);
    *scratch = (struct lgn_cli_scratch_server){0};
}

int lgn_cli_login_read(struct lgn_cli_login *login, const char *path, const char *variable)
{
    *login = (struct lgn_cli_login){{0}};
    if (path)
        return lgn_login_file_read(path, login->text, sizeof login->text);
    if (!lgn_span_copy(lgn_span_of(getenv(variable)), login->text, sizeof login->text))
        return lgn_fail(-EINVAL, "%s is too long; it should hold user:secret", variable);
    return 0;
}

/* Asks for the user's secret on the terminal. */
static int ask_for_secret(struct lgn_cli_login *login, const char *user)
{
    if (!lgn_format(login->text, LGN_USER_NAME_MAX + 2, "%s:", user))
        return lgn_fail(-EINVAL, "a user's name has at most %d bytes", LGN_USER_NAME_MAX);
    const size_t used = strlen(login->text);
    return lgn_cli_ask_secret("Secret: ", login->text + used, sizeof login->text - used);
}

struct lgn_bytes lgn_cli_login_credentials(const struct lgn_cli_login *login)
{
    const struct lgn_span line = lgn_login_line(login->text);
    return (struct lgn_bytes){line.bytes, line.length};
}

static struct lgn_bytes answer_of(const struct lgn_cli_login *login)
{
    const char *line = login->text + strcspn(login->text, "\r\n");
    line += strspn(line, "\r\n");
    return (struct lgn_bytes){line, strcspn(line, "\r\n")};
}

static int read_timeout(struct lgn_cli_connection *connection)
{
    connection->timeout_ns = LGN_CLI_TIMEOUT_NS;
    if (lgn_cli_duration(connection->arguments, "timeout", "1ms", NULL, &connection->timeout_ns) <
        0)
        return LGN_CLI_USAGE;
    connection->timeout_ns = lgn_min(connection->timeout_ns, INT64_MAX / 4);
    return 0;
}

struct lgn_client_options lgn_cli_client_options(const struct lgn_cli_connection *connection)
{
    /* The client also judges the driver's heartbeat by its timeout, and that beats once a second.
     */
    return *LGN_CLIENT_OPTIONS(.dir = connection->embedded.server
                                          ? connection->embedded.dir
                                          : lgn_cli_option(connection->arguments, "dir"),
                               .name = connection->name,
                               .timeout_ns = lgn_max(connection->timeout_ns, 2 * LGN_SECOND));
}

static int attach(struct lgn_cli_connection *connection)
{
    const struct lgn_client_options options = lgn_cli_client_options(connection);
    return lgn_connect(&connection->client, &options);
}

int lgn_cli_connect(struct lgn_cli_connection *connection)
{
    const struct lgn_cli_arguments *arguments = connection->arguments;
    lgn_format(connection->name, sizeof connection->name, "longeron %s", arguments->command->name);
    int rc = read_timeout(connection);
    if (rc == 0)
        rc = attach(connection);
    const bool may_embed = lgn_cli_option(arguments, "archive") ||
                           lgn_cli_option(arguments, "archive-dir") ||
                           lgn_cli_option(arguments, "embed");
    if (!may_embed || (rc != -ENOENT && rc != -ECONNREFUSED))
        return rc;
    rc = lgn_cli_scratch_start(&connection->embedded, false);
    return rc < 0 ? rc : attach(connection);
}

int lgn_cli_control_channel(const char *flag, const char *text, char channel[LGN_URI_MAX + 1])
{
    struct lgn_host_port name;
    struct lgn_uri uri;
    const bool is_channel = strncmp(text, "aeron:", 6) == 0;
    if (is_channel ? lgn_uri_parse(&uri, lgn_span_of(text)) < 0
                   : lgn_host_port_parse(&name, text) < 0)
        return lgn_fail(LGN_CLI_USAGE, "%s: %s", flag, lgn_errmsg());
    lgn_format(channel, LGN_URI_MAX + 1, "%s%s", is_channel ? "" : "aeron:udp?endpoint=", text);
    return 0;
}

int lgn_cli_count_archives(const struct lgn_cli_arguments *arguments)
{
    const char *text = lgn_cli_option(arguments, "archive");
    struct lgn_addresses addresses;
    char channel[LGN_URI_MAX + 1];
    if (text && !strchr(text, ','))
        return lgn_cli_control_channel("--archive", text, channel) < 0 ? LGN_CLI_USAGE : 1;
    if (lgn_addresses_parse(&addresses, text) < 0)
        return lgn_fail(LGN_CLI_USAGE, "--archive: %s", lgn_errmsg());
    return (int)addresses.count;
}

/* A challenge comes only while a session connects, and those that do so at once share a login. */
static struct lgn_bytes challenge_answer;

static struct lgn_bytes answer_challenge(void *context, struct lgn_bytes challenge)
{
    (void)context;
    (void)challenge;
    return challenge_answer;
}

struct lgn_archive_options lgn_cli_session_options(const struct lgn_cli_connection *connection,
                                                   const struct lgn_cli_login *login)
{
    challenge_answer = answer_of(login);
    return *LGN_ARCHIVE_OPTIONS(.name = connection->name, .timeout_ns = connection->timeout_ns,
                                .credentials = lgn_cli_login_credentials(login),
                                .on_challenge = challenge_answer.length ? answer_challenge : NULL);
}

int lgn_cli_open_session(struct lgn_cli_connection *connection,
                         const struct lgn_archive_options *options, struct lgn_archive **archive)
{
    struct lgn_request *request = NULL;
    const int rc = lgn_archive_connect_async(connection->client, options, archive, &request);
    return lgn_request_finish_unless(lgn_cli_interruption(), rc, &request);
}

int lgn_cli_read_login(struct lgn_cli_connection *connection)
{
    const char *user = lgn_cli_option(connection->arguments, "user");
    const char *path = lgn_cli_option(connection->arguments, "login-file");
    if (user && path)
        return lgn_fail(LGN_CLI_USAGE, "give --user or --login-file, not both");
    if (*connection->login.text)
        return 0;
    return user ? ask_for_secret(&connection->login, user)
                : lgn_cli_login_read(&connection->login, path, "LONGERON_LOGIN");
}

/* An archive shows in its driver's counters, so its absence need not cost the whole timeout. */
static int await_local_archive(const struct lgn_cli_connection *connection)
{
    const struct lgn_counters *counters = &lgn_client_cnc(connection->client)->counters;
    const int64_t deadline_ns =
        lgn_monotonic_ns() + lgn_min(connection->timeout_ns, 2 * LGN_SECOND);
    int rc = 0;
    while (rc == 0 &&
           lgn_counters_next(counters, LGN_TYPE_ARCHIVE_CONTROL_SESSIONS, 0) == LGN_NO_COUNTER) {
        if (lgn_monotonic_ns() > deadline_ns)
            return lgn_fail(-ECONNREFUSED,
                            "no archive uses the driver in %s; start one with `longeron serve "
                            "--only archive`, or give --archive HOST:PORT",
                            lgn_client_dir(connection->client));
        rc = lgn_cli_pause(10 * LGN_MS);
    }
    return rc;
}

int lgn_cli_prepare_archive(struct lgn_cli_connection *connection,
                            struct lgn_archive_options *options)
{
    const struct lgn_cli_arguments *arguments = connection->arguments;
    const char *remote = lgn_cli_option(arguments, "archive");
    int32_t stream_id = 0;
    int rc = (int)lgn_min(lgn_cli_count_archives(arguments), 0);
    if (rc == 0)
        rc = lgn_cli_stream_id(lgn_cli_option(arguments, "control-stream"), &stream_id);
    if (rc == 0)
        rc = lgn_cli_read_login(connection);
    if (rc == 0 && !connection->client)
        rc = lgn_cli_connect(connection);
    if (rc == 0 && !remote)
        rc = await_local_archive(connection);

    *options = lgn_cli_session_options(connection, &connection->login);
    options->control_channel = remote;
    options->flags = (connection->only_reads ? LGN_ARCHIVE_ALLOW_STANDBY : 0U) |
                     (lgn_cli_option(arguments, "replicated") ? LGN_ARCHIVE_REPLICATED_ONLY : 0U);
    options->control_stream_id = stream_id;
    options->response_channel = lgn_cli_option(arguments, "response-channel");
    return rc;
}

/* What a standby has may be old. */
static int say_if_standby(const struct lgn_cli_connection *connection)
{
    struct lgn_archive_role role = {.size = sizeof role};
    const int rc = lgn_archive_role(connection->archive, &role);
    if (rc == 0 && role.kind == LGN_ARCHIVE_STANDBY)
        lgn_cli_say("No primary answers, so this is from the standby at %s.",
                    lgn_archive_channel(connection->archive));
    return rc == -ENOTSUP ? 0 : rc;
}

int lgn_cli_connect_archive(struct lgn_cli_connection *connection)
{
    struct lgn_archive_options options;
    int rc = lgn_cli_prepare_archive(connection, &options);
    if (rc < 0)
        return rc;
    rc = lgn_cli_open_session(connection, &options, &connection->archive);
    if (rc == -EACCES && !*connection->login.text)
        return lgn_fail(rc, "the archive wants credentials; give --user or --login-file");
    if (rc == 0 && connection->only_reads && lgn_cli_count_archives(connection->arguments) > 1)
        return say_if_standby(connection);
    return rc;
}

int lgn_cli_open_catalog(struct lgn_cli_connection *connection, struct lgn_catalog_view *catalog)
{
    *catalog = (struct lgn_catalog_view){0};
    const char *dir = lgn_cli_option(connection->arguments, "archive-dir");
    if (dir && lgn_cli_option(connection->arguments, "archive"))
        return lgn_fail(LGN_CLI_USAGE, "give --archive or --archive-dir, not both");
    if (dir && lgn_cli_option(connection->arguments, "replicated"))
        return lgn_fail(LGN_CLI_USAGE,
                        "only a server says what is replicated; leave out --archive-dir");
    if (dir)
        return lgn_catalog_view_open(catalog, dir);
    connection->only_reads = true;
    const int rc = lgn_cli_connect_archive(connection);
    catalog->archive = connection->archive;
    return rc;
}

int lgn_cli_disconnect(struct lgn_cli_connection *connection, int result)
{
    char cause[LGN_ERROR_TEXT_MAX];
    lgn_format(cause, sizeof cause, "%s", lgn_errmsg());
    lgn_archive_close(connection->archive);
    lgn_disconnect(connection->client);
    lgn_cli_scratch_stop(&connection->embedded);
    connection->archive = NULL;
    connection->client = NULL;
    return lgn_fail(result, "%s", cause);
}

int lgn_cli_check(struct lgn_cli_connection *connection)
{
    if (lgn_cli_is_interrupted())
        return LGN_CLI_INTERRUPTED;
    int rc = connection->client ? lgn_client_status(connection->client) : 0;
    if (rc == 0 && connection->archive)
        rc = lgn_archive_poll(connection->archive);
    return rc < 0 ? rc : 0;
}

int lgn_cli_check_reach(const struct lgn_cli_connection *connection, const struct lgn_uri *channel)
{
    if (connection->embedded.server && (channel->media == LGN_MEDIA_IPC || channel->spy))
        return lgn_fail(-ENOENT, "no media driver is running here, and IPC and spies reach only "
                                 "its clients; use a UDP channel, or start `longeron serve`");
    return 0;
}

int lgn_cli_watch_options(const struct lgn_cli_arguments *arguments, struct lgn_watch *watch,
                          const char *duration_option, int64_t *duration_ns)
{
    *watch = (struct lgn_watch){.dir = lgn_cli_option(arguments, "dir"),
                                .driver_timeout_ns = LGN_CLI_TIMEOUT_NS};
    if (lgn_cli_duration(arguments, duration_option, "50ms", "1h", duration_ns) < 0)
        return LGN_CLI_USAGE;
    const char *archive_dir = lgn_cli_option(arguments, "archive-dir");
    if (!archive_dir)
        return 0;
    const int64_t free_bytes =
        lgn_store_check_writable(archive_dir) < 0 ? -EINVAL : lgn_free_space(archive_dir);
    return free_bytes < 0 ? (int)free_bytes : lgn_path_absolute(watch->archive_dir, archive_dir);
}
