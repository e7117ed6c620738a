#include <stdlib.h>

#include "cli/client/connection.h"
#include "cli/io/report.h"
#include "cli/io/signals.h"
#include "cli/io/terminal.h"
#include "client/internal.h"
#include "monitor/standing.h"
#include "wire/archive_channel.h"

#define POLL_NS (5 * LGN_MS)
#define PATIENCE_NS (2 * LGN_SECOND)

static int start(struct lgn_cli_connection *connection, const struct lgn_cli_stream *stream)
{
    const uint64_t flags = lgn_cli_option(connection->arguments, "remote") ? LGN_RECORD_REMOTE : 0;
    const struct lgn_record_options *options = LGN_RECORD_OPTIONS(.flags = flags);
    int64_t id = -1;
    int rc =
        lgn_archive_start_standing(connection->archive, stream->channel, stream->id, options, &id);
    const bool is_standing = rc != -ENOTSUP;
    if (!is_standing)
        rc = lgn_archive_start_recording(connection->archive, stream->channel, stream->id, options,
                                         &id);
    if (rc < 0 && (is_standing || rc != -EEXIST))
        return rc;
    if (!is_standing)
        lgn_cli_say("This archive has no standing recordings, so ask again after each restart.");
    if (lgn_cli_option(connection->arguments, "json"))
        return lgn_cli_print_json(json_pack("{so sb}", "subscription_id", lgn_cli_json_position(id),
                                            "standing", is_standing));
    lgn_cli_hint("Recording stream %d on %s. Each publisher gets a recording in `longeron list`.",
                 stream->id, stream->channel);
    return 0;
}

/* ---- Listing ---- */

struct printer {
    bool is_json;
    struct lgn_cli_table table;
    int64_t count;
    int failure;
};

static json_t *text_or_null(const char *text)
{
    return *text ? lgn_cli_json_text(text) : json_null();
}

static void print_standing(void *context, const struct lgn_standing_info *info)
{
    struct printer *printer = context;
    const char *state = lgn_standing_state_name(info->state);
    if (!printer->is_json)
        LGN_CLI_ROW(&printer->table, lgn_cli_integer(info->stream_id).text, state,
                    lgn_time_text(info->last_data_epoch_ms).text,
                    info->is_remote ? "remote" : "local",
                    *info->setting ? info->setting : "request", info->channel, info->problem);
    else if (printer->failure == 0)
        printer->failure = lgn_cli_print_json_item(
            json_pack("{so si sb ss so si so so}", "channel", lgn_cli_json_text(info->channel),
                      "stream_id", info->stream_id, "remote", info->is_remote, "state", state,
                      "last_data_time", lgn_cli_json_time(info->last_data_epoch_ms),
                      "active_recordings", info->recordings, "setting", text_or_null(info->setting),
                      "problem", text_or_null(info->problem)),
            &printer->count);
}

static int list(struct lgn_cli_connection *connection)
{
    struct printer printer = {.is_json = lgn_cli_option(connection->arguments, "json"),
                              .table = {.alignment = "rllllll"}};
    LGN_CLI_ROW(&printer.table, "STREAM", "STATE", "LAST DATA", "SOURCE", "MADE BY", "CHANNEL",
                "PROBLEM");
    const int count = lgn_archive_list_standing(connection->archive, print_standing, &printer);
    if (count >= 0 && printer.is_json)
        lgn_cli_print_json_end(printer.count);
    else if (count == 0)
        lgn_cli_hint("No standing recordings. `longeron record CHANNEL STREAM` makes one.");
    const int printed = lgn_cli_table_print(&printer.table, NULL);
    return count < 0 ? count : (int)lgn_min(printer.failure, printed);
}

/* ---- Stopping ---- */

/* Bytes that have been published, and are not yet recorded. */
struct backlog {
    int64_t behind;     /* In active recordings. */
    int64_t unrecorded; /* In streams whose recording has yet to begin, if it ever will. */
};

/* The latest recording of each published stream, in the snapshot's order. */
struct latest {
    const struct lgn_snapshot *published;
    struct reach {
        bool is_recorded, is_active;
        int64_t end;
    } * reaches;
};

static int note_if_published(void *context, const struct lgn_listed_recording *recording)
{
    const struct latest *latest = context;
    const struct lgn_seen_stream *stream;
    LGN_LIST_EACH (stream, &latest->published->streams)
        if (recording->info.session_id == stream->session_id &&
            recording->info.stream_id == stream->stream_id)
            latest->reaches[stream_index] =
                (struct reach){true, recording->info.stop_position < 0, recording->end};
    return 0;
}

static int measure_backlog(struct lgn_cli_connection *connection,
                           const struct lgn_snapshot *published, int32_t stream_id,
                           struct backlog *backlog)
{
    struct latest latest = {published, calloc(published->streams.count + 1, sizeof(struct reach))};
    if (!latest.reaches)
        return lgn_fail_no_memory();
    const int rc = lgn_catalog_view_each(&(struct lgn_catalog_view){.archive = connection->archive},
                                         stream_id, note_if_published, &latest);
    *backlog = (struct backlog){0};
    const struct lgn_seen_stream *stream;
    LGN_LIST_EACH (stream, &published->streams) {
        if (stream->stream_id != stream_id)
            continue;
        const int64_t position = lgn_max(stream->position, stream->tail_position);
        const struct reach *reach = &latest.reaches[stream_index];
        if (!reach->is_recorded)
            backlog->unrecorded += position;
        else if (reach->is_active)
            backlog->behind += lgn_max(position - reach->end, 0);
    }
    free(latest.reaches);
    return rc;
}

/* An archive stops where it has got to, so it is first given time to take what this driver holds.
 * A stream that it is not recording never advances, and is soon given up. */
static int let_recorder_catch_up(struct lgn_cli_connection *connection, int32_t stream_id,
                                 struct backlog *backlog)
{
    struct lgn_snapshot published;
    int rc =
        lgn_snapshot_take(&published, lgn_client_dir(connection->client), connection->timeout_ns);
    for (int64_t before = -1, moved_ns = 0; rc == 0; rc = lgn_cli_pause(POLL_NS)) {
        rc = measure_backlog(connection, &published, stream_id, backlog);
        const int64_t left = backlog->behind + backlog->unrecorded, now_ns = lgn_monotonic_ns();
        if (left != before)
            moved_ns = now_ns;
        before = left;
        if (rc < 0 || left == 0 ||
            now_ns - moved_ns > (backlog->behind ? connection->timeout_ns : PATIENCE_NS))
            break;
    }
    lgn_snapshot_free(&published);
    return rc;
}

struct tally {
    char key[LGN_SUBSCRIPTION_KEY_MAX];
    int count;
};

static bool has_key(const struct tally *tally, const char *channel, int32_t stream_id)
{
    char key[LGN_SUBSCRIPTION_KEY_MAX];
    struct lgn_uri uri;
    if (lgn_uri_parse(&uri, lgn_span_of(channel)) < 0)
        return false;
    lgn_recording_subscription_key(key, &uri, stream_id);
    return strcmp(key, tally->key) == 0;
}

static void count_if_paused(void *context, const struct lgn_standing_info *info)
{
    struct tally *tally = context;
    tally->count +=
        info->state >= LGN_STANDING_DISK_FULL && has_key(tally, info->channel, info->stream_id);
}

static bool is_paused(struct lgn_archive *archive, const struct lgn_cli_stream *stream)
{
    struct tally tally = {.count = 0};
    lgn_recording_subscription_key(tally.key, &stream->uri, stream->id);
    return lgn_archive_list_standing(archive, count_if_paused, &tally) > 0 && tally.count > 0;
}

static int count_if_active(void *context, const struct lgn_listed_recording *recording)
{
    struct tally *tally = context;
    const struct lgn_recording_info *info = &recording->info;
    tally->count += info->stop_position < 0 && has_key(tally, info->channel, info->stream_id);
    return 0;
}

/* Returns how many of the channel's recordings are active. */
static int count_active(struct lgn_cli_connection *connection, const struct lgn_cli_stream *stream)
{
    struct tally tally = {.count = 0};
    lgn_recording_subscription_key(tally.key, &stream->uri, stream->id);
    const int rc = lgn_catalog_view_each(&(struct lgn_catalog_view){.archive = connection->archive},
                                         stream->id, count_if_active, &tally);
    return rc < 0 ? rc : tally.count;
}

/* A program may have asked for the channel too. One that asked for its own session goes on. */
static int stop_both(struct lgn_archive *archive, const struct lgn_cli_stream *stream,
                     int64_t *going_on)
{
    const int standing = lgn_archive_stop_standing(archive, stream->channel, stream->id, going_on);
    if (standing < 0 && standing != -ESRCH && standing != -ENOTSUP)
        return standing;
    const int rc = lgn_archive_stop_channel(archive, stream->channel, stream->id);
    if (rc == 0)
        *going_on = 0;
    return rc == -ESRCH && standing == 0 ? 0 : rc;
}

/* The archive answers before the recordings have stopped, and a script's next step needs them to.
 */
static int stop(struct lgn_cli_connection *connection, const struct lgn_cli_stream *stream)
{
    struct backlog backlog = {0};
    int rc = let_recorder_catch_up(connection, stream->id, &backlog);
    const bool was_paused = rc == 0 && is_paused(connection->archive, stream);
    int64_t going_on = 0;
    if (rc == 0)
        rc = stop_both(connection->archive, stream, &going_on);
    if (rc == -ESRCH)
        return lgn_fail(rc,
                        "stream %d on %s is not being recorded; give the channel as it was "
                        "given to `longeron record`",
                        stream->id, stream->channel);
    if (rc >= 0 && backlog.behind > 0)
        return lgn_fail(-ETIMEDOUT,
                        "the archive has agreed to stop, but it had stalled %s behind the "
                        "publishers, and that may be lost; check its disk",
                        lgn_bytes_text(backlog.behind).text);
    if (rc >= 0 && was_paused)
        return lgn_fail(-EIO, "the recording has stopped, but it was paused for its disk, and what "
                              "had been waiting may be lost; see `longeron gaps`");
    const int64_t deadline_ns = lgn_monotonic_ns() + connection->timeout_ns;
    while (rc >= 0 && (rc = count_active(connection, stream)) > going_on) {
        if (lgn_monotonic_ns() > deadline_ns)
            return lgn_fail(-ETIMEDOUT, "the archive has agreed to stop, but a recording of the "
                                        "channel is still active; see `longeron list`");
        rc = lgn_cli_pause(POLL_NS);
    }
    if (rc < 0)
        return rc;
    if (lgn_cli_option(connection->arguments, "json"))
        return lgn_cli_print_json(json_pack("{sb}", "stopped", true));
    lgn_cli_hint("Stopped recording stream %d on %s.", stream->id, stream->channel);
    return 0;
}

static int run(const struct lgn_cli_arguments *arguments)
{
    struct lgn_cli_stream stream;
    const bool lists = lgn_cli_option(arguments, "list");
    const bool stops = lgn_cli_option(arguments, "stop");
    if (lists && (arguments->operands[0] || stops || lgn_cli_option(arguments, "remote")))
        return lgn_fail(LGN_CLI_USAGE, "--list shows them all, so it takes no stream");
    if (!lists && !arguments->operands[1])
        return lgn_fail(LGN_CLI_USAGE, "it needs CHANNEL STREAM, or --list");
    if (!lists && lgn_cli_stream(arguments->operands[0], arguments->operands[1], &stream) < 0)
        return LGN_CLI_USAGE;
    struct lgn_cli_connection connection = {.arguments = arguments, .only_reads = lists};
    int rc = lgn_cli_connect_archive(&connection);
    if (rc == 0)
        rc = lists   ? list(&connection)
             : stops ? stop(&connection, &stream)
                     : start(&connection, &stream);
    return lgn_cli_disconnect(&connection, rc);
}

const struct lgn_cli_command lgn_record_command = {
    .name = "record",
    .operands = "[CHANNEL STREAM]",
    .max_operands = 2,
    .summary = "Have the archive record a stream, or stop.",
    .details = "It returns at once. The archive then makes one recording of each publisher of the "
               "stream, present or future, through restarts and crashes, until --stop. Without "
               "--remote it "
               "records publishers on its own driver; over UDP those need a subscriber, or "
               "ssc=true in their channel.",
    .example = "longeron record 'aeron:udp?endpoint=localhost:20121' 1001 --remote",
    .options =
        {
            {"remote", NULL, "Receive the stream from the network, as its subscriber."},
            {"stop", NULL, "Stop recording it, and wait until its recordings have stopped."},
            {"list", NULL, "Show each standing recording, its state, and when it last had data."},
            LGN_CLI_JSON_OPTION,
            LGN_CLI_ARCHIVE_OPTIONS,
        },
    .run = run,
};
