/* What the recorder and the replayer share: the sessions that each works through, and their way
 * there from the conductor and back.
 *
 * Thread: the conductor sends and collects sessions; in between they belong to the other agent.
 */
#pragma once

#include "base/mailbox.h"
#include "base/scheduler.h"
#include "shm/sleeper.h"

/* What a step yields, in place of its work, to give the session back to the conductor. */
enum { LGN_STEP_FINISHED = -1 };

/* Embed it in the session. */
struct lgn_worker_session {
    struct lgn_scheduled scheduled;
    struct lgn_mailbox_node node;
};

struct lgn_session_worker {
    struct lgn_doorbell *doorbell;
    struct lgn_topic *topic;
    struct lgn_scheduler scheduler;
    _Atomic int64_t passed_ns; /* The conductor watches it move. */
    struct lgn_mailbox arrivals, departures;
};

void lgn_session_worker_init(struct lgn_session_worker *worker, struct lgn_doorbell *doorbell,
                             enum lgn_named_topic topic);

/* For the conductor. Ring after changing something that a session's step reads. */
void lgn_session_worker_send(struct lgn_session_worker *worker, struct lgn_worker_session *entry);
void lgn_session_worker_ring(struct lgn_session_worker *worker);
int lgn_session_worker_collect(struct lgn_session_worker *worker,
                               void (*finished)(struct lgn_worker_session *entry));

/* For the agent. Each session's step ends by returning lgn_session_worker_end_step(). */
int lgn_session_worker_work(struct lgn_session_worker *worker, struct lgn_time now);
int lgn_session_worker_end_step(struct lgn_session_worker *worker, struct lgn_worker_session *entry,
                                int work, int64_t now_ns);
void lgn_session_worker_watch(struct lgn_session_worker *worker, struct lgn_sleeper *sleeper);
void lgn_session_worker_wake_conductor(const struct lgn_session_worker *worker);
