#include "archive_client/catch_up/crossing.h"

#include "archive_client/replay/overlap.h"
#include "wire/gap_text.h"

enum { TOO_EARLY = 0, READY = 1 };

/* Nothing is changed until all of it is known, since any question can fail. */
struct passage {
    struct lgn_known_recording last, next;
    const struct lgn_known_recording *earlier; /* Of the next one's session, or NULL. */
    bool continues;                            /* The next one has that one's messages. */
    bool has_extent, is_active;                /* Of the next one. */
    int64_t recorded;
};

void lgn_crossing_free(struct lgn_crossing *crossing)
{
    lgn_gap_list_clear(&crossing->listed);
    lgn_gap_list_clear(&crossing->leaving);
    lgn_gap_list_clear(&crossing->entering);
}

static int ask_extent(struct lgn_catch_up_connection *connection, struct passage *passage)
{
    if (passage->has_extent)
        return 0;
    int rc = LGN_CATCH_UP_ASK(connection, lgn_archive_position_async, passage->next.id,
                              LGN_POSITION_STOP, &passage->recorded);
    passage->is_active = rc == 0 && passage->recorded < 0;
    if (passage->is_active)
        rc = LGN_CATCH_UP_ASK(connection, lgn_archive_position_async, passage->next.id,
                              LGN_POSITION_RECORDED, &passage->recorded);
    if (rc == -ENOENT) /* Its turn will report the purge. */
        passage->recorded = INT64_MAX;
    passage->has_extent = rc == 0 || rc == -ENOENT;
    return passage->has_extent ? 0 : rc;
}

/* ---- Where the session goes on ---- */

static int find_overlap(struct lgn_current_recording *current, struct passage *passage)
{
    const struct lgn_known_recording *earlier = passage->earlier, *next = &passage->next;
    passage->continues = earlier && next->start_position <= lgn_known_end(earlier);
    if (!passage->continues || next->start_epoch_ms < earlier->left.stop_epoch_ms ||
        next->start_position >= earlier->left.stop_position)
        return READY;
    int rc = ask_extent(current->connection, passage);
    if (rc < 0)
        return rc;
    const struct lgn_overlap overlap = {
        .earlier_id = earlier->id,
        .later_id = next->id,
        .from = lgn_max(earlier->start_position, next->start_position),
        .to = lgn_min(earlier->left.stop_position, passage->recorded),
        .starts_further = next->start_position > earlier->start_position,
        .open = lgn_current_open_part,
        .context = current,
        .is_cancelled = &current->connection->stopping};
    rc = overlap.from < overlap.to ? lgn_overlap_agrees(&overlap) : overlap.starts_further;
    if (rc < 0)
        return rc;
    passage->continues = rc;
    const bool may_yet_differ = rc || overlap.from >= overlap.to;
    return may_yet_differ && passage->is_active && overlap.to < earlier->left.stop_position
               ? TOO_EARLY
               : READY;
}

static void enter(struct lgn_current_recording *current, const struct lgn_known_recording *next,
                  struct lgn_cursor session)
{
    lgn_current_set(current, next);
    if (current->position == 0)
        current->position = next->start_position;
    current->recording.is_split =
        session.recording_id >= 0 && session.position < next->start_position;
    current->recording.split = session;
    lgn_current_move_to(current, lgn_max(current->position, session.position));
}

/* ---- What is missing ---- */

static bool is_outage(const struct lgn_crossing *crossing, const struct lgn_gap *gap)
{
    struct lgn_uri channel;
    const struct lgn_recording_info info = {.stream_id = gap->stream_id};
    return lgn_gap_has_no_recording(gap) && gap->since_epoch_ms > crossing->mentioned_ms &&
           (lgn_gap_is_of_any_stream(gap) ||
            (lgn_uri_parse(&channel, lgn_span_of(gap->channel)) >= 0 &&
             lgn_stream_listing_wants(crossing->listing, &info, &channel)));
}

/* A resumed reader has been past the outages that came before its last message. */
static int find_mentioned(struct lgn_crossing *crossing)
{
    struct lgn_catch_up_connection *connection = crossing->current->connection;
    crossing->mentioned_ms = crossing->listing->resumed_start_ms;
    const struct lgn_gap *gap = NULL;
    LGN_LIST_EACH_REVERSE (gap, &crossing->listed.gaps) {
        if (!is_outage(crossing, gap))
            continue;
        int64_t position = INT64_MAX;
        const int rc =
            LGN_CATCH_UP_ASK(connection, lgn_archive_seek_async, connection->options->recording_id,
                             LGN_SEEK_SINCE, gap->since_epoch_ms, &position);
        if (rc < 0 && rc != -ENOENT && rc != -ENOTSUP && rc != -EREMOTEIO)
            return rc;
        if (position < connection->options->position)
            crossing->mentioned_ms = gap->since_epoch_ms;
    }
    return 0;
}

static int list_gaps(struct lgn_crossing *crossing)
{
    struct lgn_catch_up_connection *connection = crossing->current->connection;
    const struct lgn_catch_up_options *options = connection->options;
    lgn_gap_list_clear(&crossing->listed);
    crossing->listed_below_id = 0;
    if (!crossing->has_listed)
        crossing->mentioned_ms = INT64_MIN;
    int rc = LGN_CATCH_UP_ASK(
        connection, lgn_archive_list_gaps_async,
        LGN_GAP_OPTIONS(.stream_id = options->stream_id, .since_epoch_ms = options->since_epoch_ms),
        lgn_gap_list_add, &crossing->listed);
    if (rc >= 0 && crossing->listed.ran_out_of_memory)
        rc = lgn_fail_no_memory();
    if (rc >= 0 && !crossing->has_listed && options->position > 0)
        rc = find_mentioned(crossing);
    if (rc < 0)
        return rc;
    crossing->has_listed = true;
    crossing->listed_below_id = crossing->listing->unlisted_id;
    return 0;
}

/* One listing serves for all the history that had stopped by then. */
static bool is_listed(const struct lgn_crossing *crossing, const struct passage *passage)
{
    const struct lgn_current_recording *current = crossing->current;
    return passage->next.id < crossing->listed_below_id &&
           (!current->is_set || (current->recording.stop_epoch_ms == current->now.stop_epoch_ms &&
                                 current->recording.left.stop_epoch_ms == 0));
}

/* Returns when the last of them began. */
static int64_t collect_outages(struct lgn_crossing *crossing, int64_t until_ms)
{
    int64_t last_ms = crossing->mentioned_ms;
    const struct lgn_gap *gap = NULL;
    LGN_LIST_EACH (gap, &crossing->listed.gaps)
        if (gap->since_epoch_ms <= until_ms && is_outage(crossing, gap)) {
            lgn_gap_list_add(&crossing->leaving, gap);
            last_ms = lgn_max(last_ms, gap->since_epoch_ms);
        }
    return last_ms;
}

int lgn_crossing_note_outages(struct lgn_crossing *crossing)
{
    const int rc = list_gaps(crossing);
    if (rc < 0)
        return rc;
    /* One that stops the reader waits until it crosses to a later recording. */
    int64_t until_ms = INT64_MAX;
    const struct lgn_gap *gap = NULL;
    if (!(crossing->current->connection->options->flags & LGN_CATCH_UP_SKIP_GAPS))
        LGN_LIST_EACH (gap, &crossing->listed.gaps)
            if (gap->is_known && is_outage(crossing, gap))
                until_ms = lgn_min(until_ms, gap->since_epoch_ms - 1);
    crossing->mentioned_ms = collect_outages(crossing, until_ms);
    return crossing->leaving.ran_out_of_memory ? lgn_fail_no_memory() : 0;
}

/* A later recording can fill a hole in the archive, but too late for a reader that goes by id. */
static void collect_late_filling(struct lgn_crossing *crossing, const struct passage *passage)
{
    const struct lgn_known_recording *next = &passage->next, *other = NULL;
    const struct lgn_stream_listing *listing = crossing->listing;
    for (size_t i = listing->next; (other = lgn_list_at(&listing->upcoming, i)); i++)
        if (lgn_is_same_session(other, next) && other->start_position < next->start_position)
            break;
    if (other)
        lgn_gap_list_add(
            &crossing->entering,
            &(struct lgn_gap){.is_known = true,
                              .stream_id = (int32_t)listing->connection->options->stream_id,
                              .session_id = next->session_id,
                              .recording_id = passage->earlier->id,
                              .next_recording_id = next->id,
                              .from_position = lgn_known_end(passage->earlier),
                              .to_position = next->start_position,
                              .since_epoch_ms = passage->earlier->left.stop_epoch_ms,
                              .until_epoch_ms = next->start_epoch_ms,
                              .channel = ""});
}

/* Any other gap is met at the start of the recording in which its session goes on. */
static bool leads_nowhere(const struct lgn_crossing *crossing, const struct lgn_gap *gap)
{
    const struct lgn_known_recording *next =
        lgn_map_get(&crossing->listing->passed.by_id, gap->next_recording_id);
    return gap->next_recording_id < 0 || (next && next->is_unwanted);
}

static void collect_gaps(struct lgn_crossing *crossing, const struct passage *passage)
{
    const struct lgn_current_recording *current = crossing->current;
    const struct lgn_known_recording *next = &passage->next;
    const bool is_start_new =
        !next->was_left_somewhere && next->left.stop_epoch_ms == 0 && !passage->continues;
    const struct lgn_gap *gap = NULL;
    LGN_LIST_EACH (gap, &crossing->listed.gaps) {
        /* A reader on another driver may have had it live. */
        const bool was_read = gap->to_position >= 0 && current->position >= gap->to_position;
        if (current->is_set && current->is_end_new && !was_read && leads_nowhere(crossing, gap) &&
            lgn_gap_follows(gap, current->recording.id, current->finished_at))
            lgn_gap_list_add(&crossing->leaving, gap);
        if (is_start_new && lgn_gap_precedes(gap, next->id, next->session_id, next->start_position))
            lgn_gap_list_add(&crossing->entering, gap);
    }
    if (is_start_new && passage->earlier && crossing->entering.gaps.count == 0 &&
        lgn_known_end(passage->earlier) < next->start_position)
        collect_late_filling(crossing, passage);
}

/* The first gap that the reader may not go past, or NULL. */
static const struct lgn_gap *find_obstacle(const struct lgn_crossing *crossing)
{
    const struct lgn_catch_up_options *options = crossing->current->connection->options;
    if (options->flags & LGN_CATCH_UP_SKIP_GAPS)
        return NULL;
    const struct lgn_gap *gap = NULL;
    LGN_LIST_EACH (gap, &crossing->leaving.gaps)
        if (gap->is_known)
            return gap;
    const bool has_begun = options->position > 0 || crossing->current->has_read_any;
    LGN_LIST_EACH (gap, &crossing->entering.gaps)
        if (gap->is_known && (has_begun || lgn_gap_cuts_start(gap, options->since_epoch_ms)))
            return gap;
    return NULL;
}

/* A gap after a recording may heal for as long as there is nothing later to read. */
static int judge_gaps(struct lgn_crossing *crossing, struct passage *passage)
{
    const struct lgn_stream_listing *listing = crossing->listing;
    if (crossing->leaving.ran_out_of_memory || crossing->entering.ran_out_of_memory)
        return lgn_fail_no_memory();
    const struct lgn_gap *obstacle = find_obstacle(crossing);
    if (!obstacle)
        return READY;
    if (obstacle->next_recording_id < 0 && listing->upcoming.count - listing->next == 1) {
        const int rc = ask_extent(listing->connection, passage);
        const int64_t read_to =
            lgn_max(passage->next.start_position, lgn_known_end(&passage->next));
        if (rc < 0 || passage->recorded <= read_to)
            return rc < 0 ? rc : TOO_EARLY;
    }
    return lgn_fail_at_gap(obstacle);
}

/* ---- Crossing ---- */

static void begin_passage(const struct lgn_crossing *crossing, struct passage *passage)
{
    const struct lgn_current_recording *current = crossing->current;
    struct lgn_known_recording *last = &passage->last;
    *passage = (struct passage){.last = current->recording,
                                .next = *lgn_stream_listing_peek(crossing->listing)};
    last->left = (struct lgn_passed_recording){
        {last->id, current->position,
         current->fingerprint ? current->fingerprint : last->start_epoch_ms},
        current->finished_at,
        current->now.stop_epoch_ms};
    passage->earlier = lgn_passed_furthest(&crossing->listing->passed, &passage->next);
    if (current->is_set && lgn_is_same_session(last, &passage->next) &&
        (!passage->earlier || lgn_known_end(last) >= lgn_known_end(passage->earlier)))
        passage->earlier = last;
}

static int cross(struct lgn_crossing *crossing, const struct passage *passage)
{
    struct lgn_current_recording *current = crossing->current;
    const struct lgn_known_recording *next = &passage->next;
    const struct lgn_cursor session = passage->continues ? passage->earlier->left.cursor
                                                         : (struct lgn_cursor){.recording_id = -1};
    const int rc = current->is_set ? lgn_passed_add(&crossing->listing->passed, &passage->last) : 0;
    if (rc < 0)
        return rc;
    lgn_stream_listing_take(crossing->listing);
    enter(current, next, session);
    /* A place would beat a start by time that has yet to be sought. */
    const struct lgn_catch_up_options *options = current->connection->options;
    const bool has_place =
        options->flags & LGN_CATCH_UP_SKIP_GAPS && options->since_epoch_ms <= next->start_epoch_ms;
    crossing->entered =
        (struct lgn_cursor){next->id, has_place ? current->position : 0, next->start_epoch_ms};
    return READY;
}

int lgn_crossing_take_next(struct lgn_crossing *crossing)
{
    LGN_ASSERT(!crossing->current->is_set || crossing->current->finished_at >= 0);
    LGN_ASSERT(crossing->leaving.gaps.count == 0 && crossing->entering.gaps.count == 0);
    int rc = lgn_stream_listing_keep_order(crossing->listing);
    if (rc < 0)
        return rc;
    struct passage passage;
    begin_passage(crossing, &passage);
    if ((rc = find_overlap(crossing->current, &passage)) != READY ||
        (!is_listed(crossing, &passage) && (rc = list_gaps(crossing)) < 0))
        return rc;
    collect_gaps(crossing, &passage);
    const int64_t mentioned_ms = collect_outages(crossing, passage.next.start_epoch_ms);
    if ((rc = judge_gaps(crossing, &passage)) == READY &&
        (rc = cross(crossing, &passage)) == READY) {
        crossing->mentioned_ms = mentioned_ms;
        return READY;
    }
    lgn_gap_list_clear(&crossing->leaving);
    lgn_gap_list_clear(&crossing->entering);
    return rc;
}
