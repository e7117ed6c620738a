#include "archive_client/replay/times.h"

#include <stdlib.h>

#include "base/assert.h"
#include "base/clock.h"
#include "base/error.h"

/* How soon a source is asked again when its index has yet to cover a frame. */
#define RETRY_NS LGN_MS

int lgn_replay_times_init(struct lgn_replay_times *times, const struct lgn_replay_options *options)
{
    *times = (struct lgn_replay_times){.limit = INT64_MAX,
                                       .time_ns = LGN_NO_TIME,
                                       .order_ns = LGN_NO_TIME,
                                       .due_ns = -1,
                                       .speed = options->speed};
    if (!lgn_replay_needs_times(options))
        return 0;
    /* Not zeroed, so that a short recording touches little of it. */
    if (!(times->page = malloc(sizeof *times->page)))
        return lgn_fail_no_memory();
    times->page->count = 0;
    times->page->next_position = times->limit = 0;
    return 0;
}

void lgn_replay_times_free(struct lgn_replay_times *times)
{
    free(times->page);
    times->page = NULL;
}

static bool has_come(struct lgn_replay_times *times, int64_t due_ns)
{
    if (times->now_ns < due_ns)
        times->now_ns = lgn_monotonic_ns();
    times->due_ns = times->now_ns < due_ns ? due_ns : -1;
    return times->due_ns < 0;
}

/* Moves the clock on to an arrival, if that is due. Doubles, since a peer may send any number. */
static bool is_due(struct lgn_replay_times *times, const struct lgn_arrival *arrival)
{
    struct lgn_replay_clock *clock = &times->clock;
    const int64_t order_ns =
        lgn_max(times->order_ns, lgn_order_of(arrival->time_ns, arrival->shift_ns));
    if (!clock->has_origin)
        *clock = (struct lgn_replay_clock){true, lgn_monotonic_ns(), order_ns, 0};
    const double gap_ns =
        order_ns > clock->order_ns ? (double)((uint64_t)order_ns - (uint64_t)clock->order_ns) : 0;
    const double delay_ns = (clock->elapsed_ns + gap_ns) / times->speed;
    if (!has_come(times, delay_ns >= 0x1p62 ? INT64_MAX : clock->origin_ns + (int64_t)delay_ns))
        return false;
    clock->order_ns = order_ns;
    clock->elapsed_ns += gap_ns;
    return true;
}

static int fetch(struct lgn_replay_times *times, struct lgn_replay_source *source, int64_t position)
{
    if (!has_come(times, times->due_ns))
        return -EINPROGRESS;
    times->next = times->page->count = 0;
    const int rc = source->ops->list_arrivals(source, position, times->page);
    if (rc < 0 || times->page->next_position > position)
        return rc;
    times->next = times->page->count;
    times->due_ns = lgn_monotonic_ns() + RETRY_NS;
    return -EINPROGRESS;
}

int lgn_replay_times_step(struct lgn_replay_times *times, struct lgn_replay_source *source,
                          int64_t position)
{
    const struct lgn_arrival_page *page = times->page;
    LGN_ASSERT(page && position >= times->limit && times->next <= page->count);
    const int rc = position < page->next_position ? 0 : fetch(times, source, position);
    if (rc < 0)
        return rc == -EINPROGRESS ? 0 : rc;
    while (times->next + 1 < page->count && page->arrivals[times->next + 1].position <= position)
        times->next++;

    const struct lgn_arrival *next =
        times->next < page->count ? &page->arrivals[times->next] : NULL;
    if (!next || next->position > position) {
        /* What has no time of its own, as when stock recorded it, goes with what came before. */
        times->time_ns = LGN_NO_TIME;
        times->limit = next ? next->position : page->next_position;
    } else if (times->speed == 0 || is_due(times, next)) {
        lgn_replay_times_enter_next(times);
    }
    return 0;
}
