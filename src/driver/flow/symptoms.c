#include "driver/flow/symptoms.h"

#include "base/clock.h"
#include "shm/counter_types.h"

#define HEARD_NS LGN_SECOND
#define QUIET_NS (400 * LGN_MS)
#define STUCK_NS (200 * LGN_MS)
#define LASTING_NS LGN_SECOND
#define PROBE_NS (2 * LGN_SECOND)
#define PROBE_AGAIN_NS (150 * LGN_MS)
#define OVERFLOW_SHOWN_NS (10 * LGN_SECOND)
#define NAK_PAUSE_NS (500 * LGN_MS)

enum { UNANSWERED_MAX = 5 };

void lgn_symptoms_init(struct lgn_symptoms *symptoms, int64_t now_ns)
{
    *symptoms = (struct lgn_symptoms){.packet_ns = now_ns,
                                      .data_ns = now_ns,
                                      .overflow_ns = now_ns - OVERFLOW_SHOWN_NS,
                                      .gap_position = LGN_NO_GAP,
                                      .probed_ns = now_ns - PROBE_NS};
}

static bool is_heard(const struct lgn_symptoms *symptoms, int64_t now_ns)
{
    return now_ns - symptoms->packet_ns < HEARD_NS;
}

bool lgn_symptoms_is_stuck(const struct lgn_symptoms *symptoms, int64_t now_ns)
{
    return symptoms->gap_position != LGN_NO_GAP && now_ns - symptoms->gap_since_ns >= STUCK_NS &&
           is_heard(symptoms, now_ns);
}

bool lgn_symptoms_step(struct lgn_symptoms *symptoms, int64_t gap_position, bool may_be_idle,
                       int64_t now_ns)
{
    if (gap_position != symptoms->gap_position) {
        symptoms->gap_position = gap_position;
        symptoms->gap_since_ns = now_ns;
    }
    const bool is_stuck = lgn_symptoms_is_stuck(symptoms, now_ns);
    const bool is_quiet =
        !may_be_idle && now_ns - symptoms->data_ns >= QUIET_NS && is_heard(symptoms, now_ns);
    if (!is_stuck && !is_quiet) {
        symptoms->unanswered = 0;
        return false;
    }
    const bool is_in_doubt =
        symptoms->unanswered > 0 || (is_stuck && symptoms->answered_ns < symptoms->gap_since_ns);
    if (now_ns - symptoms->probed_ns < (is_in_doubt ? PROBE_AGAIN_NS : PROBE_NS))
        return false;
    symptoms->probed_ns = now_ns;
    symptoms->unanswered += symptoms->unanswered <= UNANSWERED_MAX;
    return true;
}

void lgn_symptoms_on_answer(struct lgn_symptoms *symptoms, int64_t now_ns)
{
    symptoms->answered_ns = now_ns;
    symptoms->unanswered = 0;
}

int lgn_symptoms_faults(const struct lgn_symptoms *symptoms, int64_t now_ns)
{
    const int overflow =
        now_ns - symptoms->overflow_ns < OVERFLOW_SHOWN_NS ? LGN_FAULT_SOCKET_FULL : 0;
    if (symptoms->unanswered > UNANSWERED_MAX)
        return overflow | LGN_FAULT_NO_WAY_BACK;
    const bool loses_repairs = lgn_symptoms_is_stuck(symptoms, now_ns) &&
                               now_ns - symptoms->gap_since_ns >= LASTING_NS &&
                               symptoms->answered_ns >= symptoms->gap_since_ns;
    return overflow | (loses_repairs ? LGN_FAULT_REPAIRS_LOST : 0);
}

int64_t lgn_repeated_nak_note(struct lgn_repeated_nak *nak, int64_t position, int64_t now_ns)
{
    if (position < nak->position || now_ns - nak->last_ns >= NAK_PAUSE_NS)
        *nak = (struct lgn_repeated_nak){position, now_ns, now_ns};
    if (position == nak->position)
        nak->last_ns = now_ns;
    return nak->last_ns - nak->first_ns >= LASTING_NS ? nak->last_ns + NAK_PAUSE_NS : 0;
}
