/* What truncate and purge share: saying what will go, asking, and saying what went. */
#pragma once

#include "cli/client/connection.h"
#include "reader/deletion.h"

#define LGN_CLI_YES_OPTION                                                                         \
    {                                                                                              \
        "yes", NULL, "Do not ask."                                                                 \
    }

typedef int lgn_cli_deletion_printer(const struct lgn_cli_arguments *arguments,
                                     const struct lgn_planned_deletion *deletion);

struct lgn_cli_deletion {
    int64_t recording_id;
    enum lgn_deleted_part part;
    int64_t position, epoch_ms; /* A time, unless it is 0, stands for the position. */
};

/* Connects, and gives the plan to `preview` if that is set. Otherwise it asks, deletes and reports.
 */
int lgn_cli_delete(const struct lgn_cli_arguments *arguments, struct lgn_cli_deletion wanted,
                   lgn_cli_deletion_printer *preview);
