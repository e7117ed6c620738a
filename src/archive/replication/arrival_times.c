#include "archive/replication/arrival_times.h"

/* How often a copy that times frames itself finds out whether it has fallen behind. */
#define RECHECK_NS (100 * LGN_MS)

/* At the live end each question costs the source a search, so they are spaced. And frames that are
 * here must be kept even if the source has just died, so they wait only so long for the answer. */
#define SPACING_NS LGN_MS
#define PATIENCE_NS LGN_SECOND

static int ask(struct lgn_arrival_times *times, int64_t position)
{
    times->asked_ns = times->archive->now.ns;
    times->is_awaited = times->timeline->wanted >= position;
    if (lgn_archive_list_arrivals_async(times->source, times->source_id, position, &times->page,
                                        &times->request) < 0)
        lgn_arrival_times_end(times);
    return 1;
}

void lgn_arrival_times_begin(struct lgn_arrival_times *times, struct lgn_timeline *timeline,
                             int64_t position)
{
    times->timeline = timeline;
    times->page.has_more = true;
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

static bool is_at_live_end(const struct lgn_arrival_times *times)
{
    return times->timeline->more && !times->page.has_more;
}

static int take_answer(struct lgn_arrival_times *times)
{
    const int count = lgn_pending_poll(&times->request);
    if (count == -EINPROGRESS) {
        if (!is_at_live_end(times) || times->archive->now.ns - times->asked_ns < PATIENCE_NS)
            return 0;
        lgn_timeline_end(times->timeline);
    } else if (count < 0) {
        lgn_arrival_times_end(times);
        return 1;
    } else {
        lgn_timeline_add(times->timeline, &times->page,
                         times->follows && (count > 0 || !times->is_awaited));
    }
    lgn_session_worker_ring(&times->recorder->worker);
    return 1;
}

/* When the next question is due, or INT64_MAX if that is up to the recorder. */
static int64_t question_due_ns(const struct lgn_arrival_times *times)
{
    const struct lgn_timeline *timeline = times->timeline;
    if (!timeline->more)
        return times->asked_ns + RECHECK_NS;
    if (times->page.has_more)
        return 0;
    return timeline->wanted >= timeline->known ? times->asked_ns + SPACING_NS : INT64_MAX;
}

int lgn_arrival_times_step(struct lgn_arrival_times *times, int64_t reached)
{
    if (!times->timeline)
        return 0;
    if (times->request)
        return take_answer(times);
    const struct lgn_timeline *timeline = times->timeline;
    if (times->archive->now.ns < question_due_ns(times))
        return 0;
    if (timeline->more)
        return lgn_timeline_has_room(timeline) ? ask(times, lgn_max(reached, timeline->known)) : 0;

    times->asked_ns = times->archive->now.ns;
    if (reached == times->reached || !lgn_timeline_has_room(timeline))
        return 0;
    times->reached = reached;
    return ask(times, lgn_max(reached, timeline->known));
}

void lgn_arrival_times_watch(const struct lgn_arrival_times *times, struct lgn_sleeper *sleeper)
{
    if (!times->timeline)
        return;
    if (times->request) {
        times->request->ops->watch(times->request, sleeper);
        if (is_at_live_end(times))
            lgn_sleeper_wake_by(sleeper, times->asked_ns + PATIENCE_NS);
    } else if (question_due_ns(times) == 0) {
        lgn_sleeper_keep_polling(sleeper);
    } else {
        lgn_sleeper_wake_by(sleeper, question_due_ns(times));
    }
}
