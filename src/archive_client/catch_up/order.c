#include "archive_client/catch_up/order.h"

#include <stdlib.h>

/* From here on, those that have been put off take turns. */
#define AFTER_ALL_NS (INT64_MAX / 4 * 3)

static int by_id(const void *left, const void *right)
{
    const struct lgn_known_recording *a = *(void *const *)left, *b = *(void *const *)right;
    return (a->id > b->id) - (a->id < b->id);
}

/* `later_ns` is the first order of the next recording by id that has one. */
static void take_bounds(struct lgn_known_recording *recording,
                        const struct lgn_order_bounds *bounds, int64_t *later_ns)
{
    const bool is_empty = bounds->from >= bounds->to;
    recording->is_ranked = !is_empty || recording->stop_epoch_ms >= 0 || recording->is_open;
    recording->last_order_ns = is_empty ? INT64_MAX : bounds->last_ns;
    if (recording->was_left_somewhere) /* Cursors depend on where, so that is found out first. */
        return;
    if (is_empty) { /* Its gaps, and its purge, are met about where it began. */
        const int64_t began_ms = lgn_min(recording->start_epoch_ms, INT64_MAX / LGN_MS - 1);
        recording->first_order_ns = lgn_min((lgn_max(began_ms, 0) + 1) * LGN_MS, *later_ns);
        return;
    }
    recording->first_order_ns = bounds->first_ns;
    if (bounds->first_ns != LGN_NO_TIME)
        *later_ns = bounds->first_ns;
}

static int rank_some(struct lgn_catch_up_connection *connection, void *const *recordings,
                     size_t count, int64_t *later_ns)
{
    int64_t ids[LGN_ORDER_BOUNDS_MAX];
    struct lgn_order_bounds bounds[LGN_ORDER_BOUNDS_MAX] = {0};
    for (size_t i = 0; i < count; i++)
        ids[i] = ((const struct lgn_known_recording *)recordings[i])->id;
    const struct lgn_order_question question = {
        .ids = ids, .count = count, .since_epoch_ms = connection->options->since_epoch_ms};
    const int rc = LGN_CATCH_UP_ASK(connection, lgn_archive_order_bounds_async, &question, bounds);
    for (size_t i = count; rc >= 0 && i-- > 0;) {
        struct lgn_known_recording *recording = recordings[i];
        take_bounds(recording, &bounds[i], later_ns);
        /* A reader that resumes has forgotten the time that it began at. */
        if (question.since_epoch_ms > recording->start_epoch_ms && !recording->is_open &&
            !recording->has_place && bounds[i].from < bounds[i].to &&
            bounds[i].from > recording->queued.position) {
            recording->queued.position = bounds[i].from;
            recording->is_told = false;
        }
    }
    return (int)lgn_min(rc, 0);
}

int lgn_order_rank(struct lgn_catch_up_connection *connection, const struct lgn_list *unfinished)
{
    struct lgn_list unranked = {0};
    struct lgn_known_recording *recording = NULL;
    int rc = 0;
    LGN_LIST_EACH (recording, unfinished)
        if (!lgn_archive_knows_order(connection->archive))
            recording->last_order_ns = LGN_NO_TIME;
        else if (rc == 0 && !recording->is_ranked && unfinished->count > 1)
            rc = lgn_list_push(&unranked, recording);
    if (unranked.count > 0)
        qsort(unranked.items, unranked.count, sizeof *unranked.items, by_id);
    int64_t later_ns = INT64_MAX - 1;
    for (size_t end = unranked.count, count; rc == 0 && end > 0; end -= count) {
        count = (size_t)lgn_min((int64_t)end, LGN_ORDER_BOUNDS_MAX);
        rc = rank_some(connection, unranked.items + end - count, count, &later_ns);
    }
    lgn_list_free(&unranked);
    return rc;
}

static bool is_session_open(const struct lgn_list *unfinished,
                            const struct lgn_known_recording *recording)
{
    const struct lgn_known_recording *other = NULL;
    for (size_t i = 0; (other = lgn_list_at(unfinished, i)) && other->is_open; i++)
        if (lgn_is_same_session(other, recording))
            return true;
    return false;
}

/* A reader that resumes from a cursor alone would be given a third recording again at each run. */
static int64_t highest_allowed(const struct lgn_catch_up_options *options,
                               const struct lgn_list *unfinished)
{
    const struct lgn_known_recording *lowest[2] = {0};
    if (!options->on_pass && options->position > 0)
        lgn_known_find_lowest(unfinished, lowest);
    return lowest[1] ? lowest[1]->id : INT64_MAX;
}

/* Lowers `order` to the recording's, if that may be opened now and comes sooner. */
static bool comes_sooner(const struct lgn_list *unfinished,
                         const struct lgn_known_recording *recording, int64_t highest_id,
                         struct lgn_order *order)
{
    const struct lgn_order first = {recording->put_off_ns ? AFTER_ALL_NS + recording->put_off_ns
                                                          : recording->first_order_ns,
                                    recording->id};
    if (recording->is_open || (recording->id > highest_id && !recording->was_left_somewhere) ||
        !lgn_order_precedes(first, *order) || is_session_open(unfinished, recording))
        return false;
    *order = first;
    return true;
}

void lgn_order_sum_up(const struct lgn_list *upcoming)
{
    const struct lgn_known_recording *later = NULL, *earliest = NULL;
    int64_t others_ns = INT64_MAX; /* The least of sessions other than the earliest's. */
    struct lgn_known_recording *recording = NULL;
    LGN_LIST_EACH_REVERSE (recording, upcoming) {
        recording->is_in_tail = (!later || (later->is_in_tail && recording->id < later->id)) &&
                                !recording->has_place && !recording->was_left_somewhere &&
                                !recording->goes_first &&
                                recording->queued.position <= recording->start_position;
        later = recording;
        const struct lgn_known_recording *loser = recording;
        if (!earliest || recording->first_order_ns < earliest->first_order_ns) {
            loser = earliest;
            earliest = recording;
        }
        if (loser && !lgn_is_same_session(loser, earliest))
            others_ns = lgn_min(others_ns, loser->first_order_ns);
        recording->rest_ns = earliest->first_order_ns;
        recording->rest_of_others_ns =
            lgn_is_same_session(recording, earliest) ? others_ns : recording->rest_ns;
    }
}

void lgn_order_add_nearest(const struct lgn_catch_up_options *options, struct lgn_list *unfinished,
                           const struct lgn_list *upcoming, int64_t opened_id)
{
    struct lgn_known_recording *recording = NULL;
    size_t at = 0;
    int64_t needed_id = opened_id;
    for (int in_tail = 0; in_tail < 2 && (recording = lgn_list_at(upcoming, at)); at++) {
        unfinished->items[unfinished->count++] = recording;
        in_tail += recording->is_in_tail;
        needed_id = lgn_max(needed_id, recording->id);
    }
    const int64_t highest_id = highest_allowed(options, unfinished);
    struct lgn_order order = LGN_ORDER_LAST;
    LGN_LIST_EACH (recording, unfinished)
        comes_sooner(unfinished, recording, highest_id, &order);
    for (; (recording = lgn_list_at(upcoming, at)); at++) {
        const int64_t rest_ns = is_session_open(unfinished, recording)
                                    ? recording->rest_of_others_ns
                                    : recording->rest_ns;
        if (recording->id > needed_id && (recording->id > highest_id || rest_ns >= order.order_ns))
            return;
        unfinished->items[unfinished->count++] = recording;
        comes_sooner(unfinished, recording, highest_id, &order);
    }
}

struct lgn_known_recording *lgn_order_choose(const struct lgn_catch_up_options *options,
                                             const struct lgn_list *unfinished,
                                             struct lgn_order *order)
{
    const int64_t highest_id = highest_allowed(options, unfinished);
    struct lgn_known_recording *next = NULL, *other = NULL;
    *order = LGN_ORDER_LAST;
    LGN_LIST_EACH (other, unfinished)
        if (comes_sooner(unfinished, other, highest_id, order))
            next = other;
    LGN_LIST_EACH (other, unfinished)
        if (next && lgn_is_same_session(other, next) &&
            (other->goes_first != next->goes_first ? other->goes_first : other->id < next->id))
            next = other;
    return next;
}
