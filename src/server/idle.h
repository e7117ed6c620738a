/* Aeron's idle strategies, for users who ask for one by name in place of the doorbell.
 *
 * Thread: each belongs to the thread that it idles.
 */
#pragma once

#include <stdatomic.h>

#include "server/config.h"

enum lgn_idle_kind {
    LGN_IDLE_DOORBELL,
    LGN_IDLE_NOOP,
    LGN_IDLE_SPIN,
    LGN_IDLE_YIELD,
    LGN_IDLE_SLEEP,
    LGN_IDLE_BACKOFF,
    LGN_IDLE_CONTROLLABLE,
};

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
