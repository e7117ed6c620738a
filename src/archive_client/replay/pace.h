/* Lets a replay's messages through at the pace at which they arrived, or a multiple of it.
 *
 * Invariant: every due time counts from the first message's, so lateness never adds up.
 * Thread: the replay's.
 */
#pragma once

#include "archive_client/replay/source.h"

/* Zero, with `speed` set, has let nothing through. */
struct lgn_pace {
    double speed;
    int64_t limit; /* Fragments that begin below it are due. */

    bool has_origin;
    int64_t origin_ns;
    struct lgn_arrival_clock clock; /* At the last arrival that was due. */
    struct lgn_arrival_page page;
    int count, next; /* Of the page's arrivals. */
};

/* Call it while a fragment waits at `position`. It raises `limit`, or fails. */
int lgn_pace_step(struct lgn_pace *pace, struct lgn_replay_source *source, int64_t position,
                  int64_t now_ns);

/* When `limit` next rises, or -1 if the source has yet to say. */
int64_t lgn_pace_due_ns(const struct lgn_pace *pace);
