/* Writes blocks to the index after every write of frames. The open block is written too, and again
 * into the same slot as it grows, so the index is no larger for it.
 *
 * Invariant: a block is written only after its frames are, and they are recorded only after that.
 * So the index covers every recorded header, and proves that what it covers was once there.
 */
#include "store/write/internal.h"

/* A chunk can end the block before it, fill its own, end with padding, and end its last. */
enum { BLOCKS_PER_CHUNK = LGN_WRITE_CHUNK / LGN_BLOCK_TARGET + 4 };

bool lgn_writer_can_seal(const struct lgn_writer *writer)
{
    return !writer->sealing.is_ending &&
           writer->sealing.count + BLOCKS_PER_CHUNK < LGN_WRITER_BLOCKS;
}

static struct lgn_block open_block_at(const struct lgn_writer *writer, int64_t position)
{
    const struct lgn_writer_sealing *sealing = &writer->sealing;
    const struct lgn_block like = {.checksum = (uint8_t)writer->config.checksum,
                                   .run_id = sealing->run_id,
                                   .time = sealing->time};
    return lgn_block_seal(&sealing->open_block, position - sealing->open_block.length, &like);
}

void lgn_writer_seal(struct lgn_writer *writer, int64_t position)
{
    struct lgn_writer_sealing *sealing = &writer->sealing;
    if (sealing->open_block.length == 0)
        return;
    sealing->blocks[sealing->count++] = open_block_at(writer, position);
    sealing->open_block = (struct lgn_block_sums){0};
}

static void on_written(struct lgn_writer *writer, const struct lgn_disk_op *op)
{
    struct lgn_writer_sealing *sealing = &writer->sealing;
    if (op->result < 0) {
        sealing->has_failed = true;
        lgn_writer_fail(writer, lgn_disk_fail(writer->config.disk, op->result, "write",
                                              sealing->file.name.text));
        return;
    }
    sealing->slot += sealing->writing_count;
    sealing->covered =
        lgn_block_end(&sealing->writing[(size_t)op->length / sizeof *sealing->writing - 1]);
    lgn_writer_publish(writer, 0);
}

void lgn_writer_step_sealing(struct lgn_writer *writer)
{
    struct lgn_writer_sealing *sealing = &writer->sealing;
    if (sealing->write.is_busy || sealing->has_failed || sealing->covered == writer->written)
        return;
    const int ended = sealing->writing_count = sealing->written_count;
    memcpy(sealing->writing, sealing->blocks, (size_t)ended * sizeof *sealing->blocks);
    sealing->writing[ended] = sealing->written_open;
    sealing->written_count = 0;
    sealing->count -= ended;
    memmove(sealing->blocks, sealing->blocks + ended,
            (size_t)sealing->count * sizeof *sealing->blocks);

    const int64_t size = sizeof *sealing->writing;
    const struct lgn_disk_op op = {.verb = LGN_DISK_WRITE,
                                   .handle = sealing->file.handle,
                                   .bytes = sealing->writing,
                                   .offset = LGN_INDEX_BLOCKS_OFFSET + sealing->slot * size,
                                   .length = (ended + (sealing->written_open.length > 0)) * size};
    lgn_writer_submit(writer, &sealing->write, &op, on_written);
}

void lgn_writer_cover(struct lgn_writer *writer)
{
    writer->sealing.written_count = writer->sealing.count;
    writer->sealing.written_open = open_block_at(writer, writer->written);
    lgn_writer_step_sealing(writer);
}

bool lgn_writer_end_block(struct lgn_writer *writer)
{
    struct lgn_writer_sealing *sealing = &writer->sealing;
    sealing->is_ending = writer->write.is_busy || sealing->write.is_busy;
    if (sealing->covered == writer->progress.accepted) {
        /* Its slot already holds it as it is. */
        sealing->slot += sealing->count + (sealing->open_block.length > 0);
        sealing->count = 0;
        sealing->open_block = (struct lgn_block_sums){0};
    }
    return !sealing->is_ending;
}
