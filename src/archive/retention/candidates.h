/* The few numbers that retention keeps of every recording, so that a round looks only at the oldest
 * and costs nothing while no rule wants any.
 *
 * Invariant: a candidate's first segment was written no earlier than its `written_ms`.
 * Thread: the conductor.
 */
#pragma once

#include "archive/retention/rules.h"

struct lgn_candidate {
    int64_t id, bytes, written_ms;
    uint32_t place; /* In its heap. */
    int16_t heap;
    int8_t rule, pool; /* As in its terms. The rule is -1 if it is exempt or gone. */
};

/* Indexes of candidates, the oldest on top. */
struct lgn_candidate_heap {
    uint32_t *indexes;
    size_t count, capacity;
};

/* Zero is empty. */
struct lgn_candidates {
    struct lgn_candidate *items; /* By rising id. */
    size_t count, capacity, gone;
    int64_t pool_bytes[LGN_RETENTION_POOLS];
    /* Two for each rule, since only age takes an empty recording; and those that are put off. */
    struct lgn_candidate_heap heaps[2 * LGN_RETENTION_POOLS + 1];
};

void lgn_candidates_free(struct lgn_candidates *candidates);

/* NULL if there is none. It is valid until the next is added or removed. */
struct lgn_candidate *lgn_candidates_find(const struct lgn_candidates *candidates, int64_t id);

/* Changes a candidate, or adds one with the highest id. `terms` is NULL if it is exempt. Those that
 * can fail do so for want of memory, and the candidate is then counted but never chosen. */
int lgn_candidates_put(struct lgn_candidates *candidates, int64_t id,
                       const struct lgn_retention_terms *terms, int64_t bytes, int64_t written_ms);
int lgn_candidates_update(struct lgn_candidates *candidates, struct lgn_candidate *candidate,
                          int64_t bytes, int64_t written_ms);
void lgn_candidates_remove(struct lgn_candidates *candidates, struct lgn_candidate *candidate);

/* What waits for a standby, behind an older candidate that does. */
struct lgn_waiting_rules {
    bool rules[LGN_RETENTION_POOLS]; /* All that is under it. */
    bool pools[LGN_RETENTION_POOLS]; /* What only its limit on bytes wants. */
};

/* The oldest that a rule may want, or NULL. `shortfall` is what --min-free lacks. */
struct lgn_candidate *lgn_candidates_oldest(const struct lgn_candidates *candidates,
                                            const struct lgn_retention_rules *rules, int64_t now_ms,
                                            int64_t shortfall,
                                            const struct lgn_waiting_rules *waiting);

/* Each keeps it from being chosen until it is next updated; the second, also until a recall. */
void lgn_candidates_take(struct lgn_candidates *candidates, struct lgn_candidate *candidate);
int lgn_candidates_put_off(struct lgn_candidates *candidates, struct lgn_candidate *candidate);
int lgn_candidates_recall(struct lgn_candidates *candidates);
