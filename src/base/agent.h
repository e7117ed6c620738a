/* An agent is a duty cycle that never blocks. A thread, or a simulator, runs one or several. */
#pragma once

#include "base/clock.h"

struct lgn_sleeper; /* shm/sleeper.h */

struct lgn_agent {
    const char *name;
    void *state;

    /* Does what is ready and returns how much that was. An empty poll is not work. */
    int (*work)(void *state, struct lgn_time now);

    /* Called before the thread sleeps: watches every topic and descriptor that could bring work,
     * and names its next timer. `work` runs once more afterwards, so nothing is missed. */
    void (*watch)(void *state, struct lgn_sleeper *sleeper, struct lgn_time now);
};
