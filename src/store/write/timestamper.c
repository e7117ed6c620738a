#include "store/timestamper.h"

#include <stdlib.h>

#include "base/assert.h"
#include "store/clock/history.h"

#define STEP_NS (LGN_CLOCK_STEP_MS * LGN_MS)

/* A copy goes to and fro between its source's times and ours. Each turn would count as a step. */
#define SKEW_NS (10 * LGN_SECOND)

void lgn_timestamper_note_taken(struct lgn_timestamper *timestamper, int64_t position,
                                int32_t term_length, int64_t now_ns)
{
    if (position - timestamper->mark_position < term_length || !timestamper->empty_ns)
        return;
    if (timestamper->mark_ns > timestamper->empty_ns && now_ns >= timestamper->settled_ns)
        timestamper->empty_ns = timestamper->mark_ns;
    timestamper->mark_position = position;
    timestamper->mark_ns = now_ns;
}

static uint32_t longer(uint32_t wait_us, int64_t more_ns)
{
    return (uint32_t)lgn_min(wait_us + lgn_max(more_ns, 0) / LGN_US + (more_ns % LGN_US > 0),
                             UINT32_MAX);
}

static int64_t difference(int64_t a, int64_t b)
{
    int64_t result = 0;
    return __builtin_sub_overflow(a, b, &result) || result == INT64_MIN ? 0 : result;
}

/* Returns the time now, which is later than any that the clock has given. */
static int64_t read_clock(struct lgn_pass_clock *clock, struct lgn_time now)
{
    const int64_t step_ns = difference(now.epoch_ns - now.ns, clock->offset_ns);
    if (LGN_UNLIKELY(llabs(step_ns) >= STEP_NS)) {
        clock->offset_ns += step_ns;
        clock->shift_ns = lgn_add_saturating(clock->shift_ns, step_ns);
        clock->last_ns = clock->last_ns ? lgn_add_saturating(clock->last_ns, step_ns) : 0;
    }
    clock->last_ns = lgn_max(lgn_max(now.epoch_ns, LGN_MS), lgn_add_saturating(clock->last_ns, 1));
    return clock->last_ns;
}

static uint32_t wait_of(struct lgn_timestamper *timestamper, int64_t began_ns, int64_t ended_ns)
{
    if (!timestamper->empty_ns) {
        timestamper->looked_ns = began_ns;
        timestamper->stalled_until_ns = 0;
    }
    lgn_timestamper_note_look(timestamper, began_ns);
    lgn_timestamper_note_look(timestamper, ended_ns);
    return timestamper->empty_ns >= timestamper->stalled_until_ns
               ? 0
               : longer(0, ended_ns - lgn_max(timestamper->stalled_from_ns, timestamper->empty_ns));
}

/* Makes `next` fit after `last`, at least `rise_ns` later. A clock that is a little behind is made
 * to wait. One that is far behind has stepped, unseen, since runs cannot have overlapped. */
static void follow_on(struct lgn_timestamper *timestamper, const struct lgn_block_time *last,
                      struct lgn_block_time *next, int64_t rise_ns)
{
    const int64_t time_fall_ns = lgn_add_saturating(last->time_ns - next->time_ns, rise_ns);
    const int64_t step_ns = difference(next->shift_ns, last->shift_ns);
    const int64_t fall_ns = lgn_add_saturating(time_fall_ns, step_ns);
    if (llabs(step_ns) >= STEP_NS || fall_ns >= (timestamper->has_stamped ? SKEW_NS : STEP_NS)) {
        const int64_t unseen_ns = -lgn_max(fall_ns, 0);
        timestamper->correction_ns = lgn_add_saturating(timestamper->correction_ns, unseen_ns);
        next->shift_ns = lgn_add_saturating(next->shift_ns, unseen_ns);
        next->steps += next->steps < INT32_MAX;
        return;
    }
    const int64_t lift_ns = lgn_max(lgn_max(fall_ns, time_fall_ns), 0);
    next->time_ns = lgn_add_saturating(next->time_ns, lift_ns);
    if (lift_ns >= STEP_NS)
        next->wait_us = longer(next->wait_us, lift_ns);
}

static struct lgn_block_time stamp_exactly(struct lgn_timestamper *timestamper,
                                           const struct lgn_block_time *last)
{
    struct lgn_block_time next = timestamper->copied;
    timestamper->is_untimed = timestamper->is_copy_untimed || next.time_ns == 0;
    if (next.time_ns == 0)
        return (struct lgn_block_time){last->time_ns, last->shift_ns, last->steps, 0};
    const int64_t steps = (int64_t)next.steps + timestamper->added_steps;
    next.steps = (int32_t)lgn_max(lgn_min(steps, INT32_MAX), INT32_MIN);
    /* A new index has no block to follow, and blocks that were migrated count from below zero. */
    if ((last->time_ns || timestamper->has_stamped) && !lgn_block_times_are_ordered(last, &next)) {
        next.steps = last->steps + (last->steps < INT32_MAX);
        timestamper->added_steps = (int32_t)((int64_t)next.steps - timestamper->copied.steps);
    }
    return next;
}

struct lgn_block_time lgn_timestamper_stamp(struct lgn_timestamper *timestamper,
                                            const struct lgn_block_time *last, struct lgn_time now)
{
    if (LGN_UNLIKELY(timestamper->is_exact)) {
        const struct lgn_block_time exact = stamp_exactly(timestamper, last);
        timestamper->has_stamped = true;
        return exact;
    }
    struct lgn_pass_clock *clock =
        timestamper->shared_clock ? timestamper->shared_clock : &timestamper->own_clock;
    const bool is_copying = timestamper->is_copying, was_untimed = timestamper->is_untimed;
    const struct lgn_time taken =
        clock->source && !is_copying ? clock->source->now(clock->source) : now;
    if (LGN_UNLIKELY(!clock->is_set))
        *clock = (struct lgn_pass_clock){clock->source, true, taken.epoch_ns - taken.ns,
                                         last->shift_ns, 0};
    struct lgn_block_time next = {.wait_us = wait_of(timestamper, now.ns, taken.ns)};
    if (is_copying)
        next = timestamper->copied;
    else
        next.time_ns = read_clock(clock, taken);
    timestamper->is_untimed = is_copying && timestamper->is_copy_untimed;
    if (timestamper->is_untimed && (last->time_ns || !next.time_ns)) {
        next = *last;
        next.wait_us = timestamper->copied.wait_us;
        return next;
    }

    if (is_copying != timestamper->was_copying)
        timestamper->correction_ns = 0;
    next.shift_ns = lgn_add_saturating(lgn_add_saturating(next.shift_ns, clock->shift_ns),
                                       timestamper->correction_ns);
    next.steps = last->steps;
    /* It may take several passes to copy one. A seek finds where untimed blocks begin by their
     * being the last with their time. */
    if (last->time_ns)
        follow_on(timestamper, last, &next, !is_copying || was_untimed);
    timestamper->has_stamped = true;
    timestamper->was_copying = is_copying;
    LGN_ASSERT(next.steps == INT32_MAX || lgn_block_times_are_ordered(last, &next));
    return next;
}
