#include "monitor/liveness.h"

#include <stdlib.h>

#include "base/bits.h"
#include "base/clock.h"
#include "shm/counter_types.h"

#define STUCK_NS (LGN_STUCK_SECONDS * LGN_SECOND)
/* More than lies between two beats of any driver or client, on their defaults. */
#define BEAT_NS (1500 * LGN_MS)

static void note(struct lgn_liveness *liveness, int64_t value, bool is_expected, int64_t elapsed_ns)
{
    const bool goes_on = liveness->is_expected && is_expected;
    const bool is_still = goes_on && value == liveness->value;
    *liveness = (struct lgn_liveness){
        .value = value,
        .still_ns = is_still ? liveness->still_ns + elapsed_ns : 0,
        .is_expected = is_expected,
        .has_moved = goes_on && (liveness->has_moved || !is_still),
    };
}

void lgn_liveness_note_heartbeat(struct lgn_liveness *liveness, int64_t heartbeat_ms,
                                 int64_t now_ms, int64_t elapsed_ns)
{
    note(liveness, heartbeat_ms, heartbeat_ms > 0, elapsed_ns);
    if (liveness->is_expected)
        liveness->age_ns = lgn_min(llabs(now_ms - heartbeat_ms), INT32_MAX) * LGN_MS;
}

/* A queue does not say since when it has waited, so the worst is assumed. */
void lgn_liveness_note_queue(struct lgn_liveness *liveness, int64_t head, int64_t tail,
                             int64_t elapsed_ns)
{
    note(liveness, head, tail != head, elapsed_ns);
    liveness->age_ns = liveness->is_expected ? STUCK_NS : 0;
}

bool lgn_liveness_is_stuck(const struct lgn_liveness *liveness)
{
    return liveness->still_ns >= (liveness->age_ns >= STUCK_NS ? BEAT_NS : STUCK_NS);
}

bool lgn_liveness_is_in_doubt(const struct lgn_liveness *liveness, bool demands_movement)
{
    return liveness->is_expected && !liveness->has_moved && !lgn_liveness_is_stuck(liveness) &&
           (demands_movement || liveness->age_ns >= STUCK_NS);
}
