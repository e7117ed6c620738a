/* Invariant: work that waits for a sync has threads of its own, so it never holds up a write or
 * the opening of a file. So has work that waits for the object store.
 * Thread: the queue's owner, but for run_job() and wake().
 */
#include "store/disk/queue.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"

enum pool { QUICK, SYNCING, REMOTE, THREADLESS, POOLS };
enum { REMOTE_THREADS = 16 };

struct thread_queue {
    struct lgn_disk_queue queue;
    struct lgn_disk *disk;
    int event, threads;
    struct lgn_worker *pools[POOLS]; /* The first three start when they are first needed. */
};

static struct thread_queue *thread_queue_of(struct lgn_disk_queue *queue)
{
    return LGN_CONTAINER_OF(queue, struct thread_queue, queue);
}

static void wake(void *context)
{
    const struct thread_queue *self = context;
    eventfd_write(self->event, 1);
}

static void run_job(struct lgn_job *job)
{
    struct lgn_disk_op *op = LGN_CONTAINER_OF(job, struct lgn_disk_op, job);
    struct lgn_disk *disk = thread_queue_of(op->queue)->disk;
    op->result = op->verb == LGN_DISK_CALL ? op->run(op) : lgn_disk_execute(disk, op);
}

static void finish_job(struct lgn_job *job)
{
    struct lgn_disk_op *op = LGN_CONTAINER_OF(job, struct lgn_disk_op, job);
    op->done(op);
}

static void submit(struct lgn_disk_queue *queue, struct lgn_disk_op *op)
{
    struct thread_queue *self = thread_queue_of(queue);
    const bool syncs = op->verb == LGN_DISK_SYNC || op->flags & LGN_DISK_SYNCED;
    static const char *const names[] = {"lgn-disk", "lgn-sync", "lgn-remote"};
    const enum pool kind = op->flags & LGN_DISK_REMOTE ? REMOTE : syncs ? SYNCING : QUICK;
    const int threads = kind == REMOTE ? REMOTE_THREADS : self->threads;
    struct lgn_worker **pool = &self->pools[kind];
    op->queue = queue;
    op->job = (struct lgn_job){.run = run_job, .done = finish_job};
    if (!*pool && lgn_worker_start(pool, names[kind], threads, wake, self) < 0) {
        pool = &self->pools[THREADLESS]; /* The owner runs it, once woken. */
        wake(self);
    }
    lgn_worker_submit(*pool, &op->job);
}

static int complete(struct lgn_disk_queue *queue)
{
    struct thread_queue *self = thread_queue_of(queue);
    int count = 0;
    for (int pool = 0; pool < POOLS; pool++)
        if (self->pools[pool])
            count += lgn_worker_collect(self->pools[pool]);
    return count;
}

static int arm(struct lgn_disk_queue *queue)
{
    const struct thread_queue *self = thread_queue_of(queue);
    eventfd_t ignored = 0;
    eventfd_read(self->event, &ignored);
    return self->event;
}

static int wait_and_complete(struct lgn_disk_queue *queue, int64_t timeout_ns)
{
    struct pollfd event = {.fd = arm(queue), .events = POLLIN};
    const int count = complete(queue);
    if (count > 0)
        return count;
    const struct timespec timeout = {timeout_ns / LGN_SECOND, timeout_ns % LGN_SECOND};
    ppoll(&event, 1, &timeout, NULL);
    return complete(queue);
}

static void close_queue(struct lgn_disk_queue *queue)
{
    struct thread_queue *self = thread_queue_of(queue);
    for (int pool = 0; pool < POOLS; pool++)
        lgn_worker_stop(self->pools[pool]);
    close(self->event);
    free(self);
}

int lgn_disk_queue_open(struct lgn_disk *disk, int threads, struct lgn_disk_queue **queue)
{
    struct thread_queue *self = calloc(1, sizeof *self);
    if (!self)
        return lgn_fail_no_memory();
    self->event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (self->event < 0) {
        const int rc = lgn_errno();
        free(self);
        return lgn_fail(rc, "cannot make an event descriptor: %s; raise ulimit -n", strerror(-rc));
    }
    self->queue = (struct lgn_disk_queue){submit, complete, arm, wait_and_complete, close_queue};
    self->disk = disk;
    self->threads = threads;
    const int rc = lgn_worker_start(&self->pools[THREADLESS], "", 0, NULL, NULL);
    if (rc < 0)
        close_queue(&self->queue);
    else
        *queue = &self->queue;
    return rc;
}
