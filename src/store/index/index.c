#include "store/index/index.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/assert.h"
#include "store/format/names.h"
#include "store/segments/segment.h"

#define MAGIC "LGNINDEX"

enum { TORN_READ_TRIES = 3, PROBE = 16, PART = 256 };

struct summary {
    uint32_t crc;
    int32_t version;
    char magic[8];
    uint8_t state[LGN_INDEX_STATE_V1];
    uint8_t entry[LGN_ENTRY_FIXED];
    uint64_t block_run_id; /* From version 2 on. */
};
static_assert(sizeof(struct summary) == 160, "index layout");

static size_t summary_size(int32_t version)
{
    return version == 1 ? offsetof(struct summary, block_run_id) : sizeof(struct summary);
}

/* It comes before the image of the whole entry, and its CRC covers both. */
struct image_header {
    uint32_t crc;
    int32_t size;
};
enum { IMAGE_MAX = LGN_INDEX_BLOCKS_OFFSET - LGN_INDEX_ENTRY_OFFSET - sizeof(struct image_header) };

struct lgn_disk_name lgn_index_name(int64_t id)
{
    return lgn_disk_name(LGN_OWN_DIRECTORY "/%" PRId64 ".index", id);
}

struct lgn_disk_name lgn_index_earlier_name(int64_t id)
{
    return lgn_disk_name(LGN_OWN_DIRECTORY "/%" PRId64 ".earlier", id);
}

struct lgn_disk_name lgn_index_new_name(int64_t id)
{
    return lgn_disk_name(LGN_OWN_DIRECTORY "/%" PRId64 ".index.new", id);
}

static bool is_sane(const struct lgn_index_state *state)
{
    const bool is_growing = state->count == LGN_INDEX_GROWING;
    const int64_t count = is_growing ? LGN_INDEX_SLOT_MAX : state->count;
    return state->first >= -LGN_INDEX_SLOT_MAX && state->first <= count &&
           count <= LGN_INDEX_SLOT_MAX && count >= 0 && state->run_slot >= 0 &&
           state->run_slot <= LGN_INDEX_SLOT_MAX && state->run_position >= 0 &&
           state->run_position <= LGN_STORED_MAX && state->run_checksum >= 0 &&
           state->run_checksum <= LGN_CHECKSUM_NONE;
}

/* A later summary may have any layout. But a flipped bit can raise the version too, and then the
 * CRC is right for one that we know. */
static bool is_of_later_version(const uint8_t *bytes)
{
    struct summary summary;
    memcpy(&summary, bytes, sizeof summary);
    if (memcmp(summary.magic, MAGIC, 8) != 0 || summary.version <= LGN_INDEX_VERSION)
        return false;
    for (summary.version = 1; summary.version <= LGN_INDEX_VERSION; summary.version++)
        if (lgn_record_is_intact(&summary, summary_size(summary.version)))
            return false;
    return true;
}

static int fail_later_version(const struct lgn_disk *disk, int64_t id)
{
    return lgn_fail(
        -EPROTONOSUPPORT,
        "%s/%s was written by a later Longeron; use that release, or move the file away "
        "and do without its arrival times",
        disk->path, lgn_index_name(id).text);
}

static enum lgn_index_standing decode_summary(const uint8_t *bytes, struct lgn_index_state *state,
                                              struct lgn_catalog_entry *copy)
{
    struct summary summary;
    memcpy(&summary, bytes, sizeof summary);
    if (!lgn_record_is_intact(&summary, summary_size(summary.version)) ||
        memcmp(summary.magic, MAGIC, 8) != 0)
        return LGN_INDEX_DAMAGED;
    if (summary.version < 1 || summary.version > LGN_INDEX_VERSION)
        return LGN_INDEX_DAMAGED;
    memcpy(state, summary.state, sizeof summary.state);
    state->block_run_id = summary.version == 1 ? 0 : summary.block_run_id;
    *copy = (struct lgn_catalog_entry){0};
    memcpy(copy, summary.entry, LGN_ENTRY_FIXED);
    return is_sane(state) && lgn_entry_check(copy) >= 0 ? LGN_INDEX_CURRENT : LGN_INDEX_DAMAGED;
}

static bool has_same_request(const struct lgn_catalog_entry *a, const struct lgn_catalog_entry *b)
{
    return a->session_id == b->session_id && a->correlation_id == b->correlation_id &&
           a->control_session_id == b->control_session_id;
}

/* The start position is left out: moving it changes no byte of the recording. */
static enum lgn_index_standing compare(const struct lgn_catalog_entry *a,
                                       const struct lgn_catalog_entry *b)
{
    if (a->id != b->id || a->start_timestamp != b->start_timestamp ||
        a->initial_term_id != b->initial_term_id || a->term_length != b->term_length ||
        a->segment_length != b->segment_length || a->stream_id != b->stream_id)
        return LGN_INDEX_UNRELATED;
    if (a->stop_position != b->stop_position || a->stop_timestamp != b->stop_timestamp ||
        !has_same_request(a, b))
        return LGN_INDEX_OUTDATED;
    return LGN_INDEX_CURRENT;
}

static void take_checkpoint(struct lgn_index *index, const uint8_t *bytes)
{
    struct lgn_index_checkpoint *checkpoint = &index->checkpoint;
    const struct lgn_index_state *state = &index->state;
    memcpy(checkpoint, bytes, sizeof *checkpoint);
    if (!lgn_record_is_intact(checkpoint, sizeof *checkpoint) ||
        checkpoint->run_id != state->run_id || checkpoint->position < state->run_position ||
        checkpoint->position > LGN_STORED_MAX || checkpoint->position % LGN_FRAME_HEADER != 0 ||
        checkpoint->count < state->run_slot || checkpoint->count > LGN_INDEX_SLOT_MAX)
        *checkpoint = (struct lgn_index_checkpoint){.position = state->run_position,
                                                    .count = state->run_slot};
}

static int read_summary(struct lgn_index *index)
{
    uint8_t head[LGN_INDEX_ENTRY_OFFSET] = {0};
    struct lgn_index_state state;
    index->standing = LGN_INDEX_DAMAGED;
    for (int tries = 0; tries < TORN_READ_TRIES && index->standing == LGN_INDEX_DAMAGED; tries++) {
        const int64_t count = lgn_file_read(&index->file, head, sizeof head, 0);
        if (count < 0)
            return (int)count;
        /* A full disk can leave that, of a copy that then stays empty. */
        if (count == 0 && index->entry.stop_position == index->entry.start_position) {
            index->standing = LGN_INDEX_ABSENT;
            return 0;
        }
        index->standing = decode_summary(head, &state, &index->copy);
    }
    if (is_of_later_version(head))
        return fail_later_version(index->file.disk, index->entry.id);
    if (index->standing == LGN_INDEX_CURRENT)
        index->standing = compare(&index->copy, &index->entry);
    if (lgn_index_is_usable(index)) {
        index->state = state;
        index->is_version_1 = lgn_get_i32(head + offsetof(struct summary, version)) == 1;
        take_checkpoint(index, head + LGN_INDEX_CHECKPOINT_OFFSET);
    }
    return 0;
}

struct matching {
    const struct lgn_index *index;
    uint8_t *buffer;
};

/* Stock can only have replaced a recording's end, so the blocks that still match are a prefix. */
static int still_matches(const struct lgn_block *block, const void *context)
{
    const struct matching *matching = context;
    const struct lgn_catalog_entry *entry = &matching->index->entry;
    if (block->position < entry->start_position)
        return lgn_block_end(block) <= entry->start_position;
    if (!lgn_entry_is_active(entry) && lgn_block_end(block) > entry->stop_position)
        return 0;
    const int64_t base = lgn_segment_base(entry, block->position);
    struct lgn_segment segment;
    int64_t count =
        lgn_segment_open(&segment, matching->index->file.disk, entry->id, base, LGN_SEGMENT_READ);
    if (count >= 0)
        count =
            lgn_segment_read(&segment, matching->buffer,
                             lgn_min(block->length, LGN_BLOCK_STORED_MAX), block->position - base);
    lgn_segment_close(&segment);
    if (count < LGN_FRAME_HEADER)
        return count < 0 && count != -ENOENT ? (int)count : 0;
    const struct lgn_stored_frames frames =
        lgn_stored_frames_of(matching->buffer, (int32_t)count, lgn_get_i32(matching->buffer),
                             lgn_frame_place_of(entry, block->position));
    /* The headers hold the checksums, so if they match, a payload that does not is damaged. */
    struct lgn_block headers = *block;
    headers.checksum = LGN_CHECKSUM_NONE;
    return lgn_block_check(&headers, &frames, 0, false).flaw == LGN_FLAW_NONE;
}

/* Whether the recording has only been ended or cut since, so that a block which fails to match
 * shows damage. Segments migrated to its end leave no trace in the entry, but they differ
 * throughout. */
static int has_only_ended(const struct matching *matching, int64_t count)
{
    const struct lgn_index *index = matching->index;
    const struct lgn_catalog_entry *entry = &index->entry;
    if (index->standing != LGN_INDEX_OUTDATED || !has_same_request(entry, &index->copy))
        return 0;
    if (lgn_entry_is_active(&index->copy))
        return 1;
    struct lgn_block block = {0};
    int64_t slot = count - 1;
    int rc = lgn_index_previous_valid(index, &slot, &block);
    if (rc <= 0 || (rc = lgn_index_seek(index, lgn_segment_base(entry, block.position), &slot)) < 0)
        return rc;
    rc = lgn_index_next_valid(index, &slot, count, &block);
    return rc <= 0 ? rc : still_matches(&block, matching);
}

static int keep_what_matches(struct lgn_index *index)
{
    const struct matching matching = {index, malloc(LGN_BLOCK_STORED_MAX)};
    if (!matching.buffer)
        return lgn_fail_no_memory();
    int64_t count = 0;
    int rc = 0;
    if (!lgn_entry_is_active(&index->entry) &&
        (rc = lgn_index_seek(index, index->entry.stop_position, &count)) >= 0)
        rc = has_only_ended(&matching, count);
    if (rc == 0)
        rc = lgn_index_search(index, still_matches, &matching, &count);
    free(matching.buffer);
    index->state = count < 0
                       ? (struct lgn_index_state){0}
                       : (struct lgn_index_state){.first = index->state.first, .count = count};
    return (int)lgn_min(rc, 0);
}

/* Each block has its own CRC, so they outlive the summary, and show which version they are of. */
static int salvage(struct lgn_index *index)
{
    int rc = 0;
    for (int version = LGN_INDEX_VERSION; rc >= 0 && version >= 1; version--) {
        index->is_version_1 = version == 1;
        index->state.count = LGN_INDEX_GROWING;
        if ((rc = keep_what_matches(index)) >= 0 && index->state.count > 0)
            return 0;
    }
    index->is_version_1 = false;
    return rc;
}

static int open_index(struct lgn_index *index, struct lgn_disk *disk,
                      const struct lgn_catalog_entry *entry, int flags, bool matches)
{
    *index = (struct lgn_index){0};
    memcpy(&index->entry, entry, LGN_ENTRY_FIXED);
    int rc = lgn_file_open(&index->file, disk, lgn_index_name(entry->id).text, flags);
    if (rc >= 0)
        rc = read_summary(index);
    if (rc >= 0 && index->state.first < 0)
        rc = lgn_file_open(&index->earlier, disk, lgn_index_earlier_name(entry->id).text, flags);
    if (rc == -ENOENT && (flags & LGN_DISK_CREATE) != LGN_DISK_CREATE) {
        index->state.first = 0;
        rc = 0;
    }
    if (rc >= 0 && index->standing == LGN_INDEX_OUTDATED && matches)
        rc = keep_what_matches(index);
    if (rc >= 0 && index->standing == LGN_INDEX_DAMAGED)
        rc = salvage(index);
    if (rc < 0)
        lgn_index_close(index);
    return rc;
}

int lgn_index_open(struct lgn_index *index, struct lgn_disk *disk,
                   const struct lgn_catalog_entry *entry, int flags)
{
    return open_index(index, disk, entry, flags, true);
}

int lgn_index_open_locally(struct lgn_index *index, struct lgn_disk *disk,
                           const struct lgn_catalog_entry *entry)
{
    lgn_segments_stay_local();
    const int rc = open_index(index, disk, entry, 0, true);
    if (!lgn_segments_end_local())
        return rc;
    lgn_index_close(index);
    return open_index(index, disk, entry, 0, false);
}

bool lgn_index_has_stopped_since(const struct lgn_index *index)
{
    return index->standing == LGN_INDEX_OUTDATED && lgn_entry_is_active(&index->entry) &&
           !lgn_entry_is_active(&index->copy) && has_same_request(&index->entry, &index->copy);
}

void lgn_index_close(struct lgn_index *index)
{
    lgn_file_close(&index->file);
    lgn_file_close(&index->earlier);
}

int64_t lgn_index_count(const struct lgn_index *index)
{
    if (index->state.count != LGN_INDEX_GROWING)
        return index->state.count;
    const int64_t length = lgn_file_length(&index->file);
    if (length < 0)
        return length;
    return lgn_max((length - LGN_INDEX_BLOCKS_OFFSET) / lgn_index_block_size(index),
                   lgn_max(index->state.first, 0));
}

/* The earlier file is laid out backwards, so that migrating in front appends to it. */
static int64_t offset_of(const struct lgn_index *index, int64_t slot, int count)
{
    return slot < 0 ? -(slot + count) * lgn_index_block_size(index)
                    : lgn_index_slot_offset(index, slot);
}

/* In place, so from the last to the first. */
static void widen(struct lgn_block *blocks, int count)
{
    while (count-- > 0) {
        struct lgn_block_v1 old;
        memcpy(&old, (const char *)blocks + (size_t)count * sizeof old, sizeof old);
        blocks[count] = lgn_block_from_v1(&old);
    }
}

static void narrow(struct lgn_block *blocks, int count)
{
    for (int i = 0; i < count; i++) {
        const struct lgn_block_v1 old = lgn_block_to_v1(&blocks[i]);
        memcpy((char *)blocks + (size_t)i * sizeof old, &old, sizeof old);
    }
}

static void reverse(struct lgn_block *blocks, int count)
{
    for (int i = 0; i < count / 2; i++) {
        const struct lgn_block block = blocks[i];
        blocks[i] = blocks[count - 1 - i];
        blocks[count - 1 - i] = block;
    }
}

int lgn_index_read(const struct lgn_index *index, int64_t slot, struct lgn_block *blocks,
                   int capacity, int flags)
{
    const bool is_growing = slot >= 0 && index->state.count == LGN_INDEX_GROWING;
    const int64_t end = slot < 0 ? 0 : index->state.count;
    const int wanted = is_growing ? capacity : (int)lgn_min(capacity, end - slot);
    if (wanted <= 0)
        return 0;
    const int64_t size = lgn_index_block_size(index);
    const struct lgn_file *file = slot < 0 ? &index->earlier : &index->file;
    const struct lgn_disk_op op = {.verb = LGN_DISK_READ,
                                   .handle = file->handle,
                                   .flags = flags,
                                   .bytes = blocks,
                                   .offset = offset_of(index, slot, wanted),
                                   .length = wanted * size};
    const int64_t count = file->disk->execute(file->disk, &op);
    if (count == -EAGAIN)
        return -EAGAIN;
    if (count < 0)
        return lgn_disk_fail(file->disk, count, "read", file->name.text);
    if (count < op.length && flags & LGN_DISK_NO_WAIT && (!is_growing || (count && count < size)))
        return -EAGAIN;
    if (slot < 0)
        memset((char *)blocks + count, 0, (size_t)(op.length - count));
    const int given = slot < 0 ? wanted : (int)(count / size);
    if (index->is_version_1)
        widen(blocks, given);
    if (slot < 0)
        reverse(blocks, given);
    return given;
}

int lgn_index_get(const struct lgn_index *index, int64_t slot, struct lgn_block *block)
{
    const int count = slot < index->state.first ? 0 : lgn_index_read(index, slot, block, 1, 0);
    return count <= 0 ? count : lgn_block_is_valid(block, &index->entry);
}

int lgn_index_next_valid(const struct lgn_index *index, int64_t *slot, int64_t end,
                         struct lgn_block *block)
{
    while (*slot < end) {
        struct lgn_block blocks[PROBE];
        const int count = lgn_index_read(index, *slot, blocks, (int)lgn_min(PROBE, end - *slot), 0);
        if (count <= 0)
            return count;
        for (int i = 0; i < count; i++, ++*slot) {
            *block = blocks[i];
            if (lgn_block_is_valid(block, &index->entry))
                return 1;
        }
    }
    return 0;
}

int lgn_index_previous_valid(const struct lgn_index *index, int64_t *slot, struct lgn_block *block)
{
    const int64_t length = lgn_file_is_open(&index->file) ? lgn_file_length(&index->file) : 0;
    const int64_t earlier =
        lgn_file_is_open(&index->earlier) ? lgn_file_length(&index->earlier) : 0;
    if (length < 0 || earlier < 0)
        return (int)lgn_min(length, earlier);
    /* A summary can name far more slots than the files hold. */
    const int64_t size = lgn_index_block_size(index);
    const int64_t first = lgn_max(index->state.first, -earlier / size);
    *slot = lgn_min(*slot, lgn_max(length - LGN_INDEX_BLOCKS_OFFSET, 0) / size - 1);
    for (; *slot >= first; --*slot) {
        const int rc = lgn_index_get(index, *slot, block);
        if (rc != 0)
            return rc;
    }
    return 0;
}

int lgn_index_search(const struct lgn_index *index,
                     int (*is_before)(const struct lgn_block *block, const void *context),
                     const void *context, int64_t *slot)
{
    int64_t low = index->state.first;
    int64_t high = lgn_index_count(index);
    if (high < 0)
        return (int)high;
    while (low < high) {
        const int64_t middle = low + (high - low) / 2;
        int64_t probe = middle;
        struct lgn_block block;
        int rc = lgn_index_next_valid(index, &probe, high, &block);
        if (rc > 0)
            rc = is_before(&block, context);
        if (rc < 0)
            return rc;
        if (rc > 0)
            low = probe + 1;
        else
            high = middle;
    }
    *slot = low;
    return 0;
}

static int ends_by(const struct lgn_block *block, const void *position)
{
    return lgn_block_end(block) <= *(const int64_t *)position;
}

int lgn_index_seek(const struct lgn_index *index, int64_t position, int64_t *slot)
{
    return lgn_index_search(index, ends_by, &position, slot);
}

int lgn_index_put(struct lgn_index *index, int64_t slot, const struct lgn_block *blocks, int count)
{
    LGN_CHECK(slot >= 0 || slot + count <= 0);
    int rc = 0;
    if (slot < 0 && !lgn_file_is_open(&index->earlier))
        rc = lgn_file_open(&index->earlier, index->file.disk,
                           lgn_index_earlier_name(index->entry.id).text, LGN_DISK_CREATE);
    for (int done = 0; rc >= 0 && done < count; done += PART) {
        struct lgn_block part[PART];
        const int size = (int)lgn_min(PART, count - done);
        memcpy(part, blocks + done, (size_t)size * sizeof *part);
        if (slot < 0)
            reverse(part, size);
        if (index->is_version_1)
            narrow(part, size);
        rc =
            lgn_file_write(slot < 0 ? &index->earlier : &index->file, part,
                           size * lgn_index_block_size(index), offset_of(index, slot + done, size));
    }
    return rc;
}

int lgn_index_copy(const struct lgn_index *source, struct lgn_index *target,
                   struct lgn_index_copying copy)
{
    struct lgn_block blocks[PART];
    while (copy.from < copy.to) {
        int64_t wanted = lgn_min(LGN_COUNT_OF(blocks), copy.to - copy.from);
        if (copy.slot < 0)
            wanted = lgn_min(wanted, -copy.slot);
        const int count = lgn_index_read(source, copy.from, blocks, (int)wanted, 0);
        if (count <= 0)
            return count;
        for (int i = 0; i < count; i++) {
            if (copy.steps == 0 || !lgn_block_is_valid(&blocks[i], &source->entry))
                continue;
            blocks[i].time.steps = (int32_t)(blocks[i].time.steps + copy.steps);
            lgn_record_stamp(&blocks[i], sizeof blocks[i]);
        }
        const int rc = lgn_index_put(target, copy.slot, blocks, count);
        if (rc < 0)
            return rc;
        copy.from += count;
        copy.slot += count;
    }
    return 0;
}

int lgn_index_write_summary(const struct lgn_index *index, const struct lgn_index_state *state,
                            const uint8_t *image, int32_t size)
{
    struct {
        struct image_header header;
        uint8_t image[IMAGE_MAX];
    } whole;
    whole.header.size = size <= IMAGE_MAX ? size : 0;
    memcpy(whole.image, image, (size_t)whole.header.size);
    const size_t length = sizeof whole.header + (size_t)whole.header.size;
    lgn_record_stamp(&whole, length);

    const struct lgn_file *file = &index->file;
    struct summary summary = {.version = index->is_version_1 ? 1 : LGN_INDEX_VERSION,
                              .block_run_id = state->block_run_id};
    memcpy(summary.state, state, sizeof summary.state);
    memcpy(summary.magic, MAGIC, sizeof summary.magic);
    memcpy(summary.entry, image + sizeof(struct lgn_entry_header), LGN_ENTRY_FIXED);
    lgn_record_stamp(&summary, summary_size(summary.version));
    const int rc = lgn_file_write(file, &summary, (int64_t)summary_size(summary.version), 0);
    return rc < 0 ? rc : lgn_file_write(file, &whole, (int64_t)length, LGN_INDEX_ENTRY_OFFSET);
}

int lgn_index_create(struct lgn_index *index, struct lgn_disk *disk)
{
    const int rc = lgn_file_open(&index->file, disk, lgn_index_new_name(index->entry.id).text,
                                 LGN_DISK_CREATE);
    return rc < 0 ? rc : lgn_file_resize(&index->file, 0);
}

int lgn_index_finish(const struct lgn_index *index, const struct lgn_catalog_slot *slot,
                     enum lgn_checksum checksum)
{
    uint8_t *image = malloc((size_t)slot->size);
    if (!image)
        return lgn_fail_no_memory();
    lgn_entry_encode(&slot->entry, LGN_ENTRY_VALID, checksum, image, slot->size);
    const int rc = lgn_index_write_summary(index, &index->state, image, slot->size);
    free(image);
    return rc < 0 ? rc : lgn_file_sync(&index->file, LGN_FOR_SEALED_BLOCKS);
}

int lgn_index_read_entry(struct lgn_disk *disk, int64_t id, struct lgn_catalog_entry *entry,
                         uint8_t buffer[LGN_INDEX_BLOCKS_OFFSET])
{
    memset(buffer, 0, LGN_INDEX_BLOCKS_OFFSET);
    struct lgn_file file;
    int64_t count = lgn_file_open(&file, disk, lgn_index_name(id).text, 0);
    if (count >= 0)
        count = lgn_file_read(&file, buffer, LGN_INDEX_BLOCKS_OFFSET, 0);
    lgn_file_close(&file);
    if (count < 0)
        return count == -ENOENT ? 0 : (int)count;
    if (is_of_later_version(buffer))
        return fail_later_version(disk, id);
    struct lgn_index_state state;
    if (decode_summary(buffer, &state, entry) != LGN_INDEX_CURRENT || entry->id != id)
        return 0;

    const uint8_t *record = buffer + LGN_INDEX_ENTRY_OFFSET;
    const int32_t size = lgn_get_i32(record + offsetof(struct image_header, size));
    struct lgn_catalog_entry whole;
    enum lgn_entry_state ignored = LGN_ENTRY_VALID;
    if (size > 0 && size <= IMAGE_MAX &&
        lgn_record_is_intact(record, sizeof(struct image_header) + (size_t)size) &&
        lgn_entry_decode(&whole, &ignored, record + sizeof(struct image_header), size)) {
        entry->stripped_channel = whole.stripped_channel;
        entry->original_channel = whole.original_channel;
        entry->source_identity = whole.source_identity;
    }
    return 1;
}
