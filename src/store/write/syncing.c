/* Forces a recording's bytes to disk, one round at a time, while the writer goes on writing.
 *
 * Invariant: synced <= target <= written. After a failed sync nothing is synced again, since the
 * kernel reports a lost write only once.
 */
#include "store/format/segment.h"
#include "store/write/internal.h"

/* Recovery after a power cut reads what came since the last checkpoint. */
#define CHECKPOINT_DELAY_NS LGN_SECOND
/* Nobody waits for the sync of what the journal holds, and it slows the commits beside it. */
#define JOURNALED_DELAY_NS LGN_SECOND

static void fail(struct lgn_writer *writer, int code)
{
    writer->syncing.has_failed = true;
    lgn_writer_fail(writer, code);
}

static void end_round_if_done(struct lgn_writer *writer)
{
    struct lgn_writer_syncing *syncing = &writer->syncing;
    if (syncing->current.is_busy || syncing->earlier.is_busy || syncing->has_failed)
        return;
    syncing->is_syncing = false;
    syncing->synced = syncing->target;
    lgn_journal_release(writer);
    lgn_writer_publish(writer, syncing->synced);
}

static void on_current_synced(struct lgn_writer *writer, const struct lgn_disk_op *op)
{
    lgn_writer_release_handle(writer, op->handle);
    if (op->result < 0)
        fail(writer,
             lgn_disk_fail(writer->config.disk, op->result, "sync",
                           lgn_segment_name(writer->entry.id, writer->syncing.to_base).text));
    end_round_if_done(writer);
}

/* Full segments are opened again by name, so that a slow disk cannot use up descriptors. */
static int64_t sync_earlier(struct lgn_disk_op *op)
{
    struct lgn_writer *writer = op->context;
    struct lgn_writer_syncing *syncing = &writer->syncing;
    int rc = 0;
    for (int64_t base = syncing->from_base; rc >= 0 && base < syncing->to_base;
         base += writer->entry.segment_length) {
        struct lgn_file file;
        rc = lgn_file_open(&file, writer->config.disk,
                           lgn_segment_name(writer->entry.id, base).text, 0);
        if (rc >= 0)
            rc = lgn_file_sync(&file, LGN_FOR_FULL_SEGMENT);
        else if (rc == -ENOENT)
            rc = 0; /* It has been purged since. */
        lgn_file_close(&file);
    }
    if (rc >= 0)
        rc = lgn_disk_sync_directory(writer->config.disk, ".", LGN_FOR_SEGMENT_NAME);
    return lgn_outcome_note(&syncing->earlier_outcome, rc);
}

static void on_earlier_synced(struct lgn_writer *writer, const struct lgn_disk_op *op)
{
    if (op->result < 0)
        fail(writer, lgn_outcome_raise(&writer->syncing.earlier_outcome));
    end_round_if_done(writer);
}

static void start_round(struct lgn_writer *writer)
{
    struct lgn_writer_syncing *syncing = &writer->syncing;
    syncing->is_syncing = true;
    syncing->due_ns = INT64_MAX;
    syncing->target = writer->written;
    syncing->from_base = lgn_segment_base(&writer->entry, syncing->synced);
    syncing->to_base = writer->segments.base;
    const struct lgn_disk_op current = {.verb = LGN_DISK_SYNC,
                                        .handle = writer->segments.current.handle,
                                        .purpose = LGN_FOR_SEGMENT};
    lgn_writer_submit(writer, &syncing->current, &current, on_current_synced);
    if (!syncing->has_new_name)
        return;
    syncing->has_new_name = false;
    const struct lgn_disk_op earlier = {
        .verb = LGN_DISK_CALL, .flags = LGN_DISK_SYNCED, .run = sync_earlier};
    lgn_writer_submit(writer, &syncing->earlier, &earlier, on_earlier_synced);
}

static int64_t step_round(struct lgn_writer *writer, int64_t now_ns)
{
    struct lgn_writer_syncing *syncing = &writer->syncing;
    if (writer->written == syncing->synced ||
        (syncing->is_syncing && writer->written == syncing->target))
        return INT64_MAX;
    const bool is_always = writer->config.sync == LGN_SYNC_ALWAYS;
    if (syncing->due_ns == INT64_MAX)
        syncing->due_ns =
            now_ns + (is_always ? JOURNALED_DELAY_NS : writer->config.sync_interval_ns);
    if (syncing->is_syncing)
        return INT64_MAX;
    const bool is_awaited = writer->is_finishing || (is_always && lgn_journal_awaits_sync(writer));
    if (!is_awaited && now_ns < syncing->due_ns)
        return syncing->due_ns;
    start_round(writer);
    return INT64_MAX;
}

static void on_checkpoint_step(struct lgn_writer *writer, const struct lgn_disk_op *op)
{
    const bool was_sync = op->verb == LGN_DISK_SYNC;
    writer->syncing.is_index_synced = was_sync && op->result >= 0;
    if (op->result < 0)
        lgn_writer_fail(writer,
                        lgn_disk_fail(writer->config.disk, op->result, was_sync ? "sync" : "write",
                                      writer->sealing.file.name.text));
}

/* The checkpoint itself is not synced: an older one only makes recovery read more. */
static int64_t step_checkpoint(struct lgn_writer *writer, int64_t now_ns)
{
    struct lgn_writer_syncing *syncing = &writer->syncing;
    struct lgn_index_checkpoint *checkpoint = &syncing->checkpoint;
    if (syncing->checkpointing.is_busy || writer->is_finishing || writer->progress.error)
        return INT64_MAX;
    struct lgn_disk_op op = {.handle = writer->sealing.file.handle};
    if (syncing->is_index_synced) {
        op.verb = LGN_DISK_WRITE;
        op.bytes = checkpoint;
        op.offset = LGN_INDEX_CHECKPOINT_OFFSET;
        op.length = sizeof *checkpoint;
        lgn_writer_submit(writer, &syncing->checkpointing, &op, on_checkpoint_step);
        return now_ns;
    }
    if (checkpoint->position == syncing->synced)
        return INT64_MAX;
    if (syncing->checkpoint_due_ns == INT64_MAX)
        syncing->checkpoint_due_ns = now_ns + CHECKPOINT_DELAY_NS;
    if (now_ns < syncing->checkpoint_due_ns)
        return syncing->checkpoint_due_ns;

    syncing->checkpoint_due_ns = INT64_MAX;
    *checkpoint = (struct lgn_index_checkpoint){
        .run_id = writer->run_id, .position = syncing->synced, .count = writer->sealing.slot};
    lgn_record_stamp(checkpoint, sizeof *checkpoint);
    op.verb = LGN_DISK_SYNC;
    op.purpose = LGN_FOR_CHECKPOINT;
    lgn_writer_submit(writer, &syncing->checkpointing, &op, on_checkpoint_step);
    return INT64_MAX;
}

int64_t lgn_writer_step_syncing(struct lgn_writer *writer, int64_t now_ns)
{
    if (writer->config.sync == LGN_SYNC_NEVER || writer->syncing.has_failed)
        return INT64_MAX;
    const int64_t round_due_ns = step_round(writer, now_ns);
    return lgn_min(round_due_ns, step_checkpoint(writer, now_ns));
}
