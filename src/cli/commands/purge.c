#include "archive/retention/plan.h"
#include "cli/client/deletion.h"
#include "cli/io/report.h"
#include "cli/io/terminal.h"

static json_t *to_json(const void *item)
{
    const struct lgn_retention_item *recording = item;
    return json_pack("{sI si sI sI sb ss?}", "id", LGN_JSON_INT(recording->entry.id), "stream_id",
                     recording->entry.stream_id, "from_position",
                     LGN_JSON_INT(recording->entry.start_position), "to_position",
                     LGN_JSON_INT(recording->new_start), "whole", recording->whole, "rule",
                     recording->reason);
}

static int print_table(const struct lgn_list *planned)
{
    struct lgn_cli_table table = {.alignment = "rrlrrrl"};
    LGN_CLI_ROW(&table, "ID", "STREAM", "PART", "FROM", "TO", "SIZE", "RULE");
    int64_t total = 0;
    const struct lgn_retention_item *recording;
    LGN_LIST_EACH (recording, planned) {
        const struct lgn_catalog_entry *entry = &recording->entry;
        const int64_t size = recording->new_start - entry->start_position;
        total += size;
        LGN_CLI_ROW(&table, lgn_cli_integer(entry->id).text, lgn_cli_integer(entry->stream_id).text,
                    recording->whole ? "all" : "start", lgn_cli_integer(entry->start_position).text,
                    lgn_cli_integer(recording->new_start).text, lgn_cli_bytes(size).text,
                    recording->reason ? recording->reason : "-");
    }
    const int rc = lgn_cli_table_print(&table, NULL);
    lgn_cli_say("This would delete %s. Nothing has been deleted.", lgn_cli_bytes(total).text);
    return rc;
}

static int print(const struct lgn_cli_arguments *arguments, struct lgn_retention_item *planned,
                 size_t count)
{
    struct lgn_list going = {0};
    int rc = 0;
    for (size_t i = 0; i < count && rc == 0; i++)
        if (planned[i].whole || planned[i].new_start > planned[i].entry.start_position)
            rc = lgn_list_push(&going, &planned[i]);
    if (rc == 0)
        rc = lgn_cli_option(arguments, "json")
                 ? lgn_cli_print_json(lgn_cli_json_array(&going, to_json))
                 : print_table(&going);
    lgn_list_free(&going);
    return rc;
}

static int preview_deletion(const struct lgn_cli_arguments *arguments,
                            const struct lgn_planned_deletion *deletion)
{
    const struct lgn_recording_info *info = &deletion->recording->info;
    struct lgn_retention_item recording = {
        .entry = {.id = info->recording_id,
                  .stream_id = info->stream_id,
                  .start_position = deletion->from},
        .new_start = deletion->to,
        .whole = deletion->part == LGN_DELETE_ALL,
    };
    return print(arguments, &recording, 1);
}

static struct lgn_archive_config rule_options(const struct lgn_cli_arguments *arguments)
{
    return (struct lgn_archive_config){
        .dir = lgn_cli_option(arguments, "archive-dir"),
        .retain_bytes = lgn_cli_option(arguments, "retain-bytes"),
        .retain_age = lgn_cli_option(arguments, "retain-age"),
        .min_free = lgn_cli_option(arguments, "min-free"),
        .retain_streams = lgn_cli_option(arguments, "retain-streams"),
    };
}

static bool has_rule_options(const struct lgn_cli_arguments *arguments)
{
    const struct lgn_archive_config given = rule_options(arguments);
    return given.dir || given.retain_bytes || given.retain_age || given.min_free ||
           given.retain_streams;
}

static int preview_rules(const struct lgn_cli_arguments *arguments)
{
    const struct lgn_archive_config config = rule_options(arguments);
    struct lgn_retention_rules rules;
    if (lgn_cli_option(arguments, "before") || lgn_cli_option(arguments, "archive"))
        return lgn_fail(LGN_CLI_USAGE, "--before and --archive go with an ID, not with rules");
    if (lgn_retention_rules_parse(&rules, &config) < 0)
        return LGN_CLI_USAGE;
    if (!lgn_retention_rules_are_set(&rules))
        return lgn_fail(LGN_CLI_USAGE, "give an ID, or a rule to try: --retain-bytes, "
                                       "--retain-age, --min-free or --retain-streams");

    const char *directory = lgn_cli_archive_dir(arguments);
    struct lgn_store *store = NULL;
    struct lgn_retention_plan plan = {0};
    int rc = lgn_store_open_read_only(&store, directory);
    if (rc == 0)
        rc = lgn_retention_plan_directory(&plan, &rules, store, directory);
    if (rc == 0)
        rc = print(arguments, plan.items, plan.count);
    lgn_retention_plan_free(&plan);
    lgn_store_close(store);
    return rc;
}

static int run(const struct lgn_cli_arguments *arguments)
{
    if (!arguments->operands[0] && lgn_cli_option(arguments, "dry-run"))
        return preview_rules(arguments);
    if (has_rule_options(arguments))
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
                          lgn_cli_option(arguments, "dry-run") ? preview_deletion : NULL);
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
            {"retain-bytes", "SIZE", "With --dry-run and no ID: try this rule of serve's."},
            {"retain-age", "AGE", "Likewise."},
            {"min-free", "SIZE", "Likewise."},
            {"retain-streams", "LIST", "Likewise."},
            {"archive-dir", "DIR",
             "The files to try them on. Default: $AERON_ARCHIVE_DIR, or aeron-archive."},
            LGN_CLI_YES_OPTION,
            LGN_CLI_JSON_OPTION,
            LGN_CLI_ARCHIVE_OPTIONS,
        },
    .run = run,
};
