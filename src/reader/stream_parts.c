#include "reader/stream_parts.h"

#include <inttypes.h>
#include <stdlib.h>

#include "archive_client/replay/overlap.h"
#include "base/clock.h"
#include "base/error.h"
#include "reader/replay.h"

void lgn_stream_parts_free(struct lgn_stream_parts *parts)
{
    struct lgn_stream_session *session = NULL;
    LGN_LIST_EACH (session, &parts->sessions) {
        lgn_list_free(&session->parts);
        lgn_assembler_free(&session->fragments);
    }
    lgn_list_free_all(&parts->sessions);
    lgn_list_free_all(&parts->by_id);
    lgn_list_free(&parts->in_order);
    lgn_map_free(&parts->index);
    lgn_map_free(&parts->latest_sessions);
}

static int open_replay(struct lgn_catalog_view *catalog, int64_t id,
                       const struct lgn_replay_options *options, struct lgn_replay **replay)
{
    struct lgn_listed_recording *recording = NULL;
    int rc = lgn_catalog_view_find(catalog, id, &recording);
    if (rc == -ENOENT || (rc == 0 && recording->info.start_position > options->position))
        rc = lgn_fail(-ERANGE,
                      "position %" PRId64 " of recording %" PRId64 " was purged before it could "
                      "be read; `longeron list` shows what is left",
                      options->position, id);
    if (rc == 0)
        rc = lgn_catalog_view_replay(catalog, recording, options, replay);
    free(recording);
    return rc;
}

int lgn_stream_part_replay(const struct lgn_stream_parts *parts, const struct lgn_stream_part *part,
                           const struct lgn_replay_options *options, struct lgn_replay **replay)
{
    *replay = NULL;
    const int rc = open_replay(parts->catalog, part->id, options, replay);
    const bool is_outside =
        (part->stop_epoch_ms > 0 && part->stop_epoch_ms < options->since_epoch_ms) ||
        (options->until_epoch_ms && part->start_epoch_ms > options->until_epoch_ms);
    return rc == -ENOTSUP && is_outside ? 0 : rc;
}

/* ---- Listing ---- */

struct update {
    struct lgn_stream_parts *parts;
    struct lgn_list found; /* New ones, of struct found. */
    bool has_changed;
};

struct found {
    struct lgn_stream_part part;
    int64_t session_key;
};

static int note_recording(void *context, const struct lgn_listed_recording *recording)
{
    struct update *update = context;
    const struct lgn_recording_info *info = &recording->info;
    if (info->stream_id != update->parts->stream_id)
        return 0;
    struct lgn_stream_part *part = lgn_map_get(&update->parts->index, info->recording_id);
    if (!part) {
        struct found *found = lgn_list_push_new(&update->found, sizeof *found);
        if (!found)
            return -ENOMEM;
        *found = (struct found){{.id = info->recording_id,
                                 .start = info->start_position,
                                 .start_epoch_ms = info->start_epoch_ms,
                                 .session_id = info->session_id,
                                 .term_length = info->term_length,
                                 .position = info->start_position,
                                 .left_at = -1},
                                lgn_map_key(info->session_id, info->initial_term_id)};
        part = &found->part;
    }
    const bool is_active = info->stop_position < 0;
    if (!is_active && recording->end < part->position)
        return lgn_fail(-ERANGE,
                        "recording %" PRId64 " was truncated after it had been read to position "
                        "%" PRId64 "; `longeron list` shows what is left",
                        part->id, part->position);
    update->has_changed |=
        is_active != part->is_active || info->stop_epoch_ms != part->stop_epoch_ms;
    part->end = recording->end;
    part->stop_epoch_ms = info->stop_epoch_ms;
    part->is_active = is_active;
    return 0;
}

static int open_overlap(void *catalog, int64_t recording_id, int64_t position, int64_t length,
                        struct lgn_replay **replay)
{
    return open_replay(catalog, recording_id,
                       LGN_REPLAY_OPTIONS(.position = position, .length = length), replay);
}

enum { IS_OTHER, IS_SAME, IS_TOO_EARLY };

/* Whether a recording with a session's ids has that session's messages. */
static int compare(const struct lgn_stream_parts *parts, const struct lgn_stream_session *session,
                   const struct lgn_stream_part *part)
{
    const struct lgn_stream_part *other = NULL;
    LGN_LIST_EACH_REVERSE (other, &session->parts)
        if (other->start < other->end && part->start < other->end &&
            (other->start < part->end || part->is_active))
            break;
    if (!other || other->is_active || part->start_epoch_ms < other->stop_epoch_ms)
        return IS_SAME;
    const struct lgn_overlap overlap = {.earlier_id = other->id,
                                        .later_id = part->id,
                                        .from = lgn_max(other->start, part->start),
                                        .to = lgn_min(other->end, part->end),
                                        .starts_further = part->start > other->start,
                                        .open = open_overlap,
                                        .context = parts->catalog};
    const int agrees = overlap.from < overlap.to ? lgn_overlap_agrees(&overlap) : 1;
    if (agrees <= 0)
        return agrees < 0 ? agrees : IS_OTHER;
    return parts->follows && part->is_active && part->end < other->end ? IS_TOO_EARLY : IS_SAME;
}

static int add_part(struct lgn_stream_parts *parts, const struct found *found)
{
    struct lgn_stream_session *session = lgn_map_get(&parts->latest_sessions, found->session_key);
    const int likeness = session ? compare(parts, session, &found->part) : IS_OTHER;
    if (likeness < 0 || likeness == IS_TOO_EARLY)
        return (int)lgn_min(likeness, 0);
    if (likeness == IS_OTHER &&
        (!(session = lgn_list_push_new(&parts->sessions, sizeof *session)) ||
         lgn_map_put(&parts->latest_sessions, found->session_key, session) < 0))
        return -ENOMEM;
    struct lgn_stream_part *part = lgn_list_push_new(&parts->by_id, sizeof *part);
    if (!part)
        return -ENOMEM;
    *part = found->part;
    part->session = session;
    if (lgn_map_put(&parts->index, part->id, part) < 0 ||
        lgn_list_push(&session->parts, part) < 0 || lgn_list_push(&parts->in_order, part) < 0)
        return -ENOMEM;
    void **items = session->parts.items;
    size_t i = session->parts.count - 1;
    for (; i > 0 && ((struct lgn_stream_part *)items[i - 1])->start > part->start; i--)
        items[i] = items[i - 1];
    items[i] = part;
    return 0;
}

static void put_in_order(struct lgn_stream_parts *parts)
{
    struct lgn_stream_session *session = NULL;
    LGN_LIST_EACH (session, &parts->sessions)
        session->placed = 0;
    const struct lgn_stream_part *part = NULL;
    LGN_LIST_EACH (part, &parts->by_id)
        parts->in_order.items[part_index] = part->session->parts.items[part->session->placed++];
}

int lgn_stream_parts_update(struct lgn_stream_parts *parts)
{
    struct update update = {.parts = parts};
    if (parts->catalog->store)
        lgn_catalog_view_look_for_server(parts->catalog);
    int rc = lgn_catalog_view_each(parts->catalog, parts->stream_id, note_recording, &update);
    for (size_t i = 0; rc == 0 && i < update.found.count; i++)
        rc = add_part(parts, update.found.items[i]);
    const bool has_new = update.found.count > 0;
    if (rc == 0 && has_new)
        put_in_order(parts);
    lgn_list_free_all(&update.found);
    return rc < 0 ? rc : has_new || update.has_changed;
}

/* ---- The last messages ---- */

/* What the end of a part holds. */
struct tail {
    int64_t start, count;
    int64_t first_end;  /* Of its first message. */
    bool ends_split;    /* That message begins in an earlier part. */
    bool is_whole_part; /* There is no more in the range. */
};

static int count_messages(struct lgn_replay *replay, bool may_continue, struct tail *tail)
{
    bool is_open = may_continue, has_begun = false;
    int64_t position = tail->start;
    const struct lgn_frame *frame = NULL;
    int rc;
    while ((rc = lgn_replay_next_frame(replay, &frame)) >= 0) {
        if (rc == 0) {
            lgn_replay_wait(replay, LGN_CANCEL_CHECK_NS);
            continue;
        }
        const bool adjoins =
            lgn_replay_position(replay) - lgn_frame_extent(frame->length) == position;
        position = lgn_replay_position(replay);
        has_begun |= (frame->flags & LGN_FRAME_BEGIN) != 0;
        is_open = frame->flags & LGN_FRAME_BEGIN || (is_open && adjoins);
        if (!is_open || !(frame->flags & LGN_FRAME_END))
            continue;
        is_open = false;
        if (tail->count++ == 0) {
            tail->first_end = position;
            tail->ends_split = !has_begun;
        }
    }
    return rc == -ENODATA ? 0 : rc;
}

/* How far the parts of its session that come before it reach, or -1. */
static int64_t reach_before(const struct lgn_stream_part *part)
{
    int64_t reach = -1;
    const struct lgn_stream_part *other = NULL;
    LGN_LIST_EACH (other, &part->session->parts) {
        if (other == part)
            break;
        reach = lgn_max(reach, other->end);
    }
    return reach;
}

/* A seek counts the messages that begin, and a gap may have cut some, so it can take several. */
static int find_tail(const struct lgn_stream_parts *parts, const struct lgn_stream_part *part,
                     const struct lgn_replay_options *times, int64_t count, struct tail *tail)
{
    const int64_t reach = reach_before(part), from = lgn_max(part->start, reach);
    *tail = (struct tail){.start = from, .is_whole_part = from >= part->end};
    int rc = 0;
    for (int64_t last = count; rc == 0 && tail->count < count && !tail->is_whole_part;
         last = lgn_add_saturating(last, count - tail->count)) {
        struct lgn_replay *replay = NULL;
        rc = lgn_stream_part_replay(parts, part,
                                    LGN_REPLAY_OPTIONS(.position = from, .length = part->end - from,
                                                       .last = last, .flags = LGN_REPLAY_SKIP_GAPS,
                                                       .since_epoch_ms = times->since_epoch_ms,
                                                       .until_epoch_ms = times->until_epoch_ms),
                                    &replay);
        const int64_t start = replay ? lgn_replay_range(replay).start : from;
        const bool is_whole_part = start == from || (last > count && start == tail->start);
        *tail = (struct tail){.start = start, .is_whole_part = is_whole_part};
        if (replay)
            rc = count_messages(replay, start == reach, tail);
        lgn_replay_close(replay);
    }
    return rc;
}

/* Begins with the part at `index`, from `position`. */
static void pass_over(struct lgn_stream_parts *parts, size_t index, int64_t position)
{
    for (size_t i = 0; i < parts->in_order.count && i <= index; i++) {
        struct lgn_stream_part *part = parts->in_order.items[i];
        part->position = i < index ? part->end : lgn_min(position, part->end);
        part->session->position = lgn_max(part->session->position, part->position);
        part->is_entered = true;
        part->left_at = i < index && !part->is_active ? part->end : -1;
    }
}

int lgn_stream_parts_keep_last(struct lgn_stream_parts *parts,
                               const struct lgn_replay_options *options, int64_t count)
{
    if (count == 0) {
        pass_over(parts, parts->in_order.count, 0);
        return 1;
    }
    const struct lgn_stream_session *split = NULL; /* Whose message the count has ended in. */
    const struct lgn_stream_part *part = NULL;
    LGN_LIST_EACH_REVERSE (part, &parts->in_order) {
        if (split && part->session != split)
            continue;
        struct tail tail;
        const int rc = find_tail(parts, part, options, split ? 1 : count, &tail);
        if (rc < 0)
            return rc;
        if (!split && tail.count < count) {
            count -= tail.count;
        } else if (!split && tail.count == count && tail.ends_split) {
            split = part->session;
        } else if (tail.count > 0 || reach_before(part) < part->start) {
            const bool has_one_more = tail.count > (split ? 0 : count);
            pass_over(parts, part_index, has_one_more ? tail.first_end : tail.start);
            return 1;
        }
    }
    return 0;
}
