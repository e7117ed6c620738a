/* Looks for whatever keeps the archive from taking a client or recording, and shows it in a counter
 * for `doctor` and /healthz. They judge the conductor itself by its heartbeat.
 *
 * Invariant: a stall is counted in looks, not by a clock, so a pause of the whole process is none.
 * Thread: the conductor.
 */
#pragma once

#include "archive/archive.h"
#include "base/map.h"

/* Of something that should move. */
struct lgn_stall {
    int64_t mark, looks;
};

struct lgn_health {
    int64_t store_work; /* The conductor adds to it. */
    struct lgn_stall store, recorder, replayer;
    struct lgn_map damage; /* Positions, by recording id. */
    int64_t new_damage_until_ns;
    int64_t failure_until_ns, next_id_at_failure;
    int64_t report_due_ns;
};

/* Call it about once a second. It also has the store look after its directory. */
void lgn_health_look(struct lgn_archive_server *server);

/* For a recording that failed, or could not start, through no fault of its client. */
void lgn_health_note_failure(struct lgn_archive_server *server);

void lgn_health_note_damage(struct lgn_archive_server *server, int64_t recording_id,
                            int64_t position);

void lgn_health_close(struct lgn_health *health);
