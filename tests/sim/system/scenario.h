/* Runs the whole system from one seed, and ends the process: with 0 if every promise was kept. */
#pragma once

#include "sim/system/world.h"

/* `root` is an empty directory in memory. */
_Noreturn void sim_run(uint64_t seed, const char *root, struct sim_trace *trace);
