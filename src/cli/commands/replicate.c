#include <inttypes.h>

#include "base/text.h"
#include "cli/client/connection.h"
#include "cli/io/report.h"
#include "cli/io/signals.h"
#include "cli/io/terminal.h"
#include "reader/replicator.h"

#define RETRY_NS (250 * LGN_MS)

struct job {
    struct lgn_cli_connection connection; /* To the archive that keeps the copy. */
    struct lgn_archive *source;
    char source_channel[LGN_URI_MAX + 1];
    struct lgn_cli_login source_login;
    struct lgn_replicator replicator;
};

static int connect_both(struct job *job)
{
    struct lgn_cli_connection *connection = &job->connection;
    int rc = lgn_cli_connect_archive(connection);
    if (rc < 0)
        return rc;
    struct lgn_archive_options options = lgn_cli_session_options(connection, &job->source_login);
    options.control_channel = job->source_channel;
    options.control_stream_id = job->replicator.source_stream_id;
    rc = lgn_cli_open_session(connection, &options, &job->source);
    if (rc == -EACCES && !*job->source_login.text)
        lgn_set_errmsg("the archive wants credentials; give --source-login-file");
    if (rc < 0)
        return lgn_fail(rc, "at the source: %s", lgn_errmsg());
    lgn_replicator_attach(&job->replicator, job->source, connection->archive);
    return 0;
}

static int disconnect_both(struct job *job, int result)
{
    char cause[LGN_ERROR_TEXT_MAX];
    lgn_format(cause, sizeof cause, "%s", lgn_errmsg());
    lgn_archive_close(job->source);
    job->source = NULL;
    return lgn_cli_disconnect(&job->connection, lgn_fail(result, "%s", cause));
}

static void say_start(const struct lgn_replicator *replicator, int64_t position)
{
    if (replicator->follows)
        lgn_cli_say("Copying recording %" PRId64 " from position %" PRId64 ".", replicator->id,
                    position);
}

static void show_progress(const struct lgn_replicator *replicator,
                          const struct lgn_listed_recording *original)
{
    const int64_t start = original->info.start_position, done = replicator->copy_end - start;
    if (replicator->follows)
        lgn_cli_progress("Following: recording %" PRId64 " is at position %" PRId64,
                         replicator->copy_id, replicator->copy_end);
    else
        lgn_cli_progress_bar("Copying", done, original->end - start, lgn_bytes_text(done).text);
}

static int update(struct job *job)
{
    const int rc = job->source ? 0 : connect_both(job);
    return rc < 0 ? rc : lgn_replicator_update(&job->replicator);
}

static bool is_final(const struct job *job, int rc)
{
    /* Before there is a session, -ENOENT means only that the driver has not started yet. */
    return (lgn_replicator_is_final(rc) && (rc != -ENOENT || job->source)) || rc == -ENOTTY ||
           rc == LGN_CLI_USAGE;
}

/* A stopped recording may be extended, so it is watched for ever. */
static int follow(struct job *job)
{
    char said[LGN_ERROR_TEXT_MAX] = "";
    do {
        const int rc = update(job);
        if (is_final(job, rc))
            return rc;
        if (rc == 0)
            said[0] = '\0';
        if (rc == 0 || rc == LGN_CLI_INTERRUPTED)
            continue;
        if (strcmp(said, lgn_errmsg()) != 0)
            lgn_cli_say("Trying again: %s", lgn_errmsg());
        lgn_format(said, sizeof said, "%s", lgn_errmsg());
        disconnect_both(job, rc);
    } while (lgn_cli_pause(RETRY_NS) == 0);
    return 0;
}

static int report(const struct lgn_cli_arguments *arguments,
                  const struct lgn_replicator *replicator)
{
    if (lgn_cli_option(arguments, "json"))
        return lgn_cli_print_json(json_pack("{sI so so}", "source_id", LGN_JSON_INT(replicator->id),
                                            "id", lgn_cli_json_position(replicator->copy_id),
                                            "recorded_position",
                                            lgn_cli_json_position(replicator->copy_end)));
    if (replicator->copy_id >= 0)
        lgn_cli_print("Recording %" PRId64 " is a copy of the source's recording %" PRId64
                      ", up to position %" PRId64 ".",
                      replicator->copy_id, replicator->id, replicator->copy_end);
    return 0;
}

static int run(const struct lgn_cli_arguments *arguments)
{
    struct job job = {.connection.arguments = arguments,
                      .replicator = {.follows = lgn_cli_option(arguments, "follow"),
                                     .source_channel = job.source_channel,
                                     .is_cancelled = lgn_cli_interruption(),
                                     .on_start = say_start,
                                     .on_progress = show_progress,
                                     .copy_id = -1,
                                     .copy_end = -1}};
    struct lgn_replicator *replicator = &job.replicator;
    const char *source = lgn_cli_option(arguments, "source");
    if (!source)
        return lgn_fail(LGN_CLI_USAGE, "give --source HOST:PORT, the archive to copy from");
    if (lgn_cli_number("the recording id", arguments->operands[0], &replicator->id) < 0 ||
        lgn_cli_control_channel("--source", source, job.source_channel) < 0 ||
        lgn_cli_stream_id(lgn_cli_option(arguments, "source-control-stream"),
                          &replicator->source_stream_id) < 0)
        return LGN_CLI_USAGE;
    int rc = lgn_cli_login_read(&job.source_login, lgn_cli_option(arguments, "source-login-file"),
                                "LONGERON_SOURCE_LOGIN");
    if (rc == 0)
        rc = lgn_cli_read_login(&job.connection);
    if (rc == 0) {
        replicator->source_credentials = lgn_cli_login_credentials(&job.source_login);
        rc = replicator->follows ? follow(&job) : update(&job);
    }
    rc = disconnect_both(&job, rc);
    return rc < 0 ? rc : report(arguments, replicator);
}

const struct lgn_cli_command lgn_replicate_command = {
    .name = "replicate",
    .operands = "ID --source HOST:PORT",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Copy a recording from another archive.",
    .details = "The copy goes to the archive here, or to --archive, with the same positions. If "
               "that has a copy already, the copy is checked against the source, and only what is "
               "new is added. An active recording is copied "
               "as far as it has got.",
    .example = "longeron replicate 0 --source primary:8010 --follow",
    .options =
        {
            {"source", "HOST:PORT", "The archive that has recording ID, or its control channel."},
            {"follow", NULL,
             "Keep the copy up to date until Ctrl-C, and resume after either archive restarts."},
            {"source-login-file", "FILE",
             "Holds user:secret for the source. Default: $LONGERON_SOURCE_LOGIN does."},
            {"source-control-stream", "N", "The source's control stream id. Default: 10."},
            LGN_CLI_JSON_OPTION,
            LGN_CLI_ARCHIVE_OPTIONS,
        },
    .run = run,
};
