#include "archive_client/replay/pace.h"

#include <stdlib.h>

struct lgn_pace *lgn_pace_new(struct lgn_archive *archive, int64_t recording_id, double speed)
{
    struct lgn_pace *pace = malloc(sizeof *pace);
    if (pace)
        *pace = (struct lgn_pace){.archive = archive, .recording_id = recording_id, .speed = speed};
    return pace;
}

void lgn_pace_free(struct lgn_pace *pace)
{
    if (pace)
        lgn_request_cancel(pace->fetch);
    free(pace);
}

static int64_t next_due_ns(const struct lgn_pace *pace)
{
    struct lgn_arrival_clock clock = pace->clock;
    const double gap_ms = lgn_arrival_clock_move(&clock, &pace->arrivals[pace->next]);
    const double delay_ns = gap_ms * LGN_MS / pace->speed;
    if (delay_ns >= 0x1p62)
        return INT64_MAX;
    return delay_ns > 0 ? pace->origin_ns + (int64_t)delay_ns : pace->origin_ns;
}

static int fetch(struct lgn_pace *pace, int64_t position)
{
    int rc = pace->fetch ? 0
                         : lgn_archive_list_arrivals_async(pace->archive, pace->recording_id,
                                                           position, pace->arrivals,
                                                           &pace->next_position, &pace->fetch);
    if (rc == 0)
        rc = lgn_request_poll_in_place(&pace->fetch);
    if (rc < 0)
        return rc == -EINPROGRESS ? 0 : rc;
    pace->count = rc;
    pace->next = 0;
    /* What has no time of its own, as when stock recorded it, goes with what came before. */
    pace->limit = lgn_max(pace->limit, rc > 0 ? pace->arrivals[0].position : pace->next_position);
    return 0;
}

int lgn_pace_step(struct lgn_pace *pace, int64_t position, int64_t now_ns)
{
    const int rc = pace->next == pace->count && position >= pace->limit ? fetch(pace, position) : 0;
    if (!pace->has_origin && pace->next < pace->count) {
        pace->has_origin = true;
        pace->origin_ns = now_ns;
    }
    while (pace->next < pace->count && next_due_ns(pace) <= now_ns) {
        lgn_arrival_clock_move(&pace->clock, &pace->arrivals[pace->next]);
        const bool is_last = ++pace->next == pace->count;
        pace->limit = lgn_max(pace->limit,
                              is_last ? pace->next_position : pace->arrivals[pace->next].position);
    }
    return rc;
}

void lgn_pace_watch(const struct lgn_pace *pace, struct lgn_sleeper *sleeper)
{
    if (pace->next < pace->count)
        lgn_sleeper_wake_by(sleeper, next_due_ns(pace));
    else
        lgn_sleeper_keep_polling(sleeper);
}
