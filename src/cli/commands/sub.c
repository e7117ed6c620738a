#include <inttypes.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/client/connection.h"
#include "cli/io/output.h"
#include "cli/io/signals.h"
#include "cli/io/terminal.h"
#include "reader/cursor_file.h"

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
    struct lgn_subscription *subscription = NULL;
    bool has_lost = false;
    int rc = lgn_cli_connect(connection);
    if (rc == 0)
        rc = lgn_cli_check_reach(connection, &stream->uri);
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

/* `sub` from the past: a stream's recordings and then the live stream, through restarts. */

struct history {
    struct lgn_cli_stream stream;
    int64_t since_epoch_ms;  /* 0: from the start. */
    const char *cursor_path; /* May be NULL. A place in it beats the time. */
    bool replay_only, skips_purged, skips_gaps;
    int64_t count;
};

/* A crash repeats at most this much. Each save costs a sync or two. */
#define SAVE_INTERVAL_NS (250 * LGN_MS)

struct reader {
    struct lgn_catch_up *catch_up;
    struct lgn_cli_output *output;
    struct lgn_cursor_file *cursor; /* May be NULL. */
    struct lgn_cursor buffered;     /* The place after the last message given to the output. */
    int failure;                    /* Of a callback. */
    int64_t save_due_ns;
    enum lgn_catch_up_state state;
    int64_t ahead_at; /* The count of messages when it last said that it is ahead, or -1. */
};

static int flush(struct reader *reader)
{
    const int rc = lgn_cli_output_flush(reader->output);
    if (rc == 0 && reader->failure == 0 && reader->cursor)
        lgn_cursor_file_reach(reader->cursor, reader->buffered);
    return rc;
}

static void print_message(void *context, const struct lgn_message *message)
{
    const struct reader *reader = context;
    if (reader->output->format != LGN_FORMAT_JSON) {
        lgn_cli_output_message(reader->output, message);
        return;
    }
    const struct lgn_recorded_message recorded = lgn_cli_as_recorded(
        message, lgn_catch_up_recording_id(reader->catch_up), lgn_catch_up_time(reader->catch_up));
    lgn_cli_output_recorded(reader->output, &recorded);
}

/* A pipe gets whole messages, so that a stop leaves a known place however slowly it is read. */
static void print_keeping_place(void *context, const struct lgn_message *message)
{
    struct reader *reader = context;
    if (!reader->output->is_file && !lgn_cli_output_stays_atomic(reader->output, message))
        flush(reader);
    if (lgn_cli_is_interrupted())
        return;
    print_message(reader, message);
    reader->buffered = lgn_catch_up_cursor(reader->catch_up);
}

static void note_passed(void *context, const struct lgn_passed_recording *passed)
{
    struct reader *reader = context;
    /* After Ctrl-C, its last messages may not have been printed. */
    if (!lgn_cli_is_interrupted() && reader->failure == 0)
        reader->failure = lgn_cursor_file_note(reader->cursor, passed);
}

/* Nothing is saved for a pipe that has closed, since what it held may never have been read. */
static int flush_and_save(struct reader *reader)
{
    const int rc = flush(reader);
    if (!reader->cursor || lgn_cursor_file_is_saved(reader->cursor) ||
        (rc < 0 && rc != LGN_CLI_INTERRUPTED))
        return rc;
    /* If the output is a file, a power cut must not take back what the cursor has passed. */
    if (fdatasync(STDOUT_FILENO) < 0 && errno != EINVAL && errno != EROFS)
        return lgn_fail(-EIO, "cannot sync standard output: %s", strerror(errno));
    const int saved = lgn_cursor_file_save(reader->cursor);
    reader->save_due_ns = lgn_monotonic_ns() + SAVE_INTERVAL_NS;
    return saved < 0 ? saved : rc;
}

static void say_gap(void *context, const char *text)
{
    (void)context;
    lgn_cli_say("Going on past a gap: %s.", text);
}

static void pass_gap(void *context, const struct lgn_gap *gap)
{
    struct reader *reader = context;
    if (flush(reader) < 0 || lgn_cli_is_interrupted())
        return;
    lgn_cli_say_gap(NULL, gap);
    if (reader->cursor && lgn_catch_up_cursor(reader->catch_up).position > 0)
        reader->buffered = lgn_catch_up_cursor(reader->catch_up);
}

/* Explains a silence, once. */
static void note_state(struct reader *reader)
{
    const enum lgn_catch_up_state state = lgn_catch_up_state(reader->catch_up);
    if (state != reader->state && state == LGN_CATCH_UP_WAITING)
        lgn_cli_hint("Waiting for a recording of the stream.");
    if (state != reader->state && state == LGN_CATCH_UP_CONNECTING)
        lgn_cli_hint("Waiting for the server.");
    if (state == LGN_CATCH_UP_AHEAD && reader->ahead_at != reader->output->count) {
        lgn_cli_say("This reader is ahead of the standby that it reads from. Waiting for that to "
                    "catch up, or for a primary.");
        reader->ahead_at = reader->output->count;
    }
    reader->state = state;
}

static int await_more(struct reader *reader)
{
    if (flush(reader) < 0 || lgn_catch_up_wait(reader->catch_up, LGN_CLI_NAP_NS) == 0)
        return reader->output->failure;
    note_state(reader);
    return lgn_cli_output_check(reader->output);
}

static int print(struct reader *reader, int64_t count)
{
    struct lgn_cli_output *output = reader->output;
    int rc = 0;
    while (rc >= 0 && output->failure == 0 && output->count < count && !lgn_cli_is_interrupted()) {
        const int limit = (int)lgn_min(count - output->count, BATCH);
        rc = lgn_catch_up_poll(reader->catch_up,
                               reader->cursor ? print_keeping_place : print_message, reader, limit);
        if (reader->failure < 0)
            rc = lgn_fail_no_memory();
        if (rc == 0)
            rc = await_more(reader);
        if (rc >= 0 && reader->cursor && lgn_monotonic_ns() >= reader->save_due_ns)
            rc = flush_and_save(reader);
    }
    char cause[LGN_ERROR_TEXT_MAX];
    lgn_format(cause, sizeof cause, "%s", lgn_errmsg());
    const int saved = flush_and_save(reader);
    return rc < 0 ? lgn_fail(rc, "%s", cause) : saved;
}

static int open_catch_up(struct reader *reader, struct lgn_cli_connection *connection,
                         const struct history *history)
{
    struct lgn_archive_options archive;
    const int rc = lgn_cli_prepare_archive(connection, &archive);
    if (rc < 0)
        return rc;
    /* The connection has shown that a server is there. The catch-up has a client of its own. */
    lgn_disconnect(connection->client);
    connection->client = NULL;

    const struct lgn_client_options client = lgn_cli_client_options(connection);
    struct lgn_catch_up_options *options =
        LGN_CATCH_UP_OPTIONS(.client = &client, .archive = &archive,
                             .channel = history->stream.channel, .stream_id = history->stream.id,
                             .since_epoch_ms = history->since_epoch_ms, .on_gap = say_gap,
                             .on_missing = pass_gap, .context = reader);
    if (history->replay_only || connection->embedded.server)
        options->flags |= LGN_CATCH_UP_REPLAY_ONLY;
    if (history->skips_purged)
        options->flags |= LGN_CATCH_UP_SKIP_PURGED;
    if (history->skips_gaps)
        options->flags |= LGN_CATCH_UP_SKIP_GAPS;
    if (reader->output->format == LGN_FORMAT_JSON)
        options->flags |= LGN_CATCH_UP_TIMES;
    if (!reader->cursor)
        return lgn_catch_up_open(&reader->catch_up, options);
    options->on_pass = note_passed;
    const int started = lgn_cursor_file_resume(reader->cursor, options);
    reader->buffered = reader->cursor->place;
    return started < 0 ? started : lgn_catch_up_open(&reader->catch_up, options);
}

/* Prints until the count or a signal, and returns 0 for either. */
static int print_history(struct lgn_cli_connection *connection, const struct history *history,
                         struct lgn_cli_output *output)
{
    struct lgn_cursor_file cursor = {0};
    int rc = 0;
    if (history->cursor_path)
        rc = lgn_cursor_file_open(&cursor, history->cursor_path, &history->stream.uri,
                                  history->stream.id);
    if (rc < 0)
        return rc;

    struct reader reader = {
        .output = output, .cursor = history->cursor_path ? &cursor : NULL, .ahead_at = -1};
    rc = open_catch_up(&reader, connection, history);
    if (rc == 0)
        rc = print(&reader, history->count);
    if (!history->skips_gaps)
        rc = lgn_cli_advise_on_damage(rc);
    lgn_catch_up_close(reader.catch_up);
    if (reader.cursor)
        lgn_cursor_file_close(&cursor);
    return rc;
}

/* Returns 1 if the flags ask for the past. */
static int read_start(const struct lgn_cli_arguments *arguments, struct history *history)
{
    const char *since = lgn_cli_option(arguments, "since");
    const bool from_start = lgn_cli_option(arguments, "from-start");
    history->cursor_path = lgn_cli_option(arguments, "cursor");
    history->replay_only = lgn_cli_option(arguments, "replay-only");
    history->skips_purged = lgn_cli_option(arguments, "skip-purged");
    history->skips_gaps = lgn_cli_option(arguments, "skip-gaps");
    if (since && from_start)
        return lgn_fail(LGN_CLI_USAGE, "give --from-start or --since, not both");
    if (since || from_start || history->cursor_path)
        return lgn_cli_moment("--since", since, &history->since_epoch_ms) < 0 ? LGN_CLI_USAGE : 1;
    if (history->replay_only || history->skips_purged || history->skips_gaps ||
        lgn_cli_option(arguments, "archive") || lgn_cli_option(arguments, "replicated"))
        return lgn_fail(LGN_CLI_USAGE, "the live stream needs no archive; to read from one, add "
                                       "--from-start, --since or --cursor");
    return 0;
}

static int run(const struct lgn_cli_arguments *arguments)
{
    struct history wanted = {.count = INT64_MAX};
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
    int rc = has_past ? print_history(&connection, &wanted, &output)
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
               "--from-start, --since or --cursor it prints the stream's recordings in order of "
               "arrival and "
               "then joins the live stream, falls back to the archive when it lags, and outlasts a "
               "restart of the server. At a known gap it says what is missing, and exits with 1.",
    .example = "longeron sub 'aeron:udp?endpoint=localhost:20121' 1001 --count 10",
    .options =
        {
            {"count", "N", "Exit after this many messages."},
            {"from-start", NULL, "Begin with the stream's first recorded message."},
            {"since", "TIME",
             "Begin with what was recorded from then on: 09:30, 10m or 2026-01-31T09:30Z."},
            {"cursor", "FILE", "Keep the place in this file, and resume from it if it has one."},
            {"replay-only", NULL, "Stay on the archive, and never join the live stream."},
            {"skip-purged", NULL,
             "Where messages have been purged, replaced or lost in a failover, say so and go on."},
            LGN_CLI_REPLICATED_OPTION,
            LGN_CLI_SKIP_GAPS_OPTION,
            LGN_CLI_OUTPUT_FORMAT_OPTION,
            LGN_CLI_EMBED_OPTION,
            LGN_CLI_ARCHIVE_OPTIONS,
        },
    .run = run,
};
