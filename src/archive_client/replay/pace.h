/* Lets a replay's messages through at the pace at which they arrived, or a multiple of it.
 *
 * Invariant: every due time counts from the first message's, so lateness never adds up.
 * Thread: the replay's.
 */
#pragma once

#include "archive_client/arrivals.h"
#include "archive_client/session.h"

struct lgn_pace {
    struct lgn_archive *archive;
    int64_t recording_id;
    double speed;
    int64_t limit; /* Fragments that begin below it are due. */

    bool has_origin;
    int64_t origin_ns;
    struct lgn_arrival_clock clock; /* At the last arrival that was due. */
    struct lgn_request *fetch;
    struct lgn_arrival arrivals[LGN_ARRIVALS_MAX];
    int count, next;       /* Of `arrivals`. */
    int64_t next_position; /* Where the last of them ends. */
};

/* NULL for want of memory. */
struct lgn_pace *lgn_pace_new(struct lgn_archive *archive, int64_t recording_id, double speed);
void lgn_pace_free(struct lgn_pace *pace);

/* Call these while a fragment waits at `position`. The first raises `limit`, or fails. */
int lgn_pace_step(struct lgn_pace *pace, int64_t position, int64_t now_ns);
void lgn_pace_watch(const struct lgn_pace *pace, struct lgn_sleeper *sleeper);
