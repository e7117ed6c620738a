/* The faults. Each strikes just after some client has begun to do something, and they overlap. */
#pragma once

#include "sim/system/world.h"

void sim_faults_start(void);

/* No more begin. Returns once those under way have passed, and the system has had time to mend. */
void sim_faults_stop(void);

void sim_cut_power(struct sim_site *site);
