#include <longeron/server.h>

#include "cli/command.h"
#include "cli/io/report.h"
#include "cli/io/signals.h"
#include "cli/io/terminal.h"

static int on_progress(void *latest, const struct lgn_restore_progress *progress)
{
    *(struct lgn_restore_progress *)latest = *progress;
    char detail[96];
    lgn_format(detail, sizeof detail, "the indexes of %s of %s segments",
               lgn_cli_count(progress->segments).text,
               lgn_cli_count(progress->wanted_segments).text);
    lgn_cli_progress_bar("Restoring", progress->segments, progress->wanted_segments, detail);
    return lgn_cli_is_interrupted();
}

static int run(const struct lgn_cli_arguments *arguments)
{
    const char *url = arguments->operands[0], *dir = lgn_cli_archive_dir(arguments);
    struct lgn_restore_progress done = {0};
    const int rc =
        lgn_restore(url, dir, LGN_RESTORE_OPTIONS(.on_progress = on_progress, .context = &done));
    if (rc < 0)
        return rc == -EINVAL ? LGN_CLI_USAGE : rc;
    lgn_cli_clear_progress();
    if (lgn_cli_option(arguments, "json"))
        return lgn_cli_print_json(json_pack("{ss sI sI}", "time", lgn_time_text(done.epoch_ms).text,
                                            "recordings", LGN_JSON_INT(done.recordings), "segments",
                                            LGN_JSON_INT(done.segments)));
    lgn_cli_print("%s has %s recording%s, as of %s, in %s remote segment%s.", dir,
                  lgn_cli_count(done.recordings).text, lgn_cli_plural(done.recordings),
                  lgn_time_text(done.epoch_ms).text, lgn_cli_count(done.segments).text,
                  lgn_cli_plural(done.segments));
    lgn_cli_print("A server there reads from %s, and writes to it only after a start with "
                  "--tier-take-over. Give that once the old server is gone for good.",
                  url);
    return 0;
}

const struct lgn_cli_command lgn_restore_command = {
    .name = "restore",
    .operands = "URL",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Make an archive directory from a cold tier.",
    .details = "It fetches the catalog, times and gaps. The segments stay in the bucket, which it "
               "only reads. Start a server there with --tier-take-over to replace a lost one, or "
               "with --standby-of to follow a live one. Cut off, it can be run again.",
    .example = "longeron restore s3://ticks/london --archive-dir /var/lib/longeron",
    .options =
        {
            {"archive-dir", "DIR",
             "It must hold no archive. Default: $AERON_ARCHIVE_DIR, or aeron-archive."},
            LGN_CLI_JSON_OPTION,
        },
    .run = run,
};
