/* purge --dry-run: says what would be deleted, and changes nothing. */
#pragma once

#include "cli/client/deletion.h"

#define LGN_CLI_RULE_OPTIONS                                                                       \
    {"retain-bytes", "SIZE", "With --dry-run and no ID: try this rule of serve's."},               \
        {"retain-age", "AGE", "Likewise."}, {"min-free", "SIZE", "Likewise."},                     \
        {"retain-streams", "LIST", "Likewise."},                                                   \
    {                                                                                              \
        "archive-dir", "DIR",                                                                      \
            "The files to try them on. Default: $AERON_ARCHIVE_DIR, or aeron-archive."             \
    }

/* Whether any of those was given. */
bool lgn_cli_has_rule_options(const struct lgn_cli_arguments *arguments);

int lgn_cli_preview_rules(const struct lgn_cli_arguments *arguments);
int lgn_cli_preview_deletion(const struct lgn_cli_arguments *arguments,
                             const struct lgn_planned_deletion *deletion);
