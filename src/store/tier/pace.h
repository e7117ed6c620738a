/* Holds background work to a small share of a core while others want the cores. A low priority does
 * not: threads that yield when idle hand it whole time slices, and their streams then stand still.
 *
 * Thread: the one that is paced.
 */
#pragma once

#include <stdint.h>

struct lgn_pace {
    int64_t began_ns, cpu_ns, preemptions;
};

struct lgn_pace lgn_pace_begin(void);

/* How long to rest after a turn of work between these two readings. */
int64_t lgn_pace_pause_ns(struct lgn_pace before, struct lgn_pace after);

/* For about each millisecond of work. It may sleep, for under half a second. */
void lgn_pace_keep(struct lgn_pace *pace);
