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
void lgn_pace_keep(struct lgn_pace *pace)
{
    if (lgn_thread_cpu_ns() - pace->cpu_ns < TURN_NS)
        return;
    const struct lgn_pace now = lgn_pace_begin();
    const int64_t took_ns = now.began_ns - pace->began_ns;
    if (took_ns > CROWDED * TURN_NS && took_ns < SHARE * TURN_NS &&
        now.preemptions - pace->preemptions >= 2)
        lgn_sleep_ns(SHARE * TURN_NS - took_ns);
    *pace = lgn_pace_begin();
}
