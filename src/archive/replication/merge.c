#include "archive/replication/merge.h"

#define ASK_INTERVAL_NS LGN_MS
#define JOIN_WINDOW_MAX (32 * LGN_MIB)

static int when_catching_up(struct lgn_replication_session *session);

static int64_t reached(const struct lgn_replication_session *session)
{
    const struct lgn_recording_session *recording = lgn_replication_recording(session);
    return recording ? lgn_acquire(&recording->input.accepted)
                     : session->subscription->stop_position;
}

static int announce_merge(struct lgn_replication_session *session)
{
    session->merged = true;
    lgn_reply_signal(&session->requester, LGN_SIGNAL_MERGE, session->destination_id, -1,
                     reached(session));
    return LGN_REPLICATION_OVER;
}

static int leave_replay(struct lgn_replication_session *session)
{
    char destination[LGN_URI_MAX + 1];
    int rc = lgn_replication_destination(&session->channels, destination);
    if (rc == 0)
        rc = lgn_subscription_remove_destination_async(session->subscription->handle, destination,
                                                       &session->request);
    return lgn_replication_wait_for(session, rc, announce_merge);
}

static int catch_up(struct lgn_replication_session *session)
{
    session->ask_at_ns = lgn_archive_deadline(session->archive, ASK_INTERVAL_NS);
    return lgn_replication_enter(session, when_catching_up, false);
}

static int join_live(struct lgn_replication_session *session)
{
    session->has_live = true;
    const int rc = lgn_subscription_add_destination_async(
        session->subscription->handle, session->channels.live, &session->request);
    return lgn_replication_wait_for(session, rc, catch_up);
}

static int take_source_position(struct lgn_replication_session *session)
{
    if (session->source_position == -1)
        return lgn_fail(-EPIPE, "it stopped before the copy could merge with its live stream; "
                                "replicate again without a live destination");
    const struct lgn_recording_session *recording = lgn_replication_recording(session);
    if (!recording || !recording->image)
        return catch_up(session);

    const int64_t behind = session->source_position - reached(session);
    if (!session->has_live &&
        behind <= lgn_min(session->described.term_length / 4, JOIN_WINDOW_MAX))
        return join_live(session);
    if (session->has_live && behind <= 0 && lgn_image_transport_count(recording->image) >= 2)
        return leave_replay(session);
    return catch_up(session);
}

int lgn_replication_begin_merge(struct lgn_replication_session *session)
{
    session->ask_at_ns = INT64_MAX;
    const int rc =
        lgn_archive_position_async(session->source, session->source_id, LGN_POSITION_ACTIVE,
                                   &session->source_position, &session->request);
    return lgn_replication_wait_for(session, rc, take_source_position);
}

static int when_catching_up(struct lgn_replication_session *session)
{
    if (!lgn_replication_recording(session))
        return lgn_replication_check_end(session);
    if (session->archive->now.ns < session->ask_at_ns)
        return 0;
    if (reached(session) >= session->source_position)
        return lgn_replication_begin_merge(session);
    session->ask_at_ns = lgn_archive_deadline(session->archive, ASK_INTERVAL_NS);
    return 0;
}
