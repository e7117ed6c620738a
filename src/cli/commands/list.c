#include "cli/client/connection.h"
#include "cli/io/report.h"
#include "cli/io/signals.h"
#include "cli/io/terminal.h"

static const char *state_of(const struct lgn_listed_recording *recording)
{
    if (recording->interrupted)
        return "interrupted";
    return recording->info.stop_position < 0 ? "active" : "stopped";
}

static json_t *to_json(const struct lgn_listed_recording *recording)
{
    const struct lgn_recording_info *info = &recording->info;
    return json_pack(
        "{sI ss sI so sI so so si si so so so si si si si}", "id", LGN_JSON_INT(info->recording_id),
        "state", state_of(recording), "start_position", LGN_JSON_INT(info->start_position),
        "stop_position", lgn_cli_json_position(info->stop_position), "recorded_position",
        LGN_JSON_INT(recording->end), "start_time", lgn_cli_json_time(info->start_epoch_ms),
        "stop_time", lgn_cli_json_time(info->stop_epoch_ms), "session_id", info->session_id,
        "stream_id", info->stream_id, "channel", lgn_cli_json_text(info->channel),
        "stripped_channel", lgn_cli_json_text(info->stripped_channel), "source",
        lgn_cli_json_text(info->source), "initial_term_id", info->initial_term_id, "term_length",
        info->term_length, "mtu", info->mtu, "segment_length", info->segment_length);
}

struct printer {
    bool is_json;
    struct lgn_cli_table table;
    int64_t count;
};

static void add_row(struct lgn_cli_table *table, const struct lgn_listed_recording *recording)
{
    const struct lgn_recording_info *info = &recording->info;
    LGN_CLI_ROW(table, lgn_cli_integer(info->recording_id).text, state_of(recording),
                lgn_time_text(info->start_epoch_ms).text,
                lgn_cli_integer(info->start_position).text, lgn_cli_integer(recording->end).text,
                lgn_bytes_text(recording->end - info->start_position).text,
                lgn_cli_integer(info->stream_id).text, lgn_cli_integer(info->session_id).text,
                info->channel);
    lgn_cli_table_spill(table);
}

static int print(void *context, const struct lgn_listed_recording *recording)
{
    struct printer *printer = context;
    if (ferror(stdout))
        return -EPIPE;
    if (lgn_cli_is_interrupted())
        return lgn_cli_pause(0);
    if (printer->is_json)
        return lgn_cli_print_json_item(to_json(recording), &printer->count);
    add_row(&printer->table, recording);
    printer->count++;
    return 0;
}

static int run(const struct lgn_cli_arguments *arguments)
{
    int32_t stream_id = 0;
    if (lgn_cli_stream_id(lgn_cli_option(arguments, "stream"), &stream_id) < 0)
        return LGN_CLI_USAGE;
    struct printer printer = {.is_json = lgn_cli_option(arguments, "json"),
                              .table = {.alignment = "rllrrrrrl"}};
    LGN_CLI_ROW(&printer.table, "ID", "STATE", "STARTED", "START", "END", "SIZE", "STREAM",
                "SESSION", "CHANNEL");
    struct lgn_cli_connection connection = {.arguments = arguments};
    struct lgn_catalog_view catalog;
    int rc = lgn_cli_open_catalog(&connection, &catalog);
    if (rc == 0)
        rc = lgn_catalog_view_each(&catalog, stream_id, print, &printer);
    lgn_catalog_view_close(&catalog);
    /* A failure to write is told when standard output is flushed. */
    rc = lgn_cli_disconnect(&connection, ferror(stdout) ? 0 : rc);

    if (rc == 0 && printer.is_json)
        lgn_cli_print_json_end(printer.count);
    else if (rc == 0 && printer.count == 0)
        lgn_cli_hint("No recordings. `longeron record` and `longeron pub --record` make them.");
    const int printed = lgn_cli_table_print(&printer.table, NULL);
    return rc < 0 ? rc : printed;
}

const struct lgn_cli_command lgn_list_command = {
    .name = "list",
    .operands = "",
    .summary = "List the recordings.",
    .details =
        "A recording is active, stopped, or interrupted: a crash left it open, and the next "
        "server will stop it at the end shown. START and END are stream positions, in bytes.",
    .example = "longeron list --archive-dir aeron-archive --json",
    .options =
        {
            {"stream", "N", "Only those of this stream."},
            LGN_CLI_JSON_OPTION,
            LGN_CLI_ARCHIVE_DIR_OPTION,
            LGN_CLI_ARCHIVE_OPTIONS,
        },
    .run = run,
};
