#include <stdlib.h>

#include "cli/client/connection.h"
#include "cli/io/gap_report.h"
#include "cli/io/signals.h"
#include "cli/io/terminal.h"

static const char *state_of(const struct lgn_listed_recording *recording)
{
    if (recording->interrupted)
        return "interrupted";
    return recording->info.stop_position < 0 ? "active" : "stopped";
}

/* A gap shows beside the recording that it lies in or follows, or else the one that it precedes. */
static int64_t owner_of(const struct lgn_gap *gap)
{
    return gap->recording_id >= 0 ? gap->recording_id : gap->next_recording_id;
}

static int by_owner(const void *left, const void *right)
{
    const struct lgn_gap *a = *(void *const *)left, *b = *(void *const *)right;
    if (owner_of(a) != owner_of(b))
        return owner_of(a) < owner_of(b) ? -1 : 1;
    return (a->from_position > b->from_position) - (a->from_position < b->from_position);
}

static json_t *gap_json(const void *gap)
{
    return lgn_cli_json_gap(gap);
}

static struct lgn_words gaps_text(const struct lgn_list *gaps)
{
    size_t known = 0;
    const struct lgn_gap *gap = NULL;
    LGN_LIST_EACH (gap, gaps)
        known += gap->is_known != 0;
    struct lgn_words words = {"-"};
    if (known > 0 && known < gaps->count)
        lgn_format(words.text, sizeof words.text, "%zu known, %zu possible", known,
                   gaps->count - known);
    else if (gaps->count > 0)
        lgn_format(words.text, sizeof words.text, "%zu %s", gaps->count,
                   known > 0 ? "known" : "possible");
    return words;
}

static json_t *to_json(const struct lgn_listed_recording *recording, const struct lgn_list *gaps)
{
    const struct lgn_recording_info *info = &recording->info;
    return json_pack("{sI ss sI so sI so so si si so so so si si si si so}", "id",
                     LGN_JSON_INT(info->recording_id), "state", state_of(recording),
                     "start_position", LGN_JSON_INT(info->start_position), "stop_position",
                     lgn_cli_json_position(info->stop_position), "recorded_position",
                     LGN_JSON_INT(recording->end), "start_time",
                     lgn_cli_json_time(info->start_epoch_ms), "stop_time",
                     lgn_cli_json_time(info->stop_epoch_ms), "session_id", info->session_id,
                     "stream_id", info->stream_id, "channel", lgn_cli_json_text(info->channel),
                     "stripped_channel", lgn_cli_json_text(info->stripped_channel), "source",
                     lgn_cli_json_text(info->source), "initial_term_id", info->initial_term_id,
                     "term_length", info->term_length, "mtu", info->mtu, "segment_length",
                     info->segment_length, "gaps", lgn_cli_json_array(gaps, gap_json));
}

struct printer {
    bool is_json;
    struct lgn_cli_table table;
    int64_t count;
    struct lgn_list gaps; /* By owner, as recordings come by id. */
    size_t next_gap;
};

/* Returns a part of the printer's list. */
static struct lgn_list take_gaps(struct printer *printer, int64_t id)
{
    struct lgn_list own = {0};
    for (const struct lgn_gap *gap;
         (gap = lgn_list_at(&printer->gaps, printer->next_gap)) && owner_of(gap) <= id;
         printer->next_gap++)
        if (owner_of(gap) == id && own.count++ == 0)
            own.items = printer->gaps.items + printer->next_gap;
    return own;
}

static void add_row(struct lgn_cli_table *table, const struct lgn_listed_recording *recording,
                    const struct lgn_list *gaps)
{
    const struct lgn_recording_info *info = &recording->info;
    LGN_CLI_ROW(table, lgn_cli_integer(info->recording_id).text, state_of(recording),
                lgn_time_text(info->start_epoch_ms).text,
                lgn_cli_integer(info->start_position).text, lgn_cli_integer(recording->end).text,
                lgn_bytes_text(recording->end - info->start_position).text,
                lgn_cli_integer(info->stream_id).text, lgn_cli_integer(info->session_id).text,
                info->channel, gaps_text(gaps).text);
    lgn_cli_table_spill(table);
}

static int print(void *context, const struct lgn_listed_recording *recording)
{
    struct printer *printer = context;
    if (ferror(stdout))
        return -EPIPE;
    if (lgn_cli_is_interrupted())
        return lgn_cli_pause(0);
    const struct lgn_list gaps = take_gaps(printer, recording->info.recording_id);
    if (printer->is_json)
        return lgn_cli_print_json_item(to_json(recording, &gaps), &printer->count);
    add_row(&printer->table, recording, &gaps);
    printer->count++;
    return 0;
}

static int run(const struct lgn_cli_arguments *arguments)
{
    int32_t stream_id = 0;
    if (lgn_cli_stream_id(lgn_cli_option(arguments, "stream"), &stream_id) < 0)
        return LGN_CLI_USAGE;
    struct printer printer = {.is_json = lgn_cli_option(arguments, "json"),
                              .table = {.alignment = "rllrrrrrll"}};
    LGN_CLI_ROW(&printer.table, "ID", "STATE", "STARTED", "START", "END", "SIZE", "STREAM",
                "SESSION", "CHANNEL", "GAPS");
    struct lgn_cli_connection connection = {.arguments = arguments};
    struct lgn_catalog_view catalog;
    int rc = lgn_cli_open_catalog(&connection, &catalog);
    if (rc == 0)
        rc = lgn_catalog_view_gather_gaps(&catalog, LGN_GAP_OPTIONS(.stream_id = stream_id),
                                          &printer.gaps);
    if (printer.gaps.count > 0)
        qsort((void *)printer.gaps.items, printer.gaps.count, sizeof(void *), by_owner);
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
    if (rc == 0 && !printer.is_json && printer.gaps.count > 0)
        lgn_cli_hint("Gaps: %s. `longeron gaps` lists them.", gaps_text(&printer.gaps).text);
    lgn_list_free_all(&printer.gaps);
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
