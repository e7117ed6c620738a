#include "archive/replication/session.h"

#include <inttypes.h>

int lgn_replication_enter(struct lgn_replication_session *replication, lgn_replication_stage *next,
                          bool timed)
{
    replication->stage = next;
    replication->deadline_ns =
        timed ? lgn_archive_deadline(replication->archive,
                                     replication->archive->config.message_timeout_ns)
              : INT64_MAX;
    return 1;
}

int lgn_replication_await(struct lgn_replication_session *replication)
{
    const int rc = lgn_pending_poll(&replication->request);
    if (rc == -EINPROGRESS)
        return 0;
    return rc < 0 ? rc : 1;
}

int lgn_replication_wait_for(struct lgn_replication_session *replication, int started,
                             lgn_replication_stage *next)
{
    return started < 0 ? started : lgn_replication_enter(replication, next, false);
}

void lgn_replication_fail_later(struct lgn_replication_session *replication, int code,
                                const char *text)
{
    if (replication->failure < 0)
        return;
    replication->failure = code;
    lgn_span_copy(lgn_span_of(text), replication->failure_text, sizeof replication->failure_text);
}

const struct lgn_recording_session *
lgn_replication_recording(const struct lgn_replication_session *replication)
{
    const struct lgn_recording_session *recording =
        replication->subscription ? lgn_list_at(&replication->subscription->recordings, 0) : NULL;
    return recording && recording->state == LGN_RECORDING_RUNNING ? recording : NULL;
}

int lgn_replication_judge_end(const struct lgn_replication_session *replication)
{
    /* A stopped recording's end is known, so any end before it has left the copy incomplete. */
    if (!replication->subscription->broke_off && lgn_entry_is_active(&replication->described))
        return LGN_REPLICATION_OVER;
    return lgn_fail(-EPIPE,
                    "its replay broke off at position %" PRId64 "; replicate again to resume",
                    replication->subscription->stop_position);
}
