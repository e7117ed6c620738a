#include "store/read/journal.h"

#include <stdlib.h>

#include "store/index/index.h"
#include "store/segments/segment.h"

/* Returns the length of the commit that `bytes` starts with, or 0. */
static int64_t commit_length(const struct lgn_disk *disk, const uint8_t *bytes, int64_t available)
{
    struct lgn_journal_commit commit;
    memcpy(&commit, bytes, sizeof commit);
    if (memcmp(commit.magic, LGN_JOURNAL_MAGIC, sizeof commit.magic) != 0 ||
        commit.length < (int64_t)sizeof commit || commit.length > lgn_min(available, INT32_MAX) ||
        !lgn_record_is_intact(bytes, (size_t)commit.length))
        return 0;
    if (commit.version > LGN_JOURNAL_VERSION)
        return lgn_fail(-EPROTONOSUPPORT,
                        "%s/" LGN_JOURNAL_NAME " was written by a later Longeron; start and stop "
                        "that release first",
                        disk->path);
    return commit.version == LGN_JOURNAL_VERSION ? commit.length : 0;
}

static int list_entries(struct lgn_list *entries, uint8_t *commit, int64_t length)
{
    int64_t at = sizeof(struct lgn_journal_commit);
    for (int rc = 0; at + (int64_t)sizeof(struct lgn_journal_entry) <= length;) {
        struct lgn_journal_entry *entry = (struct lgn_journal_entry *)(void *)(commit + at);
        at += (int64_t)sizeof *entry;
        if (entry->length <= 0 || entry->length > length - at ||
            entry->length % LGN_FRAME_HEADER != 0 || entry->position < 0 ||
            entry->position > LGN_STORED_MAX)
            break;
        if ((rc = lgn_list_push(entries, entry)) < 0)
            return rc;
        at += entry->length;
    }
    return 0;
}

static int compare_entries(const void *left, const void *right)
{
    const struct lgn_journal_entry *a = *(const struct lgn_journal_entry *const *)left;
    const struct lgn_journal_entry *b = *(const struct lgn_journal_entry *const *)right;
    if (a->run_id != b->run_id)
        return a->run_id < b->run_id ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

static int read_contents(struct lgn_journal_contents *contents, struct lgn_disk *disk)
{
    const int64_t length = lgn_file_read_all(disk, LGN_JOURNAL_NAME, &contents->bytes);
    int rc = length < 0 && length != -ENOENT ? (int)length : 0;
    for (int64_t at = 0; rc >= 0 && at + LGN_DISK_PAGE <= length;) {
        const int64_t used = commit_length(disk, contents->bytes + at, length - at);
        rc = used < 0 ? (int)used : list_entries(&contents->entries, contents->bytes + at, used);
        at += lgn_align_up(lgn_max(used, 1), LGN_DISK_PAGE);
    }
    if (contents->entries.count > 1)
        qsort((void *)contents->entries.items, contents->entries.count, sizeof(void *),
              compare_entries);
    if (rc < 0)
        lgn_journal_contents_free(contents);
    contents->is_read = rc >= 0;
    return rc;
}

void lgn_journal_contents_free(struct lgn_journal_contents *contents)
{
    free(contents->bytes);
    lgn_list_free(&contents->entries);
    *contents = (struct lgn_journal_contents){0};
}

static size_t first_from(const struct lgn_list *entries, const struct lgn_journal_entry *key)
{
    size_t low = 0;
    for (size_t high = entries->count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (compare_entries((const void *)&entries->items[middle], (const void *)&key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static int restore_run(const struct lgn_list *entries, struct lgn_disk *disk,
                       const struct lgn_catalog_entry *entry, const struct lgn_journal_entry *from)
{
    struct lgn_segment segment = {0};
    int64_t open_base = -1;
    int rc = 0;
    for (size_t i = first_from(entries, from); rc >= 0 && i < entries->count; i++) {
        const struct lgn_journal_entry *each = entries->items[i];
        if (each->run_id != from->run_id)
            break;
        const int64_t base = lgn_segment_base(entry, each->position);
        if (base != open_base) {
            lgn_segment_close(&segment);
            open_base = base;
            /* One that has been detached is not brought back if it was deleted too. */
            const bool is_detached = base + entry->segment_length <= entry->start_position;
            if (!is_detached || (rc = lgn_segment_exists(disk, entry->id, base)) > 0)
                rc = lgn_segment_create(&segment, disk, entry, base);
        }
        if (lgn_segment_is_open(&segment) &&
            each->position + each->length <= base + entry->segment_length)
            rc = lgn_segment_write(&segment, each + 1, each->length, each->position - base);
    }
    lgn_segment_close(&segment);
    return rc;
}

int lgn_journal_restore(struct lgn_journal_contents *contents, struct lgn_disk *disk,
                        const struct lgn_catalog_entry *entry)
{
    int rc = contents->is_read ? 0 : read_contents(contents, disk);
    struct lgn_index index;
    if (rc < 0 || contents->entries.count == 0 || (rc = lgn_index_open(&index, disk, entry, 0)) < 0)
        return rc;
    lgn_index_close(&index);
    if (index.state.count != LGN_INDEX_GROWING)
        return 0;
    const struct lgn_journal_entry from = {.run_id = index.state.run_id,
                                           .position = index.checkpoint.position};
    return restore_run(&contents->entries, disk, entry, &from);
}

int64_t lgn_journal_reach(struct lgn_journal_contents *contents, struct lgn_disk *disk,
                          uint64_t run_id)
{
    const int rc = contents->is_read ? 0 : read_contents(contents, disk);
    if (rc < 0)
        return rc;
    const struct lgn_journal_entry beyond = {.run_id = run_id, .position = INT64_MAX};
    const struct lgn_journal_entry *last =
        lgn_list_at(&contents->entries, first_from(&contents->entries, &beyond) - 1);
    return last && last->run_id == run_id ? last->position + last->length : 0;
}
