/* Arrival times that a replication has fetched from its source, on their way to the recorder.
 *
 * Invariant: the recorder waits for a time only while the source is known to have it. So what
 * the source replays keeps its times, and what comes straight from a publisher is never held back:
 * it is timed as it arrives here.
 * Thread: the conductor adds, and the recorder takes.
 */
#pragma once

#include "base/queue.h"
#include "store/timestamper.h"
#include "wire/arrival.h"

struct lgn_timeline {
    struct lgn_copied_times copied_times; /* For the recorder. */
    struct lgn_queue arrivals;
    _Atomic int64_t known; /* Every time below this position has been added. */
    _Atomic bool more;     /* The source may have times from there on. */

    _Atomic int64_t wanted; /* The last position at which a frame has waited for them, or -1. */

    /* The recorder's. A position of -1 means none. */
    struct lgn_arrival current, next;
};

/* It begins by waiting for the times from `position` on. NULL for want of memory. */
struct lgn_timeline *lgn_timeline_new(int64_t position);

/* NULL is fine. */
void lgn_timeline_free(struct lgn_timeline *timeline);

/* For the conductor: whether another whole answer fits. */
bool lgn_timeline_has_room(const struct lgn_timeline *timeline);

/* For the conductor: adds one answer. With `follows`, the recorder waits at the live end too. */
void lgn_timeline_add(struct lgn_timeline *timeline, const struct lgn_arrival_page *page,
                      bool follows);

/* For the conductor: the recorder is to wait for nothing more. */
void lgn_timeline_end(struct lgn_timeline *timeline);
