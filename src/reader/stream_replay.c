#include "reader/stream_replay.h"

#include <stdlib.h>

#include "archive_client/replay/gaps.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "reader/stream_parts.h"
#include "wire/gap_text.h"

/* Nothing announces a new recording to a reader, so a follower looks this often. */
#define UPDATE_INTERVAL_NS (250 * LGN_MS)

/* An outage ends when the recorder listens again, and heals a little later, when its sessions go
 * on.
 */
enum { HEALING_MS = 10 * 1000 };

struct lgn_stream_replay {
    struct lgn_stream_parts parts;
    struct lgn_replay_options options;
    size_t next; /* The parts before it had nothing to read at the last update. */
    int64_t update_due_ns;

    struct lgn_gap_list listed;
    int64_t listed_ms;
    bool may_heal;          /* One of them has been left for a later listing. */
    int64_t mentioned_ms;   /* Gaps of no session that began by then have been dealt with. */
    struct lgn_list unleft; /* Parts that have been read to a stop, but for the gaps after it. */
    bool has_begun;         /* Something of the stream has been read. */

    struct lgn_stream_part *part; /* Being read, or NULL. */
    struct lgn_replay *replay;
    int64_t yield_at; /* Where it makes way for another part, though it is active. */
    struct lgn_replay_clock clock;

    int outcome; /* Negative once it is over. */
    char outcome_text[LGN_ERROR_TEXT_MAX];
};

/* ---- Gaps ---- */

static int list_gaps(struct lgn_stream_replay *stream)
{
    lgn_gap_list_clear(&stream->listed);
    stream->listed_ms = lgn_epoch_ns() / LGN_MS;
    stream->may_heal = false;
    const int rc =
        lgn_catalog_view_gaps(stream->parts.catalog,
                              LGN_GAP_OPTIONS(.stream_id = stream->parts.stream_id,
                                              .since_epoch_ms = stream->options.since_epoch_ms,
                                              .until_epoch_ms = stream->options.until_epoch_ms),
                              lgn_gap_list_add, &stream->listed);
    return rc < 0 ? rc : stream->listed.ran_out_of_memory ? lgn_fail_no_memory() : 0;
}

static int meet(const struct lgn_stream_replay *stream, const struct lgn_gap *gap, bool is_crossed)
{
    const struct lgn_replay_options *options = &stream->options;
    if (gap->is_known && is_crossed && !(options->flags & LGN_REPLAY_SKIP_GAPS))
        return lgn_fail_at_gap(gap);
    if (options->on_missing)
        options->on_missing(options->context, gap);
    return 0;
}

/* A follower is not past one that has yet to end, which may still heal. */
static bool is_outage(const struct lgn_stream_replay *stream, const struct lgn_gap *gap)
{
    return lgn_gap_has_no_recording(gap) && (gap->until_epoch_ms >= 0 || !stream->parts.follows) &&
           (gap->stream_id == stream->parts.stream_id || lgn_gap_is_of_any_stream(gap));
}

static int mention_outages(struct lgn_stream_replay *stream, int64_t until_ms)
{
    const int64_t mentioned_ms = stream->mentioned_ms;
    const struct lgn_gap *gap = NULL;
    LGN_LIST_EACH (gap, &stream->listed.gaps)
        if (is_outage(stream, gap) && gap->since_epoch_ms > mentioned_ms &&
            gap->since_epoch_ms <= until_ms) {
            const int rc = meet(stream, gap, true);
            if (rc < 0)
                return rc;
            stream->mentioned_ms = lgn_max(stream->mentioned_ms, gap->since_epoch_ms);
        }
    return 0;
}

/* The latest start of an outage that a follower with nothing to read should tell of. */
static int64_t settled_ms(struct lgn_stream_replay *stream)
{
    int64_t until_ms = INT64_MAX;
    const struct lgn_gap *gap = NULL;
    LGN_LIST_EACH (gap, &stream->listed.gaps)
        if (is_outage(stream, gap) && !gap->is_known &&
            llabs(stream->listed_ms - gap->until_epoch_ms) < HEALING_MS) {
            stream->may_heal = true;
            until_ms = lgn_min(until_ms, gap->since_epoch_ms - 1);
        }
    return until_ms;
}

static int enter(struct lgn_stream_replay *stream, struct lgn_stream_part *part)
{
    const int mentioned = mention_outages(stream, part->start_epoch_ms);
    if (mentioned < 0)
        return mentioned;
    const struct lgn_stream_part *first = part->session->parts.items[0];
    /* Of two that begin together, the first has met the gap. */
    const bool is_new = !part->is_entered && !part->session->is_past_range &&
                        (part == first || part->session->position < part->start);
    part->is_entered = true;
    const struct lgn_gap *gap = NULL;
    LGN_LIST_EACH (gap, &stream->listed.gaps)
        if (is_new && lgn_gap_precedes(gap, part->id, part->session_id, part->start)) {
            const int rc =
                meet(stream, gap,
                     stream->has_begun || lgn_gap_cuts_start(gap, stream->options.since_epoch_ms));
            if (rc < 0)
                return rc;
        }
    return 0;
}

/* A gap is met here only if its session goes on in no part. */
static int leave(struct lgn_stream_replay *stream, const struct lgn_stream_part *part)
{
    int rc = 0;
    const struct lgn_gap *gap = NULL;
    LGN_LIST_EACH (gap, &stream->listed.gaps)
        if (rc == 0 && !part->session->is_past_range && lgn_gap_follows(gap, part->id, part->end) &&
            !lgn_map_get(&stream->parts.index, gap->next_recording_id))
            rc = meet(stream, gap, true);
    return rc;
}

/* The reader goes on to later messages, or its range ends. Those that go on have healed. */
static int leave_stopped(struct lgn_stream_replay *stream)
{
    int rc = 0;
    struct lgn_stream_part *part = NULL;
    LGN_LIST_EACH (part, &stream->unleft)
        if (rc == 0 && !part->is_active && part->position >= part->end)
            rc = leave(stream, part);
    stream->unleft.count = 0;
    return rc;
}

/* ---- From one part to the next ---- */

static bool has_unread(const struct lgn_stream_part *part)
{
    return lgn_stream_part_unread_from(part) < part->end;
}

/* A followed part may never stop, so it goes no further than it has got once another is waiting. */
static void choose_yield(struct lgn_stream_replay *stream)
{
    const struct lgn_stream_part *other = NULL;
    LGN_LIST_EACH (other, &stream->parts.in_order)
        if (stream->yield_at == INT64_MAX && has_unread(other) &&
            (other->session != stream->part->session || other->start > stream->part->end))
            stream->yield_at = stream->part->end;
}

static int update(struct lgn_stream_replay *stream)
{
    const int rc = lgn_stream_parts_update(&stream->parts);
    stream->update_due_ns = lgn_monotonic_ns() + UPDATE_INTERVAL_NS;
    stream->next = 0;
    if (rc >= 0 && stream->part)
        choose_yield(stream);
    return rc > 0 || (rc == 0 && stream->may_heal) ? list_gaps(stream) : rc;
}

static int open_part(struct lgn_stream_replay *stream, struct lgn_stream_part *part)
{
    struct lgn_replay_options options = stream->options;
    options.position = lgn_stream_part_unread_from(part);
    const bool follows = stream->parts.follows && part->is_active;
    options.length = follows ? 0 : part->end - options.position;
    const int rc = lgn_stream_part_replay(&stream->parts, part, &options, &stream->replay);
    if (rc < 0)
        return rc;
    const struct lgn_replay_range range =
        stream->replay ? lgn_replay_range(stream->replay) : (struct lgn_replay_range){0};
    if (range.start >= range.end) {
        lgn_replay_close(stream->replay);
        stream->replay = NULL;
        part->position = part->end;
        return 0;
    }
    part->session->is_past_range = range.end < part->end;
    if (range.start == part->session->position)
        lgn_replay_give_fragments(stream->replay, &part->session->fragments);
    *lgn_replay_clock(stream->replay) = stream->clock;
    stream->part = part;
    stream->yield_at = INT64_MAX;
    if (follows)
        choose_yield(stream);
    return 0;
}

static void close_part(struct lgn_stream_replay *stream)
{
    struct lgn_stream_part *part = stream->part;
    part->position = part->session->position = lgn_replay_position(stream->replay);
    lgn_replay_take_fragments(stream->replay, &part->session->fragments);
    stream->clock = *lgn_replay_clock(stream->replay);
    lgn_replay_close(stream->replay);
    stream->replay = NULL;
    stream->part = NULL;
}

/* Opens the part if it has something to read, and deals with the gaps on the way. */
static int visit(struct lgn_stream_replay *stream, struct lgn_stream_part *part)
{
    const bool is_due = has_unread(part) || (!stream->parts.follows && !part->is_entered);
    int rc = is_due ? leave_stopped(stream) : 0;
    if (rc == 0 && (is_due || (!part->is_entered && !part->is_active)))
        rc = enter(stream, part);
    if (rc == 0 && has_unread(part))
        rc = open_part(stream, part);
    if (rc < 0 || stream->part)
        return rc;
    part->position = lgn_max(part->position, part->end);
    stream->next++;
    const bool has_stopped = !part->is_active && part->left_at != part->end;
    part->left_at = part->is_active ? -1 : part->end;
    return has_stopped ? lgn_list_push(&stream->unleft, part) : 0;
}

/* Returns 0, with a part unless a follower has to wait for one. */
static int find_part(struct lgn_stream_replay *stream)
{
    int rc = 0;
    while (rc == 0 && !stream->part && stream->next < stream->parts.in_order.count)
        rc = visit(stream, stream->parts.in_order.items[stream->next]);
    if (rc < 0 || stream->part)
        return rc;
    if (!stream->parts.follows && (rc = leave_stopped(stream)) < 0)
        return rc;
    const int mentioned =
        mention_outages(stream, stream->parts.follows ? settled_ms(stream) : INT64_MAX);
    if (mentioned < 0)
        return mentioned;
    return stream->parts.follows
               ? 0
               : lgn_fail(-ENODATA, "the replay of stream %d is complete", stream->parts.stream_id);
}

/* Returns 0 if there is nothing yet. */
static int read_on(struct lgn_stream_replay *stream, lgn_handler *handler, void *context, int limit)
{
    const bool follows = stream->parts.follows;
    for (;;) {
        int rc = follows && lgn_monotonic_ns() >= stream->update_due_ns ? update(stream) : 0;
        if (rc == 0 && !stream->part)
            rc = find_part(stream);
        struct lgn_stream_part *part = stream->part;
        if (rc < 0 || !part)
            return rc;
        rc = lgn_replay_poll(stream->replay, handler, context, limit);
        stream->has_begun |= rc > 0;
        if (rc == -ENODATA) {
            close_part(stream);
            if (!follows)
                part->position = part->end; /* The rest is out of the range. */
            else if (part->is_active || part->position != part->end)
                stream->update_due_ns = 0; /* To learn how it ended. */
            continue;
        }
        if (rc >= 0 && lgn_replay_position(stream->replay) >= stream->yield_at &&
            !lgn_replay_is_passing_gap(stream->replay))
            close_part(stream);
        return rc;
    }
}

int lgn_stream_replay_poll(struct lgn_stream_replay *replay, lgn_handler *handler, void *context,
                           int limit)
{
    if (replay->outcome < 0)
        return lgn_fail(replay->outcome, "%s", replay->outcome_text);
    const int rc = read_on(replay, handler, context, limit);
    if (rc < 0) {
        replay->outcome = rc;
        lgn_format(replay->outcome_text, sizeof replay->outcome_text, "%s", lgn_errmsg());
    }
    return rc;
}

void lgn_stream_replay_wait(struct lgn_stream_replay *replay, int64_t timeout_ns)
{
    if (replay->parts.follows)
        timeout_ns = lgn_min(timeout_ns, lgn_max(replay->update_due_ns - lgn_monotonic_ns(), 0));
    if (replay->replay)
        lgn_replay_wait(replay->replay, timeout_ns);
    else if (replay->parts.follows && replay->next >= replay->parts.in_order.count)
        lgn_sleep_ns(timeout_ns);
}

static int begin(struct lgn_stream_replay *stream, int64_t last)
{
    struct lgn_stream_parts *parts = &stream->parts;
    int rc = lgn_stream_parts_update(parts);
    if (rc >= 0 && parts->by_id.count == 0 && !parts->follows)
        return lgn_fail(-ENOENT, "stream %d has no recording; `longeron list` shows the streams",
                        parts->stream_id);
    if (rc < 0 || (rc = list_gaps(stream)) < 0)
        return rc;
    stream->update_due_ns = lgn_monotonic_ns() + UPDATE_INTERVAL_NS;
    if (last < 0 || (rc = lgn_stream_parts_keep_last(parts, &stream->options, last)) <= 0)
        return rc;
    const struct lgn_stream_part *part = NULL;
    LGN_LIST_EACH (part, &parts->in_order)
        if (part->is_entered)
            stream->mentioned_ms = lgn_max(stream->mentioned_ms, part->start_epoch_ms);
    return 0;
}

int lgn_stream_replay_open(struct lgn_stream_replay **replay, struct lgn_catalog_view *catalog,
                           int32_t stream_id, const struct lgn_replay_options *options,
                           int64_t last)
{
    struct lgn_stream_replay *stream = calloc(1, sizeof *stream);
    if (!stream)
        return lgn_fail_no_memory();
    stream->parts = (struct lgn_stream_parts){
        .catalog = catalog, .stream_id = stream_id, .follows = options->flags & LGN_REPLAY_FOLLOW};
    stream->options = *options;
    stream->mentioned_ms = INT64_MIN;
    const int rc = begin(stream, last);
    if (rc < 0)
        lgn_stream_replay_close(stream);
    *replay = rc < 0 ? NULL : stream;
    return rc;
}

void lgn_stream_replay_close(struct lgn_stream_replay *replay)
{
    if (!replay)
        return;
    lgn_replay_close(replay->replay);
    lgn_gap_list_clear(&replay->listed);
    lgn_list_free(&replay->unleft);
    lgn_stream_parts_free(&replay->parts);
    free(replay);
}

int32_t lgn_stream_replay_term_length(const struct lgn_stream_replay *replay)
{
    int32_t longest = 0;
    const struct lgn_stream_part *part = NULL;
    LGN_LIST_EACH (part, &replay->parts.by_id)
        longest = (int32_t)lgn_max(longest, part->term_length);
    return longest;
}

int64_t lgn_stream_replay_remaining(const struct lgn_stream_replay *replay)
{
    int64_t remaining = 0;
    const struct lgn_stream_part *part = NULL;
    LGN_LIST_EACH (part, &replay->parts.by_id) {
        const int64_t position = part == replay->part ? lgn_replay_position(replay->replay)
                                                      : lgn_stream_part_unread_from(part);
        remaining += lgn_max(part->end - position, 0);
    }
    return remaining;
}

struct lgn_replay *lgn_stream_replay_current(const struct lgn_stream_replay *replay, int64_t *id)
{
    *id = replay->part->id;
    return replay->replay;
}
