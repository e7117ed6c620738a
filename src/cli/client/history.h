/* `sub` from the past: a stream's recordings and then the live stream, through restarts. */
#pragma once

#include "cli/client/connection.h"
#include "cli/io/output.h"

struct lgn_cli_history {
    struct lgn_cli_stream stream;
    int64_t since_epoch_ms;  /* 0: from the start. */
    const char *cursor_path; /* May be NULL. A place in it beats the time. */
    bool replay_only, skips_purged;
    int64_t count;
};

/* Prints until the count or a signal, and returns 0 for either. */
int lgn_cli_print_history(struct lgn_cli_connection *connection,
                          const struct lgn_cli_history *history, struct lgn_cli_output *output);
