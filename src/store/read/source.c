/* Frames are read straight into their destination and checked there, so the kernel's copy is the
 * only one. Just a block that is entered in the middle goes through the scratch buffer. */
#include "store/read/source.h"

#include <inttypes.h>
#include <stdlib.h>

#include "store/segments/list.h"

/* Two whole frames, which inferring a checksum may need. */
enum { UNSEALED_MIN = 2 * LGN_STORED_FRAME_MAX };

void lgn_source_init(struct lgn_source *source, struct lgn_disk *disk,
                     const struct lgn_catalog_entry *entry, int64_t position)
{
    *source = (struct lgn_source){.disk = disk,
                                  .position = position,
                                  .is_on_frame = position == entry->start_position,
                                  .inference.entry_session_id = entry->session_id};
    memcpy(&source->entry, entry, LGN_ENTRY_FIXED);
}

void lgn_source_close(struct lgn_source *source)
{
    lgn_index_close(&source->index);
    lgn_segment_close(&source->segment);
}

void lgn_source_move(struct lgn_source *source, int64_t position)
{
    source->position = position;
    source->is_on_frame = true;
    source->has_slot = false;
}

int lgn_source_open_index(struct lgn_source *source)
{
    const int rc =
        source->has_index ? 0 : lgn_index_open(&source->index, source->disk, &source->entry, 0);
    source->has_index = rc >= 0;
    return rc;
}

/* ---- Failures ---- */

static int fail_damaged(struct lgn_source *source, const char *damage, int64_t end)
{
    const int64_t base = lgn_segment_base(&source->entry, source->position);
    source->damage = damage;
    source->damage_end = end;
    return lgn_fail(-EBADMSG,
                    "recording %" PRId64 LGN_DAMAGE_WORDS "%" PRId64
                    ", in %s/%s: %s; longeron verify shows where it can be replayed from",
                    source->entry.id, source->position, source->disk->path,
                    lgn_segment_label(source->entry.id, base).text, damage);
}

static int fail_off_frame(const struct lgn_source *source)
{
    return lgn_fail(-ERANGE,
                    "no frame of recording %" PRId64 " begins at position %" PRId64
                    "; start from a position that the stream or the catalog gave",
                    source->entry.id, source->position);
}

static int fail_unreadable(const struct lgn_source *source, int code)
{
    return lgn_fail(code, "recording %" PRId64 " cannot be read at position %" PRId64 ": %s",
                    source->entry.id, source->position, lgn_errmsg());
}

static int fail_flawed(struct lgn_source *source, enum lgn_flaw flaw, const struct lgn_block *block)
{
    static const char *const damage[] = {
        [LGN_FLAW_NOT_A_FRAME] = "the frame before runs past this position",
        [LGN_FLAW_CUT_SHORT] = "a frame runs past the end of the data",
        [LGN_FLAW_NO_FRAME] = "there are zeros where a frame should be",
        [LGN_FLAW_HEADER] = "a frame's header has changed",
        [LGN_FLAW_PAYLOAD] = "a frame fails its checksum",
        [LGN_FLAW_BLOCK] = "a block's headers fail their checksum",
    };
    const bool lacks_header = flaw == LGN_FLAW_NO_FRAME || flaw == LGN_FLAW_HEADER;
    if (!source->is_on_frame && (flaw == LGN_FLAW_NOT_A_FRAME || (!block && lacks_header)))
        return fail_off_frame(source);
    return fail_damaged(source, damage[flaw],
                        block && flaw == LGN_FLAW_BLOCK ? lgn_block_end(block)
                                                        : source->position + LGN_FRAME_HEADER);
}

/* ---- Finding the block and the file ---- */

/* Reads the slots from `slot` on, and returns how many. */
static int fetch_blocks(struct lgn_source *source, int64_t slot, bool may_wait)
{
    const int count = lgn_index_read(&source->index, slot, source->blocks, LGN_SOURCE_BLOCKS,
                                     may_wait ? 0 : LGN_DISK_NO_WAIT);
    source->block_at = source->block_count = 0;
    for (int i = 0; i < count; i++)
        if (lgn_block_is_valid(&source->blocks[i], &source->entry))
            source->blocks[source->block_count++] = source->blocks[i];
    source->next_slot = lgn_max(source->next_slot, slot + lgn_max(count, 0));
    return count;
}

/* Sealing frames after the fact leaves out just the damaged ones, and so takes from them the
 * neighbours that showed which checksum they should bear out. */
static void infer_from(struct lgn_source *source, const struct lgn_block *neighbour)
{
    if (neighbour && neighbour->flags & LGN_BLOCK_UNTIMED && !source->inference.is_certain) {
        source->inference.is_known = true;
        source->inference.checksum = (enum lgn_checksum)neighbour->checksum;
    }
}

/* Leaves `block_at` on the first block that ends beyond the position, if one has been fetched. */
static bool has_fetched_block(struct lgn_source *source)
{
    for (; source->block_at < source->block_count; source->block_at++) {
        const struct lgn_block *block = &source->blocks[source->block_at];
        if (lgn_block_end(block) > source->position)
            return true;
        infer_from(source, block);
    }
    return false;
}

static int find_block(struct lgn_source *source, bool may_wait)
{
    if (!source->has_slot) {
        int rc = may_wait ? lgn_source_open_index(source) : -EAGAIN;
        if (rc >= 0)
            rc = lgn_index_seek(&source->index, source->position, &source->next_slot);
        if (rc < 0)
            return rc;
        /* Beginning a block early shows what precedes a gap. */
        source->next_slot = lgn_max(source->next_slot - 1, source->index.state.first);
        source->has_slot = true;
        source->block_at = source->block_count = 0;
    }
    const struct lgn_index_state *state = &source->index.state;
    for (int count = 0; !has_fetched_block(source);) {
        /* A writer's last block grows in its slot, so that is read again. If it was alone and no
         * longer, the next read tells the file's end from a page that is not cached. */
        const bool may_have_grown = state->count == LGN_INDEX_GROWING && count != 1 &&
                                    source->next_slot > lgn_max(state->run_slot, state->first);
        if ((count = fetch_blocks(source, source->next_slot - may_have_grown, may_wait)) <= 0)
            return count;
    }
    return 0;
}

static const struct lgn_block *block_ahead(const struct lgn_source *source, int distance)
{
    const int at = source->block_at + distance;
    return at < source->block_count ? &source->blocks[at] : NULL;
}

const struct lgn_block *lgn_source_block(const struct lgn_source *source)
{
    const struct lgn_block *block = block_ahead(source, 0);
    return block && block->position <= source->position ? block : NULL;
}

static int find_segment(struct lgn_source *source, bool may_wait)
{
    const int64_t base = lgn_segment_base(&source->entry, source->position);
    if (lgn_segment_is_open(&source->segment) && source->segment.base == base)
        return 0;
    if (!may_wait)
        return -EAGAIN;
    lgn_segment_close(&source->segment);
    const int rc =
        lgn_segment_open(&source->segment, source->disk, source->entry.id, base, LGN_SEGMENT_READ);
    if (rc == -ENOENT)
        return fail_damaged(source, "the file is missing", base + source->entry.segment_length);
    return rc;
}

static int locate(struct lgn_source *source, bool may_wait)
{
    int rc = find_block(source, may_wait);
    if (rc >= 0)
        rc = find_segment(source, may_wait);
    return rc >= 0 || rc == -EAGAIN || rc == -EBADMSG ? rc : fail_unreadable(source, rc);
}

/* ---- Reading ---- */

static void erase(const struct lgn_stored_frames *frames, int64_t from, int64_t to)
{
    from = lgn_max(from, sizeof frames->first.length);
    if (from < to)
        memset(frames->bytes + from, 0, (size_t)(to - from));
}

static int load(struct lgn_source *source, struct lgn_stored_frames *frames, void *bytes,
                int64_t position, int64_t length, bool may_wait)
{
    int32_t first_length = 0;
    const int64_t base = source->segment.base;
    const int64_t count = lgn_segment_read_frames(&source->segment, bytes, &first_length, length,
                                                  position - base, may_wait);
    *frames = lgn_stored_frames_of(bytes, (int32_t)lgn_max(count, 0), first_length,
                                   lgn_frame_place_of(&source->entry, position));
    if (count == length || (count >= 0 && may_wait))
        return 0;
    erase(frames, 0, count >= 0 || count == -EAGAIN ? count : length);
    if (count >= 0 || count == -EAGAIN)
        return -EAGAIN;
    const struct lgn_disk_name label = lgn_segment_label(source->entry.id, base);
    return fail_unreadable(source, lgn_disk_fail(source->disk, count, "read", label.text));
}

/* Makes the checked frames in [from, to) ready, as far as the limits allow. Returns where it
 * stopped. `origin` is the position of the first byte of `frames`. */
static int32_t release(const struct lgn_source *source, struct lgn_read *read,
                       const struct lgn_stored_frames *frames, int64_t origin, int32_t from,
                       int32_t to)
{
    const int64_t limit = read->limit - origin;
    const int64_t end = read->end - origin;
    while (from < to) {
        struct lgn_frame *frame = (struct lgn_frame *)(void *)(frames->bytes + from);
        const int32_t next = from + lgn_frame_extent(from ? frame->length : frames->first.length);
        if (from >= end || next > limit) {
            read->at_limit = true;
            break;
        }
        if (!source->as_stored) {
            frame->session_id = read->session_id;
            frame->stream_id = read->stream_id;
        }
        from = next;
    }
    return from;
}

static int64_t stored_length(const struct lgn_block *block)
{
    return lgn_min(block->length, LGN_BLOCK_STORED_MAX);
}

static int64_t wished_length(const struct lgn_read *read)
{
    return read->max_length > 0 ? lgn_min(read->max_length, LGN_READ_CAPACITY) : LGN_READ_CAPACITY;
}

/* How many blocks from here on to read at once, and their length in the file. */
static int gather(const struct lgn_source *source, const struct lgn_read *read, int64_t *length)
{
    const struct lgn_block *last = block_ahead(source, 0);
    const int64_t term_end =
        source->position + lgn_frame_place_of(&source->entry, source->position).term_remaining;
    const int64_t wanted_end = lgn_min(term_end, lgn_min(read->limit, read->end));
    *length = stored_length(last);
    int count = 1;
    for (const struct lgn_block *next; (next = block_ahead(source, count)); count++) {
        const int64_t longer = next->position - source->position + stored_length(next);
        if (next->position != lgn_block_end(last) || next->position >= wanted_end ||
            longer > wished_length(read))
            break;
        *length = longer;
        last = next;
    }
    return count;
}

static int32_t read_blocks(struct lgn_source *source, struct lgn_read *read, bool may_wait)
{
    int64_t length = 0;
    const int count = gather(source, read, &length);
    struct lgn_stored_frames all;
    const int rc = load(source, &all, read->destination, source->position, length, may_wait);
    if (rc < 0)
        return rc;

    int32_t done = 0;
    struct lgn_verdict verdict = {0};
    for (int i = 0; i < count && !verdict.flaw && !read->at_limit; i++) {
        const struct lgn_block *block = block_ahead(source, i);
        if (done > 0 && done > all.count - LGN_FRAME_HEADER)
            break;
        const struct lgn_stored_frames frames =
            lgn_stored_frames_of(all.bytes + done, all.count - done,
                                 done ? lgn_get_i32(all.bytes + done) : all.first.length,
                                 lgn_frame_place_of(&source->entry, block->position));
        verdict = lgn_block_check(block, &frames, 0, source->may_be_torn);
        done += release(source, read, &frames, block->position, 0, verdict.offset);
    }
    erase(&all, done, all.count);
    read->first_length = all.first.length;
    source->is_on_frame = true;
    return done || read->at_limit ? done
                                  : fail_flawed(source, verdict.flaw, block_ahead(source, 0));
}

static int32_t read_rest_of_block(struct lgn_source *source, struct lgn_read *read,
                                  uint8_t *scratch, bool may_wait)
{
    const struct lgn_block *block = block_ahead(source, 0);
    struct lgn_stored_frames frames;
    const int rc = load(source, &frames, scratch, block->position, stored_length(block), may_wait);
    if (rc < 0)
        return rc;
    const int32_t from = (int32_t)(source->position - block->position);
    const struct lgn_verdict verdict = lgn_block_check(block, &frames, from, source->may_be_torn);
    if (verdict.offset == from)
        return fail_flawed(source, verdict.flaw, block);
    const int32_t to = release(source, read, &frames, block->position, from, verdict.offset);
    if (to > from) {
        read->first_length = lgn_get_i32(scratch + from);
        memcpy((char *)read->destination + 4, scratch + from + 4,
               (size_t)(lgn_min(to, frames.count) - from - 4));
    }
    return to - from;
}

/* The bytes from the position that no frame may run past: to the term's end, the recording's, or
 * the next block. */
static int64_t unsealed_room(const struct lgn_source *source)
{
    const struct lgn_block *next = block_ahead(source, 0);
    int64_t room = lgn_frame_place_of(&source->entry, source->position).term_remaining;
    if (next)
        room = lgn_min(room, next->position - source->position);
    if (source->entry.stop_position > source->position)
        room = lgn_min(room, source->entry.stop_position - source->position);
    return room;
}

static int32_t read_unsealed(struct lgn_source *source, struct lgn_read *read, bool may_wait)
{
    /* What lies beyond the limit of an active recording may be half written. */
    const int64_t room = unsealed_room(source);
    const int64_t readable =
        source->position < source->entry.stop_position ? room : read->limit - source->position;
    const int64_t wished = lgn_min(wished_length(read), read->end - source->position);
    const int64_t length = lgn_align_down(
        lgn_min(lgn_min(room, readable), lgn_max(wished, UNSEALED_MIN)), LGN_FRAME_HEADER);
    struct lgn_stored_frames frames;
    const int rc = load(source, &frames, read->destination, source->position, length, may_wait);
    if (rc < 0)
        return rc;
    frames.place.term_remaining = (int32_t)room;

    if (!source->inference.is_known)
        infer_from(source, block_ahead(source, 0));
    const struct lgn_index_state *state = &source->index.state;
    if (state->count == LGN_INDEX_GROWING && source->position >= state->run_position)
        source->inference = (struct lgn_inference){
            .is_certain = true, .checksum = (enum lgn_checksum)state->run_checksum};
    const struct lgn_verdict verdict = lgn_unsealed_check(&frames, 0, &source->inference);
    const int32_t done = release(source, read, &frames, source->position, 0, verdict.offset);
    erase(&frames, done, frames.count);
    read->first_length = frames.first.length;
    if (done == 0 && verdict.flaw == LGN_FLAW_CUT_SHORT && frames.count == length)
        read->at_limit = true;
    return done || read->at_limit ? done : fail_flawed(source, verdict.flaw, NULL);
}

static bool is_at_limit(const struct lgn_source *source, const struct lgn_read *read)
{
    return source->position >= read->end || source->position + LGN_FRAME_HEADER > read->limit;
}

int32_t lgn_source_read(struct lgn_source *source, struct lgn_read *read, uint8_t *scratch,
                        bool may_wait)
{
    if ((read->at_limit = is_at_limit(source, read)))
        return 0;
    if (source->position % LGN_FRAME_HEADER != 0 || source->position < source->entry.start_position)
        return fail_off_frame(source);
    int32_t done = locate(source, may_wait);
    if (done < 0)
        return done;

    const struct lgn_block *block = block_ahead(source, 0);
    if (!block || block->position > source->position)
        done = read_unsealed(source, read, may_wait);
    else if (block->position == source->position)
        done = read_blocks(source, read, may_wait);
    else
        done = read_rest_of_block(source, read, scratch, may_wait);
    if (done > 0) {
        source->position += done;
        source->is_on_frame = true;
        read->at_limit |= is_at_limit(source, read);
    }
    return done;
}

int lgn_source_prepare(struct lgn_source *source, int64_t limit)
{
    const int rc = locate(source, true);
    if (rc < 0)
        return rc;
    /* Reading is what brings pages into the cache. If it fails, so will the read that counts. */
    const struct lgn_block *block = block_ahead(source, 0);
    const int64_t from = block ? lgn_min(block->position, source->position) : source->position;
    const int64_t length =
        lgn_min(limit - from, LGN_READ_CAPACITY) + (int64_t)2 * LGN_STORED_FRAME_MAX;
    void *discarded = malloc((size_t)length);
    if (discarded)
        lgn_segment_read(&source->segment, discarded, length, from - source->segment.base);
    free(discarded);
    return 0;
}

/* ---- Blocking ---- */

static int visit_frames(struct lgn_source *source, const struct lgn_read *read, int32_t length,
                        lgn_frame_visitor *visit, void *context)
{
    const int64_t origin = source->position - length;
    read->destination->length = read->first_length;
    for (int32_t offset = 0; offset < length;) {
        const struct lgn_frame *frame = read->destination + offset / LGN_FRAME_HEADER;
        const int rc = visit(context, frame, origin + offset);
        offset += lgn_frame_extent(frame->length);
        if (rc != 0) {
            lgn_source_move(source, origin + offset);
            return rc;
        }
    }
    return 0;
}

int lgn_source_walk(struct lgn_source *source, int64_t limit, lgn_frame_visitor *visit,
                    void *context)
{
    if (source->position >= limit)
        return 0;
    uint8_t *buffer = malloc(LGN_READ_CAPACITY + LGN_BLOCK_STORED_MAX);
    if (!buffer)
        return lgn_fail_no_memory();
    struct lgn_read read = {.destination = (struct lgn_frame *)(void *)buffer,
                            .limit = limit,
                            .end = limit,
                            .session_id = source->entry.session_id,
                            .stream_id = source->entry.stream_id};
    int rc = 0;
    while (rc == 0 && !read.at_limit) {
        const int32_t length = lgn_source_read(source, &read, buffer + LGN_READ_CAPACITY, true);
        if (length < 0)
            rc = length;
        else if (length > 0 && visit)
            rc = visit_frames(source, &read, length, visit, context);
    }
    free(buffer);
    return rc;
}

/* A damaged stop position can imply more missing files than could be tried one by one. */
static int64_t next_segment_present(const struct lgn_source *source, int64_t limit)
{
    struct lgn_segment_list segments = {0};
    const int rc = lgn_segment_list_make(&segments, source->disk);
    LGN_SEGMENTS_EACH (listed, &segments, source->entry.id)
        if (listed->base > source->position &&
            listed->base == lgn_segment_base(&source->entry, listed->base))
            limit = lgn_min(limit, listed->base);
    lgn_segment_list_free(&segments);
    return rc < 0 ? rc : limit;
}

int lgn_source_skip_damage(struct lgn_source *source, int64_t limit)
{
    int64_t next = lgn_min(limit, lgn_segment_base(&source->entry, source->position) +
                                      source->entry.segment_length);
    if (!lgn_segment_is_open(&source->segment))
        next = next_segment_present(source, limit);
    else if (source->damage_end < next)
        next = lgn_segment_find_frame(source->disk, &source->entry, source->damage_end, next);
    if (next < 0)
        return (int)next;
    source->position = next;
    source->is_on_frame = true;
    return 0;
}
