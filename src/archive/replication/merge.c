/* A live merge: the copy catches up by replay, joins the live stream, and drops the replay.
 *
 * Invariant: the replay is dropped only while the live stream is feeding the same image, so the
 * copy has no gap.
 */
#include "archive/recording/recording.h"
#include "archive/replication/copy.h"
#include "archive/server.h"

#define ASK_INTERVAL_NS LGN_MS
#define JOIN_WINDOW_MAX (32 * LGN_MIB)

static int when_catching_up(struct lgn_copy *copy);

static int64_t reached(const struct lgn_copy *copy)
{
    const struct lgn_recording_session *recording = lgn_copy_recording(copy);
    return recording ? lgn_acquire(&recording->feed.accepted) : copy->intake->stop_position;
}

static int when_leaving_replay(struct lgn_copy *copy)
{
    const int rc = lgn_copy_await(copy);
    if (rc <= 0)
        return rc;
    copy->merged = true;
    lgn_reply_signal(&copy->requester, LGN_SIGNAL_MERGE, copy->destination_id, -1, reached(copy));
    return LGN_COPY_OVER;
}

static int leave_replay(struct lgn_copy *copy)
{
    char destination[LGN_URI_MAX + 1];
    int rc = lgn_route_destination(&copy->route, destination);
    if (rc == 0)
        rc = lgn_subscription_remove_destination_async(copy->intake->subscription, destination,
                                                       &copy->request);
    return rc < 0 ? rc : lgn_copy_enter(copy, when_leaving_replay, false);
}

static int catch_up(struct lgn_copy *copy)
{
    copy->ask_at_ns = lgn_server_after(copy->server, ASK_INTERVAL_NS);
    return lgn_copy_enter(copy, when_catching_up, false);
}

static int when_joining_live(struct lgn_copy *copy)
{
    const int rc = lgn_copy_await(copy);
    return rc <= 0 ? rc : catch_up(copy);
}

static int join_live(struct lgn_copy *copy)
{
    copy->has_live = true;
    const int rc = lgn_subscription_add_destination_async(copy->intake->subscription,
                                                          copy->route.live, &copy->request);
    return rc < 0 ? rc : lgn_copy_enter(copy, when_joining_live, false);
}

static int when_asking(struct lgn_copy *copy)
{
    const int rc = lgn_copy_await(copy);
    if (rc <= 0)
        return rc;
    if (copy->source_position == -1)
        return lgn_fail(-EPIPE, "it stopped before the copy could merge with its live stream; "
                                "replicate again without a live destination");
    const struct lgn_recording_session *recording = lgn_copy_recording(copy);
    if (!recording || !recording->image)
        return catch_up(copy);

    const int64_t behind = copy->source_position - reached(copy);
    if (!copy->has_live && behind <= lgn_min(copy->described.term_length / 4, JOIN_WINDOW_MAX))
        return join_live(copy);
    if (copy->has_live && behind <= 0 && lgn_image_transport_count(recording->image) >= 2)
        return leave_replay(copy);
    return catch_up(copy);
}

int lgn_copy_begin_merge(struct lgn_copy *copy)
{
    copy->ask_at_ns = INT64_MAX;
    const int rc = lgn_archive_position_async(copy->source, copy->source_id, LGN_POSITION_ACTIVE,
                                              &copy->source_position, &copy->request);
    return rc < 0 ? rc : lgn_copy_enter(copy, when_asking, false);
}

static int when_catching_up(struct lgn_copy *copy)
{
    if (!lgn_copy_recording(copy))
        return lgn_copy_judge_end(copy);
    if (copy->server->now.ns < copy->ask_at_ns)
        return 0;
    if (reached(copy) >= copy->source_position)
        return lgn_copy_begin_merge(copy);
    copy->ask_at_ns = lgn_server_after(copy->server, ASK_INTERVAL_NS);
    return 0;
}
