#include "monitor/pulse.h"

#include <stdlib.h>

#include "base/bits.h"
#include "base/clock.h"
#include "shm/counter_types.h"

#define STUCK_NS (LGN_STUCK_SECONDS * LGN_SECOND)
/* More than lies between two beats of any driver or client, on their defaults. */
#define BEAT_NS (1500 * LGN_MS)

static void note(struct lgn_pulse *pulse, int64_t value, bool is_expected, int64_t elapsed_ns)
{
    const bool goes_on = pulse->is_expected && is_expected;
    const bool is_still = goes_on && value == pulse->value;
    *pulse = (struct lgn_pulse){
        .value = value,
        .still_ns = is_still ? pulse->still_ns + elapsed_ns : 0,
        .is_expected = is_expected,
        .has_moved = goes_on && (pulse->has_moved || !is_still),
    };
}

void lgn_pulse_note_heartbeat(struct lgn_pulse *pulse, int64_t heartbeat_ms, int64_t now_ms,
                              int64_t elapsed_ns)
{
    note(pulse, heartbeat_ms, heartbeat_ms > 0, elapsed_ns);
    if (pulse->is_expected)
        pulse->age_ns = lgn_min(llabs(now_ms - heartbeat_ms), INT32_MAX) * LGN_MS;
}

/* A queue does not say since when it has waited, so the worst is assumed. */
void lgn_pulse_note_queue(struct lgn_pulse *pulse, int64_t head, int64_t tail, int64_t elapsed_ns)
{
    note(pulse, head, tail != head, elapsed_ns);
    pulse->age_ns = pulse->is_expected ? STUCK_NS : 0;
}

bool lgn_pulse_is_stuck(const struct lgn_pulse *pulse)
{
    return pulse->still_ns >= (pulse->age_ns >= STUCK_NS ? BEAT_NS : STUCK_NS);
}

bool lgn_pulse_is_in_doubt(const struct lgn_pulse *pulse, bool demands_movement)
{
    return pulse->is_expected && !pulse->has_moved && !lgn_pulse_is_stuck(pulse) &&
           (demands_movement || pulse->age_ns >= STUCK_NS);
}
