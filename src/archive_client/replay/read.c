/* Reads a replay, and finds out why it ended. */
#include <inttypes.h>
#include <stdlib.h>

#include "archive_client/replay/replay.h"
#include "base/text.h"

int64_t lgn_replay_position(const struct lgn_replay *replay)
{
    return replay->image ? lgn_image_position(replay->image) : replay->start_position;
}

static bool has_data(const struct lgn_replay *replay)
{
    int32_t remaining = 0;
    const struct lgn_frame *next = replay->image ? lgn_image_peek(replay->image, &remaining) : NULL;
    return next && lgn_frame_length(next) > 0;
}

/* Only fragments that begin below this are due. */
static int64_t limit_of(const struct lgn_replay *replay)
{
    return replay->pace ? replay->pace->limit : INT64_MAX;
}

static int fail_complete(const struct lgn_replay *replay)
{
    return lgn_fail(-ENODATA,
                    "the replay of recording %" PRId64 " is complete, at position %" PRId64,
                    replay->recording_id, lgn_replay_position(replay));
}

/* The stream alone cannot tell an end from a shutdown or a failure, and the archive's word of one
 * may still be on its way. The answer to a question comes after any such word. */
static int inquire(struct lgn_replay *replay)
{
    const struct lgn_archive_message question = {.type = LGN_ARC_STOP_POSITION,
                                                 .recording_id = replay->recording_id};
    int rc = replay->inquiry.archive
                 ? 0
                 : lgn_archive_call_begin(&replay->inquiry, replay->archive, question);
    if (rc == 0)
        rc = lgn_archive_call_step(&replay->inquiry);
    if (rc == -EINPROGRESS)
        return 0;

    const int64_t position = lgn_replay_position(replay);
    const int64_t stop_position = replay->inquiry.value;
    const bool is_orderly =
        lgn_image_is_at_end(replay->image) && !lgn_image_is_revoked(replay->image);
    if (replay->order.call.error < 0)
        rc = lgn_archive_call_error(&replay->order.call);
    else if (rc == 0 && replay->may_end_early &&
             (is_orderly || (stop_position >= 0 && position >= stop_position)))
        return fail_complete(replay);
    else if (rc == 0)
        rc = lgn_fail(-EPIPE, "it was stopped, or the network failed; replay again from the last "
                              "message's position");
    return lgn_fail(rc == -ETIMEDOUT ? -ECONNRESET : rc,
                    "the replay of recording %" PRId64 " broke off at position %" PRId64 ": %s",
                    replay->recording_id, position, lgn_errmsg());
}

static int judge(struct lgn_replay *replay)
{
    if (lgn_replay_position(replay) >= replay->end_position)
        return fail_complete(replay);
    lgn_next_image(replay->subscription, NULL);
    const int rc = lgn_client_status(replay->archive->client);
    if (rc < 0)
        return rc;
    if (replay->pace && has_data(replay))
        return lgn_pace_step(replay->pace, lgn_replay_position(replay), lgn_monotonic_ns());
    const bool has_ended = lgn_image_is_closed(replay->image) ||
                           lgn_image_is_at_end(replay->image) ||
                           lgn_image_is_revoked(replay->image);
    return has_ended && !has_data(replay) ? inquire(replay) : 0;
}

/* Turns a poll's count into its result. */
static int conclude(struct lgn_replay *replay, int count)
{
    /* The replay outlives its session, but an unread session would be ended. */
    lgn_archive_drain(replay->archive);
    if (count > 0)
        return count;
    if (replay->outcome < 0)
        return lgn_fail(replay->outcome, "%s", replay->outcome_text);
    replay->outcome = judge(replay);
    if (replay->outcome < 0)
        lgn_format(replay->outcome_text, sizeof replay->outcome_text, "%s", lgn_errmsg());
    return replay->outcome;
}

static bool is_readable(const struct lgn_replay *replay)
{
    return replay->image && replay->outcome == 0;
}

int lgn_replay_poll_controlled(struct lgn_replay *replay, lgn_controlled_handler *handler,
                               void *context, int limit)
{
    const int count =
        is_readable(replay)
            ? lgn_image_poll_controlled(replay->image, handler, context, limit, limit_of(replay))
            : 0;
    return conclude(replay, count);
}

struct plain_handler {
    lgn_handler *handler;
    void *context;
};

static enum lgn_action call_plain(void *context, const struct lgn_message *message)
{
    const struct plain_handler *plain = context;
    plain->handler(plain->context, message);
    return LGN_CONTINUE;
}

int lgn_replay_poll(struct lgn_replay *replay, lgn_handler *handler, void *context, int limit)
{
    if (replay->pace)
        return lgn_replay_poll_controlled(replay, call_plain,
                                          &(struct plain_handler){handler, context}, limit);
    const int count =
        is_readable(replay) ? lgn_image_poll(replay->image, handler, context, limit) : 0;
    return conclude(replay, count);
}

void lgn_replay_watch(const struct lgn_replay *replay, struct lgn_sleeper *sleeper)
{
    lgn_archive_watch(replay->archive, sleeper);
    if (replay->subscription)
        lgn_subscription_watch(replay->subscription, sleeper);
    if (replay->pace && has_data(replay))
        lgn_pace_watch(replay->pace, sleeper);
}

struct pausing {
    struct lgn_request request;
    struct lgn_replay *replay;
    int64_t deadline_ns;
};

static int step_pause(struct lgn_request *request)
{
    const struct pausing *pausing = LGN_CONTAINER_OF(request, struct pausing, request);
    struct lgn_replay *replay = pausing->replay;
    if (conclude(replay, 0) < 0 ||
        (has_data(replay) && lgn_replay_position(replay) < limit_of(replay)))
        return 0;
    if (lgn_monotonic_ns() < pausing->deadline_ns)
        return -EINPROGRESS;
    return lgn_fail(-ETIMEDOUT, "the replay has sent nothing more yet; wait again");
}

static void watch_pause(struct lgn_request *request, struct lgn_sleeper *sleeper)
{
    const struct pausing *pausing = LGN_CONTAINER_OF(request, struct pausing, request);
    lgn_replay_watch(pausing->replay, sleeper);
    lgn_sleeper_wake_by(sleeper, pausing->deadline_ns);
}

static void end_pause(struct lgn_request *request)
{
    (void)request; /* It lives on the stack. */
}

int lgn_replay_wait(struct lgn_replay *replay, int64_t timeout_ns)
{
    static const struct lgn_request_ops ops = {step_pause, watch_pause, end_pause};
    struct pausing pausing = {
        .request = {.ops = &ops, .client = replay->archive->client},
        .replay = replay,
        .deadline_ns = lgn_add_saturating(lgn_monotonic_ns(), timeout_ns),
    };
    return is_readable(replay) ? lgn_request_await(&pausing.request) : 0;
}

void lgn_replay_close(struct lgn_replay *replay)
{
    if (!replay)
        return;
    const struct lgn_archive_call *call = &replay->order.call;
    const bool is_running =
        call->answered && call->error == 0 && call->type != LGN_ARC_REPLAY_TOKEN;
    /* A reader can reach the end before the archive has let go, which would refuse a purge. */
    if (is_running && (replay->outcome == 0 || replay->outcome == -ENODATA))
        lgn_archive_notify(
            replay->archive,
            (struct lgn_archive_message){.type = LGN_ARC_STOP_REPLAY, .replay_id = call->value});
    lgn_pace_free(replay->pace);
    lgn_archive_call_end(&replay->inquiry);
    lgn_replay_order_end(&replay->order);
    if (replay->image)
        lgn_image_release(replay->image);
    lgn_subscription_close(replay->subscription);
    lgn_list_remove(&replay->archive->replays, replay);
    free(replay);
}
