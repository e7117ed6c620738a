#include "archive/replication/session.h"

#include <inttypes.h>

int lgn_replication_enter(struct lgn_replication_session *session, lgn_replication_stage *next,
                          bool timed)
{
    session->stage = next;
    session->deadline_ns =
        timed ? lgn_archive_deadline(session->archive, session->archive->config.message_timeout_ns)
              : INT64_MAX;
    return 1;
}

int lgn_replication_await(struct lgn_replication_session *session)
{
    const int rc = lgn_pending_poll(&session->request);
    if (rc == -EINPROGRESS)
        return 0;
    return rc < 0 ? rc : 1;
}

static int when_waiting(struct lgn_replication_session *session)
{
    const int rc = lgn_replication_await(session);
    return rc <= 0 ? rc : session->when_answered(session);
}

int lgn_replication_wait_for(struct lgn_replication_session *session, int started,
                             lgn_replication_stage *next)
{
    session->when_answered = next;
    return started < 0 ? started : lgn_replication_enter(session, when_waiting, false);
}

void lgn_replication_fail_later(struct lgn_replication_session *session, int code, const char *text)
{
    if (session->failure < 0)
        return;
    session->failure = code;
    lgn_span_copy(lgn_span_of(text), session->failure_text, sizeof session->failure_text);
}

const struct lgn_recording_session *
lgn_replication_recording(const struct lgn_replication_session *session)
{
    const struct lgn_recording_session *recording =
        session->subscription ? lgn_list_at(&session->subscription->recordings, 0) : NULL;
    return recording && recording->state == LGN_RECORDING_RUNNING ? recording : NULL;
}

int lgn_replication_check_end(const struct lgn_replication_session *session)
{
    /* A stopped recording's end is known, so any end before it has left the copy incomplete. */
    if (!session->subscription->broke_off && lgn_entry_is_active(&session->described))
        return LGN_REPLICATION_OVER;
    return lgn_fail(-EPIPE,
                    "its replay broke off at position %" PRId64 "; replicate again to resume",
                    session->subscription->stop_position);
}
