/* The end of a run, once the faults have passed: every promise is called in. */
#pragma once

#include "sim/system/world.h"

/* Each archive has stopped every recording, gives all that it confirmed, and records a new stream.
 */
void sim_audit_archives(void);

/* Each server stops cleanly, and `verify` finds the damage that was done and no other. The sites
 * are left off. */
void sim_audit_files(void);
