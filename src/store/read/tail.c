#include "store/read/tail.h"

#include "store/read/source.h"

/* A recovery that was itself cut off leaves its own blocks among the writer's, with other bounds.
 */
static bool follows(const struct lgn_block *block, const struct lgn_block *last)
{
    return last->length == 0 || (block->position == lgn_block_end(last) &&
                                 lgn_block_times_are_ordered(&last->time, &block->time));
}

int64_t lgn_tail_slot(const struct lgn_index *index)
{
    struct lgn_block blocks[LGN_SOURCE_BLOCKS], last = {0};
    const int64_t held = lgn_index_count(index);
    if (held < 0)
        return held;
    for (int64_t slot = lgn_max(lgn_min(index->checkpoint.count, held), index->state.first);;) {
        const int count = lgn_index_read(index, slot, blocks, LGN_SOURCE_BLOCKS, 0);
        if (count <= 0)
            return count < 0 ? count : slot;
        for (int i = 0; i < count; i++, slot++) {
            if (!lgn_block_is_valid(&blocks[i], &index->entry) || !follows(&blocks[i], &last))
                return slot;
            last = blocks[i];
        }
    }
}

/* A crash explains damage only from `trusted` on. Damage before that does not end the recording,
 * unless nothing intact follows it. */
static int scan_to_end(struct lgn_source *source, int64_t trusted, struct lgn_tail *tail)
{
    tail->end = source->position;
    for (;;) {
        const int64_t from = source->position;
        int rc = lgn_source_walk(source, LGN_STORED_MAX, NULL, NULL);
        if (source->position > from)
            tail->end = source->position;
        if (rc != -EBADMSG)
            return rc;
        if (source->position == tail->end)
            tail->damage = source->damage;
        if (source->position >= trusted)
            return 0;
        if ((rc = lgn_source_skip_damage(source, trusted)) < 0)
            return rc;
    }
}

/* Our own run: only what the checkpoint does not vouch for is read, and after a crash of the
 * process alone, only what the index does not. */
static int find_own(struct lgn_source *source, struct lgn_tail *tail)
{
    const struct lgn_index *index = &source->index;
    const int64_t floor = lgn_max(index->state.run_position, source->entry.start_position);
    tail->synced_position = index->checkpoint.position;
    int64_t trusted = lgn_max(tail->synced_position, floor);
    struct lgn_block block;
    int rc = 0;
    if (source->disk->boot_id != 0 && source->disk->boot_id == index->state.run_boot_id) {
        const int64_t count = lgn_index_count(index);
        if ((rc = count < 0 ? (int)count : lgn_index_get(index, count - 1, &block)) > 0)
            trusted = lgn_max(trusted, lgn_block_end(&block));
    }
    int64_t slot = 0;
    if (rc >= 0 && (rc = lgn_index_seek(index, trusted, &slot)) >= 0)
        rc = lgn_index_get(index, slot - 1, &block);
    if (rc < 0)
        return rc;
    lgn_source_move(source, rc > 0 ? lgn_max(block.position, floor) : floor);
    return scan_to_end(source, trusted, tail);
}

struct last_frame {
    int64_t position;
    int32_t length;
    bool is_unchecked;
};

static int remember(void *context, const struct lgn_frame *frame, int64_t position)
{
    *(struct last_frame *)context =
        (struct last_frame){position, frame->length, frame->type != LGN_FRAME_PAD};
    return 0;
}

/* A write that a crash interrupts stops at a page boundary. With no checksum, all that shows it is
 * a last page of zeros. A few zeros are more likely the end of a number. */
static int cut_if_half_written(struct lgn_source *source, const struct last_frame *last,
                               struct lgn_tail *tail)
{
    const int64_t base = lgn_segment_base(&source->entry, last->position);
    const int64_t end = last->position - base + last->length;
    const int64_t page = lgn_align_down(end - LGN_FRAME_HEADER, LGN_DISK_PAGE);
    if (page <= last->position - base)
        return 0;
    struct lgn_file file;
    int64_t used =
        lgn_file_open(&file, source->disk, lgn_segment_name(source->entry.id, base).text, 0);
    if (used >= 0)
        used = lgn_file_data_end(&file, page, end);
    lgn_file_close(&file);
    if (used == page) {
        tail->end = last->position;
        tail->damage = "the last frame has no checksum, and ends in a page of zeros";
    }
    return (int)lgn_min(used, 0);
}

/* Stock's run: as stock does, take the highest segment for the last. */
static int find_foreign(struct lgn_source *source, struct lgn_segment_list *segments,
                        struct lgn_tail *tail)
{
    const struct lgn_catalog_entry *entry = &source->entry;
    int rc = lgn_segment_list_make(segments, source->disk);
    if (rc < 0)
        return rc;
    const int64_t highest = lgn_segment_list_highest(segments, entry->id);
    tail->synced_position = lgn_max(lgn_segment_base(entry, highest), entry->start_position);
    lgn_source_move(source, tail->synced_position);
    struct last_frame last = {0};
    rc = lgn_source_walk(source, LGN_STORED_MAX, remember, &last);
    if (rc != -EBADMSG)
        return rc;
    tail->end = source->position;
    tail->damage = source->damage;
    if (last.is_unchecked && source->inference.checksum == LGN_CHECKSUM_NONE)
        return cut_if_half_written(source, &last, tail);
    return 0;
}

int lgn_tail_find(struct lgn_tail *tail, struct lgn_disk *disk,
                  const struct lgn_catalog_entry *entry, struct lgn_segment_list *segments)
{
    struct lgn_source source;
    lgn_source_init(&source, disk, entry, entry->start_position);
    source.may_be_torn = true;
    *tail = (struct lgn_tail){.end = entry->start_position};
    int rc = lgn_source_open_index(&source);
    if (rc >= 0)
        rc = source.index.state.count == LGN_INDEX_GROWING ? find_own(&source, tail)
                                                           : find_foreign(&source, segments, tail);
    lgn_source_close(&source);
    return rc;
}
