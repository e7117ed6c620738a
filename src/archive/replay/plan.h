/* What a replay request asks for: its range, checked against the recording, and its channel. */
#pragma once

#include "archive/control/call.h"
#include "store/entry.h"
#include "wire/uri.h"

struct lgn_replay_range {
    int64_t position;
    int64_t end; /* INT64_MAX for as far as it can go. */
};

/* `limit` is how far the replay could go now, and `limit_moves` whether that may rise. */
int lgn_plan_range(struct lgn_call *call, const struct lgn_catalog_entry *entry, int64_t limit,
                   bool limit_moves, struct lgn_replay_range *range);

/* The channel of a publication whose positions equal the recording's, from `position` on.
 * `linger_ns` applies if the request names none; -1 leaves it to the driver. */
int lgn_plan_channel(const struct lgn_call *call, const struct lgn_catalog_entry *entry,
                     int64_t position, int64_t linger_ns, char channel[LGN_URI_MAX + 1]);
