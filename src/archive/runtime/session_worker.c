#include "archive/runtime/session_worker.h"

#include "base/assert.h"

/* A busy thread looks at one quiet session in each turn. A look takes a few percent of that. */
static const struct lgn_scheduler_policy POLICY = {
    .quiet_after_ns = LGN_MS,
    .quiet_turn_ns = 512,
    .quiet_turns_min = 1,
    .steps_all_when_idle = true,
};

void lgn_session_worker_init(struct lgn_session_worker *worker, struct lgn_doorbell *doorbell,
                             enum lgn_named_topic topic)
{
    worker->doorbell = doorbell;
    worker->topic = lgn_named_topic(doorbell, topic);
    lgn_scheduler_init(&worker->scheduler, POLICY);
}

void lgn_session_worker_send(struct lgn_session_worker *worker, struct lgn_worker_session *entry)
{
    LGN_ASSERT_THREAD(LGN_ARCHIVE_CONDUCTOR_THREAD);
    lgn_mailbox_post(&worker->arrivals, &entry->node);
    lgn_session_worker_ring(worker);
}

void lgn_session_worker_ring(struct lgn_session_worker *worker)
{
    lgn_doorbell_ring(worker->doorbell, worker->topic);
}

int lgn_session_worker_collect(struct lgn_session_worker *worker,
                               void (*finished)(struct lgn_worker_session *entry))
{
    LGN_ASSERT_THREAD(LGN_ARCHIVE_CONDUCTOR_THREAD);
    if (lgn_mailbox_is_empty(&worker->departures))
        return 0;
    int count = 0;
    for (struct lgn_mailbox_node *node = lgn_mailbox_take(&worker->departures); node; count++) {
        struct lgn_worker_session *entry = LGN_CONTAINER_OF(node, struct lgn_worker_session, node);
        node = node->next;
        finished(entry);
    }
    return count;
}

int lgn_session_worker_work(struct lgn_session_worker *worker, struct lgn_time now)
{
    LGN_ASSERT_THREAD(LGN_RECORDER_THREAD | LGN_REPLAYER_THREAD);
    const bool has_arrivals = !lgn_mailbox_is_empty(&worker->arrivals);
    for (struct lgn_mailbox_node *node = has_arrivals ? lgn_mailbox_take(&worker->arrivals) : NULL;
         node; node = node->next)
        lgn_scheduler_add(&worker->scheduler,
                          &LGN_CONTAINER_OF(node, struct lgn_worker_session, node)->scheduled,
                          now.ns);
    atomic_store_explicit(&worker->passed_ns, now.ns, memory_order_relaxed);
    return has_arrivals + lgn_scheduler_run(&worker->scheduler, now);
}

int lgn_session_worker_end_step(struct lgn_session_worker *worker, struct lgn_worker_session *entry,
                                int work, int64_t now_ns)
{
    if (work > 0) {
        lgn_scheduler_promote(&worker->scheduler, &entry->scheduled, now_ns);
    } else if (work == LGN_STEP_FINISHED) {
        lgn_scheduler_remove(&worker->scheduler, &entry->scheduled);
        lgn_mailbox_post(&worker->departures, &entry->node);
        lgn_session_worker_wake_conductor(worker);
    }
    return work != 0;
}

void lgn_session_worker_watch(struct lgn_session_worker *worker, struct lgn_sleeper *sleeper)
{
    lgn_sleeper_watch(sleeper, worker->topic);
    lgn_scheduler_watch(&worker->scheduler, sleeper);
}

void lgn_session_worker_wake_conductor(const struct lgn_session_worker *worker)
{
    lgn_doorbell_ring(worker->doorbell, lgn_named_topic(worker->doorbell, LGN_TOPIC_ARCHIVE));
}
