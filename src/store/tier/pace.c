#include "store/tier/pace.h"

#include <sys/resource.h>

#include "store/tier/state.h"

#define TURN_NS (10 * LGN_MS)

enum { SHARE = 40, CROWDED = 4 };

struct lgn_pace lgn_pace_begin(void)
{
    struct rusage usage = {0};
    (void)getrusage(RUSAGE_THREAD, &usage);
    return (struct lgn_pace){lgn_monotonic_ns(), lgn_thread_cpu_ns(), usage.ru_nivcsw};
}

/* A turn that took long without being preempted was only waiting for the disk. */
int64_t lgn_pace_pause_ns(struct lgn_pace before, struct lgn_pace after)
{
    const int64_t took_ns = after.began_ns - before.began_ns;
    const bool is_crowded =
        took_ns > CROWDED * TURN_NS && after.preemptions - before.preemptions >= 2;
    return is_crowded ? lgn_max(SHARE * TURN_NS - took_ns, 0) : 0;
}

void lgn_pace_keep(struct lgn_pace *pace)
{
    if (lgn_thread_cpu_ns() - pace->cpu_ns < TURN_NS)
        return;
    const int64_t pause_ns = lgn_pace_pause_ns(*pace, lgn_pace_begin());
    if (pause_ns > 0)
        lgn_sleep_ns(pause_ns);
    *pace = lgn_pace_begin();
}
