/* Says in plain words what is wrong with a server, and what to do about it.
 *
 * Invariant: a stream is blamed only for a hold that has lasted, so streams that merely open and
 * close raise nothing. Findings hold users' text unescaped.
 */
#pragma once

#include "monitor/watch.h"

enum { LGN_FINDING_TEXT_MAX = 1536 };

struct lgn_finding {
    const char *kind; /* A stable name, for scripts. */
    char problem[LGN_FINDING_TEXT_MAX], remedy[LGN_FINDING_TEXT_MAX];
};

/* Zero it, and set the first three. */
struct lgn_diagnosis {
    const struct lgn_watch *watch;
    int64_t patience_ns;     /* How long a hold must have lasted. */
    bool searches_processes; /* For clients that do not tell their process; see processes.h. */

    struct lgn_list findings;
    bool is_incomplete;
};

/* Free the diagnosis whatever the result. */
int lgn_diagnose(struct lgn_diagnosis *diagnosis);

/* Only the part of it that keeps the server from taking a client or recording. */
void lgn_diagnose_outages(struct lgn_diagnosis *diagnosis);

void lgn_diagnosis_free(struct lgn_diagnosis *diagnosis);

/* ---- For the checks ---- */

void lgn_diagnosis_add(struct lgn_diagnosis *diagnosis, const char *kind, const char *remedy,
                       const char *format, ...) LGN_PRINTF(4, 5);

bool lgn_diagnosis_has(const struct lgn_diagnosis *diagnosis, const char *kind);

/* The flags of all the driver's archives: each trouble that any has, and whether all are open. */
int64_t lgn_diagnosis_health(const struct lgn_diagnosis *diagnosis);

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
