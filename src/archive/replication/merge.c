#include "archive/replication/merge.h"

#define ASK_INTERVAL_NS LGN_MS
#define JOIN_WINDOW_MAX (32 * LGN_MIB)

static int when_catching_up(struct lgn_replication_session *replication);

static int64_t reached(const struct lgn_replication_session *replication)
{
    const struct lgn_recording_session *recording = lgn_replication_recording(replication);
    return recording ? lgn_acquire(&recording->input.accepted)
                     : replication->subscription->stop_position;
}

static int when_leaving_replay(struct lgn_replication_session *replication)
{
    const int rc = lgn_replication_await(replication);
    if (rc <= 0)
        return rc;
    replication->merged = true;
    lgn_reply_signal(&replication->requester, LGN_SIGNAL_MERGE, replication->destination_id, -1,
                     reached(replication));
    return LGN_REPLICATION_OVER;
}

static int leave_replay(struct lgn_replication_session *replication)
{
    char destination[LGN_URI_MAX + 1];
    int rc = lgn_replication_channels_destination(&replication->channels, destination);
    if (rc == 0)
        rc = lgn_subscription_remove_destination_async(replication->subscription->handle,
                                                       destination, &replication->request);
    return lgn_replication_wait_for(replication, rc, when_leaving_replay);
}

static int catch_up(struct lgn_replication_session *replication)
{
    replication->ask_at_ns = lgn_archive_deadline(replication->archive, ASK_INTERVAL_NS);
    return lgn_replication_enter(replication, when_catching_up, false);
}

static int when_joining_live(struct lgn_replication_session *replication)
{
    const int rc = lgn_replication_await(replication);
    return rc <= 0 ? rc : catch_up(replication);
}

static int join_live(struct lgn_replication_session *replication)
{
    replication->has_live = true;
    const int rc = lgn_subscription_add_destination_async(
        replication->subscription->handle, replication->channels.live, &replication->request);
    return lgn_replication_wait_for(replication, rc, when_joining_live);
}

static int when_asking(struct lgn_replication_session *replication)
{
    const int rc = lgn_replication_await(replication);
    if (rc <= 0)
        return rc;
    if (replication->source_position == -1)
        return lgn_fail(-EPIPE, "it stopped before the copy could merge with its live stream; "
                                "replicate again without a live destination");
    const struct lgn_recording_session *recording = lgn_replication_recording(replication);
    if (!recording || !recording->image)
        return catch_up(replication);

    const int64_t behind = replication->source_position - reached(replication);
    if (!replication->has_live &&
        behind <= lgn_min(replication->described.term_length / 4, JOIN_WINDOW_MAX))
        return join_live(replication);
    if (replication->has_live && behind <= 0 && lgn_image_transport_count(recording->image) >= 2)
        return leave_replay(replication);
    return catch_up(replication);
}

int lgn_replication_begin_merge(struct lgn_replication_session *replication)
{
    replication->ask_at_ns = INT64_MAX;
    const int rc =
        lgn_archive_position_async(replication->source, replication->source_id, LGN_POSITION_ACTIVE,
                                   &replication->source_position, &replication->request);
    return lgn_replication_wait_for(replication, rc, when_asking);
}

static int when_catching_up(struct lgn_replication_session *replication)
{
    if (!lgn_replication_recording(replication))
        return lgn_replication_judge_end(replication);
    if (replication->archive->now.ns < replication->ask_at_ns)
        return 0;
    if (reached(replication) >= replication->source_position)
        return lgn_replication_begin_merge(replication);
    replication->ask_at_ns = lgn_archive_deadline(replication->archive, ASK_INTERVAL_NS);
    return 0;
}
