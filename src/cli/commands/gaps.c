#include "cli/client/connection.h"
#include "cli/io/gap_report.h"
#include "cli/io/terminal.h"

static const char *number_or_dash(int64_t number, struct lgn_words *room)
{
    *room = lgn_cli_integer(number);
    return number < 0 ? "-" : room->text;
}

static void add_row(struct lgn_cli_table *table, const struct lgn_gap *gap)
{
    struct lgn_words room[4];
    const bool has_session = lgn_gap_names_session(gap);
    LGN_CLI_ROW(table, gap->is_known ? "known" : "possible", lgn_gap_cause_name(gap->cause),
                lgn_time_text(gap->since_epoch_ms).text, lgn_time_text(gap->until_epoch_ms).text,
                lgn_gap_is_of_any_stream(gap) ? "any" : lgn_cli_integer(gap->stream_id).text,
                has_session ? lgn_cli_integer(gap->session_id).text : "-",
                number_or_dash(gap->from_position, &room[0]),
                number_or_dash(gap->to_position, &room[1]),
                number_or_dash(gap->recording_id, &room[2]),
                number_or_dash(gap->next_recording_id, &room[3]), gap->channel);
    lgn_cli_table_spill(table);
}

static int print_table(const struct lgn_list *gaps)
{
    struct lgn_cli_table table = {.alignment = "llllrrrrrrl"};
    LGN_CLI_ROW(&table, "LOSS", "CAUSE", "SINCE", "UNTIL", "STREAM", "SESSION", "FROM", "TO",
                "RECORDING", "NEXT", "CHANNEL");
    const struct lgn_gap *gap = NULL;
    LGN_LIST_EACH (gap, gaps)
        add_row(&table, gap);
    if (gaps->count == 0)
        lgn_cli_hint("No gaps.");
    return lgn_cli_table_print(&table, NULL);
}

static int print_json(const struct lgn_list *gaps)
{
    int64_t count = 0;
    const struct lgn_gap *gap = NULL;
    LGN_LIST_EACH (gap, gaps) {
        const int rc = lgn_cli_print_json_item(lgn_cli_json_gap(gap), &count);
        if (rc < 0)
            return rc;
    }
    lgn_cli_print_json_end(count);
    return 0;
}

static int fail_incomplete(const struct lgn_list *gaps)
{
    size_t known = 0;
    const struct lgn_gap *gap = NULL;
    LGN_LIST_EACH (gap, gaps)
        known += gap->is_known != 0;
    return lgn_fail(-ENODATA, "the range %s complete: it has %zu known and %zu possible gaps",
                    known > 0 ? "is not" : "may not be", known, gaps->count - known);
}

static int count_recording(void *count, const struct lgn_listed_recording *recording)
{
    (void)recording;
    ++*(int64_t *)count;
    return 0;
}

struct wanted {
    int32_t stream_id;
    int64_t count;
};

static void count_standing(void *context, const struct lgn_standing_info *info)
{
    struct wanted *wanted = context;
    wanted->count += info->stream_id == wanted->stream_id;
}

/* A mistyped stream must not pass for a complete one. */
static int check_stream(struct lgn_catalog_view *catalog, int32_t stream_id)
{
    struct wanted wanted = {stream_id, 0};
    if (catalog->archive)
        (void)lgn_archive_list_standing(catalog->archive, count_standing, &wanted);
    const int rc = wanted.count > 0
                       ? 0
                       : lgn_catalog_view_each(catalog, stream_id, count_recording, &wanted.count);
    if (rc < 0 || wanted.count > 0)
        return (int)lgn_min(rc, 0);
    return lgn_fail(-ENOENT, "stream %d has no recording; `longeron list` shows the streams",
                    stream_id);
}

static int run(const struct lgn_cli_arguments *arguments)
{
    int32_t stream_id = 0;
    struct lgn_gap_options options = {.size = sizeof options};
    if (lgn_cli_stream_id(lgn_cli_option(arguments, "stream"), &stream_id) < 0 ||
        lgn_cli_time_range(arguments, &options.since_epoch_ms, &options.until_epoch_ms) < 0)
        return LGN_CLI_USAGE;
    options.stream_id = stream_id;
    struct lgn_cli_connection connection = {.arguments = arguments};
    struct lgn_catalog_view catalog;
    struct lgn_list gaps = {0};
    int rc = lgn_cli_open_catalog(&connection, &catalog);
    if (rc == 0)
        rc = lgn_catalog_view_gather_gaps(&catalog, &options, &gaps);
    if (rc == 0 && stream_id != 0 && gaps.count == 0)
        rc = check_stream(&catalog, stream_id);
    lgn_catalog_view_close(&catalog);
    rc = lgn_cli_disconnect(&connection, rc);
    if (rc == 0)
        rc = lgn_cli_option(arguments, "json") ? print_json(&gaps) : print_table(&gaps);
    if (rc == 0 && gaps.count > 0)
        rc = fail_incomplete(&gaps);
    lgn_list_free_all(&gaps);
    return rc;
}

const struct lgn_cli_command lgn_gaps_command = {
    .name = "gaps",
    .operands = "",
    .summary = "List what the recordings lack, or may lack.",
    .details = "It exits with 0 only if the range is complete. FROM and TO are stream positions. A "
               "gap lies in or after RECORDING, and its session goes on in NEXT. A dash stands for "
               "what is not known.",
    .example = "longeron gaps --stream 1001 --since 09:00",
    .options =
        {
            {"stream", "N", "Only those of this stream."},
            {"since", "TIME", "Only those that reach to then or later."},
            {"until", "TIME",
             "Only those that began by then. A bare time of day is on the day of --since."},
            LGN_CLI_JSON_OPTION,
            LGN_CLI_ARCHIVE_DIR_OPTION,
            LGN_CLI_ARCHIVE_OPTIONS,
        },
    .run = run,
};
