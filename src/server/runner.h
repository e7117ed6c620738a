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

enum { LGN_RUNNER_AGENTS = 3 };

struct lgn_runner {
    struct lgn_agent agents[LGN_RUNNER_AGENTS];
    int agent_count;
    struct lgn_idler idler;
    struct lgn_sleeper sleeper;
    atomic_bool stopping;
    pthread_t thread;
    char padding[LGN_CACHE_LINE]; /* Each thread writes its own runner on every pass. */
};

/* Zero has no threads. */
struct lgn_runners {
    struct lgn_runner each[LGN_LAYOUT_THREADS];
    int count;
};

/* `idle_control` steers the controllable idle strategy, and may be NULL. After a failure some
 * threads may be running, so stop them. */
int lgn_runners_start(struct lgn_runners *runners, const struct lgn_layout *layout,
                      const struct lgn_agent agents[LGN_RUNNER_AGENTS],
                      struct lgn_doorbell *doorbell, const _Atomic int64_t *idle_control);

void lgn_runners_stop(struct lgn_runners *runners);
