#include "cli/commands/purge_preview.h"

static int run(const struct lgn_cli_arguments *arguments)
{
    if (!arguments->operands[0] && lgn_cli_option(arguments, "dry-run"))
        return lgn_cli_preview_rules(arguments);
    if (lgn_cli_has_rule_options(arguments))
        return lgn_fail(LGN_CLI_USAGE, "rules and --archive-dir go with --dry-run and no ID; to "
                                       "apply rules, give them to `longeron serve`");
    if (!arguments->operands[0])
        return lgn_fail(LGN_CLI_USAGE, "give ID, as in: %s", arguments->command->example);

    const char *text = lgn_cli_option(arguments, "before");
    const bool is_time = text && text[strspn(text, "0123456789")];
    struct lgn_cli_deletion wanted = {.part = text ? LGN_DELETE_START : LGN_DELETE_ALL};
    if (lgn_cli_number("the recording id", arguments->operands[0], &wanted.recording_id) < 0 ||
        (is_time ? lgn_cli_moment("--before", text, &wanted.epoch_ms)
                 : lgn_cli_number("--before", text, &wanted.position)) < 0)
        return LGN_CLI_USAGE;
    return lgn_cli_delete(arguments, wanted,
                          lgn_cli_option(arguments, "dry-run") ? lgn_cli_preview_deletion : NULL);
}

const struct lgn_cli_command lgn_purge_command = {
    .name = "purge",
    .operands = "[ID]",
    .max_operands = 1,
    .summary = "Delete a recording, or its oldest segments.",
    .details = "To go whole, a recording must be stopped, and not being replayed. It says what it "
               "will delete, and on a terminal asks first. With --dry-run and no ID, it shows what "
               "retention rules would delete.",
    .example = "longeron purge 3 --before '7 days ago'",
    .options =
        {
            {"before", "POSITION|TIME",
             "Delete only the whole segments below this position, or that arrived before this "
             "time. The recording may be active."},
            {"dry-run", NULL, "Show what would be deleted, and delete nothing."},
            LGN_CLI_RULE_OPTIONS,
            LGN_CLI_YES_OPTION,
            LGN_CLI_JSON_OPTION,
            LGN_CLI_ARCHIVE_OPTIONS,
        },
    .run = run,
};
