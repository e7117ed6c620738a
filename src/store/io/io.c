#include "store/io/io.h"

#include <stdlib.h>

#include "base/error.h"
#include "store/format/block.h"
#include "store/reader.h"

enum { THREADS = 8 };

int lgn_store_io_open(struct lgn_store_io **opened, struct lgn_disk *disk,
                      enum lgn_store_io_mode mode)
{
    struct lgn_store_io *io = malloc(sizeof *io);
    uint8_t *memory = aligned_alloc(LGN_CACHE_LINE, LGN_BLOCK_STORED_MAX + LGN_READ_CAPACITY);
    int rc = io && memory ? 0 : lgn_fail_no_memory();
    if (rc >= 0) {
        *io = (struct lgn_store_io){.disk = disk,
                                    .mode = mode,
                                    .due_ns = INT64_MAX,
                                    .scratch = memory,
                                    .trial =
                                        (struct lgn_frame *)(void *)(memory + LGN_BLOCK_STORED_MAX),
                                    .round = 1};
        rc = io->disk->open_queue(io->disk, THREADS, &io->queue);
    }
    if (rc < 0) {
        free(memory);
        free(io);
        return rc;
    }
    *opened = io;
    return 0;
}

void lgn_store_io_close(struct lgn_store_io *io)
{
    if (!io)
        return;
    while (io->in_flight > 0)
        io->queue->wait(io->queue, LGN_SECOND);
    LGN_ASSERT(io->spare_count == io->buffer_count);
    io->queue->close(io->queue);
    for (int i = 0; i < io->spare_count; i++)
        free(io->spare_buffers[i]);
    free(io->scratch);
    free(io);
}

void lgn_store_io_submit(struct lgn_store_io *io, struct lgn_disk_op *op)
{
    io->in_flight++;
    io->queue->submit(io->queue, op);
}

void lgn_store_io_write(struct lgn_store_io *io, struct lgn_disk_op *op)
{
    if (io->mode == LGN_IO_SHARED) {
        lgn_store_io_submit(io, op);
        return;
    }
    op->result = io->disk->execute(io->disk, op);
    if (LGN_UNLIKELY(lgn_is_shortage(op->result))) {
        lgn_store_io_submit(io, op); /* A disk thread waits it out. */
        return;
    }
    io->in_flight++;
    op->done(op);
}

void lgn_store_io_schedule(struct lgn_store_io *io, struct lgn_store_task *task, int64_t due_ns)
{
    if (!task->is_listed) {
        task->is_listed = true;
        task->due_ns = INT64_MAX;
        task->next = io->tasks;
        io->tasks = task;
    }
    task->due_ns = lgn_min(task->due_ns, due_ns);
    io->due_ns = lgn_min(io->due_ns, due_ns);
}

static int64_t end_pause(struct lgn_store_task *task, int64_t now_ns)
{
    (void)now_ns;
    LGN_CONTAINER_OF(task, struct lgn_store_io, pause)->pauses++;
    return INT64_MAX;
}

int64_t lgn_store_io_pause(struct lgn_store_io *io)
{
    io->pause.run = end_pause;
    lgn_store_io_schedule(io, &io->pause, io->polled_ns + LGN_SECOND / LGN_PAUSES_PER_SECOND);
    return io->pauses + 1;
}

void lgn_store_io_wake_tasks(struct lgn_store_io *io)
{
    for (struct lgn_store_task *task = io->tasks; task; task = task->next)
        lgn_store_io_schedule(io, task, 0);
}

static int run_due_tasks(struct lgn_store_io *io, int64_t now_ns)
{
    int count = 0;
    struct lgn_store_task *task = io->tasks;
    io->tasks = NULL;
    io->due_ns = INT64_MAX;
    while (task) {
        struct lgn_store_task *next = task->next;
        const bool is_due = task->due_ns <= now_ns;
        const int64_t due_ns = is_due ? task->run(task, now_ns) : task->due_ns;
        task->is_listed = false;
        if (due_ns != INT64_MAX)
            lgn_store_io_schedule(io, task, due_ns);
        count += is_due;
        task = next;
    }
    return count;
}

static int advance_round(struct lgn_store_io *io)
{
    const bool is_over = !io->has_unserved;
    const int work = is_over && io->has_deferred;
    io->round += is_over;
    io->has_unserved = io->has_deferred = false;
    return work;
}

int lgn_store_io_poll(struct lgn_store_io *io, struct lgn_time now)
{
    LGN_ASSERT_THREAD(LGN_RECORDER_THREAD | LGN_REPLAYER_THREAD);
    LGN_ASSERT(io->in_flight >= 0);
    io->polled_ns = now.ns;
    int work = io->in_flight > 0 ? io->queue->complete(io->queue) : 0;
    if (io->due_ns <= now.ns)
        work += run_due_tasks(io, now.ns);
    return work + advance_round(io);
}

int lgn_store_io_arm(struct lgn_store_io *io)
{
    return io->queue->arm(io->queue);
}

int64_t lgn_store_io_due_ns(const struct lgn_store_io *io)
{
    return io->due_ns;
}

uint8_t *lgn_store_io_take_buffer(struct lgn_store_io *io, int64_t *round)
{
    if (*round == io->round && io->buffer_count == LGN_WRITE_BUFFERS) {
        io->has_deferred = true;
        return NULL;
    }
    if (io->spare_count == 0 && io->buffer_count < LGN_WRITE_BUFFERS) {
        void *buffer = aligned_alloc(LGN_CACHE_LINE, LGN_WRITE_CHUNK);
        if (buffer) {
            io->buffer_count++;
            io->spare_buffers[io->spare_count++] = buffer;
        }
    }
    if (io->spare_count == 0) {
        io->has_unserved = true;
        return NULL;
    }
    *round = io->round;
    return io->spare_buffers[--io->spare_count];
}

void lgn_store_io_return_buffer(struct lgn_store_io *io, uint8_t *buffer)
{
    LGN_ASSERT(io->spare_count < io->buffer_count);
    io->spare_buffers[io->spare_count++] = buffer;
}
