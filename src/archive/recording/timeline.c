#include "archive/recording/timeline.h"

#include <stdlib.h>

#include "base/assert.h"

enum { CAPACITY = 4 * LGN_ARRIVALS_MAX, NONE = -1 };

static int64_t time_at(struct lgn_copied_times *times, int64_t position,
                       struct lgn_timestamper *timestamper)
{
    LGN_ASSERT_THREAD(LGN_RECORDER_THREAD);
    struct lgn_timeline *timeline = LGN_CONTAINER_OF(times, struct lgn_timeline, copied_times);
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
    if (position >= known && more)
        atomic_store(&timeline->wanted, position);
    if (position >= known)
        return more ? 0 : INT64_MAX;

    const struct lgn_arrival *current = &timeline->current;
    timestamper->copied = (struct lgn_block_time){
        .time_ns = current->time_ns, .shift_ns = current->shift_ns, .wait_us = current->wait_us};
    timestamper->is_copy_untimed = current->position == NONE || current->is_untimed;
    return (next->position != NONE ? lgn_min(next->position, known) : known) - position;
}

struct lgn_timeline *lgn_timeline_new(int64_t position)
{
    struct lgn_timeline *timeline = calloc(1, sizeof *timeline);
    if (!timeline || lgn_queue_init(&timeline->arrivals, sizeof timeline->next, CAPACITY) < 0) {
        free(timeline);
        return NULL;
    }
    timeline->copied_times.at = time_at;
    timeline->known = position;
    timeline->more = true;
    timeline->wanted = NONE;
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

void lgn_timeline_add(struct lgn_timeline *timeline, const struct lgn_arrival_page *page,
                      bool follows)
{
    LGN_ASSERT_THREAD(LGN_ARCHIVE_CONDUCTOR_THREAD);
    LGN_ASSERT(lgn_timeline_has_room(timeline));
    /* Whatever a source says, the recorder must get past it. */
    const bool advances = page->count > 0 && page->next_position > atomic_load(&timeline->known);
    for (int i = 0; advances && i < page->count; i++) {
        /* The two archives' clocks have stepped differently, but are taken to agree now. */
        struct lgn_arrival arrival = page->arrivals[i];
        if (__builtin_sub_overflow(arrival.shift_ns, page->shift_ns, &arrival.shift_ns))
            arrival.shift_ns = 0;
        lgn_queue_push(&timeline->arrivals, &arrival);
    }
    if (advances)
        atomic_store(&timeline->known, page->next_position);
    const bool is_idle = page->count == 0 && page->next_position == timeline->known;
    atomic_store(&timeline->more, advances ? page->has_more || follows : follows && is_idle);
}

void lgn_timeline_end(struct lgn_timeline *timeline)
{
    atomic_store(&timeline->more, false);
}
