#include "archive_client/catch_up/merge.h"

#include <stdlib.h>

#include "base/text.h"

/* What all the recordings may read ahead together, and the bounds of each one's share. */
#define READ_AHEAD_TOTAL (64 * LGN_MIB)
#define READ_AHEAD_MIN (64 * LGN_KIB)
#define READ_AHEAD_MAX (16 * LGN_MIB)

/* ---- Order ---- */

/* Beyond its history, a recording with no times has no place in the order. */
static bool is_unordered(const struct lgn_open_recording *open, const struct lgn_held_message *next)
{
    if (open->following.is_live)
        return true;
    return next ? next->order_ns == LGN_NO_TIME && next->message.position > open->history_end
                : open->followed.is_untimed && !open->has_history;
}

/* The earliest that its next message can be, if that is to be waited for. */
static struct lgn_order front_of(const struct lgn_open_recording *open)
{
    const struct lgn_held_message *next = lgn_read_ahead_peek(&open->followed.ahead);
    const int64_t id = open->followed.current.recording.id;
    if (is_unordered(open, next))
        return LGN_ORDER_LAST;
    if (next)
        return (struct lgn_order){next->order_ns, id};
    const bool has_more =
        open->is_following ? lgn_following_is_behind(&open->following) : !open->is_waiting;
    return has_more ? (struct lgn_order){open->order_ns, id} : LGN_ORDER_LAST;
}

/* Gives the recording whose turn it is, or NULL for the upcoming one, and where its turn ends. */
static struct lgn_open_recording *find_earliest(const struct lgn_catch_up_merge *merge,
                                                struct lgn_order *until)
{
    struct lgn_open_recording *earliest = NULL, *open = NULL;
    struct lgn_order first = merge->upcoming;
    *until = LGN_ORDER_LAST;
    LGN_LIST_EACH (open, &merge->open) {
        const struct lgn_order front = front_of(open);
        if (lgn_order_precedes(front, first)) {
            *until = first;
            first = front;
            earliest = open;
        } else if (lgn_order_precedes(front, *until)) {
            *until = front;
        }
    }
    return earliest;
}

bool lgn_catch_up_merge_has_reached_upcoming(const struct lgn_catch_up_merge *merge)
{
    struct lgn_order until;
    return !find_earliest(merge, &until);
}

/* Queues what it has read ahead that precedes `until`, or for NULL what has no place in the order.
 * Returns how many. */
static int release(struct lgn_catch_up_merge *merge, struct lgn_open_recording *open,
                   const struct lgn_order *until)
{
    const int64_t id = lgn_open_known(open)->id;
    int count = 0;
    for (const struct lgn_held_message *next;
         (next = lgn_read_ahead_peek(&open->followed.ahead)) &&
         (until ? lgn_order_precedes((struct lgn_order){next->order_ns, id}, *until) &&
                      !is_unordered(open, next)
                : is_unordered(open, next)) &&
         lgn_outlet_is_open(&merge->outlet);
         count++) {
        open->order_ns = next->order_ns;
        const int rc = lgn_followed_release(&open->followed, &merge->outlet);
        if (rc < 0)
            return rc;
    }
    return count;
}

static int release_in_order(struct lgn_catch_up_merge *merge)
{
    int total = 0;
    for (int count = 1; count > 0; total += count) {
        struct lgn_order until;
        struct lgn_open_recording *earliest = find_earliest(merge, &until);
        if ((count = earliest ? release(merge, earliest, &until) : 0) < 0)
            return count;
    }
    return total;
}

/* ---- A pass ---- */

void lgn_catch_up_merge_stop_following(struct lgn_open_recording *open)
{
    if (open->is_following)
        lgn_following_stop(&open->following);
    open->is_following = false;
}

static void stop_all(struct lgn_background *background)
{
    const struct lgn_catch_up_merge *merge =
        LGN_CONTAINER_OF(background, struct lgn_catch_up_merge, background);
    struct lgn_open_recording *open = NULL;
    LGN_LIST_EACH (open, &merge->open)
        lgn_catch_up_merge_stop_following(open);
}

static int follow(struct lgn_catch_up_merge *merge, struct lgn_open_recording *open)
{
    if (!open->following.has_stopped)
        open->active_ns = merge->now_ns;
    const int rc = lgn_following_work(&open->following, merge->now_ns);
    if (open->following.scanned >= open->history_end && !lgn_read_ahead_peek(&open->followed.ahead))
        open->has_history = false;
    if (rc >= 0)
        return rc;
    open->failure = rc == -ENODATA ? 0 : rc;
    if (open->failure < 0)
        lgn_format(open->failure_text, sizeof open->failure_text, "%s", lgn_errmsg());
    lgn_catch_up_merge_stop_following(open);
    return 1;
}

/* Each pass begins with another recording, so that they share the room that a slow reader makes. */
static int make_pass(struct lgn_catch_up_merge *merge)
{
    const size_t count = merge->open.count;
    bool has_history = merge->upcoming.recording_id != INT64_MAX, has_read_ahead = false;
    int work_count = 0, rc = 0;
    if (lgn_message_queue_has_room(merge->outlet.queue))
        merge->turn++;
    for (size_t i = 0; rc >= 0 && i < count; i++) {
        struct lgn_open_recording *open =
            merge->open.items[count > 1 ? (merge->turn + i) % count : 0];
        work_count += open->is_following ? follow(merge, open) : 0;
        if (lgn_open_known(open)->queued.position >= open->history_end)
            open->has_history = false;
        has_history = has_history || open->has_history;
        if (!lgn_read_ahead_peek(&open->followed.ahead))
            continue;
        has_read_ahead = true;
        if ((rc = release(merge, open, NULL)) != 0) {
            lgn_message_queue_publish(merge->outlet.queue);
            work_count++;
        }
    }
    if (rc >= 0 && has_read_ahead && (rc = release_in_order(merge)) != 0) {
        lgn_message_queue_publish(merge->outlet.queue);
        work_count++;
    }
    merge->outlet.may_join = !has_history;
    return rc < 0 ? rc : work_count;
}

static void idle(struct lgn_catch_up_merge *merge, int work_count, struct lgn_awaited awaited)
{
    struct lgn_catch_up_connection *connection = merge->connection;
    struct lgn_sleeper *sleeper = &connection->sleeper;
    const struct lgn_open_recording *open = NULL;
    const bool is_full = !lgn_message_queue_has_room(merge->outlet.queue);
    if (work_count == 0 && is_full && !awaited.request && !awaited.replay) {
        bool may_hold = false;
        LGN_LIST_EACH (open, &merge->open)
            may_hold = may_hold || open->following.subscription || open->following.joining ||
                       open->following.yields_by_ns;
        lgn_message_queue_await_room(merge->outlet.queue, may_hold ? LGN_MS : LGN_CANCEL_CHECK_NS);
        work_count = 1;
    }
    if (!lgn_sleeper_idle(sleeper, work_count, merge->now_ns))
        return;
    lgn_client_watch(connection->client, sleeper);
    lgn_archive_watch(connection->archive, sleeper);
    lgn_sleeper_wake_by(sleeper, merge->now_ns + (is_full ? LGN_MS : LGN_CANCEL_CHECK_NS));
    if (awaited.request && awaited.request->ops->watch)
        awaited.request->ops->watch(awaited.request, sleeper);
    if (awaited.replay)
        lgn_replay_watch(awaited.replay, sleeper);
    LGN_LIST_EACH (open, &merge->open)
        if (open->is_following)
            lgn_following_watch(&open->following, sleeper);
}

static int work(struct lgn_background *background, int work_count, struct lgn_awaited awaited)
{
    struct lgn_catch_up_merge *merge =
        LGN_CONTAINER_OF(background, struct lgn_catch_up_merge, background);
    struct lgn_catch_up_connection *connection = merge->connection;
    merge->now_ns = lgn_monotonic_ns();
    int rc = atomic_load(&connection->stopping) ? -ECANCELED : make_pass(merge);
    work_count += rc > 0;
    if (rc >= 0)
        rc = lgn_client_poll(connection->client);
    if (rc >= 0)
        rc = lgn_archive_drain(connection->archive);
    if (rc >= 0)
        idle(merge, work_count, awaited);
    return (int)lgn_min(rc, 0);
}

/* ---- The open recordings ---- */

void lgn_catch_up_merge_init(struct lgn_catch_up_merge *merge,
                             struct lgn_catch_up_connection *connection,
                             struct lgn_message_queue *queue, struct lgn_passed *passed)
{
    *merge = (struct lgn_catch_up_merge){.background = {work, stop_all},
                                         .connection = connection,
                                         .outlet = {.queue = queue, .places.passed = passed},
                                         .upcoming = LGN_ORDER_LAST};
    connection->background = &merge->background;
}

struct lgn_open_recording *lgn_catch_up_merge_open(struct lgn_catch_up_merge *merge,
                                                   const struct lgn_current_recording *current,
                                                   int64_t order_ns)
{
    struct lgn_open_recording *open = lgn_list_push_new(&merge->open, sizeof *open);
    if (!open)
        return NULL;
    open->followed.current = *current;
    open->order_ns = open->followed.read_order_ns = order_ns;
    open->history_end = INT64_MAX;
    open->has_history = true;
    merge->outlet.may_join = false;
    merge->outlet.read_ahead_limit = (size_t)lgn_max(
        lgn_min(READ_AHEAD_TOTAL / (int64_t)merge->open.count, READ_AHEAD_MAX), READ_AHEAD_MIN);
    lgn_places_open(&merge->outlet.places, current->recording.id);
    return open;
}

void lgn_catch_up_merge_close(struct lgn_catch_up_merge *merge, struct lgn_open_recording *open)
{
    LGN_ASSERT(!open->is_following);
    lgn_list_remove(&merge->open, open);
    lgn_read_ahead_free(&open->followed.ahead);
    free(open);
}

void lgn_catch_up_merge_free(struct lgn_catch_up_merge *merge)
{
    while (merge->open.count > 0)
        lgn_catch_up_merge_close(merge, merge->open.items[merge->open.count - 1]);
    lgn_list_free(&merge->open);
}
