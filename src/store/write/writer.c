/* A writer's life: starting, stepping, failing and finishing. */
#include <inttypes.h>
#include <stdlib.h>

#include "store/write/internal.h"

static void let_go(struct lgn_writer *writer)
{
    lgn_writer_close_segments(writer);
    lgn_file_close(&writer->sealing.file);
    writer->progress.finished = true;
}

static int64_t step(struct lgn_store_task *task, int64_t now_ns)
{
    struct lgn_writer *writer = LGN_CONTAINER_OF(task, struct lgn_writer, task);
    lgn_writer_step_segments(writer);
    lgn_writer_step_sealing(writer);
    const int64_t due_ns = lgn_writer_step_syncing(writer, now_ns);
    if (!writer->is_finishing || writer->in_flight > 0 || due_ns != INT64_MAX)
        return due_ns;
    let_go(writer);
    return INT64_MAX;
}

struct lgn_writer *lgn_writer_new(const struct lgn_store_config *config,
                                  const struct lgn_catalog_entry *entry,
                                  const struct lgn_index_state *run, const struct lgn_block *last)
{
    struct lgn_writer *writer = malloc(sizeof *writer);
    if (!writer)
        return NULL;
    const int64_t position = run->run_position;
    *writer = (struct lgn_writer){
        .progress = {.accepted = position, .recorded = position, .durable = position},
        .timestamper.earlier_run_ns = last->time.time_ns,
        .written = position,
        .safe = position,
        .config = *config,
        .run_id = run->run_id,
        .task.run = step,
        .segments.allocated = position,
        .sealing = {.time = last->time,
                    .run_id = run->block_run_id,
                    .covered = position,
                    .slot = run->run_slot},
        .syncing = {.synced = position,
                    .due_ns = INT64_MAX,
                    .checkpoint = {.position = position, .count = run->run_slot}}};
    if (last->flags & LGN_BLOCK_UNTIMED)
        writer->sealing.time.time_ns += LGN_MS;
    memcpy(&writer->entry, entry, LGN_ENTRY_FIXED);
    return writer;
}

void lgn_writer_free(struct lgn_writer *writer)
{
    if (writer)
        free(writer->stop_request);
    free(writer);
}

static void on_done(struct lgn_disk_op *op)
{
    struct lgn_writer_op *slot = LGN_CONTAINER_OF(op, struct lgn_writer_op, op);
    struct lgn_writer *writer = slot->writer;
    slot->is_busy = false;
    writer->in_flight--;
    writer->io->in_flight--;
    lgn_store_io_schedule(writer->io, &writer->task, 0);
    slot->done(writer, op);
}

void lgn_writer_submit(struct lgn_writer *writer, struct lgn_writer_op *slot,
                       const struct lgn_disk_op *op,
                       void (*done)(struct lgn_writer *writer, const struct lgn_disk_op *op))
{
    *slot = (struct lgn_writer_op){*op, writer, done, true};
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
    const int64_t covered = writer->sealing.covered;
    writer->safe = lgn_max(writer->safe, durable);
    progress->durable = lgn_min(writer->safe, covered);
    progress->recorded = writer->config.sync == LGN_SYNC_ALWAYS ? progress->durable : covered;
}

void lgn_writer_start(struct lgn_writer *writer, struct lgn_store_io *io)
{
    writer->io = io;
    writer->share.journal = lgn_journal_join(writer->share.journal, io);
    lgn_writer_step_segments(writer);
}

void lgn_writer_finish(struct lgn_writer *writer)
{
    if (writer->is_finishing)
        return;
    writer->is_finishing = true;
    if (writer->io)
        lgn_store_io_schedule(writer->io, &writer->task, 0);
    else
        let_go(writer);
}

const struct lgn_writer_progress *lgn_writer_progress(const struct lgn_writer *writer)
{
    return &writer->progress;
}

struct lgn_timestamper *lgn_writer_timestamper(struct lgn_writer *writer)
{
    return &writer->timestamper;
}

const char *lgn_writer_error(const struct lgn_writer *writer)
{
    return writer->outcome.message;
}
