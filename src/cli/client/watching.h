/* The options of the commands that watch a server. */
#pragma once

#include "cli/client/connection.h"
#include "monitor/watch.h"

/* clang-format off */
#define LGN_CLI_WATCH_OPTIONS                                                                      \
    LGN_CLI_DIR_OPTION,                                                                            \
    {"archive-dir", "DIR", "Whose disk and errors to check. Default: those of the driver's archive."}
/* clang-format on */

/* Sets the watch up, and reads the duration in the option named, if it was given. */
int lgn_cli_watch_options(const struct lgn_cli_arguments *arguments, struct lgn_watch *watch,
                          const char *duration_option, int64_t *duration_ns);
