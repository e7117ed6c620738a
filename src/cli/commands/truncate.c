#include "cli/client/deletion.h"

static int run(const struct lgn_cli_arguments *arguments)
{
    struct lgn_cli_deletion wanted = {.part = LGN_DELETE_END};
    if (lgn_cli_number("the recording id", arguments->operands[0], &wanted.recording_id) < 0 ||
        lgn_cli_number("the position", arguments->operands[1], &wanted.position) < 0)
        return LGN_CLI_USAGE;
    return lgn_cli_delete(arguments, wanted, NULL);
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
