/* The parts of a diagnosis. Each adds its findings.
 *
 * Invariant: a stream is blamed only for a hold that has lasted, so streams that merely open and
 * close raise nothing.
 */
#pragma once

#include "monitor/diagnosis/findings.h"

/* What keeps the server from taking a client or recording. */
void lgn_diagnose_outages(struct lgn_diagnosis *diagnosis);

void lgn_diagnose_damage(struct lgn_diagnosis *diagnosis, enum lgn_health_flag flag);
void lgn_diagnose_exhaustion(struct lgn_diagnosis *diagnosis);
void lgn_diagnose_streams(struct lgn_diagnosis *diagnosis);
void lgn_diagnose_pairs(struct lgn_diagnosis *diagnosis);
void lgn_diagnose_tiers(struct lgn_diagnosis *diagnosis);

void lgn_diagnose_host(struct lgn_diagnosis *diagnosis);
