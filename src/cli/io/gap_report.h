/* A gap as every report gives it in JSON. */
#pragma once

#include "cli/io/report.h"
#include "wire/gap_text.h"

/* NULL only for want of memory. */
json_t *lgn_cli_json_gap(const struct lgn_gap *gap);
