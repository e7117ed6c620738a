#include "archive_client/replay/pace.h"

#include "base/assert.h"
#include "base/clock.h"
#include "base/error.h"

int64_t lgn_pace_due_ns(const struct lgn_pace *pace)
{
    if (pace->next == pace->count)
        return -1;
    struct lgn_arrival_clock clock = pace->clock;
    const double gap_ms = lgn_arrival_clock_move(&clock, &pace->page.arrivals[pace->next]);
    const double delay_ns = gap_ms * LGN_MS / pace->speed;
    if (delay_ns >= 0x1p62)
        return INT64_MAX;
    return delay_ns > 0 ? pace->origin_ns + (int64_t)delay_ns : pace->origin_ns;
}

/* Lets through all that precedes the next arrival. What has no time of its own, as when stock
 * recorded it, thus goes with what came before. */
static void raise_limit(struct lgn_pace *pace)
{
    const struct lgn_arrival_page *page = &pace->page;
    pace->limit =
        lgn_max(pace->limit, pace->next < pace->count ? page->arrivals[pace->next].position
                                                      : page->next_position);
}

int lgn_pace_step(struct lgn_pace *pace, struct lgn_replay_source *source, int64_t position,
                  int64_t now_ns)
{
    LGN_ASSERT(pace->speed > 0 && pace->next <= pace->count && pace->count <= LGN_ARRIVALS_MAX);
    if (pace->next == pace->count && position >= pace->limit) {
        const int count = source->ops->list_arrivals(source, position, &pace->page);
        if (count < 0)
            return count == -EINPROGRESS ? 0 : count;
        pace->count = count;
        pace->next = 0;
        raise_limit(pace);
    }
    if (!pace->has_origin && pace->next < pace->count) {
        pace->has_origin = true;
        pace->origin_ns = now_ns;
    }
    while (pace->next < pace->count && lgn_pace_due_ns(pace) <= now_ns) {
        lgn_arrival_clock_move(&pace->clock, &pace->page.arrivals[pace->next++]);
        raise_limit(pace);
    }
    return 0;
}
