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
    enum lgn_promise promise; /* What --await asks for. */
    bool has_stopped;         /* The recording has, and all of it is kept. */
    int64_t confirmed, confirmed_position;
    int64_t *positions; /* Where each later message ends. */
    size_t count, capacity;
    int64_t timeout_ns, give_up_ns; /* For the standby to get beyond `replicated`. */
    int64_t replicated;
};

/* Further ahead of its standby than the second, the input waits. */
enum { FIRST_CAPACITY = 4096, UNREPLICATED_MAX = 1 << 22 };

/* Until the recording stops, a failed sync or a power cut can take back what is not durable. */
static bool is_kept(const struct unconfirmed *sent, size_t index)
{
    const int64_t position = sent->positions[index];
    if (sent->promise == LGN_REPLICATED)
        return position <= lgn_recording_replicated(sent->recording);
    if (!sent->has_stopped || sent->promise == LGN_DURABLE) {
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
    if (kept > 0)
        sent->confirmed_position = sent->positions[kept - 1];
    sent->confirmed += (int64_t)kept;
    sent->count -= kept;
    if (sent->count > 0)
        memmove(sent->positions, sent->positions + kept, sent->count * sizeof *sent->positions);
}

/* Waits up to `nap_ns` for a message. Returns -EINPROGRESS for as long as the standby gets further
 * within each timeout. */
static int look_for_replicated(struct unconfirmed *sent, int64_t position, int64_t nap_ns)
{
    const int rc = lgn_recording_await(sent->recording, position, LGN_REPLICATED, nap_ns);
    if (rc != -ETIMEDOUT) {
        sent->give_up_ns = 0;
        return rc;
    }
    if (sent->give_up_ns == 0 || lgn_recording_replicated(sent->recording) > sent->replicated) {
        sent->replicated = lgn_recording_replicated(sent->recording);
        /* An answer is held back for a while, and the next is asked for at the next look. */
        sent->give_up_ns =
            lgn_monotonic_ns() + sent->timeout_ns + 2 * LGN_REPLICATED_PATIENCE_MS * LGN_MS;
    }
    if (lgn_monotonic_ns() < sent->give_up_ns)
        return -EINPROGRESS;
    return lgn_fail(rc,
                    "nothing more was confirmed as replicated within %g s; see `longeron role` "
                    "for whether the standby is there, or raise --timeout",
                    (double)sent->timeout_ns / LGN_SECOND);
}

/* Keeps a question with the archive, whose answers settle() goes by. */
static int ask_replicated(struct unconfirmed *sent)
{
    const int rc = sent->promise == LGN_REPLICATED && sent->count > 0
                       ? look_for_replicated(sent, sent->positions[sent->count - 1], 0)
                       : 0;
    return rc == -EINPROGRESS ? 0 : rc;
}

static int await_replicated(struct unconfirmed *sent, int64_t position)
{
    int rc;
    while ((rc = look_for_replicated(sent, position, LGN_CLI_NAP_NS)) == -EINPROGRESS)
        if (lgn_cli_is_interrupted())
            return LGN_CLI_INTERRUPTED;
    return rc;
}

/* Makes room for one more message. Call it before sending, so that none goes out unlisted. */
static int reserve(struct unconfirmed *sent)
{
    if (LGN_LIKELY(sent->count < sent->capacity))
        return 0;
    int rc = ask_replicated(sent);
    if (rc == 0 && sent->promise == LGN_REPLICATED && sent->capacity >= UNREPLICATED_MAX)
        rc = await_replicated(sent, sent->positions[sent->count / 2]);
    if (rc < 0)
        return rc;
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
static int await_kept(const struct lgn_cli_publisher *publisher, enum lgn_promise promise)
{
    int rc;
    do
        rc = lgn_recording_await(publisher->recording, publisher->position, promise, LGN_SECOND);
    while (rc == -ETIMEDOUT && !lgn_cli_is_interrupted());
    return rc == -ETIMEDOUT ? LGN_CLI_INTERRUPTED : rc;
}

/* A full disk takes back nothing that was recorded. Any other failure may have. */
static bool is_in_doubt(const struct lgn_recording *recording)
{
    const int failure = lgn_recording_error(recording);
    return failure < 0 && failure != -ENOSPC;
}

static int finish_recording(struct lgn_cli_publisher *publisher, enum lgn_promise promise,
                            int64_t count)
{
    int rc =
        count > 0 ? await_kept(publisher, promise == LGN_DURABLE ? LGN_DURABLE : LGN_RECORDED) : 0;
    if (rc == 0)
        rc = lgn_recording_stop(publisher->recording, NULL);
    if (rc == 0 && count > 0 && is_in_doubt(publisher->recording))
        rc = lgn_recording_failure(publisher->recording);
    return rc < 0 ? rc : 0;
}

/* What was recorded before a failure may yet be replicated, and need not be sent again then. */
static int finish_replication(struct unconfirmed *sent, int failure)
{
    char cause[LGN_ERROR_TEXT_MAX];
    lgn_format(cause, sizeof cause, "%s", lgn_errmsg());
    size_t count = sent->count;
    while (failure < 0 && count > 0 &&
           sent->positions[count - 1] > lgn_recording_stop_position(sent->recording))
        count--;
    const int rc = count > 0 ? await_replicated(sent, sent->positions[count - 1]) : 0;
    return failure < 0 && rc != -EROFS ? lgn_fail(failure, "%s", cause) : rc;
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
                rc = ask_replicated(unconfirmed);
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
    char cause[LGN_ERROR_TEXT_MAX * 3 / 4], doubt[128] = "", level[64] = "";
    lgn_format(cause, sizeof cause, "%s", lgn_errmsg());
    const char *unit = format == LGN_FORMAT_LINES ? "line" : "message";
    const int64_t id = lgn_recording_id(unconfirmed->recording);
    settle(unconfirmed);
    const bool is_replicated = unconfirmed->promise == LGN_REPLICATED;
    if (unconfirmed->promise != LGN_RECORDED)
        lgn_format(level, sizeof level, " as %s, up to position %" PRId64,
                   is_replicated ? "replicated" : "durable", unconfirmed->confirmed_position);
    if ((!unconfirmed->has_stopped || is_replicated) && unconfirmed->count > 0)
        lgn_format(doubt, sizeof doubt,
                   " It may hold later ones too: see `longeron replay %" PRId64 " --last 1`.", id);
    lgn_set_errmsg("Recording %" PRId64 " holds %" PRId64 " %s%s of this input%s; send again from "
                   "%s %" PRId64 ".%s",
                   id, unconfirmed->confirmed, unit, lgn_cli_plural(unconfirmed->confirmed), level,
                   unit, unconfirmed->confirmed + 1, doubt);
    if (failure != LGN_CLI_INTERRUPTED)
        return lgn_fail(failure, "%s. %s", cause, lgn_errmsg());
    lgn_cli_say("%s", lgn_errmsg());
    return failure;
}

/* Whatever stops the input, the messages before it are still delivered and recorded. */
static int publish_input(struct lgn_cli_publisher *publisher, enum lgn_cli_format format,
                         enum lgn_promise promise)
{
    struct lgn_cli_input input;
    struct unconfirmed unconfirmed = {.recording = publisher->recording,
                                      .promise = promise,
                                      .timeout_ns = publisher->connection->timeout_ns};
    int sent = lgn_cli_input_open(&input, format, lgn_max_message_length(publisher->publication));
    if (sent == 0)
        sent = send_input(publisher, &unconfirmed, &input);
    free(input.bytes);
    char cause[LGN_ERROR_TEXT_MAX];
    lgn_format(cause, sizeof cause, "%s", lgn_errmsg());

    int rc = publisher->recording ? finish_recording(publisher, promise, input.count) : 0;
    unconfirmed.has_stopped =
        rc == 0 || rc == -ENOSPC || (rc == -EPIPE && !is_in_doubt(unconfirmed.recording));
    if (promise == LGN_REPLICATED)
        rc = finish_replication(&unconfirmed, rc);
    if (rc == 0 && publisher->recording)
        lgn_cli_hint("Recorded %s message%s as recording %" PRId64 ".",
                     lgn_cli_count(input.count).text, lgn_cli_plural(input.count),
                     lgn_recording_id(publisher->recording));
    /* Behind an embedded driver the archive is the receiver, and it has just confirmed the end. */
    if (rc == 0 && !publisher->recording)
        rc = lgn_cli_publisher_finish(publisher);
    if (sent < 0 && rc != -EROFS)
        rc = lgn_fail(sent, "%s", cause);
    if (rc < 0 && publisher->recording)
        rc = fail_midway(rc, &unconfirmed, format);
    free(unconfirmed.positions);
    return rc;
}

/* So that nothing is sent that could never be confirmed. */
static int check_standby(struct lgn_archive *archive)
{
    struct lgn_archive_role role = {.size = sizeof role};
    const int rc = lgn_archive_role(archive, &role);
    if (rc < 0 || role.flags & LGN_ROLE_IS_PAIRED)
        return rc;
    return lgn_fail(-ENOLINK, "this archive has no standby, so nothing was sent; start one with "
                              "`longeron serve --standby-of`, or use --await durable");
}

static int check_sync(const struct lgn_cli_publisher *publisher)
{
    int64_t position;
    const int rc =
        lgn_archive_position(publisher->connection->archive, lgn_recording_id(publisher->recording),
                             LGN_POSITION_DURABLE, &position);
    return rc == -ENOTSUP ? lgn_fail(rc, "this archive is stock or never syncs, so it does not say "
                                         "what is durable, and nothing was sent; drop --await")
                          : rc;
}

static int pub(struct lgn_cli_connection *connection, const struct lgn_cli_stream *stream,
               enum lgn_cli_format format, enum lgn_promise promise)
{
    const bool records = lgn_cli_option(connection->arguments, "record");
    struct lgn_uri channel = stream->uri;
    int rc = 0;
    if (records && channel.media == LGN_MEDIA_UDP && !lgn_uri_get(&channel, "ssc"))
        rc = lgn_uri_set(&channel, "ssc", "true");
    if (rc == 0)
        rc = records ? lgn_cli_connect_archive(connection) : lgn_cli_connect(connection);
    if (rc == 0 && promise == LGN_REPLICATED)
        rc = check_standby(connection->archive);

    struct lgn_cli_publisher publisher = {.connection = connection};
    if (rc == 0)
        rc = lgn_cli_publisher_open(&publisher, connection, &channel, stream->id,
                                    lgn_cli_option(connection->arguments, "concurrent"));
    if (rc == 0 && records)
        rc = start_recording(&publisher, &channel);
    if (rc == 0 && promise == LGN_DURABLE)
        rc = check_sync(&publisher);
    return rc < 0 ? rc : publish_input(&publisher, format, promise);
}

static int read_promise(const struct lgn_cli_arguments *arguments, enum lgn_promise *promise)
{
    static const char *const names[] = {
        [LGN_RECORDED] = "recorded", [LGN_DURABLE] = "durable", [LGN_REPLICATED] = "replicated"};
    const char *text = lgn_cli_option(arguments, "await");
    if (text && !lgn_cli_option(arguments, "record"))
        return lgn_fail(LGN_CLI_USAGE, "--await goes with --record");
    for (*promise = LGN_RECORDED; *promise <= LGN_REPLICATED; ++*promise)
        if (!text || lgn_is_one_of(text, names[*promise]))
            return 0;
    return lgn_fail(LGN_CLI_USAGE, "--await is recorded, durable or replicated, not \"%s\"", text);
}

static int run(const struct lgn_cli_arguments *arguments)
{
    struct lgn_cli_stream stream;
    enum lgn_cli_format format;
    enum lgn_promise promise = LGN_RECORDED;
    if (read_promise(arguments, &promise) < 0 ||
        lgn_cli_stream(arguments->operands[0], arguments->operands[1], &stream) < 0 ||
        lgn_cli_format(arguments, LGN_FORMAT_BINARY, &format) < 0)
        return LGN_CLI_USAGE;
    struct lgn_cli_connection connection = {.arguments = arguments};
    return lgn_cli_disconnect(&connection, pub(&connection, &stream, format, promise));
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
            {"await", "recorded|durable|replicated",
             "With --record, what exit status 0 means: recorded (the default), durable (they "
             "survive a power cut) or replicated (the standby has them durably too). The last "
             "fails once the standby has got no further for --timeout."},
            {"concurrent", NULL, "Share one session with other concurrent publishers."},
            {"format", "lines|binary",
             "lines (the default) or binary (a 32-bit little-endian length before each)."},
            LGN_CLI_EMBED_OPTION,
            LGN_CLI_ARCHIVE_OPTIONS,
        },
    .run = run,
};
