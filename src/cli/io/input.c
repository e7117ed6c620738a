#include "cli/io/input.h"

#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/assert.h"
#include "cli/io/signals.h"

enum { CHUNK = 256 * 1024, PREFIX = sizeof(int32_t) };

int lgn_cli_input_open(struct lgn_cli_input *input, enum lgn_cli_format format, size_t max_length)
{
    *input = (struct lgn_cli_input){
        .format = format, .max_length = max_length, .capacity = PREFIX + max_length + CHUNK};
    input->bytes = malloc(input->capacity);
    return input->bytes ? 0 : lgn_fail_no_memory();
}

static int fail_too_long(const struct lgn_cli_input *input, const char *unit, const char *also)
{
    return lgn_fail(-EMSGSIZE,
                    "%s %" PRId64 " is longer than this channel's longest message, %zu bytes; "
                    "%sraise term-length in the channel: a message may be an eighth of a term, up "
                    "to 16 MiB",
                    unit, input->count + 1, input->max_length, also);
}

static int next_line(struct lgn_cli_input *input, struct lgn_span *message)
{
    const char *line = input->bytes + input->start;
    const size_t held = input->end - input->start;
    const char *newline = memchr(line + input->searched, '\n', held - input->searched);
    const size_t length = newline ? (size_t)(newline - line) : held;
    if (length > input->max_length)
        return fail_too_long(input, "line", "");
    if (!newline && !input->has_ended) {
        input->searched = held;
        return -EAGAIN;
    }
    *message = (struct lgn_span){line, length};
    input->start += length + (newline != NULL);
    input->searched = 0;
    return 1;
}

static int next_record(struct lgn_cli_input *input, struct lgn_span *message)
{
    const char *record = input->bytes + input->start;
    const size_t held = input->end - input->start;
    const size_t length = held >= PREFIX ? (uint32_t)lgn_get_i32(record) : 0;
    if (length > input->max_length)
        return fail_too_long(input, "message", "check that the input is in binary format, or ");
    if (held < PREFIX + length && !input->has_ended)
        return -EAGAIN;
    if (held < PREFIX + length)
        return lgn_fail(-EBADMSG,
                        "the input ends in the middle of message %" PRId64
                        "; each needs a 32-bit little-endian length, then that many bytes",
                        input->count + 1);
    *message = (struct lgn_span){record + PREFIX, length};
    input->start += PREFIX + length;
    return 1;
}

int lgn_cli_input_next(struct lgn_cli_input *input, struct lgn_span *message)
{
    if (input->start == input->end)
        return input->has_ended ? 0 : -EAGAIN;
    const int rc =
        input->format == LGN_FORMAT_LINES ? next_line(input, message) : next_record(input, message);
    input->count += rc > 0;
    return rc;
}

int lgn_cli_input_fill(struct lgn_cli_input *input)
{
    if (input->start > 0) {
        input->end -= input->start;
        memmove(input->bytes, input->bytes + input->start, input->end);
        input->start = 0;
    }
    struct pollfd readable = {.fd = STDIN_FILENO, .events = POLLIN};
    if (poll(&readable, 1, (int)(LGN_CLI_NAP_NS / LGN_MS)) <= 0)
        return 0;
    LGN_ASSERT(input->end + CHUNK <= input->capacity);
    const ssize_t length = read(STDIN_FILENO, input->bytes + input->end, CHUNK);
    if (length < 0 && errno != EINTR && errno != EAGAIN)
        return lgn_fail(-EIO, "cannot read standard input: %s", strerror(errno));
    input->has_ended = length == 0;
    input->end += (size_t)lgn_max(length, 0);
    return 0;
}
