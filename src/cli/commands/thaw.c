#include <inttypes.h>

#include <longeron/server.h>

#include "cli/command.h"
#include "cli/io/report.h"
#include "cli/io/signals.h"
#include "cli/io/terminal.h"
#include "store/objects/objects.h"

struct thawing {
    struct lgn_thaw_progress done;
    char tier[LGN_OBJECT_URL_MAX];
};

static int on_progress(void *context, const struct lgn_thaw_progress *progress)
{
    struct thawing *thawing = context;
    thawing->done = *progress;
    lgn_format(thawing->tier, sizeof thawing->tier, "%s", progress->tier);
    char detail[96];
    lgn_format(detail, sizeof detail, "%s of %s segments",
               lgn_cli_count(progress->thawed_segments).text,
               lgn_cli_count(progress->wanted_segments).text);
    lgn_cli_progress_bar("Thawing", progress->thawed_segments + progress->failed_segments,
                         progress->wanted_segments, detail);
    return lgn_cli_is_interrupted();
}

static void on_failure(void *context, int64_t id, int64_t position, const char *text)
{
    (void)context;
    lgn_cli_say("The segment at %" PRId64 " of recording %" PRId64 " stays as it is: %s", position,
                id, text);
}

static int print_json(const struct thawing *thawing)
{
    const struct lgn_thaw_progress *done = &thawing->done;
    return lgn_cli_print_json(json_pack(
        "{sI sI sb so}", "thawed_segments", LGN_JSON_INT(done->thawed_segments), "failed_segments",
        LGN_JSON_INT(done->failed_segments), "all_plain", (int)done->is_all_plain, "tier",
        *thawing->tier ? lgn_cli_json_text(thawing->tier) : json_null()));
}

static void print_text(const char *dir, const struct thawing *thawing)
{
    const struct lgn_thaw_progress *done = &thawing->done;
    lgn_cli_print("Thawed %s segment%s.", lgn_cli_count(done->thawed_segments).text,
                  lgn_cli_plural(done->thawed_segments));
    if (!done->is_all_plain) {
        lgn_cli_print("%s still has compressed segments, so stock Aeron cannot open it.%s", dir,
                      *thawing->tier ? " It keeps its tier, so a server will compress these again."
                                     : "");
        return;
    }
    lgn_cli_print("All of %s is plain and local, and stock Aeron can open it.", dir);
    if (*thawing->tier)
        lgn_cli_print("It no longer has a tier. The objects in %s are left as they are: delete "
                      "them once no standby or restored copy reads them.",
                      thawing->tier);
}

static int run(const struct lgn_cli_arguments *arguments)
{
    const char *dir = lgn_cli_archive_dir(arguments);
    struct thawing thawing = {0};
    int64_t id = 0;
    if (lgn_cli_number("the recording id", arguments->operands[0], &id) < 0)
        return LGN_CLI_USAGE;
    int rc = lgn_thaw(dir, LGN_THAW_OPTIONS(.flags = arguments->operands[0] ? LGN_THAW_ONE : 0,
                                            .recording_id = id, .on_progress = on_progress,
                                            .on_failure = on_failure, .context = &thawing));
    if (rc < 0 && rc != -ENODATA)
        return rc;
    lgn_cli_clear_progress();
    rc = 0;
    if (lgn_cli_option(arguments, "json"))
        rc = print_json(&thawing);
    else
        print_text(dir, &thawing);
    const int64_t failed = thawing.done.failed_segments;
    if (rc < 0 || failed == 0)
        return rc;
    return lgn_fail(-ENODATA,
                    "%s segment%s could not be thawed; run it again once the tier can be reached, "
                    "and restore or purge what is damaged",
                    lgn_cli_count(failed).text, lgn_cli_plural(failed));
}

const struct lgn_cli_command lgn_thaw_command = {
    .name = "thaw",
    .operands = "[ID]",
    .max_operands = 1,
    .summary = "Make compressed and remote segments plain and local again.",
    .details = "It does every recording, or one, after checking that there is room. The server "
               "must be stopped. Cut off, it can be run again. Once all is plain, the archive has "
               "no tier, and stock Aeron can open it. Nothing in the bucket is deleted.",
    .example = "longeron thaw --archive-dir /var/lib/longeron",
    .options =
        {
            {"archive-dir", "DIR", "Default: $AERON_ARCHIVE_DIR, or aeron-archive."},
            LGN_CLI_JSON_OPTION,
        },
    .run = run,
};
