/* Cuts standard input into messages.
 *
 * Invariant: memory is bounded by the longest message allowed, whatever the input holds.
 */
#pragma once

#include "base/span.h"
#include "cli/command.h"

struct lgn_cli_input {
    enum lgn_cli_format format;
    size_t max_length;
    char *bytes; /* The owner's to free. */
    size_t capacity, start, end;
    size_t searched; /* Bytes after `start` that are known to hold no newline. */
    bool has_ended;
    int64_t count;
};

int lgn_cli_input_open(struct lgn_cli_input *input, enum lgn_cli_format format, size_t max_length);

/* Returns 1 with a message that is valid until the next fill, 0 at the end of the input, -EAGAIN
 * when a fill is needed, or a failure that names the line or the message. */
int lgn_cli_input_next(struct lgn_cli_input *input, struct lgn_span *message);

/* Reads what there is, waiting for at most a nap. */
int lgn_cli_input_fill(struct lgn_cli_input *input);
