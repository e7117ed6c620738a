#include <inttypes.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

#include <longeron/archive.h>

#include "archive_client/internal.h"
#include "base/assert.h"
#include "base/error.h"
#include "base/text.h"
#include "cli/client/publisher.h"
#include "cli/io/input.h"
#include "cli/io/signals.h"
#include "cli/io/terminal.h"
#include "shm/counter_types.h"

/* How long a receiver that is already listening gets to join. */
#define REMOTE_JOIN_NS (200 * LGN_MS)
#define LOCAL_JOIN_NS (2 * LGN_SECOND)

/* Counts the messages that a recording is known to hold, so that a failure can say what to resend.
 *
 * Invariant: `confirmed` never counts a message that the archive has not promised. Memory follows
 * the messages in flight, not the length of the input.
 */

/* Zero, with `recording` set, is empty. */
struct unconfirmed {
    struct lgn_recording *recording;
    bool has_stopped; /* The recording has, and all of it is kept. */
    int64_t confirmed;
    int64_t *positions; /* Where each later message ends. */
    size_t count, capacity;
};

enum { FIRST_CAPACITY = 4096 };

/* Until the recording stops, a failed sync or a power cut can take back what is not durable. */
static bool is_kept(const struct unconfirmed *sent, size_t index)
{
    const int64_t position = sent->positions[index];
    if (!sent->has_stopped) {
        const int rc = lgn_recording_await(sent->recording, position, LGN_DURABLE, 0);
        if (rc != -ENOTSUP)
            return rc == 0;
    }
    return lgn_recording_await(sent->recording, position, LGN_RECORDED, 0) == 0;
}

/* Brings `confirmed` up to date. */
static void settle(struct unconfirmed *sent)
{
    size_t kept = 0;
    for (size_t doubtful = sent->count; kept < doubtful;) {
        const size_t middle = kept + (doubtful - kept) / 2;
        if (is_kept(sent, middle))
            kept = middle + 1;
        else
            doubtful = middle;
    }
    sent->confirmed += (int64_t)kept;
    sent->count -= kept;
    if (sent->count > 0)
        memmove(sent->positions, sent->positions + kept, sent->count * sizeof *sent->positions);
}

/* Makes room for one more message. Call it before sending, so that none goes out unlisted. */
static int reserve(struct unconfirmed *sent)
{
    if (LGN_LIKELY(sent->count < sent->capacity))
        return 0;
    settle(sent);
    if (sent->count < sent->capacity / 2)
        return 0;
    const size_t capacity = sent->capacity ? 2 * sent->capacity : FIRST_CAPACITY;
    int64_t *positions = realloc(sent->positions, capacity * sizeof *positions);
    if (!positions)
        return lgn_fail_no_memory();
    sent->positions = positions;
    sent->capacity = capacity;
    return 0;
}

static bool is_received_here(struct lgn_client *client, const char *endpoint)
{
    struct lgn_counter_snapshot counter;
    int rc;
    for (int32_t id = 0; endpoint && (rc = lgn_read_counter(client, id, &counter)) != -ERANGE; id++)
        if (rc == 0 && counter.type_id == LGN_TYPE_RCV_CHANNEL && strstr(counter.label, endpoint))
            return true;
    return false;
}

/* Once the archive's spy connects the publication, a receiver that joins misses what went before.
 */
static void let_receivers_join(struct lgn_cli_publisher *publisher, const struct lgn_uri *channel)
{
    const bool here =
        is_received_here(publisher->connection->client, lgn_uri_get(channel, "endpoint"));
    lgn_publication_wait(publisher->publication, here ? LOCAL_JOIN_NS : REMOTE_JOIN_NS);
}

static int start_recording(struct lgn_cli_publisher *publisher, const struct lgn_uri *channel)
{
    struct lgn_cli_connection *connection = publisher->connection;
    if (channel->media == LGN_MEDIA_UDP && !connection->embedded.server)
        let_receivers_join(publisher, channel);
    const int rc = lgn_archive_record(connection->archive, publisher->publication, NULL,
                                      &publisher->recording);
    /* Joining that recording would not do: it stops when the publisher that began it ends. */
    if (rc == -EEXIST && lgn_cli_option(connection->arguments, "concurrent"))
        return lgn_fail(rc, "another publisher of this shared session is recording it, so nothing "
                            "was sent; drop --concurrent to get a recording of your own, or run "
                            "`longeron record` once and drop --record from every publisher");
    return rc;
}

/* It goes on after Ctrl-C for a while, so that what was sent is kept. */
static int await_recorded(const struct lgn_cli_publisher *publisher)
{
    int rc;
    do
        rc = lgn_recording_await(publisher->recording, publisher->position, LGN_RECORDED,
                                 LGN_SECOND);
    while (rc == -ETIMEDOUT && !lgn_cli_is_interrupted());
    return rc == -ETIMEDOUT ? LGN_CLI_INTERRUPTED : rc;
}

/* A full disk takes back nothing that was recorded. Any other failure may have. */
static bool is_in_doubt(const struct lgn_recording *recording)
{
    const int failure = lgn_recording_error(recording);
    return failure < 0 && failure != -ENOSPC;
}

static int finish_recording(struct lgn_cli_publisher *publisher, int64_t count)
{
    const int64_t id = lgn_recording_id(publisher->recording);
    int rc = count > 0 ? await_recorded(publisher) : 0;
    if (rc == 0)
        rc = lgn_recording_stop(publisher->recording, NULL);
    if (rc == 0 && count > 0 && is_in_doubt(publisher->recording))
        rc = lgn_recording_failure(publisher->recording);
    if (rc >= 0)
        lgn_cli_hint("Recorded %s message%s as recording %" PRId64 ".", lgn_cli_count(count).text,
                     lgn_cli_plural(count), id);
    return rc < 0 ? rc : 0;
}

static int send_message(struct lgn_cli_publisher *publisher, struct unconfirmed *unconfirmed,
                        struct lgn_span message)
{
    int rc = unconfirmed->recording ? reserve(unconfirmed) : 0;
    if (rc == 0)
        rc = lgn_cli_publish(publisher, message.bytes, message.length, 0);
    if (rc == 0 && unconfirmed->recording) {
        LGN_ASSERT(unconfirmed->count < unconfirmed->capacity);
        unconfirmed->positions[unconfirmed->count++] = publisher->position;
    }
    return rc;
}

static int send_input(struct lgn_cli_publisher *publisher, struct unconfirmed *unconfirmed,
                      struct lgn_cli_input *input)
{
    const bool shows_progress = !isatty(STDIN_FILENO);
    for (;;) {
        struct lgn_span message;
        int rc = lgn_cli_input_next(input, &message);
        if (rc == 0)
            return 0;
        if (rc > 0) {
            rc = send_message(publisher, unconfirmed, message);
            input->count -= rc < 0;
        } else if (rc == -EAGAIN) {
            if (shows_progress && input->count > 0)
                lgn_cli_progress("%s messages sent", lgn_cli_count(input->count).text);
            rc = lgn_cli_publisher_check(publisher);
            if (rc == 0)
                rc = lgn_cli_input_fill(input);
        }
        if (rc < 0)
            return rc;
    }
}

/* Adds to a failure's message where in the input to go on from. */
static int fail_midway(int failure, struct unconfirmed *unconfirmed, enum lgn_cli_format format)
{
    char cause[LGN_ERROR_TEXT_MAX * 3 / 4], doubt[128] = "";
    lgn_format(cause, sizeof cause, "%s", lgn_errmsg());
    const char *unit = format == LGN_FORMAT_LINES ? "line" : "message";
    const int64_t id = lgn_recording_id(unconfirmed->recording);
    settle(unconfirmed);
    if (!unconfirmed->has_stopped && unconfirmed->count > 0)
        lgn_format(doubt, sizeof doubt,
                   " It may hold later ones too: see `longeron replay %" PRId64 " --last 1`.", id);
    lgn_set_errmsg("Recording %" PRId64 " holds %" PRId64 " %s%s of this input; send again from "
                   "%s %" PRId64 ".%s",
                   id, unconfirmed->confirmed, unit, lgn_cli_plural(unconfirmed->confirmed), unit,
                   unconfirmed->confirmed + 1, doubt);
    if (failure != LGN_CLI_INTERRUPTED)
        return lgn_fail(failure, "%s. %s", cause, lgn_errmsg());
    lgn_cli_say("%s", lgn_errmsg());
    return failure;
}

/* Whatever stops the input, the messages before it are still delivered and recorded. */
static int publish_input(struct lgn_cli_publisher *publisher, enum lgn_cli_format format)
{
    struct lgn_cli_input input;
    struct unconfirmed unconfirmed = {.recording = publisher->recording};
    int sent = lgn_cli_input_open(&input, format, lgn_max_message_length(publisher->publication));
    if (sent == 0)
        sent = send_input(publisher, &unconfirmed, &input);
    free(input.bytes);
    char cause[LGN_ERROR_TEXT_MAX];
    lgn_format(cause, sizeof cause, "%s", lgn_errmsg());

    int rc = publisher->recording ? finish_recording(publisher, input.count) : 0;
    unconfirmed.has_stopped =
        rc == 0 || rc == -ENOSPC || (rc == -EPIPE && !is_in_doubt(unconfirmed.recording));
    /* Behind an embedded driver the archive is the receiver, and it has just confirmed the end. */
    if (rc == 0 && !publisher->recording)
        rc = lgn_cli_publisher_finish(publisher);
    if (sent < 0)
        rc = lgn_fail(sent, "%s", cause);
    if (rc < 0 && publisher->recording)
        rc = fail_midway(rc, &unconfirmed, format);
    free(unconfirmed.positions);
    return rc;
}

static int pub(struct lgn_cli_connection *connection, const struct lgn_cli_stream *stream,
               enum lgn_cli_format format)
{
    const bool records = lgn_cli_option(connection->arguments, "record");
    struct lgn_uri channel = stream->uri;
    int rc = 0;
    if (records && channel.media == LGN_MEDIA_UDP && !lgn_uri_get(&channel, "ssc"))
        rc = lgn_uri_set(&channel, "ssc", "true");
    if (rc == 0)
        rc = records ? lgn_cli_connect_archive(connection) : lgn_cli_connect(connection);

    struct lgn_cli_publisher publisher = {0};
    if (rc == 0)
        rc = lgn_cli_publisher_open(&publisher, connection, &channel, stream->id,
                                    lgn_cli_option(connection->arguments, "concurrent"));
    if (rc == 0 && records)
        rc = start_recording(&publisher, &channel);
    return rc < 0 ? rc : publish_input(&publisher, format);
}

static int run(const struct lgn_cli_arguments *arguments)
{
    struct lgn_cli_stream stream;
    enum lgn_cli_format format;
    if (lgn_cli_stream(arguments->operands[0], arguments->operands[1], &stream) < 0 ||
        lgn_cli_format(arguments, LGN_FORMAT_BINARY, &format) < 0)
        return LGN_CLI_USAGE;
    struct lgn_cli_connection connection = {.arguments = arguments};
    return lgn_cli_disconnect(&connection, pub(&connection, &stream, format));
}

const struct lgn_cli_command lgn_pub_command = {
    .name = "pub",
    .operands = "CHANNEL STREAM",
    .min_operands = 2,
    .max_operands = 2,
    .summary = "Publish standard input as messages.",
    .details = "Each line is one message, sent as soon as it is read, without its newline. Empty "
               "lines and a last line with no newline count, and a carriage return stays in its "
               "message. It waits for a subscriber, and for slow ones, so nothing is dropped.",
    .example = "echo hello | longeron pub 'aeron:udp?endpoint=localhost:20121' 1001",
    .options =
        {
            {"record", NULL,
             "Record the messages, with or without a subscriber. Exit status 0 then means that all "
             "are recorded."},
            {"concurrent", NULL, "Share one session with other concurrent publishers."},
            {"format", "lines|binary",
             "lines (the default) or binary (a 32-bit little-endian length before each)."},
            LGN_CLI_EMBED_OPTION,
            LGN_CLI_ARCHIVE_OPTIONS,
        },
    .run = run,
};
