#include "cli/client/catalog.h"
#include "cli/io/report.h"
#include "cli/io/terminal.h"

static const char *state_of(const struct lgn_cli_recording *recording)
{
    if (recording->interrupted)
        return "interrupted";
    return recording->info.stop_position < 0 ? "active" : "stopped";
}

static json_t *to_json(const void *item)
{
    const struct lgn_cli_recording *recording = item;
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

static int print_table(const struct lgn_list *recordings)
{
    if (recordings->count == 0)
        lgn_cli_hint("No recordings. `longeron record` and `longeron pub --record` make them.");
    struct lgn_cli_table table = {.alignment = "rllrrrrrl"};
    LGN_CLI_ROW(&table, "ID", "STATE", "STARTED", "START", "END", "SIZE", "STREAM", "SESSION",
                "CHANNEL");
    const struct lgn_cli_recording *recording;
    LGN_LIST_EACH (recording, recordings) {
        const struct lgn_recording_info *info = &recording->info;
        LGN_CLI_ROW(&table, lgn_cli_integer(info->recording_id).text, state_of(recording),
                    lgn_cli_time(info->start_epoch_ms).text,
                    lgn_cli_integer(info->start_position).text,
                    lgn_cli_integer(recording->end).text,
                    lgn_cli_bytes(recording->end - info->start_position).text,
                    lgn_cli_integer(info->stream_id).text, lgn_cli_integer(info->session_id).text,
                    info->channel);
    }
    return lgn_cli_table_print(&table, NULL);
}

static int run(const struct lgn_cli_arguments *arguments)
{
    int32_t stream_id = 0;
    if (lgn_cli_stream_id(lgn_cli_option(arguments, "stream"), &stream_id) < 0)
        return LGN_CLI_USAGE;
    struct lgn_cli_link link = {.arguments = arguments};
    struct lgn_cli_catalog catalog;
    struct lgn_list recordings = {0};
    int rc = lgn_cli_catalog_open(&catalog, &link);
    if (rc == 0)
        rc = lgn_cli_catalog_list(&catalog, stream_id, &recordings);
    lgn_cli_catalog_close(&catalog);
    rc = lgn_cli_disconnect(&link, rc);

    if (rc == 0 && lgn_cli_option(arguments, "json"))
        rc = lgn_cli_print_json(lgn_cli_json_array(&recordings, to_json));
    else if (rc == 0)
        rc = print_table(&recordings);
    lgn_cli_recordings_free(&recordings);
    return rc;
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
