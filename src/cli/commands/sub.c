#include <inttypes.h>

#include "cli/client/history.h"
#include "cli/io/signals.h"
#include "cli/io/terminal.h"

enum { BATCH = 1024 };

/* How long it goes on printing what has already arrived, after Ctrl-C. */
#define DRAIN_NS (500 * LGN_MS)

static void on_image(void *has_lost, struct lgn_image *image)
{
    const struct lgn_image_info *info = lgn_image_info(image);
    if (info->missed_length == 0)
        return;
    *(bool *)has_lost = true;
    lgn_cli_say("Session %d from %s is back, but positions %" PRId64 " to %" PRId64 " are missing.",
                info->session_id, info->source, info->join_position - info->missed_length,
                info->join_position);
}

static void on_image_gone(void *has_lost, struct lgn_image *image)
{
    const struct lgn_image_info *info = lgn_image_info(image);
    const char *loss = lgn_image_loss(image);
    *(bool *)has_lost |= loss != NULL;
    if (loss)
        lgn_cli_say("Session %d from %s broke off at position %" PRId64 ": %s.", info->session_id,
                    info->source, lgn_image_position(image), loss);
    else if (!lgn_image_is_at_end(image) || lgn_image_is_revoked(image))
        lgn_cli_say("Session %d from %s broke off at position %" PRId64 ".", info->session_id,
                    info->source, lgn_image_position(image));
}

/* A message has at least one fragment, so this never reads past the count. */
static int poll_once(struct lgn_subscription *subscription, struct lgn_cli_output *output,
                     int64_t count)
{
    const int limit = (int)lgn_min(count - output->count, BATCH);
    const int fragments = lgn_poll(subscription, lgn_cli_output_message, output, limit);
    return output->failure < 0 ? output->failure : fragments;
}

static int idle(struct lgn_subscription *subscription, struct lgn_cli_output *output)
{
    int rc = lgn_cli_output_flush(output);
    if (rc == 0)
        rc = lgn_subscription_wait(subscription, LGN_CLI_NAP_NS);
    return rc == -ETIMEDOUT ? lgn_cli_output_check(output) : rc;
}

static int receive(struct lgn_subscription *subscription, struct lgn_cli_output *output,
                   int64_t count)
{
    int rc = 0;
    while (rc >= 0 && output->count < count && !lgn_cli_is_interrupted()) {
        rc = poll_once(subscription, output, count);
        if (rc == 0)
            rc = idle(subscription, output);
    }
    const int64_t deadline_ns = lgn_monotonic_ns() + DRAIN_NS;
    for (rc = rc < 0 ? rc : 1; rc > 0 && output->count < count && lgn_monotonic_ns() < deadline_ns;)
        rc = poll_once(subscription, output, count);

    const int flushed = lgn_cli_output_flush(output);
    return rc < 0 ? rc : flushed;
}

static int print_live(struct lgn_cli_connection *connection, const struct lgn_cli_stream *stream,
                      struct lgn_cli_output *output, int64_t count)
{
    struct lgn_uri channel;
    struct lgn_subscription *subscription = NULL;
    bool has_lost = false;
    int rc = lgn_uri_parse(&channel, lgn_span_of(stream->channel));
    if (rc == 0)
        rc = lgn_cli_connect(connection);
    if (rc == 0)
        rc = lgn_cli_check_reach(connection, &channel);
    if (rc == 0)
        rc = lgn_add_subscription(connection->client, stream->channel, stream->id,
                                  LGN_SUBSCRIPTION_OPTIONS(.context = &has_lost,
                                                           .on_image_available = on_image,
                                                           .on_image_unavailable = on_image_gone),
                                  &subscription);
    if (rc < 0)
        return rc;
    lgn_cli_hint("Listening to stream %d on %s", stream->id, stream->channel);
    rc = receive(subscription, output, count);
    if (rc < 0 || !has_lost)
        return rc;
    return lgn_fail(-ENODATA, "messages are missing, as said above; record the stream and read it "
                              "with --from-start, --since or --cursor to get them all");
}

/* Returns 1 if the flags ask for the past. */
static int read_start(const struct lgn_cli_arguments *arguments, struct lgn_cli_history *history)
{
    const char *since = lgn_cli_option(arguments, "since");
    const bool from_start = lgn_cli_option(arguments, "from-start");
    history->cursor_path = lgn_cli_option(arguments, "cursor");
    history->replay_only = lgn_cli_option(arguments, "replay-only");
    history->skips_purged = lgn_cli_option(arguments, "skip-purged");
    if (since && from_start)
        return lgn_fail(LGN_CLI_USAGE, "give --from-start or --since, not both");
    if (since || from_start || history->cursor_path)
        return lgn_cli_moment("--since", since, &history->since_epoch_ms) < 0 ? LGN_CLI_USAGE : 1;
    if (history->replay_only || history->skips_purged || lgn_cli_option(arguments, "archive"))
        return lgn_fail(LGN_CLI_USAGE, "the live stream needs no archive; to read from one, add "
                                       "--from-start, --since or --cursor");
    return 0;
}

static int run(const struct lgn_cli_arguments *arguments)
{
    struct lgn_cli_history wanted = {.count = INT64_MAX};
    enum lgn_cli_format format;
    const int has_past = read_start(arguments, &wanted);
    if (has_past < 0 ||
        lgn_cli_stream(arguments->operands[0], arguments->operands[1], &wanted.stream) < 0 ||
        lgn_cli_format(arguments, LGN_FORMAT_JSON, &format) < 0 ||
        lgn_cli_number("--count", lgn_cli_option(arguments, "count"), &wanted.count) < 0)
        return LGN_CLI_USAGE;

    struct lgn_cli_connection connection = {.arguments = arguments};
    struct lgn_cli_output output;
    lgn_cli_output_init(&output, format);
    int rc = has_past ? lgn_cli_print_history(&connection, &wanted, &output)
                      : print_live(&connection, &wanted.stream, &output, wanted.count);
    const bool is_endless = wanted.count == INT64_MAX;
    if (is_endless && rc == LGN_CLI_INTERRUPTED)
        rc = 0;
    else if (!is_endless && rc == 0 && output.count < wanted.count)
        rc = LGN_CLI_INTERRUPTED;
    return lgn_cli_disconnect(&connection, rc);
}

const struct lgn_cli_command lgn_sub_command = {
    .name = "sub",
    .operands = "CHANNEL STREAM",
    .min_operands = 2,
    .max_operands = 2,
    .summary = "Print a stream's messages as they arrive.",
    .details = "It prints whole messages from every publisher of the stream, until Ctrl-C or the "
               "count. A slow reader of its output slows the publishers, and loses nothing. With "
               "--from-start, --since or --cursor it prints the stream's recordings in turn and "
               "then joins the live stream, falls back to the archive when it lags, and outlasts a "
               "restart of "
               "the server.",
    .example = "longeron sub 'aeron:udp?endpoint=localhost:20121' 1001 --count 10",
    .options =
        {
            {"count", "N", "Exit after this many messages."},
            {"from-start", NULL, "Begin with the stream's first recorded message."},
            {"since", "TIME",
             "Begin with what was recorded from then on: 09:30, 10m or 2026-01-31T09:30Z."},
            {"cursor", "FILE", "Keep the place in this file, and resume from it if it has one."},
            {"replay-only", NULL, "Stay on the archive, and never join the live stream."},
            {"skip-purged", NULL, "Where messages have been purged or replaced, say so and go on."},
            LGN_CLI_OUTPUT_FORMAT_OPTION,
            LGN_CLI_EMBED_OPTION,
            LGN_CLI_ARCHIVE_OPTIONS,
        },
    .run = run,
};
