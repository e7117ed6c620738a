#include <math.h>
#include <stdlib.h>

#include "base/text.h"
#include "cli/client/publisher.h"
#include "cli/io/output.h"
#include "cli/io/signals.h"
#include "cli/io/terminal.h"
#include "reader/replay.h"

enum { BATCH = 1024 };

struct request {
    int64_t id, from, last;            /* The last two are -1 unless given. */
    struct lgn_replay_options options; /* But for those two. */
    struct lgn_cli_stream target;      /* Of --to. */
    enum lgn_cli_format format;
};

/* Where replayed messages go: standard output, or with --to a publication. */
struct sink {
    int64_t from, position, end; /* For the progress bar. An `end` of 0 shows none. */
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
    int rc = lgn_uri_get(&channel, "term-length")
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
    sink->position = message->position;
    if (!sink->publishes)
        lgn_cli_output_message(&sink->output, message);
    else if (sink->publish_failure == 0)
        sink->publish_failure = lgn_cli_publish(&sink->publisher, message->data, message->length,
                                                message->reserved_value);
}

/* Shows progress, and fails if the replay should not go on. */
static int check(struct sink *sink)
{
    /* Output to a terminal, or to a pipeline that may print there, would be mixed with the bar. */
    if ((sink->publishes || sink->output.is_file) && sink->end > 0 && lgn_cli_is_progress_due()) {
        const int64_t done = lgn_max(sink->position - sink->from, 0);
        lgn_cli_progress_bar("Replaying", done, sink->end - sink->from, lgn_bytes_text(done).text);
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

static int deliver(struct lgn_replay *replay, struct sink *sink)
{
    sink->from = lgn_replay_range(replay).start;
    sink->end = lgn_min(sink->end, lgn_replay_range(replay).end);
    int rc = 0;
    while (rc >= 0 && (rc = check(sink)) == 0) {
        rc = lgn_replay_poll(replay, take_message, sink, BATCH);
        if (rc == 0 && flush(sink) == 0)
            lgn_replay_wait(replay, LGN_CLI_NAP_NS);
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

static int replay(struct lgn_cli_connection *connection, struct lgn_catalog_view *catalog,
                  const struct lgn_listed_recording *recording, const struct request *request)
{
    struct lgn_replay_options options = request->options;
    options.position = request->from < 0 ? recording->info.start_position : request->from;
    int rc = lgn_check_recorded_position(recording, options.position);
    if (request->last == 0)
        options.position = recording->end;
    options.last = lgn_max(request->last, 0);

    const bool follows = options.flags & LGN_REPLAY_FOLLOW;
    struct sink sink = {.end = follows ? 0 : recording->end};
    lgn_cli_output_init(&sink.output, request->format);
    if (rc == 0 && request->target.channel)
        rc = publish_to(&sink, connection, &request->target, recording->info.term_length);
    if (rc < 0)
        return rc;
    struct lgn_replay *opened = NULL;
    if ((rc = lgn_catalog_view_replay(catalog, recording, &options, &opened)) < 0)
        return finish(&sink, follows, rc);
    rc = finish(&sink, follows, deliver(opened, &sink));
    lgn_replay_close(opened);
    return rc;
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
    *request =
        (struct request){.from = -1,
                         .last = -1,
                         .options = *LGN_REPLAY_OPTIONS(.flags = follows ? LGN_REPLAY_FOLLOW : 0)};
    struct lgn_replay_options *options = &request->options;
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
    struct lgn_listed_recording *recording = NULL;
    int rc = lgn_cli_open_catalog(&connection, &catalog);
    if (rc == 0)
        rc = lgn_catalog_view_find(&catalog, request.id, &recording);
    if (recording)
        rc = replay(&connection, &catalog, recording, &request);
    free(recording);
    lgn_catalog_view_close(&catalog);
    return lgn_cli_disconnect(&connection, rc);
}

const struct lgn_cli_command lgn_replay_command = {
    .name = "replay",
    .operands = "ID",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Print a recording's messages, or publish them again.",
    .details =
        "An active recording is replayed as far as it has got. At damaged data it delivers "
        "what precedes the damage, names the place, and exits with 1. Times are those at "
        "which messages reached the archive: 2026-01-31T09:30Z, \"2026-01-31 09:30\" or 09:30 "
        "in local time, 10m or \"2h ago\".",
    .example = "longeron replay 0 --since 09:30 --until 09:31 --speed 10",
    .options =
        {
            {"from", "POSITION",
             "Start here. A message's position in the json format is where the next one starts."},
            {"since", "TIME", "Only what arrived then or later."},
            {"until", "TIME",
             "Only what arrived then or earlier. A bare time of day is on the day of --since."},
            {"last", "N", "Only the last N messages of the range."},
            {"follow", NULL, "Go on as an active recording grows, until it stops."},
            {"speed", "FACTOR",
             "1 keeps the original pace, and 10 is ten times faster. Default: flat out."},
            {"to", "CHANNEL STREAM", "Publish the messages there, once it has a subscriber."},
            LGN_CLI_OUTPUT_FORMAT_OPTION,
            LGN_CLI_ARCHIVE_DIR_OPTION,
            LGN_CLI_ARCHIVE_OPTIONS,
        },
    .run = run,
};
