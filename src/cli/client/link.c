#include "cli/client/link.h"

#include <unistd.h>

#include "archive_client/session/wait.h"
#include "base/text.h"
#include "cli/io/signals.h"
#include "client/internal.h"
#include "driver/net/address.h"
#include "shm/counter_types.h"

static int read_timeout(struct lgn_cli_link *link)
{
    link->timeout_ns = LGN_CLI_TIMEOUT_NS;
    if (lgn_cli_duration(link->arguments, "timeout", "1ms", NULL, &link->timeout_ns) < 0)
        return LGN_CLI_USAGE;
    link->timeout_ns = lgn_min(link->timeout_ns, INT64_MAX / 4);
    return 0;
}

struct lgn_client_options lgn_cli_client_options(const struct lgn_cli_link *link)
{
    /* The client also judges the driver's heartbeat by its timeout, and that beats once a second.
     */
    return *LGN_CLIENT_OPTIONS(.dir = link->embedded.server
                                          ? link->embedded.dir
                                          : lgn_cli_option(link->arguments, "dir"),
                               .name = link->name,
                               .timeout_ns = lgn_max(link->timeout_ns, 2 * LGN_SECOND));
}

static int attach(struct lgn_cli_link *link)
{
    const struct lgn_client_options options = lgn_cli_client_options(link);
    return lgn_connect(&link->client, &options);
}

int lgn_cli_connect(struct lgn_cli_link *link)
{
    const struct lgn_cli_arguments *arguments = link->arguments;
    lgn_format(link->name, sizeof link->name, "longeron %s", arguments->command->name);
    int rc = read_timeout(link);
    if (rc == 0)
        rc = attach(link);
    const bool may_embed = lgn_cli_option(arguments, "archive") ||
                           lgn_cli_option(arguments, "archive-dir") ||
                           lgn_cli_option(arguments, "embed");
    if (!may_embed || (rc != -ENOENT && rc != -ECONNREFUSED))
        return rc;
    rc = lgn_cli_scratch_start(&link->embedded, false);
    return rc < 0 ? rc : attach(link);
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

/* A challenge comes only while a session connects, and sessions connect one at a time. */
static struct lgn_bytes challenge_answer;

static struct lgn_bytes answer_challenge(void *context, struct lgn_bytes challenge)
{
    (void)context;
    (void)challenge;
    return challenge_answer;
}

struct lgn_archive_options lgn_cli_session_options(const struct lgn_cli_link *link,
                                                   const struct lgn_cli_login *login)
{
    challenge_answer = lgn_cli_login_answer(login);
    return *LGN_ARCHIVE_OPTIONS(.name = link->name, .timeout_ns = link->timeout_ns,
                                .credentials = lgn_cli_login_credentials(login),
                                .on_challenge = challenge_answer.length ? answer_challenge : NULL);
}

int lgn_cli_open_session(struct lgn_cli_link *link, const struct lgn_archive_options *options,
                         struct lgn_archive **archive)
{
    struct lgn_request *request = NULL;
    const int rc = lgn_archive_connect_async(link->client, options, archive, &request);
    return lgn_request_finish_unless(lgn_cli_interruption(), rc, &request);
}

int lgn_cli_read_login(struct lgn_cli_link *link)
{
    const char *user = lgn_cli_option(link->arguments, "user");
    const char *path = lgn_cli_option(link->arguments, "login-file");
    if (user && path)
        return lgn_fail(LGN_CLI_USAGE, "give --user or --login-file, not both");
    if (*link->login.text)
        return 0;
    return user ? lgn_cli_login_ask(&link->login, user)
                : lgn_cli_login_read(&link->login, path, "LONGERON_LOGIN");
}

/* An archive shows in its driver's counters, so its absence need not cost the whole timeout. */
static int await_local_archive(const struct lgn_cli_link *link)
{
    const struct lgn_counters *counters = &lgn_client_cnc(link->client)->counters;
    const int64_t deadline_ns = lgn_monotonic_ns() + lgn_min(link->timeout_ns, 2 * LGN_SECOND);
    int rc = 0;
    while (rc == 0 &&
           lgn_counters_next(counters, LGN_TYPE_ARCHIVE_CONTROL_SESSIONS, 0) == LGN_NO_COUNTER) {
        if (lgn_monotonic_ns() > deadline_ns)
            return lgn_fail(-ECONNREFUSED,
                            "no archive uses the driver in %s; start one with `longeron serve "
                            "--only archive`, or give --archive HOST:PORT",
                            lgn_client_dir(link->client));
        rc = lgn_cli_pause(10 * LGN_MS);
    }
    return rc;
}

int lgn_cli_prepare_archive(struct lgn_cli_link *link, struct lgn_archive_options *options)
{
    const struct lgn_cli_arguments *arguments = link->arguments;
    const char *remote = lgn_cli_option(arguments, "archive");
    int32_t stream_id = 0;
    int rc = remote ? lgn_cli_control_channel("--archive", remote, link->control_channel) : 0;
    if (rc == 0)
        rc = lgn_cli_stream_id(lgn_cli_option(arguments, "control-stream"), &stream_id);
    if (rc == 0)
        rc = lgn_cli_read_login(link);
    if (rc == 0 && !link->client)
        rc = lgn_cli_connect(link);
    if (rc == 0 && !remote)
        rc = await_local_archive(link);

    *options = lgn_cli_session_options(link, &link->login);
    options->control_channel = remote ? link->control_channel : NULL;
    options->control_stream_id = stream_id;
    options->response_channel = lgn_cli_option(arguments, "response-channel");
    return rc;
}

int lgn_cli_connect_archive(struct lgn_cli_link *link)
{
    struct lgn_archive_options options;
    int rc = lgn_cli_prepare_archive(link, &options);
    if (rc < 0)
        return rc;
    rc = lgn_cli_open_session(link, &options, &link->archive);
    if (rc == -EACCES && !*link->login.text)
        return lgn_fail(rc, "the archive wants credentials; give --user or --login-file");
    return rc;
}

int lgn_cli_open_catalog(struct lgn_cli_link *link, struct lgn_catalog_view *catalog)
{
    *catalog = (struct lgn_catalog_view){0};
    const char *dir = lgn_cli_option(link->arguments, "archive-dir");
    if (dir && lgn_cli_option(link->arguments, "archive"))
        return lgn_fail(LGN_CLI_USAGE, "give --archive or --archive-dir, not both");
    if (dir)
        return lgn_catalog_view_open(catalog, dir);
    const int rc = lgn_cli_connect_archive(link);
    catalog->archive = link->archive;
    return rc;
}

int lgn_cli_disconnect(struct lgn_cli_link *link, int result)
{
    char cause[LGN_ERROR_TEXT_MAX];
    lgn_format(cause, sizeof cause, "%s", lgn_errmsg());
    lgn_archive_close(link->archive);
    lgn_disconnect(link->client);
    lgn_cli_scratch_stop(&link->embedded);
    link->archive = NULL;
    link->client = NULL;
    return lgn_fail(result, "%s", cause);
}

int lgn_cli_check(struct lgn_cli_link *link)
{
    if (lgn_cli_is_interrupted())
        return LGN_CLI_INTERRUPTED;
    int rc = link->client ? lgn_client_status(link->client) : 0;
    if (rc == 0 && link->archive)
        rc = lgn_archive_poll(link->archive);
    return rc < 0 ? rc : 0;
}

int lgn_cli_check_reach(const struct lgn_cli_link *link, const struct lgn_uri *channel)
{
    if (link->embedded.server && (channel->media == LGN_MEDIA_IPC || channel->spy))
        return lgn_fail(-ENOENT, "no media driver is running here, and IPC and spies reach only "
                                 "its clients; use a UDP channel, or start `longeron serve`");
    return 0;
}
