#include "archive/runtime/session_worker.h"

/* A busy thread looks at one quiet session in each turn. A look takes a few percent of that. */
static const struct lgn_scheduler_policy POLICY = {
    .quiet_after_ns = LGN_MS,
    .quiet_turn_ns = 512,
    .quiet_turns_min = 1,
    .steps_all_when_idle = true,
};

int lgn_session_worker_open(struct lgn_session_worker *worker, enum lgn_archive_agent agent,
                            struct lgn_archive_context *archive, struct lgn_disk *disk,
                            enum lgn_store_io_mode mode)
{
    worker->agent = agent;
    worker->counters = &archive->counters;
    worker->doorbell = archive->doorbell;
    worker->topic = lgn_named_topic(
        archive->doorbell, agent == LGN_ARCHIVE_RECORDER ? LGN_TOPIC_RECORDER : LGN_TOPIC_REPLAYER);
    lgn_scheduler_init(&worker->scheduler, POLICY);
    return lgn_store_io_open(&worker->io, disk, mode);
}

void lgn_session_worker_close(struct lgn_session_worker *worker)
{
    LGN_ASSERT(worker->scheduler.count == 0 && lgn_mailbox_is_empty(&worker->arrivals));
    lgn_store_io_close(worker->io);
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

static struct lgn_worker_session *session_at(struct lgn_mailbox_node *node)
{
    return LGN_CONTAINER_OF(node, struct lgn_worker_session, node);
}

int lgn_session_worker_collect(struct lgn_session_worker *worker,
                               void (*finished)(struct lgn_worker_session *entry))
{
    LGN_ASSERT_THREAD(LGN_ARCHIVE_CONDUCTOR_THREAD);
    if (lgn_mailbox_is_empty(&worker->departures))
        return 0;
    int count = 0;
    for (struct lgn_mailbox_node *node = lgn_mailbox_take(&worker->departures); node; count++) {
        struct lgn_worker_session *entry = session_at(node);
        node = node->next;
        (entry->finished ? entry->finished : finished)(entry);
    }
    return count;
}

int lgn_session_worker_work(struct lgn_session_worker *worker, struct lgn_time now)
{
    LGN_ASSERT_THREAD(LGN_ARCHIVE_CONDUCTOR_THREAD << worker->agent);
    int work = !lgn_mailbox_is_empty(&worker->arrivals);
    struct lgn_mailbox_node *node = work ? lgn_mailbox_take(&worker->arrivals) : NULL;
    for (; node; node = node->next)
        lgn_scheduler_add(&worker->scheduler, &session_at(node)->scheduled, now.ns);
    atomic_store_explicit(&worker->passed_ns, now.ns, memory_order_relaxed);
    worker->pass_bytes = 0;
    work += lgn_scheduler_run(&worker->scheduler, now);
    work += lgn_store_io_poll(worker->io, now);
    if (work > 0)
        lgn_archive_counters_end_pass(worker->counters, worker->agent, now.ns, worker->pass_bytes);
    return work;
}

void lgn_session_worker_give_back(struct lgn_session_worker *worker,
                                  struct lgn_worker_session *entry)
{
    lgn_scheduler_remove(&worker->scheduler, &entry->scheduled);
    lgn_mailbox_post(&worker->departures, &entry->node);
    lgn_session_worker_wake_conductor(worker);
}

void lgn_session_worker_watch(struct lgn_session_worker *worker, struct lgn_sleeper *sleeper)
{
    lgn_sleeper_watch(sleeper, worker->topic);
    lgn_scheduler_watch(&worker->scheduler, sleeper);
    lgn_sleeper_watch_descriptor(sleeper, lgn_store_io_arm(worker->io));
    lgn_sleeper_wake_by(sleeper, lgn_store_io_due_ns(worker->io));
}

void lgn_session_worker_wake_conductor(const struct lgn_session_worker *worker)
{
    lgn_doorbell_ring(worker->doorbell, lgn_named_topic(worker->doorbell, LGN_TOPIC_ARCHIVE));
}
