#include "cli/io/output.h"

#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/assert.h"
#include "base/clock.h"
#include "base/text.h"
#include "cli/io/report.h"
#include "cli/io/signals.h"

/* How long a stalled reader may hold up an interrupted command. */
enum { GRACE_MS = 500 };

void lgn_cli_output_init(struct lgn_cli_output *output, enum lgn_cli_format format)
{
    struct stat status;
    *output = (struct lgn_cli_output){.format = format,
                                      .is_terminal = isatty(STDOUT_FILENO),
                                      .is_file = fstat(STDOUT_FILENO, &status) == 0 &&
                                                 S_ISREG(status.st_mode)};
}

static int await_room(int timeout_ms)
{
    struct pollfd writable = {.fd = STDOUT_FILENO, .events = POLLOUT};
    return poll(&writable, 1, timeout_ms) > 0 ? writable.revents : 0;
}

static int write_all(const char *bytes, size_t length)
{
    while (length > 0) {
        size_t step = length;
        if (lgn_cli_is_interrupted()) {
            if (!await_room(GRACE_MS))
                return LGN_CLI_INTERRUPTED;
            step = length < PIPE_BUF ? length : PIPE_BUF; /* So much never blocks. */
        }
        const ssize_t written = write(STDOUT_FILENO, bytes, step);
        if (written >= 0) {
            bytes += written;
            length -= (size_t)written;
        } else if (errno == EAGAIN) {
            await_room(GRACE_MS);
        } else if (errno == EPIPE) {
            return LGN_CLI_READER_GONE;
        } else if (errno != EINTR) {
            return lgn_fail(-EIO, "cannot write to standard output: %s", strerror(errno));
        }
    }
    return 0;
}

int lgn_cli_output_flush(struct lgn_cli_output *output)
{
    LGN_ASSERT(output->used <= sizeof output->bytes);
    if (output->failure == 0)
        output->failure = write_all(output->bytes, output->used);
    output->used = 0;
    return output->failure;
}

bool lgn_cli_is_reader_gone(void)
{
    return await_room(0) & (POLLERR | POLLHUP);
}

int lgn_cli_output_check(struct lgn_cli_output *output)
{
    if (output->failure == 0 && lgn_cli_is_reader_gone())
        output->failure = LGN_CLI_READER_GONE;
    return output->failure;
}

static inline void put(struct lgn_cli_output *output, const void *bytes, size_t length)
{
    if (LGN_UNLIKELY(length > sizeof output->bytes - output->used)) {
        if (lgn_cli_output_flush(output) < 0)
            return;
        if (length > sizeof output->bytes) {
            output->failure = write_all(bytes, length);
            return;
        }
    }
    memcpy(output->bytes + output->used, bytes, length);
    output->used += length;
}

static void put_escaped(struct lgn_cli_output *output, struct lgn_span raw)
{
    while (raw.length > 0) {
        const size_t length = (size_t)lgn_max((int64_t)lgn_utf8_length(raw), 1);
        char escaped[16] = "\t";
        if (raw.bytes[0] != '\t')
            lgn_escape((struct lgn_span){raw.bytes, length}, escaped, sizeof escaped);
        put(output, escaped, strlen(escaped));
        raw = (struct lgn_span){raw.bytes + length, raw.length - length};
    }
}

json_t *lgn_cli_json_base64(struct lgn_span bytes)
{
    const size_t capacity = sodium_base64_encoded_len(bytes.length, sodium_base64_VARIANT_ORIGINAL);
    char *text = malloc(capacity);
    if (text)
        sodium_bin2base64(text, capacity, (const unsigned char *)bytes.bytes, bytes.length,
                          sodium_base64_VARIANT_ORIGINAL);
    json_t *value = json_string_nocheck(text);
    free(text);
    return value;
}

static int put_json_text(const char *text, size_t length, void *output)
{
    put(output, text, length);
    return 0;
}

/* As text, since jq and JavaScript would round the number to a quarter of a microsecond. */
static json_t *to_rfc_3339(int64_t time_ns)
{
    const time_t seconds = time_ns / LGN_SECOND;
    struct tm utc;
    char date[32];
    if (time_ns < 0 || !gmtime_r(&seconds, &utc) || !strftime(date, sizeof date, "%FT%T", &utc))
        return json_null();
    return json_sprintf("%s.%09" PRId64 "Z", date, time_ns % LGN_SECOND);
}

json_t *lgn_cli_json_envelope(const struct lgn_recorded_message *message)
{
    return json_pack(
        "{so so sI si si sI sI}", "time", to_rfc_3339(message->time_ns), "recording_id",
        message->recording_id < 0 ? json_null() : json_integer(message->recording_id), "position",
        LGN_JSON_INT(message->position), "session_id", message->session_id, "stream_id",
        message->stream_id, "reserved_value", LGN_JSON_INT(message->reserved_value), "length",
        LGN_JSON_INT(message->length));
}

void lgn_cli_output_json(struct lgn_cli_output *output, json_t *value, size_t flags)
{
    flags |= JSON_COMPACT | JSON_ENCODE_ANY | (output->is_terminal ? JSON_ENSURE_ASCII : 0);
    if (!value || json_dump_callback(value, put_json_text, output, flags) < 0)
        output->failure = lgn_fail_no_memory();
    json_decref(value);
}

void lgn_cli_output_bytes(struct lgn_cli_output *output, struct lgn_span bytes)
{
    put(output, bytes.bytes, bytes.length);
}

static void put_json(struct lgn_cli_output *output, const struct lgn_recorded_message *message)
{
    const struct lgn_span payload = {message->data, message->length};
    const bool is_text = lgn_is_utf8(payload);
    json_t *object = lgn_cli_json_envelope(message);
    if (json_object_set_new_nocheck(object, is_text ? "text" : "base64",
                                    is_text ? json_stringn_nocheck(payload.bytes, payload.length)
                                            : lgn_cli_json_base64(payload)) < 0)
        output->failure = lgn_fail_no_memory();
    lgn_cli_output_json(output, object, 0);
}

bool lgn_cli_output_stays_atomic(const struct lgn_cli_output *output,
                                 const struct lgn_message *message)
{
    enum { LONGEST_ESCAPE = 6, LONGEST_FRAMING = 256 };
    const size_t growth = output->format == LGN_FORMAT_JSON ? LONGEST_ESCAPE : 1;
    return output->used + growth * message->length + LONGEST_FRAMING <= PIPE_BUF;
}

void lgn_cli_output_recorded(struct lgn_cli_output *output,
                             const struct lgn_recorded_message *message)
{
    output->count++;
    switch (output->format) {
    case LGN_FORMAT_LINES:
        if (output->is_terminal)
            put_escaped(output, (struct lgn_span){message->data, message->length});
        else
            put(output, message->data, message->length);
        put(output, "\n", 1);
        break;
    case LGN_FORMAT_BINARY:
        put(output, &(int32_t){(int32_t)message->length}, sizeof(int32_t));
        put(output, message->data, message->length);
        break;
    case LGN_FORMAT_RAW:
        put(output, message->data, message->length);
        break;
    case LGN_FORMAT_JSON:
        put_json(output, message);
        put(output, "\n", 1);
        break;
    }
}

void lgn_cli_output_message(void *context, const struct lgn_message *message)
{
    const struct lgn_recorded_message live = lgn_cli_as_recorded(message, -1, LGN_NO_TIME);
    lgn_cli_output_recorded(context, &live);
}
