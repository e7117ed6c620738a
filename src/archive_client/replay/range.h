/* Turns a replay's options into a range of positions, by asking its source. */
#pragma once

#include "archive_client/replay/source.h"

/* Zero has not begun. */
struct lgn_range_search {
    size_t step;
    struct lgn_replay_extent extent;
    struct lgn_replay_range range;
};

/* Returns -EINPROGRESS, a failure, or 0 once `range` is final. */
int lgn_range_search_step(struct lgn_range_search *search, struct lgn_replay_source *source,
                          const struct lgn_replay_options *options);
