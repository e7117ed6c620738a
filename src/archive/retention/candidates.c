#include "archive/retention/candidates.h"

#include <stdlib.h>

#include "base/assert.h"
#include "base/error.h"

enum { GONE = -2, NO_HEAP = -1, PUT_OFF = 2 * LGN_RETENTION_POOLS };

/* ---- Heaps ---- */

static bool is_older(const struct lgn_candidate *a, const struct lgn_candidate *b)
{
    return a->written_ms != b->written_ms ? a->written_ms < b->written_ms : a->id < b->id;
}

static void set_place(struct lgn_candidate *items, struct lgn_candidate_heap *heap, size_t place,
                      uint32_t index)
{
    heap->indexes[place] = index;
    items[index].place = (uint32_t)place;
}

/* Puts `index` where it belongs, starting from an empty `place`. */
static void sift(struct lgn_candidate *items, struct lgn_candidate_heap *heap, size_t place,
                 uint32_t index)
{
    const uint32_t *indexes = heap->indexes;
    for (; place > 0 && is_older(&items[index], &items[indexes[(place - 1) / 2]]);
         place = (place - 1) / 2)
        set_place(items, heap, place, indexes[(place - 1) / 2]);
    for (size_t child = 0; (child = 2 * place + 1) < heap->count; place = child) {
        child +=
            child + 1 < heap->count && is_older(&items[indexes[child + 1]], &items[indexes[child]]);
        if (!is_older(&items[indexes[child]], &items[index]))
            break;
        set_place(items, heap, place, indexes[child]);
    }
    set_place(items, heap, place, index);
}

void lgn_candidates_take(struct lgn_candidates *candidates, struct lgn_candidate *candidate)
{
    if (candidate->heap < 0)
        return;
    struct lgn_candidate_heap *heap = &candidates->heaps[candidate->heap];
    LGN_ASSERT(&candidates->items[heap->indexes[candidate->place]] == candidate);
    candidate->heap = NO_HEAP;
    if (candidate->place < --heap->count)
        sift(candidates->items, heap, candidate->place, heap->indexes[heap->count]);
}

static int enter(struct lgn_candidates *candidates, struct lgn_candidate *candidate, int number)
{
    struct lgn_candidate_heap *heap = &candidates->heaps[number];
    if (heap->count == heap->capacity) {
        const size_t capacity = 2 * heap->capacity + 16;
        uint32_t *indexes = realloc(heap->indexes, capacity * sizeof *indexes);
        if (!indexes)
            return lgn_fail_no_memory();
        heap->indexes = indexes;
        heap->capacity = capacity;
    }
    candidate->heap = (int16_t)number;
    sift(candidates->items, heap, heap->count++, (uint32_t)(candidate - candidates->items));
    return 0;
}

static struct lgn_candidate *top_of(const struct lgn_candidates *candidates, int number)
{
    const struct lgn_candidate_heap *heap = &candidates->heaps[number];
    return heap->count > 0 ? &candidates->items[heap->indexes[0]] : NULL;
}

/* ---- Candidates ---- */

struct lgn_candidate *lgn_candidates_find(const struct lgn_candidates *candidates, int64_t id)
{
    size_t low = 0, high = candidates->count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (candidates->items[middle].id < id)
            low = middle + 1;
        else
            high = middle;
    }
    struct lgn_candidate *found = low < candidates->count ? &candidates->items[low] : NULL;
    return found && found->id == id && found->heap != GONE ? found : NULL;
}

int lgn_candidates_update(struct lgn_candidates *candidates, struct lgn_candidate *candidate,
                          int64_t bytes, int64_t written_ms)
{
    if (candidate->rule < 0)
        return 0;
    lgn_candidates_take(candidates, candidate);
    candidates->pool_bytes[candidate->pool] += bytes - candidate->bytes;
    candidate->bytes = bytes;
    candidate->written_ms = written_ms;
    return enter(candidates, candidate, 2 * candidate->rule + (bytes == 0));
}

static void exempt(struct lgn_candidates *candidates, struct lgn_candidate *candidate)
{
    lgn_candidates_take(candidates, candidate);
    candidates->pool_bytes[candidate->pool] -= candidate->bytes;
    *candidate = (struct lgn_candidate){.id = candidate->id, .heap = NO_HEAP, .rule = -1};
}

static struct lgn_candidate *append(struct lgn_candidates *candidates, int64_t id)
{
    LGN_ASSERT(candidates->count == 0 || candidates->items[candidates->count - 1].id < id);
    if (candidates->count == candidates->capacity) {
        const size_t capacity = candidates->capacity + candidates->capacity / 2 + 16;
        struct lgn_candidate *items = realloc(candidates->items, capacity * sizeof *items);
        if (!items)
            return NULL;
        candidates->items = items;
        candidates->capacity = capacity;
    }
    candidates->items[candidates->count] = (struct lgn_candidate){.id = id, .heap = NO_HEAP};
    return &candidates->items[candidates->count++];
}

int lgn_candidates_put(struct lgn_candidates *candidates, int64_t id,
                       const struct lgn_retention_terms *terms, int64_t bytes, int64_t written_ms)
{
    struct lgn_candidate *candidate = lgn_candidates_find(candidates, id);
    if (!candidate && !(candidate = append(candidates, id)))
        return lgn_fail_no_memory();
    exempt(candidates, candidate);
    if (!terms)
        return 0;
    candidate->rule = (int8_t)terms->rule;
    candidate->pool = (int8_t)terms->pool;
    return lgn_candidates_update(candidates, candidate, bytes, written_ms);
}

static void compact(struct lgn_candidates *candidates)
{
    size_t kept = 0;
    for (size_t i = 0; i < candidates->count; i++) {
        const struct lgn_candidate candidate = candidates->items[i];
        if (candidate.heap >= 0)
            candidates->heaps[candidate.heap].indexes[candidate.place] = (uint32_t)kept;
        if (candidate.heap != GONE)
            candidates->items[kept++] = candidate;
    }
    candidates->count = kept;
    candidates->gone = 0;
}

void lgn_candidates_remove(struct lgn_candidates *candidates, struct lgn_candidate *candidate)
{
    exempt(candidates, candidate);
    candidate->heap = GONE;
    if (++candidates->gone > candidates->count / 4)
        compact(candidates);
}

struct lgn_candidate *lgn_candidates_oldest(const struct lgn_candidates *candidates,
                                            const struct lgn_retention_rules *rules, int64_t now_ms,
                                            int64_t shortfall,
                                            const struct lgn_waiting_rules *waiting)
{
    struct lgn_candidate *oldest = NULL;
    for (int number = 0; number < 2 * (rules->stream_count + 1); number++) {
        struct lgn_candidate *top = top_of(candidates, number);
        if (!top || waiting->rules[top->rule] || (oldest && is_older(oldest, top)))
            continue;
        const struct lgn_retention_terms terms = lgn_retention_terms_by(rules, top->rule);
        if (lgn_retention_reason(
                &terms.limits, top->written_ms, now_ms, top->bytes > 0,
                waiting->pools[terms.pool] ? 0 : candidates->pool_bytes[terms.pool], shortfall))
            oldest = top;
    }
    return oldest;
}

int lgn_candidates_put_off(struct lgn_candidates *candidates, struct lgn_candidate *candidate)
{
    lgn_candidates_take(candidates, candidate);
    return candidate->rule < 0 ? 0 : enter(candidates, candidate, PUT_OFF);
}

int lgn_candidates_recall(struct lgn_candidates *candidates)
{
    int rc = 0;
    for (struct lgn_candidate *top = NULL; rc == 0 && (top = top_of(candidates, PUT_OFF));)
        rc = lgn_candidates_update(candidates, top, top->bytes, top->written_ms);
    return rc;
}

void lgn_candidates_free(struct lgn_candidates *candidates)
{
    for (size_t i = 0; i < LGN_COUNT_OF(candidates->heaps); i++)
        free(candidates->heaps[i].indexes);
    free(candidates->items);
    *candidates = (struct lgn_candidates){0};
}
