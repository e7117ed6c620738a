/* The recordings that a reader has chosen, by session, with how far each has been read.
 *
 * Invariant: a session's parts are in order of position, and then of id. All of it blocks.
 */
#pragma once

#include "archive_client/replay/replay.h"
#include "base/list.h"
#include "reader/catalog_view.h"
#include "reader/merge/selection.h"
#include "reader/merge/snapshot.h"

/* The messages of one publication, which may have been recorded more than once. */
struct lgn_merge_session {
    struct lgn_part *first, *last;
    int64_t position; /* All below it has been read, or passed over. */
    /* The beginning of a message that goes on at `fragments_end`, or NULL. */
    struct lgn_assembler *fragments;
    int64_t fragments_end;

    /* The merge's. */
    struct lgn_part *next; /* Those before it have nothing to read. */
    struct lgn_input *input;
    int64_t order_ns; /* No later than that of its next message. */
    int64_t due_end;  /* How far this round must read it, or -1. */
    bool is_busy;     /* It is queued, or being merged. */

    bool is_past_range; /* Some of it came too late, so what is missing after that did too. */
    bool passes_gaps;   /* The read begins with its next message, whatever precedes that. */
};

struct lgn_part {
    int64_t id, catalog_offset;
    int64_t start, end; /* The end as of the last look. */
    int64_t start_epoch_ms, stop_epoch_ms;
    int32_t stream_id, session_id;
    struct lgn_merge_session *session;
    struct lgn_part *next; /* Of the session. */

    int64_t from, to;          /* What it holds of the range. */
    int64_t first_ns, last_ns; /* The bounds of that in the order. Without times, its start. */
    int64_t position;          /* Like its session's. */
    int64_t given;             /* A follower has handed on all below it. 0 until it has begun. */
    uint64_t run;              /* That wrote the byte before `run_end`, or 0. */
    int64_t run_end;
    uint64_t earlier_run; /* The one that `run` has followed, as far as `earlier_end`; or 0. */
    int64_t earlier_end;

    int64_t cut_at;     /* Where a follower has seen it truncated, or -1. `end` stays as it was. */
    int64_t left_at;    /* The end after which gaps have been dealt with, or -1. */
    int64_t stopped_ns; /* When a follower saw it stop, or 0. */
    bool began_stream;  /* It had the first message that the read gave of its stream. */
    bool is_active, has_times, is_entered, is_listed, has_changed;
};

/* Zero, with the first two set, has none. */
struct lgn_parts {
    struct lgn_catalog_view *catalog;
    const struct lgn_selection *selection;

    struct lgn_merge_snapshot snapshot; /* That the read began with. */
    struct lgn_list all, sessions, active;
    struct lgn_list changed; /* New, longer or stopped, until the merge has taken note. */
    struct lgn_map by_id, latest_sessions;
    int32_t term_length; /* The longest. */
    int64_t shift_ns;    /* Of the archive's clock, when the first was found. For a range. */
    bool has_looked;
    int64_t first_new_id; /* Recordings from here on began after the first look, or the snapshot. */
    int64_t next_id;      /* Past all that have been listed. */
    int64_t settled_id;   /* None below it can change any more. */
};

/* Looks at the catalog. Returns 1 if a recording has begun, stopped or been extended. The first
 * call fails with -ENOENT if something that was named has no recording, unless the read follows. */
int lgn_parts_update(struct lgn_parts *parts);

/* Only finds how far the active ones have got. Returns 1 if one has stopped, for the above. */
int lgn_parts_update_active(struct lgn_parts *parts);

/* `outage_ms` is when the latest outage that the reader knows of began. */
int lgn_parts_take_snapshot(const struct lgn_parts *parts, int64_t outage_ms,
                            struct lgn_merge_snapshot *snapshot);

void lgn_parts_free(struct lgn_parts *parts);

static inline int64_t lgn_part_unread_from(const struct lgn_part *part)
{
    return lgn_max(part->position, part->session->position);
}

static inline bool lgn_part_has_unread(const struct lgn_part *part)
{
    return lgn_part_unread_from(part) < part->to;
}

static inline bool lgn_part_precedes(const struct lgn_part *a, const struct lgn_part *b)
{
    return a->start != b->start ? a->start < b->start : a->id < b->id;
}

/* Replays it from the options' position. Fails with -ERANGE if that has been purged, or if it has
 * been truncated since it was listed or last opened. */
int lgn_part_replay(const struct lgn_parts *parts, struct lgn_part *part,
                    const struct lgn_replay_options *options, struct lgn_replay **replay);

/* Where the last `count` messages before its `to` begin. It fails likewise. */
int64_t lgn_part_seek_last(const struct lgn_parts *parts, struct lgn_part *part, int64_t count);

void lgn_merge_session_drop_fragments(struct lgn_merge_session *session);
