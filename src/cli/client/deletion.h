/* What truncate and purge share: saying what will go, asking, and saying what went. */
#pragma once

#include "cli/client/catalog.h"

#define LGN_CLI_YES_OPTION                                                                         \
    {                                                                                              \
        "yes", NULL, "Do not ask."                                                                 \
    }

struct lgn_cli_deletion {
    const struct lgn_cli_recording *recording;
    int64_t from, to;
    const char *part; /* "all", "the start" or "the end". */
};

typedef int lgn_cli_recording_action(struct lgn_cli_link *link,
                                     const struct lgn_cli_recording *recording, int64_t operand);

/* Connects, finds the recording, acts on it and disconnects. */
int lgn_cli_with_recording(const struct lgn_cli_arguments *arguments, int64_t id, int64_t operand,
                           lgn_cli_recording_action *action);

int lgn_cli_check_stopped(const struct lgn_cli_recording *recording);
int lgn_cli_deletion_confirm(struct lgn_cli_link *link, const struct lgn_cli_deletion *deletion);
int lgn_cli_deletion_report(const struct lgn_cli_link *link,
                            const struct lgn_cli_deletion *deletion, int files);
