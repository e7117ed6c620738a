#include "driver/stream/subscribers.h"

#include <inttypes.h>
#include <stdlib.h>

#include "driver/stream/marks.h"
#include "shm/sleeper.h"

/* More than a sender's batch, yet done in some tens of microseconds. */
#define CLEAN_STEP (512 * LGN_KIB)

enum reader_state { READER_ACTIVE, READER_LINGERING, READER_RESTING };

struct reader {
    struct lgn_stream *stream;
    struct lgn_sub *sub;
    struct lgn_driver_counter position;
    enum reader_state state;
    int64_t join_position, announced_ns;
    int64_t since_ns; /* When it entered its state, or last kept up. */
    int64_t checked_position, stuck_ns;
    struct lgn_reader_mark mark;
};

static int64_t position_of(const struct reader *reader)
{
    const struct lgn_stream *stream = reader->stream;
    const int64_t position = lgn_align_down(lgn_acquire(reader->position.value), LGN_FRAME_HEADER);
    return lgn_min(lgn_max(position, stream->spec.start_position),
                   lgn_max_position(stream->log.terms));
}

struct lgn_subscriber_span lgn_subscribers_span(struct lgn_stream *stream)
{
    LGN_ASSERT_THREAD(LGN_DRIVER_CONDUCTOR_THREAD);
    struct lgn_subscriber_span span = {.slowest = INT64_MAX};
    const struct reader *reader = NULL;
    LGN_LIST_EACH (reader, &stream->readers) {
        if (reader->state == READER_RESTING)
            continue;
        const int64_t position = position_of(reader);
        span.count++;
        span.slowest = lgn_min(span.slowest, position);
        span.fastest = lgn_max(span.fastest, position);
    }
    stream->furthest = lgn_max(stream->furthest, span.fastest);
    if (span.count == 0)
        span.slowest = span.fastest = stream->furthest;
    return span;
}

int64_t lgn_subscribers_slowest_active(const struct lgn_stream *stream, int64_t otherwise)
{
    int64_t slowest = INT64_MAX;
    const struct reader *reader = NULL;
    LGN_LIST_EACH (reader, &stream->readers)
        if (reader->state == READER_ACTIVE)
            slowest = lgn_min(slowest, position_of(reader));
    return slowest == INT64_MAX ? otherwise : slowest;
}

bool lgn_subscribers_include_stock(const struct lgn_stream *stream)
{
    const struct reader *reader = NULL;
    LGN_LIST_EACH (reader, &stream->readers)
        if (reader->sub->is_stock)
            return true;
    return false;
}

void lgn_subscribers_lend_positions(const struct lgn_stream *stream,
                                    const _Atomic int64_t *_Atomic *positions, size_t capacity)
{
    size_t count = 0;
    const struct reader *reader = NULL;
    LGN_LIST_EACH (reader, &stream->readers)
        if (reader->state == READER_ACTIVE && count < capacity)
            positions[count++] = reader->position.value;
    while (count < capacity)
        positions[count++] = NULL;
}

/* Whether the counter is that of a reader that holds the stream back. */
static bool is_holding(const struct lgn_stream *stream, int32_t counter_id)
{
    const struct reader *reader = NULL;
    LGN_LIST_EACH (reader, &stream->readers)
        if (reader->position.id == counter_id)
            return reader->state != READER_RESTING;
    return false;
}

/* A reader at `position` holds the stream back no more, though its client may not know. */
static void note_dropped(struct lgn_stream *stream, int64_t position)
{
    stream->dropped_position = lgn_min(stream->dropped_position, position);
}

/* A stock client that wakes polls from its counter before it hears that the image has gone, and
 * would take whatever lies there for a frame. Its counter may have been freed, but not yet used
 * again. */
static void park_readers_below(struct lgn_stream *stream, int64_t end)
{
    const struct lgn_counter_allocator *allocator = &stream->conductor->allocator;
    stream->dropped_position = INT64_MAX;
    for (int32_t id = 0; id < allocator->used; id++) {
        struct lgn_counter_value *counter = &allocator->counters.values[id];
        if (lgn_acquire(&counter->reference_id) != stream->spec.correlation_id ||
            allocator->counters.meta[id].type_id != LGN_TYPE_SUB_POSITION)
            continue;
        const int64_t position = lgn_acquire(&counter->value);
        if (position < end)
            lgn_release(&counter->value, lgn_log_parked_position(&stream->log, position));
        else if (!is_holding(stream, id))
            note_dropped(stream, position);
    }
}

int lgn_stream_clean(struct lgn_stream *stream, int64_t position)
{
    if (stream->cleaned >= position || lgn_stream_now(stream) < stream->clean_after_ns ||
        stream->copies > 0)
        return 0;
    const int64_t step = lgn_min(CLEAN_STEP, stream->log.terms.length);
    const int64_t end = lgn_min(position, stream->cleaned + step);
    if (LGN_UNLIKELY(stream->dropped_position < end))
        park_readers_below(stream, end);
    if (stream->cleaned - stream->spec.start_position <
        LGN_PARTITIONS * (int64_t)stream->log.terms.length)
        lgn_log_prefault(&stream->log, stream->cleaned, end - stream->cleaned, true);
    lgn_log_clean(&stream->log, stream->cleaned, end);
    stream->cleaned = end;
    if (end < position)
        lgn_scheduler_cut_rest(&stream->conductor->agent.scheduler, 0);
    return 1;
}

static void enter(struct reader *reader, enum reader_state state)
{
    reader->state = state;
    reader->since_ns = lgn_stream_now(reader->stream);
}

static void announce(struct reader *reader)
{
    struct lgn_stream *stream = reader->stream;
    lgn_stream_restore(stream);
    enter(reader, READER_ACTIVE);
    reader->join_position = position_of(reader);
    reader->announced_ns = reader->since_ns;
    lgn_stream_log(stream, "is given to subscription %" PRId64 " at position %" PRId64,
                   reader->sub->id, reader->join_position);
    if (stream->ops->on_reader_joining)
        stream->ops->on_reader_joining(stream);
    lgn_respond(stream->conductor,
                &(struct lgn_response){.type = LGN_ON_AVAILABLE_IMAGE,
                                       .correlation_id = stream->spec.correlation_id,
                                       .registration_id = reader->sub->id,
                                       .session_id = stream->spec.session_id,
                                       .stream_id = stream->spec.stream_id,
                                       .counter_id = reader->position.id,
                                       .text = lgn_span_of(stream->path),
                                       .source = lgn_span_of(stream->source)});
}

static void tell_to_go(const struct reader *reader)
{
    const struct lgn_stream *stream = reader->stream;
    lgn_stream_log(stream, "is taken from subscription %" PRId64 " at position %" PRId64,
                   reader->sub->id, position_of(reader));
    char channel[LGN_COUNTER_LABEL_MAX]; /* Clients ignore it, and old ones choke on a long one. */
    lgn_span_copy(lgn_span_of(reader->sub->channel), channel, sizeof channel);
    lgn_respond(stream->conductor,
                &(struct lgn_response){.type = LGN_ON_UNAVAILABLE_IMAGE,
                                       .correlation_id = stream->spec.correlation_id,
                                       .registration_id = reader->sub->id,
                                       .stream_id = stream->spec.stream_id,
                                       .text = lgn_span_of(channel)});
}

static int add(struct lgn_stream *stream, struct lgn_sub *sub)
{
    struct reader *reader = calloc(1, sizeof *reader);
    if (!reader)
        return lgn_fail_no_memory();
    struct lgn_counter_owner owner = lgn_stream_counter_owner(stream, sub->client_id);
    owner.image_id = owner.registration_id;
    owner.registration_id = sub->id;
    owner.channel = sub->channel;
    lgn_subscribers_span(stream);
    const struct lgn_counter_row row = {&reader->position, LGN_TYPE_SUB_POSITION, "sub-pos",
                                        lgn_mark_join_position(stream, sub)};
    int rc = lgn_list_reserve(&stream->readers, stream->readers.count + 1);
    if (rc == 0)
        rc = lgn_list_reserve(&sub->readers, sub->readers.count + 1);
    if (rc == 0)
        rc = lgn_stream_counters_add(&owner, &row, 1);
    if (rc < 0) {
        free(reader);
        return rc;
    }
    reader->stream = stream;
    reader->sub = sub;
    lgn_mark_set(&reader->mark, stream, sub, &reader->position);
    (void)lgn_list_push(&stream->readers, reader);
    (void)lgn_list_push(&sub->readers, reader);
    return 0;
}

static void admit(struct lgn_stream *stream, struct lgn_sub *sub)
{
    if (sub->stream_id != stream->spec.stream_id || !stream->ops->admits(stream, sub))
        return;
    /* By id, since two of one subscription's destinations may lead to the same stream. */
    const struct reader *reader = NULL;
    LGN_LIST_EACH (reader, &stream->readers)
        if (reader->sub->id == sub->id)
            return;
    if (add(stream, sub) == 0)
        return;
    sub->lacks_image = stream->streams->subs_lack_images = true;
    lgn_agent_error(&stream->conductor->agent,
                    "cannot give stream %d of %s an image yet, so it may miss messages: %s",
                    sub->stream_id, sub->channel, lgn_errmsg());
}

/* The publisher gets room only once all are told, so a recorder knows of whatever it has sent. */
static void announce_from(struct lgn_stream *stream, size_t first)
{
    if (first == stream->readers.count)
        return;
    for (size_t i = first; i < stream->readers.count; i++)
        announce(lgn_list_at(&stream->readers, i));
    stream->ops->on_readers_changed(stream);
}

void lgn_subscribers_link(struct lgn_stream *stream, struct lgn_sub *sub)
{
    const size_t first = stream->readers.count;
    admit(stream, sub);
    announce_from(stream, first);
}

/* All take their places before any is told, since the join position moves once one reads. */
void lgn_subscribers_link_all(struct lgn_stream *stream)
{
    const size_t first = stream->readers.count;
    struct lgn_sub *sub = NULL;
    LGN_LIST_EACH (sub, &stream->streams->subs)
        admit(stream, sub);
    announce_from(stream, first);
}

static void discard(struct reader *reader, enum lgn_unlink_reason reason)
{
    struct lgn_stream *stream = reader->stream;
    const bool tell = reason == LGN_UNLINK_TOLD;
    lgn_subscribers_span(stream); /* The stream remembers how far this one got. */
    if (tell && position_of(reader) == reader->join_position) /* It may not have mapped the log. */
        lgn_stream_keep_file(stream, reader->announced_ns);
    if (tell && reader->state == READER_ACTIVE) {
        tell_to_go(reader);
        stream->clean_after_ns = lgn_stream_now(stream) + stream->conductor->tick_ns;
    }
    lgn_list_remove(&stream->readers, reader);
    lgn_list_remove(&reader->sub->readers, reader);
    reader->position.may_be_in_use = reason != LGN_UNLINK_ASKED;
    const int64_t position = position_of(reader);
    if (reader->position.may_be_in_use)
        note_dropped(stream, position);
    lgn_mark_leave(&reader->mark, stream, reader->sub, position);
    lgn_driver_counter_free(&reader->position);
    free(reader);
}

void lgn_subscribers_withdraw_all(struct lgn_stream *stream)
{
    struct reader *reader = NULL;
    LGN_LIST_EACH_REVERSE (reader, &stream->readers)
        discard(reader, LGN_UNLINK_TOLD);
}

void lgn_subscribers_unlink(struct lgn_sub *sub, enum lgn_unlink_reason reason)
{
    struct reader *reader = NULL;
    LGN_LIST_EACH_REVERSE (reader, &sub->readers)
        discard(reader, reason);
    lgn_list_free(&sub->readers);
}

void lgn_subscribers_hold_publishers(struct lgn_sub *sub)
{
    sub->is_stopping = true;
    const struct reader *reader = NULL;
    LGN_LIST_EACH (reader, &sub->readers) {
        reader->stream->is_held = true;
        reader->stream->ops->on_readers_changed(reader->stream);
    }
}

int64_t lgn_subscribers_settle_join(const struct lgn_stream *stream, int64_t position,
                                    int64_t written)
{
    if (position >= written)
        return position;
    const enum lgn_slot slot = lgn_log_inspect(&stream->log, position);
    return slot == LGN_SLOT_FRAME || slot == LGN_SLOT_CLAIMED ? position : written;
}

static void rejoin(struct reader *reader, int64_t position)
{
    lgn_release(reader->position.value, position);
    announce(reader);
    reader->stream->ops->on_readers_changed(reader->stream);
}

static bool is_stuck(struct reader *reader, int64_t written, bool is_whole)
{
    const int64_t position = position_of(reader), before = reader->checked_position;
    reader->checked_position = position;
    if (reader->state != READER_ACTIVE || position != before || position >= written)
        return false;
    const enum lgn_slot slot = lgn_log_inspect(&reader->stream->log, position);
    return position < reader->stream->cleaned || slot == LGN_SLOT_MALFORMED ||
           (is_whole && slot != LGN_SLOT_FRAME);
}

void lgn_subscribers_drop_stuck(struct lgn_stream *stream, int64_t written, bool is_whole,
                                int64_t elapsed_ns)
{
    struct reader *reader = NULL;
    LGN_LIST_EACH_REVERSE (reader, &stream->readers) {
        lgn_mark_note_progress(&reader->mark, stream, position_of(reader), written);
        reader->stuck_ns = is_stuck(reader, written, is_whole) ? reader->stuck_ns + elapsed_ns : 0;
        if (reader->stuck_ns <= lgn_stream_fault_timeout_ns(stream))
            continue;
        reader->stuck_ns = 0;
        lgn_agent_error(&stream->conductor->agent,
                        "a subscriber of stream %d, session %d of %s loses its image, since no "
                        "sound frame lies at its position; fix the client that wrote either",
                        stream->spec.stream_id, stream->spec.session_id, stream->channel);
        if (reader->sub->params.rejoin && stream->ops->is_live(stream)) {
            tell_to_go(reader);
            rejoin(reader, written);
        } else {
            discard(reader, LGN_UNLINK_TOLD);
        }
    }
}

/* A tethered reader may be slower still, but this one must not get a message twice. */
static int64_t rejoin_position(const struct reader *reader)
{
    const struct lgn_stream *stream = reader->stream;
    return lgn_max(stream->ops->join_position(stream), position_of(reader));
}

static void check_tether(struct reader *reader, int64_t lag_position)
{
    struct lgn_stream *stream = reader->stream;
    const int64_t waited_ns = lgn_stream_now(stream) - reader->since_ns;
    switch (reader->state) {
    case READER_ACTIVE:
        if (position_of(reader) > lag_position) {
            enter(reader, READER_ACTIVE);
        } else if (waited_ns >= stream->tether.window_limit_ns) {
            tell_to_go(reader);
            enter(reader, READER_LINGERING);
            stream->ops->on_readers_changed(stream);
        }
        break;
    case READER_LINGERING:
        if (waited_ns < stream->tether.linger_ns)
            break;
        enter(reader, READER_RESTING);
        note_dropped(stream, position_of(reader));
        if (reader->sub->params.rejoin)
            stream->ops->on_readers_changed(stream);
        else
            discard(reader, LGN_UNLINK_TOLD);
        break;
    case READER_RESTING:
        if (waited_ns < stream->tether.resting_ns)
            break;
        rejoin(reader, rejoin_position(reader));
        break;
    }
}

void lgn_subscribers_check_tethers(struct lgn_stream *stream, int64_t leader, int64_t window)
{
    struct reader *reader = NULL;
    LGN_LIST_EACH_REVERSE (reader, &stream->readers)
        if (!reader->sub->params.tether)
            check_tether(reader, leader - window + window / 4);
}

void lgn_subscribers_watch(const struct lgn_stream *stream, struct lgn_sleeper *sleeper,
                           int64_t position)
{
    const struct reader *reader = NULL;
    LGN_LIST_EACH (reader, &stream->readers)
        if (reader->state != READER_RESTING && position_of(reader) < position)
            lgn_sleeper_watch(
                sleeper, lgn_counter_topic(stream->conductor->agent.doorbell, reader->position.id));
}
