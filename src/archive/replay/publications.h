/* The driver's publications, whoever made them, as its counters show them.
 *
 * Thread: the conductor.
 */
#pragma once

#include "client/internal.h"
#include "shm/counters.h"

struct lgn_driver_publication {
    int64_t registration_id;
    int32_t session_id, stream_id;
    int32_t counter_id;
    bool is_archives; /* A replay's or a control session's, closed ones included. */
};

/* Moves on to the next, from a `counter_id` of LGN_NO_COUNTER. False at the end. */
bool lgn_driver_publication_next(struct lgn_client *client,
                                 struct lgn_driver_publication *publication);
