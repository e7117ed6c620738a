/* Writes blocks to the index after every write of frames. The open block is written too, and again
 * into the same slot as it grows, so the index is no larger for it.
 *
 * Invariant: a block is written only after its frames are, and they are recorded only after that.
 * So the index covers every recorded header, and proves that what it covers was once there.
 */
#include "store/write/indexing.h"

/* A chunk can end the block before it, fill its own, end with padding, and end its last. */
enum { BLOCKS_PER_CHUNK = LGN_WRITE_CHUNK / LGN_BLOCK_TARGET + 4 };

bool lgn_writer_can_seal(const struct lgn_writer *writer)
{
    const struct lgn_writer_indexing *indexing = &writer->indexing;
    return !indexing->is_ending &&
           indexing->writing_count + indexing->count + BLOCKS_PER_CHUNK < LGN_WRITER_BLOCKS;
}

static struct lgn_block open_block_at(const struct lgn_writer *writer, int64_t position)
{
    const struct lgn_writer_indexing *indexing = &writer->indexing;
    const struct lgn_block like = {.checksum = (uint8_t)writer->config.checksum,
                                   .flags = indexing->flags,
                                   .run_id = indexing->run_id,
                                   .time = indexing->time,
                                   .earlier = indexing->earlier};
    return lgn_block_seal(&indexing->open_block, position - indexing->open_block.length, &like);
}

/* Ends the open block, at `position`, if it has any frames. */
static void seal(struct lgn_writer *writer, int64_t position)
{
    struct lgn_writer_indexing *indexing = &writer->indexing;
    if (indexing->open_block.length == 0)
        return;
    const int at = indexing->writing_count + indexing->count++;
    LGN_CHECK(at < LGN_WRITER_BLOCKS - 1); /* A write needs one more, for the open block. */
    indexing->blocks[at] = open_block_at(writer, position);
    indexing->open_block = (struct lgn_block_sums){0};
}

/* Returns false if the open block cannot tell that time. */
static bool join(struct lgn_writer_indexing *indexing, const struct lgn_block_time *time,
                 uint8_t flags)
{
    const struct lgn_block_time *last = &indexing->time;
    if (flags != indexing->flags || time->steps != last->steps || time->shift_ns != last->shift_ns)
        return false;
    if (time->time_ns == last->time_ns)
        return time->wait_us == (indexing->earlier.entries[0] ? 0 : last->wait_us);
    return time->wait_us == 0 && !flags &&
           lgn_earlier_passes_add(&indexing->earlier, indexing->open_block.length,
                                  time->time_ns - last->time_ns);
}

void lgn_writer_add_pass(struct lgn_writer *writer, const struct lgn_taken *taken, int64_t position,
                         struct lgn_time now)
{
    struct lgn_writer_indexing *indexing = &writer->indexing;
    const struct lgn_block_time time =
        lgn_timestamper_stamp(&writer->timestamper, &indexing->time, now);
    const struct lgn_timestamper *timestamper = &writer->timestamper;
    const uint8_t flags = (timestamper->is_untimed ? LGN_BLOCK_UNTIMED : 0) |
                          (timestamper->is_in_milliseconds ? LGN_BLOCK_MILLISECONDS : 0);
    const uint64_t run_id = timestamper->is_exact ? timestamper->run_id : indexing->run_id;
    if (indexing->open_block.length > 0 &&
        (run_id != indexing->run_id || !join(indexing, &time, flags)))
        seal(writer, position);
    indexing->run_id = run_id;
    for (int i = 0; i <= taken->last; i++) {
        if (indexing->open_block.length == 0) {
            indexing->time = time;
            indexing->earlier = (struct lgn_earlier_passes){0};
            indexing->flags = flags;
        }
        indexing->time.time_ns = time.time_ns;
        lgn_block_add_all(&indexing->open_block, &taken->parts[i]);
        position += taken->parts[i].length;
        if (i < taken->last)
            seal(writer, position);
    }
}

static void on_written(struct lgn_writer *writer, const struct lgn_disk_op *op)
{
    struct lgn_writer_indexing *indexing = &writer->indexing;
    if (op->result < 0) {
        indexing->has_failed = true;
        lgn_writer_fail(writer, lgn_disk_fail(writer->config.disk, op->result, "write",
                                              indexing->file.name.text));
        return;
    }
    indexing->slot += indexing->writing_count - indexing->is_writing_open;
    indexing->covered = lgn_block_end(&indexing->blocks[indexing->writing_count - 1]);
    memmove(indexing->blocks, indexing->blocks + indexing->writing_count,
            (size_t)indexing->count * sizeof *indexing->blocks);
    indexing->writing_count = 0;
    lgn_writer_publish(writer, 0);
}

void lgn_writer_step_indexing(struct lgn_writer *writer)
{
    struct lgn_writer_indexing *indexing = &writer->indexing;
    if (indexing->write.is_busy || indexing->has_failed || indexing->covered == writer->written)
        return;
    const int ended = indexing->written_count;
    indexing->written_count = 0;
    indexing->count -= ended;
    if ((indexing->is_writing_open = indexing->written_open.length > 0)) {
        memmove(indexing->blocks + ended + 1, indexing->blocks + ended,
                (size_t)indexing->count * sizeof *indexing->blocks);
        indexing->blocks[ended] = indexing->written_open;
    }

    const int count = indexing->writing_count = ended + indexing->is_writing_open;
    LGN_CHECK(count > 0 && lgn_block_end(&indexing->blocks[count - 1]) == writer->written);
    LGN_CHECK(indexing->slot >= writer->syncing.checkpoint.count);
    const int64_t size = sizeof *indexing->blocks;
    const struct lgn_disk_op op = {.verb = LGN_DISK_WRITE,
                                   .handle = indexing->file.handle,
                                   .bytes = indexing->blocks,
                                   .offset = LGN_INDEX_BLOCKS_OFFSET + indexing->slot * size,
                                   .length = count * size};
    lgn_writer_submit(writer, &indexing->write, &op, on_written);
}

void lgn_writer_cover(struct lgn_writer *writer)
{
    LGN_ASSERT(writer->written == writer->progress.accepted);
    writer->indexing.written_count = writer->indexing.count;
    writer->indexing.written_open = open_block_at(writer, writer->written);
    lgn_writer_step_indexing(writer);
}

bool lgn_writer_end_block(struct lgn_writer *writer)
{
    struct lgn_writer_indexing *indexing = &writer->indexing;
    indexing->is_ending = writer->write.is_busy || indexing->write.is_busy;
    if (indexing->covered == writer->progress.accepted) {
        /* Its slot already holds it as it is. */
        indexing->slot += indexing->count + (indexing->open_block.length > 0);
        indexing->count = 0;
        indexing->open_block = (struct lgn_block_sums){0};
    }
    return !indexing->is_ending;
}
