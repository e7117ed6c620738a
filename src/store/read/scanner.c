/* Frames are read straight into their destination and checked there, so the kernel's copy is the
 * only one. Just a block that is entered in the middle goes through the scratch buffer. */
#include "store/read/scanner.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/assert.h"
#include "store/segments/list.h"

/* Two whole frames, which inferring a checksum may need. */
enum { UNSEALED_MIN = 2 * LGN_STORED_FRAME_MAX };

void lgn_scanner_init(struct lgn_scanner *scanner, struct lgn_disk *disk,
                      const struct lgn_catalog_entry *entry, int64_t position)
{
    *scanner = (struct lgn_scanner){.disk = disk,
                                    .position = position,
                                    .is_on_frame = position == entry->start_position,
                                    .inference.entry_session_id = entry->session_id};
    memcpy(&scanner->entry, entry, LGN_ENTRY_FIXED);
}

void lgn_scanner_close(struct lgn_scanner *scanner)
{
    lgn_index_close(&scanner->index);
    lgn_segment_close(&scanner->segment);
}

void lgn_scanner_move(struct lgn_scanner *scanner, int64_t position)
{
    scanner->position = position;
    scanner->is_on_frame = true;
    scanner->has_slot = false;
}

int lgn_scanner_open_index(struct lgn_scanner *scanner)
{
    const int rc =
        scanner->has_index ? 0 : lgn_index_open(&scanner->index, scanner->disk, &scanner->entry, 0);
    scanner->has_index = rc >= 0;
    return rc;
}

/* ---- Failures ---- */

static int fail_damaged(struct lgn_scanner *scanner, const char *damage, int64_t end)
{
    const int64_t base = lgn_segment_base(&scanner->entry, scanner->position);
    scanner->damage = damage;
    scanner->damage_end = end;
    return lgn_fail(-EBADMSG,
                    "recording %" PRId64 LGN_DAMAGE_WORDS "%" PRId64
                    ", in %s/%s: %s; longeron verify shows where it can be replayed from",
                    scanner->entry.id, scanner->position, scanner->disk->path,
                    lgn_segment_label(scanner->entry.id, base).text, damage);
}

static int fail_off_frame(const struct lgn_scanner *scanner)
{
    return lgn_fail(-ERANGE,
                    "no frame of recording %" PRId64 LGN_OFF_FRAME_WORDS "%" PRId64
                    "; start from a position that the stream or the catalog gave",
                    scanner->entry.id, scanner->position);
}

static int fail_unreadable(const struct lgn_scanner *scanner, int code)
{
    return lgn_fail(code, "recording %" PRId64 " cannot be read at position %" PRId64 ": %s",
                    scanner->entry.id, scanner->position, lgn_errmsg());
}

static int fail_flawed(struct lgn_scanner *scanner, enum lgn_flaw flaw,
                       const struct lgn_block *block)
{
    static const char *const damage[] = {
        [LGN_FLAW_NOT_A_FRAME] = "the frame before runs past this position",
        [LGN_FLAW_CUT_SHORT] = "a frame runs past the end of the data",
        [LGN_FLAW_NO_FRAME] = "there are zeros where a frame should be",
        [LGN_FLAW_HEADER] = "a frame's header has changed",
        [LGN_FLAW_PAYLOAD] = "a frame fails its checksum",
        [LGN_FLAW_BLOCK] = "a block's headers fail their checksum",
    };
    const char *of_segment = lgn_segment_damage(&scanner->segment);
    if (of_segment && flaw == LGN_FLAW_CUT_SHORT)
        return fail_damaged(scanner, of_segment, scanner->position + LGN_FRAME_HEADER);
    const bool lacks_header = flaw == LGN_FLAW_NO_FRAME || flaw == LGN_FLAW_HEADER;
    if (!scanner->is_on_frame && (flaw == LGN_FLAW_NOT_A_FRAME || (!block && lacks_header)))
        return fail_off_frame(scanner);
    return fail_damaged(scanner, damage[flaw],
                        block && flaw == LGN_FLAW_BLOCK ? lgn_block_end(block)
                                                        : scanner->position + LGN_FRAME_HEADER);
}

/* ---- Finding the block and the file ---- */

/* Reads the slots from `slot` on, and returns how many. */
static int fetch_blocks(struct lgn_scanner *scanner, int64_t slot, bool may_wait)
{
    const int count = lgn_index_read(&scanner->index, slot, scanner->blocks, LGN_SCANNER_BLOCKS,
                                     may_wait ? 0 : LGN_DISK_NO_WAIT);
    scanner->block_at = scanner->block_count = 0;
    for (int i = 0; i < count; i++)
        if (lgn_block_is_valid(&scanner->blocks[i], &scanner->entry))
            scanner->blocks[scanner->block_count++] = scanner->blocks[i];
    scanner->next_slot = lgn_max(scanner->next_slot, slot + lgn_max(count, 0));
    return count;
}

/* Sealing frames after the fact leaves out just the damaged ones, and so takes from them the
 * neighbours that showed which checksum they should bear out. */
static void infer_from(struct lgn_scanner *scanner, const struct lgn_block *neighbour)
{
    if (!neighbour || scanner->inference.is_certain)
        return;
    /* An earlier block says as much as its frames would have, had they been unsealed too. */
    const bool is_earlier = neighbour->position < scanner->position;
    if (neighbour->flags & LGN_BLOCK_UNTIMED ||
        (is_earlier && neighbour->checksum != LGN_CHECKSUM_NONE)) {
        scanner->inference.is_known = true;
        scanner->inference.checksum = (enum lgn_checksum)neighbour->checksum;
    }
}

/* Leaves `block_at` on the first block that ends beyond the position, if one has been fetched. */
static bool has_fetched_block(struct lgn_scanner *scanner)
{
    for (; scanner->block_at < scanner->block_count; scanner->block_at++) {
        const struct lgn_block *block = &scanner->blocks[scanner->block_at];
        if (lgn_block_end(block) > scanner->position)
            return true;
        infer_from(scanner, block);
    }
    return false;
}

static int find_block(struct lgn_scanner *scanner, bool may_wait)
{
    if (!scanner->has_slot) {
        int rc = may_wait ? lgn_scanner_open_index(scanner) : -EAGAIN;
        if (rc >= 0)
            rc = lgn_index_seek(&scanner->index, scanner->position, &scanner->next_slot);
        if (rc < 0)
            return rc;
        /* Beginning a block early shows what precedes a gap. */
        scanner->next_slot = lgn_max(scanner->next_slot - 1, scanner->index.state.first);
        scanner->has_slot = true;
        scanner->block_at = scanner->block_count = 0;
    }
    const struct lgn_index_state *state = &scanner->index.state;
    for (int count = 0; !has_fetched_block(scanner);) {
        /* A writer's last block grows in its slot, so that is read again. If it was alone and no
         * longer, the next read tells the file's end from a page that is not cached. */
        const bool may_have_grown = state->count == LGN_INDEX_GROWING && count != 1 &&
                                    scanner->next_slot > lgn_max(state->run_slot, state->first);
        if ((count = fetch_blocks(scanner, scanner->next_slot - may_have_grown, may_wait)) <= 0)
            return count;
    }
    return 0;
}

static const struct lgn_block *block_ahead(const struct lgn_scanner *scanner, int distance)
{
    const int at = scanner->block_at + distance;
    return at < scanner->block_count ? &scanner->blocks[at] : NULL;
}

const struct lgn_block *lgn_scanner_block(const struct lgn_scanner *scanner)
{
    const struct lgn_block *block = block_ahead(scanner, 0);
    return block && block->position <= scanner->position ? block : NULL;
}

bool lgn_scanner_arrivals(const struct lgn_scanner *scanner, int64_t position,
                          struct lgn_arrival_page *page)
{
    static_assert(LGN_SCANNER_BLOCKS * LGN_BLOCK_PASSES_MAX <= LGN_ARRIVALS_MAX, "they all fit");
    int count = 0;
    const struct lgn_block *block;
    for (int i = 0; position < scanner->position && (block = block_ahead(scanner, i)); i++) {
        if (block->position > position || block->time.time_ns == 0)
            break;
        if (lgn_block_end(block) > position) {
            count += lgn_block_passes(block, page->arrivals + count);
            position = lgn_block_end(block);
        }
    }
    page->count = count;
    page->next_position = position;
    return count > 0;
}

/* Only a whole block's sums are sure to have held, and only checksums tie the payloads to them. */
uint64_t lgn_scanner_proved_run(const struct lgn_scanner *scanner, int64_t from)
{
    const struct lgn_block *first = block_ahead(scanner, 0), *block;
    for (int i = 0; from < scanner->position && (block = block_ahead(scanner, i)); i++) {
        if (block->position != from || block->run_id != first->run_id ||
            block->checksum == LGN_CHECKSUM_NONE)
            return 0;
        from = lgn_block_end(block);
    }
    return first && from == scanner->position ? first->run_id : 0;
}

static int find_segment(struct lgn_scanner *scanner, bool may_wait)
{
    const int64_t base = lgn_segment_base(&scanner->entry, scanner->position);
    if (lgn_segment_is_open(&scanner->segment) && scanner->segment.base == base)
        return 0;
    if (!may_wait)
        return -EAGAIN;
    lgn_segment_close(&scanner->segment);
    const int rc = lgn_segment_open(&scanner->segment, scanner->disk, scanner->entry.id, base,
                                    LGN_SEGMENT_READ);
    if (rc == -ENOENT)
        return fail_damaged(scanner, "the file is missing", base + scanner->entry.segment_length);
    return rc;
}

/* A frame alone cannot show whether it should bear out a checksum, so a read that begins where no
 * block says asks the first frame of the term before it, or at the start that of the next term.
 * What cannot be read shows nothing, and nor does another segment that would have to be fetched. */
static void infer_from_other_frame(struct lgn_scanner *scanner)
{
    const struct lgn_catalog_entry *entry = &scanner->entry;
    const bool is_at_start = scanner->position == entry->start_position;
    const int64_t position =
        is_at_start ? lgn_align_up(scanner->position + 1, entry->term_length)
                    : lgn_max(lgn_align_down(scanner->position - 1, entry->term_length),
                              entry->start_position);
    const int64_t end = is_at_start ? entry->stop_position : scanner->position;
    const int64_t base = lgn_segment_base(entry, position);
    const bool can_ask =
        position < end && (base == lgn_segment_base(entry, scanner->position) ||
                           lgn_segment_is_only_remote(scanner->disk, entry->id, base) == 0);
    struct lgn_frame *frame = can_ask ? malloc(LGN_STORED_FRAME_MAX) : NULL;
    if (!frame)
        return;
    const struct lgn_frame_place place = lgn_frame_place_of(entry, position);
    struct lgn_segment segment;
    int64_t count = lgn_segment_open(&segment, scanner->disk, entry->id, base, LGN_SEGMENT_READ);
    if (count >= 0)
        count = lgn_segment_read(&segment, frame, lgn_min(end - position, LGN_STORED_FRAME_MAX),
                                 position - base);
    lgn_segment_close(&segment);
    if (count >= LGN_FRAME_HEADER && lgn_frame_fits(frame, &place, 0) &&
        frame->type != LGN_FRAME_PAD && lgn_frame_extent(frame->length) <= count) {
        scanner->inference.checksum =
            lgn_frame_checksum_kind(frame, lgn_frame_extent(frame->length), LGN_CHECKSUM_CRC32C);
        scanner->inference.is_known = scanner->inference.checksum != LGN_CHECKSUM_NONE;
    }
    free(frame);
}

static int locate(struct lgn_scanner *scanner, bool may_wait)
{
    const bool is_first = !scanner->has_slot;
    int rc = find_block(scanner, may_wait);
    if (rc >= 0 && is_first && !lgn_scanner_block(scanner) && !scanner->inference.is_known &&
        !scanner->inference.is_certain)
        infer_from_other_frame(scanner);
    if (rc >= 0)
        rc = find_segment(scanner, may_wait);
    return rc >= 0 || rc == -EAGAIN || rc == -EBADMSG ? rc : fail_unreadable(scanner, rc);
}

/* ---- Reading ---- */

static void erase(const struct lgn_stored_frames *frames, int64_t from, int64_t to)
{
    from = lgn_max(from, sizeof frames->first.length);
    if (from < to)
        memset(frames->bytes + from, 0, (size_t)(to - from));
}

static int load(struct lgn_scanner *scanner, struct lgn_stored_frames *frames, void *bytes,
                int64_t position, int64_t length, bool may_wait)
{
    int32_t first_length = 0;
    const int64_t base = scanner->segment.base;
    const int64_t count = lgn_segment_read_frames(&scanner->segment, bytes, &first_length, length,
                                                  position - base, may_wait);
    *frames = lgn_stored_frames_of(bytes, (int32_t)lgn_max(count, 0), first_length,
                                   lgn_frame_place_of(&scanner->entry, position));
    if (count == length || (count >= 0 && may_wait))
        return 0;
    erase(frames, 0, count >= 0 || count == -EAGAIN ? count : length);
    if (count >= 0 || count == -EAGAIN)
        return -EAGAIN;
    return fail_unreadable(scanner, (int)count);
}

/* Makes the checked frames in [from, to) ready, as far as the limits allow. Returns where it
 * stopped. `origin` is the position of the first byte of `frames`. */
static int32_t release(const struct lgn_scanner *scanner, struct lgn_read *read,
                       const struct lgn_stored_frames *frames, int64_t origin, int32_t from,
                       int32_t to)
{
    const int64_t limit = read->limit - origin;
    const int64_t end = read->end - origin;
    if (scanner->as_stored && to <= lgn_min(limit, end))
        return (int32_t)lgn_max(from, to);
    while (from < to) {
        struct lgn_frame *frame = (struct lgn_frame *)(void *)(frames->bytes + from);
        const int32_t next = from + lgn_frame_extent(from ? frame->length : frames->first.length);
        if (from >= end || next > limit) {
            read->at_limit = true;
            break;
        }
        if (!scanner->as_stored) {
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
static int gather(const struct lgn_scanner *scanner, const struct lgn_read *read, int64_t *length)
{
    const struct lgn_block *last = block_ahead(scanner, 0);
    const int64_t term_end =
        scanner->position + lgn_frame_place_of(&scanner->entry, scanner->position).term_remaining;
    const int64_t wanted_end = lgn_min(term_end, lgn_min(read->limit, read->end));
    *length = stored_length(last);
    int count = 1;
    for (const struct lgn_block *next; (next = block_ahead(scanner, count)); count++) {
        const int64_t longer = next->position - scanner->position + stored_length(next);
        if (next->position != lgn_block_end(last) || next->position >= wanted_end ||
            longer > wished_length(read))
            break;
        *length = longer;
        last = next;
    }
    return count;
}

static int32_t read_blocks(struct lgn_scanner *scanner, struct lgn_read *read, bool may_wait)
{
    int64_t length = 0;
    const int count = gather(scanner, read, &length);
    struct lgn_stored_frames all;
    const int rc = load(scanner, &all, read->destination, scanner->position, length, may_wait);
    if (rc < 0)
        return rc;

    int32_t done = 0;
    struct lgn_verdict verdict = {0};
    for (int i = 0; i < count && !verdict.flaw && !read->at_limit; i++) {
        const struct lgn_block *block = block_ahead(scanner, i);
        if (done > 0 && done > all.count - LGN_FRAME_HEADER)
            break;
        const struct lgn_stored_frames frames =
            lgn_stored_frames_of(all.bytes + done, all.count - done,
                                 done ? lgn_get_i32(all.bytes + done) : all.first.length,
                                 lgn_frame_place_of(&scanner->entry, block->position));
        verdict = lgn_block_check(block, &frames, 0, scanner->may_be_torn);
        done += release(scanner, read, &frames, block->position, 0, verdict.offset);
    }
    erase(&all, done, all.count);
    read->first_length = all.first.length;
    scanner->is_on_frame = true;
    return done || read->at_limit ? done
                                  : fail_flawed(scanner, verdict.flaw, block_ahead(scanner, 0));
}

static int32_t read_rest_of_block(struct lgn_scanner *scanner, struct lgn_read *read,
                                  uint8_t *scratch, bool may_wait)
{
    const struct lgn_block *block = block_ahead(scanner, 0);
    struct lgn_stored_frames frames;
    const int rc = load(scanner, &frames, scratch, block->position, stored_length(block), may_wait);
    if (rc < 0)
        return rc;
    const int32_t from = (int32_t)(scanner->position - block->position);
    const struct lgn_verdict verdict = lgn_block_check(block, &frames, from, scanner->may_be_torn);
    if (verdict.offset == from)
        return fail_flawed(scanner, verdict.flaw, block);
    const int32_t to = release(scanner, read, &frames, block->position, from, verdict.offset);
    if (to > from) {
        read->first_length = lgn_get_i32(scratch + from);
        memcpy((char *)read->destination + 4, scratch + from + 4,
               (size_t)(lgn_min(to, frames.count) - from - 4));
    }
    return to - from;
}

/* The bytes from the position that no frame may run past: to the term's end, the recording's, or
 * the next block. */
static int64_t unsealed_room(const struct lgn_scanner *scanner)
{
    const struct lgn_block *next = block_ahead(scanner, 0);
    int64_t room = lgn_frame_place_of(&scanner->entry, scanner->position).term_remaining;
    if (next)
        room = lgn_min(room, next->position - scanner->position);
    if (scanner->entry.stop_position > scanner->position)
        room = lgn_min(room, scanner->entry.stop_position - scanner->position);
    return room;
}

static int32_t read_unsealed(struct lgn_scanner *scanner, struct lgn_read *read, bool may_wait)
{
    /* What lies beyond the limit of an active recording may be half written. */
    const int64_t room = unsealed_room(scanner);
    const int64_t readable =
        scanner->position < scanner->entry.stop_position ? room : read->limit - scanner->position;
    const int64_t wished = lgn_min(wished_length(read), read->end - scanner->position);
    const int64_t length = lgn_align_down(
        lgn_min(lgn_min(room, readable), lgn_max(wished, UNSEALED_MIN)), LGN_FRAME_HEADER);
    struct lgn_stored_frames frames;
    const int rc = load(scanner, &frames, read->destination, scanner->position, length, may_wait);
    if (rc < 0)
        return rc;
    frames.place.term_remaining = (int32_t)room;

    if (!scanner->inference.is_known)
        infer_from(scanner, block_ahead(scanner, 0));
    const struct lgn_index_state *state = &scanner->index.state;
    if (state->count == LGN_INDEX_GROWING && scanner->position >= state->run_position)
        scanner->inference = (struct lgn_inference){
            .is_certain = true, .checksum = (enum lgn_checksum)state->run_checksum};
    scanner->inference.may_be_torn = scanner->may_be_torn;
    const struct lgn_verdict verdict = lgn_unsealed_check(&frames, 0, &scanner->inference);
    const int32_t done = release(scanner, read, &frames, scanner->position, 0, verdict.offset);
    erase(&frames, done, frames.count);
    read->first_length = frames.first.length;
    if (done == 0 && verdict.flaw == LGN_FLAW_CUT_SHORT && frames.count == length)
        read->at_limit = true;
    return done || read->at_limit ? done : fail_flawed(scanner, verdict.flaw, NULL);
}

static bool is_at_limit(const struct lgn_scanner *scanner, const struct lgn_read *read)
{
    return scanner->position >= read->end || scanner->position + LGN_FRAME_HEADER > read->limit;
}

static int32_t read_here(struct lgn_scanner *scanner, struct lgn_read *read, uint8_t *scratch,
                         bool may_wait)
{
    if ((read->at_limit = is_at_limit(scanner, read)))
        return 0;
    if (scanner->position % LGN_FRAME_HEADER != 0 ||
        scanner->position < scanner->entry.start_position)
        return fail_off_frame(scanner);
    int32_t done = locate(scanner, may_wait);
    if (done < 0)
        return done;

    const struct lgn_block *block = block_ahead(scanner, 0);
    if (!block || block->position > scanner->position)
        done = read_unsealed(scanner, read, may_wait);
    else if (block->position == scanner->position)
        done = read_blocks(scanner, read, may_wait);
    else
        done = read_rest_of_block(scanner, read, scratch, may_wait);
    if (done > 0) {
        scanner->position += done;
        LGN_ASSERT(done % LGN_FRAME_HEADER == 0 && scanner->position <= read->limit);
        scanner->is_on_frame = true;
        read->at_limit |= is_at_limit(scanner, read);
    }
    return done;
}

int32_t lgn_scanner_read(struct lgn_scanner *scanner, struct lgn_read *read, uint8_t *scratch,
                         bool may_wait)
{
    const int32_t done = read_here(scanner, read, scratch, may_wait);
    if (done != -EBADMSG || !may_wait || !lgn_segment_is_replaced(&scanner->segment))
        return done;
    lgn_segment_close(&scanner->segment);
    scanner->damage = NULL;
    return read_here(scanner, read, scratch, true);
}

static int prepare_here(struct lgn_scanner *scanner, int64_t limit)
{
    const int rc = locate(scanner, true);
    if (rc < 0)
        return rc;
    /* Reading is what brings pages into the cache. If it fails, so will the read that counts, which
     * must not be left to wait for the object store. */
    const struct lgn_block *block = block_ahead(scanner, 0);
    const int64_t from = block ? lgn_min(block->position, scanner->position) : scanner->position;
    const int64_t length =
        lgn_min(limit - from, LGN_READ_CAPACITY) + (int64_t)2 * LGN_STORED_FRAME_MAX;
    void *discarded = malloc((size_t)length);
    const int64_t count = discarded ? lgn_segment_read(&scanner->segment, discarded, length,
                                                       from - scanner->segment.base)
                                    : lgn_fail_no_memory();
    free(discarded);
    return count < 0 && lgn_segment_is_remote(&scanner->segment)
               ? fail_unreadable(scanner, (int)count)
               : 0;
}

int lgn_scanner_prepare(struct lgn_scanner *scanner, int64_t limit)
{
    const int rc = prepare_here(scanner, limit);
    if (rc < 0 || !lgn_segment_is_replaced(&scanner->segment))
        return rc;
    lgn_segment_close(&scanner->segment);
    return prepare_here(scanner, limit);
}

int lgn_scanner_is_remote(const struct lgn_scanner *scanner)
{
    const int64_t base = lgn_segment_base(&scanner->entry, scanner->position);
    return lgn_segment_is_open(&scanner->segment) && scanner->segment.base == base
               ? lgn_segment_is_remote(&scanner->segment)
               : lgn_segment_is_only_remote(scanner->disk, scanner->entry.id, base);
}

/* ---- Blocking ---- */

static int visit_frames(struct lgn_scanner *scanner, const struct lgn_read *read, int32_t length,
                        lgn_frame_visitor *visit, void *context)
{
    const int64_t origin = scanner->position - length;
    read->destination->length = read->first_length;
    for (int32_t offset = 0; offset < length;) {
        const struct lgn_frame *frame = read->destination + offset / LGN_FRAME_HEADER;
        const bool is_skipped = scanner->skips_padding && frame->type == LGN_FRAME_PAD;
        const int rc = is_skipped ? 0 : visit(context, frame, origin + offset);
        offset += lgn_frame_extent(frame->length);
        if (rc != 0) {
            lgn_scanner_move(scanner, origin + offset);
            return rc;
        }
    }
    return 0;
}

int lgn_scanner_walk(struct lgn_scanner *scanner, int64_t limit, lgn_frame_visitor *visit,
                     void *context)
{
    if (scanner->position >= limit)
        return 0;
    uint8_t *buffer = malloc(LGN_READ_CAPACITY + LGN_BLOCK_STORED_MAX);
    if (!buffer)
        return lgn_fail_no_memory();
    struct lgn_read read = {.destination = (struct lgn_frame *)(void *)buffer,
                            .limit = limit,
                            .end = limit,
                            .session_id = scanner->entry.session_id,
                            .stream_id = scanner->entry.stream_id};
    int rc = 0;
    while (rc == 0 && !read.at_limit) {
        const int32_t length = lgn_scanner_read(scanner, &read, buffer + LGN_READ_CAPACITY, true);
        if (length < 0)
            rc = length;
        else if (length > 0 && visit)
            rc = visit_frames(scanner, &read, length, visit, context);
    }
    free(buffer);
    return rc;
}

/* A damaged stop position can imply more missing files than could be tried one by one. */
static int64_t next_segment_present(const struct lgn_scanner *scanner, int64_t limit)
{
    struct lgn_segment_list segments = {0};
    const int rc = lgn_segment_list_make(&segments, scanner->disk);
    LGN_SEGMENTS_EACH (listed, &segments, scanner->entry.id) {
        const int64_t base = lgn_listed_base_from(listed, scanner->position + 1);
        if (base <= listed->last && base == lgn_segment_base(&scanner->entry, base))
            limit = lgn_min(limit, base);
    }
    lgn_segment_list_free(&segments);
    return rc < 0 ? rc : limit;
}

int lgn_scanner_skip_damage(struct lgn_scanner *scanner, int64_t limit)
{
    int64_t next = lgn_min(limit, lgn_segment_base(&scanner->entry, scanner->position) +
                                      scanner->entry.segment_length);
    if (!lgn_segment_is_open(&scanner->segment))
        next = next_segment_present(scanner, limit);
    else if (scanner->damage_end < next)
        next = lgn_segment_find_frame(scanner->disk, &scanner->entry, scanner->damage_end, next);
    if (next < 0)
        return (int)next;
    scanner->position = next;
    scanner->is_on_frame = true;
    return 0;
}
