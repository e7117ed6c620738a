#include "monitor/snapshot.h"

#include "cli/client/connection.h"
#include "cli/io/report.h"
#include "cli/io/terminal.h"
#include "monitor/watch.h"

static json_t *to_json(const void *item)
{
    const struct lgn_seen_error *error = item;
    return json_pack(
        "{ss sI so so so}", "origin", error->origin, "count", LGN_JSON_INT(error->count),
        "first_time", lgn_cli_json_time(error->first_epoch_ms), "last_time",
        lgn_cli_json_time(error->last_epoch_ms), "text", lgn_cli_json_text(error->text));
}

/* Stock's errors are stack traces. Each line is indented, so none can pass for a heading. */
static void print_error(const struct lgn_seen_error *error)
{
    if (error->count == 1)
        lgn_cli_print("%s  %s, once", lgn_time_text(error->last_epoch_ms).text, error->origin);
    else
        lgn_cli_print("%s  %s, %s times since %s", lgn_time_text(error->last_epoch_ms).text,
                      error->origin, lgn_cli_count(error->count).text,
                      lgn_time_text(error->first_epoch_ms).text);
    for (const char *line = error->text; *line; line += strspn(line, "\n\t")) {
        const size_t length = strcspn(line, "\n");
        lgn_cli_print("    %.*s", (int)length, line);
        line += length;
    }
}

static int print_errors(const struct lgn_cli_arguments *arguments, const struct lgn_list *errors)
{
    if (lgn_cli_option(arguments, "json"))
        return lgn_cli_print_json(lgn_cli_json_array(errors, to_json));
    const struct lgn_seen_error *error;
    LGN_LIST_EACH (error, errors)
        print_error(error);
    if (errors->count == 0)
        lgn_cli_hint("No errors to show.");
    return 0;
}

/* An archive keeps its errors in its own directory, and only counts them in the driver's. */
static int add_archive_errors(struct lgn_snapshot *snapshot)
{
    char dir[PATH_MAX];
    if (lgn_seen_archive_dir(snapshot, dir))
        return lgn_errors_of_archive(&snapshot->errors, dir);
    const int64_t count = lgn_snapshot_total(snapshot, LGN_TYPE_ARCHIVE_ERRORS);
    if (count > 0)
        lgn_cli_say("The archive has logged %s error%s; give --archive-dir DIR to see its log.",
                    lgn_cli_count(count).text, lgn_cli_plural(count));
    return 0;
}

static int run(const struct lgn_cli_arguments *arguments)
{
    const char *archive_dir = lgn_cli_option(arguments, "archive-dir");
    if (archive_dir && lgn_cli_option(arguments, "dir"))
        return lgn_fail(LGN_CLI_USAGE,
                        "give --dir for the errors of a driver and its archive, or --archive-dir "
                        "for an archive's alone, not both");
    struct lgn_snapshot snapshot = {0};
    int rc = archive_dir ? lgn_errors_of_archive(&snapshot.errors, archive_dir)
                         : lgn_snapshot_take(&snapshot, lgn_cli_option(arguments, "dir"),
                                             LGN_CLI_TIMEOUT_NS);
    if (rc == 0 && !archive_dir)
        rc = add_archive_errors(&snapshot);
    if (rc == 0)
        rc = print_errors(arguments, &snapshot.errors);
    if (rc == 0 && !archive_dir && !snapshot.is_running)
        rc = -ECONNREFUSED;
    lgn_snapshot_free(&snapshot);
    return rc;
}

const struct lgn_cli_command lgn_errors_command = {
    .name = "errors",
    .operands = "",
    .summary = "Show the distinct errors that a driver and its archive have logged.",
    .details = "It only reads files, which may be stock Aeron's. For a driver that has stopped or "
               "died it shows them too, and exits with 1.",
    .example = "longeron errors --archive-dir aeron-archive",
    .options =
        {
            {"archive-dir", "DIR", "Show only this archive's errors, whether or not it runs."},
            LGN_CLI_JSON_OPTION,
            LGN_CLI_DIR_OPTION,
        },
    .run = run,
};
