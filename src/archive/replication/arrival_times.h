/* Fetches a Longeron source's arrival times, ahead of the data that they belong to.
 *
 * Invariant: a failure to get times never fails the copy, or holds it up for long.
 * Thread: the conductor.
 */
#pragma once

#include "archive/recording/recorder.h"
#include "archive/runtime/context.h"
#include "archive_client/internal.h"

struct lgn_arrival_times {
    const struct lgn_archive_context *archive;
    struct lgn_recorder *recorder;
    struct lgn_archive *source;
    int64_t source_id;
    bool follows; /* All that comes has been recorded at the source, so it has a time there. */

    struct lgn_timeline *timeline; /* NULL unless times are wanted. It is the subscription's. */
    struct lgn_request *request;
    int64_t asked_ns;
    bool is_awaited; /* A frame was waiting by then. */
    int64_t reached; /* A copy that times frames itself asks now and then, if it has moved. */

    struct lgn_arrival_page page;
};

/* Fills a timeline from `position` on. The caller has set the first five fields. NULL is fine. */
void lgn_arrival_times_begin(struct lgn_arrival_times *times, struct lgn_timeline *timeline,
                             int64_t position);

/* `reached` is how far the copy has got. */
int lgn_arrival_times_step(struct lgn_arrival_times *times, int64_t reached);
void lgn_arrival_times_watch(const struct lgn_arrival_times *times, struct lgn_sleeper *sleeper);
void lgn_arrival_times_end(struct lgn_arrival_times *times);
