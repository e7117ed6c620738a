/* Writes messages to standard output, in large writes.
 *
 * Invariant: the first failure is kept and nothing is written after it, so handlers need not check.
 */
#pragma once

#include <jansson.h>

#include "cli/command.h"
#include <longeron/archive.h>

enum { LGN_CLI_OUTPUT_BUFFER = 128 * 1024 };

struct lgn_cli_output {
    enum lgn_cli_format format;
    bool is_terminal, is_file;
    int failure;
    int64_t count;
    size_t used;
    char bytes[LGN_CLI_OUTPUT_BUFFER];
};

void lgn_cli_output_init(struct lgn_cli_output *output, enum lgn_cli_format format);

/* JSON has null for a time of LGN_NO_TIME, and for a recording id below 0. */
void lgn_cli_output_recorded(struct lgn_cli_output *output,
                             const struct lgn_recorded_message *message);

/* An lgn_handler for live messages, whose context is the output. */
void lgn_cli_output_message(void *context, const struct lgn_message *message);

/* For a line that is made in parts. The second releases `value`, and takes NULL for a failure. */
void lgn_cli_output_bytes(struct lgn_cli_output *output, struct lgn_span bytes);
void lgn_cli_output_json(struct lgn_cli_output *output, json_t *value, size_t flags);
json_t *
lgn_cli_json_envelope(const struct lgn_recorded_message *message); /* All but the payload. */
json_t *lgn_cli_json_base64(struct lgn_span bytes);

/* Whether a pipe is sure to take what is buffered and this message all at once, or not at all. */
bool lgn_cli_output_stays_atomic(const struct lgn_cli_output *output,
                                 const struct lgn_message *message);

static inline struct lgn_recorded_message lgn_cli_as_recorded(const struct lgn_message *message,
                                                              int64_t recording_id, int64_t time_ns)
{
    return (struct lgn_recorded_message){.data = message->data,
                                         .length = message->length,
                                         .time_ns = time_ns,
                                         .recording_id = recording_id,
                                         .position = message->position,
                                         .reserved_value = message->reserved_value,
                                         .session_id = message->session_id,
                                         .stream_id = message->stream_id};
}

/* Each returns the failure that is kept, which is LGN_CLI_READER_GONE for a closed pipe. */
int lgn_cli_output_flush(struct lgn_cli_output *output);

/* For a quiet stream: notices a closed pipe without writing to it. */
int lgn_cli_output_check(struct lgn_cli_output *output);

bool lgn_cli_is_reader_gone(void);
