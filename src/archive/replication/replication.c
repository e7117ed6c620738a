#include "archive/replication/replication.h"

#include <inttypes.h>
#include <stdlib.h>

#include "archive/catalog/query.h"
#include "archive/recording/recording.h"
#include "archive/replication/compare.h"
#include "archive/replication/copy.h"
#include "archive/server.h"

/* ---- Ending ---- */

static void destroy(struct lgn_copy *copy)
{
    lgn_task_rest(&copy->server->tasks, &copy->task);
    lgn_map_remove(&copy->server->replications, copy->requester.correlation_id);
    if (copy->credentials.data)
        explicit_bzero((void *)copy->credentials.data, copy->credentials.length);
    free((void *)copy->credentials.data);
    free(copy->strings);
    free(copy);
}

/* The request to stop goes out at once, and nothing depends on its answer. */
static void leave_source(struct lgn_copy *copy)
{
    struct lgn_request *stopping = NULL;
    if (copy->replay_id != -1 &&
        lgn_archive_stop_replay_async(copy->source, copy->replay_id, &stopping) == 0 &&
        lgn_request_poll(stopping) == -EINPROGRESS)
        lgn_request_cancel(stopping);
    lgn_archive_close(copy->source);
}

static int end(struct lgn_copy *copy)
{
    lgn_request_cancel(copy->request);
    lgn_lookup_end(&copy->lookup);
    lgn_compare_end(copy);
    lgn_times_end(copy);
    leave_source(copy);
    if (copy->intake) {
        copy->intake->held = false;
        if (!copy->merged)
            lgn_intake_stop(copy->intake);
        lgn_intake_review(copy->intake);
    }
    lgn_reply_signal(&copy->requester, LGN_SIGNAL_REPLICATE_END, copy->destination_id, -1, -1);
    destroy(copy);
    return 1;
}

/* ---- Running ---- */

/* The source's word of a failed replay overtakes the good data that it had sent before. */
static bool is_replay_arriving(const struct lgn_copy *copy)
{
    return copy->replay_id != -1 && !copy->route.live[0];
}

static int run_stage(struct lgn_copy *copy)
{
    const int heard = copy->source ? lgn_archive_poll(copy->source) : 0;
    if (heard < 0)
        return heard;
    if (copy->failure < 0 && !is_replay_arriving(copy))
        return copy->failure;
    const int fetched = lgn_times_step(copy);
    const int rc = copy->stage(copy);
    if (rc == 0 && copy->server->now.ns >= copy->deadline_ns)
        return lgn_fail(-ETIMEDOUT, "its replay did not arrive in time; check that the source can "
                                    "reach this archive's replication channel");
    return rc == 0 ? heard + fetched : rc;
}

static bool is_recording_being_set_up(const struct lgn_copy *copy)
{
    const struct lgn_recording_session *recording =
        copy->intake ? lgn_list_at(&copy->intake->recordings, 0) : NULL;
    return recording && recording->state < LGN_RECORDING_RUNNING;
}

static int step(struct lgn_task *task)
{
    struct lgn_copy *copy = LGN_CONTAINER_OF(task, struct lgn_copy, task);
    if (copy->lent)
        return 0;
    /* EXTEND comes first: after REPLICATE_END, a copy that looks stopped must stay so. */
    if (copy->stop_wanted && is_recording_being_set_up(copy))
        return 0;
    /* Only the answer names the replay, which would otherwise hold its recording for seconds. */
    if (copy->stop_wanted && copy->is_ordering && !copy->server->closing &&
        lgn_copy_await(copy) == 0)
        return 0;
    /* The intake has told the requester of its own failure. */
    if (copy->stop_wanted || (copy->intake && copy->intake->failed))
        return end(copy);
    int rc = run_stage(copy);
    if (copy->failure < 0 && (rc < 0 || rc == LGN_COPY_OVER))
        rc = lgn_fail(copy->failure, "%s", copy->failure_text);
    if (rc < 0) {
        lgn_set_errmsg("cannot replicate recording %" PRId64 " from %s: %s", copy->source_id,
                       copy->route.control, lgn_errmsg());
        lgn_reply_fault(&copy->requester, copy->error);
    }
    return rc < 0 || rc == LGN_COPY_OVER ? end(copy) : rc;
}

/* Only the copying lasts, so only that is spared the polling. */
static void watch(struct lgn_task *task, struct lgn_sleeper *sleeper)
{
    struct lgn_copy *copy = LGN_CONTAINER_OF(task, struct lgn_copy, task);
    const struct lgn_recording_session *recording = lgn_copy_recording(copy);
    if (copy->source)
        lgn_archive_watch(copy->source, sleeper);
    if (!recording || copy->request)
        lgn_sleeper_keep_polling(sleeper);
    else if (copy->stop_position != -1 || !lgn_entry_is_active(&copy->described))
        lgn_sleeper_watch(
            sleeper, lgn_counter_topic(copy->server->doorbell, recording->activity->counter_id));
    lgn_sleeper_wake_by(sleeper, copy->ask_at_ns);
    lgn_times_watch(copy, sleeper);
}

/* ---- Requests ---- */

static int check_destination(struct lgn_call *call)
{
    const int64_t id = call->request->destination_id;
    if (id == -1)
        return 0;
    if (!lgn_call_entry(call, id))
        return -ENOENT;
    if (lgn_activity_recording(call->server, id))
        return lgn_refuse(call, LGN_ARC_ERROR_ACTIVE_RECORDING,
                          "recording %" PRId64 " is active; stop it before replicating into it",
                          id);
    return 0;
}

static int take_credentials(struct lgn_copy *copy, struct lgn_span credentials)
{
    if (credentials.length == 0)
        return 0;
    copy->credentials = (struct lgn_bytes){lgn_span_dup(credentials), credentials.length};
    return copy->credentials.data ? 0 : lgn_fail_no_memory();
}

int lgn_on_replicate(struct lgn_call *call)
{
    struct lgn_archive_server *server = call->server;
    const struct lgn_archive_message *request = call->request;
    if (request->destination_id != -1 && lgn_activity_is_settling(server, request->destination_id))
        return LGN_CALL_LATER;
    if ((int64_t)server->replications.count >= server->config.max_recordings)
        return lgn_refuse(call, LGN_ARC_ERROR_MAX_RECORDINGS,
                          "the archive is at its limit of %" PRId64 " replications; stop some, or "
                          "raise aeron.archive.max.concurrent.recordings",
                          server->config.max_recordings);
    struct lgn_copy *copy = malloc(sizeof *copy);
    if (!copy)
        return lgn_fail_no_memory();
    const int64_t id = server->sessions.next_id++;
    *copy = (struct lgn_copy){
        .server = server,
        .requester = {server, call->session->id, id},
        .task = {.step = step, .watch = watch},
        .source_id = request->recording_id,
        .destination_id = request->destination_id,
        .stop_position = request->stop_position,
        .source_stream_id = request->stream_id,
        .session_id = request->session_id,
        .max_read_length = request->file_io_max_length,
        .stage = lgn_copy_begin,
        .deadline_ns = INT64_MAX,
        .ask_at_ns = INT64_MAX,
        .replay_id = -1,
    };
    int rc = lgn_route_init(&copy->route, request, &server->config, id);
    if (rc < 0 || (rc = check_destination(call)) < 0 ||
        (rc = take_credentials(copy, request->credentials)) < 0 ||
        (rc = lgn_map_put(&server->replications, id, copy)) < 0) {
        destroy(copy);
        return rc;
    }
    lgn_task_wake(&server->tasks, &copy->task);
    return lgn_reply_ok(&call->requester, id);
}

int lgn_on_stop_replication(struct lgn_call *call)
{
    const int64_t id = call->request->replication_id;
    struct lgn_copy *copy = lgn_map_get(&call->server->replications, id);
    if (!copy || copy->stop_wanted)
        return lgn_refuse(call, LGN_ARC_ERROR_UNKNOWN_REPLICATION,
                          "there is no replication %" PRId64 "; it may have ended", id);
    copy->stop_wanted = true;
    return lgn_reply_ok(&call->requester, 0);
}

bool lgn_replications_fill(const struct lgn_archive_server *server, int64_t recording_id)
{
    const struct lgn_copy *copy;
    LGN_MAP_EACH (copy, &server->replications)
        if (copy->destination_id == recording_id)
            return true;
    return false;
}

void lgn_replications_stop(struct lgn_archive_server *server)
{
    struct lgn_copy *copy;
    LGN_MAP_EACH (copy, &server->replications)
        copy->stop_wanted = true;
}
