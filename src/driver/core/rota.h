/* The streams that an agent serves. Busy ones get every pass and quiet ones take turns, so that a
 * thousand idle streams do not slow a busy one.
 *
 * Invariant: the busy members come first. Every pass between watching and finding work visits all.
 * Thread: the agent's.
 */
#pragma once

#include "base/agent.h"
#include "base/list.h"

/* Embed it in the stream's own state. `step` must not add or remove members. */
struct lgn_turn {
    int (*step)(struct lgn_turn *turn);
    void (*watch)(struct lgn_turn *turn, struct lgn_sleeper *sleeper);
    size_t index;
    int64_t busy_ns;
};

struct lgn_rota {
    int64_t quiet_turn_ns; /* A quiet member is visited each time this much has passed. */
    struct lgn_list members;
    size_t busy_count, cursor;
    int64_t last_turn_ns;
    bool thorough; /* The agent clears it when a pass finds work. */
};

int lgn_rota_add(struct lgn_rota *rota, struct lgn_turn *turn, int64_t now_ns);

/* One that is not a member is fine. */
void lgn_rota_remove(struct lgn_rota *rota, struct lgn_turn *turn);

/* The member has traffic, and gets every pass for a while. */
void lgn_rota_promote(struct lgn_rota *rota, struct lgn_turn *turn, int64_t now_ns);

/* Returns the sum of the steps' work. */
int lgn_rota_run(struct lgn_rota *rota, int64_t now_ns);

void lgn_rota_watch(struct lgn_rota *rota, struct lgn_sleeper *sleeper);

/* When a member's periodic timer is next due, at most `period_ns` from now. A few dozen members
 * share each instant: enough to share wake-ups, but too few to overflow a socket's buffer. */
int64_t lgn_turn_next_beat(const struct lgn_turn *turn, int64_t now_ns, int64_t period_ns);
