/* The recordings of one stream, in the order in which they are read, with how far each has been.
 *
 * Invariant: they are in order of id, but for those of one session, which share their places in
 * order of position. All of it blocks.
 */
#pragma once

#include "archive_client/replay/replay.h"
#include "base/list.h"
#include "base/map.h"
#include "reader/catalog_view.h"

/* The messages of one publication, which may have been recorded more than once. */
struct lgn_stream_session {
    struct lgn_list parts;          /* In order of position. */
    size_t placed;                  /* How many of them have a place in the order. */
    int64_t position;               /* All below it has been read, or passed over. */
    struct lgn_assembler fragments; /* Of a message that goes on there. */
    bool is_past_range; /* Some of it came too late, so what is missing after that did too. */
};

struct lgn_stream_part {
    int64_t id, start, end; /* The end as of the last look. */
    int64_t start_epoch_ms, stop_epoch_ms;
    int32_t session_id, term_length;
    bool is_active;
    struct lgn_stream_session *session;

    int64_t position; /* Like its session's. */
    bool is_entered;
    int64_t left_at; /* The end after which gaps have been dealt with, or -1. */
};

/* Zero, with the first three set, has none. */
struct lgn_stream_parts {
    struct lgn_catalog_view *catalog;
    int32_t stream_id;
    bool follows; /* They will be looked for again. */

    struct lgn_list in_order;
    struct lgn_list by_id, sessions;
    struct lgn_map index, latest_sessions;
};

/* Looks at the catalog. Returns 1 if a recording has begun, stopped or been extended. */
int lgn_stream_parts_update(struct lgn_stream_parts *parts);
void lgn_stream_parts_free(struct lgn_stream_parts *parts);

static inline int64_t lgn_stream_part_unread_from(const struct lgn_stream_part *part)
{
    return lgn_max(part->position, part->session->position);
}

/* Replays a part from the options' position, which must not have been purged. Gives NULL if it has
 * no times, and lies outside those asked for. */
int lgn_stream_part_replay(const struct lgn_stream_parts *parts, const struct lgn_stream_part *part,
                           const struct lgn_replay_options *options, struct lgn_replay **replay);

/* Passes over all that precedes the last `count` messages within the options' times. Returns 1 if
 * there are as many, and 0 if it has passed over nothing. */
int lgn_stream_parts_keep_last(struct lgn_stream_parts *parts,
                               const struct lgn_replay_options *options, int64_t count);
