#include "archive/replication/times.h"

#include "archive/recording/recording.h"
#include "archive/replication/copy.h"
#include "archive/server.h"

/* How often a copy that seems to be keeping up finds out whether it has fallen behind. */
#define RECHECK_NS (100 * LGN_MS)

static int ask(struct lgn_copy *copy, int64_t position)
{
    struct lgn_times *times = &copy->times;
    times->ask_at_ns = lgn_server_after(copy->server, RECHECK_NS);
    if (lgn_archive_list_arrivals_async(copy->source, copy->source_id, position, times->arrivals,
                                        &times->known, &times->request) < 0)
        lgn_times_end(copy);
    return 1;
}

void lgn_times_begin(struct lgn_copy *copy)
{
    copy->intake->timeline = lgn_timeline_new(copy->position);
    copy->times.wanted = copy->intake->timeline != NULL;
    if (copy->times.wanted)
        ask(copy, copy->position);
}

void lgn_times_end(struct lgn_copy *copy)
{
    if (!copy->times.wanted)
        return;
    lgn_request_cancel(copy->times.request);
    copy->times.request = NULL;
    copy->times.wanted = false;
    lgn_timeline_end(copy->intake->timeline);
    lgn_roster_ring(&copy->server->recorder.roster);
}

static int take_answer(struct lgn_copy *copy)
{
    struct lgn_times *times = &copy->times;
    const int count = lgn_pending_poll(&times->request);
    if (count == -EINPROGRESS)
        return 0;
    if (count < 0) {
        lgn_times_end(copy);
        return 1;
    }
    lgn_timeline_add(copy->intake->timeline, times->arrivals, count, times->known);
    lgn_roster_ring(&copy->server->recorder.roster);
    return 1;
}

int lgn_times_step(struct lgn_copy *copy)
{
    struct lgn_times *times = &copy->times;
    if (!times->wanted)
        return 0;
    if (times->request)
        return take_answer(copy);
    const struct lgn_timeline *timeline = copy->intake->timeline;
    if (timeline->more)
        return lgn_timeline_has_room(timeline) ? ask(copy, timeline->known) : 0;
    if (copy->server->now.ns < times->ask_at_ns)
        return 0;

    times->ask_at_ns = lgn_server_after(copy->server, RECHECK_NS);
    const struct lgn_recording_session *recording = lgn_copy_recording(copy);
    const int64_t reached = recording ? lgn_acquire(&recording->feed.accepted) : copy->position;
    const int64_t next = lgn_max(reached, timeline->known);
    if (reached == times->reached || !lgn_timeline_has_room(timeline))
        return 0;
    times->reached = reached;
    return ask(copy, next);
}

void lgn_times_watch(const struct lgn_copy *copy, struct lgn_sleeper *sleeper)
{
    if (!copy->times.wanted)
        return;
    if (copy->times.request || copy->intake->timeline->more)
        lgn_sleeper_keep_polling(sleeper);
    else
        lgn_sleeper_wake_by(sleeper, copy->times.ask_at_ns);
}
