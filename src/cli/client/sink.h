/* Where replayed messages go: standard output, or with --to a publication. */
#pragma once

#include "cli/client/publisher.h"
#include "cli/io/output.h"

struct lgn_cli_sink {
    int64_t from, position, end; /* For the progress bar. An `end` of 0 shows none. */
    bool publishes;
    int publish_failure;
    struct lgn_cli_publisher publisher;
    struct lgn_cli_output output;
};

/* Turns the sink from its output to `target`, and waits for a subscriber there. */
int lgn_cli_sink_publish_to(struct lgn_cli_sink *sink, struct lgn_cli_link *link,
                            const struct lgn_cli_stream *target, int32_t term_length);

/* An lgn_handler, whose context is the sink. A failure shows in the next check. */
void lgn_cli_sink_deliver(void *context, const struct lgn_message *message);

/* Shows progress, and fails if the replay should not go on. */
int lgn_cli_sink_check(struct lgn_cli_sink *sink);

/* The same, after passing on what is held. Call it before sleeping. */
int lgn_cli_sink_flush(struct lgn_cli_sink *sink);

int lgn_cli_sink_finish(struct lgn_cli_sink *sink);
