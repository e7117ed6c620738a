/* Fetches a Longeron source's arrival times, ahead of the data that they belong to.
 *
 * Invariant: a failure to get times never fails or stalls the copy.
 * Thread: the conductor.
 */
#pragma once

#include "archive_client/internal.h"

struct lgn_copy;

struct lgn_times {
    bool wanted;
    struct lgn_request *request;
    /* Once the source has had no more to give, it is asked now and then, if the copy has moved. */
    int64_t ask_at_ns, reached;

    int64_t known;
    struct lgn_arrival arrivals[LGN_ARRIVALS_MAX];
};

/* Call it once the copy has its intake. */
void lgn_times_begin(struct lgn_copy *copy);

int lgn_times_step(struct lgn_copy *copy);
void lgn_times_watch(const struct lgn_copy *copy, struct lgn_sleeper *sleeper);
void lgn_times_end(struct lgn_copy *copy);
