/* The streams or sessions that one agent serves. Busy members get every pass and quiet ones take
 * turns, so that a thousand idle ones do not slow a busy one.
 *
 * Invariant: every pass between watching and finding work steps every member, so the thread may
 * sleep on one that finds none. Members that are resting are left out, and the sleep ends with
 * their rest.
 * Thread: the agent's.
 */
#pragma once

#include "base/agent.h"
#include "base/linked_list.h"

enum { LGN_SCHEDULER_PHASES = 50 };

/* Embed it in the member's own state, and set the two functions. */
struct lgn_scheduled {
    /* Returns its work. It may promote its own member, or remove and free it, but no other. */
    int (*step)(struct lgn_scheduled *member, struct lgn_time now);
    void (*watch)(struct lgn_scheduled *member, struct lgn_sleeper *sleeper);
    struct lgn_link link;
    int64_t promoted_ns;
    int phase;
    bool is_busy;
};

struct lgn_scheduler_policy {
    int64_t quiet_after_ns;   /* A member is busy for this long after it joins or is promoted. */
    int64_t quiet_turn_ns;    /* One quiet member is stepped each time this much has passed, */
    int64_t quiet_turns_min;  /* but at least this many in a pass, */
    bool steps_all_when_idle; /* and, with this, all of them whenever the busy ones had no work. */
    /* Once all the busy or all the quiet ones have been stepped, they rest for this long for each
     * beyond the first thousand. Most steps find nothing, and so many would take a core. */
    int64_t rest_ns;
};

struct lgn_scheduler {
    struct lgn_scheduler_policy policy;
    struct lgn_link busy, quiet;
    int64_t count, quiet_count, passed_ns;
    int64_t busy_rest_end_ns, quiet_rest_end_ns;
    bool watches_quiet;
    bool is_before_sleep; /* An agent that finds other work clears it. */
    int32_t phase_counts[LGN_SCHEDULER_PHASES];
};

/* It must not move afterwards, and needs no freeing. */
void lgn_scheduler_init(struct lgn_scheduler *scheduler, struct lgn_scheduler_policy policy);

void lgn_scheduler_add(struct lgn_scheduler *scheduler, struct lgn_scheduled *member,
                       int64_t now_ns);

/* These two ignore one that is not a member. A step's work promotes nobody by itself, since a
 * heartbeat is work but not traffic. */
void lgn_scheduler_remove(struct lgn_scheduler *scheduler, struct lgn_scheduled *member);
void lgn_scheduler_promote(struct lgn_scheduler *scheduler, struct lgn_scheduled *member,
                           int64_t now_ns);

/* For the step of a member that is too fast to wait: ends the busy ones' rest by then. */
static inline void lgn_scheduler_cut_rest(struct lgn_scheduler *scheduler, int64_t end_ns)
{
    if (end_ns < scheduler->busy_rest_end_ns)
        scheduler->busy_rest_end_ns = end_ns;
}

/* One pass. Returns the sum of the steps' work. */
int lgn_scheduler_run(struct lgn_scheduler *scheduler, struct lgn_time now);

/* Returns when the sleep must end, for the sake of members that are resting. */
int64_t lgn_scheduler_watch(struct lgn_scheduler *scheduler, struct lgn_sleeper *sleeper);

/* When a member's periodic timer is next due, at most `period_ns` from now. A few dozen members
 * share each instant: enough to share wake-ups, but too few to overflow a socket's buffer. */
int64_t lgn_scheduled_next_due(const struct lgn_scheduled *member, int64_t now_ns,
                               int64_t period_ns);
