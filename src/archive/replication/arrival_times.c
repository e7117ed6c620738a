#include "archive/replication/arrival_times.h"

/* How often a copy that seems to be keeping up finds out whether it has fallen behind. */
#define RECHECK_NS (100 * LGN_MS)

static int ask(struct lgn_arrival_times *times, int64_t position)
{
    times->ask_at_ns = lgn_archive_deadline(times->archive, RECHECK_NS);
    if (lgn_archive_list_arrivals_async(times->source, times->source_id, position, &times->page,
                                        &times->request) < 0)
        lgn_arrival_times_end(times);
    return 1;
}

void lgn_arrival_times_begin(struct lgn_arrival_times *times, struct lgn_timeline *timeline,
                             int64_t position)
{
    times->timeline = timeline;
    if (timeline)
        ask(times, position);
}

void lgn_arrival_times_end(struct lgn_arrival_times *times)
{
    if (!times->timeline)
        return;
    lgn_request_cancel(times->request);
    times->request = NULL;
    lgn_timeline_end(times->timeline);
    times->timeline = NULL;
    lgn_session_worker_ring(&times->recorder->worker);
}

static int take_answer(struct lgn_arrival_times *times)
{
    const int count = lgn_pending_poll(&times->request);
    if (count == -EINPROGRESS)
        return 0;
    if (count < 0) {
        lgn_arrival_times_end(times);
        return 1;
    }
    lgn_timeline_add(times->timeline, &times->page);
    lgn_session_worker_ring(&times->recorder->worker);
    return 1;
}

int lgn_arrival_times_step(struct lgn_arrival_times *times, int64_t reached)
{
    if (!times->timeline)
        return 0;
    if (times->request)
        return take_answer(times);
    const struct lgn_timeline *timeline = times->timeline;
    if (timeline->more)
        return lgn_timeline_has_room(timeline) ? ask(times, timeline->known) : 0;
    if (times->archive->now.ns < times->ask_at_ns)
        return 0;

    times->ask_at_ns = lgn_archive_deadline(times->archive, RECHECK_NS);
    const int64_t next = lgn_max(reached, timeline->known);
    if (reached == times->reached || !lgn_timeline_has_room(timeline))
        return 0;
    times->reached = reached;
    return ask(times, next);
}

void lgn_arrival_times_watch(const struct lgn_arrival_times *times, struct lgn_sleeper *sleeper)
{
    if (!times->timeline)
        return;
    if (times->request || times->timeline->more)
        lgn_sleeper_keep_polling(sleeper);
    else
        lgn_sleeper_wake_by(sleeper, times->ask_at_ns);
}
