#include "archive/recording/timeline.h"

#include <stdlib.h>

#include "base/assert.h"

#define MS_MAX (INT64_MAX / LGN_MS)

enum { CAPACITY = 8 * LGN_ARRIVALS_MAX, NONE = -1 };

struct lgn_timeline *lgn_timeline_new(int64_t position)
{
    struct lgn_timeline *timeline = calloc(1, sizeof *timeline);
    if (!timeline || lgn_queue_init(&timeline->arrivals, sizeof timeline->next, CAPACITY) < 0) {
        free(timeline);
        return NULL;
    }
    timeline->known = position;
    timeline->more = true;
    timeline->current.position = timeline->next.position = NONE;
    return timeline;
}

void lgn_timeline_free(struct lgn_timeline *timeline)
{
    if (timeline)
        lgn_queue_free(&timeline->arrivals);
    free(timeline);
}

bool lgn_timeline_has_room(const struct lgn_timeline *timeline)
{
    return lgn_queue_room(&timeline->arrivals) >= LGN_ARRIVALS_MAX;
}

void lgn_timeline_add(struct lgn_timeline *timeline, const struct lgn_arrival *arrivals, int count,
                      int64_t known)
{
    LGN_ASSERT_THREAD(LGN_ARCHIVE_CONDUCTOR_THREAD);
    LGN_ASSERT(lgn_timeline_has_room(timeline));
    /* A source's answer is checked here: whatever it says, the recorder must get past it. */
    int64_t last = NONE;
    for (int i = 0; i < count; i++) {
        const struct lgn_arrival *arrival = &arrivals[i];
        if (arrival->position > last && arrival->position < known && arrival->epoch_ms > 0 &&
            arrival->epoch_ms < MS_MAX && arrival->shift_ms > -MS_MAX &&
            arrival->shift_ms < MS_MAX && arrival->wait_ms >= 0) {
            lgn_queue_push(&timeline->arrivals, arrival);
            last = arrival->position;
        }
    }
    const bool advanced = known > atomic_load(&timeline->known);
    if (advanced && last != NONE)
        atomic_store(&timeline->known, known);
    atomic_store(&timeline->more, advanced && last != NONE && count == LGN_ARRIVALS_MAX);
}

void lgn_timeline_end(struct lgn_timeline *timeline)
{
    atomic_store(&timeline->more, false);
}

int64_t lgn_timeline_at(struct lgn_timeline *timeline, int64_t position,
                        struct lgn_timestamper *timestamper)
{
    LGN_ASSERT_THREAD(LGN_RECORDER_THREAD);
    /* The reverse of the order in which they are stored, so each load is covered by the next. */
    const bool more = atomic_load(&timeline->more);
    const int64_t known = atomic_load(&timeline->known);
    struct lgn_arrival *next = &timeline->next;
    while ((next->position != NONE || lgn_queue_pop(&timeline->arrivals, next)) &&
           next->position <= position) {
        timeline->current = *next;
        next->position = NONE;
    }
    timestamper->is_copying = position < known;
    if (position >= known)
        return more ? 0 : INT64_MAX;

    /* What precedes the source's first time came at any time up to it. */
    const struct lgn_arrival *timed =
        timeline->current.position != NONE ? &timeline->current : next;
    const int64_t wait_us = timed == next ? UINT32_MAX : timed->wait_ms * INT64_C(1000);
    timestamper->copied =
        (struct lgn_block_time){.time_ns = timed->epoch_ms * LGN_MS,
                                .shift_ns = timed->shift_ms * LGN_MS,
                                .wait_us = (uint32_t)lgn_min(wait_us, UINT32_MAX)};
    timestamper->is_copy_untimed = timed->is_untimed;
    return (next->position != NONE ? lgn_min(next->position, known) : known) - position;
}
