#include "store/check/recording.h"

#include "base/assert.h"
#include "store/format/damage.h"
#include "store/format/set_aside.h"
#include "store/read/reseal.h"
#include "store/read/scanner.h"
#include "store/read/tail.h"
#include "store/segments/registry.h"
#include "store/segments/removal.h"

#define PROGRESS_STEP (16 * LGN_MIB)

/* ---- Frames ---- */

struct frames_check {
    struct lgn_checker *checker;
    struct lgn_scanner scanner;
    int64_t reported;           /* The position up to which progress has been. */
    struct lgn_finding pending; /* A damaged range that may yet grow. */
    struct lgn_disk_name pending_file;
    int64_t first_damage; /* Or -1. */
};

static void report_progress(struct frames_check *check, int64_t position)
{
    const struct lgn_verify_options *options = check->checker->options;
    check->checker->totals->bytes += position - check->reported;
    check->reported = position;
    if (options->progress)
        options->progress(options->context, check->checker->totals);
}

static void report_pending(struct frames_check *check)
{
    if (check->pending.reason)
        lgn_checker_report(check->checker, check->pending);
    check->pending.reason = NULL;
}

static void add_damage(struct frames_check *check, int64_t position, int64_t end,
                       const char *reason)
{
    const struct lgn_catalog_entry *entry = &check->scanner.entry;
    if (!check->pending.reason || check->pending.end != position) {
        report_pending(check);
        check->pending_file = lgn_segment_label(entry->id, lgn_segment_base(entry, position));
        check->pending = (struct lgn_finding){LGN_FINDING_DATA,         entry->id, position, end,
                                              check->pending_file.text, reason,    false};
    }
    check->pending.end = end;
    if (check->first_damage < 0)
        check->first_damage = position;
}

/* No replay reads padding's body, but a change there still shows that the disk is failing. */
static int check_padding(struct frames_check *check, const struct lgn_frame *frame,
                         int64_t position)
{
    const struct lgn_segment *segment = &check->scanner.segment;
    const int64_t offset = position - check->scanner.segment.base;
    const int64_t body = offset + LGN_FRAME_HEADER;
    const int64_t used =
        lgn_segment_data_end(segment, body, offset + lgn_frame_extent(frame->length));
    if (used > body)
        lgn_checker_report(
            check->checker,
            (struct lgn_finding){LGN_FINDING_SEGMENT, check->scanner.entry.id, position,
                                 position + lgn_frame_extent(frame->length),
                                 lgn_segment_label(check->scanner.entry.id, segment->base).text,
                                 "padding is not blank, though no message is lost", false});
    return (int)lgn_min(used, 0);
}

static int on_frame(void *context, const struct lgn_frame *frame, int64_t position)
{
    struct frames_check *check = context;
    if (position - check->reported >= PROGRESS_STEP)
        report_progress(check, position);
    return frame->type == LGN_FRAME_PAD ? check_padding(check, frame, position) : 0;
}

/* Moves past what stopped the walk. What the disk will not give counts as damage too. */
static int step_over(struct frames_check *check, int failure, int64_t end)
{
    struct lgn_scanner *scanner = &check->scanner;
    const int64_t position = scanner->position;
    if (failure == -EIO && !lgn_segment_is_remote(&scanner->segment)) {
        scanner->damage = "the disk cannot read it";
        scanner->damage_end = position + LGN_READ_CAPACITY;
    } else if (failure == 0) {
        scanner->damage = "the last frame runs past the stop position";
        scanner->damage_end = end;
    } else if (failure != -EBADMSG) {
        return failure;
    }
    const int rc = lgn_scanner_skip_damage(scanner, end);
    if (rc == -EIO)
        scanner->position = lgn_min(lgn_align_up(position + 1, scanner->entry.term_length), end);
    add_damage(check, position, scanner->position, scanner->damage);
    return rc == -EIO ? 0 : rc;
}

static int report_loss(void *context, const struct lgn_damage_note *note)
{
    const struct frames_check *check = context;
    const struct lgn_catalog_entry *entry = &check->scanner.entry;
    if (note->id == entry->id && note->end >= 0 && lgn_damage_note_applies(note, entry))
        lgn_checker_report(check->checker,
                           (struct lgn_finding){LGN_FINDING_DATA, note->id, note->position,
                                                note->end, lgn_damage_note_name(note).text,
                                                "this was recorded, and is gone; delete this note "
                                                "to accept the loss",
                                                false});
    return 0;
}

/* What lies beyond the end: known from a note, or before recovery from the index. */
static int check_losses(struct frames_check *check, const struct lgn_catalog_entry *entry)
{
    struct lgn_checker *checker = check->checker;
    struct lgn_tail tail = {0};
    const int rc = lgn_entry_is_active(entry)
                       ? lgn_tail_find(&tail, checker->disk, entry, &checker->segments, NULL)
                       : 0;
    if (rc < 0)
        return rc;
    if (tail.loss > LGN_LOSS_POWER_CUT)
        lgn_checker_report(
            checker, (struct lgn_finding){
                         LGN_FINDING_DATA, entry->id, tail.stop, tail.recorded,
                         lgn_segment_label(entry->id, lgn_segment_base(entry, tail.stop)).text,
                         "the index shows that this was recorded, but it is not there", false});
    return lgn_damage_notes_visit(checker->disk, report_loss, check);
}

int lgn_check_frames(struct lgn_checker *checker, const struct lgn_catalog_entry *entry,
                     int64_t end)
{
    struct frames_check check = {
        .checker = checker, .reported = entry->start_position, .first_damage = -1};
    lgn_scanner_init(&check.scanner, checker->disk, entry, entry->start_position);
    int rc = 0;
    while (rc >= 0 && check.scanner.position < end) {
        rc = lgn_scanner_walk(&check.scanner, end, on_frame, &check);
        if (check.scanner.position < end)
            rc = step_over(&check, rc, end);
    }
    report_pending(&check);
    if (rc >= 0)
        report_progress(&check, end);
    lgn_scanner_close(&check.scanner);
    if (rc >= 0 && check.first_damage >= 0 && checker->options->repair)
        rc = lgn_damage_note_write(
            checker->disk, &(struct lgn_damage_note){entry->id, check.first_damage, -1}, true);
    return rc < 0 ? rc : check_losses(&check, entry);
}

/* ---- Files ---- */

/* `used` is how much of the file belongs to the recording; -1 if it should not be there at all. */
static int mend_file(struct lgn_disk *disk, int64_t id, int64_t base, int64_t used, int64_t length)
{
    const int64_t saved = lgn_segment_set_aside(disk, id, base, lgn_max(used, 0), true);
    if (saved < 0)
        return (int)saved;
    if (used < 0)
        return lgn_segment_delete(disk, id, base);
    struct lgn_segment segment;
    int rc = lgn_segment_open(&segment, disk, id, base, LGN_SEGMENT_WRITE);
    if (rc >= 0 && (rc = lgn_segment_cut(&segment, used, length)) >= 0)
        rc = lgn_segment_sync(&segment, LGN_FOR_CUT);
    lgn_segment_close(&segment);
    return rc;
}

/* Gives what is wrong with the file, or NULL. */
static int examine_file(struct lgn_disk *disk, int64_t id, int64_t base, int64_t used,
                        int64_t length, const char **reason)
{
    struct lgn_segment segment;
    int64_t found = lgn_segment_open(&segment, disk, id, base, LGN_SEGMENT_READ);
    if (found >= 0 && (found = lgn_segment_length(&segment)) >= 0 && found != length)
        *reason = "the file has the wrong length";
    else if (found >= 0 && (found = lgn_segment_data_end(&segment, used, length)) > used)
        *reason = "there are bytes beyond the stop position";
    lgn_segment_close(&segment);
    return found < 0 && found != -ENOENT ? (int)found : 0;
}

/* Reading its frames has not reached the parts that hold its times and its entry. */
static int check_compressed(struct lgn_checker *checker, int64_t id, int64_t base)
{
    struct lgn_extent extent;
    const int rc = lgn_segment_check_compressed(checker->disk, id, base);
    if (rc == -EBADMSG)
        lgn_checker_report(
            checker,
            (struct lgn_finding){LGN_FINDING_SEGMENT, id, -1, -1, lgn_segment_label(id, base).text,
                                 lgn_registry_find(checker->disk, id, base, &extent) > 0
                                     ? "its .recz file is damaged; move that away, and "
                                       "its object in the bucket takes its place"
                                     : "its compressed form is damaged",
                                 false});
    return rc == -EBADMSG || rc == -ENOENT ? 0 : rc;
}

static int check_file(struct lgn_checker *checker, const struct lgn_catalog_entry *entry,
                      int64_t base, enum lgn_segment_form form)
{
    const int64_t length = entry->segment_length;
    const bool belongs = base <= lgn_segment_base(entry, entry->stop_position) &&
                         base == lgn_segment_base(entry, base);
    if (belongs && form != LGN_FORM_PLAIN)
        return form == LGN_FORM_COMPRESSED ? check_compressed(checker, entry->id, base) : 0;
    const int64_t used = belongs ? lgn_min(entry->stop_position - base, length) : -1;
    const char *reason = belongs ? NULL : "the file is not one of the recording's segments";
    int rc = belongs ? examine_file(checker->disk, entry->id, base, used, length, &reason) : 0;
    if (rc >= 0 && reason && checker->options->repair)
        rc = mend_file(checker->disk, entry->id, base, used, length);
    if (rc >= 0 && reason)
        lgn_checker_note(checker, LGN_FINDING_SEGMENT, entry->id,
                         lgn_segment_label(entry->id, base).text, reason);
    return rc;
}

int lgn_check_files(struct lgn_checker *checker, const struct lgn_catalog_entry *entry)
{
    const int64_t from = entry->start_position - entry->segment_length + 1;
    int64_t base = 0;
    int rc = 0;
    LGN_SEGMENTS_EACH (listed, &checker->segments, entry->id)
        LGN_LISTED_BASES_EACH (base, listed, from, INT64_MAX)
            if (rc >= 0 && !listed->is_leftover)
                rc = check_file(checker, entry, base, listed->form);
    return rc;
}

/* ---- The index ---- */

struct coverage {
    int64_t damaged_slots;
    int64_t sealed, checked; /* Bytes of the recording. */
};

/* With `rebuilt`, copies each good block there, and seals the frames between them. */
static int measure_coverage(const struct lgn_index *index, struct coverage *coverage,
                            struct lgn_index *rebuilt)
{
    const struct lgn_catalog_entry *entry = &index->entry;
    int64_t position = entry->start_position;
    struct lgn_block before = {0};
    struct lgn_block blocks[LGN_SCANNER_BLOCKS];
    int64_t slot = index->state.first;
    int rc = 0;
    while (rc >= 0 && (rc = lgn_index_read(index, slot, blocks, LGN_SCANNER_BLOCKS, 0)) > 0) {
        const int count = rc;
        slot += count;
        for (const struct lgn_block *block = blocks; rc >= 0 && block < blocks + count; block++) {
            const bool is_valid = lgn_block_is_valid(block, entry);
            coverage->damaged_slots += !is_valid;
            if (!is_valid || block->position < position ||
                lgn_block_end(block) > entry->stop_position)
                continue;
            if (before.run_id != block->run_id)
                before.run_id = 0; /* Either run may have written what lies between. */
            if (rebuilt && (rc = lgn_reseal_range(rebuilt, &rebuilt->state.count, position,
                                                  block->position, &before)) >= 0)
                rc = lgn_index_put(rebuilt, rebuilt->state.count++, block, 1);
            coverage->sealed += block->length;
            coverage->checked += block->flags & LGN_BLOCK_UNCHECKED ? 0 : block->length;
            position = lgn_block_end(block);
            before = *block;
        }
    }
    coverage->damaged_slots += lgn_max(index->state.count - slot, 0);
    before.run_id = 0;
    if (rc >= 0 && rebuilt)
        rc = lgn_reseal_range(rebuilt, &rebuilt->state.count, position, entry->stop_position,
                              &before);
    return rc;
}

static int rebuild_index(struct lgn_checker *checker, const struct lgn_catalog_slot *slot,
                         const struct lgn_index *index)
{
    LGN_CHECK(checker->options->repair);
    const struct lgn_disk_name name = lgn_index_name(slot->entry.id);
    const struct lgn_disk_name new_name = lgn_index_new_name(slot->entry.id);
    struct lgn_index rebuilt = {.entry = index->entry};
    int64_t rc = lgn_index_create(&rebuilt, checker->disk);
    if (rc >= 0 && (rc = measure_coverage(index, &(struct coverage){0}, &rebuilt)) >= 0)
        rc = lgn_index_finish(&rebuilt, slot, LGN_CHECKSUM_CRC32C);
    lgn_index_close(&rebuilt);
    if (rc >= 0)
        rc = lgn_set_aside_copy(checker->disk, name.text, 0, true);
    if (rc >= 0)
        rc = lgn_disk_rename(checker->disk, new_name.text, name.text);
    if (rc >= 0)
        rc = lgn_disk_sync_directory(checker->disk, LGN_OWN_DIRECTORY, LGN_FOR_OWN_NAMES_BEFORE);
    return (int)rc;
}

/* An index that stock has outdated, or never had, is no damage; but a repair makes it whole. */
int lgn_check_index(struct lgn_checker *checker, const struct lgn_catalog_slot *slot)
{
    const struct lgn_catalog_entry *entry = &slot->entry;
    struct lgn_index index;
    struct coverage coverage = {0};
    int rc = lgn_index_open(&index, checker->disk, entry, 0);
    if (rc >= 0)
        rc = measure_coverage(&index, &coverage, NULL);
    checker->totals->unchecked_bytes +=
        entry->stop_position - entry->start_position - coverage.checked;
    const char *reason = NULL;
    if (index.standing == LGN_INDEX_DAMAGED)
        reason = "its summary is damaged, so it is used only as far as it matches the segments";
    else if (index.standing == LGN_INDEX_CURRENT && coverage.damaged_slots > 0)
        reason = "some of its blocks are damaged, so some frame headers are not checked";
    const bool is_whole = index.standing == LGN_INDEX_CURRENT &&
                          coverage.sealed == entry->stop_position - entry->start_position;
    if (rc >= 0 && checker->options->repair && (reason || !is_whole))
        rc = rebuild_index(checker, slot, &index);
    lgn_index_close(&index);
    if (rc >= 0 && reason)
        lgn_checker_note(checker, LGN_FINDING_INDEX, entry->id, lgn_index_name(entry->id).text,
                         reason);
    return rc;
}
