/* The threads that run the driver's three agents, or the archive's.
 *
 * Invariant: a pass reads the clock once, and tells that time to each of its agents.
 * Thread: one starts and stops them.
 */
#pragma once

#include <pthread.h>

#include "base/agent.h"
#include "server/idle.h"
#include "server/layout.h"
#include "shm/sleeper.h"

enum { LGN_CREW_AGENTS = 3 };

struct lgn_runner {
    struct lgn_agent agents[LGN_CREW_AGENTS];
    int agent_count;
    struct lgn_idler idler;
    struct lgn_sleeper sleeper;
    atomic_bool stopping;
    pthread_t thread;
    char padding[LGN_CACHE_LINE]; /* Each thread writes its own runner on every pass. */
};

/* Zero has no threads. */
struct lgn_crew {
    struct lgn_runner runners[LGN_LAYOUT_THREADS];
    int count;
};

/* `idle_control` steers the controllable idle strategy, and may be NULL. After a failure some
 * threads may be running, so stop the crew. */
int lgn_crew_start(struct lgn_crew *crew, const struct lgn_layout *layout,
                   const struct lgn_agent agents[LGN_CREW_AGENTS], struct lgn_doorbell *doorbell,
                   const _Atomic int64_t *idle_control);

void lgn_crew_stop(struct lgn_crew *crew);
