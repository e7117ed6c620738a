#include "archive_client/catch_up/connection.h"

#include "archive_client/replay/replay.h"
#include "base/thread.h"

#define LAST_ANSWER_NS (100 * LGN_MS)

/* A replay that was asked for and abandoned would keep its place in the archive for seconds. */
static int await_last_answer(struct lgn_catch_up_connection *connection)
{
    const int64_t deadline_ns = lgn_monotonic_ns() + LAST_ANSWER_NS;
    int rc = 0;
    while ((rc = lgn_request_poll_in_place(&connection->request)) == -EINPROGRESS &&
           lgn_monotonic_ns() < deadline_ns && lgn_client_poll(connection->client) >= 0)
        lgn_sleep_ns(LGN_MS / 4);
    return rc == -EINPROGRESS ? -ECANCELED : rc;
}

int lgn_catch_up_finish(struct lgn_catch_up_connection *connection, int started)
{
    struct lgn_background *background = connection->background;
    int rc = started;
    /* The first pass counts as work, so that the sleeper is asked anew what to watch. */
    for (int work_count = 1; rc >= 0; work_count = 0) {
        rc = lgn_request_poll_in_place(&connection->request);
        if (rc != -EINPROGRESS) {
            lgn_sleeper_idle(&connection->sleeper, 1, 0);
            return rc;
        }
        rc = background->work(background, work_count,
                              (struct lgn_awaited){.request = connection->request});
        if (rc == -ECANCELED && (rc = await_last_answer(connection)) >= 0)
            return rc;
        if (rc < 0)
            lgn_request_cancel(connection->request);
    }
    connection->request = NULL;
    return rc;
}

int lgn_catch_up_report_purge(const struct lgn_catch_up_connection *connection, bool is_owed,
                              const char *gap)
{
    const struct lgn_catch_up_options *options = connection->options;
    if (is_owed && !(options->flags & LGN_CATCH_UP_SKIP_PURGED))
        return lgn_fail(-ERANGE,
                        "%s; to go on past the gap, give sub --skip-purged or the library "
                        "LGN_CATCH_UP_SKIP_PURGED",
                        gap);
    if (options->on_gap)
        options->on_gap(options->context, gap);
    return 0;
}

int lgn_catch_up_open_part(void *context, int64_t recording_id, int64_t position, int64_t length,
                           struct lgn_replay **replay)
{
    struct lgn_catch_up_connection *connection = context;
    const bool skips = connection->options->flags & LGN_CATCH_UP_SKIP_GAPS;
    const struct lgn_replay_options *options =
        LGN_REPLAY_OPTIONS(.position = position, .length = length,
                           .flags = skips ? LGN_REPLAY_SKIP_GAPS : 0,
                           .channel = connection->options->replay_channel);
    const int rc =
        LGN_CATCH_UP_ASK(connection, lgn_archive_replay_async, recording_id, options, replay);
    if (rc == 0)
        lgn_replay_ignore_loss(*replay);
    return rc;
}
