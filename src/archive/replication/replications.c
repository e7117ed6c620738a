#include "archive/replication/replications.h"

#include <inttypes.h>
#include <stdlib.h>

#include "archive/replication/compare.h"
#include "archive/replication/stages.h"

/* ---- Ending ---- */

static void destroy(struct lgn_replication_session *replication)
{
    lgn_task_rest(&replication->archive->tasks, &replication->task);
    lgn_map_remove(&replication->replications->by_id, replication->requester.correlation_id);
    if (replication->credentials.data)
        explicit_bzero((void *)replication->credentials.data, replication->credentials.length);
    free((void *)replication->credentials.data);
    free(replication->strings);
    free(replication);
}

/* The request to stop goes out at once, and nothing depends on its answer. */
static void leave_source(struct lgn_replication_session *replication)
{
    struct lgn_request *stopping = NULL;
    if (replication->replay_id != -1 &&
        lgn_archive_stop_replay_async(replication->source, replication->replay_id, &stopping) ==
            0 &&
        lgn_request_poll(stopping) == -EINPROGRESS)
        lgn_request_cancel(stopping);
    lgn_archive_close(replication->source);
}

static int end(struct lgn_replication_session *replication)
{
    LGN_ASSERT(!replication->awaits_job);
    lgn_request_cancel(replication->request);
    lgn_lookup_end(&replication->lookup);
    lgn_compare_end(replication);
    lgn_arrival_times_end(&replication->times);
    leave_source(replication);
    if (replication->subscription) {
        replication->subscription->held = false;
        if (!replication->merged)
            lgn_recording_subscription_stop(replication->subscription);
        lgn_recording_subscription_review(replication->subscription);
    }
    lgn_reply_signal(&replication->requester, LGN_SIGNAL_REPLICATE_END, replication->destination_id,
                     -1, -1);
    replication->archive->control_publications--;
    destroy(replication);
    return 1;
}

/* ---- Running ---- */

/* The source's word of a failed replay overtakes the good data that it had sent before. */
static bool is_replay_arriving(const struct lgn_replication_session *replication)
{
    return replication->replay_id != -1 && !replication->channels.live[0];
}

static int run_stage(struct lgn_replication_session *replication)
{
    const int heard = replication->source ? lgn_archive_poll(replication->source) : 0;
    if (heard < 0)
        return heard;
    if (replication->failure < 0 && !is_replay_arriving(replication))
        return replication->failure;
    const struct lgn_recording_session *recording = lgn_replication_recording(replication);
    const int fetched = lgn_arrival_times_step(&replication->times,
                                               recording ? lgn_acquire(&recording->input.accepted)
                                                         : replication->position);
    const int rc = replication->stage(replication);
    if (rc == 0 && replication->archive->now.ns >= replication->deadline_ns)
        return lgn_fail(-ETIMEDOUT, "its replay did not arrive in time; check that the source can "
                                    "reach this archive's replication channel");
    return rc == 0 ? heard + fetched : rc;
}

static bool is_recording_being_set_up(const struct lgn_replication_session *replication)
{
    const struct lgn_recording_session *recording =
        replication->subscription ? lgn_list_at(&replication->subscription->recordings, 0) : NULL;
    return recording && recording->state < LGN_RECORDING_RUNNING;
}

static int step(struct lgn_task *task)
{
    struct lgn_replication_session *replication =
        LGN_CONTAINER_OF(task, struct lgn_replication_session, task);
    if (replication->awaits_job)
        return 0;
    /* EXTEND comes first: after REPLICATE_END, a copy that looks stopped must stay so. */
    if (replication->stop_wanted && is_recording_being_set_up(replication))
        return 0;
    /* Only the answer names the replay, which would otherwise hold its recording for seconds. */
    if (replication->stop_wanted && replication->is_ordering && !replication->archive->closing &&
        lgn_replication_await(replication) == 0)
        return 0;
    /* The intake has told the requester of its own failure. */
    if (replication->stop_wanted ||
        (replication->subscription && replication->subscription->failed))
        return end(replication);
    int rc = run_stage(replication);
    if (replication->failure < 0 && (rc < 0 || rc == LGN_REPLICATION_OVER))
        rc = lgn_fail(replication->failure, "%s", replication->failure_text);
    if (rc < 0) {
        lgn_set_errmsg("cannot replicate recording %" PRId64 " from %s: %s", replication->source_id,
                       replication->channels.control, lgn_errmsg());
        lgn_reply_fault(&replication->requester, replication->error);
    }
    return rc < 0 || rc == LGN_REPLICATION_OVER ? end(replication) : rc;
}

/* Only the copying lasts, so only that is spared the polling. */
static void watch(struct lgn_task *task, struct lgn_sleeper *sleeper)
{
    struct lgn_replication_session *replication =
        LGN_CONTAINER_OF(task, struct lgn_replication_session, task);
    const struct lgn_recording_session *recording = lgn_replication_recording(replication);
    if (replication->source)
        lgn_archive_watch(replication->source, sleeper);
    if (!recording || replication->request)
        lgn_sleeper_keep_polling(sleeper);
    else if (replication->stop_position != -1 || !lgn_entry_is_active(&replication->described))
        lgn_sleeper_watch(sleeper, lgn_counter_topic(replication->archive->doorbell,
                                                     recording->open->counter_id));
    lgn_sleeper_wake_by(sleeper, replication->ask_at_ns);
    lgn_arrival_times_watch(&replication->times, sleeper);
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

static int take_credentials(struct lgn_replication_session *replication,
                            struct lgn_span credentials)
{
    if (credentials.length == 0)
        return 0;
    replication->credentials = (struct lgn_bytes){lgn_span_dup(credentials), credentials.length};
    return replication->credentials.data ? 0 : lgn_fail_no_memory();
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
    struct lgn_replication_session *replication = malloc(sizeof *replication);
    if (!replication)
        return lgn_fail_no_memory();
    const int64_t id = requester->correlation_id;
    *replication = (struct lgn_replication_session){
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
    int rc = lgn_replication_channels_init(&replication->channels, request, &archive->config, id);
    if (rc < 0 ||
        (rc = check_destination(replications->catalog, request->destination_id, error)) < 0 ||
        (rc = take_credentials(replication, request->credentials)) < 0 ||
        (rc = lgn_map_put(&replications->by_id, id, replication)) < 0) {
        destroy(replication);
        return rc;
    }
    lgn_task_wake(&archive->tasks, &replication->task);
    archive->control_publications++;
    return 0;
}

bool lgn_replications_fill(const struct lgn_replications *replications, int64_t recording_id,
                           bool only_stopping)
{
    const struct lgn_replication_session *replication;
    LGN_MAP_EACH (replication, &replications->by_id)
        if (replication->destination_id == recording_id &&
            (replication->stop_wanted || !only_stopping))
            return true;
    return false;
}

void lgn_replications_stop(struct lgn_replications *replications)
{
    struct lgn_replication_session *replication;
    LGN_MAP_EACH (replication, &replications->by_id)
        replication->stop_wanted = true;
}
