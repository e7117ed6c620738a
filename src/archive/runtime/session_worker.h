/* What the recorder and the replayer share: the sessions that each works through, their way there
 * from the conductor and back, and the agent's access to the disk.
 *
 * Thread: the conductor sends and collects sessions; in between they belong to the other agent.
 */
#pragma once

#include "archive/runtime/context.h"
#include "base/mailbox.h"
#include "base/scheduler.h"
#include "shm/sleeper.h"
#include "store/io.h"

/* What a step yields, in place of its work, to give the session back to the conductor. */
enum { LGN_STEP_FINISHED = -1 };

/* Embed it in the session. */
struct lgn_worker_session {
    struct lgn_scheduled scheduled;
    struct lgn_mailbox_node node;
    /* For one of another kind than the agent's usual: the conductor calls it on collecting. */
    void (*finished)(struct lgn_worker_session *entry);
};

struct lgn_session_worker {
    enum lgn_archive_agent agent;
    struct lgn_archive_counters *counters;
    struct lgn_doorbell *doorbell;
    struct lgn_topic *topic;
    struct lgn_scheduler scheduler;
    struct lgn_store_io *io;
    int64_t pass_bytes;        /* Recorded or replayed. The steps add to it. */
    _Atomic int64_t passed_ns; /* The conductor watches it move. */
    struct lgn_mailbox arrivals, departures;
};

int lgn_session_worker_open(struct lgn_session_worker *worker, enum lgn_archive_agent agent,
                            struct lgn_archive_context *archive, struct lgn_disk *disk,
                            enum lgn_store_io_mode mode);

/* It has no sessions left. A zeroed one is fine. */
void lgn_session_worker_close(struct lgn_session_worker *worker);

/* For the conductor. Ring after changing something that a session's step reads. */
void lgn_session_worker_send(struct lgn_session_worker *worker, struct lgn_worker_session *entry);
void lgn_session_worker_ring(struct lgn_session_worker *worker);
int lgn_session_worker_collect(struct lgn_session_worker *worker,
                               void (*finished)(struct lgn_worker_session *entry));

/* For the agent. */
int lgn_session_worker_work(struct lgn_session_worker *worker, struct lgn_time now);
void lgn_session_worker_give_back(struct lgn_session_worker *worker,
                                  struct lgn_worker_session *entry);
void lgn_session_worker_watch(struct lgn_session_worker *worker, struct lgn_sleeper *sleeper);
void lgn_session_worker_wake_conductor(const struct lgn_session_worker *worker);

/* Each session's step ends by returning this. */
static inline int lgn_session_worker_end_step(struct lgn_session_worker *worker,
                                              struct lgn_worker_session *entry, int work,
                                              int64_t now_ns)
{
    if (work > 0)
        lgn_scheduler_promote(&worker->scheduler, &entry->scheduled, now_ns);
    else if (LGN_UNLIKELY(work == LGN_STEP_FINISHED))
        lgn_session_worker_give_back(worker, entry);
    return work != 0;
}
