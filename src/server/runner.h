/* The threads that run the driver's three agents, or the archive's.
 *
 * Invariant: a pass reads the clock once, and tells that time to each of its agents.
 * Thread: one starts and stops them.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/agent.h"
#include "server/config.h"
#include "server/layout.h"
#include "shm/sleeper.h"

/* Aeron's idle strategies, for users who ask for one by name in place of the doorbell. */
enum lgn_idle_kind {
    LGN_IDLE_DOORBELL,
    LGN_IDLE_NOOP,
    LGN_IDLE_SPIN,
    LGN_IDLE_YIELD,
    LGN_IDLE_SLEEP,
    LGN_IDLE_BACKOFF,
    LGN_IDLE_CONTROLLABLE,
};

/* Each belongs to the thread that it idles. */
struct lgn_idler {
    enum lgn_idle_kind kind;
    int64_t spins, yields, shortest_ns, longest_ns;
    const _Atomic int64_t *control; /* The counter that steers LGN_IDLE_CONTROLLABLE. */
    int64_t empty_passes, sleep_ns;
};

int lgn_idler_init(struct lgn_idler *idler, const struct lgn_thread_config *config,
                   const _Atomic int64_t *control);

/* Call it after every pass. */
void lgn_idler_idle(struct lgn_idler *idler, int work_count);

enum { LGN_RUNNER_AGENTS = 3 };

struct lgn_runner {
    struct lgn_agent agents[LGN_RUNNER_AGENTS];
    int agent_count;
    int64_t slice_ns;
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
