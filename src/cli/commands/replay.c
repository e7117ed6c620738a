#include <math.h>
#include <stdlib.h>

#include "base/text.h"
#include "cli/client/publisher.h"
#include "cli/io/decoded.h"
#include "cli/io/signals.h"
#include "cli/io/terminal.h"
#include "reader/reader.h"
#include "reader/replay.h"
#include "reader/source.h"

enum { BATCH = 1024 };

struct request {
    int64_t id, from, last;            /* Each is -1 unless given. */
    struct lgn_replay_options options; /* But for those. */
    struct lgn_reader_options streams; /* Where there is no id. It owns its stream ids. */
    struct lgn_cli_stream target;      /* Of --to. */
    enum lgn_cli_format format;
    struct lgn_cli_decoding *decoding; /* Of --schema. */
};

/* Where replayed messages go: standard output, or with --to a publication. */
struct sink {
    struct lgn_replay *recording; /* Where they come from: one of the two. */
    struct lgn_reader *streams;
    int64_t id;    /* Of the first. */
    int64_t total; /* For the progress bar. 0 shows none. */
    bool publishes;
    int publish_failure;
    struct lgn_cli_publisher publisher;
    struct lgn_cli_decoding *decoding;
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
static void put(struct sink *sink, const struct lgn_recorded_message *message)
{
    if (sink->decoding)
        lgn_cli_output_decoded(&sink->output, sink->decoding, message);
    else if (!sink->publishes)
        lgn_cli_output_recorded(&sink->output, message);
    else if (sink->publish_failure == 0)
        sink->publish_failure = lgn_cli_publish(&sink->publisher, message->data, message->length,
                                                message->reserved_value);
}

static void take_message(void *context, const struct lgn_message *message)
{
    struct sink *sink = context;
    const struct lgn_recorded_message recorded =
        lgn_cli_as_recorded(message, sink->id, lgn_replay_time(sink->recording));
    put(sink, &recorded);
}

static int take_batch(struct sink *sink, int64_t timeout_ns)
{
    if (sink->recording) {
        if (timeout_ns > 0)
            lgn_replay_wait(sink->recording, timeout_ns);
        return lgn_replay_poll(sink->recording, take_message, sink, BATCH);
    }
    const struct lgn_recorded_message *messages = NULL;
    const int count = lgn_reader_next(sink->streams, &messages, timeout_ns);
    for (int i = 0; i < count; i++)
        put(sink, &messages[i]);
    return count;
}

static int64_t remaining(const struct sink *sink)
{
    return sink->streams
               ? lgn_reader_remaining(sink->streams)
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
    return sink->publishes ? sink->publish_failure
                           : lgn_cli_decoding_check(sink->decoding, sink->output.failure);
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
    int rc = 0;
    while (rc >= 0 && (rc = check(sink)) == 0) {
        if ((rc = take_batch(sink, 0)) == 0 && flush(sink) == 0)
            rc = take_batch(sink, LGN_CLI_NAP_NS);
        /* Only now has a reader of the last messages found where they begin. */
        if (rc > 0 && sink->total == 0 && !follows)
            sink->total = remaining(sink) + 1;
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

static int open_streams(struct sink *sink, struct lgn_cli_connection *connection,
                        struct lgn_source *source, const struct request *request)
{
    const int rc = lgn_reader_open(&sink->streams, source, &request->streams);
    return rc < 0 || !request->target.channel ? rc
                                              : publish_to(sink, connection, &request->target,
                                                           lgn_reader_term_length(sink->streams));
}

static int replay(struct lgn_cli_connection *connection, struct lgn_source *source,
                  struct request request)
{
    struct sink sink = {.id = request.id, .decoding = request.decoding};
    lgn_cli_output_init(&sink.output, request.format);
    request.streams.on_missing = request.options.on_missing = say_gap;
    request.streams.context = request.options.context = &sink;
    const bool follows = request.options.flags & LGN_REPLAY_FOLLOW;
    int rc = request.id < 0 ? open_streams(&sink, connection, source, &request)
                            : open_recording(&sink, connection, &source->catalog, &request);
    rc = finish(&sink, follows, rc < 0 ? rc : deliver(&sink, follows));
    lgn_replay_close(sink.recording);
    lgn_reader_close(sink.streams);
    rc = lgn_cli_decoding_check(sink.decoding, rc);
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

/* Each --stream is an id, or several with commas between them. */
static int read_stream_ids(const struct lgn_cli_arguments *arguments,
                           struct lgn_reader_options *options)
{
    size_t most = 0;
    for (size_t i = 0; i < arguments->repeat_count; i++)
        most += strlen(arguments->repeats[i]) / 2 + 1;
    int32_t *ids = calloc(most + 1, sizeof *ids);
    options->stream_ids = ids;
    int rc = ids ? 0 : lgn_fail_no_memory();
    for (size_t i = 0; rc == 0 && i < arguments->repeat_count; i++) {
        char *list = strdup(arguments->repeats[i]);
        rc = list ? 0 : lgn_fail_no_memory();
        for (char *rest = list; rc == 0 && rest;)
            rc = lgn_cli_stream_id(strsep(&rest, ","), &ids[options->stream_count++]);
        free(list);
    }
    return rc;
}

/* The flags that an ID takes too have been read and checked. */
static int read_streams(const struct lgn_cli_arguments *arguments, struct request *request)
{
    const uint64_t flags = request->options.flags;
    struct lgn_reader_options *options = &request->streams;
    *options =
        *LGN_READER_OPTIONS(.channel = lgn_cli_option(arguments, "channel"),
                            .last = lgn_max(request->last, 0), .speed = request->options.speed,
                            .flags =
                                (flags & LGN_REPLAY_FOLLOW ? LGN_READER_FOLLOW : 0U) |
                                (flags & LGN_REPLAY_SKIP_GAPS ? LGN_READER_SKIP_GAPS : 0U) |
                                (lgn_cli_option(arguments, "in-turn") ? LGN_READER_IN_TURN : 0U) |
                                (request->last >= 0 ? LGN_READER_LAST : 0U));
    if (request->id >= 0 && (options->channel || options->flags & LGN_READER_IN_TURN))
        return lgn_fail(LGN_CLI_USAGE, "--%s goes with --stream, not with an ID",
                        options->channel ? "channel" : "in-turn");
    if (request->id < 0 &&
        lgn_parse_range(lgn_cli_option(arguments, "since"), lgn_cli_option(arguments, "until"),
                        &options->since_epoch_ns, &options->until_epoch_ns) < 0)
        return LGN_CLI_USAGE;
    return read_stream_ids(arguments, options);
}

static int read_schema(const struct lgn_cli_arguments *arguments, struct request *request)
{
    const char *path = lgn_cli_option(arguments, "schema");
    if (!path)
        return 0;
    if (request->target.channel ||
        (lgn_cli_option(arguments, "format") && request->format != LGN_FORMAT_JSON))
        return lgn_fail(LGN_CLI_USAGE, "--schema prints JSON; leave out --%s",
                        request->target.channel ? "to" : "format");
    request->format = LGN_FORMAT_JSON;
    return lgn_cli_decoding_open(&request->decoding, path);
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
    return read_streams(arguments, request);
}

static int run(const struct lgn_cli_arguments *arguments)
{
    struct request request;
    struct lgn_cli_connection connection = {.arguments = arguments};
    struct lgn_source source = {0};
    int rc = read_request(arguments, &request);
    if (rc == 0)
        rc = read_schema(arguments, &request);
    if (rc == 0 && (rc = lgn_cli_open_catalog(&connection, &source.catalog)) == 0)
        rc = replay(&connection, &source, request);
    lgn_catalog_view_close(&source.catalog);
    free((void *)request.streams.stream_ids);
    lgn_cli_decoding_close(request.decoding);
    return lgn_cli_disconnect(&connection, rc);
}

const struct lgn_cli_command lgn_replay_command = {
    .name = "replay",
    .operands = "[ID]",
    .max_operands = 1,
    .summary = "Print a recording, or streams merged by time, or publish them again.",
    .details =
        "An active recording is replayed as far as it has got. At a known gap or at damage it "
        "delivers "
        "what precedes it, names the place, and exits with 1. Times are those at "
        "which messages reached the archive: 2026-01-31T09:30Z, \"2026-01-31 09:30\" or 09:30 "
        "in local time, 10m or \"2h ago\".",
    .example = "longeron replay --stream 1001,1002 --since 09:30 --until 09:31 --speed 10",
    .options =
        {
            {"stream", "N,...",
             "In place of ID: all the recordings of these streams, in order of arrival. It can be "
             "repeated."},
            {"channel", "CHANNEL", "Only those of this channel, or whose channel has this text."},
            {"in-turn", NULL, "One recording after another, which needs no times."},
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
            {"schema", "FILE", "Decode the messages by this SBE schema, and print them as json."},
            LGN_CLI_REPLICATED_OPTION,
            LGN_CLI_SKIP_GAPS_OPTION,
            LGN_CLI_OUTPUT_FORMAT_OPTION,
            LGN_CLI_ARCHIVE_DIR_OPTION,
            LGN_CLI_ARCHIVE_OPTIONS,
        },
    .run = run,
};
