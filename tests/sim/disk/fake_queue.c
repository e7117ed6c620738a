/* The fake disk's queue: an operation runs at some time after it is submitted, and is reported at
 * some time after that. */
#include <assert.h>
#include <stdlib.h>

#include "sim/disk/fake_disk.h"

struct fake_queue {
    struct lgn_disk_queue queue;
    struct fake_disk *fake;
    struct lgn_list waiting, finished;
};

static struct fake_queue *fake_queue_of(struct lgn_disk_queue *queue)
{
    return LGN_CONTAINER_OF(queue, struct fake_queue, queue);
}

static struct lgn_disk_op *take_any(struct fake_queue *queue, struct lgn_list *list)
{
    if (list->count == 0 || queue->fake->is_stalled ||
        lgn_random_below(&queue->fake->random, 3) == 0)
        return NULL;
    const size_t index = lgn_random_below(&queue->fake->random, list->count);
    struct lgn_disk_op *op = list->items[index];
    lgn_list_remove_at(list, index);
    return op;
}

static void run_some(struct fake_queue *queue)
{
    struct lgn_disk *disk = &queue->fake->disk;
    for (struct lgn_disk_op *op; (op = take_any(queue, &queue->waiting));) {
        op->result = op->verb == LGN_DISK_CALL ? op->run(op) : lgn_disk_execute(disk, op);
        lgn_list_push(&queue->finished, op);
    }
}

static void submit(struct lgn_disk_queue *queue, struct lgn_disk_op *op)
{
    lgn_list_push(&fake_queue_of(queue)->waiting, op);
    run_some(fake_queue_of(queue));
}

static int complete(struct lgn_disk_queue *base)
{
    struct fake_queue *queue = fake_queue_of(base);
    run_some(queue);
    int count = 0;
    for (struct lgn_disk_op *op; (op = take_any(queue, &queue->finished)); count++)
        op->done(op);
    return count;
}

static int arm(struct lgn_disk_queue *queue)
{
    return -1;
}

static int wait_and_complete(struct lgn_disk_queue *queue, int64_t timeout_ns)
{
    return complete(queue);
}

static void close_queue(struct lgn_disk_queue *base)
{
    struct fake_queue *queue = fake_queue_of(base);
    assert(queue->waiting.count == 0 && queue->finished.count == 0);
    lgn_list_free(&queue->waiting);
    lgn_list_free(&queue->finished);
    free(queue);
}

int fake_queue_open(struct lgn_disk *disk, int threads, struct lgn_disk_queue **opened)
{
    struct fake_queue *queue = calloc(1, sizeof *queue);
    queue->queue = (struct lgn_disk_queue){submit, complete, arm, wait_and_complete, close_queue};
    queue->fake = LGN_CONTAINER_OF(disk, struct fake_disk, disk);
    *opened = &queue->queue;
    return 0;
}
