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
void lgn_diagnose_wire(struct lgn_diagnosis *diagnosis, const struct lgn_seen_stream *stream);

/* For a network publication that has no subscriber. */
void lgn_diagnose_silence(struct lgn_diagnosis *diagnosis, const struct lgn_seen_stream *stream);
void lgn_diagnose_host(struct lgn_diagnosis *diagnosis);

/* The subscription that the publication was most likely meant for, or NULL. */
struct lgn_near_miss {
    const struct lgn_seen_subscription *subscription;
    const char *difference; /* "stream id", "endpoint" or "session id". */
};

struct lgn_near_miss lgn_find_near_miss(const struct lgn_snapshot *snapshot,
                                        const struct lgn_seen_stream *publication);
