/* purge and truncate: saying what will go, asking, and saying what went. */
#include <inttypes.h>
#include <stdlib.h>

#include "archive/config_check.h"
#include "archive/retention/plan.h"
#include "cli/client/connection.h"
#include "cli/io/report.h"
#include "cli/io/terminal.h"
#include "reader/deletion.h"

static struct lgn_words held_until(const struct lgn_retention_item *recording)
{
    return recording->held_ms == LGN_HOLD_FOR_EVER
               ? (struct lgn_words){"further notice"}
               : lgn_time_text(lgn_epoch_ns() / LGN_MS + recording->held_ms);
}

static json_t *to_json(const void *item)
{
    const struct lgn_retention_item *recording = item;
    const struct lgn_words until = held_until(recording);
    return json_pack("{sI si sI sI sb ss? sb ss?}", "id", LGN_JSON_INT(recording->entry.id),
                     "stream_id", recording->entry.stream_id, "from_position",
                     LGN_JSON_INT(recording->entry.start_position), "to_position",
                     LGN_JSON_INT(recording->new_start), "whole", recording->whole, "rule",
                     recording->reason, "waits_for_standby", recording->waits, "held_until",
                     recording->held_ms > 0 ? until.text : NULL);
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
        if (size == 0 && !recording->whole)
            continue;
        LGN_CLI_ROW(&table, lgn_cli_integer(entry->id).text, lgn_cli_integer(entry->stream_id).text,
                    recording->whole ? "all" : "start", lgn_cli_integer(entry->start_position).text,
                    lgn_cli_integer(recording->new_start).text, lgn_bytes_text(size).text,
                    recording->reason ? recording->reason : "-");
    }
    const int rc = lgn_cli_table_print(&table, NULL);
    LGN_LIST_EACH (recording, planned)
        if (recording->waits)
            lgn_cli_say("Recording %" PRId64 " is kept from position %" PRId64
                        " on, because the standby lacks it from %" PRId64
                        ". Younger data may wait behind it.",
                        recording->entry.id, recording->new_start, recording->replicated);
    LGN_LIST_EACH (recording, planned)
        if (recording->held_ms > 0)
            lgn_cli_say("Recording %" PRId64 " is kept from position %" PRId64
                        " on by the minimum hold, until %s.",
                        recording->entry.id, recording->new_start, held_until(recording).text);
    lgn_cli_say("This would delete %s. Nothing has been deleted.", lgn_bytes_text(total).text);
    return rc;
}

static int print(const struct lgn_cli_arguments *arguments, struct lgn_retention_item *planned,
                 size_t count)
{
    struct lgn_list going = {0};
    int rc = 0;
    for (size_t i = 0; i < count && rc == 0; i++)
        if (planned[i].whole || planned[i].waits || planned[i].held_ms > 0 ||
            planned[i].new_start > planned[i].entry.start_position)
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

struct request {
    int64_t recording_id;
    enum lgn_deleted_part part;
    int64_t position, epoch_ms; /* A time, unless it is 0, stands for the position. */
};

static int confirm(struct lgn_cli_connection *connection,
                   const struct lgn_planned_deletion *deletion)
{
    static const char *const parts[] = {
        [LGN_DELETE_ALL] = "all", [LGN_DELETE_START] = "the start", [LGN_DELETE_END] = "the end"};
    const struct lgn_recording_info *info = &deletion->recording->info;
    lgn_cli_say("This deletes %s of recording %" PRId64 " (stream %d on %s): %s, from position "
                "%" PRId64 " to %" PRId64 ".",
                parts[deletion->part], info->recording_id, info->stream_id, info->channel,
                lgn_bytes_text(deletion->to - deletion->from).text, deletion->from, deletion->to);
    if (deletion->from > 0 && deletion->from == info->start_position &&
        deletion->to == info->stop_position)
        lgn_cli_say("Any detached segments that are still in the archive's directory go too.");
    if (lgn_cli_option(connection->arguments, "yes"))
        return 0;
    const int rc = lgn_cli_confirm("It cannot be undone. Go on?");
    /* The question can stand for long, and the answer covers only what was shown. */
    return rc < 0 ? rc : lgn_deletion_check(deletion, connection->archive);
}

static int report(const struct lgn_cli_connection *connection,
                  const struct lgn_planned_deletion *deletion, int files)
{
    if (lgn_cli_option(connection->arguments, "json"))
        return lgn_cli_print_json(
            json_pack("{sI sI sI si}", "id", LGN_JSON_INT(deletion->recording->info.recording_id),
                      "from_position", LGN_JSON_INT(deletion->from), "to_position",
                      LGN_JSON_INT(deletion->to), "files_deleted", files));
    lgn_cli_say("Deleted %s, and %d whole segment file%s.",
                lgn_bytes_text(deletion->to - deletion->from).text, files, lgn_cli_plural(files));
    return 0;
}

static int carry_out(struct lgn_cli_connection *connection,
                     const struct lgn_planned_deletion *deletion)
{
    if (deletion->part == LGN_DELETE_START && deletion->from == deletion->to)
        return report(connection, deletion, 0);
    int rc = confirm(connection, deletion);
    if (rc == 0)
        rc = lgn_deletion_apply(deletion, connection->archive);
    return rc < 0 ? rc : report(connection, deletion, rc);
}

/* Connects, and with --dry-run shows the plan. Otherwise it asks, deletes and reports. */
static int delete_part(const struct lgn_cli_arguments *arguments, struct request wanted)
{
    struct lgn_cli_connection connection = {.arguments = arguments};
    struct lgn_listed_recording *recording = NULL;
    struct lgn_planned_deletion deletion;
    int rc = lgn_cli_connect_archive(&connection);
    if (rc == 0)
        rc = lgn_catalog_view_find(&(struct lgn_catalog_view){.archive = connection.archive},
                                   wanted.recording_id, &recording);
    if (rc == 0 && wanted.epoch_ms)
        rc = lgn_archive_seek(connection.archive, wanted.recording_id, LGN_SEEK_SINCE,
                              wanted.epoch_ms, &wanted.position);
    if (rc == 0)
        rc = lgn_deletion_plan(&deletion, recording, wanted.part, wanted.position);
    if (rc == 0)
        rc = lgn_cli_option(arguments, "dry-run") ? preview_deletion(arguments, &deletion)
                                                  : carry_out(&connection, &deletion);
    free(recording);
    return lgn_cli_disconnect(&connection, rc);
}

static struct lgn_archive_config rule_options(const struct lgn_cli_arguments *arguments)
{
    return (struct lgn_archive_config){
        .dir = lgn_cli_option(arguments, "archive-dir"),
        .retain_bytes = lgn_cli_option(arguments, "retain-bytes"),
        .retain_age = lgn_cli_option(arguments, "retain-age"),
        .min_free = lgn_cli_option(arguments, "min-free"),
        .retain_streams = lgn_cli_option(arguments, "retain-streams"),
        .hold = lgn_cli_option(arguments, "hold"),
        .standby_extra_bytes = lgn_cli_option(arguments, "standby-extra-bytes"),
        .standby_extra_age = lgn_cli_option(arguments, "standby-extra-age"),
    };
}

static int preview_rules(const struct lgn_cli_arguments *arguments)
{
    struct lgn_archive_config config = rule_options(arguments), usual;
    lgn_archive_config_init(&usual);
    config.dir = lgn_cli_archive_dir(arguments);
    config.low_space_threshold = usual.low_space_threshold;
    if (!config.standby_extra_bytes)
        config.standby_extra_bytes = usual.standby_extra_bytes;
    if (!config.standby_extra_age)
        config.standby_extra_age = usual.standby_extra_age;
    struct lgn_retention_rules rules;
    if (lgn_cli_option(arguments, "before") || lgn_cli_option(arguments, "archive"))
        return lgn_fail(LGN_CLI_USAGE, "--before and --archive go with an ID, not with rules");
    int64_t hold_ms = 0;
    if (lgn_retention_rules_parse(&rules, &config) < 0 ||
        lgn_archive_config_hold(&config, &hold_ms) < 0)
        return LGN_CLI_USAGE;
    if (!lgn_retention_rules_are_set(&rules))
        return lgn_fail(LGN_CLI_USAGE, "give an ID, or a rule to try: --retain-bytes, "
                                       "--retain-age, --min-free or --retain-streams");

    struct lgn_membership membership;
    struct lgn_retention_plan plan = {0};
    int rc = lgn_retention_plan_directory(&plan, &rules, &config, &membership);
    if (rc == 0 && membership.part == LGN_PART_STANDBY)
        lgn_cli_say("This is a standby, which deletes only what its primary does. Its own rules "
                    "apply once it is promoted.");
    if (rc == 0)
        rc = print(arguments, plan.items, plan.count);
    lgn_retention_plan_free(&plan);
    return rc;
}

static int run_purge(const struct lgn_cli_arguments *arguments)
{
    if (!arguments->operands[0] && lgn_cli_option(arguments, "dry-run"))
        return preview_rules(arguments);
    const struct lgn_archive_config rules = rule_options(arguments);
    if (rules.dir || rules.retain_bytes || rules.retain_age || rules.min_free ||
        rules.retain_streams || rules.hold || rules.standby_extra_bytes || rules.standby_extra_age)
        return lgn_fail(LGN_CLI_USAGE, "rules and --archive-dir go with --dry-run and no ID; to "
                                       "apply rules, give them to `longeron serve`");
    if (!arguments->operands[0])
        return lgn_fail(LGN_CLI_USAGE, "give ID, as in: %s", arguments->command->example);

    const char *text = lgn_cli_option(arguments, "before");
    const bool is_time = text && text[strspn(text, "0123456789")];
    struct request wanted = {.part = text ? LGN_DELETE_START : LGN_DELETE_ALL};
    if (lgn_cli_number("the recording id", arguments->operands[0], &wanted.recording_id) < 0 ||
        (is_time ? lgn_cli_moment("--before", text, &wanted.epoch_ms)
                 : lgn_cli_number("--before", text, &wanted.position)) < 0)
        return LGN_CLI_USAGE;
    return delete_part(arguments, wanted);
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
            {"hold", "AGE", "Likewise. The hold that the archive has counts in any case."},
            {"standby-extra-bytes", "SIZE", "Likewise, for an archive that has a standby."},
            {"standby-extra-age", "AGE", "Likewise."},
            {"archive-dir", "DIR",
             "The files to try them on. Default: $AERON_ARCHIVE_DIR, or aeron-archive."},
            {"yes", NULL, "Do not ask."},
            LGN_CLI_JSON_OPTION,
            LGN_CLI_ARCHIVE_OPTIONS,
        },
    .run = run_purge,
};

static int run_truncate(const struct lgn_cli_arguments *arguments)
{
    struct request wanted = {.part = LGN_DELETE_END};
    if (lgn_cli_number("the recording id", arguments->operands[0], &wanted.recording_id) < 0 ||
        lgn_cli_number("the position", arguments->operands[1], &wanted.position) < 0)
        return LGN_CLI_USAGE;
    return delete_part(arguments, wanted);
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
    .options = {{"yes", NULL, "Do not ask."}, LGN_CLI_JSON_OPTION, LGN_CLI_ARCHIVE_OPTIONS},
    .run = run_truncate,
};
