/* Writes sealed blocks to the index, a few at a time. No acknowledgement waits for it.
 *
 * Invariant: a block is written only after its frames are.
 */
#include "store/write/internal.h"

#define FLUSH_DELAY_NS (10 * LGN_MS)

/* A chunk can end the block before it, fill its own, and end with padding. */
enum { BLOCKS_PER_CHUNK = LGN_WRITE_CHUNK / LGN_BLOCK_TARGET + 3 };

bool lgn_writer_can_seal(const struct lgn_writer *writer)
{
    return writer->sealing.count + BLOCKS_PER_CHUNK < LGN_WRITER_BLOCKS;
}

void lgn_writer_seal(struct lgn_writer *writer, int64_t position)
{
    struct lgn_writer_sealing *sealing = &writer->sealing;
    if (sealing->open_block.length == 0)
        return;
    const struct lgn_block like = {.checksum = (uint8_t)writer->config.checksum,
                                   .run_id = writer->run_id,
                                   .time = sealing->time};
    sealing->blocks[sealing->count++] =
        lgn_block_seal(&sealing->open_block, position - sealing->open_block.length, &like);
    sealing->open_block = (struct lgn_block_sums){0};
}

static void on_written(struct lgn_writer *writer, const struct lgn_disk_op *op)
{
    struct lgn_writer_sealing *sealing = &writer->sealing;
    if (op->result < 0) {
        lgn_writer_fail(writer, lgn_disk_fail(writer->config.disk, op->result, "write",
                                              sealing->file.name.text));
        sealing->count = 0;
        sealing->open_block = (struct lgn_block_sums){0};
        return;
    }
    const int count = (int)((size_t)op->length / sizeof *sealing->blocks);
    sealing->count -= count;
    sealing->slot += count;
    memmove(sealing->blocks, sealing->blocks + count,
            (size_t)sealing->count * sizeof *sealing->blocks);
}

static int count_of_written(const struct lgn_writer *writer)
{
    int count = writer->sealing.count;
    while (count > 0 && lgn_block_end(&writer->sealing.blocks[count - 1]) > writer->written)
        count--;
    return count;
}

int64_t lgn_writer_step_sealing(struct lgn_writer *writer, int64_t now_ns)
{
    struct lgn_writer_sealing *sealing = &writer->sealing;
    if (sealing->write.is_busy || (sealing->count == 0 && sealing->open_block.length == 0))
        return INT64_MAX;
    if (sealing->due_ns == INT64_MAX)
        sealing->due_ns = now_ns + FLUSH_DELAY_NS;
    const bool is_due = now_ns >= sealing->due_ns || writer->is_finishing;
    if (!is_due && sealing->count < LGN_WRITER_BLOCKS / 2)
        return sealing->due_ns;

    if (is_due)
        lgn_writer_seal(writer, writer->progress.accepted);
    const int count = count_of_written(writer);
    if (count == 0)
        return INT64_MAX; /* Their write is in flight, or it failed and the stop will seal them. */
    sealing->due_ns = INT64_MAX;
    const struct lgn_disk_op op = {.verb = LGN_DISK_WRITE,
                                   .handle = sealing->file.handle,
                                   .bytes = sealing->blocks,
                                   .offset = LGN_INDEX_BLOCKS_OFFSET +
                                             sealing->slot * (int64_t)sizeof *sealing->blocks,
                                   .length = count * (int64_t)sizeof *sealing->blocks};
    lgn_writer_submit(writer, &sealing->write, &op, on_written);
    return now_ns; /* To look again, in case it has finished already. */
}
