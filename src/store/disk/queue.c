/* Writes, syncs and allocations go to io_uring if there is one; all else runs on threads.
 *
 * Invariant: work that waits for a sync has threads of its own, so it never holds up a write or
 * the opening of a file.
 * Thread: the queue's owner, but for run_job() and wake().
 */
#include "store/disk/queue.h"

#include <liburing.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "store/disk/real.h"

enum { RING_ENTRIES = 128, KERNEL_WORKERS = 32 };
enum pool { QUICK, SYNCING, POOLS };

struct real_queue {
    struct lgn_disk_queue queue;
    struct lgn_disk *disk;
    int event, threads;
    struct lgn_worker *pools[POOLS]; /* Each starts when it is first needed. */
    struct lgn_mailbox finished;     /* What ran at once, for want of a thread. */

    bool has_ring;
    struct io_uring ring;
    int in_ring;
    struct lgn_letter *overflow, **overflow_end; /* Waiting for room in the ring. */
};

static struct real_queue *real_queue_of(struct lgn_disk_queue *queue)
{
    return LGN_CONTAINER_OF(queue, struct real_queue, queue);
}

static struct lgn_disk_op *op_of(struct lgn_letter *letter)
{
    return LGN_CONTAINER_OF(letter, struct lgn_disk_op, job.letter);
}

static void wake(void *context)
{
    const struct real_queue *real = context;
    eventfd_write(real->event, 1);
}

static void run_job(struct lgn_job *job)
{
    struct lgn_disk_op *op = op_of(&job->letter);
    struct lgn_disk *disk = real_queue_of(op->queue)->disk;
    op->result = op->verb == LGN_DISK_CALL ? op->run(op) : lgn_disk_execute(disk, op);
}

static void finish_job(struct lgn_job *job)
{
    struct lgn_disk_op *op = op_of(&job->letter);
    op->done(op);
}

static void submit_to_threads(struct real_queue *real, struct lgn_disk_op *op)
{
    const bool syncs = op->verb == LGN_DISK_SYNC || op->flags & LGN_DISK_SYNCED;
    struct lgn_worker **pool = &real->pools[syncs ? SYNCING : QUICK];
    op->job = (struct lgn_job){.run = run_job, .done = finish_job};
    if (!*pool &&
        lgn_worker_start(pool, syncs ? "lgn-sync" : "lgn-disk", real->threads, wake, real) < 0) {
        *pool = NULL;
        run_job(&op->job);
        lgn_mailbox_post(&real->finished, &op->job.letter);
        wake(real);
        return;
    }
    lgn_worker_submit(*pool, &op->job);
}

static void describe(struct io_uring_sqe *sqe, struct lgn_disk_op *op)
{
    if (op->verb == LGN_DISK_WRITE) {
        io_uring_prep_write(sqe, op->handle, op->bytes, (unsigned)op->length, (uint64_t)op->offset);
        sqe->rw_flags = op->flags & LGN_DISK_SYNCED ? RWF_DSYNC : 0;
    } else if (op->verb == LGN_DISK_SYNC) {
        io_uring_prep_fsync(sqe, op->handle,
                            op->flags & LGN_DISK_DIRECTORY ? 0 : IORING_FSYNC_DATASYNC);
    } else {
        io_uring_prep_fallocate(sqe, op->handle, 0, op->offset, op->length);
    }
    io_uring_sqe_set_data(sqe, op);
}

static void push_to_ring(struct real_queue *real, struct lgn_disk_op *op)
{
    describe(io_uring_get_sqe(&real->ring), op);
    real->in_ring++;
}

/* Syncs can take long, so they may fill only half of the ring. */
static void feed_ring(struct real_queue *real)
{
    while (real->overflow && real->in_ring < RING_ENTRIES / 2) {
        struct lgn_letter *letter = real->overflow;
        if (!(real->overflow = letter->next))
            real->overflow_end = &real->overflow;
        struct lgn_disk_op *op = op_of(letter);
        if (lgn_real_disk_can_skip_threads(real->disk, op))
            push_to_ring(real, op);
        else
            submit_to_threads(real, op);
    }
    if (io_uring_sq_ready(&real->ring) && io_uring_submit(&real->ring) < 0)
        wake(real); /* The entries stay queued; this brings the owner back to try again. */
}

static void submit(struct lgn_disk_queue *queue, struct lgn_disk_op *op)
{
    struct real_queue *real = real_queue_of(queue);
    op->queue = queue;
    const bool is_write = op->verb == LGN_DISK_WRITE;
    if (real->has_ring && is_write && real->in_ring < RING_ENTRIES &&
        lgn_real_disk_can_skip_threads(real->disk, op)) {
        push_to_ring(real, op);
    } else if (real->has_ring && (op->verb == LGN_DISK_SYNC || op->verb == LGN_DISK_ALLOCATE)) {
        op->job.letter.next = NULL;
        *real->overflow_end = &op->job.letter;
        real->overflow_end = &op->job.letter.next;
    } else {
        submit_to_threads(real, op);
        return;
    }
    feed_ring(real);
}

/* The kernel cancels what a thread submitted when that thread ends, and may write only a part.
 * A sync that lacked memory did run, and may have dropped pages. */
static bool needs_plain_call(const struct lgn_disk_op *op)
{
    return op->result == -ECANCELED || op->result == -EINTR || op->result == -EAGAIN ||
           op->result == -EOPNOTSUPP ||
           (op->verb != LGN_DISK_SYNC && lgn_is_shortage(op->result)) ||
           (op->verb == LGN_DISK_WRITE && op->result >= 0 && op->result < op->length);
}

static int reap_ring(struct real_queue *real)
{
    int count = 0;
    struct io_uring_cqe *cqe = NULL;
    while (real->in_ring > 0 && io_uring_peek_cqe(&real->ring, &cqe) == 0) {
        struct lgn_disk_op *op = io_uring_cqe_get_data(cqe);
        op->result = cqe->res;
        io_uring_cqe_seen(&real->ring, cqe);
        real->in_ring--;
        if (needs_plain_call(op)) {
            submit_to_threads(real, op);
        } else {
            op->result = lgn_real_disk_confirm(real->disk, op, op->result);
            op->done(op);
        }
        count++;
    }
    feed_ring(real);
    return count;
}

static int complete(struct lgn_disk_queue *queue)
{
    struct real_queue *real = real_queue_of(queue);
    int count = real->in_ring > 0 ? reap_ring(real) : 0;
    for (int pool = 0; pool < POOLS; pool++)
        if (real->pools[pool])
            count += lgn_worker_collect(real->pools[pool]);
    if (lgn_mailbox_is_empty(&real->finished))
        return count;
    for (struct lgn_letter *letter = lgn_mailbox_take(&real->finished); letter; count++) {
        struct lgn_disk_op *op = op_of(letter);
        letter = letter->next;
        op->done(op);
    }
    return count;
}

static int arm(struct lgn_disk_queue *queue)
{
    const struct real_queue *real = real_queue_of(queue);
    eventfd_t ignored = 0;
    eventfd_read(real->event, &ignored);
    return real->event;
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
    struct real_queue *real = real_queue_of(queue);
    for (int pool = 0; pool < POOLS; pool++)
        lgn_worker_stop(real->pools[pool]);
    if (real->has_ring)
        io_uring_queue_exit(&real->ring);
    close(real->event);
    free(real);
}

static bool open_ring(struct real_queue *real)
{
    if (io_uring_queue_init(RING_ENTRIES, &real->ring, 0) < 0)
        return false;
    /* Kernels with this feature (5.12 on) have every operation that is used here. */
    if (!(real->ring.features & IORING_FEAT_NATIVE_WORKERS) ||
        io_uring_register_eventfd(&real->ring, real->event) < 0) {
        io_uring_queue_exit(&real->ring);
        return false;
    }
    unsigned workers[2] = {KERNEL_WORKERS, 0};
    io_uring_register_iowq_max_workers(&real->ring, workers); /* The default merely syncs fewer. */
    return true;
}

int lgn_real_queue_open(struct lgn_disk_queue **queue, struct lgn_disk *disk, int threads,
                        bool use_io_uring)
{
    struct real_queue *real = calloc(1, sizeof *real);
    if (!real)
        return lgn_fail_no_memory();
    real->event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (real->event < 0) {
        const int rc = lgn_errno();
        free(real);
        return lgn_fail(rc, "cannot make an event descriptor: %s; raise ulimit -n", strerror(-rc));
    }
    real->queue = (struct lgn_disk_queue){submit, complete, arm, wait_and_complete, close_queue};
    real->disk = disk;
    real->threads = threads;
    real->overflow_end = &real->overflow;
    real->has_ring = use_io_uring && threads > 1 && open_ring(real);
    *queue = &real->queue;
    return 0;
}

bool lgn_real_queue_has_io_uring(const struct lgn_disk_queue *queue)
{
    return LGN_CONTAINER_OF(queue, const struct real_queue, queue)->has_ring;
}
