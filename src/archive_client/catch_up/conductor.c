#include "archive_client/catch_up/conductor.h"

#include <inttypes.h>
#include <stdlib.h>

#include "archive_client/catch_up/examine.h"
#include "archive_client/catch_up/fingerprint.h"
#include "archive_client/catch_up/fork.h"
#include "archive_client/catch_up/role.h"
#include "base/text.h"

/* How often it looks for new recordings while it reads, and for anything while it waits. */
#define LISTING_INTERVAL_NS (200 * LGN_MS)
#define WAITING_INTERVAL_NS LGN_CANCEL_CHECK_NS

/* After an outage, publishers come back one by one. The first must not make the rest a gap. */
#define HEALING_NS (2 * LGN_SECOND)

/* In the place of an upcoming recording's id. */
enum { OUTAGE = -1 };

/* The archive forgets the oldest of very many purged recordings, but for their highest id. */
static int check_for_forgotten(struct lgn_catch_up_conductor *conductor)
{
    struct lgn_catch_up_connection *connection = conductor->connection;
    const int64_t from = conductor->listing.unaccounted_id;
    if (from == INT64_MAX || !lgn_archive_knows_runs(connection->archive))
        return 0;
    int64_t id = -1;
    int rc = LGN_CATCH_UP_ASK(connection, lgn_archive_last_forgotten_async,
                              (int32_t)connection->options->stream_id, &id);
    char gap[LGN_GAP_TEXT_MAX];
    lgn_format(gap, sizeof gap,
               "some of the recordings %" PRId64 " to %" PRId64
               " have been purged, and may have been of this channel",
               from, id);
    if (rc >= 0 && id >= from)
        rc = lgn_catch_up_report_purge(connection, true, gap);
    if (rc >= 0)
        conductor->listing.unaccounted_id = INT64_MAX;
    return (int)lgn_min(rc, 0);
}

/* ---- What is open, and what is next ---- */

/* Whether nothing of another recording is known to come before its end. It then needs no times. */
static bool is_alone(const struct lgn_catch_up_conductor *conductor,
                     struct lgn_open_recording *open)
{
    const struct lgn_known_recording *recording = lgn_open_known(open);
    const struct lgn_recording_info *now = &open->followed.current.now;
    const struct lgn_order last = {recording->last_order_ns, recording->id};
    return conductor->merge.open.count == 1 && conductor->outage_ns == INT64_MAX &&
           (!conductor->next ||
            (now->stop_position >= 0 && now->stop_epoch_ms == recording->stop_epoch_ms &&
             lgn_order_precedes(last, conductor->merge.upcoming)));
}

/* It leaves room for all the upcoming. */
static int gather_open(struct lgn_catch_up_conductor *conductor)
{
    struct lgn_list *all = &conductor->unfinished;
    const struct lgn_list *upcoming = &conductor->listing.upcoming;
    const int rc = lgn_list_reserve(all, conductor->merge.open.count + upcoming->count);
    if (rc < 0)
        return rc;
    all->count = 0;
    struct lgn_open_recording *open = NULL;
    LGN_LIST_EACH (open, &conductor->merge.open)
        all->items[all->count++] = lgn_open_known(open);
    return 0;
}

/* After any change to the open or the upcoming recordings, and before the merge's next pass. */
static int take_stock(struct lgn_catch_up_conductor *conductor)
{
    struct lgn_catch_up_merge *merge = &conductor->merge;
    struct lgn_stream_listing *listing = &conductor->listing;
    const int rc = gather_open(conductor);
    if (rc < 0)
        return rc;
    if (!listing->is_summed_up)
        lgn_order_sum_up(&listing->upcoming);
    listing->is_summed_up = true;
    lgn_order_add_nearest(conductor->connection->options, &conductor->unfinished,
                          &listing->upcoming, merge->outlet.places.furthest.recording_id);
    conductor->next =
        lgn_order_choose(conductor->connection->options, &conductor->unfinished, &merge->upcoming);
    if (conductor->outage_ns < merge->upcoming.order_ns)
        merge->upcoming = (struct lgn_order){conductor->outage_ns, OUTAGE};
    struct lgn_open_recording *open = NULL;
    LGN_LIST_EACH (open, &merge->open)
        if (open->following.replay && open->following.way == LGN_FOLLOW_ALONE &&
            !is_alone(conductor, open))
            lgn_catch_up_merge_stop_following(open);
    return lgn_places_update(&merge->outlet.places, &conductor->unfinished);
}

/* With no times to go by, a recording that has stopped is read to its end before a new one. */
static int extend_history(struct lgn_catch_up_conductor *conductor, struct lgn_open_recording *open)
{
    struct lgn_catch_up_connection *connection = conductor->connection;
    if (open->history_end == INT64_MAX ||
        (lgn_archive_knows_order(connection->archive) && !open->followed.is_untimed))
        return 0;
    int64_t stop_position = -1;
    const int rc = LGN_CATCH_UP_ASK(connection, lgn_archive_position_async,
                                    lgn_open_known(open)->id, LGN_POSITION_STOP, &stop_position);
    if (rc == 0 && stop_position > open->history_end) {
        open->history_end = stop_position;
        open->has_history = true;
    }
    return rc == -ENOENT ? 0 : rc;
}

static int rank(struct lgn_catch_up_conductor *conductor)
{
    int rc = gather_open(conductor);
    for (size_t i = 0; rc == 0 && i < conductor->listing.upcoming.count; i++)
        rc = lgn_list_push(&conductor->unfinished, conductor->listing.upcoming.items[i]);
    conductor->listing.is_summed_up = false;
    if (rc < 0 || (rc = lgn_order_rank(conductor->connection, &conductor->unfinished)) < 0)
        return rc;
    /* One that has stopped may have been extended before the next began: it gets another look. */
    struct lgn_open_recording *open = NULL;
    if (conductor->listing.has_changed)
        LGN_LIST_EACH (open, &conductor->merge.open) {
            if (conductor->listing.upcoming.count > 0 && (rc = extend_history(conductor, open)) < 0)
                return rc;
            open->is_waiting = false;
            open->due_ns = 0;
        }
    conductor->listing.has_changed = false;
    return (rc = take_stock(conductor)) < 0 ? rc : lgn_tell_untold(&conductor->telling);
}

/* A session can be lost whole while the others go on, so their merge must stop there. */
static int place_outage(struct lgn_catch_up_conductor *conductor)
{
    int64_t order_ns = INT64_MAX;
    int rc = 0;
    struct lgn_open_recording *open = NULL;
    LGN_LIST_EACH (open, &conductor->merge.open)
        if (rc == 0)
            rc =
                lgn_crossing_find_outage(&conductor->crossing, lgn_open_known(open)->id, &order_ns);
    if (rc < 0 || order_ns == conductor->outage_ns)
        return rc;
    conductor->outage_ns = order_ns;
    return (rc = take_stock(conductor)) < 0 ? rc : lgn_tell_untold(&conductor->telling);
}

static int look_for_outages(struct lgn_catch_up_conductor *conductor)
{
    if (!lgn_archive_knows_order(conductor->connection->archive))
        return 0;
    const bool is_due = conductor->merge.now_ns >= conductor->gaps_due_ns;
    const int rc = is_due ? lgn_crossing_list_gaps(&conductor->crossing) : 0;
    if (is_due)
        conductor->gaps_due_ns = lgn_monotonic_ns() + LGN_GAP_LISTING_NS;
    return rc < 0 ? rc : place_outage(conductor);
}

/* It looks again first, since the outage may have healed, or been told. */
static int meet_outage(struct lgn_catch_up_conductor *conductor)
{
    const int64_t reached_ns = conductor->outage_ns;
    conductor->gaps_due_ns = 0;
    int rc = look_for_outages(conductor);
    if (rc < 0 || conductor->outage_ns > reached_ns)
        return rc;
    if ((rc = lgn_crossing_meet_outage(&conductor->crossing)) == 0)
        rc = lgn_tell_untold(&conductor->telling);
    return rc < 0 ? rc : place_outage(conductor);
}

static int look_for_news(struct lgn_catch_up_conductor *conductor)
{
    struct lgn_stream_listing *listing = &conductor->listing;
    const bool is_first = !listing->has_listed;
    const size_t known_count = listing->upcoming.count;
    int rc = lgn_stream_listing_update(listing);
    /* A cursor in a new recording covers every extension that began before that did. */
    if (rc == 0 && !is_first)
        rc = listing->upcoming.count > known_count ? lgn_stream_listing_revisit_all(listing)
                                                   : lgn_stream_listing_revisit(listing);
    /* An empty one has only a guess for a rank. */
    if (rc == 0 && (listing->has_changed || listing->upcoming.count > 0))
        rc = rank(conductor);
    if (rc == 0 && !is_first && conductor->merge.outlet.may_join)
        rc = check_for_forgotten(conductor);
    if (rc == 0 && (rc = lgn_tell_untold(&conductor->telling)) == 0)
        rc = look_for_outages(conductor);
    return rc;
}

static int look_around(struct lgn_catch_up_conductor *conductor, bool is_waiting)
{
    struct lgn_catch_up_connection *connection = conductor->connection;
    const bool lists = connection->options->channel;
    int rc = lists || connection->role.flags & LGN_ROLE_IS_PAIRED
                 ? lgn_catch_up_watch_role(connection, is_waiting)
                 : 0;
    if (rc == 0 && lists && (rc = lgn_fork_check_listing(&conductor->listing)) == 0)
        rc = look_for_news(conductor);
    conductor->listed_ns = lgn_monotonic_ns();
    return rc;
}

/* Takes the recording that the options name. */
static int open_named(struct lgn_catch_up_conductor *conductor)
{
    const struct lgn_catch_up_options *options = conductor->connection->options;
    struct lgn_current_recording current = {.connection = conductor->connection};
    struct lgn_stream_listing *listing = &conductor->listing;
    int rc = lgn_current_describe_named(&current);
    if (rc == 0 && options->channel &&
        !lgn_stream_listing_wants(listing, &current.now, &current.recorded_channel))
        return lgn_fail(-ERANGE,
                        "recording %" PRId64 " is not of this channel and stream; check the cursor",
                        options->recording_id);
    if (rc < 0 || (rc = lgn_current_set_named(&current)) < 0)
        return rc;
    const int64_t id = current.recording.id;
    const struct lgn_known_recording *passed = lgn_map_get(&listing->passed.by_id, id);
    current.is_end_new = !passed || passed->left.cursor.position != options->position ||
                         passed->left.stop_position != current.now.stop_position;
    if (!lgn_catch_up_merge_open(&conductor->merge, &current, LGN_NO_TIME))
        return lgn_fail_no_memory();
    lgn_passed_remove(&listing->passed, id);
    listing->unlisted_id = 0;
    listing->unaccounted_id = lgn_max(id, listing->passed.highest_id) + 1;
    listing->resumed_start_ms = current.recording.start_epoch_ms;
    lgn_stream_listing_note_first(listing, &current.recording);
    conductor->has_named = true;
    return 0;
}

/* Its position has moved with no message to show for it. */
static void note_position(struct lgn_open_recording *open)
{
    const struct lgn_current_recording *current = &open->followed.current;
    struct lgn_known_recording *recording = lgn_open_known(open);
    recording->is_told = recording->is_told && recording->queued.position == current->position;
    recording->queued = (struct lgn_cursor){recording->id, current->position,
                                            current->fingerprint ? current->fingerprint
                                                                 : recording->start_epoch_ms};
}

static int open_next(struct lgn_catch_up_conductor *conductor)
{
    const struct lgn_catch_up_options *options = conductor->connection->options;
    struct lgn_known_recording *next = conductor->next;
    struct lgn_current_recording current = {.connection = conductor->connection};
    int rc = next->id < conductor->listing.unaccounted_id ? 0 : check_for_forgotten(conductor);
    if (rc == 0)
        rc = lgn_stream_listing_keep_order(&conductor->listing, next);
    if (rc != 0)
        return rc < 0 ? rc : rank(conductor);
    if ((rc = lgn_crossing_enter(&conductor->crossing, next, &current)) <= 0) {
        conductor->enters_at_ns = lgn_monotonic_ns() + WAITING_INTERVAL_NS;
        if (rc < 0)
            return rc;
        /* It may stay idle for ever, so the others go first. */
        next->put_off_ns = conductor->enters_at_ns;
        return (rc = take_stock(conductor)) < 0 ? rc : lgn_tell_untold(&conductor->telling);
    }
    struct lgn_open_recording *open =
        lgn_catch_up_merge_open(&conductor->merge, &current, conductor->merge.upcoming.order_ns);
    if (!open)
        return lgn_fail_no_memory();
    /* A place would beat a start by time that has yet to be sought. */
    const bool is_sought = options->since_epoch_ms > next->start_epoch_ms;
    if (!is_sought)
        note_position(open);
    lgn_stream_listing_drop(&conductor->listing, next);
    if ((rc = take_stock(conductor)) < 0)
        return rc;
    const struct lgn_known_recording *entered = lgn_open_known(open);
    conductor->telling.entered = (struct lgn_cursor){
        entered->id, options->flags & LGN_CATCH_UP_SKIP_GAPS && !is_sought ? current.position : 0,
        lgn_places_mark(&conductor->merge.outlet.places, entered, entered->start_epoch_ms)};
    return lgn_tell_untold(&conductor->telling);
}

/* ---- Looking at an open recording ---- */

static void look_again_later(struct lgn_open_recording *open)
{
    open->is_waiting = true;
    open->has_history = false;
    open->due_ns = lgn_monotonic_ns() + WAITING_INTERVAL_NS;
}

/* Returns 1 if a recording other than this one has something to read. */
static int has_later_messages(struct lgn_catch_up_conductor *conductor,
                              const struct lgn_open_recording *stopped)
{
    struct lgn_open_recording *open = NULL;
    const struct lgn_known_recording *upcoming = NULL;
    int rc = 0;
    LGN_LIST_EACH (open, &conductor->merge.open)
        if (rc == 0 && open != stopped)
            rc = lgn_read_ahead_peek(&open->followed.ahead)
                     ? 1
                     : lgn_crossing_has_unread(&conductor->crossing, lgn_open_known(open),
                                               open->followed.current.finished_at);
    LGN_LIST_EACH (upcoming, &conductor->listing.upcoming)
        if (rc == 0)
            rc = lgn_crossing_has_unread(&conductor->crossing, upcoming, lgn_known_end(upcoming));
    return rc;
}

/* A known gap after a session's last recording may heal, for as long as there is nothing later to
 * read. Returns 1 if the reader is to wait and see, or 0 if it goes past. */
static int judge_lost_end(struct lgn_catch_up_conductor *conductor, struct lgn_open_recording *open,
                          const struct lgn_gap *gap)
{
    struct lgn_catch_up_merge *merge = &conductor->merge;
    const bool may_heal = gap->next_recording_id < 0;
    const bool is_recent =
        may_heal && open->active_ns && lgn_monotonic_ns() - open->active_ns < HEALING_NS;
    if (conductor->connection->options->flags & LGN_CATCH_UP_SKIP_GAPS)
        return is_recent;
    merge->background.stop(&merge->background);
    merge->outlet.is_held = true;
    conductor->at_gap = open;
    const int rc = is_recent ? 0 : may_heal ? has_later_messages(conductor, open) : 1;
    return rc == 0 ? 1 : rc < 0 ? rc : lgn_fail_at_gap(gap);
}

static void go_on_from_gap(struct lgn_catch_up_conductor *conductor)
{
    conductor->at_gap = NULL;
    conductor->merge.outlet.is_held = false;
}

/* It has been read to its stop. The only one stays open, as the likeliest to go on. */
static int leave(struct lgn_catch_up_conductor *conductor, struct lgn_open_recording *open)
{
    struct lgn_current_recording *current = &open->followed.current;
    if (!conductor->connection->options->channel)
        return lgn_fail(-ENODATA, "recording %" PRId64 " has stopped, and has been read to its end",
                        current->recording.id);
    const struct lgn_gap *known = NULL;
    int rc = conductor->merge.open.count + conductor->listing.upcoming.count == 1
                 ? 1
                 : lgn_crossing_look_beyond(&conductor->crossing, current, &known);
    if (rc == 0 && known)
        rc = judge_lost_end(conductor, open, known);
    if (rc == 0)
        rc = lgn_crossing_pass(&conductor->crossing, current);
    if (rc != 0) {
        lgn_gap_list_clear(&conductor->crossing.leaving);
        if (!open->is_waiting)
            conductor->listed_ns = 0;
        look_again_later(open);
        return (int)lgn_min(rc, 0);
    }
    go_on_from_gap(conductor);
    lgn_catch_up_note_progress(conductor->connection, current->recording.id);
    lgn_places_leave(&conductor->merge.outlet.places, &current->recording);
    lgn_catch_up_merge_close(&conductor->merge, open);
    return (rc = take_stock(conductor)) < 0 ? rc : lgn_tell_untold(&conductor->telling);
}

/* Returns the way, having made room for its replay. */
static int choose_way(struct lgn_catch_up_conductor *conductor, struct lgn_open_recording *open)
{
    const struct lgn_current_recording *current = &open->followed.current;
    if (is_alone(conductor, open))
        return LGN_FOLLOW_ALONE;
    if (current->end > current->position) {
        const int rc = lgn_replay_share_make_room(&conductor->share);
        return rc < 0 ? rc : LGN_FOLLOW_MERGED;
    }
    const int rc = lgn_following_can_join(current, &conductor->listing.channel)
                       ? 0
                       : lgn_replay_share_has_spare(&conductor->share);
    return rc < 0 ? rc : rc ? LGN_FOLLOW_MERGED : LGN_FOLLOW_IDLE;
}

static int start_following(struct lgn_catch_up_conductor *conductor,
                           struct lgn_open_recording *open)
{
    const struct lgn_current_recording *current = &open->followed.current;
    go_on_from_gap(conductor);
    open->is_waiting = false;
    if (open->history_end == INT64_MAX)
        open->history_end = current->end;
    int rc = current->now.stop_position < 0 ? lgn_tell_outages(&conductor->telling) : 0;
    if (rc < 0 || (rc = place_outage(conductor)) < 0 || (rc = choose_way(conductor, open)) < 0)
        return rc;
    rc = lgn_following_start(&open->following, &open->followed, &conductor->merge.outlet,
                             (enum lgn_follow_way)rc, &conductor->listing.channel);
    open->is_following = rc > 0;
    return (int)lgn_min(rc, 0);
}

static int look_at(struct lgn_catch_up_conductor *conductor, struct lgn_open_recording *open)
{
    struct lgn_current_recording *current = &open->followed.current;
    const int failure = open->failure;
    open->failure = 0;
    if (failure < 0)
        return lgn_fail(failure, "%s", open->failure_text);
    const bool was_somewhere = current->recording.was_left_somewhere;
    const int has_more = lgn_current_examine(current, conductor->listing.resumed_start_ms);
    if (has_more < 0)
        return has_more;
    if (was_somewhere || current->position != current->recording.queued.position) {
        note_position(open);
        int rc = take_stock(conductor);
        if (rc < 0 || (rc = lgn_tell_untold(&conductor->telling)) < 0)
            return rc;
    }
    if (has_more)
        return start_following(conductor, open);
    if (current->finished_at >= 0)
        return leave(conductor, open);
    go_on_from_gap(conductor);
    look_again_later(open);
    return 0;
}

/* ---- The loop ---- */

static struct lgn_open_recording *find_due(struct lgn_catch_up_conductor *conductor)
{
    const struct lgn_catch_up_merge *merge = &conductor->merge;
    for (size_t i = 0; i < merge->open.count; i++) {
        if (++conductor->turn >= merge->open.count)
            conductor->turn = 0;
        struct lgn_open_recording *open = merge->open.items[conductor->turn];
        if (!open->is_following && !lgn_read_ahead_peek(&open->followed.ahead) &&
            merge->now_ns >= open->due_ns && (!conductor->at_gap || open == conductor->at_gap))
            return open;
    }
    return NULL;
}

static enum lgn_catch_up_state state_of(const struct lgn_catch_up_conductor *conductor)
{
    if (conductor->at_gap)
        return LGN_CATCH_UP_WAITING;
    if (conductor->next && conductor->enters_at_ns == 0)
        return LGN_CATCH_UP_REPLAYING;
    enum lgn_catch_up_state state = LGN_CATCH_UP_WAITING;
    const struct lgn_open_recording *open = NULL;
    LGN_LIST_EACH (open, &conductor->merge.open)
        if (open->following.is_live)
            state = LGN_CATCH_UP_LIVE;
        else if (!open->is_waiting)
            return LGN_CATCH_UP_REPLAYING;
    return state;
}

/* Returns 1 if it did anything. */
static int step(struct lgn_catch_up_conductor *conductor, bool is_waiting)
{
    const struct lgn_catch_up_merge *merge = &conductor->merge;
    const int64_t interval_ns = is_waiting ? WAITING_INTERVAL_NS : LISTING_INTERVAL_NS;
    const bool is_due =
        !conductor->listed_ns || merge->now_ns - conductor->listed_ns >= interval_ns;
    int rc = is_due ? look_around(conductor, is_waiting) : 0;
    if (rc < 0)
        return rc;
    /* A replay costs the server a log buffer and the reading to fill it, just when the publisher is
     * at its busiest. So none is started for a reader that has stalled. */
    if (merge->now_ns < conductor->paused_until_ns ||
        !lgn_message_queue_has_room(merge->outlet.queue))
        return 0;
    struct lgn_open_recording *open = NULL;
    int64_t id = -1;
    const bool is_outage = merge->upcoming.recording_id == OUTAGE;
    const bool is_reached =
        (is_outage || (conductor->next && merge->now_ns >= conductor->enters_at_ns)) &&
        !conductor->at_gap && lgn_catch_up_merge_has_reached_upcoming(merge);
    if (is_reached && is_outage) {
        rc = meet_outage(conductor);
    } else if (is_reached) {
        conductor->enters_at_ns = 0;
        id = conductor->next->id;
        rc = open_next(conductor);
    } else if ((open = find_due(conductor))) {
        id = lgn_open_known(open)->id;
        rc = look_at(conductor, open);
    } else {
        return 0;
    }
    if (rc == -EMFILE && (rc = lgn_replay_share_shrink(&conductor->share)) == 0)
        conductor->paused_until_ns = lgn_monotonic_ns() + WAITING_INTERVAL_NS;
    if (rc < 0)
        conductor->connection->failed_id = id;
    return rc < 0 ? rc : 1;
}

static int read_until_failure(struct lgn_catch_up_conductor *conductor)
{
    struct lgn_catch_up_connection *connection = conductor->connection;
    struct lgn_background *background = connection->background;
    enum lgn_catch_up_state state = LGN_CATCH_UP_REPLAYING;
    int rc = lgn_catch_up_learn_role(connection);
    if (rc == 0 && (rc = lgn_fork_drop_lost(conductor)) > 0)
        rc = take_stock(conductor);
    if (rc == 0)
        rc = lgn_tell_untold(&conductor->telling);
    const bool is_named = !connection->options->channel || connection->options->position > 0;
    if (rc == 0 && is_named && !conductor->has_named)
        rc = open_named(conductor);
    while (rc >= 0 && (rc = step(conductor, state == LGN_CATCH_UP_WAITING)) >= 0) {
        state = state_of(conductor);
        if (state != atomic_load_explicit(&connection->state, memory_order_relaxed))
            atomic_store(&connection->state, state);
        if (state == LGN_CATCH_UP_WAITING) {
            conductor->telling.may_have_outages = true;
            connection->failures = rc == 0 ? 0 : connection->failures;
        }
        rc = background->work(background, rc, (struct lgn_awaited){0});
    }
    return rc;
}

int lgn_catch_up_conductor_run(struct lgn_catch_up_conductor *conductor)
{
    struct lgn_catch_up_merge *merge = &conductor->merge;
    struct lgn_open_recording *open = NULL;
    LGN_LIST_EACH (open, &merge->open) {
        open->is_waiting = false;
        open->due_ns = open->failure = 0;
        if (open->active_ns) /* It may have been active up to the restart. */
            open->active_ns = lgn_monotonic_ns();
    }
    lgn_sleeper_init(&conductor->connection->sleeper,
                     lgn_client_doorbell(conductor->connection->client));
    merge->now_ns = lgn_monotonic_ns();
    conductor->telling.may_have_outages = true;
    conductor->gaps_due_ns = conductor->listed_ns = conductor->share.refused_at = 0;
    const int rc = read_until_failure(conductor);
    char reason[LGN_ERROR_TEXT_MAX];
    lgn_format(reason, sizeof reason, "%s", lgn_errmsg());
    merge->background.stop(&merge->background);
    return lgn_fail(rc, "%s", reason);
}

/* The cursor's third number may hold a second place, of which the reader has no other note. */
static int load_pair(struct lgn_catch_up_conductor *conductor)
{
    const struct lgn_catch_up_options *options = conductor->connection->options;
    struct lgn_stream_listing *listing = &conductor->listing;
    if (options->position == 0 || !lgn_is_pair(options->start_epoch_ms))
        return 0;
    const struct lgn_place other = lgn_pair_other(options->recording_id, options->start_epoch_ms);
    listing->read_below_id = lgn_max(listing->read_below_id, other.recording_id);
    lgn_places_open(&conductor->merge.outlet.places, other.recording_id);
    if (lgn_map_get(&listing->passed.by_id, other.recording_id))
        return 0;
    const struct lgn_passed_recording place = {
        {other.recording_id, other.position, 0}, -1, LGN_LEFT_UNOPENED};
    const int rc = lgn_passed_load(&listing->passed, &place, 1);
    return rc < 0 ? rc : lgn_passed_tell(&listing->passed, place);
}

int lgn_catch_up_conductor_init(struct lgn_catch_up_conductor *conductor,
                                struct lgn_catch_up_connection *connection,
                                struct lgn_message_queue *queue)
{
    const struct lgn_catch_up_options *options = connection->options;
    struct lgn_stream_listing *listing = &conductor->listing;
    *conductor = (struct lgn_catch_up_conductor){
        .connection = connection,
        .listing = {.connection = connection,
                    .passed.tells = options->on_pass != NULL,
                    .read_below_id = options->recording_id,
                    .unlisted_id = options->recording_id,
                    .unaccounted_id = INT64_MAX},
        .crossing.listing = listing,
        .telling = {.crossing = &conductor->crossing, .merge = &conductor->merge},
        .share.merge = &conductor->merge,
        .outage_ns = INT64_MAX};
    lgn_catch_up_merge_init(&conductor->merge, connection, queue, &listing->passed);
    if (!options->channel)
        return 0;
    int rc =
        *options->channel ? lgn_uri_parse(&listing->channel, lgn_span_of(options->channel)) : 0;
    if (rc >= 0)
        rc = lgn_passed_load(&listing->passed, options->passed, options->passed_count);
    const struct lgn_known_recording *own =
        lgn_map_get(&listing->passed.by_id, options->recording_id);
    queue->is_cursor_told = own && own->left.cursor.position == options->position;
    return rc < 0 ? rc : load_pair(conductor);
}

void lgn_catch_up_conductor_free(struct lgn_catch_up_conductor *conductor)
{
    lgn_catch_up_merge_free(&conductor->merge);
    lgn_stream_listing_free(&conductor->listing);
    lgn_crossing_free(&conductor->crossing);
    lgn_list_free(&conductor->unfinished);
}
