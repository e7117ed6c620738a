/* Runs the whole system from one seed, and ends the process: with 0 if every promise was kept. */
#pragma once

#include "sim/system/world.h"

/* `root` is an empty directory in memory. It returns only if every promise was kept. */
typedef void sim_scenario(const char *root);

sim_scenario sim_lone_scenario; /* Up to three servers, each with an archive of its own. */
sim_scenario sim_pair_scenario; /* A primary and its standby. */

_Noreturn void sim_run(sim_scenario *scenario, uint64_t seed, const char *root,
                       struct sim_trace *trace);
