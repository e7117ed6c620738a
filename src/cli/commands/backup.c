#include <inttypes.h>

#include "base/text.h"
#include "cli/client/connection.h"
#include "cli/io/report.h"
#include "cli/io/signals.h"
#include "cli/io/terminal.h"

static int on_progress(void *latest, const struct lgn_backup_progress *progress)
{
    *(struct lgn_backup_progress *)latest = *progress;
    lgn_cli_progress_bar("Copying", progress->copied_bytes, progress->wanted_bytes,
                         lgn_bytes_text(progress->copied_bytes).text);
    return lgn_cli_is_interrupted();
}

static int print_json(const struct lgn_backup_progress *done)
{
    return lgn_cli_print_json(json_pack(
        "{ss sI sI sI sI sI sI}", "time", lgn_time_text(done->epoch_ms).text, "recordings",
        LGN_JSON_INT(done->recordings), "copied_bytes", LGN_JSON_INT(done->copied_bytes),
        "missed_bytes", LGN_JSON_INT(done->missed_bytes), "set_aside_bytes",
        LGN_JSON_INT(done->set_aside_bytes), "deleted_recordings",
        LGN_JSON_INT(done->deleted_recordings), "changed_recordings",
        LGN_JSON_INT(done->changed_recordings)));
}

static const char *plural(int64_t count)
{
    return count == 1 ? "" : "s";
}

static void print_text(const char *dir, const struct lgn_backup_progress *done)
{
    lgn_cli_print("%s has %" PRId64 " recording%s, as of %s. Copied %s.", dir, done->recordings,
                  plural(done->recordings), lgn_time_text(done->epoch_ms).text,
                  lgn_bytes_text(done->copied_bytes).text);
    if (done->deleted_recordings > 0)
        lgn_cli_print("Deleted %" PRId64 " recording%s that the archive has dropped.",
                      done->deleted_recordings, plural(done->deleted_recordings));
    if (done->set_aside_bytes > 0)
        lgn_cli_print("Set aside %s that the archive has cut off or replaced.",
                      lgn_bytes_text(done->set_aside_bytes).text);
    if (done->changed_recordings > 0)
        lgn_cli_print("The archive deleted parts of %" PRId64
                      " recording%s before they were copied.",
                      done->changed_recordings, plural(done->changed_recordings));
}

static int run(const struct lgn_cli_arguments *arguments)
{
    const char *dir = arguments->operands[0], *source = lgn_cli_option(arguments, "archive-dir");
    if (source && lgn_cli_option(arguments, "archive"))
        return lgn_fail(LGN_CLI_USAGE, "give --archive or --archive-dir, not both");
    struct lgn_cli_connection connection = {.arguments = arguments, .only_reads = true};
    struct lgn_backup_progress done = {0};
    int rc = source ? 0 : lgn_cli_connect_archive(&connection);
    if (rc == 0)
        rc = lgn_backup(
            dir,
            LGN_BACKUP_OPTIONS(.archive = connection.archive, .archive_dir = source,
                               .flags = lgn_cli_option(arguments, "prune") ? LGN_BACKUP_PRUNE : 0,
                               .on_progress = on_progress, .context = &done));
    if ((rc = lgn_cli_disconnect(&connection, rc)) < 0)
        return rc;
    if (lgn_cli_option(arguments, "json"))
        rc = print_json(&done);
    else
        print_text(dir, &done);
    if (rc < 0 || done.missed_bytes == 0)
        return rc;
    return lgn_fail(-ENODATA,
                    "the backup has new gaps of %s, which the archive had deleted or lost to "
                    "damage; see `longeron gaps --archive-dir %s`",
                    lgn_bytes_text(done.missed_bytes).text, dir);
}

const struct lgn_cli_command lgn_backup_command = {
    .name = "backup",
    .operands = "DIR",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Copy a whole archive to a directory, as of one moment.",
    .details =
        "Recording goes on meanwhile. Run again, it copies only what has changed. DIR is an "
        "ordinary archive directory, with the same ids, times and gaps: to restore it, start "
        "a server on it or on a copy of it. It keeps what the archive has dropped, unless "
        "you give --prune.",
    .example = "longeron backup /mnt/backup/ticks --archive primary:8010",
    .options =
        {
            {"prune", NULL, "Delete from DIR what the archive has dropped."},
            LGN_CLI_ARCHIVE_DIR_OPTION,
            LGN_CLI_JSON_OPTION,
            LGN_CLI_ARCHIVE_OPTIONS,
        },
    .run = run,
};
