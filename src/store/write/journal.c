#include "store/write/journal.h"

#include <stdlib.h>

#include "base/log.h"
#include "store/format/journal.h"

/* Larger writes gain nothing by being written twice. */
enum { ENTRY_MAX = 32 * 1024, COMMIT_MAX = 512 * 1024, MEMBERS_MAX = 2048 };

struct commit {
    uint8_t *bytes;
    int64_t length;
    int count;
    struct {
        struct lgn_writer *writer;
        int64_t end;
    } members[MEMBERS_MAX];
};

struct lgn_journal {
    struct lgn_file file;
    int64_t half_length, commit_max;
    atomic_bool is_enabled;
    struct lgn_store_io *_Atomic io;

    bool has_failed;
    int half, holders[2];
    int64_t offset; /* Of the commit that is being filled. */
    struct lgn_store_task task;
    struct lgn_disk_op write;
    struct commit *filling, *writing; /* The second is in flight unless it is empty. */
    struct commit commits[2];
};

/* ---- Committing ---- */

static void report(struct lgn_journal *journal, struct commit *commit)
{
    for (int i = 0; i < commit->count; i++) {
        struct lgn_writer *writer = commit->members[i].writer;
        writer->in_flight--;
        if (!journal->has_failed)
            lgn_writer_publish(writer, commit->members[i].end);
        lgn_store_io_schedule(writer->io, &writer->task, 0);
    }
    commit->count = 0;
}

static void on_committed(struct lgn_disk_op *op)
{
    struct lgn_journal *journal = op->context;
    journal->io->in_flight--;
    if ((journal->has_failed = op->result < 0)) {
        lgn_disk_fail(journal->file.disk, op->result, "write", journal->file.name.text);
        lgn_log(LGN_LOG_WARNING, "%s. Each recording is now synced on its own, which is slower",
                lgn_errmsg());
        report(journal, journal->filling);
    }
    report(journal, journal->writing);
    if (journal->filling->count > 0)
        lgn_store_io_schedule(journal->io, &journal->task, 0);
}

static int64_t commit_filled(struct lgn_store_task *task, int64_t now_ns)
{
    (void)now_ns;
    struct lgn_journal *journal = LGN_CONTAINER_OF(task, struct lgn_journal, task);
    struct commit *commit = journal->filling;
    if (journal->writing->count > 0 || commit->count == 0)
        return INT64_MAX;
    journal->filling = journal->writing;
    journal->writing = commit;

    struct lgn_journal_commit header = {.version = LGN_JOURNAL_VERSION, .length = commit->length};
    memcpy(header.magic, LGN_JOURNAL_MAGIC, sizeof header.magic);
    memcpy(commit->bytes, &header, sizeof header);
    lgn_record_stamp(commit->bytes, (size_t)commit->length);
    const int64_t length = lgn_align_up(commit->length, LGN_DISK_PAGE);
    memset(commit->bytes + commit->length, 0, (size_t)(length - commit->length));
    journal->write = (struct lgn_disk_op){.verb = LGN_DISK_WRITE,
                                          .name = journal->file.name.text,
                                          .pin = journal->file.pin,
                                          .flags = LGN_DISK_SYNCED,
                                          .purpose = LGN_FOR_JOURNAL,
                                          .handle = journal->file.handle,
                                          .bytes = commit->bytes,
                                          .offset = journal->offset,
                                          .length = length,
                                          .context = journal,
                                          .done = on_committed};
    LGN_CHECK(journal->offset >= journal->half * journal->half_length &&
              journal->offset + length <= (journal->half + 1) * journal->half_length);
    journal->offset += length;
    /* Handing a commit to a kernel thread costs more than the commit does, and on busy cores that
     * thread can wait milliseconds. But behind other syncs a commit can itself be slow. */
    if (journal->io->in_flight > 0 || journal->io->mode == LGN_IO_SHARED) {
        lgn_store_io_submit(journal->io, &journal->write);
        return INT64_MAX;
    }
    journal->write.flags |= LGN_DISK_AWAITED;
    lgn_store_io_write(journal->io, &journal->write);
    return INT64_MAX;
}

/* ---- Filling ---- */

/* Makes sure that the longest commit would fit, by turning to the other half if need be. */
static bool open_commit(struct lgn_journal *journal)
{
    if (journal->offset + journal->commit_max > (journal->half + 1) * journal->half_length) {
        if (journal->holders[!journal->half] > 0)
            return false;
        journal->half = !journal->half;
        journal->offset = journal->half * journal->half_length;
        lgn_store_io_wake_tasks(journal->io); /* Those that hold the half just left now sync. */
    }
    journal->filling->length = sizeof(struct lgn_journal_commit);
    return true;
}

static bool has_room(struct lgn_journal *journal, int64_t length)
{
    const struct commit *commit = journal->filling;
    /* Pairs with the release in lgn_journal_enable. */
    return atomic_load_explicit(&journal->is_enabled, memory_order_acquire) &&
           !journal->has_failed && length <= ENTRY_MAX &&
           (commit->count > 0 || open_commit(journal)) && commit->count < MEMBERS_MAX &&
           commit->length + (int64_t)sizeof(struct lgn_journal_entry) + length <=
               journal->commit_max;
}

void lgn_journal_add(struct lgn_writer *writer, const void *bytes, int64_t length, int64_t position,
                     int64_t end)
{
    struct lgn_journal_share *share = &writer->share;
    struct lgn_journal *journal = share->journal;
    if (!journal || position != lgn_max(share->added, writer->syncing.synced) ||
        !has_room(journal, length))
        return;
    struct commit *commit = journal->filling;
    LGN_ASSERT(journal->io == writer->io);
    const struct lgn_journal_entry entry = {
        .run_id = writer->run_id, .position = position, .length = length};
    memcpy(mempcpy(commit->bytes + commit->length, &entry, sizeof entry), bytes, (size_t)length);
    commit->length += (int64_t)sizeof entry + length;
    commit->members[commit->count].writer = writer;
    commit->members[commit->count++].end = end;
    writer->in_flight++;
    journal->holders[journal->half] += share->held[journal->half] == 0;
    share->added = share->held[journal->half] = end;
    lgn_store_io_schedule(journal->io, &journal->task, 0);
}

bool lgn_journal_awaits_sync(const struct lgn_writer *writer)
{
    const struct lgn_journal_share *share = &writer->share;
    return !share->journal || share->journal->has_failed || share->added < writer->written ||
           share->held[!share->journal->half] != 0;
}

void lgn_journal_release(struct lgn_writer *writer)
{
    struct lgn_journal_share *share = &writer->share;
    for (int half = 0; half < 2; half++) {
        if (share->held[half] != 0 && share->held[half] <= writer->syncing.synced) {
            LGN_ASSERT(share->journal->holders[half] > 0);
            share->held[half] = 0;
            share->journal->holders[half]--;
        }
    }
}

/* ---- Its life ---- */

/* Blocks that have been written once can be overwritten with no change to the file system's own
 * records, which is what makes a commit quick. */
static int fill_with_zeros(const struct lgn_journal *journal)
{
    int64_t length = lgn_file_length(&journal->file);
    int rc = (int)lgn_min(length, 0);
    length = lgn_align_down(length, journal->commit_max);
    if (rc >= 0 && length < 2 * journal->half_length)
        memset(journal->filling->bytes, 0, (size_t)journal->commit_max);
    for (; rc >= 0 && length < 2 * journal->half_length; length += journal->commit_max)
        rc = lgn_file_write(&journal->file, journal->filling->bytes, journal->commit_max, length);
    return rc;
}

struct lgn_journal *lgn_journal_new(struct lgn_disk *disk, int64_t length)
{
    struct lgn_journal *journal = calloc(1, sizeof *journal);
    if (!journal)
        return NULL;
    journal->half_length = length / 2;
    journal->commit_max = lgn_min(COMMIT_MAX, length / 8);
    journal->task.run = commit_filled;
    journal->filling = &journal->commits[0];
    journal->writing = &journal->commits[1];
    int rc = 0;
    for (int i = 0; i < 2; i++)
        if (!(journal->commits[i].bytes =
                  aligned_alloc(LGN_DISK_PAGE, (size_t)journal->commit_max)))
            rc = lgn_fail_no_memory();
    if (rc >= 0)
        rc = lgn_file_open(&journal->file, disk, LGN_JOURNAL_NAME,
                           LGN_DISK_CREATE | LGN_DISK_DIRECT);
    if (rc >= 0 && fill_with_zeros(journal) >= 0 && lgn_file_pin(&journal->file, length) >= 0)
        return journal;
    lgn_log(LGN_LOG_WARNING, "%s. Each recording will be synced on its own, which is slower",
            lgn_errmsg());
    lgn_journal_free(journal);
    return NULL;
}

void lgn_journal_free(struct lgn_journal *journal)
{
    if (!journal)
        return;
    lgn_file_close(&journal->file);
    free(journal->commits[0].bytes);
    free(journal->commits[1].bytes);
    free(journal);
}

void lgn_journal_enable(struct lgn_journal *journal)
{
    if (journal) /* Pairs with the acquire in has_room. */
        atomic_store_explicit(&journal->is_enabled, true, memory_order_release);
}

struct lgn_journal *lgn_journal_join(struct lgn_journal *journal, struct lgn_store_io *io)
{
    struct lgn_store_io *owner = NULL;
    return journal && (atomic_compare_exchange_strong(&journal->io, &owner, io) || owner == io)
               ? journal
               : NULL;
}
