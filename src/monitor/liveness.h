/* Tells from successive looks whether a heartbeat, or a queue's head, is moving.
 *
 * Invariant: nothing is stuck unless it has been seen to stand still, so no step of the wall clock
 * raises an alarm.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Zero has had no look. */
struct lgn_liveness {
    int64_t value;
    int64_t still_ns; /* For how long every look has found that value. */
    int64_t age_ns;   /* How long it claims to have had it. */
    bool is_expected; /* It should be moving. */
    bool has_moved;   /* Since it came to be expected. */
};

/* For a heartbeat in epoch time. 0 is none. */
void lgn_liveness_note_heartbeat(struct lgn_liveness *liveness, int64_t heartbeat_ms,
                                 int64_t now_ms, int64_t elapsed_ns);
void lgn_liveness_note_queue(struct lgn_liveness *liveness, int64_t head, int64_t tail,
                             int64_t elapsed_ns);

bool lgn_liveness_is_stuck(const struct lgn_liveness *liveness);

/* Whether it takes more looks to tell, which is never for long. With `demands_movement`, a
 * heartbeat that is merely recent does not tell. */
bool lgn_liveness_is_in_doubt(const struct lgn_liveness *liveness, bool demands_movement);
