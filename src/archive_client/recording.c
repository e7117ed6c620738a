/* One publication's recording: starting it, waiting for its promises and stopping it.
 *
 * Invariant: a promise is reported only once the archive has made it, by a counter, an answer or a
 * signal, and never for a position past where this publication's recording stopped.
 * Thread: the one that holds the archive handle.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "archive_client/replicated.h"
#include "archive_client/requests.h"
#include "archive_client/session/rec_counter.h"

/* How long to leave an archive alone after it has said "not yet". */
#define ASKING_INTERVAL_NS LGN_MS

/* What is known of one promise. */
struct progress {
    int64_t position;
    struct lgn_rec_counter counter; /* Without one, the archive must be asked. */
    struct lgn_archive_call query;
    int64_t ask_at_ns;
    bool is_asked_after_stop;
};

struct lgn_recording {
    struct lgn_archive *archive;
    struct lgn_archive_call start; /* Signals and failures keep coming under its id. */
    int64_t id;                    /* -1 until it has started. */
    int64_t join_position;
    int64_t stop_position; /* -1 until it has stopped. */
    bool is_extension, recorded_is_durable;
    struct progress recorded, durable;
    struct lgn_replicated replicated;
};

/* Any request about a recording. */
struct waiting {
    struct lgn_request request;
    struct lgn_recording *recording;
    int64_t deadline_ns;

    struct lgn_recording **result; /* Starting. */
    struct progress *progress;     /* Awaiting. NULL stands for LGN_REPLICATED. */
    int64_t position;
    struct lgn_archive_call stop; /* Stopping. */
    int64_t *stop_position;
};

static struct waiting *waiting_of(struct lgn_request *request)
{
    return LGN_CONTAINER_OF(request, struct waiting, request);
}

static struct waiting *new_waiting(struct lgn_recording *recording,
                                   const struct lgn_request_ops *ops, int64_t timeout_ns)
{
    struct waiting *waiting = calloc(1, sizeof *waiting);
    if (!waiting)
        return NULL;
    waiting->request = (struct lgn_request){.ops = ops, .client = recording->archive->client};
    waiting->recording = recording;
    waiting->deadline_ns = lgn_add_saturating(lgn_monotonic_ns(), timeout_ns);
    return waiting;
}

static void watch_session(struct lgn_request *request, struct lgn_sleeper *sleeper)
{
    lgn_archive_watch(waiting_of(request)->recording->archive, sleeper);
    lgn_sleeper_wake_by(sleeper, waiting_of(request)->deadline_ns);
}

static void destroy_waiting(struct lgn_request *request)
{
    lgn_archive_call_end(&waiting_of(request)->stop);
    free(waiting_of(request));
}

/* ---- Starting ---- */

static bool hear_signal(struct lgn_archive_call *call, const struct lgn_archive_message *message)
{
    struct lgn_recording *recording = LGN_CONTAINER_OF(call, struct lgn_recording, start);
    if (message->type != LGN_ARC_SIGNAL)
        return false;
    if (message->signal == LGN_SIGNAL_STOP && message->recording_id == recording->id) {
        recording->stop_position = recording->recorded.position = message->position;
    } else if (recording->id == -1 &&
               (message->signal == LGN_SIGNAL_START || message->signal == LGN_SIGNAL_EXTEND)) {
        recording->id = message->recording_id;
        recording->join_position = recording->recorded.position = message->position;
        recording->is_extension = message->signal == LGN_SIGNAL_EXTEND;
    }
    return true;
}

static int step_start(struct lgn_request *request)
{
    struct waiting *waiting = waiting_of(request);
    struct lgn_recording *recording = waiting->recording;
    int rc = lgn_archive_call_step(&recording->start);
    if (rc == 0)
        rc = lgn_archive_drain(recording->archive);
    if (recording->id == -1) {
        if (recording->start.error < 0)
            return lgn_archive_call_error(&recording->start);
        if (rc < 0)
            return rc;
        if (lgn_monotonic_ns() < waiting->deadline_ns)
            return -EINPROGRESS;
        return lgn_fail(-ENOTCONN, "the archive subscribed, but the publication's stream did not "
                                   "reach it; check that the channel leads to the archive");
    }
    recording->recorded.counter =
        lgn_rec_counter_find(recording->archive, LGN_TYPE_REC_POSITION, recording->id);
    recording->durable.counter =
        lgn_rec_counter_find(recording->archive, LGN_TYPE_REC_DURABLE, recording->id);
    rc = lgn_replicated_open(&recording->replicated, recording->archive, recording->id,
                             recording->join_position, &recording->stop_position);
    if (rc < 0)
        return rc;
    *waiting->result = recording;
    waiting->recording = NULL;
    return 0;
}

static void destroy_start(struct lgn_request *request)
{
    struct lgn_recording *unwanted = waiting_of(request)->recording;
    if (unwanted && unwanted->start.answered && unwanted->start.error == 0)
        lgn_archive_notify(unwanted->archive,
                           (struct lgn_archive_message){.type = LGN_ARC_STOP_SUBSCRIPTION,
                                                        .subscription_id = unwanted->start.value});
    lgn_recording_close(unwanted);
    destroy_waiting(request);
}

static const struct lgn_request_ops start_ops = {step_start, watch_session, destroy_start};

static int session_channel(char channel[LGN_URI_MAX + 1], const struct lgn_publication_info *info,
                           bool is_elsewhere)
{
    struct lgn_uri uri;
    int rc = lgn_uri_parse(&uri, lgn_span_of(info->channel));
    if (rc < 0)
        return rc;
    if (is_elsewhere && uri.media == LGN_MEDIA_IPC)
        return lgn_fail(-EINVAL, "an archive on another driver cannot see an IPC publication; "
                                 "publish on a UDP channel that leads to it");
    /* A spy that matches by tag ignores the session id, and tags mean nothing to another driver. */
    if (is_elsewhere || lgn_uri_get(&uri, "endpoint"))
        lgn_uri_remove(&uri, "tags");
    rc = lgn_uri_set_integer(&uri, "session-id", info->session_id);
    return rc < 0 ? rc : lgn_uri_format(&uri, channel);
}

static struct lgn_recording *new_recording(struct lgn_archive *archive, uint64_t flags)
{
    struct lgn_recording *recording = lgn_list_push_new(&archive->recordings, sizeof *recording);
    if (!recording)
        return NULL;
    *recording = (struct lgn_recording){
        .archive = archive,
        .start.hear = hear_signal,
        .id = -1,
        .stop_position = -1,
        .recorded_is_durable = (flags & LGN_RECORD_SYNCED) && !archive->is_longeron,
    };
    return recording;
}

int lgn_archive_record_async(struct lgn_archive *archive, const struct lgn_publication *publication,
                             const struct lgn_record_options *options,
                             struct lgn_recording **recording, struct lgn_request **request)
{
    const struct lgn_publication_info *info = lgn_publication_info(publication);
    const bool is_elsewhere = !lgn_archive_shares_driver(archive);
    struct lgn_record_options given;
    char channel[LGN_URI_MAX + 1];
    int rc = lgn_record_options_take(&given, options);
    if (rc >= 0)
        rc = session_channel(channel, info, is_elsewhere);
    if (rc < 0)
        return rc;
    given.flags |= LGN_RECORD_AUTO_STOP | (is_elsewhere ? LGN_RECORD_REMOTE : 0);

    struct lgn_recording *made = new_recording(archive, given.flags);
    struct waiting *waiting =
        made ? new_waiting(made, &start_ops, archive->options.timeout_ns) : NULL;
    if (!waiting) {
        lgn_recording_close(made);
        return lgn_fail_no_memory();
    }
    waiting->result = recording;
    rc = lgn_archive_call_begin(&made->start, archive,
                                lgn_archive_record_message(channel, info->stream_id, &given));
    if (rc < 0) {
        destroy_start(&waiting->request);
        return rc;
    }
    *request = &waiting->request;
    return 0;
}

int64_t lgn_recording_id(const struct lgn_recording *recording)
{
    return recording->id;
}

void lgn_recording_close(struct lgn_recording *recording)
{
    if (!recording)
        return;
    lgn_archive_call_end(&recording->start);
    lgn_archive_call_end(&recording->recorded.query);
    lgn_archive_call_end(&recording->durable.query);
    lgn_replicated_close(&recording->replicated);
    lgn_list_remove(&recording->archive->recordings, recording);
    free(recording);
}

/* ---- Awaiting ---- */

static void advance(const struct lgn_recording *recording, struct progress *progress,
                    int64_t position)
{
    /* Someone may have extended the recording since, with another publication's messages. */
    if (recording->stop_position >= 0)
        position = lgn_min(position, recording->stop_position);
    progress->position = lgn_max(progress->position, position);
}

int lgn_recording_error(const struct lgn_recording *recording)
{
    return recording->start.error;
}

int64_t lgn_recording_replicated(const struct lgn_recording *recording)
{
    return lgn_max(recording->replicated.position, recording->join_position);
}

int64_t lgn_recording_stop_position(const struct lgn_recording *recording)
{
    return recording->stop_position;
}

int lgn_recording_failure(const struct lgn_recording *recording)
{
    return recording->start.error < 0 ? lgn_archive_call_error(&recording->start) : 0;
}

static int fail_unsynced(const struct lgn_recording *recording, int64_t position)
{
    return lgn_fail(-EPIPE,
                    "recording %" PRId64 " has stopped, and is durable only up to position %" PRId64
                    ", short of %" PRId64 "; %s",
                    recording->id, recording->durable.position, position,
                    lgn_recording_failure(recording) < 0 ? lgn_errmsg()
                                                         : "check the archive's disk");
}

/* Keeps at most one query in flight. It outlives the wait, so a later look finds the answer. */
static int ask_archive(struct lgn_recording *recording, struct progress *progress, int64_t wanted)
{
    const bool is_durable = progress == &recording->durable;
    struct lgn_archive_call *query = &progress->query;
    if (query->archive) {
        const int rc = lgn_archive_call_step(query);
        if (rc == -EINPROGRESS)
            return 0;
        const int64_t position = query->value;
        lgn_archive_call_end(query);
        if (rc < 0)
            return rc;
        if (is_durable && position < 0)
            return lgn_archive_fail_not_durable(recording->archive->is_longeron);
        advance(recording, progress, position);
        if (progress->position < wanted && progress->is_asked_after_stop)
            return fail_unsynced(recording, wanted);
        if (progress->position < wanted)
            progress->ask_at_ns = lgn_monotonic_ns() + ASKING_INTERVAL_NS;
        return 0;
    }
    if (lgn_monotonic_ns() < progress->ask_at_ns)
        return 0;
    const struct lgn_archive_message message = {
        .type =
            is_durable ? LGN_ARC_DURABLE_POSITION : lgn_archive_recorded_query(recording->archive),
        .recording_id = recording->id,
    };
    progress->is_asked_after_stop = recording->stop_position >= 0;
    return lgn_archive_call_begin(query, recording->archive, message);
}

static int fail_stopped_short(const struct lgn_recording *recording, int64_t position)
{
    const int error = lgn_recording_failure(recording);
    return lgn_fail(error == -ENOSPC ? -ENOSPC : -EPIPE,
                    "recording %" PRId64 " stopped at position %" PRId64 ", short of %" PRId64
                    "; %s",
                    recording->id, recording->stop_position, position,
                    error < 0 ? lgn_errmsg() : "record again, and send the rest once more");
}

static int check_replicated(struct lgn_recording *recording, int64_t position)
{
    lgn_archive_drain(recording->archive);
    if (recording->stop_position < 0 || recording->stop_position >= position) {
        const int rc = lgn_replicated_step(&recording->replicated, position);
        if (recording->stop_position < 0 || recording->stop_position >= position)
            return rc;
    }
    return fail_stopped_short(recording, position);
}

/* Returns 0, -EINPROGRESS or why the promise will never hold. */
static int check_promise(struct lgn_recording *recording, struct progress *progress,
                         int64_t position)
{
    LGN_ASSERT(recording->id != -1 && position >= recording->join_position);
    if (!progress)
        return check_replicated(recording, position);
    /* Counters outlive a session, so its end matters only without them. */
    int rc = lgn_archive_drain(recording->archive);
    advance(recording, progress, lgn_rec_counter_read(&progress->counter));
    if (progress->position >= position)
        return 0;
    if (recording->stop_position >= 0 && recording->stop_position < position)
        return fail_stopped_short(recording, position);
    if (progress->counter.archive)
        rc = lgn_client_status(recording->archive->client);
    else if (rc == 0)
        rc = ask_archive(recording, progress, position);
    if (rc < 0)
        return rc;
    return progress->position >= position ? 0 : -EINPROGRESS;
}

static int fail_not_yet(const struct lgn_recording *recording, const struct progress *progress,
                        int64_t position)
{
    if (!progress)
        return lgn_fail(-ETIMEDOUT,
                        "recording %" PRId64 " is replicated up to position %" PRId64
                        ", not yet %" PRId64 "; wait longer, or see `longeron role` for whether "
                        "the standby is there",
                        recording->id, lgn_recording_replicated(recording), position);
    return lgn_fail(-ETIMEDOUT,
                    "recording %" PRId64 " is %s up to position %" PRId64 ", not yet %" PRId64
                    "; wait longer, or check the archive and its disk",
                    recording->id, progress == &recording->durable ? "durable" : "recorded",
                    progress->position, position);
}

static int step_await(struct lgn_request *request)
{
    const struct waiting *waiting = waiting_of(request);
    const int rc = check_promise(waiting->recording, waiting->progress, waiting->position);
    if (rc == -EINPROGRESS && lgn_monotonic_ns() >= waiting->deadline_ns)
        return fail_not_yet(waiting->recording, waiting->progress, waiting->position);
    return rc;
}

static void watch_await(struct lgn_request *request, struct lgn_sleeper *sleeper)
{
    watch_session(request, sleeper);
    if (waiting_of(request)->progress)
        lgn_rec_counter_watch(&waiting_of(request)->progress->counter, sleeper);
    else
        lgn_replicated_watch(&waiting_of(request)->recording->replicated, sleeper);
}

static const struct lgn_request_ops await_ops = {step_await, watch_await, destroy_waiting};

/* An offer returns the position past its message, so the join position itself names the last
 * message that was missed. */
static bool was_missed(const struct lgn_recording *recording, int64_t position)
{
    if (position == recording->join_position)
        return position > 0 && !recording->is_extension;
    return position < recording->join_position;
}

static int choose_progress(struct lgn_recording *recording, int64_t position,
                           enum lgn_promise promise, struct progress **progress)
{
    if (position < 0)
        return lgn_fail(-EINVAL, "%" PRId64 " is no position; check the offer's result first",
                        position);
    if (was_missed(recording, position))
        return lgn_fail(-ERANGE,
                        "recording %" PRId64 " took up this publication at position %" PRId64
                        ", and lacks the message that ends at %" PRId64
                        "; start recording before the first offer",
                        recording->id, recording->join_position, position);
    if (promise == LGN_REPLICATED)
        return lgn_archive_check_pairs(recording->archive);
    if (promise != LGN_RECORDED && promise != LGN_DURABLE)
        return lgn_fail(-EINVAL,
                        "%d is no promise; use LGN_RECORDED, LGN_DURABLE or LGN_REPLICATED",
                        (int)promise);
    const bool needs_sync = promise == LGN_DURABLE && !recording->recorded_is_durable;
    *progress = needs_sync ? &recording->durable : &recording->recorded;
    if (needs_sync && !recording->archive->is_longeron)
        return lgn_archive_fail_not_durable(recording->archive->is_longeron);
    return 0;
}

int lgn_recording_await_async(struct lgn_recording *recording, int64_t position,
                              enum lgn_promise promise, int64_t timeout_ns,
                              struct lgn_request **request)
{
    struct progress *progress = NULL;
    const int rc = choose_progress(recording, position, promise, &progress);
    if (rc < 0)
        return rc;
    struct waiting *waiting = new_waiting(recording, &await_ops, timeout_ns);
    if (!waiting)
        return lgn_fail_no_memory();
    waiting->progress = progress;
    waiting->position = position;
    *request = &waiting->request;
    return 0;
}

int lgn_recording_await(struct lgn_recording *recording, int64_t position, enum lgn_promise promise,
                        int64_t timeout_ns)
{
    /* Publishers call this between messages, so a look at a counter allocates nothing. */
    struct progress *progress = NULL;
    int rc = choose_progress(recording, position, promise, &progress);
    if (rc < 0)
        return rc;
    rc = check_promise(recording, progress, position);
    if (rc != -EINPROGRESS)
        return rc;
    if (timeout_ns <= 0)
        return fail_not_yet(recording, progress, position);
    struct lgn_request *request = NULL;
    return lgn_request_finish(
        lgn_recording_await_async(recording, position, promise, timeout_ns, &request), &request);
}

/* ---- Stopping ---- */

static int step_stop(struct lgn_request *request)
{
    struct waiting *waiting = waiting_of(request);
    const struct lgn_recording *recording = waiting->recording;
    int rc = waiting->stop.archive ? lgn_archive_call_step(&waiting->stop) : 0;
    if (rc == 0)
        rc = lgn_archive_drain(recording->archive);
    if (recording->stop_position >= 0) {
        if (waiting->stop_position)
            *waiting->stop_position = recording->stop_position;
        return 0;
    }
    if (rc < 0)
        return rc;
    if (lgn_monotonic_ns() < waiting->deadline_ns)
        return -EINPROGRESS;
    return lgn_fail(-ETIMEDOUT,
                    "recording %" PRId64 " has not stopped yet; check the archive's disk",
                    recording->id);
}

static const struct lgn_request_ops stop_ops = {step_stop, watch_session, destroy_waiting};

int lgn_recording_stop_async(struct lgn_recording *recording, int64_t *stop_position,
                             struct lgn_request **request)
{
    struct lgn_archive *archive = recording->archive;
    struct waiting *waiting = new_waiting(recording, &stop_ops, archive->options.timeout_ns);
    if (!waiting)
        return lgn_fail_no_memory();
    waiting->stop_position = stop_position;
    /* If it has stopped and been extended by another, that one must go on. */
    lgn_archive_drain(archive);
    const struct lgn_archive_message message = {.type = LGN_ARC_STOP_RECORDING,
                                                .recording_id = recording->id};
    const int rc = recording->stop_position >= 0
                       ? 0
                       : lgn_archive_call_begin(&waiting->stop, archive, message);
    if (rc < 0) {
        destroy_waiting(&waiting->request);
        return rc;
    }
    *request = &waiting->request;
    return 0;
}
