/* Checks a message's lengths, and finds its blocks, its groups' entries and its variable data. */
#pragma once

#include <longeron/schema.h>

#include "sbe/column.h"

/* A message may decode to so much, and a thousand times its length more. */
enum { LGN_SBE_WEIGHT_MAX = 16 * 1024 * 1024 };

/* Adds rows to the columns under `block`, which is the message's type, and returns about how many
 * bytes they will decode to. After a failure, truncate `block`. */
int64_t lgn_sbe_walk(const struct lgn_schema *schema, struct lgn_sbe_column *block,
                     const struct lgn_recorded_message *message);

/* If `failure` is -EPROTO, puts which message it was before the cause. `type` may be NULL. */
int lgn_sbe_blame(int failure, const struct lgn_recorded_message *message, const char *type);
