#include "store/read/tail.h"

#include "store/read/scanner.h"
#include "store/segments/registry.h"

enum { SECTOR = 512 };

/* With nothing synced, this bounds the search for pages that were lost while the host stayed up.
 * Older ones are damage like any other. */
#define UNSYNCED_MAX (256 * LGN_MIB)

/* ---- The index ---- */

/* A recovery that was cut off leaves its own blocks among the writer's, with other bounds. */
static bool follows(const struct lgn_block *block, const struct lgn_block *last)
{
    return last->length == 0 || (block->position == lgn_block_end(last) &&
                                 lgn_block_times_are_ordered(&last->time, &block->time));
}

/* The first hole or break since the checkpoint. */
static int64_t first_break(const struct lgn_index *index, int64_t held, struct lgn_block *last)
{
    struct lgn_block blocks[LGN_SCANNER_BLOCKS];
    for (int64_t slot = lgn_max(lgn_min(index->checkpoint.count, held), index->state.first);;) {
        const int count = lgn_index_read(index, slot, blocks, LGN_SCANNER_BLOCKS, 0);
        if (count <= 0)
            return count < 0 ? count : slot;
        for (int i = 0; i < count; i++, slot++) {
            if (!lgn_block_is_valid(&blocks[i], &index->entry) || !follows(&blocks[i], last))
                return slot;
            *last = blocks[i];
        }
    }
}

int64_t lgn_tail_slot(const struct lgn_index *index, int64_t stop)
{
    struct lgn_block last = {0};
    const int64_t held = lgn_index_count(index);
    const int64_t slot = held < 0 ? held : first_break(index, held, &last);
    if (slot < 0 || slot >= held)
        return slot;
    /* The blocks beyond a break are made anew, unless they are all that shows some damage. */
    int64_t next = slot;
    int rc = lgn_index_next_valid(index, &next, held, &last);
    if (rc <= 0)
        return rc < 0 ? rc : slot;
    struct lgn_scanner scanner;
    lgn_scanner_init(&scanner, index->file.disk, &index->entry,
                     lgn_max(last.position, index->entry.start_position));
    scanner.is_on_frame = scanner.may_be_torn = true;
    rc = lgn_scanner_walk(&scanner, stop, NULL, NULL);
    lgn_scanner_close(&scanner);
    return rc == -EBADMSG ? held : rc < 0 ? rc : slot;
}

/* The bounds of the first block that reaches `position`; just that position if none holds it. */
static int block_around(const struct lgn_index *index, int64_t position, int64_t *from, int64_t *to)
{
    struct lgn_block block;
    int64_t slot = 0;
    int rc = lgn_index_seek(index, position - 1, &slot);
    if (rc >= 0)
        rc = lgn_index_get(index, slot, &block);
    const bool holds_it = rc > 0 && block.position < position;
    *from = holds_it ? block.position : position;
    *to = holds_it ? lgn_block_end(&block) : position;
    return rc;
}

/* ---- The frames ---- */

struct scan {
    struct lgn_scanner scanner;
    int64_t loose_from; /* From here on, bytes that look unwritten end the recording. */
    int64_t limit;      /* No frame is looked for beyond damage from here on. */
    bool has_all_files; /* Nothing explains one that is missing. */
    bool is_copy;

    bool ends_in_damage; /* Rather than in bytes that may never have been written. */
    int64_t last_position;
    int32_t last_length; /* Of the last frame, unless that is padding. */
};

static int remember(void *context, const struct lgn_frame *frame, int64_t position)
{
    struct scan *scan = context;
    scan->last_position = position;
    scan->last_length = frame->type == LGN_FRAME_PAD ? 0 : frame->length;
    return 0;
}

/* A write that never arrived leaves zeros, from a frame's start or a sector's to a sector's end. */
static int looks_unwritten(const struct scan *scan)
{
    const struct lgn_scanner *scanner = &scan->scanner;
    if (!lgn_segment_is_open(&scanner->segment))
        return !scan->has_all_files;
    const int64_t offset = scanner->position - scanner->segment.base;
    const struct lgn_frame_place place = lgn_frame_place_of(&scanner->entry, scanner->position);
    struct lgn_frame header = {0};
    const int64_t count = lgn_segment_read(&scanner->segment, &header, sizeof header, offset);
    if (count < LGN_FRAME_HEADER)
        return count < 0 ? (int)count : 1;
    /* Only without checksums is a length word written apart from its header. */
    const struct lgn_block *block = lgn_scanner_block(scanner);
    if (header.length == 0)
        return !block || block->checksum == LGN_CHECKSUM_NONE ||
               memcmp(&header, &(struct lgn_frame){0}, sizeof header) == 0;
    if (block && header.length > lgn_block_end(block) - scanner->position)
        return 0;
    /* Sums that fail cast doubt on a whole block, and without checksums it may lack any part. */
    int64_t end = scanner->damage_end - scanner->segment.base;
    int64_t frame_end = INT64_MAX;
    if (lgn_frame_fits(&header, &place, 0) && header.type != LGN_FRAME_PAD)
        end = lgn_max(end, frame_end = offset + header.length);
    end = lgn_min(end, offset + LGN_BLOCK_STORED_MAX);
    for (int64_t at = lgn_align_up(offset + 1, SECTOR); at < end; at += SECTOR) {
        /* A copy's journal may be later than its segment, and have put the next frame there. */
        const int64_t to =
            scan->is_copy && at < frame_end ? lgn_min(at + SECTOR, frame_end) : at + SECTOR;
        const int64_t used = lgn_segment_data_end(&scanner->segment, at, to);
        if (used <= at)
            return used < 0 ? (int)used : 1;
    }
    return 0;
}

static int scan_to_end(struct scan *scan, int64_t from, struct lgn_tail *tail)
{
    struct lgn_scanner *scanner = &scan->scanner;
    int64_t first_flaw = -1;
    lgn_scanner_move(scanner, tail->end = from);
    for (;;) {
        from = scanner->position;
        int rc = lgn_scanner_walk(scanner, LGN_STORED_MAX, remember, scan);
        if (scanner->position > from) {
            tail->end = scanner->position;
            tail->damage_position = first_flaw;
            scan->ends_in_damage = false;
        }
        if (rc != -EBADMSG || (rc = looks_unwritten(scan)) < 0)
            return rc;
        const bool is_loose = scanner->position >= scan->loose_from;
        scan->ends_in_damage |= rc == 0;
        if (first_flaw < 0)
            first_flaw = scanner->position;
        if ((rc > 0 && is_loose) || scanner->position >= scan->limit)
            return 0;
        if ((rc = lgn_scanner_skip_damage(scanner, rc > 0 ? scan->loose_from : scan->limit)) < 0)
            return rc;
    }
}

/* Where the highest segment begins. In a copy, one with no frame is passed over, since it does not
 * show that the one before it was full when that was copied. */
static int64_t find_last_segment(const struct lgn_scanner *scanner,
                                 struct lgn_segment_list *segments, bool passes_empty)
{
    const struct lgn_catalog_entry *entry = &scanner->entry;
    int rc = lgn_segment_list_make(segments, scanner->disk);
    for (const struct lgn_listed_segment *listed = lgn_segment_list_last(segments, entry->id);
         listed && rc == 0; listed = lgn_segment_list_step(segments, listed, -1)) {
        const int64_t base = lgn_segment_base(entry, listed->last);
        if (listed->is_leftover || base <= entry->start_position)
            continue;
        if ((rc = passes_empty ? lgn_segment_has_frame(scanner->disk, entry, base) : 1) > 0)
            return base;
    }
    return rc < 0 ? rc : entry->start_position;
}

/* ---- Our own run ---- */

/* How far the index and the journal show the run to have come. */
struct progress {
    int64_t floor, durable, recorded;
    bool is_copy; /* Then these may be from a later moment than the segments are. */
    bool is_same_boot;
};

static int read_progress(const struct lgn_scanner *scanner, struct lgn_journal_contents *journal,
                         struct progress *progress, struct lgn_tail *tail)
{
    const struct lgn_index *index = &scanner->index;
    const struct lgn_index_state *state = &index->state;
    struct lgn_disk *disk = scanner->disk;
    progress->floor = lgn_max(state->run_position, scanner->entry.start_position);
    progress->is_copy =
        state->run_directory_id != 0 && state->run_directory_id != disk->directory_id;
    progress->is_same_boot = disk->boot_id != 0 && disk->boot_id == state->run_boot_id;

    /* Within one boot the index is never behind the journal, which is slow to read. */
    const int64_t journaled = progress->is_same_boot || progress->is_copy
                                  ? 0
                                  : lgn_journal_reach(journal, disk, state->run_id);
    const int64_t count = journaled < 0 ? journaled : lgn_index_count(index);
    int64_t slot = count - 1;
    struct lgn_block last;
    const int rc = count < 0 ? (int)count : lgn_index_previous_valid(index, &slot, &last);
    tail->covered_position = lgn_max(rc > 0 ? lgn_block_end(&last) : 0, progress->floor);
    progress->durable = lgn_max(lgn_max(index->checkpoint.position, journaled), progress->floor);
    progress->recorded = lgn_max(tail->covered_position, progress->durable);
    return rc;
}

/* A segment is compressed only once it is whole and sound, so no scan need go back through it. */
static int raise_floor(const struct lgn_scanner *scanner, struct progress *progress,
                       struct lgn_segment_list *segments)
{
    const struct lgn_catalog_entry *entry = &scanner->entry;
    const int64_t from = lgn_max(scanner->index.checkpoint.position, progress->floor);
    if (progress->is_copy || lgn_registry_is_all_plain(scanner->disk) ||
        lgn_segment_base(entry, from - 1) >= lgn_segment_base(entry, progress->recorded))
        return 0;
    const int rc = lgn_segment_list_make(segments, scanner->disk);
    LGN_SEGMENTS_EACH (listed, segments, entry->id)
        if (listed->form != LGN_FORM_PLAIN &&
            listed->last + entry->segment_length <= progress->recorded)
            progress->floor = lgn_max(progress->floor, listed->last + entry->segment_length);
    return rc;
}

/* Returns the position to read from. */
static int64_t plan_scan(struct scan *scan, const struct progress *progress,
                         struct lgn_segment_list *segments)
{
    const struct lgn_scanner *scanner = &scan->scanner;
    int64_t from = lgn_max(scanner->index.checkpoint.position, progress->floor);
    int64_t to = 0;
    int rc = 0;
    if (progress->is_same_boot && progress->recorded - from > UNSYNCED_MAX)
        from = lgn_align_down(progress->recorded - UNSYNCED_MAX, scanner->entry.term_length);
    from = lgn_max(from, progress->floor);
    scan->loose_from = lgn_max(progress->durable, from);
    scan->has_all_files = progress->is_same_boot && !progress->is_copy;
    scan->is_copy = progress->is_copy;
    scan->limit = progress->recorded;
    if (progress->is_copy) {
        const int64_t last = find_last_segment(scanner, segments, true);
        if (last < 0)
            return last;
        from = scan->loose_from = lgn_max(lgn_min(from, last), progress->floor);
    } else if ((rc = block_around(&scanner->index, from, &from, &to)) < 0) {
        return rc;
    }
    return lgn_max(from, progress->floor);
}

/* Damage where the scan began may have begun earlier in that segment. */
static int find_start_of_damage(struct lgn_scanner *scanner, struct lgn_tail *tail)
{
    const struct lgn_catalog_entry *entry = &scanner->entry;
    lgn_scanner_move(
        scanner, lgn_max(lgn_segment_base(entry, tail->damage_position), entry->start_position));
    const int rc = lgn_scanner_walk(scanner, tail->damage_position, NULL, NULL);
    if (rc == -EBADMSG)
        tail->damage_position = scanner->position;
    return rc == -EBADMSG ? 0 : rc;
}

/* How far a copy that a power cut has ended has its source's times. Nobody was told of what lies
 * beyond, unless the journal has it, and copying it again brings the times too. */
static int64_t find_timed_end(const struct lgn_index *index)
{
    struct lgn_block blocks[LGN_SCANNER_BLOCKS];
    int64_t end = index->checkpoint.position;
    for (int64_t slot = index->checkpoint.count;;) {
        const int count = lgn_index_read(index, slot, blocks, LGN_SCANNER_BLOCKS, 0);
        if (count <= 0)
            return count < 0 ? count : end;
        for (const struct lgn_block *block = blocks; block < blocks + count; block++, slot++) {
            /* Damage, unlike a slot that was never written, may hide what was durable. */
            if (!lgn_block_is_valid(block, &index->entry))
                return memcmp(block, &(struct lgn_block){0}, sizeof *block) == 0 ? end : INT64_MAX;
            if (block->position > end)
                return end;
            end = lgn_max(end, lgn_block_end(block));
        }
    }
}

static int drop_untimed(struct scan *scan, const struct progress *progress, struct lgn_tail *tail)
{
    const struct lgn_index *index = &scan->scanner.index;
    const uint64_t source_run = index->state.block_run_id;
    if (!source_run || source_run == index->state.run_id || progress->is_same_boot ||
        progress->is_copy || tail->damage_position >= 0 || scan->ends_in_damage)
        return 0;
    const int64_t timed_end = find_timed_end(index);
    if (timed_end >= 0)
        tail->end = lgn_min(tail->end, lgn_max(timed_end, progress->durable));
    return (int)lgn_min(timed_end, 0);
}

static int find_own(struct scan *scan, struct lgn_segment_list *segments,
                    struct lgn_journal_contents *journal, struct lgn_tail *tail)
{
    const struct lgn_index *index = &scan->scanner.index;
    struct progress progress;
    int64_t from = read_progress(&scan->scanner, journal, &progress, tail);
    if (from >= 0)
        from = raise_floor(&scan->scanner, &progress, segments);
    if (from >= 0)
        from = plan_scan(scan, &progress, segments);
    int rc = from < 0 ? (int)from : scan_to_end(scan, from, tail);
    if (rc < 0 || (rc = drop_untimed(scan, &progress, tail)) < 0)
        return rc;

    /* A copy's pages may be as unsynced as its source's were. */
    tail->synced_position = progress.is_copy ? from : index->checkpoint.position;
    tail->stop = tail->end;
    if (scan->ends_in_damage || (progress.is_same_boot && tail->end < scan->loose_from))
        tail->stop = lgn_max(tail->end, progress.recorded);
    else if (tail->end < scan->loose_from)
        rc = block_around(index, scan->loose_from, &(int64_t){0}, &tail->stop);
    tail->recorded = lgn_max(progress.recorded, tail->stop);
    if (tail->recorded > tail->stop)
        tail->loss = progress.is_copy        ? LGN_LOSS_NOT_COPIED
                     : progress.is_same_boot ? LGN_LOSS_UNSYNCED
                                             : LGN_LOSS_POWER_CUT;
    if (tail->damage_position < 0 && tail->end < tail->stop)
        tail->damage_position = tail->end;
    if (rc >= 0 && tail->damage_position == from)
        rc = find_start_of_damage(&scan->scanner, tail);
    return (int)lgn_min(rc, 0);
}

/* ---- Stock's run ---- */

/* A write that a crash interrupts stops at a page boundary. With no checksum, all that shows it is
 * a last page of zeros. A few zeros are more likely the end of a number. A frame that may just be
 * failing its checksum is not given that much credit: it is cut for any sector of zeros. */
static int cut_if_half_written(const struct scan *scan, struct lgn_tail *tail)
{
    const struct lgn_scanner *scanner = &scan->scanner;
    const int64_t base = lgn_segment_base(&scanner->entry, scan->last_position);
    const int64_t start = scan->last_position - base, end = start + scan->last_length;
    const int64_t unit = scanner->inference.is_guess ? SECTOR : LGN_DISK_PAGE;
    struct lgn_segment segment;
    int64_t used =
        lgn_segment_open(&segment, scanner->disk, scanner->entry.id, base, LGN_SEGMENT_READ);
    for (int64_t at = lgn_align_down(end - LGN_FRAME_HEADER, unit), to = end;
         used >= 0 && at > start && (to == end || unit == SECTOR); to = at, at -= unit)
        if ((used = lgn_segment_data_end(&segment, at, to)) == at)
            tail->end = scan->last_position;
    lgn_segment_close(&segment);
    return (int)lgn_min(used, 0);
}

static int find_foreign(struct scan *scan, struct lgn_segment_list *segments, struct lgn_tail *tail)
{
    const struct lgn_scanner *scanner = &scan->scanner;
    const int64_t from = find_last_segment(scanner, segments, false);
    if (from < 0)
        return (int)from;
    tail->synced_position = scan->loose_from = from;
    scan->limit = lgn_segment_base(&scanner->entry, from) + scanner->entry.segment_length;
    int rc = scan_to_end(scan, from, tail);
    if (rc >= 0 && scan->last_length > 0 && scanner->inference.checksum == LGN_CHECKSUM_NONE)
        rc = cut_if_half_written(scan, tail);
    tail->stop = tail->recorded = tail->covered_position = tail->end;
    return rc;
}

int lgn_tail_find(struct lgn_tail *tail, struct lgn_disk *disk,
                  const struct lgn_catalog_entry *entry, struct lgn_segment_list *segments,
                  struct lgn_journal_contents *journal)
{
    struct scan scan = {0};
    struct lgn_journal_contents own = {0};
    lgn_scanner_init(&scan.scanner, disk, entry, entry->start_position);
    scan.scanner.may_be_torn = true;
    *tail = (struct lgn_tail){.end = entry->start_position, .damage_position = -1};
    int rc = lgn_scanner_open_index(&scan.scanner);
    if (rc >= 0)
        rc = scan.scanner.index.state.count == LGN_INDEX_GROWING
                 ? find_own(&scan, segments, journal ? journal : &own, tail)
                 : find_foreign(&scan, segments, tail);
    lgn_scanner_close(&scan.scanner);
    lgn_journal_contents_free(&own);
    return rc;
}

int64_t lgn_tail_stop(struct lgn_disk *disk, const struct lgn_catalog_entry *entry)
{
    if (!lgn_entry_is_active(entry))
        return entry->stop_position;
    struct lgn_segment_list segments = {0};
    struct lgn_tail tail;
    const int rc = lgn_tail_find(&tail, disk, entry, &segments, NULL);
    lgn_segment_list_free(&segments);
    return rc < 0 ? rc : tail.stop;
}
