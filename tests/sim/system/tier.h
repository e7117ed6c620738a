/* Compression, the tier and the hold: their settings and faults, and what they must keep. */
#pragma once

#include "sim/system/model.h"

/* Before the site's first server has run. The second of a pair gets what `model` has. */
void sim_tier_choose(struct sim_site *site, const struct sim_site *model);

/* Now and then a client lets a site's background work catch up with it. */
void sim_tier_linger(const struct sim_site *site);

/* A fault of the object store. It excuses a failure only where local copies go. */
void sim_tier_strike(struct sim_site *site, int64_t duration_ns);

/* For a primary, once the faults have passed and its recordings have stopped. It may restart it. */
void sim_tier_audit(struct sim_site *site);

/* A request that succeeded has removed this message, and perhaps older ones. NULL is fine. */
void sim_judge_hold(const struct sim_recording *recording, const struct sim_message *removed);
