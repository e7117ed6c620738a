/* The sessions that the recorder or the replayer works through, and their way there and back.
 *
 * Busy sessions are stepped on every pass. Quiet ones take turns in a small share of a busy
 * thread's time, so a thousand of them do not slow one that is flowing.
 *
 * Invariant: a pass that reports no work has stepped every session, so the thread may sleep on it.
 * Thread: the conductor sends and collects sessions; in between they belong to the other agent.
 */
#pragma once

#include "base/clock.h"
#include "base/linked_list.h"
#include "base/mailbox.h"
#include "shm/sleeper.h"

/* What a step returns, in place of its work, to give the session back to the conductor. */
enum { LGN_ROSTER_FINISHED = -1 };

/* Embed it in the session. */
struct lgn_roster_entry {
    struct lgn_link link;
    int64_t worked_ns;
    struct lgn_mailbox_node node;
};

struct lgn_roster {
    int (*step)(struct lgn_roster *roster, struct lgn_roster_entry *entry, struct lgn_time now);
    void (*watch)(struct lgn_roster *roster, struct lgn_roster_entry *entry,
                  struct lgn_sleeper *sleeper);
    struct lgn_doorbell *doorbell;
    struct lgn_topic *topic;

    struct lgn_link busy, quiet;
    int64_t quiet_count;
    _Atomic int64_t passed_ns; /* The conductor watches it move. */
    struct lgn_mailbox arrivals, departures;
};

/* The caller has set `step` and `watch`. */
void lgn_roster_init(struct lgn_roster *roster, struct lgn_doorbell *doorbell,
                     enum lgn_named_topic topic);

/* For the conductor. Ring after changing something that a session's step reads. */
void lgn_roster_send(struct lgn_roster *roster, struct lgn_roster_entry *entry);
void lgn_roster_ring(struct lgn_roster *roster);
int lgn_roster_collect(struct lgn_roster *roster, void (*finished)(struct lgn_roster_entry *entry));

/* For the agent. */
int lgn_roster_work(struct lgn_roster *roster, struct lgn_time now);
void lgn_roster_watch(struct lgn_roster *roster, struct lgn_sleeper *sleeper);
