/* A scanner that never waits: when it would, a disk thread takes it over until it need not. */
#include "store/reader.h"

#include <stdlib.h>

#include "store/io/io.h"
#include "store/read/scanner.h"

/* If pages are still not cached after this many tries, as past the end of a short file, the read
 * itself is allowed to wait. */
enum { PREPARES_MAX = 3 };

/* How long a shortage is waited out: less than a client waits for a replay to start, and much
 * longer once it has. */
enum { PAUSES_BEFORE_START = 3 * LGN_PAUSES_PER_SECOND, PAUSES_MAX = 60 * LGN_PAUSES_PER_SECOND };

struct lgn_store_reader {
    struct lgn_scanner scanner;
    /* The io's disk, but no thread waits there for a shortage to pass. */
    struct lgn_disk disk;
    bool has_begun;
    int pauses;
    int64_t paused_until;
    struct lgn_store_io *io;
    struct lgn_disk_op prepare;
    int prepares;
    bool is_preparing, is_closed;
    struct lgn_outcome outcome;
};

/* A new reader leaves the last descriptors to the recorder, and to readers that have begun. */
static int64_t execute(struct lgn_disk *own, const struct lgn_disk_op *op)
{
    const struct lgn_store_reader *reader = LGN_CONTAINER_OF(own, struct lgn_store_reader, disk);
    struct lgn_disk *disk = reader->io->disk;
    const int64_t result = disk->execute(disk, op);
    if (op->verb != LGN_DISK_OPEN || result < 0 || reader->has_begun ||
        !disk->is_scarce(disk, (int)result))
        return result;
    lgn_file_close(&(struct lgn_file){.disk = disk, .handle = (int)result});
    return -EMFILE;
}

int lgn_store_reader_open(struct lgn_store_reader **reader, struct lgn_store_io *io,
                          const struct lgn_catalog_entry *entry, int64_t position)
{
    if (!(*reader = calloc(1, sizeof **reader)))
        return lgn_fail_no_memory();
    (*reader)->disk = *io->disk;
    (*reader)->disk.execute = execute;
    (*reader)->disk.pause = NULL;
    lgn_scanner_init(&(*reader)->scanner, io->mode == LGN_IO_BLOCKING ? io->disk : &(*reader)->disk,
                     entry, position);
    (*reader)->io = io;
    return 0;
}

void lgn_store_reader_close(struct lgn_store_reader *reader)
{
    if (!reader)
        return;
    reader->is_closed = true;
    if (!reader->is_preparing) {
        lgn_scanner_close(&reader->scanner);
        free(reader);
    }
}

static int64_t run_prepare(struct lgn_disk_op *op)
{
    LGN_ASSERT_THREAD(LGN_WORKER_THREAD);
    struct lgn_store_reader *reader = op->context;
    if (op->flags & LGN_DISK_REMOTE)
        return lgn_outcome_note(&reader->outcome,
                                lgn_scanner_prepare(&reader->scanner, op->offset));
    int rc = lgn_scanner_is_remote(&reader->scanner);
    if (rc != 0)
        return rc > 0 ? rc : lgn_outcome_note(&reader->outcome, rc);
    /* It may be evicted just now, and opening an index that has changed reads other segments. */
    lgn_segments_stay_local();
    rc = lgn_scanner_prepare(&reader->scanner, op->offset);
    return lgn_segments_end_local() ? 1 : lgn_outcome_note(&reader->outcome, rc);
}

static void on_prepared(struct lgn_disk_op *op)
{
    struct lgn_store_reader *reader = op->context;
    reader->io->in_flight--;
    if (op->result > 0 && !reader->is_closed) { /* That is for other threads. */
        op->flags = LGN_DISK_REMOTE;
        lgn_store_io_submit(reader->io, op);
        return;
    }
    reader->is_preparing = false;
    if (reader->is_closed)
        lgn_store_reader_close(reader);
}

/* Returns the failure that the reader has met, unless it is a shortage that may yet pass. */
static int fail_or_pause(struct lgn_store_reader *reader)
{
    if (!lgn_is_shortage(reader->outcome.error) || reader->io->mode == LGN_IO_BLOCKING ||
        reader->pauses == (reader->has_begun ? PAUSES_MAX : PAUSES_BEFORE_START))
        return lgn_outcome_raise(&reader->outcome);
    reader->pauses++;
    reader->paused_until = lgn_store_io_pause(reader->io);
    reader->outcome.error = reader->prepares = 0;
    return 0;
}

int32_t lgn_store_reader_read(struct lgn_store_reader *reader, struct lgn_read *read)
{
    LGN_ASSERT_THREAD(LGN_REPLAYER_THREAD);
    read->at_limit = false;
    if (reader->is_preparing || reader->io->pauses < reader->paused_until)
        return 0;
    if (reader->outcome.error)
        return fail_or_pause(reader);

    /* A remote segment is short only where it is damaged, which it remembers. */
    const struct lgn_segment *segment = &reader->scanner.segment;
    const bool may_wait = reader->io->mode == LGN_IO_BLOCKING ||
                          (reader->prepares >= PREPARES_MAX &&
                           (!lgn_segment_is_remote(segment) || lgn_segment_damage(segment) ||
                            reader->prepares > 2 * PREPARES_MAX));
    const int32_t length = lgn_scanner_read(&reader->scanner, read, reader->io->scratch, may_wait);
    if (length != -EAGAIN || may_wait) {
        reader->prepares = 0;
        if (lgn_outcome_note(&reader->outcome, length) < 0)
            return fail_or_pause(reader);
        if (length > 0) {
            reader->has_begun = true;
            reader->pauses = 0;
        }
        return length;
    }
    reader->prepares++;
    reader->is_preparing = true;
    reader->prepare = (struct lgn_disk_op){.verb = LGN_DISK_CALL,
                                           .offset = read->limit,
                                           .context = reader,
                                           .run = run_prepare,
                                           .done = on_prepared};
    lgn_store_io_submit(reader->io, &reader->prepare);
    return 0;
}

int lgn_store_reader_blocks(const struct lgn_store_reader *reader, const struct lgn_block **blocks)
{
    const struct lgn_scanner *scanner = &reader->scanner;
    int end = scanner->block_at;
    while (end < scanner->block_count && scanner->blocks[end].position < scanner->position)
        end++;
    *blocks = scanner->blocks + scanner->block_at;
    return end - scanner->block_at;
}

int lgn_store_reader_check_start(struct lgn_store_reader *reader, int64_t limit)
{
    if (reader->is_preparing)
        return 0;
    /* A trial read of one frame, which is then taken back. */
    const int64_t start = reader->scanner.position;
    struct lgn_read read = {.destination = reader->io->trial, .limit = limit, .end = start + 1};
    const int32_t length = lgn_store_reader_read(reader, &read);
    if (length > 0)
        reader->scanner.position = start;
    return length < 0 ? length : length > 0 || read.at_limit;
}
