#include "archive/replay/restriction.h"

#include <inttypes.h>

#include "archive/replay/overlap.h"
#include "archive/replay/publications.h"

bool lgn_replay_runs_into(const char *replay_channel, struct lgn_span channel)
{
    struct lgn_uri own, other;
    return lgn_uri_parse(&own, lgn_span_of(replay_channel)) < 0 ||
           lgn_uri_parse(&other, channel) < 0 || lgn_channels_may_overlap(&own, &other);
}

int lgn_fail_stream_in_use(int64_t recording_id, int32_t stream_id, const char *use)
{
    return lgn_fail(-EPERM,
                    "the role read may not replay recording %" PRId64 " into stream %" PRId32
                    " of that channel, which %s; use another stream id or port, or the role record",
                    recording_id, stream_id, use);
}

bool lgn_restricted_replays_stop(struct lgn_replays *replays, int32_t stream_id,
                                 struct lgn_span channel, const char *use)
{
    bool found = false;
    struct lgn_replay_session *replay;
    LGN_LIST_EACH (replay, &replays->restricted) {
        if (replay->stream_id != stream_id || !lgn_replay_runs_into(replay->channel, channel))
            continue;
        found = true;
        if (lgn_replay_session_is_stopping(replay))
            continue;
        const struct lgn_requester *requester = &replay->requester;
        const struct lgn_control_session *session =
            lgn_session_find(requester->sessions, requester->session_id);
        (void)lgn_fail_stream_in_use(replay->playback.recording.id, stream_id, use);
        lgn_audit_refusal(&requester->sessions->audit, session ? &session->identity : NULL,
                          "the rest of a replay", lgn_errmsg());
        lgn_reply_error(requester, LGN_ARC_ERROR_UNAUTHORISED_ACTION);
        lgn_replay_session_stop(replay);
    }
    return found;
}

bool lgn_is_restricted_image(const struct lgn_replays *replays, int64_t image_id)
{
    return lgn_map_get(&replays->restricted_publications, image_id) != NULL;
}

void lgn_restricted_replays_prune(struct lgn_replays *replays)
{
    struct lgn_map kept = {0};
    struct lgn_driver_publication found = {.counter_id = LGN_NO_COUNTER};
    int rc = 0;
    while (rc == 0 && lgn_driver_publication_next(replays->archive->client, &found))
        if (lgn_is_restricted_image(replays, found.registration_id))
            rc = lgn_map_put(&kept, found.registration_id, replays);
    lgn_map_free(rc < 0 ? &kept : &replays->restricted_publications);
    if (rc == 0)
        replays->restricted_publications = kept;
}
