#include "cli/commands/purge_preview.h"

static int purge_all(struct lgn_cli_link *link, const struct lgn_cli_recording *recording,
                     int64_t unused)
{
    (void)unused;
    const struct lgn_recording_info *info = &recording->info;
    const struct lgn_cli_deletion deletion = {recording, info->start_position, recording->end,
                                              "all"};
    int rc = lgn_cli_check_stopped(recording);
    if (rc == 0 && lgn_cli_option(link->arguments, "dry-run"))
        return lgn_cli_preview_deletion(link->arguments, &deletion);
    if (rc == 0)
        rc = lgn_cli_deletion_confirm(link, &deletion);
    if (rc == 0)
        rc = lgn_archive_purge(link->archive, info->recording_id);
    return rc < 0 ? rc : lgn_cli_deletion_report(link, &deletion, rc);
}

/* Only whole segments can go, so everything from `before` on is kept, and perhaps more. */
static int purge_start(struct lgn_cli_link *link, const struct lgn_cli_recording *recording,
                       int64_t before)
{
    const struct lgn_recording_info *info = &recording->info;
    const int64_t within = lgn_max(lgn_min(before, recording->end), info->start_position);
    const int64_t start = lgn_max(lgn_recording_segment_start(info, within), info->start_position);
    const struct lgn_cli_deletion deletion = {recording, info->start_position, start, "the start"};
    if (lgn_cli_option(link->arguments, "dry-run"))
        return lgn_cli_preview_deletion(link->arguments, &deletion);
    if (start == info->start_position)
        return lgn_cli_deletion_report(link, &deletion, 0);
    int rc = lgn_cli_deletion_confirm(link, &deletion);
    if (rc == 0)
        rc = lgn_archive_purge_segments(link->archive, info->recording_id, start);
    return rc < 0 ? rc : lgn_cli_deletion_report(link, &deletion, rc);
}

static int purge_older(struct lgn_cli_link *link, const struct lgn_cli_recording *recording,
                       int64_t epoch_ms)
{
    int64_t position;
    const int rc = lgn_archive_seek(link->archive, recording->info.recording_id, LGN_SEEK_SINCE,
                                    epoch_ms, &position);
    return rc < 0 ? rc : purge_start(link, recording, position);
}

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
    int64_t id = 0, before = 0;
    if (lgn_cli_number("the recording id", arguments->operands[0], &id) < 0 ||
        (is_time ? lgn_cli_moment : lgn_cli_number)("--before", text, &before) < 0)
        return LGN_CLI_USAGE;
    if (!text)
        return lgn_cli_with_recording(arguments, id, 0, purge_all);
    return lgn_cli_with_recording(arguments, id, before, is_time ? purge_older : purge_start);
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
