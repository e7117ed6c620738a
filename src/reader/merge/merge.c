#include "reader/merge/merge.h"

#include "base/assert.h"
#include "base/clock.h"
#include "base/error.h"

/* ---- The queue ---- */

static bool is_before(const struct lgn_merge_session *a, const struct lgn_merge_session *b)
{
    return a->order_ns != b->order_ns ? a->order_ns < b->order_ns : a->next->id < b->next->id;
}

static int enqueue(struct lgn_merge *merge, struct lgn_merge_session *session)
{
    const struct lgn_part *part = session->input ? session->input->part : session->next;
    session->order_ns = merge->is_in_turn ? part->id : part->first_ns;
    session->is_busy = true;
    const int rc = lgn_list_push(&merge->queue, session);
    if (rc < 0)
        return rc;
    void **heap = merge->queue.items;
    size_t i = merge->queue.count - 1;
    for (; i > 0 && is_before(session, heap[(i - 1) / 2]); i = (i - 1) / 2)
        heap[i] = heap[(i - 1) / 2];
    heap[i] = session;
    return 0;
}

static struct lgn_merge_session *dequeue(struct lgn_merge *merge)
{
    void **heap = merge->queue.items;
    const size_t count = --merge->queue.count;
    struct lgn_merge_session *first = heap[0], *moved = heap[count];
    size_t i = 0;
    for (size_t child = 1; child < count; i = child, child = 2 * i + 1) {
        child += child + 1 < count && is_before(heap[child + 1], heap[child]);
        if (!is_before(heap[child], moved))
            break;
        heap[i] = heap[child];
    }
    heap[i] = moved;
    return first;
}

/* ---- From one part to the next ---- */

static void clear_due(struct lgn_merge *merge, struct lgn_merge_session *session)
{
    merge->due -= session->due_end >= 0;
    session->due_end = -1;
}

static int rest(struct lgn_merge *merge, struct lgn_merge_session *session)
{
    session->is_busy = false;
    clear_due(merge, session);
    return 0;
}

/* The part has nothing more for now. */
static int pass(struct lgn_merge *merge, struct lgn_part *part)
{
    struct lgn_merge_session *session = part->session;
    struct lgn_crossings *crossings = merge->inputs.crossings;
    if (merge->inputs.follows && part->is_active)
        return part == session->next ? rest(merge, session) : enqueue(merge, session);
    int rc = crossings ? lgn_crossings_enter(crossings, part) : 0;
    if (part->from < part->to) {
        session->position = lgn_max(session->position, part->to);
        session->is_past_range = part->to < part->end;
    }
    part->position = lgn_max(part->position, part->end);
    if (merge->inputs.follows && !session->fragments)
        part->given = part->position;
    if (rc < 0 || (crossings && (rc = lgn_crossings_leave(crossings, part)) < 0))
        return rc;
    if (part == session->next && !(session->next = part->next))
        return rest(merge, session);
    /* What is missing before the next would have come from now on. */
    if (crossings && !merge->is_in_turn && (rc = lgn_crossings_enter(crossings, session->next)) < 0)
        return rc;
    if (part->to >= session->due_end)
        clear_due(merge, session);
    return enqueue(merge, session);
}

static int visit(struct lgn_merge *merge, struct lgn_merge_session *session)
{
    struct lgn_crossings *crossings = merge->inputs.crossings;
    struct lgn_part *part = session->next;
    if (!session->input && !lgn_part_has_unread(part))
        return pass(merge, part);
    int rc = 0;
    if (!session->input && crossings &&
        (rc = lgn_crossings_meet_any_outages(crossings, part->start_epoch_ms)) == 0)
        rc = lgn_crossings_enter(crossings, part);
    if (rc == 0 && !session->input)
        rc = lgn_input_open(&merge->inputs, part, &session->input);
    merge->filling = session->input;
    return rc;
}

/* Lets the tree have the messages up to where this round next needs to look at the input. Returns
 * false if there are none. */
static bool set_limit(struct lgn_merge *merge, struct lgn_input *input)
{
    const struct lgn_part *part = input->part;
    struct lgn_merge_session *session = part->session;
    input->limit = input->count;
    if (!merge->inputs.follows)
        return true;
    if (input->messages[input->at].position > session->due_end)
        clear_due(merge, session);
    const int64_t end = lgn_min(session->due_end >= 0 ? session->due_end : INT64_MAX,
                                part->is_active ? part->to : INT64_MAX);
    while (input->limit > input->at && input->messages[input->limit - 1].position > end)
        input->limit--;
    return input->limit > input->at;
}

/* Returns 1 once the input is in the tree or done with, 0 to wait, or a failure. */
static int fill(struct lgn_merge *merge)
{
    struct lgn_input *input = merge->filling;
    struct lgn_part *part = input->part;
    struct lgn_crossings *crossings = merge->inputs.crossings;
    int rc = lgn_input_fill(&merge->inputs, input);
    if (rc <= 0 && rc != -ENODATA)
        return rc;
    merge->filling = NULL;
    if (rc > 0 && set_limit(merge, input)) {
        rc = lgn_loser_tree_add(&merge->tree, input);
        if (rc == 0 && crossings)
            rc = lgn_crossings_deliver_from(crossings, part);
        return rc < 0 ? rc : 1;
    }
    lgn_loser_tree_remove(&merge->tree, input);
    if (rc > 0 || input->replay) {
        rc = rest(merge, part->session);
    } else {
        lgn_input_close(&merge->inputs, input);
        part->session->input = NULL;
        rc = pass(merge, part);
    }
    return rc < 0 ? rc : 1;
}

int lgn_merge_next(struct lgn_merge *merge, struct lgn_batch *batch)
{
    for (;;) {
        int rc = merge->filling ? fill(merge) : 1;
        if (rc <= 0)
            return rc;
        if (merge->inputs.follows ? merge->due == 0 : !lgn_merge_is_busy(merge))
            return -ENODATA;
        const struct lgn_merge_session *next = lgn_list_at(&merge->queue, 0);
        if (merge->tree.inputs.count > 0) {
            rc = lgn_loser_tree_take(
                &merge->tree, next && !merge->is_in_turn ? next->order_ns : INT64_MAX, batch);
            merge->filling = merge->tree.drained;
            if (rc != 0)
                return rc;
        }
        LGN_ASSERT(next);
        if ((rc = visit(merge, dequeue(merge))) < 0)
            return rc;
    }
}

void lgn_merge_wait(const struct lgn_merge *merge, int64_t timeout_ns)
{
    LGN_ASSERT(merge->filling);
    lgn_input_wait(merge->filling, timeout_ns);
}

/* ---- Rounds ---- */

static void make_due(struct lgn_merge *merge, struct lgn_merge_session *session)
{
    LGN_ASSERT(session->due_end < 0);
    session->due_end = lgn_max(session->last->to, session->input ? session->input->part->to : 0);
    merge->due++;
}

int lgn_merge_before_look(struct lgn_merge *merge)
{
    LGN_ASSERT(merge->due == 0 && !merge->filling);
    struct lgn_merge_session *session = NULL;
    LGN_LIST_EACH (session, &merge->queue)
        make_due(merge, session);
    struct lgn_input *input = NULL;
    LGN_LIST_EACH (input, &merge->tree.inputs)
        make_due(merge, input->part->session);
    return lgn_inputs_release_idle(&merge->inputs);
}

int lgn_merge_after_look(struct lgn_merge *merge)
{
    struct lgn_part *part = NULL;
    LGN_LIST_EACH (part, &merge->parts->changed) {
        struct lgn_merge_session *session = part->session;
        part->has_changed = false;
        if (!session->next || lgn_part_precedes(part, session->next))
            session->next = part;
    }
    int rc = 0;
    LGN_LIST_EACH (part, &merge->parts->changed)
        if (rc == 0 && !part->session->is_busy)
            rc = enqueue(merge, part->session);
    lgn_list_free(&merge->parts->changed);
    return rc;
}

/* ---- The whole ---- */

int lgn_merge_init(struct lgn_merge *merge, struct lgn_parts *parts,
                   struct lgn_crossings *crossings)
{
    *merge = (struct lgn_merge){.parts = parts,
                                .is_in_turn = parts->selection->options.flags & LGN_READER_IN_TURN};
    int rc = lgn_inputs_init(&merge->inputs, parts, crossings);
    struct lgn_merge_session *session = NULL;
    LGN_LIST_EACH (session, &parts->sessions) {
        session->next = session->first;
        session->is_past_range = false;
        if (rc == 0)
            rc = enqueue(merge, session);
    }
    return rc < 0 ? rc : lgn_merge_after_look(merge);
}

void lgn_merge_free(struct lgn_merge *merge)
{
    for (size_t i = 0; merge->parts && i < merge->parts->sessions.count; i++) {
        struct lgn_merge_session *session = merge->parts->sessions.items[i];
        lgn_input_close(&merge->inputs, session->input);
        session->input = NULL;
    }
    lgn_inputs_free(&merge->inputs);
    lgn_list_free(&merge->queue);
    lgn_loser_tree_free(&merge->tree);
    *merge = (struct lgn_merge){0};
}

int64_t lgn_merge_remaining(const struct lgn_merge *merge)
{
    int64_t remaining = 0;
    const struct lgn_part *part = NULL;
    LGN_LIST_EACH (part, &merge->parts->all) {
        const struct lgn_input *input = part->session->input;
        remaining += lgn_max(part->to - lgn_part_unread_from(part), 0);
        if (input && input->part == part && input->at < input->count) {
            const struct lgn_recorded_message *next = &input->messages[input->at];
            remaining += part->position - next->position + LGN_FRAME_HEADER + (int64_t)next->length;
        }
    }
    return remaining;
}
