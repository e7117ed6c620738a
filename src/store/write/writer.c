/* A writer's life: starting, stepping and finishing. */
#include "store/write/writer.h"

#include <stdlib.h>

#include "store/write/indexing.h"
#include "store/write/journal.h"
#include "store/write/segments.h"
#include "store/write/syncing.h"

static void let_go(struct lgn_writer *writer)
{
    LGN_ASSERT(writer->in_flight == 0);
    lgn_writer_close_segments(writer);
    lgn_file_close(&writer->indexing.file);
    writer->progress.finished = true;
}

static int64_t step(struct lgn_store_task *task, int64_t now_ns)
{
    LGN_ASSERT_THREAD(LGN_RECORDER_THREAD);
    struct lgn_writer *writer = LGN_CONTAINER_OF(task, struct lgn_writer, task);
    lgn_writer_step_segments(writer);
    lgn_writer_step_indexing(writer);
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
        .progress = {.accepted = position,
                     .written = position,
                     .recorded = position,
                     .durable = position},
        .timestamper.is_untimed = last->flags & LGN_BLOCK_UNTIMED,
        .written = position,
        .safe = position,
        .config = *config,
        .run_id = run->run_id,
        .task.run = step,
        .segments.allocated = position,
        .indexing = {.time = last->time,
                     .run_id = run->block_run_id,
                     .covered = position,
                     .slot = run->run_slot},
        .syncing = {.synced = position,
                    .due_ns = INT64_MAX,
                    .checkpoint = {.position = position, .count = run->run_slot}}};
    memcpy(&writer->entry, entry, LGN_ENTRY_FIXED);
    return writer;
}

void lgn_writer_free(struct lgn_writer *writer)
{
    if (writer)
        free(writer->stop_request);
    free(writer);
}

void lgn_writer_forgo_journal(struct lgn_writer *writer)
{
    LGN_ASSERT(!writer->io);
    writer->share.journal = NULL;
}

void lgn_writer_start(struct lgn_writer *writer, struct lgn_store_io *io)
{
    LGN_ASSERT_THREAD(LGN_RECORDER_THREAD);
    LGN_ASSERT(!writer->io);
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
