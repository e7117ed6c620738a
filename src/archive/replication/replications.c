#include "archive/replication/replications.h"

#include <inttypes.h>
#include <stdlib.h>

#include "archive/replication/compare.h"
#include "archive/replication/stages.h"

/* ---- Ending ---- */

static void destroy(struct lgn_replication_session *session)
{
    lgn_task_rest(&session->archive->tasks, &session->task);
    lgn_map_remove(&session->replications->by_id, session->requester.correlation_id);
    if (session->credentials.data)
        explicit_bzero((void *)session->credentials.data, session->credentials.length);
    free((void *)session->credentials.data);
    free(session->strings);
    free(session);
}

/* The request to stop goes out at once, and nothing depends on its answer. */
static void leave_source(struct lgn_replication_session *session)
{
    struct lgn_request *stopping = NULL;
    if (session->replay_id != -1 &&
        lgn_archive_stop_replay_async(session->source, session->replay_id, &stopping) == 0 &&
        lgn_request_poll(stopping) == -EINPROGRESS)
        lgn_request_cancel(stopping);
    lgn_archive_close(session->source);
}

static int end(struct lgn_replication_session *session)
{
    LGN_ASSERT(!session->awaits_job);
    lgn_request_cancel(session->request);
    lgn_lookup_end(&session->lookup);
    lgn_compare_end(session);
    lgn_arrival_times_end(&session->times);
    leave_source(session);
    if (session->subscription) {
        session->subscription->held = false;
        if (!session->merged)
            lgn_recording_subscription_stop(session->subscription);
        lgn_recording_subscription_review(session->subscription);
    }
    lgn_reply_signal(&session->requester, LGN_SIGNAL_REPLICATE_END, session->destination_id, -1,
                     -1);
    session->archive->control_publications--;
    destroy(session);
    return 1;
}

/* ---- Running ---- */

/* The source's word of a failed replay overtakes the good data that it had sent before. */
static bool is_replay_arriving(const struct lgn_replication_session *session)
{
    return session->replay_id != -1 && !session->channels.live[0];
}

static int run_stage(struct lgn_replication_session *session)
{
    const int heard = session->source ? lgn_archive_poll(session->source) : 0;
    if (heard < 0)
        return heard;
    if (session->failure < 0 && !is_replay_arriving(session))
        return session->failure;
    const struct lgn_recording_session *recording = lgn_replication_recording(session);
    const int fetched = lgn_arrival_times_step(
        &session->times, recording ? lgn_acquire(&recording->input.accepted) : session->position);
    const int rc = session->stage(session);
    if (rc == 0 && session->archive->now.ns >= session->deadline_ns)
        return lgn_fail(-ETIMEDOUT, "its replay did not arrive in time; check that the source can "
                                    "reach this archive's replication channel");
    return rc == 0 ? heard + fetched : rc;
}

static bool is_recording_being_set_up(const struct lgn_replication_session *session)
{
    const struct lgn_recording_session *recording =
        session->subscription ? lgn_list_at(&session->subscription->recordings, 0) : NULL;
    return recording && recording->state < LGN_RECORDING_RUNNING;
}

static int step(struct lgn_task *task)
{
    struct lgn_replication_session *session =
        LGN_CONTAINER_OF(task, struct lgn_replication_session, task);
    if (session->awaits_job)
        return 0;
    /* EXTEND comes first: after REPLICATE_END, a copy that looks stopped must stay so. */
    if (session->stop_wanted && is_recording_being_set_up(session))
        return 0;
    /* Only the answer names the replay, which would otherwise hold its recording for seconds. */
    if (session->stop_wanted && session->is_ordering && !lgn_archive_is_leaving(session->archive) &&
        lgn_replication_await(session) == 0)
        return 0;
    /* The subscription has told the requester of its own failure. */
    if (session->stop_wanted || (session->subscription && session->subscription->failed))
        return end(session);
    int rc = run_stage(session);
    if (session->failure < 0 && (rc < 0 || rc == LGN_REPLICATION_OVER))
        rc = lgn_fail(session->failure, "%s", session->failure_text);
    if (rc < 0) {
        lgn_set_errmsg("cannot replicate recording %" PRId64 " from %s: %s", session->source_id,
                       session->channels.control, lgn_errmsg());
        lgn_reply_fault(&session->requester, session->error);
    }
    if (rc >= 0 && rc != LGN_REPLICATION_OVER)
        return rc;
    session->stop_wanted = true;
    return is_recording_being_set_up(session) ? 1 : end(session);
}

/* Only the copying lasts, so only that is spared the polling. */
static void watch(struct lgn_task *task, struct lgn_sleeper *sleeper)
{
    struct lgn_replication_session *session =
        LGN_CONTAINER_OF(task, struct lgn_replication_session, task);
    const struct lgn_recording_session *recording = lgn_replication_recording(session);
    if (session->source)
        lgn_archive_watch(session->source, sleeper);
    if (!recording || session->request)
        lgn_sleeper_keep_polling(sleeper);
    else if (session->stop_position != -1 || !lgn_entry_is_active(&session->described))
        lgn_sleeper_watch(
            sleeper, lgn_counter_topic(session->archive->doorbell, recording->open->counter_id));
    lgn_sleeper_wake_by(sleeper, session->ask_at_ns);
    lgn_arrival_times_watch(&session->times, sleeper);
}

/* ---- Starting and stopping ---- */

static int check_destination(const struct lgn_archive_catalog *catalog, int64_t id,
                             enum lgn_archive_error *error)
{
    if (id == -1)
        return 0;
    if (!lgn_require_entry(catalog, id, error))
        return -ENOENT;
    if (!lgn_writing_session(catalog, id))
        return 0;
    *error = LGN_ARC_ERROR_ACTIVE_RECORDING;
    return lgn_fail(-EINVAL, "recording %" PRId64 " is active; stop it before replicating into it",
                    id);
}

static int take_credentials(struct lgn_replication_session *session, struct lgn_span credentials)
{
    if (credentials.length == 0)
        return 0;
    session->credentials = (struct lgn_bytes){lgn_span_dup(credentials), credentials.length};
    return session->credentials.data ? 0 : lgn_fail_no_memory();
}

int lgn_replication_start(struct lgn_replications *replications,
                          const struct lgn_requester *requester,
                          const struct lgn_archive_message *request, enum lgn_archive_error *error)
{
    struct lgn_archive_context *archive = replications->archive;
    if ((int64_t)replications->by_id.count >= archive->config.max_recordings) {
        *error = LGN_ARC_ERROR_MAX_RECORDINGS;
        return lgn_fail(-EINVAL,
                        "the archive is at its limit of %" PRId64 " replications; stop some, or "
                        "raise aeron.archive.max.concurrent.recordings",
                        archive->config.max_recordings);
    }
    struct lgn_replication_session *session = malloc(sizeof *session);
    if (!session)
        return lgn_fail_no_memory();
    const int64_t id = requester->correlation_id;
    *session = (struct lgn_replication_session){
        .archive = archive,
        .replications = replications,
        .requester = *requester,
        .task = {.step = step, .watch = watch},
        .source_id = request->recording_id,
        .destination_id = request->destination_id,
        .stop_position = request->stop_position,
        .source_stream_id = request->stream_id,
        .session_id = request->session_id,
        .max_read_length = request->file_io_max_length,
        .stage = lgn_replication_begin,
        .deadline_ns = INT64_MAX,
        .ask_at_ns = INT64_MAX,
        .replay_id = -1,
    };
    int rc = lgn_replication_channels_init(&session->channels, request, &archive->config, id);
    if (rc < 0 ||
        (rc = check_destination(replications->catalog, request->destination_id, error)) < 0 ||
        (rc = take_credentials(session, request->credentials)) < 0 ||
        (rc = lgn_map_put(&replications->by_id, id, session)) < 0) {
        destroy(session);
        return rc;
    }
    lgn_task_wake(&archive->tasks, &session->task);
    archive->control_publications++;
    return 0;
}

bool lgn_replications_fill(const struct lgn_replications *replications, int64_t recording_id,
                           bool only_stopping)
{
    const struct lgn_replication_session *session;
    LGN_MAP_EACH (session, &replications->by_id)
        if (session->destination_id == recording_id && (session->stop_wanted || !only_stopping))
            return true;
    return false;
}

void lgn_replications_stop(struct lgn_replications *replications)
{
    struct lgn_replication_session *session;
    LGN_MAP_EACH (session, &replications->by_id)
        session->stop_wanted = true;
}
