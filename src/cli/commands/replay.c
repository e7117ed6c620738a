#include <math.h>
#include <stdlib.h>

#include "base/text.h"
#include "cli/client/publisher.h"
#include "cli/io/output.h"
#include "cli/io/signals.h"
#include "cli/io/terminal.h"
#include "reader/replay.h"
#include "reader/stream_replay.h"

enum { BATCH = 1024 };

struct request {
    int64_t id, from, last;            /* Each is -1 unless given. */
    int32_t stream_id;                 /* Where there is no id. */
    struct lgn_replay_options options; /* But for those. */
    struct lgn_cli_stream target;      /* Of --to. */
    enum lgn_cli_format format;
};

/* Where replayed messages go: standard output, or with --to a publication. */
struct sink {
    struct lgn_replay *recording; /* Where they come from: one of the two. */
    struct lgn_stream_replay *stream;
    int64_t id;    /* Of the first. */
    int64_t total; /* For the progress bar. 0 shows none. */
    bool publishes;
    int publish_failure;
    struct lgn_cli_publisher publisher;
    struct lgn_cli_output output;
};

/* Turns the sink from its output to `target`, and waits for a subscriber there. */
static int publish_to(struct sink *sink, struct lgn_cli_connection *connection,
                      const struct lgn_cli_stream *target, int32_t term_length)
{
    struct lgn_uri channel = target->uri;
    /* The recording's own term length is sure to take its longest message. */
    int rc = term_length == 0 || lgn_uri_get(&channel, "term-length")
                 ? 0
                 : lgn_uri_set_integer(&channel, "term-length", term_length);
    if (rc == 0 && !connection->client)
        rc = lgn_cli_connect(connection);
    if (rc == 0)
        rc = lgn_cli_publisher_open(&sink->publisher, connection, &channel, target->id, false);
    sink->publishes = rc == 0;
    return rc < 0 ? rc : lgn_cli_publisher_await_subscriber(&sink->publisher);
}

/* A failure shows in the next check. */
static void take_message(void *context, const struct lgn_message *message)
{
    struct sink *sink = context;
    const struct lgn_recorded_message recorded = lgn_cli_as_recorded(
        message, sink->id, sink->recording ? lgn_replay_time(sink->recording) : LGN_NO_TIME);
    if (!sink->publishes)
        lgn_cli_output_recorded(&sink->output, &recorded);
    else if (sink->publish_failure == 0)
        sink->publish_failure = lgn_cli_publish(&sink->publisher, message->data, message->length,
                                                message->reserved_value);
}

static int64_t remaining(const struct sink *sink)
{
    return sink->stream
               ? lgn_stream_replay_remaining(sink->stream)
               : lgn_replay_range(sink->recording).end - lgn_replay_position(sink->recording);
}

/* Shows progress, and fails if the replay should not go on. */
static int check(struct sink *sink)
{
    /* Output to a terminal, or to a pipeline that may print there, would be mixed with the bar. */
    if ((sink->publishes || sink->output.is_file) && sink->total > 0 && lgn_cli_is_progress_due()) {
        const int64_t done = lgn_max(sink->total - remaining(sink), 0);
        lgn_cli_progress_bar("Replaying", done, sink->total, lgn_bytes_text(done).text);
    }
    if (lgn_cli_is_interrupted())
        return LGN_CLI_INTERRUPTED;
    return sink->publishes ? sink->publish_failure : sink->output.failure;
}

/* The same, after passing on what is held. Call it before sleeping. */
static int flush(struct sink *sink)
{
    if (!sink->publishes && sink->output.used > 0)
        lgn_cli_output_flush(&sink->output);
    else if (!sink->publishes)
        lgn_cli_output_check(&sink->output);
    return check(sink);
}

/* On one terminal, it shows between the messages that it lies between. */
static void say_gap(void *context, const struct lgn_gap *gap)
{
    struct sink *sink = context;
    if (!sink->publishes)
        lgn_cli_output_flush(&sink->output);
    lgn_cli_say_gap(NULL, gap);
}

static int deliver(struct sink *sink, bool follows)
{
    sink->total = follows ? 0 : remaining(sink);
    int rc = 0;
    while (rc >= 0 && (rc = check(sink)) == 0) {
        rc = sink->stream ? lgn_stream_replay_poll(sink->stream, take_message, sink, BATCH)
                          : lgn_replay_poll(sink->recording, take_message, sink, BATCH);
        if (rc != 0 || flush(sink) != 0)
            continue;
        if (sink->stream)
            lgn_stream_replay_wait(sink->stream, LGN_CLI_NAP_NS);
        else
            lgn_replay_wait(sink->recording, LGN_CLI_NAP_NS);
    }
    return rc == -ENODATA ? 0 : rc;
}

/* What precedes a failure is still delivered. */
static int finish(struct sink *sink, bool follows, int result)
{
    char cause[LGN_ERROR_TEXT_MAX];
    lgn_format(cause, sizeof cause, "%s", lgn_errmsg());
    int rc = sink->publishes ? lgn_cli_publisher_finish(&sink->publisher)
                             : lgn_cli_output_flush(&sink->output);
    if (rc >= 0)
        rc = sink->publish_failure;
    if (follows && (result == 0 || result == LGN_CLI_INTERRUPTED))
        return rc == LGN_CLI_INTERRUPTED ? 0 : rc;
    return result < 0 ? lgn_fail(result, "%s", cause) : rc;
}

static int open_recording(struct sink *sink, struct lgn_cli_connection *connection,
                          struct lgn_catalog_view *catalog, const struct request *request)
{
    struct lgn_listed_recording *recording = NULL;
    int rc = lgn_catalog_view_find(catalog, request->id, &recording);
    if (!recording)
        return rc;
    struct lgn_replay_options options = request->options;
    options.position = request->from < 0 ? recording->info.start_position : request->from;
    rc = lgn_check_recorded_position(recording, options.position);
    if (request->last == 0)
        options.position = recording->end;
    options.last = lgn_max(request->last, 0);
    if (request->format == LGN_FORMAT_JSON && !request->target.channel)
        options.flags |= LGN_REPLAY_TIMES;
    if (rc == 0 && request->target.channel)
        rc = publish_to(sink, connection, &request->target, recording->info.term_length);
    if (rc >= 0)
        rc = lgn_catalog_view_replay(catalog, recording, &options, &sink->recording);
    free(recording);
    return rc;
}

static int open_stream(struct sink *sink, struct lgn_cli_connection *connection,
                       struct lgn_catalog_view *catalog, const struct request *request)
{
    const int rc = lgn_stream_replay_open(&sink->stream, catalog, request->stream_id,
                                          &request->options, request->last);
    return rc < 0 || !request->target.channel
               ? rc
               : publish_to(sink, connection, &request->target,
                            lgn_stream_replay_term_length(sink->stream));
}

static int replay(struct lgn_cli_connection *connection, struct lgn_catalog_view *catalog,
                  struct request request)
{
    struct sink sink = {.id = request.id};
    lgn_cli_output_init(&sink.output, request.format);
    request.options.on_missing = say_gap;
    request.options.context = &sink;
    const bool follows = request.options.flags & LGN_REPLAY_FOLLOW;
    int rc = request.id < 0 ? open_stream(&sink, connection, catalog, &request)
                            : open_recording(&sink, connection, catalog, &request);
    rc = finish(&sink, follows, rc < 0 ? rc : deliver(&sink, follows));
    lgn_replay_close(sink.recording);
    lgn_stream_replay_close(sink.stream);
    return request.options.flags & LGN_REPLAY_SKIP_GAPS ? rc : lgn_cli_advise_on_damage(rc);
}

static int read_speed(const char *text, double *speed)
{
    if (!text)
        return 0;
    char *end;
    *speed = strtod(text, &end);
    if (!isfinite(*speed) || *speed <= 0 || end[*end == 'x'])
        return lgn_fail(LGN_CLI_USAGE,
                        "--speed is \"%s\"; give a factor above 0, such as 1, 10 or 0.5", text);
    return 0;
}

static int read_request(const struct lgn_cli_arguments *arguments, struct request *request)
{
    const bool follows = lgn_cli_option(arguments, "follow");
    const char *stream = lgn_cli_option(arguments, "stream");
    *request =
        (struct request){.id = -1,
                         .from = -1,
                         .last = -1,
                         .options = *LGN_REPLAY_OPTIONS(.flags = follows ? LGN_REPLAY_FOLLOW : 0)};
    struct lgn_replay_options *options = &request->options;
    options->flags |= lgn_cli_option(arguments, "skip-gaps") ? LGN_REPLAY_SKIP_GAPS : 0;
    if (!stream == !arguments->operands[0])
        return lgn_fail(LGN_CLI_USAGE, "give ID or --stream N%s, as in: %s",
                        stream ? ", not both" : "", arguments->command->example);
    const char *to = lgn_cli_option(arguments, "to");
    if (lgn_cli_number("the recording id", arguments->operands[0], &request->id) < 0 ||
        lgn_cli_stream_id(stream, &request->stream_id) < 0 ||
        lgn_cli_number("--from", lgn_cli_option(arguments, "from"), &request->from) < 0 ||
        lgn_cli_number("--last", lgn_cli_option(arguments, "last"), &request->last) < 0 ||
        lgn_cli_time_range(arguments, &options->since_epoch_ms, &options->until_epoch_ms) < 0 ||
        read_speed(lgn_cli_option(arguments, "speed"), &options->speed) < 0 ||
        lgn_cli_format(arguments, LGN_FORMAT_JSON, &request->format) < 0 ||
        (to && lgn_cli_stream(to, lgn_cli_second_value(arguments, "to"), &request->target) < 0))
        return LGN_CLI_USAGE;

    if (to && lgn_cli_option(arguments, "format"))
        return lgn_fail(LGN_CLI_USAGE, "--to prints nothing, so --format does not go with it");
    if (stream && request->from >= 0)
        return lgn_fail(LGN_CLI_USAGE, "--from is a position in one recording, so it needs an ID; "
                                       "with --stream, use --since or --last");
    if (options->until_epoch_ms && follows)
        return lgn_fail(LGN_CLI_USAGE, "give --until or --follow, not both");
    return 0;
}

static int run(const struct lgn_cli_arguments *arguments)
{
    struct request request;
    if (read_request(arguments, &request) < 0)
        return LGN_CLI_USAGE;
    struct lgn_cli_connection connection = {.arguments = arguments};
    struct lgn_catalog_view catalog;
    int rc = lgn_cli_open_catalog(&connection, &catalog);
    if (rc == 0)
        rc = replay(&connection, &catalog, request);
    lgn_catalog_view_close(&catalog);
    return lgn_cli_disconnect(&connection, rc);
}

const struct lgn_cli_command lgn_replay_command = {
    .name = "replay",
    .operands = "[ID]",
    .max_operands = 1,
    .summary = "Print a recording's or a stream's messages, or publish them again.",
    .details =
        "An active recording is replayed as far as it has got. At a known gap or at damage it "
        "delivers "
        "what precedes it, names the place, and exits with 1. Times are those at "
        "which messages reached the archive: 2026-01-31T09:30Z, \"2026-01-31 09:30\" or 09:30 "
        "in local time, 10m or \"2h ago\".",
    .example = "longeron replay --stream 1001 --since 09:30 --until 09:31 --speed 10",
    .options =
        {
            {"stream", "N", "In place of ID: all the recordings of this stream, in order."},
            {"from", "POSITION",
             "Start here. A message's position in the json format is where the next one starts."},
            {"since", "TIME", "Only what arrived then or later."},
            {"until", "TIME",
             "Only what arrived then or earlier. A bare time of day is on the day of --since."},
            {"last", "N", "Only the last N messages of the range."},
            {"follow", NULL,
             "Go on as it grows: a recording until it stops, and a stream until Ctrl-C."},
            {"speed", "FACTOR",
             "1 keeps the original pace, and 10 is ten times faster. Default: flat out."},
            {"to", "CHANNEL STREAM", "Publish the messages there, once it has a subscriber."},
            LGN_CLI_SKIP_GAPS_OPTION,
            LGN_CLI_OUTPUT_FORMAT_OPTION,
            LGN_CLI_ARCHIVE_DIR_OPTION,
            LGN_CLI_ARCHIVE_OPTIONS,
        },
    .run = run,
};
