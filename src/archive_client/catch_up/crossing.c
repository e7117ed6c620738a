#include "archive_client/catch_up/crossing.h"

#include "archive_client/replay/overlap.h"
#include "wire/gap_text.h"

enum { TOO_EARLY = 0, READY = 1 };

/* Nothing is changed until all of it is known, since any question can fail. */
struct passage {
    struct lgn_known_recording next;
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

int lgn_crossing_has_unread(struct lgn_crossing *crossing,
                            const struct lgn_known_recording *recording, int64_t finished_at)
{
    struct passage passage = {.next = *recording};
    const int rc = ask_extent(crossing->listing->connection, &passage);
    return rc < 0 ? rc : passage.recorded > lgn_max(recording->queued.position, finished_at);
}

/* ---- Where the session goes on ---- */

static int find_overlap(struct lgn_catch_up_connection *connection, struct passage *passage)
{
    const struct lgn_known_recording *earlier = passage->earlier, *next = &passage->next;
    passage->continues = earlier && next->start_position <= lgn_known_end(earlier);
    if (!passage->continues || next->start_epoch_ms < earlier->left.stop_epoch_ms ||
        next->start_position >= earlier->left.stop_position)
        return READY;
    int rc = ask_extent(connection, passage);
    if (rc < 0)
        return rc;
    const struct lgn_overlap overlap = {
        .earlier_id = earlier->id,
        .later_id = next->id,
        .from = lgn_max(earlier->start_position, next->start_position),
        .to = lgn_min(earlier->left.stop_position, passage->recorded),
        .starts_further = next->start_position > earlier->start_position,
        .open = lgn_catch_up_open_part,
        .context = connection,
        .is_cancelled = &connection->stopping};
    if (overlap.from < overlap.to)
        connection->background->stop(connection->background);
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
    /* A start that is not at a term's base has never moved, so nothing lies before it. */
    if (!next->has_place ||
        (current->position < next->start_position && next->start_position % next->term_length != 0))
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
    struct lgn_catch_up_connection *connection = crossing->listing->connection;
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

int lgn_crossing_list_gaps(struct lgn_crossing *crossing)
{
    struct lgn_catch_up_connection *connection = crossing->listing->connection;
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
    const int rc = lgn_crossing_list_gaps(crossing);
    if (rc < 0)
        return rc;
    /* One that stops the reader waits until it gets there. */
    int64_t until_ms = INT64_MAX;
    const struct lgn_gap *gap = NULL;
    if (!(crossing->listing->connection->options->flags & LGN_CATCH_UP_SKIP_GAPS))
        LGN_LIST_EACH (gap, &crossing->listed.gaps)
            if (gap->is_known && is_outage(crossing, gap))
                until_ms = lgn_min(until_ms, gap->since_epoch_ms - 1);
    crossing->mentioned_ms = collect_outages(crossing, until_ms);
    return crossing->leaving.ran_out_of_memory ? lgn_fail_no_memory() : 0;
}

/* One that has yet to end may still heal. */
static const struct lgn_gap *next_known_outage(const struct lgn_crossing *crossing)
{
    const struct lgn_gap *gap = NULL;
    LGN_LIST_EACH (gap, &crossing->listed.gaps)
        if (gap->is_known && gap->until_epoch_ms >= 0 && is_outage(crossing, gap))
            break;
    return gap;
}

int lgn_crossing_find_outage(struct lgn_crossing *crossing, int64_t recording_id, int64_t *order_ns)
{
    struct lgn_catch_up_connection *connection = crossing->listing->connection;
    const struct lgn_gap *gap = next_known_outage(crossing);
    if (!gap || !lgn_archive_knows_order(connection->archive))
        return 0;
    const struct lgn_order_question question = {.ids = &recording_id,
                                                .count = 1,
                                                .since_epoch_ms =
                                                    lgn_add_saturating(gap->since_epoch_ms, 1)};
    struct lgn_order_bounds later = {0};
    const int rc = LGN_CATCH_UP_ASK(connection, lgn_archive_order_bounds_async, &question, &later);
    if (rc >= 0 && later.from < later.to && later.first_ns != LGN_NO_TIME)
        *order_ns = lgn_min(*order_ns, later.first_ns);
    return (int)lgn_min(rc, 0);
}

int lgn_crossing_meet_outage(struct lgn_crossing *crossing)
{
    const struct lgn_gap *gap = next_known_outage(crossing);
    if (!gap)
        return 0;
    if (!(crossing->listing->connection->options->flags & LGN_CATCH_UP_SKIP_GAPS))
        return lgn_fail_at_gap(gap);
    crossing->mentioned_ms = collect_outages(crossing, gap->since_epoch_ms);
    return crossing->leaving.ran_out_of_memory ? lgn_fail_no_memory() : 0;
}

/* A later recording can fill a hole in the archive, but too late for a reader that goes by id. */
static void collect_late_filling(struct lgn_crossing *crossing, const struct passage *passage)
{
    const struct lgn_known_recording *next = &passage->next, *other = NULL;
    const struct lgn_stream_listing *listing = crossing->listing;
    LGN_LIST_EACH (other, &listing->upcoming)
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
    const struct lgn_known_recording *next = &passage->next;
    if (next->was_left_somewhere || next->left.stop_epoch_ms != LGN_LEFT_UNOPENED ||
        next->left.cursor.position > next->start_position || passage->continues)
        return;
    const struct lgn_gap *gap = NULL;
    LGN_LIST_EACH (gap, &crossing->listed.gaps)
        if (lgn_gap_precedes(gap, next->id, next->session_id, next->start_position))
            lgn_gap_list_add(&crossing->entering, gap);
    if (passage->earlier && crossing->entering.gaps.count == 0 &&
        lgn_known_end(passage->earlier) < next->start_position)
        collect_late_filling(crossing, passage);
}

static const struct lgn_gap *find_known(const struct lgn_gap_list *list)
{
    const struct lgn_gap *gap = NULL;
    LGN_LIST_EACH (gap, &list->gaps)
        if (gap->is_known)
            break;
    return gap;
}

/* The first gap that the reader may not go past, or NULL. */
static const struct lgn_gap *find_obstacle(const struct lgn_crossing *crossing,
                                           const struct lgn_known_recording *next)
{
    const struct lgn_catch_up_connection *connection = crossing->listing->connection;
    const struct lgn_catch_up_options *options = connection->options;
    if (options->flags & LGN_CATCH_UP_SKIP_GAPS)
        return NULL;
    const struct lgn_gap *gap = find_known(&crossing->leaving);
    if (gap)
        return gap;
    const bool has_begun = options->position > 0 || connection->has_read_any;
    const struct lgn_known_recording *first = &crossing->listing->first;
    const bool began_together =
        lgn_began_together(first->start_epoch_ms, first->stop_epoch_ms, next->start_epoch_ms);
    LGN_LIST_EACH (gap, &crossing->entering.gaps)
        if (gap->is_known && !(began_together && gap->cause == LGN_GAP_LATE_JOIN) &&
            (has_begun || lgn_gap_cuts_start(gap, options->since_epoch_ms)))
            return gap;
    return NULL;
}

/* An outage counts only once there is something later to read. */
static int judge_gaps(struct lgn_crossing *crossing, struct passage *passage)
{
    const struct lgn_stream_listing *listing = crossing->listing;
    if (crossing->leaving.ran_out_of_memory || crossing->entering.ran_out_of_memory)
        return lgn_fail_no_memory();
    const struct lgn_gap *obstacle = find_obstacle(crossing, &passage->next);
    if (!obstacle)
        return READY;
    if (obstacle->next_recording_id < 0 && listing->upcoming.count == 1) {
        const int rc = ask_extent(listing->connection, passage);
        const int64_t read_to =
            lgn_max(passage->next.start_position, lgn_known_end(&passage->next));
        if (rc < 0 || passage->recorded <= read_to)
            return rc < 0 ? rc : TOO_EARLY;
    }
    return lgn_fail_at_gap(obstacle);
}

/* ---- Crossing ---- */

int lgn_crossing_enter(struct lgn_crossing *crossing, const struct lgn_known_recording *next,
                       struct lgn_current_recording *current)
{
    LGN_ASSERT(crossing->leaving.gaps.count == 0 && crossing->entering.gaps.count == 0);
    const struct lgn_stream_listing *listing = crossing->listing;
    const bool was_open = next->has_place && next->left.stop_epoch_ms == LGN_LEFT_OPEN;
    struct passage passage = {
        .next = *next, .earlier = was_open ? NULL : lgn_passed_furthest(&listing->passed, next)};
    int rc = find_overlap(listing->connection, &passage);
    if (rc != READY ||
        (next->id >= crossing->listed_below_id && (rc = lgn_crossing_list_gaps(crossing)) < 0))
        return rc;
    collect_gaps(crossing, &passage);
    const int64_t mentioned_ms = collect_outages(crossing, next->start_epoch_ms);
    if ((rc = judge_gaps(crossing, &passage)) != READY) {
        lgn_gap_list_clear(&crossing->leaving);
        lgn_gap_list_clear(&crossing->entering);
        crossing->listed_below_id = 0;
        return rc;
    }
    crossing->mentioned_ms = mentioned_ms;
    enter(current, next,
          passage.continues ? passage.earlier->left.cursor
                            : (struct lgn_cursor){.recording_id = -1});
    return READY;
}

int lgn_crossing_look_beyond(struct lgn_crossing *crossing,
                             const struct lgn_current_recording *current,
                             const struct lgn_gap **known)
{
    LGN_ASSERT(current->finished_at >= 0 && crossing->leaving.gaps.count == 0);
    /* One listing serves for all the history that had stopped by then, unless it has a gap there,
     * which may since have healed. */
    const struct lgn_known_recording *recording = &current->recording;
    bool is_fresh = recording->id >= crossing->listed_below_id || recording->has_place ||
                    recording->stop_epoch_ms != current->now.stop_epoch_ms;
    for (;; is_fresh = true) {
        const int rc = is_fresh ? lgn_crossing_list_gaps(crossing) : 0;
        if (rc < 0)
            return rc;
        const struct lgn_gap *gap = NULL;
        LGN_LIST_EACH (gap, &crossing->listed.gaps) {
            /* A reader on another driver may have had it live. */
            const bool was_read = gap->to_position >= 0 && current->position >= gap->to_position;
            if (current->is_end_new && !was_read && leads_nowhere(crossing, gap) &&
                lgn_gap_follows(gap, recording->id, current->finished_at))
                lgn_gap_list_add(&crossing->leaving, gap);
        }
        *known = find_known(&crossing->leaving);
        if (is_fresh || !*known)
            return crossing->leaving.ran_out_of_memory ? lgn_fail_no_memory() : 0;
        lgn_gap_list_clear(&crossing->leaving);
    }
}

int lgn_crossing_pass(struct lgn_crossing *crossing, struct lgn_current_recording *current)
{
    struct lgn_known_recording *last = &current->recording;
    last->left = (struct lgn_passed_recording){
        {last->id, current->position,
         current->fingerprint ? current->fingerprint : last->start_epoch_ms},
        current->finished_at,
        current->now.stop_epoch_ms};
    last->has_place = last->is_told = true;
    return lgn_passed_add(&crossing->listing->passed, last);
}
