#include "archive_client/replay/replay.h"

#include <inttypes.h>
#include <stdlib.h>

#include "archive_client/replay/gaps.h"
#include "archive_client/replay/range.h"
#include "archive_client/replay/request.h"
#include "archive_client/replay/source.h"
#include "archive_client/replay/times.h"
#include "base/assert.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "shm/log_buffer.h"
#include "wire/damage.h"

/* How often a source that rings no bell is read while it has nothing. */
#define POLL_INTERVAL_NS (50 * LGN_MS)

enum replay_state {
    READING,
    SEEKING_PAST_DAMAGE,
    STARTING_AGAIN,
    TELLING, /* Of `gap`, which the position has passed. Only a poll may. */
};

struct lgn_replay {
    struct lgn_replay_source *source;
    struct lgn_replay_options options;
    struct lgn_range_search search;

    const struct lgn_frame *frame; /* At `position`, unless that is `buffered_end`. */
    int64_t position, buffered_end;
    struct lgn_assembler assembler;
    struct lgn_replay_times times;
    enum replay_state state;
    struct lgn_gap gap;
    bool needs_start, ignores_loss, has_recordings_ids;
    int32_t session_id, stream_id;
    int outcome; /* Negative once it is over. */
    char outcome_text[LGN_ERROR_TEXT_MAX];
};

int lgn_replay_new(struct lgn_replay **replay, struct lgn_replay_source *source,
                   const struct lgn_replay_options *options)
{
    if (!(*replay = calloc(1, sizeof **replay))) {
        source->ops->close(source);
        return lgn_fail_no_memory();
    }
    (*replay)->source = source;
    (*replay)->options = *options;
    const int rc = lgn_replay_times_init(&(*replay)->times, options);
    if (rc < 0) {
        lgn_replay_close(*replay);
        *replay = NULL;
    }
    return rc;
}

static int damage_code(const struct lgn_replay *replay)
{
    return replay->source->client ? -EREMOTEIO : -EBADMSG;
}

/* No frame, where one is known to have begun, is damage. */
static int explain(const struct lgn_replay *replay, int failure)
{
    const struct lgn_replay_options *options = &replay->options;
    const bool is_at_frame =
        options->flags & LGN_REPLAY_AT_FRAME || replay->position != options->position;
    if (failure != -ERANGE || !is_at_frame || !strstr(lgn_errmsg(), LGN_OFF_FRAME_WORDS))
        return failure;
    return lgn_fail(damage_code(replay),
                    "recording %" PRId64 LGN_DAMAGE_WORDS "%" PRId64
                    ": no frame is where one should be; longeron verify shows where it can be "
                    "replayed from",
                    replay->source->recording_id, replay->position);
}

/* Returns true if the failure is damage, and the replay is now on its way past it. */
static bool skips_damage(struct lgn_replay *replay, int failure)
{
    if (!(replay->options.flags & LGN_REPLAY_SKIP_GAPS) ||
        (failure != -EBADMSG && failure != -EREMOTEIO) || !strstr(lgn_errmsg(), LGN_DAMAGE_WORDS))
        return false;
    lgn_format(replay->outcome_text, sizeof replay->outcome_text, "%s", lgn_errmsg());
    replay->state = SEEKING_PAST_DAMAGE;
    return true;
}

static int start_source(struct lgn_replay *replay)
{
    struct lgn_replay_source *source = replay->source;
    struct lgn_replay_range range = replay->search.range;
    range.start = replay->position;
    if (range.end <= range.start)
        return 0;
    const int rc = explain(replay, source->ops->start(source, range));
    if (rc < 0)
        return skips_damage(replay, rc) ? 0 : rc;
    if (!replay->has_recordings_ids) {
        replay->session_id = source->session_id;
        replay->stream_id = source->stream_id;
    }
    return replay->assembler.bytes
               ? 0
               : lgn_assembler_init(&replay->assembler,
                                    (size_t)lgn_max_message(source->term_length));
}

int lgn_replay_open_step(struct lgn_replay *replay)
{
    const int rc = lgn_range_search_step(&replay->search, replay->source, &replay->options);
    replay->position = replay->buffered_end = replay->search.range.start;
    return rc < 0 ? rc : start_source(replay);
}

void lgn_replay_close(struct lgn_replay *replay)
{
    if (!replay)
        return;
    replay->source->ops->close(replay->source);
    lgn_assembler_free(&replay->assembler);
    lgn_replay_times_free(&replay->times);
    free(replay);
}

int64_t lgn_replay_position(const struct lgn_replay *replay)
{
    return replay->position;
}

struct lgn_replay_range lgn_replay_range(const struct lgn_replay *replay)
{
    return replay->search.range;
}

void lgn_replay_set_ids(struct lgn_replay *replay, int32_t session_id, int32_t stream_id)
{
    replay->has_recordings_ids = true;
    replay->session_id = session_id;
    replay->stream_id = stream_id;
}

void lgn_replay_ignore_loss(struct lgn_replay *replay)
{
    replay->ignores_loss = true;
}

bool lgn_replay_is_passing_gap(const struct lgn_replay *replay)
{
    return replay->state != READING;
}

const struct lgn_gap *lgn_replay_gap(const struct lgn_replay *replay)
{
    return &replay->gap;
}

void lgn_replay_take_fragments(struct lgn_replay *replay, struct lgn_assembler *fragments)
{
    lgn_assembler_free(fragments);
    if (!lgn_assembler_is_midway(&replay->assembler))
        return;
    *fragments = replay->assembler;
    replay->assembler.bytes = NULL;
}

void lgn_replay_give_fragments(struct lgn_replay *replay, struct lgn_assembler *fragments)
{
    if (!fragments->bytes)
        return;
    lgn_assembler_free(&replay->assembler);
    replay->assembler = *fragments;
    fragments->bytes = NULL;
}

struct lgn_replay_clock *lgn_replay_clock(struct lgn_replay *replay)
{
    return &replay->times.clock;
}

/* ---- Getting frames ---- */

/* Keeps a failure for good. */
static void note_outcome(struct lgn_replay *replay, int rc)
{
    if (rc >= 0 || replay->outcome < 0)
        return;
    LGN_ASSERT(rc != -ENODATA || replay->position == replay->buffered_end);
    if (rc == -ENODATA)
        lgn_set_errmsg("the replay of recording %" PRId64 " is complete, at position %" PRId64,
                       replay->source->recording_id, replay->position);
    replay->outcome = rc;
    lgn_format(replay->outcome_text, sizeof replay->outcome_text, "%s", lgn_errmsg());
}

/* The ids that an archive replays under would mean nothing to whoever reads this. */
static int fail_at_gap(const struct lgn_replay *replay)
{
    const struct lgn_gap *gap = &replay->gap;
    if (replay->has_recordings_ids)
        return lgn_fail_at_gap(gap);
    char text[LGN_ERROR_TEXT_MAX];
    lgn_format(text, sizeof text,
               "recording %" PRId64 " lacks positions %" PRId64 " to %" PRId64
               ", which were lost on a channel with reliable=false",
               gap->recording_id, gap->from_position, gap->to_position);
    return lgn_fail_missing(text);
}

/* What is missing begins at the position. A message that it cuts is dropped whole. */
static void meet_gap(struct lgn_replay *replay, enum lgn_gap_cause cause, int64_t end)
{
    replay->gap = (struct lgn_gap){.cause = cause,
                                   .is_known = true,
                                   .stream_id = replay->stream_id,
                                   .session_id = replay->session_id,
                                   .recording_id = replay->source->recording_id,
                                   .next_recording_id = replay->source->recording_id,
                                   .from_position = replay->position,
                                   .to_position = end,
                                   .since_epoch_ms = -1,
                                   .until_epoch_ms = -1,
                                   .channel = ""};
    if (!(replay->options.flags & LGN_REPLAY_SKIP_GAPS)) {
        note_outcome(replay, fail_at_gap(replay));
        return;
    }
    lgn_assembler_drop(&replay->assembler);
    replay->state = TELLING;
}

static void tell_gap(struct lgn_replay *replay)
{
    replay->state = replay->needs_start ? STARTING_AGAIN : READING;
    replay->needs_start = false;
    if (replay->options.on_missing)
        replay->options.on_missing(replay->options.context, &replay->gap);
}

static int seek_past_damage(struct lgn_replay *replay)
{
    const int64_t intact = replay->source->ops->pass_damage(replay->source, replay->position);
    if (intact < 0)
        return (int)intact;
    if (intact <= replay->position)
        return lgn_fail(damage_code(replay), "%s", replay->outcome_text);
    meet_gap(replay, LGN_GAP_DAMAGE, lgn_min(intact, replay->search.range.end));
    replay->position = replay->buffered_end = replay->gap.to_position;
    replay->needs_start = true;
    return 0;
}

/* Returns true once frames can be read again. */
static bool step_past_gap(struct lgn_replay *replay)
{
    int rc = 0;
    if (replay->state == STARTING_AGAIN && (rc = start_source(replay)) == 0 &&
        replay->state == STARTING_AGAIN)
        replay->state = READING;
    if (replay->state == SEEKING_PAST_DAMAGE)
        rc = seek_past_damage(replay);
    if (rc != -EINPROGRESS)
        note_outcome(replay, rc);
    return replay->state == READING;
}

static bool has_frame(struct lgn_replay *replay)
{
    if (LGN_UNLIKELY(replay->state != READING) && (replay->outcome < 0 || !step_past_gap(replay)))
        return false;
    LGN_ASSERT(replay->position <= replay->buffered_end);
    if (replay->outcome < 0 || replay->position < replay->buffered_end)
        return replay->outcome == 0;
    const int32_t length =
        replay->position >= replay->search.range.end
            ? -ENODATA
            : explain(replay, replay->source->ops->read(replay->source, &replay->frame));
    LGN_ASSERT(length <= 0 || length % LGN_FRAME_HEADER == 0);
    if (length < 0 && !skips_damage(replay, length))
        note_outcome(replay, length);
    replay->buffered_end += lgn_max(length, 0);
    return length > 0;
}

/* For the frame at the position. It leaves what has been read alone. */
static inline bool is_due(struct lgn_replay *replay)
{
    struct lgn_replay_times *times = &replay->times;
    if (replay->position >= times->limit && !lgn_replay_times_step_quickly(times, replay->position))
        note_outcome(replay, lgn_replay_times_step(times, replay->source, replay->position));
    return replay->position < times->limit;
}

static bool has_due_frame(struct lgn_replay *replay)
{
    return has_frame(replay) && is_due(replay);
}

/* Another process may have changed a length while the source copied it. */
static inline bool is_sound(struct lgn_replay *replay, int32_t length)
{
    if (LGN_LIKELY(length >= LGN_FRAME_HEADER && length <= replay->buffered_end - replay->position))
        return true;
    note_outcome(replay, lgn_fail(-EBADMSG, LGN_MALFORMED_REPLAY));
    return false;
}

static inline void pass_frame(struct lgn_replay *replay, int32_t length)
{
    replay->position += lgn_frame_extent(length);
    if (replay->position < replay->buffered_end)
        replay->frame += lgn_frame_extent(length) / LGN_FRAME_HEADER;
}

/* Turns a poll's count into its result. */
static int conclude(struct lgn_replay *replay, int count)
{
    struct lgn_replay_source *source = replay->source;
    const int rc = source->client ? source->ops->keep_alive(source) : 0;
    if (count > 0)
        return count;
    note_outcome(replay, rc);
    return replay->outcome < 0 ? lgn_fail(replay->outcome, "%s", replay->outcome_text) : 0;
}

int lgn_replay_next_frame(struct lgn_replay *replay, const struct lgn_frame **frame)
{
    if (replay->state == TELLING)
        tell_gap(replay);
    while (has_frame(replay) && is_sound(replay, replay->frame->length)) {
        *frame = replay->frame;
        pass_frame(replay, (*frame)->length);
        if ((*frame)->type != LGN_FRAME_PAD)
            return 1;
    }
    return conclude(replay, 0);
}

/* ---- Delivering messages ---- */

/* Returns false if the frame is a fragment that completes no message. */
static inline bool read_message(struct lgn_assembler *assembler, const struct lgn_frame *frame,
                                struct lgn_message *message)
{
    message->flags = frame->flags | LGN_FRAME_WHOLE;
    if (LGN_LIKELY(message->flags == frame->flags)) {
        message->data = frame + 1;
        message->length = (size_t)frame->length - LGN_FRAME_HEADER;
        message->reserved_value = frame->reserved_value;
        return true;
    }
    if (!lgn_assembler_add(assembler, frame, frame->length))
        return false;
    message->data = assembler->bytes;
    message->length = assembler->length;
    message->reserved_value = assembler->reserved_value;
    return true;
}

/* Call it at padding. */
static bool meets_loss(struct lgn_replay *replay, int32_t length)
{
    const int64_t mark = replay->frame->reserved_value;
    if ((mark != LGN_PADDING_FOR_LOSS && mark != LGN_PADDING_NOT_COPIED) || replay->ignores_loss)
        return false;
    meet_gap(replay, mark == LGN_PADDING_FOR_LOSS ? LGN_GAP_UNRELIABLE : LGN_GAP_NOT_COPIED,
             replay->position + lgn_frame_extent(length));
    if (replay->state == TELLING)
        pass_frame(replay, length);
    return true;
}

struct poll {
    lgn_handler *plain;
    lgn_controlled_handler *controlled;
    void *context;
    int limit;
};

/* `is_controlled` is a constant, so each caller gets a loop with no branch that it does not need.
 */
static inline __attribute__((always_inline)) int deliver(struct lgn_replay *replay,
                                                         struct poll poll, bool is_controlled)
{
    enum lgn_action action = LGN_CONTINUE;
    int count = 0;
    /* Even a poll for nothing finds out whether the replay is over. */
    int64_t due_end =
        has_due_frame(replay) ? lgn_min(replay->buffered_end, replay->times.limit) : 0;
    struct lgn_message message = {.session_id = replay->session_id, .stream_id = replay->stream_id};
    while (count < poll.limit && replay->position < due_end && action != LGN_BREAK) {
        const struct lgn_frame *frame = replay->frame;
        const int32_t length = frame->length;
        if (!is_sound(replay, length))
            break;
        const bool is_data = frame->type != LGN_FRAME_PAD;
        if (LGN_UNLIKELY(!is_data) && meets_loss(replay, length))
            break;
        if (LGN_LIKELY(is_data) && read_message(&replay->assembler, frame, &message)) {
            message.position = replay->position + lgn_frame_extent(length);
            if (!is_controlled)
                poll.plain(poll.context, &message);
            else if ((action = poll.controlled(poll.context, &message)) == LGN_ABORT) {
                if (message.data == replay->assembler.bytes)
                    lgn_assembler_undo(&replay->assembler, frame, length);
                break;
            }
        }
        count += is_data;
        pass_frame(replay, length);
        if (LGN_UNLIKELY(replay->position >= due_end) && count < poll.limit &&
            has_due_frame(replay))
            due_end = lgn_min(replay->buffered_end, replay->times.limit);
    }
    /* By itself, so that a reader with room for one thing never has two to take. */
    if (LGN_UNLIKELY(replay->state == TELLING) && count == 0)
        tell_gap(replay);
    return conclude(replay, count);
}

int64_t lgn_replay_time(const struct lgn_replay *replay)
{
    return replay->times.time_ns;
}

int64_t lgn_replay_order(const struct lgn_replay *replay)
{
    return replay->times.order_ns;
}

int lgn_replay_poll(struct lgn_replay *replay, lgn_handler *handler, void *context, int limit)
{
    return deliver(replay, (struct poll){handler, NULL, context, limit}, false);
}

int lgn_replay_poll_controlled(struct lgn_replay *replay, lgn_controlled_handler *handler,
                               void *context, int limit)
{
    return deliver(replay, (struct poll){NULL, handler, context, limit}, true);
}

/* ---- Taking messages in batches ---- */

struct batch {
    struct lgn_recorded_message *messages;
    int64_t *order_ns;
    int count, capacity;
    int64_t end;
    bool holds_assembled;
};

/* The hot loop: takes unfragmented messages for as long as they are due without more ado. */
static void take_whole_messages(struct lgn_replay *replay, struct batch *batch)
{
    /* Copies, which the stores to the batch cannot be taken to change. */
    struct lgn_replay_times times = replay->times;
    struct lgn_recorded_message *messages = batch->messages;
    int64_t *order_ns = batch->order_ns;
    const int64_t id = replay->source->recording_id,
                  end = lgn_min(replay->buffered_end, batch->end);
    const int32_t session_id = replay->session_id, stream_id = replay->stream_id;
    const int capacity = batch->capacity;
    const struct lgn_frame *frame = replay->frame;
    int64_t position = replay->position;
    int count = batch->count;
    for (; count < capacity && position < end; count++) {
        const int32_t length = frame->length;
        if (LGN_UNLIKELY(length < LGN_FRAME_HEADER || length > end - position ||
                         frame->type == LGN_FRAME_PAD ||
                         (frame->flags & LGN_FRAME_WHOLE) != LGN_FRAME_WHOLE))
            break;
        if (position >= times.limit && !lgn_replay_times_step_quickly(&times, position))
            break;
        const int32_t extent = lgn_frame_extent(length);
        position += extent;
        messages[count] = (struct lgn_recorded_message){.data = frame + 1,
                                                        .length = (size_t)length - LGN_FRAME_HEADER,
                                                        .time_ns = times.time_ns,
                                                        .recording_id = id,
                                                        .position = position,
                                                        .reserved_value = frame->reserved_value,
                                                        .session_id = session_id,
                                                        .stream_id = stream_id};
        order_ns[count] = times.order_ns;
        frame = (const struct lgn_frame *)(const void *)((const char *)frame + extent);
    }
    replay->times = times;
    replay->frame = frame;
    replay->position = position;
    batch->count = count;
}

/* Takes a frame of any kind, which is due. Returns false if the batch ends before it. */
static bool take_frame(struct lgn_replay *replay, struct batch *batch)
{
    const struct lgn_frame *frame = replay->frame;
    const int32_t length = frame->length;
    if (!is_sound(replay, length))
        return false;
    const bool is_data = frame->type != LGN_FRAME_PAD;
    const bool is_fragment = is_data && (frame->flags & LGN_FRAME_WHOLE) != LGN_FRAME_WHOLE;
    if (is_data ? is_fragment && batch->holds_assembled : meets_loss(replay, length))
        return false;
    struct lgn_message message = {0};
    const bool is_message = is_data && read_message(&replay->assembler, frame, &message);
    pass_frame(replay, length);
    if (!is_message)
        return true;
    batch->holds_assembled |= is_fragment;
    batch->order_ns[batch->count] = replay->times.order_ns;
    batch->messages[batch->count++] =
        (struct lgn_recorded_message){.data = message.data,
                                      .length = message.length,
                                      .time_ns = replay->times.time_ns,
                                      .recording_id = replay->source->recording_id,
                                      .position = replay->position,
                                      .reserved_value = message.reserved_value,
                                      .session_id = replay->session_id,
                                      .stream_id = replay->stream_id};
    return true;
}

int lgn_replay_take(struct lgn_replay *replay, struct lgn_recorded_message *messages,
                    int64_t *order_ns, int capacity, int64_t end)
{
    struct batch batch = {messages, order_ns, .capacity = capacity, .end = end};
    /* Another read would write over the messages that have been taken. */
    while ((batch.count == 0 ? has_due_frame(replay)
                             : replay->position < replay->buffered_end && is_due(replay)) &&
           batch.count < capacity && replay->position < end && take_frame(replay, &batch))
        take_whole_messages(replay, &batch);
    if (LGN_UNLIKELY(replay->state == TELLING) && batch.count == 0)
        tell_gap(replay);
    return conclude(replay, batch.count);
}

/* ---- Waiting ---- */

static bool is_held_back(const struct lgn_replay *replay)
{
    return replay->state == READING && replay->position < replay->buffered_end &&
           replay->position >= replay->times.limit;
}

void lgn_replay_watch(const struct lgn_replay *replay, struct lgn_sleeper *sleeper)
{
    LGN_ASSERT(replay->source->client);
    replay->source->ops->watch(replay->source, sleeper);
    const bool is_held = is_held_back(replay);
    if (is_held && replay->times.due_ns >= 0)
        lgn_sleeper_wake_by(sleeper, replay->times.due_ns);
    else if (is_held && replay->position >= replay->times.page->next_position)
        replay->source->ops->watch_arrivals(replay->source, sleeper);
    else if (replay->position < replay->buffered_end || replay->state != READING)
        lgn_sleeper_keep_polling(sleeper);
}

struct wait {
    struct lgn_request request;
    struct lgn_replay *replay;
    int64_t deadline_ns;
};

static int step_wait(struct lgn_request *request)
{
    const struct wait *wait = LGN_CONTAINER_OF(request, struct wait, request);
    if (has_due_frame(wait->replay) || conclude(wait->replay, 0) < 0 ||
        wait->replay->state == TELLING)
        return 0;
    if (lgn_monotonic_ns() < wait->deadline_ns)
        return -EINPROGRESS;
    return lgn_fail(-ETIMEDOUT, "the replay has sent nothing more yet; wait again");
}

static void watch_wait(struct lgn_request *request, struct lgn_sleeper *sleeper)
{
    const struct wait *wait = LGN_CONTAINER_OF(request, struct wait, request);
    lgn_replay_watch(wait->replay, sleeper);
    lgn_sleeper_wake_by(sleeper, wait->deadline_ns);
}

/* The request lives on the stack. */
static void end_wait(struct lgn_request *request)
{
    (void)request;
}

int lgn_replay_wait(struct lgn_replay *replay, int64_t timeout_ns)
{
    static const struct lgn_request_ops ops = {step_wait, watch_wait, end_wait};
    struct wait wait = {
        {&ops, replay->source->client}, replay, lgn_add_saturating(lgn_monotonic_ns(), timeout_ns)};
    if (replay->source->client)
        return lgn_request_await(&wait.request);
    int rc;
    while ((rc = step_wait(&wait.request)) == -EINPROGRESS) {
        const int64_t now_ns = lgn_monotonic_ns();
        const int64_t due_ns = replay->state != READING ? now_ns
                               : is_held_back(replay)   ? replay->times.due_ns
                                                        : now_ns + POLL_INTERVAL_NS;
        lgn_sleep_ns(lgn_max(lgn_min(due_ns, wait.deadline_ns) - now_ns, 0));
    }
    return rc;
}
