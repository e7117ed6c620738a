/* A standing recording, as its counter shows it. */
#pragma once

#include "monitor/snapshot.h"
#include <longeron/archive.h>

struct lgn_seen_standing {
    int64_t archive_id;
    int64_t data_epoch_ms; /* When it last had data, or 0. */
    int32_t stream_id;
    enum lgn_standing_state state;
    char channel[384];
    const char *problem; /* In the counter; or "". */
};

/* False for any other counter, and for one that has no value yet. */
bool lgn_seen_standing_read(const struct lgn_seen_counter *counter,
                            struct lgn_seen_standing *standing);

/* Such as "disk-full". */
const char *lgn_standing_state_name(enum lgn_standing_state state);
