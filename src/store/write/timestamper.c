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

/* `offset_ns` is that of the clock which now reads `fall_ns` less than the last time given. */
static int64_t take_step(struct lgn_timestamper *timestamper, int64_t offset_ns, int64_t fall_ns)
{
    const enum lgn_stamp_origin origin =
        timestamper->is_copying ? LGN_STAMP_COPIED : LGN_STAMP_HERE;
    int64_t step_ns = 0;
    if (timestamper->origin == origin)
        step_ns = difference(offset_ns, timestamper->offset_ns);
    else if (timestamper->origin == LGN_STAMP_EARLIER_RUN && !timestamper->is_copying)
        step_ns = timestamper->first_step_ns;
    if (timestamper->origin == LGN_STAMP_EARLIER_RUN && fall_ns > 0)
        step_ns = lgn_min(step_ns, -fall_ns); /* The runs cannot have overlapped. */
    if (llabs(step_ns) < STEP_NS)
        step_ns = 0;
    if (step_ns || timestamper->origin != origin)
        timestamper->offset_ns = offset_ns;
    timestamper->origin = origin;
    return step_ns;
}

bool lgn_timestamper_advance(struct lgn_timestamper *timestamper, struct lgn_block_time *time,
                             struct lgn_time now)
{
    struct lgn_block_time next = timestamper->copied;
    if (!timestamper->is_copying)
        next = (struct lgn_block_time){
            .time_ns = lgn_max(now.epoch_ns, LGN_MS),
            .shift_ns = now.epoch_ns - now.ns,
            .wait_us = timestamper->empty_ns ? longer(0, now.ns - timestamper->empty_ns) : 0};
    const bool is_first = timestamper->origin == LGN_STAMP_EARLIER_RUN;
    const bool was_untimed = timestamper->is_untimed;
    timestamper->is_untimed = timestamper->is_copying && timestamper->is_copy_untimed;
    /* A seek finds where untimed blocks begin by their being the last of their millisecond. */
    const int64_t least_ns = time->time_ns + (was_untimed && !timestamper->is_untimed) * LGN_MS;
    const int64_t fall_ns = least_ns - next.time_ns;
    const int64_t step_ns = take_step(timestamper, next.shift_ns, fall_ns);
    next.shift_ns = lgn_add_saturating(time->shift_ns, step_ns);
    next.steps = time->steps;
    if (step_ns || fall_ns > SKEW_NS) {
        next.steps += next.steps < INT32_MAX;
    } else if (!is_first && was_untimed == timestamper->is_untimed &&
               next.time_ns / LGN_MS == time->time_ns / LGN_MS) {
        return false;
    } else if (fall_ns > 0) {
        next.time_ns = least_ns;
        next.wait_us = longer(next.wait_us, fall_ns);
    }
    LGN_ASSERT(next.steps == INT32_MAX || lgn_block_times_are_ordered(time, &next));
    *time = next;
    return true;
}

bool lgn_timestamper_catch_up(const struct lgn_timestamper *timestamper,
                              struct lgn_block_time *time, struct lgn_time now)
{
    if (!timestamper->clock || timestamper->is_copying)
        return false;
    /* By the monotonic clock, so that a step is left for the next advance to find. */
    const int64_t taken_ns =
        now.epoch_ns + (timestamper->clock->now(timestamper->clock).ns - now.ns);
    if (taken_ns / LGN_MS <= time->time_ns / LGN_MS)
        return false;
    time->wait_us = longer(time->wait_us, taken_ns - time->time_ns);
    time->time_ns = taken_ns;
    return true;
}
