/* Forces a recording's bytes and their blocks to disk, one round at a time, while the writer goes
 * on writing.
 *
 * Invariant: synced <= target <= covered. A failed sync is never simply repeated, since the kernel
 * reports a lost write only once. If it lacked memory, the next round writes the bytes again first.
 */
#include "store/write/syncing.h"

#include "store/write/indexing.h"
#include "store/write/journal.h"

/* Nobody waits for the sync of what the journal holds, and it slows the commits beside it. */
#define JOURNALED_DELAY_NS LGN_SECOND
#define SHORTAGE_DELAY_NS (100 * LGN_MS)
enum { SHORT_ROUNDS_MAX = 600 };

/* A segment that has been detached may be deleted at any time, synced or not. */
static bool is_failure(const struct lgn_writer *writer, int64_t result, int64_t base)
{
    const _Atomic int64_t *kept_from = writer->segments.kept_from;
    return result < 0 && (result != -ESTALE || !kept_from || base >= *kept_from);
}

/* Takes the message from lgn_errmsg(). */
static void note_failure(struct lgn_writer *writer, int code)
{
    struct lgn_writer_syncing *syncing = &writer->syncing;
    if (lgn_is_shortage(code) && syncing->is_syncing && syncing->short_rounds < SHORT_ROUNDS_MAX) {
        syncing->is_short = true;
        return;
    }
    /* It puts in doubt what was recorded, so an earlier failure to write must not hide it. */
    if (!syncing->has_failed)
        writer->outcome.error = 0;
    syncing->has_failed = true;
    lgn_writer_fail(writer, code);
}

/* ---- Ending a round ---- */

/* The checkpoint itself is not synced: an older one only makes recovery read more. */
static void on_checkpoint_written(struct lgn_writer *writer, const struct lgn_disk_op *op)
{
    struct lgn_writer_syncing *syncing = &writer->syncing;
    syncing->is_syncing = false;
    syncing->synced = syncing->target;
    syncing->synced_slot = syncing->checkpoint.count;
    lgn_journal_release(writer);
    lgn_writer_publish(writer, syncing->synced);
    if (op->result < 0)
        lgn_writer_fail(writer, lgn_disk_fail(writer->config.disk, op->result, "write", op->name));
}

static void end_round_if_done(struct lgn_writer *writer)
{
    struct lgn_writer_syncing *syncing = &writer->syncing;
    if (syncing->current.is_busy || syncing->earlier.is_busy || syncing->checkpointing.is_busy ||
        syncing->has_failed)
        return;
    if (syncing->is_short) {
        syncing->short_rounds++;
        syncing->is_syncing = false;
        syncing->due_ns = INT64_MAX;
        return;
    }
    syncing->short_rounds = 0;
    /* Recovery trusts what a checkpoint covers, so that must be just what this round has synced. */
    LGN_CHECK(syncing->is_syncing && syncing->checkpoint.position == syncing->target);
    LGN_CHECK(syncing->synced <= syncing->target && syncing->target <= writer->indexing.covered);
    struct lgn_disk_op op = lgn_file_op(&writer->indexing.file, LGN_DISK_WRITE);
    op.bytes = &syncing->checkpoint;
    op.offset = LGN_INDEX_CHECKPOINT_OFFSET;
    op.length = sizeof syncing->checkpoint;
    lgn_writer_submit(writer, &syncing->checkpointing, &op, on_checkpoint_written);
}

static void on_synced(struct lgn_writer *writer, const struct lgn_disk_op *op)
{
    if (op->purpose == LGN_FOR_SEGMENT
            ? is_failure(writer, op->result, writer->syncing.segment.base)
            : op->result < 0)
        note_failure(writer, lgn_disk_fail(writer->config.disk, op->result, "sync", op->name));
    end_round_if_done(writer);
}

static void on_earlier_synced(struct lgn_writer *writer, const struct lgn_disk_op *op)
{
    if (op->result < 0)
        note_failure(writer, lgn_outcome_raise(&writer->syncing.earlier_outcome));
    end_round_if_done(writer);
}

/* ---- On a disk thread ---- */

static int sync_segment(const struct lgn_writer *writer, const struct lgn_segment *segment,
                        enum lgn_sync_purpose purpose)
{
    const struct lgn_writer_syncing *syncing = &writer->syncing;
    const int64_t base = segment->base;
    int rc = 0;
    if (syncing->short_rounds > 0) {
        const int64_t from = lgn_max(syncing->synced - base, 0);
        const int64_t to = lgn_min(syncing->target - base, writer->entry.segment_length);
        rc = lgn_segment_rewrite(segment, from, to);
    }
    if (rc >= 0)
        rc = lgn_segment_sync(segment, purpose);
    return is_failure(writer, rc, base) ? rc : 0;
}

static int sync_the_rest_again(const struct lgn_writer *writer)
{
    const struct lgn_writer_syncing *syncing = &writer->syncing;
    const struct lgn_file *index = &writer->indexing.file;
    const int64_t from =
        LGN_INDEX_BLOCKS_OFFSET + syncing->synced_slot * (int64_t)sizeof(struct lgn_block);
    const int64_t to =
        LGN_INDEX_BLOCKS_OFFSET + syncing->checkpoint.count * (int64_t)sizeof(struct lgn_block);
    int rc = lgn_file_copy(index, from, to, index, from);
    if (rc >= 0)
        rc = lgn_file_sync(index, LGN_FOR_CHECKPOINT);
    return rc < 0 || !lgn_segment_is_open(&syncing->segment)
               ? rc
               : sync_segment(writer, &syncing->segment, LGN_FOR_SEGMENT);
}

static int64_t sync_earlier(struct lgn_disk_op *op)
{
    struct lgn_writer *writer = op->context;
    struct lgn_writer_syncing *syncing = &writer->syncing;
    int rc = syncing->short_rounds > 0 ? sync_the_rest_again(writer) : 0;
    for (int i = 0; rc >= 0 && i < syncing->full_count; i++) {
        const struct lgn_segment full =
            lgn_segment_of_sealed(&writer->segments.full[i], writer->config.disk, writer->entry.id);
        if (full.base + writer->entry.segment_length >
            syncing->synced) /* Or it may be compressed. */
            rc = sync_segment(writer, &full, LGN_FOR_FULL_SEGMENT);
    }
    if (rc >= 0)
        rc = lgn_disk_sync_directory(writer->config.disk, ".", LGN_FOR_SEGMENT_NAME);
    return lgn_outcome_note(&syncing->earlier_outcome, rc);
}

/* ---- Starting a round ---- */

static bool is_awaited(const struct lgn_writer *writer)
{
    const struct lgn_writer_segments *segments = &writer->segments;
    return writer->is_finishing || segments->full_count >= LGN_FULL_SEGMENTS_MAX / 2 ||
           (segments->full_count > 0 && segments->short_opens > 0) ||
           (writer->config.sync == LGN_SYNC_ALWAYS && lgn_journal_awaits_sync(writer));
}

static void start_round(struct lgn_writer *writer)
{
    struct lgn_writer_syncing *syncing = &writer->syncing;
    LGN_CHECK(!syncing->is_syncing && !syncing->has_failed);
    if (syncing->synced_slot == 0 && syncing->short_rounds == 0)
        syncing->synced_slot = syncing->checkpoint.count; /* The run's first. */
    syncing->is_syncing = true;
    syncing->is_short = false;
    syncing->due_ns = INT64_MAX;
    syncing->target = writer->indexing.covered;
    syncing->segment = writer->segments.current;
    syncing->full_count = writer->segments.full_count;
    syncing->earlier_outcome.error = 0;
    syncing->checkpoint = (struct lgn_index_checkpoint){
        .run_id = writer->run_id, .position = syncing->target, .count = writer->indexing.slot};
    lgn_record_stamp(&syncing->checkpoint, sizeof syncing->checkpoint);

    const bool is_repeat = syncing->short_rounds > 0;
    struct lgn_disk_op segment = lgn_segment_op(&syncing->segment, LGN_DISK_SYNC);
    struct lgn_disk_op index = lgn_file_op(&writer->indexing.file, LGN_DISK_SYNC);
    segment.purpose = LGN_FOR_SEGMENT;
    if (!is_awaited(writer)) {
        segment.offset = lgn_max(syncing->synced - syncing->segment.base, 0);
        segment.length = syncing->target - syncing->segment.base - segment.offset;
    }
    index.purpose = LGN_FOR_CHECKPOINT;
    if (!is_repeat && lgn_segment_is_open(&syncing->segment))
        lgn_writer_submit(writer, &syncing->current, &segment, on_synced);
    if (!is_repeat)
        lgn_writer_submit(writer, &syncing->checkpointing, &index, on_synced);
    if (!is_repeat && !syncing->has_new_name && syncing->full_count == 0)
        return;
    syncing->has_new_name = false;
    const struct lgn_disk_op earlier = {
        .verb = LGN_DISK_CALL, .flags = LGN_DISK_SYNCED, .run = sync_earlier};
    lgn_writer_submit(writer, &syncing->earlier, &earlier, on_earlier_synced);
}

static int64_t delay_of(const struct lgn_writer *writer)
{
    if (writer->syncing.short_rounds > 0)
        return SHORTAGE_DELAY_NS;
    return writer->config.sync == LGN_SYNC_ALWAYS ? JOURNALED_DELAY_NS
                                                  : writer->config.sync_interval_ns;
}

/* ---- Where no sync would show that the segment has gone ---- */

static void on_checked(struct lgn_writer *writer, const struct lgn_disk_op *op)
{
    if (op->result == -ESTALE && is_failure(writer, op->result, writer->syncing.segment.base))
        note_failure(writer,
                     lgn_disk_fail(writer->config.disk, op->result, "go on with", op->name));
}

static void check_segment(struct lgn_writer *writer)
{
    struct lgn_writer_syncing *syncing = &writer->syncing;
    syncing->due_ns = INT64_MAX;
    syncing->checked = writer->indexing.covered;
    syncing->segment = writer->segments.current;
    const struct lgn_disk_op op = lgn_segment_op(&syncing->segment, LGN_DISK_CHECK);
    lgn_writer_submit(writer, &syncing->current, &op, on_checked);
}

/* It is checked at the end, since it may have gone while its stream was quiet, and as often as it
 * would be synced. */
static int64_t step_checking(struct lgn_writer *writer, int64_t now_ns)
{
    struct lgn_writer_syncing *syncing = &writer->syncing;
    if (!lgn_segment_is_open(&writer->segments.current) || syncing->current.is_busy)
        return INT64_MAX;
    if (writer->is_finishing) {
        if (!syncing->has_checked_last && writer->in_flight == 0) {
            syncing->has_checked_last = true;
            check_segment(writer);
        }
        return INT64_MAX;
    }
    if (writer->config.sync != LGN_SYNC_NEVER || writer->indexing.covered == syncing->checked)
        return INT64_MAX;
    if (syncing->due_ns == INT64_MAX)
        syncing->due_ns = now_ns + writer->config.sync_interval_ns;
    if (now_ns >= syncing->due_ns)
        check_segment(writer);
    return syncing->due_ns;
}

int64_t lgn_writer_step_syncing(struct lgn_writer *writer, int64_t now_ns)
{
    struct lgn_writer_syncing *syncing = &writer->syncing;
    writer->indexing.is_ending = false;
    if (syncing->has_failed)
        return INT64_MAX;
    if (writer->config.sync == LGN_SYNC_NEVER || writer->indexing.covered == syncing->synced)
        return step_checking(writer, now_ns);
    if (syncing->is_syncing && writer->indexing.covered == syncing->target)
        return INT64_MAX;
    if (syncing->due_ns == INT64_MAX)
        syncing->due_ns = now_ns + delay_of(writer);
    if (syncing->is_syncing)
        return INT64_MAX;
    if (now_ns < syncing->due_ns && (syncing->short_rounds > 0 || !is_awaited(writer)))
        return syncing->due_ns;
    if (!lgn_writer_end_block(writer))
        return INT64_MAX;
    syncing->has_checked_last = writer->is_finishing;
    start_round(writer);
    return INT64_MAX;
}
