#include "store/catalog/intent.h"

#include <stdlib.h>

#include "store/format/names.h"

#define MAGIC "LGNINTNT"
enum { VERSION = 2, RESERVED = 64 * 1024 };

/* Its CRC covers the steps too. */
struct header {
    uint32_t crc;
    int32_t version;
    char magic[8];
    int64_t sequence, length;
};

struct lgn_step *lgn_step_new(const struct lgn_catalog_entry *entry, enum lgn_entry_state state,
                              enum lgn_checksum checksum, int64_t offset, int32_t size)
{
    struct lgn_step *step = malloc(sizeof *step + (size_t)size);
    if (!step)
        return NULL;
    *step = (struct lgn_step){.record = {.size = size, .offset = offset, .donor_spare_base = -1}};
    lgn_entry_encode(entry, state, checksum, step->image, size);
    lgn_entry_decode(&step->entry, &step->state, step->image, size);
    return step;
}

static struct lgn_disk_name name_of(int64_t sequence)
{
    return lgn_disk_name(LGN_OWN_DIRECTORY "/intent-%d", (int)(sequence & 1));
}

/* Returns the file's sequence, or 0 if it holds no intent. */
static int64_t read_file(struct lgn_disk *disk, int which, uint8_t **bytes)
{
    const int64_t length = lgn_file_read_all(disk, name_of(which).text, bytes);
    struct header header;
    if (length < (int64_t)sizeof header)
        return length < 0 && length != -ENOENT ? length : 0;
    memcpy(&header, *bytes, sizeof header);
    if (memcmp(header.magic, MAGIC, sizeof header.magic) != 0 ||
        header.length < (int64_t)sizeof header || header.length > lgn_min(length, INT32_MAX) ||
        !lgn_record_is_intact(*bytes, (size_t)header.length) || header.sequence < 0 ||
        header.sequence > LGN_STORED_MAX || (header.sequence & 1) != which)
        return 0;
    if ((header.version < 1 || header.version > VERSION) && header.length > (int64_t)sizeof header)
        return lgn_fail(-EPROTONOSUPPORT,
                        "%s/%s holds unfinished work of a later Longeron; start and stop that "
                        "release first",
                        disk->path, name_of(which).text);
    return header.sequence;
}

static bool is_sane(const struct lgn_step *step)
{
    const struct lgn_step_record *record = &step->record;
    const int64_t count =
        record->index.count == LGN_INDEX_GROWING ? record->index.run_slot : record->index.count;
    return record->offset >= (int64_t)sizeof(struct lgn_catalog_header) &&
           record->offset <= INT32_MAX && record->position >= 0 &&
           record->position <= LGN_STORED_MAX && count >= 0 && count <= LGN_INDEX_SLOT_MAX &&
           record->index.first >= -LGN_INDEX_SLOT_MAX && record->index.first <= LGN_INDEX_SLOT_MAX;
}

enum {
    RECORD_HEAD = offsetof(struct lgn_step_record, index) + LGN_INDEX_STATE_V1,
    RECORD_V1 = RECORD_HEAD + sizeof(struct lgn_block_v1),
};

/* Version 1 differs in its state and block, and in the index that it writes. */
static struct lgn_step_record decode_record(const uint8_t *bytes, bool is_version_1)
{
    struct lgn_step_record record = {0};
    memcpy(&record, bytes, is_version_1 ? RECORD_HEAD : sizeof record);
    if (is_version_1) {
        struct lgn_block_v1 old;
        memcpy(&old, bytes + RECORD_HEAD, sizeof old);
        record.last_block = lgn_block_from_v1(&old);
        record.actions |= LGN_STEP_INDEX_V1;
    }
    return record;
}

/* A run writes blocks only after its step has left the intent. So this is an old intent, which a
 * copy has caught or damage to the newer has uncovered, and it would cut off what the run wrote. */
static bool is_outlived(struct lgn_disk *disk, const struct lgn_step *step)
{
    const struct lgn_index_state *run = &step->record.index;
    struct lgn_index index;
    if (run->count != LGN_INDEX_GROWING || step->record.actions & LGN_STEP_HAS_WRITER ||
        lgn_index_open_locally(&index, disk, &step->entry) < 0)
        return false;
    struct lgn_block block;
    const bool has_written =
        lgn_index_get(&index, run->run_slot, &block) > 0 && block.position == run->run_position &&
        block.run_id != 0 && block.run_id == run->block_run_id &&
        (run->block_run_id == run->run_id || index.checkpoint.run_id == run->run_id);
    lgn_index_close(&index);
    return has_written;
}

static int decode_steps(struct lgn_disk *disk, const uint8_t *bytes, struct lgn_list *steps)
{
    const int64_t length = lgn_get_i64(bytes + offsetof(struct header, length));
    const bool is_version_1 = lgn_get_i32(bytes + offsetof(struct header, version)) == 1;
    const int64_t record_size = is_version_1 ? RECORD_V1 : sizeof(struct lgn_step_record);
    for (int64_t at = sizeof(struct header); at + record_size <= length;) {
        const struct lgn_step_record record = decode_record(bytes + at, is_version_1);
        at += record_size;
        if (record.size <= 0 || record.size > length - at)
            break;
        struct lgn_step *step = malloc(sizeof *step + (size_t)record.size);
        if (!step || lgn_list_push(steps, step) < 0) {
            free(step);
            return lgn_fail_no_memory();
        }
        *step = (struct lgn_step){.record = record, .is_redone = true};
        memcpy(step->image, bytes + at, (size_t)record.size);
        at += record.size;
        if (!lgn_entry_decode(&step->entry, &step->state, step->image, record.size) ||
            !is_sane(step) || is_outlived(disk, step)) {
            lgn_list_remove_at(steps, steps->count - 1);
            free(step);
        }
    }
    return 0;
}

int lgn_intent_read(struct lgn_intent *intent, struct lgn_list *steps)
{
    uint8_t *files[2] = {0};
    const int64_t even = read_file(intent->disk, 0, &files[0]);
    const int64_t odd = even < 0 ? even : read_file(intent->disk, 1, &files[1]);
    int rc = (int)lgn_min(odd, 0);
    if (rc >= 0 && (intent->sequence = lgn_max(even, odd)) > 0)
        rc = decode_steps(intent->disk, files[odd > even], steps);
    intent->may_hold_steps = steps->count > 0;
    free(files[0]);
    free(files[1]);
    return rc;
}

int lgn_intent_find(struct lgn_disk *disk, int64_t id, enum lgn_step_action action,
                    struct lgn_step_record *record)
{
    struct lgn_list steps = {0};
    int rc = lgn_intent_read(&(struct lgn_intent){.disk = disk}, &steps);
    const struct lgn_step *step = NULL;
    LGN_LIST_EACH (step, &steps)
        if (rc >= 0 && (id < 0 || step->entry.id == id) && step->record.actions & action) {
            *record = step->record;
            rc = 1;
        }
    lgn_list_free_all(&steps);
    return rc;
}

int lgn_intent_reserve(struct lgn_intent *intent)
{
    if (intent->has_files)
        return 0;
    int rc = lgn_disk_make_directory(intent->disk, LGN_OWN_DIRECTORY);
    for (int which = 0; rc >= 0 && which < 2; which++) {
        struct lgn_file file;
        if ((rc = lgn_file_open(&file, intent->disk, name_of(which).text, LGN_DISK_CREATE)) >= 0)
            rc = lgn_file_allocate(&file, 0, RESERVED);
        /* The last process may have died before syncing it, and an older intent would come back. */
        if (rc >= 0 && intent->syncs && intent->sequence > 0 && (intent->sequence & 1) == which)
            rc = lgn_file_sync(&file, LGN_FOR_INTENT_DONE);
        lgn_file_close(&file);
    }
    intent->has_files = rc >= 0;
    return rc < 0 ? rc : 1;
}

static uint8_t *encode(const struct lgn_list *steps, int64_t sequence, int64_t *length)
{
    struct header header = {.version = VERSION, .sequence = sequence, .length = sizeof header};
    memcpy(header.magic, MAGIC, sizeof header.magic);
    const struct lgn_step *step = NULL;
    LGN_LIST_EACH (step, steps)
        header.length += (int64_t)sizeof step->record + step->record.size;
    uint8_t *bytes = malloc((size_t)header.length);
    if (!bytes)
        return NULL;
    uint8_t *at = mempcpy(bytes, &header, sizeof header);
    LGN_LIST_EACH (step, steps) {
        at = mempcpy(at, &step->record, sizeof step->record);
        at = mempcpy(at, step->image, (size_t)step->record.size);
    }
    lgn_record_stamp(bytes, (size_t)header.length);
    *length = header.length;
    return bytes;
}

int lgn_intent_write(struct lgn_intent *intent, const struct lgn_list *steps)
{
    const int64_t sequence = intent->sequence + 1;
    int64_t length = 0;
    uint8_t *bytes = encode(steps, sequence, &length);
    if (!bytes)
        return lgn_fail_no_memory();
    struct lgn_file file;
    int rc = lgn_file_open(&file, intent->disk, name_of(sequence).text, LGN_DISK_WRITABLE);
    if (rc >= 0) {
        intent->may_hold_steps |= steps->count > 0;
        rc = lgn_file_write(&file, bytes, length, 0);
    }
    if (rc >= 0 && intent->syncs)
        rc = lgn_file_sync(&file, steps->count > 0 ? LGN_FOR_INTENT : LGN_FOR_INTENT_DONE);
    lgn_file_close(&file);
    free(bytes);
    if (rc < 0)
        return rc;
    intent->sequence = sequence;
    intent->may_hold_steps = steps->count > 0;
    return 0;
}
