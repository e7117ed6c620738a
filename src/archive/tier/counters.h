/* Shows compression and the tier to monitors, as the counters from LGN_TYPE_TIER on. An archive
 * that uses neither has none.
 *
 * Thread: the conductor.
 */
#pragma once

#include "archive/runtime/context.h"
#include "store/tier.h"

/* Zero is new. The counters are freed with the client. */
struct lgn_tier_counters {
    struct lgn_counter *items[LGN_TIER_COUNTERS];
    bool has_limits;       /* Retention's, or --min-free. */
    int64_t unanswered_ns; /* When a request was last found to make no progress, or 0. */
};

/* It blocks. `url` is empty if there is no tier. */
int lgn_tier_counters_add(struct lgn_tier_counters *counters, struct lgn_archive_context *archive,
                          const char *url);

void lgn_tier_counters_show(struct lgn_tier_counters *counters, struct lgn_archive_context *archive,
                            const struct lgn_tier_status *status);
