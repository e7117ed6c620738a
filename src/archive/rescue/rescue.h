/* Adds to the recordings what was published to them and never recorded, from the logs that the
 * driver has kept. docs/durability.md has the method.
 *
 * A round goes through all the logs. The first is part of opening; another follows later for as
 * long as the disk refuses any.
 * Invariant: the logs of one session are rescued one at a time, oldest first.
 * Thread: the conductor.
 */
#pragma once

#include "archive/rescue/session.h"

/* Set the context's `archive`, `catalog` and `clock`. */
struct lgn_rescue {
    struct lgn_rescue_context context;
    bool is_running;
    struct lgn_task task;
    struct lgn_list paths, marks, sessions;
    size_t next_mark;
    struct lgn_rescue_session *held; /* The next, which waits for another of its stream's. */

    int failures;         /* Of this round. */
    bool is_waiting;      /* The last round had some. */
    int64_t needed_bytes; /* The least room that would let any of them go on. */
    int64_t retry_ns, retry_delay_ns;
};

/* Runs the first round. It blocks, but does not use the client. Only a directory that cannot be
 * examined fails it. */
int lgn_rescue_open(struct lgn_rescue *rescue);

/* Call it about once a second. */
void lgn_rescue_tick(struct lgn_rescue *rescue);

/* Meanwhile a recording is active that has no recording session, so requests must wait. */
static inline bool lgn_rescue_is_running(const struct lgn_rescue *rescue)
{
    return rescue->is_running;
}
