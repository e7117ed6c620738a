#include "store/tier/bucket_index.h"

#include <stdlib.h>

#include "store/disk/memory.h"
#include "store/index/index.h"
#include "store/segments/compressed.h"

#define BLOCK ((int64_t)sizeof(struct lgn_block))

/* An extent, with both of its slots known. */
struct piece {
    struct lgn_extent extent;
    int64_t slot; /* Its first, in this index. */
    int32_t
        steps; /* To add to its blocks' counts, as a migration has done in the server's index. */
};

struct lgn_bucket_index {
    struct lgn_disk *disk;
    struct lgn_catalog_entry entry; /* Without strings. */
    struct lgn_list pieces;
    int64_t count;
    uint8_t head[LGN_INDEX_BLOCKS_OFFSET];

    /* The object that was last read. */
    struct lgn_compressed *open;
    const struct piece *open_piece;
    const struct lgn_compressed_head *open_head;
};

static int open_object(struct lgn_bucket_index *index, const struct piece *piece, int64_t base)
{
    if (index->open_piece == piece && index->open_head->base == base)
        return 0;
    lgn_compressed_close(index->open);
    index->open_piece = NULL;
    int rc = lgn_compressed_open_object(&index->open, index->disk, &piece->extent, base);
    if (rc >= 0 && (rc = lgn_compressed_head(index->open, &index->open_head)) >= 0)
        index->open_piece = piece;
    return rc;
}

/* ---- Finding a slot ---- */

/* Narrows `range` by the open object. Returns whether that has the slot. */
static bool narrow(struct lgn_extent *range, const struct lgn_compressed_head *head, int64_t slot)
{
    if (slot < head->first_slot) {
        range->to = head->base;
        range->end_slot = head->first_slot;
    } else if (slot >= head->first_slot + head->block_count) {
        range->from = head->base + range->segment_length;
        range->first_slot = head->first_slot + head->block_count;
    } else {
        return true;
    }
    return false;
}

/* Segments have much the same number of blocks, so a guess is usually right. Every third is the
 * middle, in case they do not. */
static int64_t guess(const struct lgn_extent *range, int64_t slot, int tries)
{
    const double share = tries % 3 == 2
                             ? 0.5
                             : (double)(slot - range->first_slot) /
                                   (double)lgn_max(range->end_slot - range->first_slot, 1);
    const int64_t count = lgn_extent_count(range);
    const int64_t nth = share > 0 && share < 1 ? (int64_t)(share * (double)count) : 0;
    return range->from + lgn_min(nth, count - 1) * range->segment_length;
}

/* Opens the object that has the slot, as its series counts them. Returns 0 if none can be read. */
static int find_object(struct lgn_bucket_index *index, const struct piece *piece, int64_t slot)
{
    struct lgn_extent range = piece->extent;
    if (index->open_piece == piece && narrow(&range, index->open_head, slot))
        return 1;
    for (int tries = 0; range.from < range.to; tries++) {
        const int64_t guessed = guess(&range, slot, tries);
        int rc = -EBADMSG;
        for (int64_t base = guessed; rc == -EBADMSG && base < range.to;
             base += range.segment_length)
            rc = open_object(index, piece, base);
        if (rc < 0 && rc != -EBADMSG)
            return rc;
        if (rc == 0 && narrow(&range, index->open_head, slot))
            return 1;
        if (range.from <= guessed)
            range.to = lgn_min(range.to, guessed);
    }
    return 0;
}

/* Returns how many from there on, at least one. With NULL for `blocks`, they cannot be read. */
static int get_blocks(struct lgn_bucket_index *index, const struct piece *piece, int64_t slot,
                      const struct lgn_block **blocks)
{
    *blocks = NULL;
    int rc = find_object(index, piece, slot);
    if (rc > 0)
        rc = lgn_compressed_blocks(index->open, slot - index->open_head->first_slot, blocks);
    return rc == 0 || rc == -EBADMSG ? 1 : rc;
}

/* ---- Opening ---- */

/* An end that cannot be read is left out. */
static int find_ends(struct lgn_bucket_index *index, struct piece *piece)
{
    struct lgn_extent *extent = &piece->extent;
    while (extent->from < extent->to &&
           (extent->first_slot == LGN_SLOT_UNKNOWN || extent->end_slot == LGN_SLOT_UNKNOWN)) {
        const bool is_first = extent->first_slot == LGN_SLOT_UNKNOWN;
        const int64_t last = extent->to - extent->segment_length;
        const int rc = open_object(index, piece, is_first ? extent->from : last);
        if (rc == -EBADMSG)
            *extent = is_first ? lgn_extent_part(extent, extent->from + 1, INT64_MAX)
                               : lgn_extent_part(extent, 0, last);
        else if (rc < 0)
            return rc;
        else if (is_first)
            extent->first_slot = index->open_head->first_slot;
        else
            extent->end_slot = index->open_head->first_slot + index->open_head->block_count;
    }
    return 0;
}

static int get_steps(struct lgn_bucket_index *index, const struct piece *piece, int64_t slot,
                     int64_t *steps)
{
    const struct lgn_block *block = NULL;
    const int rc = get_blocks(index, piece, slot, &block);
    if (block && lgn_block_is_valid(block, &index->entry))
        *steps = block->time.steps;
    return rc;
}

/* Where the slots do not run on, the counts of the clock's steps may not either. */
static int join(struct lgn_bucket_index *index, const struct piece *before, struct piece *piece)
{
    piece->steps = before->steps;
    if (before->extent.key_id == piece->extent.key_id &&
        before->extent.end_slot == piece->extent.first_slot)
        return 0;
    int64_t last = 0, first = 0;
    int rc = get_steps(index, before, before->extent.end_slot - 1, &last);
    if (rc >= 0)
        rc = get_steps(index, piece, piece->extent.first_slot, &first);
    if (before->extent.key_id != piece->extent.key_id || first < last)
        piece->steps = (int32_t)(before->steps + last + 1 - first);
    return rc;
}

static int add_piece(struct lgn_bucket_index *index, const struct lgn_extent *extent)
{
    const struct lgn_catalog_entry *entry = &index->entry;
    const struct piece *before = lgn_list_at(&index->pieces, index->pieces.count - 1);
    struct piece *piece = lgn_list_push_new(&index->pieces, sizeof *piece);
    if (!piece)
        return -ENOMEM;
    *piece = (struct piece){lgn_extent_part(extent, lgn_segment_base(entry, entry->start_position),
                                            entry->stop_position + 1),
                            index->count, 0};
    const int rc = find_ends(index, piece);
    const struct lgn_extent *found = &piece->extent;
    if (rc < 0 || found->from == found->to || found->first_slot < -LGN_INDEX_SLOT_MAX ||
        found->end_slot <= found->first_slot ||
        found->end_slot - found->first_slot > (found->to - found->from) / LGN_FRAME_HEADER ||
        found->end_slot - found->first_slot > LGN_INDEX_SLOT_MAX - index->count) {
        index->open_piece = NULL;
        free(index->pieces.items[--index->pieces.count]);
        return rc;
    }
    index->count += found->end_slot - found->first_slot;
    return before ? join(index, before, piece) : 0;
}

static int make_head(struct lgn_bucket_index *index, const struct lgn_catalog_entry *entry)
{
    struct lgn_memory_disk memory;
    lgn_memory_disk_init(&memory, index->disk->path);
    struct lgn_index made = {.entry = index->entry, .state.count = index->count};
    const struct lgn_catalog_slot slot = {.entry = *entry,
                                          .size = lgn_entry_size(entry, LGN_CATALOG_ALIGNMENT)};
    int64_t rc = lgn_index_create(&made, &memory.disk);
    if (rc >= 0 && (rc = lgn_index_finish(&made, &slot, LGN_CHECKSUM_CRC32C)) >= 0)
        rc = lgn_file_read(&made.file, index->head, sizeof index->head, 0);
    lgn_memory_disk_free(&memory);
    return (int)lgn_min(rc, 0);
}

int lgn_bucket_index_open(struct lgn_bucket_index **opened, struct lgn_disk *disk,
                          const struct lgn_catalog_entry *entry, const struct lgn_extents *extents)
{
    struct lgn_bucket_index *index = calloc(1, sizeof *index);
    if (!index)
        return lgn_fail_no_memory();
    index->disk = disk;
    memcpy(&index->entry, entry, LGN_ENTRY_FIXED);
    int rc = 0;
    LGN_EXTENTS_EACH (extent, extents, entry->id)
        rc = rc < 0 ? rc : add_piece(index, extent);
    if (rc < 0 || (rc = make_head(index, entry)) < 0)
        lgn_bucket_index_close(index);
    else
        *opened = index;
    return rc;
}

void lgn_bucket_index_close(struct lgn_bucket_index *index)
{
    lgn_compressed_close(index->open);
    lgn_list_free_all(&index->pieces);
    free(index);
}

/* ---- Reading ---- */

int64_t lgn_bucket_index_length(const struct lgn_bucket_index *index)
{
    return LGN_INDEX_BLOCKS_OFFSET + index->count * BLOCK;
}

static const struct piece *piece_at(const struct lgn_bucket_index *index, int64_t slot)
{
    size_t low = 0;
    for (size_t high = index->pieces.count; high - low > 1;) {
        const size_t middle = low + (high - low) / 2;
        if (((const struct piece *)index->pieces.items[middle])->slot <= slot)
            low = middle;
        else
            high = middle;
    }
    return index->pieces.items[low];
}

static int get_block(struct lgn_bucket_index *index, int64_t slot, struct lgn_block *block)
{
    const struct piece *piece = piece_at(index, slot);
    const struct lgn_block *found = NULL;
    const int rc = get_blocks(index, piece, piece->extent.first_slot + slot - piece->slot, &found);
    *block = found ? *found : (struct lgn_block){0};
    if (piece->steps != 0 && lgn_block_is_valid(block, &index->entry)) {
        block->time.steps = (int32_t)((int64_t)block->time.steps + piece->steps);
        lgn_record_stamp(block, sizeof *block);
    }
    return rc;
}

int64_t lgn_bucket_index_read(struct lgn_bucket_index *index, void *bytes, int64_t length,
                              int64_t offset)
{
    length = lgn_max(lgn_min(length, lgn_bucket_index_length(index) - offset), 0);
    int64_t done = lgn_max(lgn_min(length, LGN_INDEX_BLOCKS_OFFSET - offset), 0);
    if (done > 0)
        memcpy(bytes, index->head + offset, (size_t)done);
    while (done < length) {
        const int64_t at = offset + done - LGN_INDEX_BLOCKS_OFFSET;
        const int64_t count = lgn_min(length - done, BLOCK - at % BLOCK);
        struct lgn_block block;
        const int rc = get_block(index, at / BLOCK, &block);
        if (rc < 0)
            return rc;
        memcpy((char *)bytes + done, (const char *)&block + at % BLOCK, (size_t)count);
        done += count;
    }
    return length;
}
