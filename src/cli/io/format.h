/* How messages are laid out in a pipe or a file. */
#pragma once

#include "cli/command.h"

enum lgn_cli_format { LGN_FORMAT_LINES, LGN_FORMAT_BINARY, LGN_FORMAT_RAW, LGN_FORMAT_JSON };

/* From --format, whose choices end at `last`. */
int lgn_cli_format(const struct lgn_cli_arguments *arguments, enum lgn_cli_format last,
                   enum lgn_cli_format *format);

#define LGN_CLI_OUTPUT_FORMAT_OPTION                                                               \
    {                                                                                              \
        "format", "lines|binary|raw|json",                                                         \
            "lines (the default), binary (a 32-bit little-endian length before each), raw "        \
            "(payloads only) or json (one object a line)."                                         \
    }
