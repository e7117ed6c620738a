/* Looks for whatever keeps the archive from taking a client or recording, and shows it in a counter
 * for `doctor` and /healthz. They judge the conductor itself by its heartbeat.
 *
 * Invariant: a stall is counted in looks, not by a clock, so a pause of the whole process is none.
 * Thread: the conductor.
 */
#pragma once

#include "archive/rescue/rescue.h"
#include "archive/standing/standings.h"

struct lgn_health {
    struct lgn_archive_context *archive;
    const struct lgn_archive_catalog *catalog;
    const struct lgn_rescue *rescue;
    const struct lgn_control_sessions *sessions;
    const struct lgn_recording_subscriptions *subscriptions;
    struct lgn_standings *standings;
    const struct lgn_replays *replays;

    int64_t store_work; /* The conductor adds to it. */
    struct lgn_stall store, recorder, replayer;
    int64_t report_due_ns;
};

/* Call it about once a second. It also has the store look after its directory. */
void lgn_health_look(struct lgn_health *health);
