#include "reader/merge/parts.h"

#include <inttypes.h>
#include <stdlib.h>

#include "archive_client/digest.h"
#include "archive_client/replay/overlap.h"
#include "base/clock.h"
#include "base/error.h"
#include "reader/merge/fork.h"
#include "reader/replay.h"

/* One replay takes so little whole, so nothing can change between two. */
enum { READ_AT_ONCE = 16 * 1024 };

static bool follows(const struct lgn_parts *parts)
{
    return parts->selection->options.flags & LGN_READER_FOLLOW;
}

void lgn_merge_session_drop_fragments(struct lgn_merge_session *session)
{
    if (session->fragments)
        lgn_assembler_free(session->fragments);
    free(session->fragments);
    session->fragments = NULL;
}

void lgn_parts_free(struct lgn_parts *parts)
{
    struct lgn_merge_session *session = NULL;
    LGN_LIST_EACH (session, &parts->sessions)
        lgn_merge_session_drop_fragments(session);
    lgn_list_free_all(&parts->sessions);
    lgn_list_free_all(&parts->all);
    lgn_list_free(&parts->active);
    lgn_list_free(&parts->changed);
    lgn_map_free(&parts->by_id);
    lgn_map_free(&parts->latest_sessions);
    lgn_merge_snapshot_free(&parts->snapshot);
}

/* ---- Opening ---- */

static int fail_truncated(const struct lgn_part *part, int64_t position)
{
    return lgn_fail(-ERANGE,
                    "recording %" PRId64 " was truncated when it had been read to position "
                    "%" PRId64 "; `longeron list` shows what is left",
                    part->id, position);
}

static int find(const struct lgn_parts *parts, const struct lgn_part *part, int64_t position,
                struct lgn_listed_recording **recording)
{
    const int rc =
        lgn_catalog_view_find_at(parts->catalog, part->id, part->catalog_offset, recording);
    if (rc == -ENOENT || (rc == 0 && (*recording)->info.start_position > position))
        return lgn_fail(-ERANGE,
                        "position %" PRId64 " of recording %" PRId64 " was purged before it could "
                        "be read; `longeron list` shows what is left",
                        position, part->id);
    return rc;
}

/* It can be truncated and then extended, with other messages. This checks what was vouched for
 * before, and vouches for all up to `to`. */
static int track_run(const struct lgn_parts *parts, struct lgn_part *part, int64_t start,
                     int64_t position)
{
    uint64_t run = 0, earlier = 0;
    int rc = lgn_catalog_view_run_at(parts->catalog, part->id, part->to, &run);
    if (rc == 0 && part->run && run != part->run && part->run_end > start)
        rc = lgn_catalog_view_run_at(parts->catalog, part->id, part->run_end, &earlier);
    if (rc < 0 || (earlier && earlier != part->run))
        return rc < 0 ? rc : fail_truncated(part, position);
    if (part->run && run != part->run) {
        part->earlier_run = part->run;
        part->earlier_end = part->run_end;
    }
    part->run = run;
    part->run_end = part->to;
    return 0;
}

static int check_run(const struct lgn_parts *parts, struct lgn_part *part,
                     const struct lgn_listed_recording *recording, int64_t position)
{
    if (recording->end < part->to)
        return fail_truncated(part, position);
    return part->run || follows(parts) || part->to - position > READ_AT_ONCE
               ? track_run(parts, part, recording->info.start_position, position)
               : 0;
}

int lgn_part_replay(const struct lgn_parts *parts, struct lgn_part *part,
                    const struct lgn_replay_options *options, struct lgn_replay **replay)
{
    struct lgn_listed_recording *recording = NULL;
    *replay = NULL;
    int rc = find(parts, part, options->position, &recording);
    if (rc == 0 && (rc = check_run(parts, part, recording, options->position)) == 0)
        rc = lgn_catalog_view_replay(parts->catalog, recording, options, replay);
    free(recording);
    return rc;
}

int64_t lgn_part_seek_last(const struct lgn_parts *parts, struct lgn_part *part, int64_t count)
{
    struct lgn_listed_recording *recording = NULL;
    int rc = find(parts, part, part->from, &recording);
    if (rc == 0)
        rc = check_run(parts, part, recording, part->from);
    free(recording);
    return rc < 0 ? rc : lgn_catalog_view_seek_last(parts->catalog, part->id, part->to, count);
}

/* ---- Telling sessions apart ---- */

struct comparison {
    const struct lgn_parts *parts;
    const struct lgn_part *earlier, *later;
};

static int open_overlap(void *context, int64_t recording_id, int64_t position, int64_t length,
                        struct lgn_replay **replay)
{
    const struct comparison *both = context;
    struct lgn_listed_recording *recording = NULL;
    int rc = find(both->parts, recording_id == both->later->id ? both->later : both->earlier,
                  position, &recording);
    if (rc == 0)
        rc = lgn_catalog_view_replay(both->parts->catalog, recording,
                                     LGN_REPLAY_OPTIONS(.position = position, .length = length),
                                     replay);
    free(recording);
    return rc;
}

enum { IS_OTHER, IS_SAME, IS_TOO_EARLY };

static bool overlaps(const struct lgn_part *other, const struct lgn_part *part)
{
    return other->start < other->end && part->start < other->end &&
           (other->start < part->end || part->is_active);
}

/* Whether a recording with a session's ids has that session's messages. */
static int compare(const struct lgn_parts *parts, const struct lgn_merge_session *session,
                   const struct lgn_part *part)
{
    const struct lgn_part *other = NULL;
    const bool goes_on = part->start >= session->last->end;
    for (const struct lgn_part *each = session->first; each && !goes_on; each = each->next)
        other = overlaps(each, part) ? each : other;
    if (other && other->cut_at >= 0)
        return fail_truncated(other, other->position);
    if (!other || other->is_active || part->start_epoch_ms < other->stop_epoch_ms)
        return IS_SAME;
    const struct lgn_overlap overlap = {.earlier_id = other->id,
                                        .later_id = part->id,
                                        .from = lgn_max(other->start, part->start),
                                        .to = lgn_min(other->end, part->end),
                                        .starts_further = part->start > other->start,
                                        .open = open_overlap,
                                        .context = &(struct comparison){parts, other, part}};
    const int agrees = overlap.from < overlap.to ? lgn_overlap_agrees(&overlap) : 1;
    if (agrees <= 0)
        return agrees < 0 ? agrees : IS_OTHER;
    return follows(parts) && part->is_active && part->end < other->end ? IS_TOO_EARLY : IS_SAME;
}

static void join(struct lgn_merge_session *session, struct lgn_part *part)
{
    struct lgn_part **link = session->last && lgn_part_precedes(session->last, part)
                                 ? &session->last->next
                                 : &session->first;
    while (*link && lgn_part_precedes(*link, part))
        link = &(*link)->next;
    part->session = session;
    part->next = *link;
    *link = part;
    if (!part->next)
        session->last = part;
}

/* ---- Snapshots ---- */

int lgn_parts_take_snapshot(const struct lgn_parts *parts, int64_t outage_ms,
                            struct lgn_merge_snapshot *snapshot)
{
    struct lgn_merge_place *places =
        lgn_merge_snapshot_begin(snapshot, parts->all.count, outage_ms, parts->shift_ns);
    if (!places)
        return lgn_fail_no_memory();
    snapshot->image->next_id = follows(parts) ? parts->next_id : INT64_MAX;
    const struct lgn_part *part = NULL;
    LGN_LIST_EACH (part, &parts->all)
        *places++ = (struct lgn_merge_place){
            .id = part->id,
            .start_epoch_ms = part->start_epoch_ms,
            .from = lgn_max(part->from, part->given),
            .to = part->to,
            .end = part->end,
            .given = part->given,
            .run = part->given <= part->earlier_end ? part->earlier_run : part->run,
            .run_end = part->given <= part->earlier_end ? part->earlier_end : part->run_end,
            .is_active = part->is_active,
            .began_stream = part->began_stream && part->given > 0,
            .stream_id = part->stream_id,
            .session_id = part->session_id};
    return 0;
}

static void restore_end(const struct lgn_parts *parts, struct lgn_part *part)
{
    const struct lgn_merge_place *then = lgn_merge_snapshot_find(&parts->snapshot, part->id);
    if (then && !follows(parts)) {
        part->end = lgn_max(lgn_min(part->end, then->end), part->start);
        part->is_active = then->is_active;
    } else if (then && then->is_active && !part->is_active) {
        part->stopped_ns = lgn_monotonic_ns(); /* The gap after it may yet heal. */
    }
}

/* Once it has its range and its session. */
static void restore_position(const struct lgn_parts *parts, struct lgn_part *part)
{
    const struct lgn_merge_place *then = lgn_merge_snapshot_find(&parts->snapshot, part->id);
    if (!then)
        return;
    part->position = part->from = lgn_max(part->from, lgn_min(then->from, part->to));
    part->given = then->given;
    part->earlier_run = then->run;
    part->earlier_end = then->given;
    part->began_stream = then->began_stream;
    part->is_entered = then->given > 0;
    part->session->position = lgn_max(part->session->position, then->given);
}

/* ---- New recordings ---- */

struct found {
    struct lgn_part part; /* First, so that it is the block. */
    int64_t session_key;
    bool may_be_trimmed; /* It is new to a follower, and starts where a purge could have left it. */
};

static int note_change(struct lgn_parts *parts, struct lgn_part *part)
{
    const bool is_noted = part->has_changed;
    part->has_changed = true;
    return is_noted ? 0 : lgn_list_push(&parts->changed, part);
}

/* Returns 1 if it has taken the part over. */
static int add(struct lgn_parts *parts, struct found *found)
{
    struct lgn_part *part = &found->part;
    struct lgn_merge_session *session = lgn_map_get(&parts->latest_sessions, found->session_key);
    const int likeness = session ? compare(parts, session, part) : IS_OTHER;
    if (likeness < 0 || likeness == IS_TOO_EARLY)
        return (int)lgn_min(likeness, 0);
    if (likeness == IS_OTHER) {
        if (!(session = lgn_list_push_new(&parts->sessions, sizeof *session)) ||
            lgn_map_put(&parts->latest_sessions, found->session_key, session) < 0)
            return lgn_fail_no_memory();
        session->due_end = -1;
    }
    if (lgn_map_put(&parts->by_id, part->id, part) < 0 || note_change(parts, part) < 0 ||
        (part->is_active && lgn_list_push(&parts->active, part) < 0) ||
        lgn_list_push(&parts->all, part) < 0)
        return lgn_fail_no_memory();
    join(session, part);
    restore_position(parts, part);
    return 1;
}

static bool is_outside_by_catalog(const struct lgn_selection *selection,
                                  const struct lgn_part *part)
{
    const int64_t until_ms = lgn_selection_until_ms(selection);
    return (part->stop_epoch_ms > 0 && part->stop_epoch_ms < lgn_selection_since_ms(selection)) ||
           (until_ms && part->start_epoch_ms > until_ms);
}

static int place(const struct lgn_parts *parts, struct lgn_part *part,
                 const struct lgn_order_bounds *bounds, bool is_served)
{
    const bool is_bounded = bounds->first_ns != LGN_NO_TIME;
    /* Longeron is recording it, and its first times are on their way. */
    const bool awaits_times = !is_bounded && part->is_active && is_served;
    part->from = lgn_max(bounds->from, part->start);
    part->to = follows(parts) ? part->end : lgn_min(bounds->to, part->end);
    part->has_times =
        is_bounded || awaits_times || (bounds->from >= bounds->to && !part->is_active);
    if (bounds->from >= bounds->to || part->from >= part->to ||
        (!part->has_times && is_outside_by_catalog(parts->selection, part)))
        part->from = part->to = part->end;
    part->position = part->from;

    const int64_t start_ns = lgn_min(lgn_max(part->start_epoch_ms, 0), INT64_MAX / LGN_MS) * LGN_MS;
    part->first_ns = is_bounded ? bounds->first_ns : awaits_times ? INT64_MIN : start_ns;
    part->last_ns = is_bounded ? bounds->last_ns : awaits_times ? INT64_MAX : start_ns;
    const bool is_read = part->from < part->to || (follows(parts) && part->is_active);
    return part->has_times || !is_read ? 0
                                       : lgn_selection_allows_no_times(parts->selection, part->id);
}

/* A follower has asked for all of a recording that began since its first look. If some is gone
 * already, the part is set to begin there, so that the read fails when it gets to that. */
static int owe_purged(const struct lgn_parts *parts, struct found *found,
                      const struct lgn_order_bounds *bounds)
{
    struct lgn_part *part = &found->part;
    if (part->id < parts->first_new_id || is_outside_by_catalog(parts->selection, part))
        return 0;
    struct lgn_listed_recording *recording = NULL;
    const bool may_be_gone = bounds->from >= bounds->to && part->start < part->end;
    int rc =
        may_be_gone || found->may_be_trimmed
            ? lgn_catalog_view_find_at(parts->catalog, part->id, part->catalog_offset, &recording)
            : 0;
    if (rc == 0 && found->may_be_trimmed && part->from == part->start)
        rc = lgn_catalog_view_is_trimmed(parts->catalog, part->id);
    if (rc == 0 && recording && recording->info.start_position > part->start)
        rc = -ENOENT;
    free(recording);
    if (rc > 0 || rc == -ENOENT)
        part->position = part->from = rc > 0 ? part->start - LGN_FRAME_HEADER : part->start;
    return rc > 0 || rc == -ENOENT ? 0 : rc;
}

static int place_all(struct lgn_parts *parts, const struct lgn_list *found)
{
    int64_t *ids = calloc(found->count, sizeof *ids);
    struct lgn_order_bounds *bounds = calloc(found->count, sizeof *bounds);
    int rc = ids && bounds ? 0 : lgn_fail_no_memory();
    for (size_t i = 0; rc == 0 && i < found->count; i++)
        ids[i] = ((const struct lgn_part *)found->items[i])->id;
    const struct lgn_order_question question = {ids, found->count,
                                                lgn_selection_since_ms(parts->selection),
                                                lgn_selection_until_ms(parts->selection)};
    if (rc == 0)
        rc = lgn_catalog_view_order_bounds(parts->catalog, &question, bounds);
    if (parts->snapshot.image && !follows(parts)) /* A later step must not move the range. */
        parts->shift_ns = parts->snapshot.image->shift_ns;
    else if (rc >= 0 && parts->all.count == 0 && lgn_selection_has_range(parts->selection))
        rc = lgn_catalog_view_clock_shift(parts->catalog, ids[found->count - 1], &parts->shift_ns);
    const bool is_served = lgn_catalog_view_is_served_by_longeron(parts->catalog);
    for (size_t i = 0; rc >= 0 && i < found->count; i++)
        if ((rc = place(parts, found->items[i], &bounds[i], is_served)) == 0)
            rc = owe_purged(parts, found->items[i], &bounds[i]);
    free(ids);
    free(bounds);
    return (int)lgn_min(rc, 0);
}

/* ---- Looking ---- */

struct update {
    struct lgn_parts *parts;
    struct lgn_list found; /* Of struct found. */
    bool has_changed;
    int64_t lowest_id; /* Of the chosen that are not purged. */
};

static int note_new(struct update *update, const struct lgn_listed_recording *recording)
{
    const struct lgn_recording_info *info = &recording->info;
    const int rc = lgn_merge_snapshot_admit(
        &update->parts->snapshot, &update->parts->selection->options, info, recording->end);
    if (rc <= 0)
        return rc;
    struct found *found = lgn_list_push_new(&update->found, sizeof *found);
    if (!found)
        return -ENOMEM;
    found->part = (struct lgn_part){.id = info->recording_id,
                                    .catalog_offset = recording->catalog_offset,
                                    .start = info->start_position,
                                    .end = recording->end,
                                    .start_epoch_ms = info->start_epoch_ms,
                                    .stop_epoch_ms = info->stop_epoch_ms,
                                    .stream_id = info->stream_id,
                                    .session_id = info->session_id,
                                    .cut_at = -1,
                                    .left_at = -1,
                                    .is_active = info->stop_position < 0};
    restore_end(update->parts, &found->part);
    found->may_be_trimmed = info->start_position > 0 && info->term_length > 0 &&
                            info->start_position % info->term_length == 0;
    const uint64_t ids = (uint64_t)lgn_map_key(info->session_id, info->initial_term_id);
    found->session_key =
        (int64_t)lgn_digest_step(lgn_digest_step(1, (uint32_t)info->stream_id), ids);
    update->parts->term_length = (int32_t)lgn_max(update->parts->term_length, info->term_length);
    return 0;
}

static int note_end(struct lgn_parts *parts, struct lgn_part *part, int64_t end)
{
    const bool has_moved = end != part->end;
    part->to = part->end = end;
    return has_moved ? note_change(parts, part) : 0;
}

/* A server's replay goes on into what is recorded after it was opened. */
static int note_listed_end(struct lgn_parts *parts, struct lgn_part *part,
                           const struct lgn_listed_recording *recording)
{
    int rc = note_end(parts, part, recording->end);
    if (rc == 0 && parts->catalog->archive && part->run && part->to > part->run_end &&
        !recording->is_purged)
        rc = track_run(parts, part, recording->info.start_position, part->position);
    return rc == -ENOENT ? 0 : rc;
}

static int note_recording(void *context, const struct lgn_listed_recording *recording)
{
    struct update *update = context;
    struct lgn_parts *parts = update->parts;
    const struct lgn_recording_info *info = &recording->info;
    struct lgn_part *part = lgn_map_get(&parts->by_id, info->recording_id);
    parts->next_id = lgn_max(parts->next_id, info->recording_id + 1);
    if (!part && recording->is_purged && info->recording_id < parts->first_new_id) {
        lgn_merge_snapshot_note_purged(&parts->snapshot, info);
        return 0;
    }
    if (!part && !lgn_selection_has_recording(parts->selection, info))
        return 0;
    if (!recording->is_purged)
        update->lowest_id = lgn_min(update->lowest_id, info->recording_id);
    if (!part)
        return note_new(update, recording);

    if (info->start_epoch_ms != part->start_epoch_ms)
        return lgn_fail(-ERANGE,
                        "recording %" PRId64 " has been replaced by another with its id, as on an "
                        "old primary after a failover; read again, from the primary",
                        part->id);
    /* A cut fails the read only if that needs what it took, or other messages take its place. */
    const bool is_active = info->stop_position < 0;
    if (part->cut_at >= 0 && (is_active || recording->end > part->cut_at))
        return fail_truncated(part, part->position);
    if (!is_active && recording->end < (part->is_active ? part->position : part->end))
        part->cut_at = recording->end;
    int rc = is_active && !part->is_active ? lgn_list_push(&parts->active, part) : 0;
    if (rc == 0 && (is_active != part->is_active || info->stop_epoch_ms != part->stop_epoch_ms)) {
        update->has_changed = true;
        part->stopped_ns = lgn_monotonic_ns();
        rc = note_change(parts, part);
    }
    part->catalog_offset = recording->catalog_offset;
    part->stop_epoch_ms = info->stop_epoch_ms;
    part->is_active = is_active;
    part->is_listed = true;
    return rc < 0 || part->cut_at >= 0 ? rc : note_listed_end(parts, part, recording);
}

/* One that was active and has gone without trace, as on stock, may have had more. So the read must
 * fail when it gets there. */
static int forget_stopped(struct lgn_parts *parts)
{
    int rc = 0;
    struct lgn_part *part = NULL;
    LGN_LIST_EACH_REVERSE (part, &parts->active) {
        if (rc == 0 && !part->is_listed)
            rc = note_end(parts, part, lgn_max(part->end, part->position) + LGN_FRAME_HEADER);
        part->is_active &= part->is_listed;
        part->is_listed = false;
        if (!part->is_active)
            lgn_list_remove_at(&parts->active, part_index);
    }
    return rc;
}

static int check_named(const struct lgn_parts *parts)
{
    const struct lgn_reader_options *options = &parts->selection->options;
    const char *where = options->channel ? " on that channel" : "";
    for (size_t i = 0; i < options->recording_count; i++)
        if (!lgn_map_get(&parts->by_id, options->recording_ids[i]))
            return lgn_fail(-ENOENT,
                            "recording %" PRId64 " is unknown%s%s; `longeron list` shows the ids",
                            options->recording_ids[i],
                            options->stream_count > 0 ? " in those streams" : "", where);
    struct lgn_map streams = {0};
    int rc = 0;
    struct lgn_part *part = NULL;
    LGN_LIST_EACH (part, &parts->all)
        if (rc == 0 && lgn_map_put(&streams, part->stream_id, part) < 0)
            rc = lgn_fail_no_memory();
    for (size_t i = 0; rc == 0 && i < options->stream_count; i++)
        if (!lgn_map_get(&streams, options->stream_ids[i]))
            rc =
                lgn_fail(-ENOENT, "stream %d has no recording%s; `longeron list` shows the streams",
                         options->stream_ids[i], where);
    lgn_map_free(&streams);
    if (rc == 0 && options->channel && parts->all.count == 0)
        return lgn_fail(-ENOENT, "no recording is of the channel %s; `longeron list` shows them",
                        options->channel);
    return rc;
}

static bool wants_stream(void *context, int32_t stream_id)
{
    const struct update *update = context;
    return lgn_selection_has_stream(update->parts->selection, stream_id);
}

int lgn_parts_update(struct lgn_parts *parts)
{
    struct update update = {.parts = parts, .lowest_id = INT64_MAX};
    int rc = parts->has_looked
                 ? 0
                 : lgn_merge_check_fork(&parts->snapshot, parts->catalog, follows(parts));
    if (rc < 0)
        return rc;
    if (!parts->has_looked)
        parts->first_new_id =
            parts->snapshot.image && follows(parts) ? parts->snapshot.image->next_id : INT64_MAX;
    if (parts->catalog->store)
        lgn_catalog_view_look_for_server(parts->catalog);
    rc = lgn_catalog_view_each_of(
        parts->catalog,
        &(struct lgn_catalog_listing){lgn_selection_stream(parts->selection), wants_stream,
                                      follows(parts), parts->settled_id, note_recording, &update});
    if (rc == 0 && (rc = forget_stopped(parts)) == 0 && update.found.count > 0)
        rc = place_all(parts, &update.found);
    for (size_t i = 0; rc >= 0 && i < update.found.count; i++)
        if ((rc = add(parts, update.found.items[i])) > 0) {
            update.found.items[i] = NULL;
            update.has_changed = true;
        }
    lgn_list_free_all(&update.found);
    if (rc >= 0 && !parts->has_looked && parts->snapshot.image)
        rc = lgn_merge_snapshot_check_unlisted(&parts->snapshot, &parts->selection->options);
    else if (rc >= 0 && !parts->has_looked && !follows(parts))
        rc = check_named(parts);
    parts->first_new_id = lgn_min(parts->first_new_id, parts->next_id);
    parts->settled_id = lgn_min(update.lowest_id, parts->next_id);
    parts->has_looked = true;
    return rc < 0 ? rc : update.has_changed;
}

int lgn_parts_update_active(struct lgn_parts *parts)
{
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < parts->active.count; i++) {
        struct lgn_part *part = parts->active.items[i];
        struct lgn_listed_recording *recording = NULL;
        rc = lgn_catalog_view_find_at(parts->catalog, part->id, part->catalog_offset, &recording);
        if (rc == 0)
            rc = recording->info.stop_position < 0 ? note_listed_end(parts, part, recording) : 1;
        free(recording);
    }
    return rc == -ENOENT ? 1 : rc;
}
