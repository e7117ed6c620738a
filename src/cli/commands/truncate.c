#include "cli/client/deletion.h"

static int truncate_at(struct lgn_cli_link *link, const struct lgn_cli_recording *recording,
                       int64_t position)
{
    const int64_t id = recording->info.recording_id;
    int rc = lgn_cli_check_stopped(recording);
    if (rc == 0)
        rc = lgn_cli_check_position(recording, position);
    if (rc < 0)
        return rc;
    const struct lgn_cli_deletion deletion = {recording, position, recording->end, "the end"};
    rc = lgn_cli_deletion_confirm(link, &deletion);
    if (rc == 0)
        rc = lgn_archive_truncate(link->archive, id, position);
    return rc < 0 ? rc : lgn_cli_deletion_report(link, &deletion, rc);
}

static int run(const struct lgn_cli_arguments *arguments)
{
    int64_t id = 0, position = 0;
    if (lgn_cli_number("the recording id", arguments->operands[0], &id) < 0 ||
        lgn_cli_number("the position", arguments->operands[1], &position) < 0)
        return LGN_CLI_USAGE;
    return lgn_cli_with_recording(arguments, id, position, truncate_at);
}

const struct lgn_cli_command lgn_truncate_command = {
    .name = "truncate",
    .operands = "ID POSITION",
    .min_operands = 2,
    .max_operands = 2,
    .summary = "Delete the end of a recording, from a position on.",
    .details =
        "The recording must be stopped, and not being replayed. It says what it will delete, "
        "and on a terminal asks first. `longeron replay --format json` shows the position at "
        "which each message ends.",
    .example = "longeron truncate 3 65536",
    .options = {LGN_CLI_YES_OPTION, LGN_CLI_JSON_OPTION, LGN_CLI_ARCHIVE_OPTIONS},
    .run = run,
};
