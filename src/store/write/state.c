#include "store/write/state.h"

#include <inttypes.h>

static void on_done(struct lgn_disk_op *op)
{
    struct lgn_writer_op *slot = LGN_CONTAINER_OF(op, struct lgn_writer_op, op);
    struct lgn_writer *writer = op->context;
    slot->is_busy = false;
    writer->in_flight--;
    writer->io->in_flight--;
    lgn_store_io_schedule(writer->io, &writer->task, 0);
    if (slot->done)
        slot->done(writer, op);
}

void lgn_writer_submit(struct lgn_writer *writer, struct lgn_writer_op *slot,
                       const struct lgn_disk_op *op,
                       void (*done)(struct lgn_writer *writer, const struct lgn_disk_op *op))
{
    LGN_ASSERT(!slot->is_busy && !writer->progress.finished);
    *slot = (struct lgn_writer_op){*op, done, true};
    slot->op.done = on_done;
    slot->op.context = writer;
    writer->in_flight++;
    if (op->verb == LGN_DISK_WRITE)
        lgn_store_io_write(writer->io, &slot->op);
    else
        lgn_store_io_submit(writer->io, &slot->op);
}

void lgn_writer_fail(struct lgn_writer *writer, int code)
{
    lgn_set_errmsg("recording %" PRId64 " failed at position %" PRId64 ": %s", writer->entry.id,
                   writer->written, lgn_errmsg());
    writer->progress.error = lgn_outcome_note(&writer->outcome, code);
}

void lgn_writer_publish(struct lgn_writer *writer, int64_t durable)
{
    struct lgn_writer_progress *progress = &writer->progress;
    if (writer->syncing.has_failed)
        return;
    const int64_t covered = writer->indexing.covered;
    LGN_ASSERT(covered >= progress->recorded && durable <= writer->written);
    writer->safe = lgn_max(writer->safe, durable);
    progress->written = covered;
    progress->durable = lgn_min(writer->safe, covered);
    progress->recorded = writer->config.sync == LGN_SYNC_ALWAYS ? progress->durable : covered;
    LGN_ASSERT(progress->durable <= progress->recorded && covered <= progress->accepted);
}
