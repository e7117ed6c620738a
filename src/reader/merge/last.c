/* The last messages of a merge are among the last of the recordings that end latest. So a trial
 * merges the tails of a few, counts them, and passes over the surplus. If what was left out could
 * have come later than where that stops, it tries again with more.
 */
#include "reader/merge/last.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"
#include "reader/merge/merge.h"

struct tail {
    struct lgn_part *part;
    int64_t last_rank;
    int64_t length, start; /* In messages, and 0 if it is left out; and where it begins. */
    int64_t passed_to;     /* The end of its last message that the trial passed over, or 0. */
};

struct lgn_last_search {
    struct lgn_parts *parts;
    struct lgn_crossings *crossings;
    int64_t count;
    struct tail *tails; /* Of the parts with something in the range, the latest to end first. */
    size_t tail_count, taken;
    struct lgn_map by_id;

    enum { WIDENING, COUNTING, PASSING_OVER } stage;
    struct lgn_merge trial;
    int64_t seen, surplus;

    /* What the last trial found. */
    struct lgn_part *first_part; /* Of the first message that is kept, or NULL. */
    int64_t first_rank, first_epoch_ms;
};

static bool is_in_turn(const struct lgn_last_search *search)
{
    return search->parts->selection->options.flags & LGN_READER_IN_TURN;
}

/* What the merge orders by. */
static int64_t rank_of(const struct lgn_last_search *search, const struct lgn_part *part,
                       int64_t order_ns)
{
    return is_in_turn(search) ? part->id : lgn_max(order_ns, part->first_ns);
}

static int latest_first(const void *left, const void *right)
{
    const struct tail *a = left, *b = right;
    return a->last_rank != b->last_rank ? (a->last_rank < b->last_rank ? 1 : -1)
                                        : (a->part->id < b->part->id ? 1 : -1);
}

static int list_tails(struct lgn_last_search *search)
{
    if (!(search->tails = calloc(search->parts->all.count + 1, sizeof *search->tails)))
        return lgn_fail_no_memory();
    const struct lgn_merge_session *session = NULL;
    LGN_LIST_EACH (session, &search->parts->sessions) {
        int64_t rank = INT64_MIN; /* No part is read before those that precede it. */
        for (struct lgn_part *part = session->first; part; part = part->next)
            if (part->from < part->to) {
                rank = lgn_max(rank, rank_of(search, part, part->last_ns));
                search->tails[search->tail_count++] = (struct tail){part, rank, .start = part->to};
            }
    }
    qsort(search->tails, search->tail_count, sizeof *search->tails, latest_first);
    for (size_t i = 0; i < search->tail_count; i++)
        if (lgn_map_put(&search->by_id, search->tails[i].part->id, &search->tails[i]) < 0)
            return lgn_fail_no_memory();
    return 0;
}

/* Takes a tail in, or makes it longer. A seek counts the messages that begin, of which a gap may
 * have cut some, and the range may not hold them all. */
static int lengthen(const struct lgn_last_search *search, struct tail *tail)
{
    struct lgn_part *part = tail->part;
    tail->length = lgn_add_saturating(tail->length,
                                      lgn_add_saturating(lgn_max(tail->length, search->count), 1));
    tail->start = part->from;
    if ((part->to - part->from) / LGN_FRAME_HEADER <= tail->length)
        return 0;
    const int64_t start = lgn_part_seek_last(search->parts, part, tail->length);
    tail->start = lgn_max(start, part->from);
    /* A stock server cannot seek, and damage near the tail can stop a released one. Then it is all
     * read. */
    return start >= 0 || start == -ENOTSUP || start == -EREMOTEIO ? 0 : (int)start;
}

/* ---- Trials ---- */

/* Back to the starts of the tails, or to where the last trial stopped passing over. */
static void rewind_parts(const struct lgn_last_search *search)
{
    struct lgn_merge_session *session = NULL;
    LGN_LIST_EACH (session, &search->parts->sessions) {
        session->position = 0;
        lgn_merge_session_drop_fragments(session);
    }
    for (size_t i = 0; i < search->tail_count; i++) {
        const struct tail *tail = &search->tails[i];
        tail->part->position = tail->start;
        tail->part->session->position = lgn_max(tail->part->session->position, tail->passed_to);
    }
}

static void pass_over(struct lgn_last_search *search, const struct lgn_batch *batch, int count)
{
    for (int i = 0; i < count; i++) {
        const struct lgn_recorded_message *message = &batch->messages[i];
        if (i + 1 == count || message[1].recording_id != message->recording_id)
            ((struct tail *)lgn_map_get(&search->by_id, message->recording_id))->passed_to =
                message->position;
    }
    if (count == batch->count)
        return;
    const struct lgn_recorded_message *first = &batch->messages[count];
    search->first_part = lgn_map_get(&search->parts->by_id, first->recording_id);
    search->first_rank = rank_of(search, search->first_part, batch->order_ns[count]);
    search->first_epoch_ms = first->time_ns == LGN_NO_TIME ? search->first_part->start_epoch_ms
                                                           : first->time_ns / LGN_MS;
}

static int begin_trial(struct lgn_last_search *search)
{
    for (size_t i = 0; i < search->tail_count; i++)
        search->tails[i].passed_to = 0;
    rewind_parts(search);
    search->first_part = NULL;
    search->seen = 0;
    return lgn_merge_init(&search->trial, search->parts, NULL);
}

static int step_trial(struct lgn_last_search *search)
{
    struct lgn_batch batch;
    const int count = lgn_merge_next(&search->trial, &batch);
    if (count < 0 && count != -ENODATA)
        return count;
    if (count == 0)
        lgn_merge_wait(&search->trial, LGN_CANCEL_CHECK_NS);
    else if (count > 0 && search->stage == PASSING_OVER)
        pass_over(search, &batch, (int)lgn_min(search->surplus - search->seen, count));
    search->seen += lgn_max(count, 0);
    if (count >= 0 && !search->first_part)
        return 0;
    lgn_merge_free(&search->trial);
    search->surplus = search->seen - search->count;
    search->stage = search->stage == COUNTING && search->surplus >= 0 ? PASSING_OVER : WIDENING;
    return search->stage == PASSING_OVER ? begin_trial(search) : 0;
}

/* Lengthens the tails of a session that may lack a message which should be kept. That is ruled out
 * by passing over a later one. Returns how many. */
static int64_t lengthen_unproved(const struct lgn_last_search *search,
                                 const struct lgn_merge_session *session)
{
    int64_t count = 0;
    int rc = 0;
    for (const struct lgn_part *part = session->first; rc == 0 && part; part = part->next) {
        struct tail *tail = lgn_map_get(&search->by_id, part->id);
        if (!tail || tail->start == part->from || session->position > tail->start)
            continue;
        /* A message may begin in one that was left out, and end in the next. */
        const struct tail *next = part->next ? lgn_map_get(&search->by_id, part->next->id) : NULL;
        if (tail->length > 0 || (next && next->length > 0 && part->next->start <= part->end)) {
            rc = lengthen(search, tail);
            count++;
        }
    }
    return rc < 0 ? rc : count;
}

/* Returns 0 if the last trial has found the place, or else how many tails it has lengthened. */
static int64_t widen(struct lgn_last_search *search)
{
    rewind_parts(search);
    int64_t count = 0, rc = 0;
    for (size_t i = 0; rc >= 0 && i < search->parts->sessions.count; i++)
        count += rc = lengthen_unproved(search, search->parts->sessions.items[i]);
    const size_t least = search->first_part ? 0 : count > 0 ? search->taken : 2 * search->taken + 1;
    for (; rc >= 0 && search->taken < search->tail_count; search->taken++, count++) {
        struct tail *tail = &search->tails[search->taken];
        if (search->taken >= least && (!search->first_part || tail->last_rank < search->first_rank))
            break;
        rc = tail->length > 0 ? 0 : lengthen(search, tail);
    }
    return rc < 0 ? rc : count;
}

/* ---- The result ---- */

/* Sets the parts as a read that had got so far would have left them. */
static void settle(const struct lgn_last_search *search)
{
    rewind_parts(search);
    struct lgn_part *part = NULL;
    LGN_LIST_EACH (part, &search->parts->all) {
        const struct tail *tail = lgn_map_get(&search->by_id, part->id);
        const bool is_passed =
            search->count == 0 ||
            (search->first_part &&
             (tail ? tail->last_rank : rank_of(search, part, part->first_ns)) < search->first_rank);
        part->is_entered = is_passed || part->start < part->session->position;
        part->left_at = is_passed && !part->is_active ? part->end : -1;
        if (is_passed && !part->next)
            part->position = part->to;
    }
    if (search->first_part)
        search->first_part->session->passes_gaps = true;
}

int lgn_last_search_step(struct lgn_last_search *search)
{
    int64_t rc = 0;
    if (search->stage != WIDENING) {
        rc = step_trial(search);
    } else if (search->count > 0 && (rc = widen(search)) > 0) {
        search->stage = COUNTING;
        rc = begin_trial(search);
    } else if (rc == 0) {
        settle(search);
        return search->first_part || search->count == 0
                   ? lgn_crossings_pass_outages(search->crossings, search->first_epoch_ms)
                   : 0;
    }
    return rc < 0 ? (int)rc : -EINPROGRESS;
}

int lgn_last_search_open(struct lgn_last_search **search, struct lgn_parts *parts,
                         struct lgn_crossings *crossings, int64_t count)
{
    if (!(*search = malloc(sizeof **search)))
        return lgn_fail_no_memory();
    **search = (struct lgn_last_search){
        .parts = parts, .crossings = crossings, .count = count, .first_epoch_ms = INT64_MAX};
    return list_tails(*search);
}

void lgn_last_search_close(struct lgn_last_search *search)
{
    if (!search)
        return;
    lgn_merge_free(&search->trial);
    lgn_map_free(&search->by_id);
    free(search->tails);
    free(search);
}
